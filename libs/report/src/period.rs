//! The local days that a report is about.

use std::fmt;

use jiff::Span;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use swale_events::{Timestamp, Window};

use crate::{Error, Every};

#[derive(Clone, Debug, PartialEq)]
pub struct Period {
    pub every: Every,
    pub zone: TimeZone,
    pub first_day: Date,
    pub last_day: Date,
    pub window: Window,
}

impl Period {
    pub fn holding(every: Every, zone: &TimeZone, date: Date) -> Result<Self, Error> {
        if !(1970..=9000).contains(&date.year()) {
            return Err(Error::Date);
        }
        let (first_day, last_day) = match every {
            Every::Day => (date, date),
            Every::Week => {
                let monday = days_after(date, -date.weekday().to_monday_zero_offset());
                (monday, days_after(monday, 6))
            }
            Every::Month => (date.first_of_month(), date.last_of_month()),
        };
        let window =
            Window { start: start_of(first_day, zone), end: start_of(days_after(last_day, 1), zone) };
        Ok(Self { every, zone: zone.clone(), first_day, last_day, window })
    }

    pub fn at(every: Every, zone: &TimeZone, time: Timestamp) -> Result<Self, Error> {
        Self::holding(every, zone, zone.to_datetime(time.civil().ok_or(Error::Date)?).date())
    }

    pub fn previous(&self) -> Result<Self, Error> {
        Self::at(self.every, &self.zone, self.window.start - 1)
    }

    pub fn next(&self) -> Result<Self, Error> {
        Self::at(self.every, &self.zone, self.window.end)
    }

    pub(crate) fn days(&self) -> impl Iterator<Item = (Date, Window)> {
        let dates = self.first_day.series(Span::new().days(1)).take_while(|date| *date <= self.last_day);
        dates.map(|date| {
            (
                date,
                Window { start: start_of(date, &self.zone), end: start_of(days_after(date, 1), &self.zone) },
            )
        })
    }

    /// A node that was heard from this time on is expected in the period. That is a month before a month, or else a week.
    pub(crate) fn heard_since(&self) -> Timestamp {
        let days = if self.every == Every::Month { 31 } else { 7 };
        start_of(days_after(self.first_day, -days), &self.zone)
    }
}

fn days_after(date: Date, days: i8) -> Date {
    date.saturating_add(Span::new().days(days))
}

fn start_of(date: Date, zone: &TimeZone) -> Timestamp {
    zone.to_timestamp(date.into()).map_or(Timestamp::MAX, Timestamp::from)
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.first_day, self.last_day);
        let opening = match self.every {
            Every::Day => return write!(f, "{}", first.strftime("%-d %B %Y")),
            Every::Month => return write!(f, "{}", first.strftime("%B %Y")),
            Every::Week if first.month() == last.month() => "%-d",
            Every::Week if first.year() == last.year() => "%-d %B",
            Every::Week => "%-d %B %Y",
        };
        write!(f, "{} to {}", first.strftime(opening), last.strftime("%-d %B %Y"))
    }
}
