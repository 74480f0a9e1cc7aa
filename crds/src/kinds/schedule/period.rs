//! One of a Schedule's periods: on which days it begins, and between which moments it counts.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::in_words;
use crate::kinds::calendar::time_of_day;
use crate::problem::Problems;
use crate::{Duration, schema};

const HOUR: i64 = 3_600_000;
const MAX_LENGTH: i64 = 168 * HOUR;
const MAX_RAMP: i64 = 12 * HOUR;
const MAX_OFFSET: i64 = 12 * HOUR;
const NOON: i16 = 12 * 60;
const END_OF_DAY: i16 = 24 * 60;
/// An earlier time of day, as the end of a period from sunrise, is in the night that follows.
const END_OF_EVENING: i16 = 3 * 60;
const ONE_END: &str = "give `until` or `for`, and not both";
const AN_END: &str = "`from` needs `until` or `for`; for the rest of the day, give until: \"24:00\"";
const RULES: [(&str, &str); 2] = [
    ("!has(self.until) || !has(self.__for__)", ONE_END),
    ("!has(self.from) || has(self.until) || has(self.__for__)", AN_END),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(super) struct PeriodSpec {
    /// When it begins: a local time such as "06:00", in quotes, or `sunrise` or `sunset` with an offset of up to 12h,
    /// as in `sunset-1h`. A period with no times is the whole day. By default "00:00".
    #[schemars(with = "Option<schema::Moment>")]
    from: Option<String>,
    /// When it ends, written as `from` is, or "24:00". That may be on the next day. Use this or `for`.
    #[schemars(with = "Option<schema::Moment>")]
    until: Option<String>,
    /// How long it lasts, up to 168h. Use this or `until`.
    #[serde(rename = "for")]
    #[schemars(with = "Option<schema::Length>")]
    length: Option<String>,
    /// The days of the week on which it begins, of `Mon` to `Sun`. By default all.
    #[serde(default)]
    #[schemars(with = "Vec<Weekday>", length(max = 7))]
    days: BTreeSet<Weekday>,
    dates: Option<DatesSpec>,
    /// The value while it lasts.
    value: f64,
    /// How long the value takes to get there as the period begins, and back as it ends. Up to 12h.
    #[schemars(with = "Option<schema::Duration>")]
    ramp: Option<String>,
}

/// The part of each year in which the period begins. It may span the new year. By default all.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct DatesSpec {
    /// The first day, like "03-01".
    #[schemars(with = "schema::DayOfYear")]
    from: String,
    /// The last day, like "05-15".
    #[schemars(with = "schema::DayOfYear")]
    until: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
enum Weekday {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Period {
    pub(super) from: Moment,
    pub(super) end: End,
    days: BTreeSet<Weekday>,
    /// The first and the last, each as a month and a day.
    dates: Option<[(i8, i8); 2]>,
    pub(super) value: f64,
    pub(super) ramp: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum End {
    Until(Moment),
    For(Duration),
}

/// A time within a day.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) enum Moment {
    /// What the local clock shows, in minutes from 00:00.
    Clock(i16),
    /// So many milliseconds after it.
    Sunrise(i64),
    Sunset(i64),
}

impl Period {
    /// How long it lasts on a usual day. One between the clock and the sun, or from sunrise to sunset, counts as a day.
    pub(super) fn usual_length(&self) -> Duration {
        const DAY: i64 = 86_400_000;
        let millis = match (self.from, self.end) {
            (_, End::For(length)) => length.millis(),
            (Moment::Clock(from), End::Until(Moment::Clock(until))) => i64::from(until - from) * 60_000,
            (Moment::Sunrise(from), End::Until(Moment::Sunrise(until)))
            | (Moment::Sunset(from), End::Until(Moment::Sunset(until))) => until - from,
            _ => DAY,
        };
        Duration::from_millis(if millis > 0 { millis } else { millis + DAY })
    }
}

impl PeriodSpec {
    pub(super) fn check(&self, at: &str, problems: &mut Problems) -> Option<Period> {
        problems.require(self.until.is_none() || self.length.is_none(), at, ONE_END);
        problems.require(self.from.is_none() || self.until.is_some() || self.length.is_some(), at, AN_END);
        let from = problems.check(format!("{at}.from"), self.from.as_deref().unwrap_or("00:00").parse());
        let until = problems.check(format!("{at}.until"), self.until.as_deref().unwrap_or("24:00").parse());
        let length = problems.length(&format!("{at}.for"), &self.length);
        let is_short = length.is_none_or(|length| length.millis() <= MAX_LENGTH);
        problems.require(is_short, format!("{at}.for"), "use 168h or less, or name the `dates`");
        let ramp = problems.duration(&format!("{at}.ramp"), &self.ramp, Duration::ZERO);
        problems.require(ramp.millis() <= MAX_RAMP, format!("{at}.ramp"), "use 12h or less");
        let mut dates = None;
        if let Some(given) = &self.dates {
            let first = problems.check(format!("{at}.dates.from"), day_of_year(&given.from));
            let last = problems.check(format!("{at}.dates.until"), day_of_year(&given.until));
            dates = Some([first?, last?]);
        }
        let end = length.map_or(End::Until(until?), End::For);
        Some(Period { from: from?, end, days: self.days.clone(), dates, value: self.value, ramp })
    }
}

fn day_of_year(text: &str) -> Result<(i8, i8), String> {
    // A leap year has every day.
    let whole = format!("2000-{text}");
    let date = Date::strptime("%Y-%m-%d", &whole).ok().filter(|date| date.to_string() == whole);
    date.map(|date| (date.month(), date.day()))
        .ok_or_else(|| format!("`{text}` is no day of the year; write the month and the day, like \"03-15\""))
}

impl Period {
    pub(super) fn begins_on(&self, date: Date) -> bool {
        let (weekday, day) = (date.weekday().to_monday_zero_offset(), (date.month(), date.day()));
        let is_in_season = self.dates.is_none_or(|[first, last]| match first <= last {
            true => first <= day && day <= last,
            false => first <= day || day <= last,
        });
        is_in_season && (self.days.is_empty() || self.days.iter().any(|given| *given as i8 == weekday))
    }

    /// Whether its `until` is on the day after its `from`. That must not change with the season: lamps from 06:00
    /// until sunrise stay off in summer, and don't burn until the next morning.
    pub(super) fn ends_next_day(&self) -> bool {
        use Moment::{Clock, Sunrise, Sunset};
        let End::Until(until) = self.end else { return false };
        match (self.from, until) {
            (Clock(from), Clock(until)) => until <= from,
            (Sunrise(from), Sunrise(until)) | (Sunset(from), Sunset(until)) => until <= from,
            (Sunset(_), Sunrise(_)) => true,
            (Sunrise(_) | Clock(_), Sunset(_)) => false,
            (Clock(from), Sunrise(_)) => from >= NOON,
            (Sunset(_), Clock(until)) => until < NOON,
            (Sunrise(_), Clock(until)) => until < END_OF_EVENING,
        }
    }

    pub(super) fn follows_the_sun(&self) -> bool {
        self.moments().any(|moment| !matches!(moment, Moment::Clock(_)))
    }

    pub(super) fn follows_the_calendar(&self) -> bool {
        !self.days.is_empty()
            || self.dates.is_some()
            || self.moments().any(|moment| matches!(moment, Moment::Clock(_)))
    }

    fn moments(&self) -> impl Iterator<Item = Moment> {
        let until = if let End::Until(until) = self.end { Some(until) } else { None };
        until.into_iter().chain([self.from])
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.value, self.from)?;
        match self.end {
            End::Until(until) => write!(f, " until {until}")?,
            End::For(length) => write!(f, " for {length}")?,
        }
        if !self.days.is_empty() {
            write!(f, " on {}", in_words(&self.days))?;
        }
        if let Some([first, last]) = self.dates {
            write!(f, " between {:02}-{:02} and {:02}-{:02}", first.0, first.1, last.0, last.1)?;
        }
        if self.ramp > Duration::ZERO {
            write!(f, " with a ramp of {}", self.ramp)?;
        }
        Ok(())
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(rest) = text.strip_prefix("sunrise") {
            return offset(rest).map(Self::Sunrise);
        }
        if let Some(rest) = text.strip_prefix("sunset") {
            return offset(rest).map(Self::Sunset);
        }
        if text == "24:00" {
            return Ok(Self::Clock(END_OF_DAY));
        }
        let time = time_of_day(text).map_err(|why| format!("{why}, sunrise or sunset-1h"))?;
        Ok(Self::Clock(i16::from(time.hour()) * 60 + i16::from(time.minute())))
    }
}

fn offset(text: &str) -> Result<i64, String> {
    let (sign, length) = match text.split_at_checked(1) {
        _ if text.is_empty() => return Ok(0),
        Some(("+", length)) => (1, length),
        Some(("-", length)) => (-1, length),
        _ => return Err(format!("`{text}` is no offset; write it like sunrise+30m or sunset-1h")),
    };
    let millis = length.parse::<Duration>()?.millis();
    if millis > MAX_OFFSET { Err("use an offset of 12h or less".into()) } else { Ok(sign * millis) }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (event, offset) = match *self {
            Self::Clock(minutes) => return write!(f, "{:02}:{:02}", minutes / 60, minutes % 60),
            Self::Sunrise(offset) => ("sunrise", offset),
            Self::Sunset(offset) => ("sunset", offset),
        };
        match offset {
            0 => f.write_str(event),
            1.. => write!(f, "{event}+{}", Duration::from_millis(offset)),
            _ => write!(f, "{event}-{}", Duration::from_millis(-offset)),
        }
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        moment.to_string()
    }
}

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
