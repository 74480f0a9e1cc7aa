//! `NeverHeard`: a node that a `where` names in full has sent nothing of use, an hour after it was named.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use swale_crds::node_and_owners;
use swale_events::{Pace, Timestamp};

use super::finding::{Finding, Raised, UNWATCHED, clear, raise};
use super::watches::{Impact, Watches};
use crate::key::Key;
use crate::output::Outbox;
use crate::state::{Stored, Table, Tag};

#[derive(Serialize, Deserialize)]
struct Named {
    /// Since when it has been expected. None once it has been heard.
    since: Option<Timestamp>,
    alert: Option<Box<Raised>>,
}

/// A node's key has a group only if the `where` allows just one.
pub(super) struct NamedNodes(Table<Key, Named>);

/// A node that is named without a group is retired once every Inventory that lists it says so.
fn is_retired(key: &Key, out: &Outbox<'_>) -> bool {
    let inventories = &out.sender.inventories;
    let groups = inventories.groups().filter(|group| key.group.as_ref().is_none_or(|only| only == *group));
    let mut listed = groups.filter_map(|group| inventories.node(Some(group), key.node.as_deref())).peekable();
    listed.peek().is_some() && listed.all(|node| node.is_retired(out.now))
}

impl NamedNodes {
    pub(super) fn new() -> Self {
        Self(Table::new(Tag::NamedNodes))
    }

    /// Expects each node that is newly named from `start` on, and forgets those that no longer are.
    pub(super) fn update(&mut self, watches: &Watches, start: Timestamp, out: &mut Outbox<'_>) {
        self.release(out);
        let named: BTreeSet<_> = watches.named_nodes().filter(|key| !is_retired(key, out)).collect();
        for key in self.0.keys_where(|key, _| !named.contains(key)) {
            clear(&mut self.0.remove(&key).and_then(|named| named.alert), UNWATCHED, out);
        }
        for key in &named {
            if !self.0.contains_key(key) {
                self.0.insert(key, Named { since: Some(start), alert: None });
            }
        }
    }

    /// Stops expecting the nodes that have retired.
    pub(super) fn release(&mut self, out: &mut Outbox<'_>) {
        for key in self.0.keys_where(|key, _| is_retired(key, out)) {
            clear(&mut self.0.remove(&key).and_then(|named| named.alert), "it is retired", out);
        }
    }

    /// Whether it tells of this node, which has a group.
    pub(super) fn has(&self, node: &Key) -> bool {
        self.0.contains_key(node) || self.0.contains_key(&Key { group: None, node: node.node.clone() })
    }

    /// A reading counts only if it has a group and a quantity that the resource which names the node reads.
    pub(super) fn hear(&mut self, node: &Key, quantity: &str, watches: &Watches, out: &mut Outbox<'_>) {
        if self.0.is_empty() {
            return;
        }
        let names = node.node.iter().flat_map(|name| node_and_owners(name));
        let keys = names
            .flat_map(|name| [node.group.clone(), None].map(|group| Key { group, node: Some(name.into()) }));
        for key in keys {
            let is_awaited = self.0.get(&key).is_some_and(|named| named.since.is_some());
            if is_awaited
                && watches.naming(&key, node).any(|watch| watch.quantity == quantity)
                && let Some(named) = self.0.get_mut(&key)
            {
                named.since = None;
                clear(&mut named.alert, "it has been heard", out);
            }
        }
    }

    /// Fires what is due, and gives the time at which more is.
    pub(super) fn review(&mut self, watches: &Watches, out: &mut Outbox<'_>) -> Option<Timestamp> {
        let due = |named: &Named| Some(named.since? + Pace::FIRST_LIMIT);
        for key in self.0.keys_where(|_, named| due(named).is_some_and(|due| due <= out.now)) {
            if let Some(Named { since: Some(since), alert }) = self.0.get_mut(&key)
                && let Some(first) = watches.naming(&key, &key).next()
                && let Some(impact) = Impact::of(watches.naming(&key, &key))
            {
                let (quantity, since) = (first.quantity.as_str().into(), *since);
                let words = format!(
                    "no {quantity} has come, though expected since {since}; check the node's ID and its group"
                );
                raise(alert, "NeverHeard", &key, Finding { quantity, since, words, impact }, out);
            }
        }
        self.0.values().filter_map(due).filter(|due| *due > out.now).min()
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.0.edit_all(|named| named.since = named.since.min(Some(now)));
    }

    pub(super) fn retire(&mut self, out: &mut Outbox<'_>) {
        self.0.edit_all(|named| clear(&mut named.alert, UNWATCHED, out));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}
