//! The values in a tail, which no checkpoint has stored yet.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use swale_events::{ControllerInput, Effect, Measurement, Name, Timestamp, Window};

use super::hour::Point;
use super::last_events::LastEvents;
use super::{HOUR, start_of, subject_of};
use crate::disk::Content;

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    /// Its subject is a quantity.
    Readings = 0,
    /// Its subject is a [computation's](subject_of), or a [Controller's input's](ControllerInput::subject).
    Results = 1,
    /// Its subject is a microservice ID, and its values are the ends of windows without a quorum. Or it has the subject of
    /// results, and the timestamps of those that were withdrawn. A result with the same timestamp closes a gap.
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

/// A topic, and what it holds.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) topic: &'a str,
    pub(super) content: Content,
    /// The microservice IDs of its results, in the order in which they began.
    pub(super) writers: &'a [Name],
}

/// What a tail adds to one series.
pub(super) struct Fresh<'a> {
    pub(super) unit: Option<Name>,
    /// The earliest and the latest.
    pub(super) times: (i64, i64),
    /// By the start of their hour, in the order of the log.
    pub(super) hours: BTreeMap<i64, Vec<Point>>,
    /// Only of readings.
    pub(super) last_events: LastEvents<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notice {
    microservice_id: Name,
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    window: Window,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Signature {
    microservice_id: Name,
}

impl Default for Fresh<'_> {
    fn default() -> Self {
        let last_events = LastEvents::default();
        Self { unit: None, times: (i64::MAX, i64::MIN), hours: BTreeMap::new(), last_events }
    }
}

impl Origin<'_> {
    fn subject_of_result(&self, json: &[u8]) -> Name {
        if self.writers.len() > 1
            && let Ok(Signature { microservice_id }) = serde_json::from_slice(json)
        {
            return subject_of(self.topic, self.writers, &microservice_id);
        }
        self.topic.into()
    }
}

impl<'a> Fresh<'a> {
    pub(super) fn of(
        origin: Origin<'_>,
        records: impl Iterator<Item = (Timestamp, &'a [u8])>,
        is_wanted: impl Fn(&Key) -> bool,
    ) -> HashMap<Key, Self> {
        let mut all = HashMap::<Key, Self>::default();
        let kind = match origin.content {
            Content::Measurements => Kind::Readings,
            Content::Results => Kind::Results,
            Content::Notices => Kind::Gaps,
            Content::Alerts | Content::Other => return all,
        };
        let is_controllers = kind == Kind::Results && origin.topic.starts_with("controller_");
        for (_, json) in records {
            let Some(mut event) = read(kind, json) else { continue };
            let key = Key {
                kind,
                subject: match kind {
                    Kind::Results => origin.subject_of_result(json),
                    Kind::Readings | Kind::Gaps => std::mem::take(&mut event.name),
                },
                group: event.node_group_id.take().unwrap_or_default(),
                node: event.node_id.take().unwrap_or_default(),
            };
            for input in ControllerInput::ALL.into_iter().filter(|_| is_controllers) {
                let key = Key { subject: input.subject(origin.topic), ..key.clone() };
                if let Some(value) = input.of(&event).filter(|_| is_wanted(&key)) {
                    let Measurement { timestamp, received_at, revision, .. } = event;
                    let point =
                        Measurement { value, timestamp, received_at, revision, ..Measurement::default() };
                    all.entry(key).or_default().add(point);
                }
            }
            if !is_wanted(&key) {
                continue;
            }
            if kind == Kind::Results && event.effect().is_some_and(Effect::is_withdrawal) {
                let gap = Measurement { timestamp: event.timestamp, ..Measurement::default() };
                all.entry(Key { kind: Kind::Gaps, ..key.clone() }).or_default().add(gap);
            }
            let fresh = all.entry(key).or_default();
            if kind == Kind::Readings {
                fresh.last_events.add(&event, json);
            }
            fresh.add(event);
        }
        all
    }

    fn add(&mut self, event: Measurement) {
        let time = event.timestamp.0;
        self.times = (self.times.0.min(time), self.times.1.max(time));
        let Some(effect) = event.effect() else { return };
        if !effect.is_withdrawal() {
            self.unit = event.unit;
        }
        let hour = start_of(time, HOUR);
        self.hours.entry(hour).or_default().push(Point {
            millis: (time - hour) as u32,
            value: event.value,
            bounds: event.bounds.map(|bounds| (bounds.lower, bounds.upper)),
            effect,
        });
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
