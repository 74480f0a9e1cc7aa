//! The silences that people have set, and the acknowledgements of alerts that have yet to be read.

use swale_events::{Name, Scope, Silence, Timestamp};

use crate::state::{Stored, Table, Tag};

/// In a backlog, an acknowledgement may be read this long before its alert.
const EARLY_MILLIS: i64 = 86_400_000;

pub(super) struct Silences {
    /// From and until when, by rule, group and node.
    scopes: Table<[Option<Name>; 3], (Timestamp, Timestamp)>,
    /// Who gave it and when, by the alert's ID.
    early: Table<Name, (Name, Timestamp)>,
}

impl Silences {
    pub(super) fn new() -> Self {
        Self { scopes: Table::new(Tag::Silenced), early: Table::new(Tag::Acknowledged) }
    }

    pub(super) fn add(&mut self, Silence { scope, until, received_at, .. }: Silence) {
        for over in self.scopes.keys_where(|_, (_, end)| received_at - *end > EARLY_MILLIS) {
            self.scopes.remove(&over);
        }
        self.scopes.insert(&[scope.source, scope.node_group_id, scope.node_id], (received_at, until));
    }

    /// The end of the silences that cover an alert at `time`.
    pub(super) fn until(&self, alert: &Scope, time: Timestamp) -> Option<Timestamp> {
        let holding =
            self.scopes.iter().filter(|(_, (from, until))| time < *until && !from.is_far_ahead_of(time));
        let covering = holding.filter(|([source, node_group_id, node_id], _)| {
            Scope { source: source.clone(), node_group_id: node_group_id.clone(), node_id: node_id.clone() }
                .covers(alert)
        });
        covering.map(|(_, (_, until))| *until).max()
    }

    pub(super) fn keep_early(&mut self, id: &Name, by: Name, received_at: Timestamp) {
        // Those of alerts that never come here are dropped in batches, so that each costs little.
        if self.early.len().is_power_of_two() {
            for old in self.early.keys_where(|_, (_, time)| received_at - *time > EARLY_MILLIS) {
                self.early.remove(&old);
            }
        }
        self.early.insert(id, (by, received_at));
    }

    pub(super) fn take_early(&mut self, id: &Name) -> Option<Name> {
        self.early.remove(id).map(|(by, _)| by)
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.scopes, &mut self.early]
    }
}
