use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span};
use swale_crds::window::Shape;
use swale_events::{Timestamp, Window};

const EPOCH: Date = date(1970, 1, 1);
/// About the years -5000 to 9000, which the calendar has with room to spare.
const CALENDAR_MILLIS: i64 = 220_000_000_000_000;

/// Windows at fixed places. Window 0 starts on 1970-01-01, and the others count from it.
#[derive(Clone, Debug)]
pub(super) enum Grid {
    Hopping { size: i64, hop: i64 },
    Days { days: i64, zone: TimeZone },
}

impl Grid {
    pub(super) fn new(shape: &Shape) -> Option<Self> {
        match shape {
            Shape::Hopping { size, hop } => Some(Self::Hopping { size: size.millis(), hop: hop.millis() }),
            Shape::Days { days, time_zone } => Some(Self::Days {
                days: (*days).into(),
                zone: TimeZone::get(time_zone).expect("the plan knows the zone"),
            }),
            Shape::Sliding { .. } | Shape::Gap { .. } => None,
        }
    }

    pub(super) fn window(&self, number: i64) -> Window {
        match self {
            Self::Hopping { size, hop } => {
                Window { start: Timestamp(number * hop), end: Timestamp(number * hop) + *size }
            }
            Self::Days { days, zone } => {
                let midnight = |number: i64| {
                    let day = EPOCH.saturating_add(Span::new().days(number * days));
                    zone.to_timestamp(day.into()).map_or(Timestamp::MAX, Timestamp::from)
                };
                Window { start: midnight(number), end: midnight(number + 1) }
            }
        }
    }

    /// The first window that ends after `time`, which is the first that holds it.
    pub(super) fn first_holding(&self, time: Timestamp) -> i64 {
        match self {
            Self::Hopping { size, hop } => (time - *size).0.div_euclid(*hop) + 1,
            Self::Days { days, zone } => {
                let since = SignedDuration::from_millis(time.0.clamp(-CALENDAR_MILLIS, CALENDAR_MILLIS));
                let instant = jiff::Timestamp::UNIX_EPOCH + since;
                let local = Timestamp::from(instant) + i64::from(zone.to_offset(instant).seconds()) * 1_000;
                let number = local.0.div_euclid(days * 86_400_000);
                // Where the clocks go back just after midnight, the date does too.
                number + i64::from(Timestamp::from(instant) >= self.window(number).end)
            }
        }
    }

    /// The first window that starts after `time`.
    pub(super) fn first_after(&self, time: Timestamp) -> i64 {
        match self {
            Self::Hopping { hop, .. } => time.0.div_euclid(*hop) + 1,
            Self::Days { .. } => self.first_holding(time) + 1,
        }
    }
}
