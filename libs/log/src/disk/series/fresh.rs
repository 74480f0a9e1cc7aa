//! The values in a tail, which no checkpoint has stored yet.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use serde_bytes::{ByteBuf, Bytes};
use swale_events::{Measurement, Name, Timestamp, Window};

use super::{HOUR, start_of};
use crate::disk::Content;
use crate::history::Summary;

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    /// Its subject is a quantity.
    Readings = 0,
    /// Its subject is a topic.
    Results = 1,
    /// Its subject is a microservice ID, and its values are the ends of windows without a quorum.
    Gaps = 2,
}

/// An absent group or node is empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) kind: Kind,
    pub(super) subject: Name,
    pub(super) group: Name,
    pub(super) node: Name,
}

/// One value of an hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    /// Since the start of its hour.
    pub(super) millis: u32,
    pub(super) value: f64,
    pub(super) bounds: Option<(f64, f64)>,
    /// A closed window's result replaces an earlier one of the same time.
    pub(super) replaces: bool,
}

impl Point {
    pub(super) fn summary(&self, hour: i64) -> Summary {
        Summary::of(Timestamp(hour + i64::from(self.millis)), self.value, self.bounds)
    }
}

/// What a tail adds to one series.
pub(super) struct Fresh<'a> {
    pub(super) unit: Option<Name>,
    /// The earliest and the latest.
    pub(super) times: (i64, i64),
    /// By the start of their hour, in the order of the log.
    pub(super) hours: BTreeMap<i64, Vec<Point>>,
    /// The last two events.
    recent: [&'a [u8]; 2],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notice {
    microservice_id: Name,
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    window: Window,
}

impl Default for Fresh<'_> {
    fn default() -> Self {
        Self { unit: None, times: (i64::MAX, i64::MIN), hours: BTreeMap::new(), recent: [&[]; 2] }
    }
}

impl<'a> Fresh<'a> {
    pub(super) fn of(
        topic: &str,
        content: Content,
        records: impl Iterator<Item = (Timestamp, &'a [u8])>,
        is_wanted: impl Fn(&Key) -> bool,
    ) -> HashMap<Key, Self> {
        let mut all = HashMap::<Key, Self>::default();
        let kind = match content {
            Content::Measurements => Kind::Readings,
            Content::Results => Kind::Results,
            Content::Notices => Kind::Gaps,
            Content::Alerts | Content::Other => return all,
        };
        for (_, json) in records {
            let Some(mut event) = read(kind, json) else { continue };
            let key = Key {
                kind,
                subject: if kind == Kind::Results { topic.into() } else { std::mem::take(&mut event.name) },
                group: event.node_group_id.take().unwrap_or_default(),
                node: event.node_id.take().unwrap_or_default(),
            };
            if is_wanted(&key) {
                all.entry(key).or_default().add(event, if kind == Kind::Readings { json } else { &[] });
            }
        }
        all
    }

    fn add(&mut self, event: Measurement, json: &'a [u8]) {
        let (time, hour) = (event.timestamp.0, start_of(event.timestamp.0, HOUR));
        self.recent = [self.recent[1], json];
        self.times = (self.times.0.min(time), self.times.1.max(time));
        if event.quality.is_good() {
            self.unit = event.unit;
            self.hours.entry(hour).or_default().push(Point {
                millis: (time - hour) as u32,
                value: event.value,
                bounds: event.bounds.map(|bounds| (bounds.lower, bounds.upper)),
                replaces: event.window.is_some_and(|window| window.end == event.timestamp),
            });
        }
    }

    /// The last two events, of the `stored` ones and its own.
    pub(super) fn recent_after<'b>(&'b self, stored: &'b [ByteBuf]) -> Vec<&'b Bytes> {
        let all = stored.iter().map(|json| &json[..]).chain(self.recent).filter(|json| !json.is_empty());
        let mut all: Vec<_> = all.map(Bytes::new).collect();
        all.split_off(all.len().saturating_sub(2))
    }
}

/// A notice is read as a value that is named after its microservice ID.
fn read(kind: Kind, json: &[u8]) -> Option<Measurement> {
    if kind != Kind::Gaps {
        return Measurement::from_json(json).ok();
    }
    let Notice { microservice_id: name, node_group_id, node_id, window } =
        serde_json::from_slice(json).ok()?;
    Some(Measurement { name, node_group_id, node_id, timestamp: window.end, ..Measurement::default() })
}
