//! When a daily total starts again. Its values alone can't tell that from a dropout: 0.2 mm, then 0, then 0.4 mm may be
//! either.

use jiff::civil::Time;
use swale_crds::calendar::Length;
use swale_crds::window::Shape;
use swale_events::Timestamp;

use crate::windowed::calendar::Calendar;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// The times of the readings before and after a fall.
pub(super) type Interval = (Timestamp, Timestamp);

/// The days of a window's zone, from midnight and from its `startsAt`. Other windows have none, and go by UTC.
pub(super) struct Midnights(Vec<Calendar>);

impl Midnights {
    pub(super) fn new(shape: &Shape) -> Self {
        let Shape::Days { time_zone, starts_at, .. } = shape else { return Self(Vec::new()) };
        Self(
            [Time::midnight(), *starts_at]
                .map(|time| Calendar::new(Length::DAY, time_zone, time, None))
                .into(),
        )
    }

    /// A device may start again with its reading at midnight, or with the one after it.
    pub(super) fn lie_in(&self, (from, to): Interval) -> bool {
        let is_in =
            |calendar: &Calendar| calendar.period_at(from - 1).number != calendar.period_at(to + 1).number;
        holds_multiple((from, to), DAY) || self.0.iter().any(is_in)
    }
}

/// Every zone's midnight is at a whole or a half hour, near enough.
pub(super) fn holds_half_hour(interval: Interval) -> bool {
    holds_multiple(interval, HOUR / 2)
}

fn holds_multiple((from, to): Interval, millis: i64) -> bool {
    (from.0 - 1).div_euclid(millis) != (to.0 + 1).div_euclid(millis)
}

/// Whether `later` is at the time of day of `earlier`, on another day.
pub(super) fn recurs(earlier: Interval, (from, to): Interval) -> bool {
    let days = (to - earlier.0 - 1).div_euclid(DAY);
    days > 0 && earlier.1 + days * DAY > from
}

/// As [`recurs`], but for the hour by which summer time moves it.
pub(super) fn nearly_recurs(earlier: Interval, (from, to): Interval) -> bool {
    recurs(earlier, (from - HOUR, to + HOUR))
}
