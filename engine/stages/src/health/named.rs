//! `NeverHeard`: a node that a `where` names in full has sent nothing, an hour after it was named.

use serde::{Deserialize, Serialize};
use swale_crds::Filter;
use swale_events::{Name, Pace, Timestamp};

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

/// By the node's ID alone, since its group is unknown until it is heard.
pub(super) struct NamedNodes(Table<Name, Named>);

impl NamedNodes {
    pub(super) fn new() -> Self {
        Self(Table::new(Tag::NamedNodes))
    }

    /// Expects each node that is newly named from `start` on, and forgets those that no longer are.
    pub(super) fn update(&mut self, watches: &Watches, start: Timestamp, out: &mut Outbox<'_>) {
        let is_named = |name: &str| watches.naming(&without_group(name)).next().is_some();
        for name in self.0.keys_where(|name, _| !is_named(name)) {
            clear(&mut self.0.remove(&name).and_then(|named| named.alert), UNWATCHED, out);
        }
        for name in watches.named_nodes().map(Name::from) {
            if !self.0.contains_key(&name) && is_named(&name) {
                self.0.insert(&name, Named { since: Some(start), alert: None });
            }
        }
    }

    /// A reading under another group than the `where` allows is of no use to the resource, so it doesn't count.
    pub(super) fn hear(&mut self, node: &Key, watches: &Watches, out: &mut Outbox<'_>) {
        let Some(name) = &node.node else { return };
        let is_awaited = self.0.get(name).is_some_and(|named| named.since.is_some());
        if is_awaited
            && watches.naming(node).next().is_some()
            && let Some(named) = self.0.get_mut(name)
        {
            named.since = None;
            clear(&mut named.alert, "it has been heard", out);
        }
    }

    /// Fires what is due, and gives the time at which more is.
    pub(super) fn review(&mut self, watches: &Watches, out: &mut Outbox<'_>) -> Option<Timestamp> {
        let due = |named: &Named| Some(named.since? + Pace::FIRST_LIMIT);
        for name in self.0.keys_where(|_, named| due(named).is_some_and(|due| due <= out.now)) {
            let node = without_group(&name);
            let (Some(named), Some(first)) = (self.0.get_mut(&name), watches.naming(&node).next()) else {
                continue;
            };
            let (Some(since), Some(impact)) = (named.since, Impact::of(watches.naming(&node))) else {
                continue;
            };
            let lone_group = first.filters.iter().find(|filter| filter.groups.len() == 1);
            let group = lone_group.and_then(|filter| Filter::in_full(&filter.groups).next()).map(Name::from);
            let words = format!(
                "it has been expected since {since}, and has never been heard; check its ID and its group"
            );
            let finding = Finding { quantity: first.quantity.as_str().into(), since, words, impact };
            raise(&mut named.alert, "NeverHeard", &Key { group, ..node.clone() }, finding, out);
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

fn without_group(name: &str) -> Key {
    Key { group: None, node: Some(name.into()) }
}
