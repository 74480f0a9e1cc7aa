//! The local dates and times in a `window` of days, weeks or months, and in a Report.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A day, a week from Monday, or a month.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum Every {
    Day,
    Week,
    Month,
}

/// How long a window on the calendar is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Length {
    Days(i32),
    /// Each from Monday.
    Weeks(i32),
    Months(i32),
}

impl Length {
    pub const DAY: Self = Self::Days(1);

    /// The name of its field, and that field's value.
    pub(super) fn field(self) -> (&'static str, i32) {
        match self {
            Self::Days(count) => ("days", count),
            Self::Weeks(count) => ("weeks", count),
            Self::Months(count) => ("months", count),
        }
    }

    /// No window of this length has more days.
    pub fn most_days(self) -> i64 {
        match self {
            Self::Days(count) => i64::from(count),
            Self::Weeks(count) => i64::from(count) * 7,
            Self::Months(count) => i64::from(count) * 31,
        }
    }
}

/// The date from which a window's results add up. With no year, they start again each year.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Since {
    pub year: Option<i16>,
    pub month: i8,
    pub day: i8,
}

impl FromStr for Since {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let has_year = text.len() > "03-15".len();
        // A year with no 29 February, since that date could not start every year.
        let whole = if has_year { text.to_owned() } else { format!("2001-{text}") };
        let date = Date::strptime("%Y-%m-%d", &whole).ok().filter(|date| date.to_string() == whole);
        let date = date.ok_or_else(|| {
            format!(
                "`{text}` is no date; write it like 2026-03-15, or like 03-15 for a day that each year has"
            )
        })?;
        Ok(Self { year: has_year.then(|| date.year()), month: date.month(), day: date.day() })
    }
}

impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.year.map_or(Ok(()), |year| write!(f, "{year:04}-"))?;
        write!(f, "{:02}-{:02}", self.month, self.day)
    }
}

impl From<Since> for String {
    fn from(since: Since) -> Self {
        since.to_string()
    }
}

impl TryFrom<String> for Since {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

pub(super) fn time_of_day(text: &str) -> Result<Time, String> {
    Time::strptime("%H:%M", text).map_err(|_| format!("`{text}` is no time of day; write it like \"09:00\""))
}
