//! A stage's input as it stands once corrections have replaced what they correct, and repeats are gone.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashSet;
use swale_events::Measurement;

use super::archive::{Chunks, Reader, Source};
use super::kind::{Placed, Settles};
use super::marks::Stale;
use crate::key::Key;

pub(super) struct Value {
    pub(super) input: usize,
    pub(super) placed: Placed,
    /// Boxed, as values are sorted.
    pub(super) measurement: Box<Measurement>,
    /// It has the node, the value and the own timestamp of an earlier reading.
    pub(super) is_repeat: bool,
    /// Its place in the order of arrival. A correction has that of what it corrects.
    turn: usize,
}

/// A stage's inputs, for a job to read.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub(super) kind: &'a dyn Settles,
    /// How many the stage has, and how many input partitions its task has.
    pub(super) count: usize,
    pub(super) partitions: usize,
}

/// The entries for the keys that a value of `owner` serves.
pub(super) fn served_by<'a, T>(
    keys: &'a mut BTreeMap<Key, T>,
    owner: &'a Key,
) -> impl Iterator<Item = &'a mut T> {
    keys.range_mut(owner..).take_while(|(key, _)| owner.covers(key)).map(|(_, entry)| entry)
}

pub(super) fn serves_any<T>(keys: &BTreeMap<Key, T>, owner: &Key) -> bool {
    keys.range(owner..).next().is_some_and(|(key, _)| owner.covers(key))
}

impl Inputs<'_> {
    pub(super) fn sources(self) -> Vec<Source> {
        (0..self.partitions).map(Source::Input).collect()
    }

    /// The next chunk's good values of the owners that are wanted, in no order.
    pub(super) fn read(
        self,
        chunks: &mut Chunks,
        reader: &mut Reader<'_>,
        is_wanted: impl Fn(&Key) -> bool,
    ) -> io::Result<Option<Vec<Value>>> {
        let mut turns = 0..;
        let decode = |source, json: &[u8]| {
            let Source::Input(partition) = source else { return None };
            let (input, measurement) = (partition % self.count, Measurement::from_json(json).ok()?);
            let placed = self.kind.place(input, &measurement).filter(|placed| is_wanted(&placed.owner))?;
            Some(Value {
                input,
                placed,
                measurement: measurement.into(),
                is_repeat: false,
                turn: turns.next()?,
            })
        };
        let Some(mut found) = chunks.next(reader, decode)? else { return Ok(None) };
        found.sort_by(|one, other| (one.0, one.1.identity()).cmp(&(other.0, other.1.identity())));
        let mut settled = Vec::with_capacity(found.len());
        let mut found = found.into_iter().peekable();
        while let Some((time, first)) = found.next() {
            let from = settled.len();
            settled.push(first);
            while let Some((_, next)) =
                found.next_if(|next| next.0 == time && next.1.identity() == settled[from].identity())
            {
                settled.push(next);
            }
            if settled.len() > from + 1 {
                let versions = settled.split_off(from);
                settled.extend(settle(versions));
            }
        }
        settled.retain(|value| value.measurement.quality.is_good());
        Ok(Some(settled))
    }
}

impl Value {
    /// Whether it may be one of the values that have made this mark.
    pub(super) fn is_marked_by(&self, stale: &Stale) -> bool {
        stale.values.holds(self.placed.time) && self.measurement.received_at >= stale.since
    }

    /// With its timestamp, what it shares with its corrections.
    fn identity(&self) -> impl Ord {
        (self.input, &self.measurement.node_id, &self.measurement.node_group_id)
    }

    /// Where it comes in a replay in which nothing is late. Windows that close together do so by key.
    pub(super) fn order(&self) -> impl Ord {
        let Self { input, placed, measurement, turn, .. } = self;
        let key = measurement.window.map(|_| (&measurement.node_group_id, &measurement.node_id));
        (measurement.timestamp + placed.lag, crate::readings::place(measurement), *input, key, *turn)
    }
}

/// Of the values that have one identity and timestamp, in their order of arrival: those that count, and the repeats.
fn settle(versions: Vec<Value>) -> Vec<Value> {
    let (mut kept, mut seen, mut highest) = (Vec::new(), HashSet::default(), 0);
    let first_turn = versions[0].turn;
    for mut value in versions {
        let Measurement { revision, timestamp, received_at, value: number, .. } = *value.measurement;
        match revision {
            Some(revision) if revision < highest => continue,
            Some(revision) if revision > highest => {
                (highest, value.turn) = (revision, first_turn);
                kept.clear();
                seen.clear();
            }
            _ => {}
        }
        let is_known = !seen.insert(number.to_bits());
        // A reading that is dated as it was received may have had no timestamp of its own.
        value.is_repeat = is_known && revision.is_none() && timestamp < received_at;
        kept.push(value);
    }
    kept
}
