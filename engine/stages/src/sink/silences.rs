//! The silences that people have set, and the acknowledgements of alerts that have yet to be read.

use swale_events::{Name, Scope, Silence, Timestamp};

use crate::state::{Stored, Table, Tag};

/// In a backlog, an acknowledgement may be read this long before its alert.
const EARLY_MILLIS: i64 = 86_400_000;

const PLANNED: Tag = Tag::Own5;

/// A rule, a group and a node.
type Names = [Option<Name>; 3];

/// When a silence was received, and when it ends.
type Times = (Timestamp, Timestamp);

pub(super) struct Silences {
    /// Those that began at once.
    scopes: Table<Names, Times>,
    /// Those that were planned ahead, each with its start.
    planned: Table<(Names, Timestamp), Times>,
    /// Who gave it and when, by the alert's ID.
    early: Table<Name, (Name, Timestamp)>,
}

impl Silences {
    pub(super) fn new() -> Self {
        Self {
            scopes: Table::new(Tag::Silenced),
            planned: Table::new(PLANNED),
            early: Table::new(Tag::Acknowledged),
        }
    }

    pub(super) fn add(&mut self, Silence { scope, from, until, received_at, .. }: Silence) {
        let is_long_over = |(_, end): &Times| received_at - *end > EARLY_MILLIS;
        for over in self.scopes.keys_where(|_, times| is_long_over(times)) {
            self.scopes.remove(&over);
        }
        for over in self.planned.keys_where(|_, times| is_long_over(times)) {
            self.planned.remove(&over);
        }
        let names = [scope.source, scope.node_group_id, scope.node_id];
        if let Some(from) = from {
            self.planned.insert(&(names, from), (received_at, until));
        } else {
            self.scopes.insert(&names, (received_at, until));
        }
    }

    /// The end of the silences that cover an alert at `time`.
    pub(super) fn until(&self, alert: &Scope, time: Timestamp) -> Option<Timestamp> {
        let begun = self.planned.iter().filter(|((_, from), _)| *from <= time);
        let all = self.scopes.iter().chain(begun.map(|((names, _), times)| (names, times)));
        let holding =
            all.filter(|(_, (received_at, until))| time < *until && !received_at.is_far_ahead_of(time));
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

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 3] {
        [&mut self.scopes, &mut self.planned, &mut self.early]
    }
}
