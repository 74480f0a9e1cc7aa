//! Finds the rows of a recording whose dates can't be right. In a replay the rows set the clock, so one that is dated
//! 2099 would make decades pass, with every renewal and silence in them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use swale_events::{Telemetry, Timestamp};

const DAY_MILLIS: i64 = 86_400_000;
/// Rows may run on past today, as with a wrong time zone or a forecast, but not after a longer gap.
const MAX_FUTURE_GAP_DAYS: i64 = 30;
/// A logger may well be off for a season. A gap up to this is never taken for a mistake.
const MAX_GAP_DAYS: i64 = 366;
/// More rows than this, however far from the rest, are taken for a recording of their own.
const MAX_OUTLYING_ROWS: usize = 10;

/// How many rows each day has, by its number since the epoch.
#[derive(Default)]
pub(super) struct RowsPerDay(BTreeMap<i64, usize>);

/// Days with no long gap between them.
#[derive(Clone, Copy)]
struct Period {
    first: i64,
    last: i64,
    rows: usize,
}

/// The days whose rows are skipped.
#[derive(Default)]
pub(super) struct FarDates {
    /// The first such day after today.
    future: Option<i64>,
    outlying: Vec<RangeInclusive<i64>>,
}

impl RowsPerDay {
    pub(super) fn count(&mut self, event: &Telemetry) {
        if let Some(time) = arrival(event) {
            *self.0.entry(day(time)).or_default() += 1;
        }
    }

    pub(super) fn far_dates(mut self, now: Timestamp) -> FarDates {
        let periods = self.periods(MAX_FUTURE_GAP_DAYS);
        // A recording that lies wholly in the future is made up, and is replayed as it is.
        let first_ahead = periods.iter().position(|period| period.first > day(now)).filter(|nth| *nth > 0);
        let future = first_ahead.map(|nth| periods[nth].first);
        self.0.retain(|day, _| future.is_none_or(|future| *day < future));
        FarDates { future, outlying: self.outlying() }
    }

    fn outlying(&self) -> Vec<RangeInclusive<i64>> {
        let periods = self.periods(MAX_GAP_DAYS);
        let Some(main) = periods.iter().max_by_key(|period| period.rows) else { return Vec::new() };
        let is_outlying = |period: &&Period| {
            let distance = (period.first - main.last).max(main.first - period.last);
            period.rows <= MAX_OUTLYING_ROWS.min(main.rows / 2) && distance > main.last - main.first
        };
        let outlying = periods.iter().filter(is_outlying);
        // Samples that are taken every few years all stand alone, and none of them is a mistake.
        if outlying.clone().map(|period| period.rows).sum::<usize>() >= main.rows {
            return Vec::new();
        }
        outlying.map(|period| period.first..=period.last).collect()
    }

    fn periods(&self, max_gap: i64) -> Vec<Period> {
        let mut periods: Vec<Period> = Vec::new();
        for (&day, &rows) in &self.0 {
            match periods.last_mut() {
                Some(period) if day - period.last <= max_gap => {
                    (period.last, period.rows) = (day, period.rows + rows)
                }
                _ => periods.push(Period { first: day, last: day, rows }),
            }
        }
        periods
    }
}

impl FarDates {
    pub(super) fn is_empty(&self) -> bool {
        self.future.is_none() && self.outlying.is_empty()
    }

    /// Why the row is skipped, if it is.
    pub(super) fn objection(&self, event: &Telemetry) -> Option<String> {
        let time = arrival(event)?;
        let cause = if self.future.is_some_and(|future| day(time) >= future) {
            "in the future, and long after the other rows"
        } else if self.outlying.iter().any(|days| days.contains(&day(time))) {
            "more than a year from the other rows"
        } else {
            return None;
        };
        Some(format!("{time} is {cause}; correct it, or give --keep-far-dates"))
    }
}

/// The time to which the row moves a replay's clock. One from a clock that was never set starts nothing.
fn arrival(event: &Telemetry) -> Option<Timestamp> {
    event.received_at.or(event.timestamp).filter(|time| !time.is_unset())
}

fn day(time: Timestamp) -> i64 {
    time.0.div_euclid(DAY_MILLIS)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of dates, each of which may have `*ROWS` after it. Today is 2026-07-01.
    fn skipped(dates: &str) -> Vec<&str> {
        let time = |date: &str| format!("{}T12:00:00Z", &date[..10]).parse::<Timestamp>().unwrap();
        let row = |date| Telemetry { timestamp: Some(time(date)), ..Telemetry::new("a", Vec::new()) };
        let mut days = RowsPerDay::default();
        for date in dates.split(' ') {
            let rows = date.split_once('*').map_or(1, |(_, rows)| rows.parse().unwrap());
            (0..rows).for_each(|_| days.count(&row(date)));
        }
        let far = days.far_dates(time("2026-07-01"));
        dates.split(' ').filter(|date| far.objection(&row(date)).is_some()).collect()
    }

    #[test]
    fn rows_that_jump_into_the_future_are_skipped_however_many_they_are() {
        assert_eq!(skipped("2026-01-01 2099-01-01*500"), ["2099-01-01*500"]);
        assert_eq!(skipped("2026-06-30*9 2026-09-01 2026-09-02"), ["2026-09-01", "2026-09-02"]);
    }

    #[test]
    fn a_few_rows_that_are_years_from_the_rest_are_skipped_on_either_side() {
        assert_eq!(skipped("2016-03-01*2 2025-03-01"), ["2025-03-01"]);
        assert_eq!(skipped("2000-01-01*10 2016-03-01*99 2025-03-01"), ["2000-01-01*10", "2025-03-01"]);
        assert_eq!(skipped("2030-01-01*3 2099-01-01"), ["2099-01-01"]);
    }

    #[test]
    fn real_gaps_sparse_samples_forecasts_and_unset_clocks_are_kept() {
        for dates in [
            "2016-01-01*99 2016-12-30",
            "2016-01-01*99999 2019-01-01*11",
            "2016-01-01 2025-01-01",
            "2010-01-01 2012-01-01*2 2014-01-01 2016-01-01",
            "2010-01-01*9 2011-01-01*9 2012-01-01*9 2013-06-01",
            "2026-06-30*99 2026-07-20 2026-08-10",
            "2099-01-01*3 2099-06-01",
            "1970-01-01 2026-01-01*9",
        ] {
            assert_eq!(skipped(dates), [""; 0], "{dates}");
        }
    }
}
