//! The time of an object in a file, where it has several keys, as when a table was saved as JSON.

use serde_json::{Map, Value};
use swale_events::Timestamp;

use super::walk::text;
use crate::sensors::is_among;
use crate::time::{Stamp, Zone, is_clock};

const WHOLE: &str = "timestamp time ts created_at datetime date_time";
const ZONES: &str = "tz timezone time_zone";
/// An object with none of these has its time in one of the usual keys, or has none.
const SIGNS: &str = "date year datetime date_time tz timezone time_zone";

pub(super) struct SpreadTime<'a> {
    pub(super) time: Timestamp,
    pub(super) keys: Vec<&'a str>,
}

impl<'a> SpreadTime<'a> {
    /// `usual_zone` is for an object that names none.
    pub(super) fn of(object: &'a Value, usual_zone: &Zone) -> Option<Self> {
        let fields = object.as_object().filter(|fields| fields.keys().any(|key| is_among(SIGNS, key)))?;
        let mut parts = Parts { fields, keys: Vec::new() };
        let whole = parts.take(WHOLE, Stamp::read_sure);
        let stamp = whole.or_else(|| parts.date_and_time())?;
        let zone = parts.take(ZONES, Zone::named);
        Some(Self { time: stamp.in_zone(zone.as_ref().unwrap_or(usual_zone))?, keys: parts.keys })
    }

    pub(super) fn is_at(&self, pointer: &str) -> bool {
        pointer.strip_prefix('/').is_some_and(|key| self.keys.contains(&key))
    }
}

struct Parts<'a> {
    fields: &'a Map<String, Value>,
    /// Those that were taken.
    keys: Vec<&'a str>,
}

impl Parts<'_> {
    /// What `read` makes of a key among `names`, the first of them that it can read.
    fn take<T>(&mut self, names: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let fields = self.fields;
        let named = names
            .split(' ')
            .flat_map(|name| fields.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(name)));
        let (key, part) = named.filter_map(|(key, value)| Some((key, read(&text(value)?)?))).next()?;
        self.keys.push(key);
        Some(part)
    }

    fn number(&mut self, names: &str) -> Option<u16> {
        self.take(names, |text| text.parse().ok())
    }

    fn date_and_time(&mut self) -> Option<Stamp> {
        let date = match self.take("date", |text| Stamp::read_sure(text).map(|_| text.to_owned())) {
            Some(date) => date,
            None => format!("{}-{}-{}", self.number("year")?, self.number("month")?, self.number("day")?),
        };
        let clock = self.take("time hour", |text| is_clock(text).then(|| text.to_owned())).or_else(|| {
            let hour = self.number("hour hh")?;
            let minute = self.number("minute").unwrap_or(0);
            Some(format!("{hour}:{minute:02}:{:02}", self.number("second").unwrap_or(0)))
        });
        match clock {
            Some(clock) => Stamp::read_sure(&format!("{date} {clock}")),
            // A time of day that can't be read is not passed over, as that would put the readings at midnight.
            None if self.fields.keys().any(|key| is_among("time hour hh", key)) => None,
            None => Stamp::read_sure(&date),
        }
    }
}
