//! `NeverHeard`: a node that an Inventory lists has sent nothing, an hour after it was listed or its first device began.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use swale_crds::node_and_owners;
use swale_crds::rule::Severity;
use swale_events::{Pace, Timestamp};

use super::finding::{Finding, Raised, UNWATCHED, clear, raise};
use super::watches::{Impact, Watches};
use crate::key::Key;
use crate::output::Outbox;
use crate::state::{Stored, Table, Tag};

#[derive(Serialize, Deserialize)]
struct Listed {
    /// When the HealthCheck first found it listed. None once it has been heard.
    since: Option<Timestamp>,
    alert: Option<Box<Raised>>,
}

pub(super) struct ListedNodes {
    all: Table<Key, Listed>,
    /// Those that have yet to be heard. On most sites it is empty, and a reading costs nothing here.
    awaited: HashSet<Key>,
}

impl ListedNodes {
    pub(super) fn new() -> Self {
        Self { all: Table::new(Tag::ListedNodes), awaited: HashSet::default() }
    }

    /// Expects each of the `listed` nodes that is new from `start` on, and forgets the others.
    pub(super) fn update(&mut self, listed: &HashSet<Key>, start: Timestamp, out: &mut Outbox<'_>) {
        self.release(out);
        for key in self.all.keys_where(|key, _| !listed.contains(key)) {
            self.forget(&key, "its Inventory no longer expects it", out);
        }
        for key in listed {
            if !self.all.contains_key(key) {
                self.all.insert(key, Listed { since: Some(start), alert: None });
                self.awaited.insert(key.clone());
            }
        }
    }

    /// Stops waiting for the nodes that have retired.
    pub(super) fn release(&mut self, out: &mut Outbox<'_>) {
        let mut retired =
            Vec::from_iter(self.awaited.iter().filter(|key| out.has_left(key, out.now)).cloned());
        retired.sort_unstable();
        retired.iter().for_each(|key| self.forget(key, out.why_it_left(key), out));
    }

    fn forget(&mut self, key: &Key, words: &str, out: &mut Outbox<'_>) {
        self.awaited.remove(key);
        clear(&mut self.all.remove(key).and_then(|listed| listed.alert), words, out);
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Any reading of a node, or of one of its parts, counts.
    pub(super) fn hear(&mut self, node: &Key, out: &mut Outbox<'_>) {
        if !self.is_waiting() {
            return;
        }
        for name in node.node.iter().flat_map(|name| node_and_owners(name)) {
            let key = Key { group: node.group.clone(), node: Some(name.into()) };
            if self.awaited.remove(&key)
                && let Some(listed) = self.all.get_mut(&key)
            {
                listed.since = None;
                clear(&mut listed.alert, "it has been heard", out);
            }
        }
    }

    /// An upload doesn't show which parts Ingestion will make of its node, so it counts for all of them.
    pub(super) fn hear_parts(&mut self, node: &Key, out: &mut Outbox<'_>) {
        let Some(name) = &node.node else { return };
        // `0` is the character after `/`.
        let [first, end] =
            ["/", "0"].map(|next| Key { group: node.group.clone(), node: Some(name.clone() + next) });
        for part in Vec::from_iter(self.all.range(first..end).map(|(key, _)| key.clone())) {
            self.hear(&part, out);
        }
    }

    /// Fires what is due, and gives the time at which more is.
    pub(super) fn review(&mut self, watches: &Watches, out: &mut Outbox<'_>) -> Option<Timestamp> {
        let (inventories, now) = (&out.sender.inventories, out.now);
        let expected_since = |key: &Key| {
            let node = inventories.node(key.group.as_deref(), key.node.as_deref())?;
            Some(self.all.get(key)?.since?.max(node.expected().start))
        };
        let mut awaited =
            Vec::from_iter(self.awaited.iter().filter_map(|key| Some((expected_since(key)?, key))));
        awaited.sort_unstable();
        for (since, key) in awaited {
            if now < since + Pace::FIRST_LIMIT {
                return Some(since + Pace::FIRST_LIMIT);
            }
            let Some(listed) = self.all.get_mut(key) else { continue };
            let unread = Impact { severity: Severity::Warning, affects: Vec::new() };
            let finding = Finding {
                quantity: watches.covering(key).next().map_or("reading", |watch| &watch.quantity).into(),
                since,
                words: format!(
                    "no reading has come, though expected since {since}; check the device's ID and its group"
                ),
                impact: Impact::of(watches.covering(key)).unwrap_or(unread),
            };
            raise(&mut listed.alert, "NeverHeard", key, finding, out);
        }
        None
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.all.edit_all(|listed| listed.since = listed.since.min(Some(now)));
    }

    pub(super) fn retire(&mut self, out: &mut Outbox<'_>) {
        self.all.edit_all(|listed| clear(&mut listed.alert, UNWATCHED, out));
    }

    pub(super) fn resume(&mut self) {
        self.awaited = self.all.keys_where(|_, listed| listed.since.is_some()).into_iter().collect();
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.all
    }
}
