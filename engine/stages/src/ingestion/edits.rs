//! Remembers the dated calibrations and the exclusions that have been in force, and marks the readings that an edit changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swale_crds::ingestion::Parameters;
use swale_crds::{Inventories, node_and_owners};
use swale_events::{Name, Timestamp, Window};

use crate::key::Key;
use crate::settle::Stale;
use crate::state::{Stored, Table, Tag};
use crate::task::{Context, Timer, Timers};

/// Past so many ended entries the oldest are forgotten. What arrived under one of those can no longer be restored.
const MAX_ENDED: usize = 10_000;

/// A dated calibration or an exclusion.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// It has a node, and perhaps no group.
    pub(super) key: Key,
    pub(super) quantity: Option<Name>,
    pub(super) span: Window,
    pub(super) is_exclusion: bool,
    /// The receive times at which it was in force. The readings that came then are on the topic as it left them.
    pub(super) received: Window,
}

impl Entry {
    pub(super) fn is_in_force(&self) -> bool {
        self.received.end == Timestamp::MAX
    }
}

pub(super) struct Edits {
    /// Those of the parameters, by their JSON.
    given: BTreeMap<String, Entry>,
    /// By their JSON, and when they came into force.
    applied: Table<(String, Timestamp), Entry>,
}

/// For each entry that names a listed device, one for the node under which that device's readings are stored.
fn of_nodes(given: &BTreeMap<String, Entry>, inventories: &Inventories) -> Vec<(String, Entry)> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (json, entry) in given {
        let name = entry.key.node.as_deref().unwrap_or_default();
        node_and_owners(name)
            .for_each(|owner| by_name.entry(owner).or_default().push((json, entry, &name[owner.len()..])));
    }
    let mut found = Vec::new();
    for (group, node) in inventories.nodes() {
        for device in node.devices.iter().filter(|device| device.name != node.id) {
            for (json, entry, part) in by_name.get(device.name.as_str()).into_iter().flatten() {
                let span = entry.span.intersection(device.span());
                if !span.is_empty() && entry.key.group.as_ref().is_none_or(|only| only == group) {
                    let key = Key { group: Some(group.clone()), node: Some(node.id.clone() + *part) };
                    found.push((
                        serde_json::json!([json, key, span]).to_string(),
                        Entry { key, span, ..(*entry).clone() },
                    ));
                }
            }
        }
    }
    found
}

impl Edits {
    pub(super) fn new(parameters: &Parameters, inventories: &Inventories) -> Self {
        let entry = |group: &Option<String>, node: &str, span: std::ops::Range<Timestamp>| Entry {
            key: Key { group: group.as_ref().map(Name::from), node: Some(node.into()) },
            quantity: None,
            span: Window { start: span.start, end: span.end },
            is_exclusion: false,
            received: Window::ALWAYS,
        };
        let mut given = BTreeMap::new();
        for one in parameters.calibrations.iter().filter(|one| one.is_dated()) {
            let entry = entry(&one.node_group_id, &one.node_id, one.span());
            let quantity = Some(Name::from(&one.quantity));
            given.insert(serde_json::json!({"calibration": one}).to_string(), Entry { quantity, ..entry });
        }
        for one in &parameters.exclusions {
            let entry = entry(&one.node_group_id, &one.node_id, one.span());
            let quantity = one.quantity.as_ref().map(Name::from);
            let entry = Entry { quantity, is_exclusion: true, ..entry };
            given.insert(serde_json::json!({"exclusion": one}).to_string(), entry);
        }
        given.extend(of_nodes(&given, inventories));
        Self { given, applied: Table::new(Tag::AppliedEntries) }
    }

    /// An edit restarts the stage, so that is when to look.
    pub(super) fn resume(&self, timers: &mut Timers) {
        if !self.given.is_empty() || !self.applied.is_empty() {
            timers.insert(Timer::at_start(Key::default()));
        }
    }

    /// Marks the spans of the entries that have come or gone.
    pub(super) fn apply(&mut self, context: &mut Context<'_>) {
        // A new Ingestion finds the readings that one of another name has measured.
        let now = context.out.now.max(context.out.sender.discard_before);
        // A replay starts at the earliest time, and so marks nothing.
        let stored = Window { start: Timestamp::EARLIEST_PLAUSIBLE + 1, end: now + 1 };
        let mut mark = |entry: &Entry| {
            let values = entry.span.intersection(stored);
            if !values.is_empty() {
                context.marks.add(&entry.key, Stale::new(values, now), now);
            }
        };
        let mut new = self.given.clone();
        for key in self.applied.keys_where(|_, entry| entry.is_in_force()) {
            if new.remove(&key.0).is_none()
                && let Some(entry) = self.applied.get_mut(&key)
            {
                entry.received.end = now + 1;
                mark(entry);
            }
        }
        for (json, entry) in new {
            mark(&entry);
            self.applied.insert(&(json, now), Entry { received: Window::since(now), ..entry });
        }
        let mut ended = self.applied.keys_where(|_, entry| !entry.is_in_force());
        ended.sort_by_key(|key| self.applied[key].received.end);
        for key in &ended[..ended.len().saturating_sub(MAX_ENDED)] {
            self.applied.remove(key);
        }
    }

    pub(super) fn entries(&self) -> Vec<Entry> {
        self.applied.values().cloned().collect()
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.applied.edit_all(|entry| entry.received.start = entry.received.start.min(now));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.applied
    }
}
