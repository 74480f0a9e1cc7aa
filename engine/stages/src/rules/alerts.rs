//! What every rule's alerts have in common.

use serde::{Deserialize, Serialize};
use swale_crds::Selection;
use swale_crds::rule::Rule;
use swale_events::{Alert, AlertState, Measurement, Name, Timestamp};

use crate::Event;
use crate::key::Key;
use crate::output::{Outbox, Port};

/// An anomaly in readings that have come so many milliseconds late, as those of an old file do, is a thing of the past.
pub(super) const PAST_AFTER: i64 = 86_400_000;

pub(super) struct Alerts {
    rule: Rule,
    pub(super) selection: Selection,
}

/// As much of a reading as an alert tells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) name: Name,
    pub(super) value: f64,
    pub(super) unit: Option<Name>,
    pub(super) timestamp: Timestamp,
}

/// What a Firing and its Resolved share.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Episode {
    pub(super) id: Name,
    pub(super) since: Timestamp,
}

impl Seen {
    pub(super) fn of(reading: &Measurement) -> Self {
        Self {
            name: reading.name.clone(),
            value: reading.value,
            unit: reading.unit.clone(),
            timestamp: reading.timestamp,
        }
    }

    pub(super) fn of_alert(alert: &Alert) -> Self {
        Self {
            name: alert.name.clone(),
            value: alert.value,
            unit: alert.unit.clone(),
            timestamp: alert.timestamp,
        }
    }

    /// `temperature is 28.6 celsius`.
    pub(super) fn describe(&self) -> String {
        let unit = self.unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
        format!("{} is {}{unit}", self.name, rounded(self.value))
    }
}

/// For a message: to six significant digits.
pub(super) fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

impl Episode {
    /// `count` is how many the key has had, and tells apart those that start at one time.
    pub(super) fn new(key: &Key, since: Timestamp, count: &mut u64, out: &Outbox<'_>) -> Self {
        *count += 1;
        Self { id: out.id(&(key, since, *count)), since }
    }
}

impl Alerts {
    pub(super) fn new(rule: &Rule) -> Self {
        Self { rule: rule.clone(), selection: Selection::new(&rule.filter) }
    }

    pub(super) fn key(&self, reading: &Measurement) -> Key {
        Key::of(reading).under(self.rule.flow.group_by)
    }

    /// False for a key that an edit has left out, which no reading will ever resolve.
    pub(super) fn watches(&self, key: &Key) -> bool {
        key.grouping() == self.rule.flow.group_by
            && self.selection.has(key.group.as_deref(), key.node.as_deref())
    }

    pub(super) fn alert(
        &self,
        key: &Key,
        (state, episode): (AlertState, &Episode),
        seen: &Seen,
        words: &str,
        out: &Outbox<'_>,
    ) -> Alert {
        let place = out.describe(key);
        let mut message = if place.is_empty() { words.into() } else { format!("{place}: {words}") };
        if let Some(time) = out.sender.incomplete.at(seen.timestamp) {
            message += &format!("; the total lacks readings from before {time}");
        }
        Alert {
            id: episode.id.clone(),
            source: out.sender.origin.source.clone(),
            microservice_id: out.sender.origin.microservice_id.clone(),
            state,
            severity: <&str>::from(self.rule.severity).into(),
            name: seen.name.clone(),
            value: seen.value,
            unit: seen.unit.clone(),
            node_id: key.node.clone(),
            node_group_id: key.group.clone(),
            message,
            expected: None,
            score: None,
            peak: None,
            check: None,
            affects: Vec::new(),
            past: false,
            since: episode.since,
            timestamp: seen.timestamp,
            received_at: out.now,
        }
    }

    pub(super) fn send(
        &self,
        key: &Key,
        what: (AlertState, &Episode),
        seen: &Seen,
        words: &str,
        out: &mut Outbox<'_>,
    ) {
        let alert = self.alert(key, what, seen, words, out);
        out.emit(Port::Main, key.group.as_deref(), Event::from_alert(alert));
    }
}

pub(super) const UNWATCHED: &str = "the rule no longer watches this";
