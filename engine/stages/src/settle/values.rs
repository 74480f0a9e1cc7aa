//! A stage's input as it stands once corrections have replaced what they correct, and repeats are gone.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::io;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet, HashSetExt};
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
        let (mut turns, mut answers) = (0.., HashMap::default());
        // A chunk has few owners, and each many times.
        let mut is_wanted = |owner: &Key| match answers.get(owner) {
            Some(answer) => *answer,
            None => *answers.entry(owner.clone()).or_insert(is_wanted(owner)),
        };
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
        let Some(found) = chunks.next(reader, decode)? else { return Ok(None) };
        let mut settled = settle_versions(Vec::from_iter(found.into_iter().map(|(_, value)| value)));
        settled.retain(|value| value.measurement.quality.is_good());
        Ok(Some(settled))
    }
}

impl Value {
    /// Whether it may be one of the values that have made this mark.
    pub(super) fn is_marked_by(&self, stale: &Stale) -> bool {
        stale.values.holds(self.placed.time) && self.measurement.received_at >= stale.since
    }

    /// What it shares with its corrections.
    fn identity(&self) -> impl Ord + Hash {
        let Measurement { timestamp, node_id, node_group_id, .. } = &*self.measurement;
        (timestamp, self.input, node_id, node_group_id)
    }

    /// Where it comes in a replay in which nothing is late. Windows that close together do so by key.
    pub(super) fn order(&self) -> impl Ord {
        let Self { input, placed, measurement, turn, .. } = self;
        let key = measurement.window.map(|_| (&measurement.node_group_id, &measurement.node_id));
        (measurement.timestamp + placed.lag, crate::readings::place(measurement), *input, key, *turn)
    }
}

/// Few values share their identity with another, and only those are sorted. The rest keep their order, which is nearly that of time.
fn settle_versions(mut values: Vec<Value>) -> Vec<Value> {
    let hash = |value: &Value| FixedState::default().hash_one(value.identity());
    let mut seen = HashSet::with_capacity(values.len());
    let shared = HashSet::from_iter(values.iter().map(hash).filter(|hash| !seen.insert(*hash)));
    if shared.is_empty() {
        return values;
    }
    let mut contested = Vec::from_iter(values.extract_if(.., |value| shared.contains(&hash(value))));
    contested.sort_by(|one, other| one.identity().cmp(&other.identity()));
    let mut contested = contested.into_iter().peekable();
    while let Some(first) = contested.next() {
        let mut versions = vec![first];
        while let Some(next) = contested.next_if(|next| next.identity() == versions[0].identity()) {
            versions.push(next);
        }
        values.extend(settle(versions));
    }
    values
}

/// Of the values that have one identity, in their order of arrival: those that count, and the repeats.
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
