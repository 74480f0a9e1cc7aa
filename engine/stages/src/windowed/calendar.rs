//! Windows of local days, weeks and months.

use std::cell::Cell;

use jiff::civil::{Date, Time, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span};
use swale_crds::calendar::{Length, Since};
use swale_events::{Timestamp, Window};

const EPOCH: Date = date(1970, 1, 1);
/// Weeks are counted from the Monday that lies this many days before the epoch, which was a Thursday.
const DAYS_FROM_MONDAY: i64 = 3;
/// About the years -5000 to 9000, which the calendar has with room to spare.
const CALENDAR_MILLIS: i64 = 220_000_000_000_000;

#[derive(Clone, Debug)]
pub(super) struct Calendar {
    length: Length,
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
    pub(super) fn new(length: Length, zone: &str, starts_at: Time, since: Option<Since>) -> Self {
        let first = since.and_then(|since| Some(in_year(since, since.year?))).unwrap_or(i64::MIN);
        let zone = TimeZone::get(zone).expect("the plan knows the zone");
        Self { length, zone, starts_at, since, first, last_asked: Cell::default() }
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
        let guess = self.period(self.number_of((time + offset * 1_000).0.div_euclid(86_400_000)));
        // Where the clocks change just as a day starts, the local time may lie on the other side of that start.
        self.period(guess.number + i64::from(time >= guess.window.end) - i64::from(time < guess.start))
    }

    fn recall(&self, is_wanted: impl Fn(&Period) -> bool) -> Option<Period> {
        self.last_asked.get().into_iter().flatten().find(is_wanted)
    }

    /// The period that holds the day with this number.
    fn number_of(&self, day: i64) -> i64 {
        match self.length {
            Length::Days(count) => day.div_euclid(count.into()),
            Length::Weeks(count) => (day + DAYS_FROM_MONDAY).div_euclid(7 * i64::from(count)),
            Length::Months(count) => {
                let date = EPOCH.saturating_add(Span::new().days(day));
                let month = i64::from(date.year() - EPOCH.year()) * 12 + i64::from(date.month() - 1);
                month.div_euclid(count.into())
            }
        }
    }

    fn first_day(&self, number: i64) -> Date {
        EPOCH.saturating_add(match self.length {
            Length::Days(count) => Span::new().days(number * i64::from(count)),
            Length::Weeks(count) => Span::new().days(number * 7 * i64::from(count) - DAYS_FROM_MONDAY),
            Length::Months(count) => Span::new().months(number * i64::from(count)),
        })
    }

    fn start_of(&self, number: i64) -> Timestamp {
        let local = self.first_day(number).to_datetime(self.starts_at);
        self.zone.to_timestamp(local).map_or(Timestamp::MAX, Timestamp::from)
    }
}

#[test]
fn weeks_and_months_start_on_their_first_days_and_hold_each_moment_in_any_zone() {
    // In Havana and Asuncion summer time has begun at midnight, and Apia skipped a day.
    let zones = ["Europe/Amsterdam", "America/Havana", "America/Asuncion", "Pacific/Apia"];
    let lengths = [Length::Weeks(1), Length::Weeks(2), Length::Months(1), Length::Months(3)];
    for (zone, length) in zones.into_iter().flat_map(|zone| lengths.map(|length| (zone, length))) {
        let calendar = || Calendar::new(length, zone, Time::midnight(), None);
        let mut period = calendar().period_at("2011-01-01T00:00:00Z".parse().unwrap());
        for _ in 0..160 {
            let Window { start, end } = period.window;
            let local = |time: Timestamp| calendar().zone.to_datetime(time.civil().unwrap()).date();
            assert_ne!(local(start - 1), local(start));
            match length {
                Length::Months(count) => {
                    assert_eq!((local(start).day(), i32::from(local(start).month() - 1) % count), (1, 0))
                }
                _ => assert_eq!(local(start).weekday(), jiff::civil::Weekday::Monday),
            }
            assert_eq!(calendar().period_at(start).window, period.window);
            assert_eq!(calendar().period_at(end - 1).window, period.window);
            period = calendar().period(period.number + 1);
            assert_eq!(period.window.start, end);
        }
    }
}
