//! Tells a resent event from a new one, by its node's `bootId` and `sequence`.

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};
use swale_events::{Frame, Name, Reason, Telemetry, Timestamp};

use crate::output::Outbox;
use crate::state::{Stored, Table, Tag, idlest};

// Past either limit the oldest is forgotten. That may let a very old repeat through, but never drops a new event.
const MAX_BOOTS: usize = 64;
const MAX_RUNS: usize = 1_024;

/// A node's group and ID, and one of its boots.
type Boot = (Name, Name, Name);

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    // A gap may still be filled, so keep the runs, not the highest number.
    runs: RangeInclusiveSet<u64>,
    heard: Timestamp,
}

impl Seen {
    fn has(&self, event: &Telemetry, sequence: u64) -> bool {
        let is_in_time = |within| {
            event
                .timestamp
                .or(event.received_at)
                .is_none_or(|time| (time - self.heard).saturating_abs() <= within)
        };
        self.runs.contains(&sequence) && Frame::repeats_within(event).is_none_or(is_in_time)
    }
}

pub(super) struct Sequences(Table<Boot, Seen>);

impl Sequences {
    pub(super) fn new() -> Self {
        Self(Table::new(Tag::Sequences))
    }

    pub(super) fn contains(&self, event: &Telemetry) -> bool {
        identity(event)
            .is_some_and(|(boot, sequence)| self.0.get(&boot).is_some_and(|seen| seen.has(event, sequence)))
    }

    /// Notes the event, and says whether it is new. One that doesn't identify itself always is.
    pub(super) fn insert(&mut self, event: &Telemetry, out: &mut Outbox<'_>) -> bool {
        let Some((boot, sequence)) = identity(event) else { return true };
        match self.0.get(&boot) {
            Some(seen) if seen.has(event, sequence) => return false,
            Some(_) => {}
            None => self.make_room(&boot, out),
        }
        let seen = self.0.edit(&boot, Seen::default);
        seen.heard = out.now;
        if Frame::repeats_within(event).is_some() {
            seen.runs.clear();
            seen.heard = event.timestamp.map_or(out.now, |time| time.min(out.now));
        }
        seen.runs.insert(sequence..=sequence);
        if let Some(oldest) = seen.runs.first().filter(|_| seen.runs.len() > MAX_RUNS).cloned() {
            seen.runs.remove(oldest);
        }
        true
    }

    fn make_room(&mut self, (group, node, _): &Boot, out: &mut Outbox<'_>) {
        let from = (group.clone(), node.clone(), Name::default());
        let boots = self
            .0
            .range(from..)
            .take_while(|((other_group, other, _), _)| (other_group, other) == (group, node));
        if boots.clone().count() >= MAX_BOOTS
            && let Some(oldest) = boots.min_by_key(|(_, seen)| seen.heard).map(|(boot, _)| boot.clone())
        {
            self.0.remove(&oldest);
        }
        for boot in idlest(self.0.iter().map(|(boot, seen)| (seen.heard, boot))) {
            self.0.remove(&boot);
            out.count(Reason::Forgotten, 1);
        }
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.0.edit_all(|seen| seen.heard = seen.heard.min(now));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}

fn identity(event: &Telemetry) -> Option<(Boot, u64)> {
    let (boot, sequence) = event.boot_id.as_ref().zip(event.sequence)?;
    Some(((Name::from(event.group()), event.node_id.clone(), boot.clone()), sequence))
}
