//! `dropRepeats`: radio sensors send each reading several times, with nothing that identifies it.

use swale_events::{Name, Reason, Telemetry, Timestamp};

use crate::output::Outbox;
use crate::state::{Stored, Table, Tag, idlest};

pub(super) struct Repeats {
    within: Option<swale_crds::Duration>,
    /// By group, node and the reading's name: the timestamp and the value of the last one taken.
    last: Table<[Name; 3], (Timestamp, f64)>,
}

impl Repeats {
    pub(super) fn new(within: Option<swale_crds::Duration>) -> Self {
        Self { within, last: Table::new(Tag::Repeats) }
    }

    /// Notes a reading, and says whether it is new. Only the last counts, so a door that opens again is seen.
    pub(super) fn insert(
        &mut self,
        event: &Telemetry,
        name: &Name,
        reading: (Timestamp, f64),
        out: &mut Outbox<'_>,
    ) -> bool {
        let Some(within) = self.within else { return true };
        let key = [event.group().into(), event.node_id.clone(), name.clone()];
        let is_repeat = |(time, value): &(Timestamp, f64)| {
            *value == reading.1 && (reading.0 - *time).abs() <= within.millis()
        };
        if self.last.get(&key).is_some_and(is_repeat) {
            return false;
        }
        self.last.insert(&key, reading);
        for key in idlest(self.last.iter().map(|(key, (time, _))| (*time, key))) {
            self.last.remove(&key);
            out.count(Reason::Forgotten, 1);
        }
        true
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        for key in self.last.keys_where(|_, (time, _)| *time > now) {
            self.last.remove(&key);
        }
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.last
    }
}
