//! Tells a resent event from a new one, by its node's `bootId` and `sequence`.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use swale_events::{Frame, Name, Reason, Telemetry, Timestamp};

use crate::output::Outbox;
use crate::state::{Stored, Table, Tag, idlest, inline};

// Past either limit the oldest is forgotten. That may let a very old repeat through, but never drops a new event.
const MAX_BOOTS: usize = 64;
const MAX_RUNS: usize = 1_024;

/// A node's group and ID, and one of its boots.
type Boot = (Name, Name, Name);

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    /// The first and the last number of each run, in order. A gap may still be filled, so the highest is not enough.
    /// Nearly every node has one run, for which a set of ranges would take some 300 bytes.
    #[serde(with = "inline")]
    runs: SmallVec<[(u64, u64); 1]>,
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
        let run = self.runs.get(self.runs.partition_point(|(_, last)| *last < sequence));
        run.is_some_and(|(first, _)| *first <= sequence)
            && Frame::repeats_within(event).is_none_or(is_in_time)
    }

    /// Joins the number with the runs that it touches.
    fn take(&mut self, event: &Telemetry, sequence: u64, now: Timestamp) {
        self.heard = now;
        if Frame::repeats_within(event).is_some() {
            self.runs.clear();
            self.heard = event.timestamp.map_or(now, |time| time.min(now));
        }
        self.add(sequence);
    }

    fn add(&mut self, sequence: u64) {
        let from = self.runs.partition_point(|(_, last)| last.saturating_add(1) < sequence);
        let to = self.runs.partition_point(|(first, _)| *first <= sequence.saturating_add(1));
        let touched = self.runs.drain(from..to);
        let run = touched.fold((sequence, sequence), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        self.runs.insert(from, run);
        if self.runs.len() > MAX_RUNS {
            self.runs.remove(0);
        }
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
        let Some(seen) = self.0.get_mut(&boot) else {
            self.make_room(&boot, out);
            self.0.edit(&boot, Seen::default).take(event, sequence, out.now);
            return true;
        };
        if seen.has(event, sequence) {
            return false;
        }
        seen.take(event, sequence, out.now);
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

#[test]
fn numbers_in_any_order_join_into_runs() {
    let mut seen = Seen::default();
    [5, 1, 3, u64::MAX, 4, 4, 0, 7].into_iter().for_each(|sequence| seen.add(sequence));
    assert_eq!(seen.runs[..], [(0, 1), (3, 5), (7, 7), (u64::MAX, u64::MAX)]);
}
