//! Windows of local days.

use std::cell::Cell;

use jiff::civil::{Date, Time, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span};
use swale_crds::calendar::Since;
use swale_events::{Timestamp, Window};

const EPOCH: Date = date(1970, 1, 1);
/// About the years -5000 to 9000, which the calendar has with room to spare.
const CALENDAR_MILLIS: i64 = 220_000_000_000_000;

#[derive(Clone, Debug)]
pub(super) struct Calendar {
    days: i64,
    zone: TimeZone,
    starts_at: Time,
    since: Option<Since>,
    /// No earlier window exists, since it would end before its `since`.
    pub(super) first: i64,
    /// Nearly every reading asks about the same periods as the one before it: its own and, if it is late, the present one.
    last_asked: Cell<[Option<Period>; 2]>,
}

/// The days that end one window. Without `since`, they are all of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Period {
    pub(super) number: i64,
    start: Timestamp,
    pub(super) window: Window,
    /// The first window that starts after this period has.
    pub(super) first_after: i64,
}

fn day_number(day: Date) -> i64 {
    day.duration_since(EPOCH).as_hours() / 24
}

fn in_year(since: Since, year: i16) -> i64 {
    Date::new(year, since.month, since.day).map_or(i64::MAX, day_number)
}

impl Calendar {
    pub(super) fn new(days: i32, zone: &str, starts_at: Time, since: Option<Since>) -> Self {
        let first = since.and_then(|since| Some(in_year(since, since.year?))).unwrap_or(i64::MIN);
        let zone = TimeZone::get(zone).expect("the plan knows the zone");
        Self { days: days.into(), zone, starts_at, since, first, last_asked: Cell::default() }
    }

    pub(super) fn is_cumulative(&self) -> bool {
        self.since.is_some()
    }

    pub(super) fn period(&self, number: i64) -> Period {
        if let Some(period) = self.recall(|period| period.number == number) {
            return period;
        }
        let (start, end) = (self.start_of(number), self.start_of(number + 1));
        let (first, first_after) = match self.since {
            None => (number, number + 1),
            Some(Since { year: Some(_), .. }) if number < self.first => (number, self.first),
            Some(Since { year: Some(_), .. }) => (self.first, i64::MAX),
            Some(since) => {
                let year = self.first_day(number).year();
                let year = year - i16::from(number < in_year(since, year));
                (in_year(since, year), in_year(since, year + 1))
            }
        };
        let window = Window { start: if first == number { start } else { self.start_of(first) }, end };
        let period = Period { number, start, window, first_after };
        self.last_asked.set([Some(period), self.last_asked.get()[0]]);
        period
    }

    pub(super) fn period_at(&self, time: Timestamp) -> Period {
        if let Some(period) = self.recall(|last| (last.start..last.window.end).contains(&time)) {
            return period;
        }
        let instant = jiff::Timestamp::UNIX_EPOCH
            + SignedDuration::from_millis(time.0.clamp(-CALENDAR_MILLIS, CALENDAR_MILLIS));
        let offset = i64::from(self.zone.to_offset(instant).seconds())
            - self.starts_at.duration_since(Time::midnight()).as_secs();
        let time = Timestamp::from(instant);
        let guess = self.period((time + offset * 1_000).0.div_euclid(self.days * 86_400_000));
        // Where the clocks change just as a day starts, the local time may lie on the other side of that start.
        self.period(guess.number + i64::from(time >= guess.window.end) - i64::from(time < guess.start))
    }

    fn recall(&self, is_wanted: impl Fn(&Period) -> bool) -> Option<Period> {
        self.last_asked.get().into_iter().flatten().find(is_wanted)
    }

    fn first_day(&self, number: i64) -> Date {
        EPOCH.saturating_add(Span::new().days(number * self.days))
    }

    fn start_of(&self, number: i64) -> Timestamp {
        let local = self.first_day(number).to_datetime(self.starts_at);
        self.zone.to_timestamp(local).map_or(Timestamp::MAX, Timestamp::from)
    }
}
