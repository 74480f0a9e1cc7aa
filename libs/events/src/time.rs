use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::sync::OnceLock;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A time to count on from, and what the wall clock and the monotonic clock showed then.
static CLOCK_FLOOR: OnceLock<(Timestamp, Timestamp, Instant)> = OnceLock::new();

/// A moment, in milliseconds since the Unix epoch. Arithmetic on it saturates.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
#[schemars(description = "Milliseconds since the Unix epoch.")]
pub struct Timestamp(pub i64);

/// Why a device's timestamp can't be read.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a time; use RFC 3339 (2026-06-01T10:00:00Z) or a number since the Unix epoch")]
pub struct InvalidTimestamp(String);

impl Timestamp {
    /// Before everything.
    pub const MIN: Self = Self(i64::MIN);
    /// After everything.
    pub const MAX: Self = Self(i64::MAX);
    /// 1980-01-01. A machine with no battery clock boots in 1970.
    pub const EARLIEST_PLAUSIBLE: Self = Self(315_532_800_000);

    /// Whether it is what a device's clock shows before it is set. Those start in 1970, or with GPS in January 1980, and
    /// may run on for months.
    pub fn is_unset(self) -> bool {
        self < Self(331_257_600_000)
    }

    /// The wall clock, unless it is [known to be behind](Self::continue_from).
    pub fn now() -> Self {
        let wall = Self::from(jiff::Timestamp::now());
        let Some((floor, wall_then, then)) = CLOCK_FLOOR.get() else { return wall };
        let elapsed = then.elapsed().as_millis() as i64;
        if wall.is_far_ahead_of(*wall_then + elapsed) { wall } else { wall.max(*floor + elapsed) }
    }

    /// For a process that has started with its clock before a time that it knows to be past. Until the clock is set,
    /// [`now`](Self::now) counts on from that `time`, so that windows close and commands reach their devices.
    pub fn continue_from(time: Self) {
        CLOCK_FLOOR.get_or_init(|| (time, jiff::Timestamp::now().into(), Instant::now()));
    }

    /// Reads a device's number by its size: seconds below 1e11, then milliseconds, microseconds from 1e14
    /// and nanoseconds from 1e17.
    #[inline]
    pub fn from_epoch_integer(number: i128) -> Result<Self, InvalidTimestamp> {
        let millis = match number {
            ..100_000_000_000 => number.saturating_mul(1_000),
            // These all lie before the year 5200.
            100_000_000_000..100_000_000_000_000 => return Ok(Self(number as i64)),
            100_000_000_000_000..100_000_000_000_000_000 => number / 1_000,
            _ => number / 1_000_000,
        };
        let time = i64::try_from(millis).ok().map(Self).filter(|time| time.civil().is_some());
        time.ok_or_else(|| InvalidTimestamp(number.to_string()))
    }

    /// As [`Self::from_epoch_integer`], keeping a fraction of a second.
    pub fn from_epoch_float(number: f64) -> Result<Self, InvalidTimestamp> {
        let time = if number < 1e11 {
            Some(Self((number * 1e3).round() as i64)).filter(|time| time.civil().is_some())
        } else {
            Self::from_epoch_integer(number as i128).ok()
        };
        time.filter(|_| number.is_finite()).ok_or_else(|| InvalidTimestamp(format!("{number:?}")))
    }

    /// Whether only a clock that is far ahead can have given this time, when it is `now`.
    pub fn is_far_ahead_of(self, now: Self) -> bool {
        self - now > crate::limits::CLOCK_TOLERANCE_MILLIS
    }

    /// The same moment on the calendar, if it lies within the years -9999 to 9999.
    #[inline]
    pub fn civil(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_millisecond(self.0).ok()
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_millisecond())
    }
}

impl Add<i64> for Timestamp {
    type Output = Self;

    fn add(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis))
    }
}

impl Sub<i64> for Timestamp {
    type Output = Self;

    fn sub(self, millis: i64) -> Self {
        Self(self.0.saturating_sub(millis))
    }
}

impl Sub for Timestamp {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.civil() {
            Some(time) => time.fmt(f),
            None => self.0.fmt(f),
        }
    }
}

/// Reads RFC 3339.
impl FromStr for Timestamp {
    type Err = InvalidTimestamp;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = text.parse::<jiff::Timestamp>();
        time.map(Self::from).map_err(|_| InvalidTimestamp(text.chars().take(64).collect()))
    }
}

/// A timestamp as a device may write it.
pub(crate) mod of_device {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(time: &Option<Timestamp>, to: S) -> Result<S::Ok, S::Error> {
        match time {
            // As a number, a time before 1973 would be read back as seconds, and might look plausible.
            Some(time) if Timestamp::from_epoch_integer(time.0.into()) != Ok(*time) => to.collect_str(time),
            _ => time.serialize(to),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
        from.deserialize_any(Visitor)
    }

    pub(crate) fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"oneOf": [{"type": "string", "format": "date-time"}, {"type": "number"}]})
    }

    struct Visitor;

    impl de::Visitor<'_> for Visitor {
        type Value = Option<Timestamp>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("RFC 3339 text or a number since the Unix epoch")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
            Timestamp::from_epoch_integer(number.into()).map(Some).map_err(E::custom)
        }

        fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
            Timestamp::from_epoch_integer(number.into()).map(Some).map_err(E::custom)
        }

        fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
            Timestamp::from_epoch_float(number).map(Some).map_err(E::custom)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            text.parse().map(Some).map_err(E::custom)
        }
    }
}
