use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const MAX_MILLIS: i64 = 87_600 * HOUR;
const UNITS: [(i64, &str, &str); 4] =
    [(HOUR, "h", "hour"), (MINUTE, "m", "minute"), (SECOND, "s", "second"), (1, "ms", "millisecond")];

/// A length of time, in whole milliseconds, written as in Kubernetes: `90s`, `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Duration(i64);

impl Duration {
    pub const ZERO: Self = Self(0);
    /// Ten years: the longest that can be written.
    pub const FOREVER: Self = Self(MAX_MILLIS);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Reads whole seconds, from 1s.
    pub(crate) fn whole_seconds(text: &str) -> Result<Self, String> {
        let length: Self = text.parse()?;
        let is_whole = length.0 > 0 && length.0 % SECOND == 0;
        is_whole.then_some(length).ok_or_else(|| format!("is {text}; use whole seconds, from 1s"))
    }

    pub(crate) const fn from_seconds(seconds: i64) -> Self {
        Self(seconds * SECOND)
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// No more than can be read back from an engine's configuration.
    pub(crate) fn saturating_add(self, other: Self) -> Self {
        Self((self.0 + other.0).min(MAX_MILLIS))
    }

    pub(crate) fn seconds(self) -> i64 {
        self.0 / SECOND
    }

    /// For a sentence, in the largest unit that fits exactly: `5 minutes`, `90 seconds`.
    pub(crate) fn in_words(self) -> String {
        let (length, _, word) = UNITS.into_iter().find(|unit| self.0 % unit.0 == 0).unwrap_or(UNITS[3]);
        match self.0 / length {
            1 => word.to_owned(),
            count => format!("{count} {word}s"),
        }
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let nanos = go_nanoseconds(text).ok_or_else(|| {
            format!(
                "`{text}` is not a duration; write it like 90s, 5m, 1h30m or 168h (there is no unit for days)"
            )
        })?;
        // A float may leave 1.1s a nanosecond short.
        let micros = nanos.saturating_add(500) / 1_000;
        match i64::try_from(micros / 1_000) {
            Ok(millis @ ..=MAX_MILLIS) if micros % 1_000 == 0 => Ok(Self(millis)),
            Ok(..=MAX_MILLIS) => Err(format!("{text} is finer than a millisecond; round it")),
            _ => Err(format!("{text} is too long; use {} or less", Self(MAX_MILLIS))),
        }
    }
}

/// Reads Go's form of a duration, as Kubernetes does, but with no sign.
fn go_nanoseconds(mut text: &str) -> Option<u128> {
    let is_numeric = |sign: char| sign.is_ascii_digit() || sign == '.';
    text.chars().next().filter(char::is_ascii_digit)?;
    let mut total = 0_u128;
    while !text.is_empty() && text != "0" {
        let (number, rest) = text.split_at(text.find(|sign| !is_numeric(sign))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let nanos = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            _ => UNITS.iter().find(|known| known.1 == unit)?.0 as u128 * 1_000_000,
        };
        let number: f64 = number.parse().ok()?;
        let fraction = (number.fract() * nanos as f64) as u128;
        (total, text) =
            (total.saturating_add((number as u128).saturating_mul(nanos)).saturating_add(fraction), rest);
    }
    Some(total)
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (length, symbol, _) in UNITS {
            if rest >= length {
                write!(f, "{}{symbol}", rest / length)?;
                rest %= length;
            }
        }
        Ok(())
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[test]
fn every_text_is_read_as_the_kubernetes_client_reads_it() {
    let parts = [
        "", "0", "1", "1.1", ".5", "2.", "1.2.3", "90", "h", "m", "s", "ms", "us", "µs", "ns", "d", " ", "-",
    ];
    for number in 0..parts.len().pow(4) {
        let text: String = (0..4).map(|place| parts[number / parts.len().pow(place) % parts.len()]).collect();
        let theirs = text.parse::<kube::core::Duration>().ok().map(std::time::Duration::from);
        let theirs = theirs.filter(|_| text.starts_with(|first: char| first.is_ascii_digit()));
        let micros = |nanos: u128| (nanos + 500) / 1_000;
        let ours = go_nanoseconds(&text);
        // Past that, floats differ in their last digits.
        if ours.is_none_or(|nanos| nanos < 10_u128.pow(15)) {
            assert_eq!(ours.map(micros), theirs.map(|length| micros(length.as_nanos())), "{text}");
        }
    }
}
