use swale_crds::window::Shape;
use swale_events::{Timestamp, Window};

use super::calendar::Calendar;

/// Windows at fixed places, numbered in the order in which they end, from 1970-01-01.
#[derive(Clone, Debug)]
pub(super) enum Grid {
    Hopping { size: i64, hop: i64 },
    Days(Calendar),
}

impl Grid {
    pub(super) fn new(shape: &Shape) -> Option<Self> {
        match shape {
            Shape::Hopping { size, hop } => Some(Self::Hopping { size: size.millis(), hop: hop.millis() }),
            Shape::Days { length, time_zone, starts_at, since } => {
                Some(Self::Days(Calendar::new(*length, time_zone, *starts_at, *since)))
            }
            Shape::Sliding { .. } | Shape::Gap { .. } => None,
        }
    }

    /// Whether its windows all start at a `since`.
    pub(super) fn is_cumulative(&self) -> bool {
        matches!(self, Self::Days(calendar) if calendar.is_cumulative())
    }

    /// Whether `time` lies before a `since` with a year, and so in no window.
    pub(super) fn starts_after(&self, time: Timestamp) -> bool {
        matches!(self, Self::Days(calendar) if calendar.period_at(time).number < calendar.first)
    }

    pub(super) fn window(&self, number: i64) -> Window {
        match self {
            Self::Hopping { size, hop } => {
                Window { start: Timestamp(number * hop), end: Timestamp(number * hop) + *size }
            }
            Self::Days(calendar) => calendar.period(number).window,
        }
    }

    /// The first window that ends after `time`, which is the first that holds it.
    pub(super) fn first_holding(&self, time: Timestamp) -> i64 {
        match self {
            Self::Hopping { size, hop } => (time - *size).0.div_euclid(*hop) + 1,
            Self::Days(calendar) => calendar.period_at(time).number.max(calendar.first),
        }
    }

    /// The first window that starts after `time`.
    pub(super) fn first_after(&self, time: Timestamp) -> i64 {
        match self {
            Self::Hopping { hop, .. } => time.0.div_euclid(*hop) + 1,
            Self::Days(calendar) => calendar.period_at(time).first_after,
        }
    }

    /// As [`first_after`](Self::first_after), but a window with `since` counts as starting with its last day.
    pub(super) fn first_unreached(&self, time: Timestamp) -> i64 {
        match self {
            Self::Hopping { .. } => self.first_after(time),
            Self::Days(calendar) => (calendar.period_at(time).number + 1).max(calendar.first),
        }
    }

    /// The first time after `time` at which a window starts or ends.
    pub(super) fn next_edge(&self, time: Timestamp) -> Timestamp {
        let end = self.window(self.first_holding(time)).end;
        match self {
            Self::Hopping { .. } => end.min(self.window(self.first_after(time)).start),
            Self::Days(_) => end,
        }
    }
}
