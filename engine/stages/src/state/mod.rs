//! State, in small entries that remember whether they have changed.
//!
//! An entry's key is its table's tag and then the key; its value is the format's version and then the value.
//! Both are encoded by postcard, which names no fields: any change to a stored type is a new format.

mod hash_table;
mod table;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashSet;
use serde::Serialize;
use swale_events::Timestamp;

pub(crate) use self::hash_table::{HashTable, Turns};
pub(crate) use self::table::Table;

const FORMAT_VERSION: u8 = 1;

/// The most nodes, or keys, that a task keeps state for.
pub(crate) const MAX_NODES: usize = if cfg!(test) { 1_000 } else { 1_000_000 };

/// The first byte of an entry's key. Numbers are never reused, and those from 0x60 are the runtime's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "the tags from Own0 on wait for the kinds that need so many")]
pub(crate) enum Tag {
    ReceiveTime = 0,
    Clocks = 1,
    Sequences = 2,
    Windows = 3,
    Latest = 4,
    Corrections = 5,
    Panes = 6,
    Points = 7,
    Stretches = 8,
    Operands = 9,
    Used = 10,
    Thresholds = 11,
    Silences = 12,
    Matches = 13,
    Waiting = 14,
    Firing = 15,
    Devices = 16,
    Unrest = 17,
    Series = 18,
    Runs = 19,
    Followed = 20,
    Repeats = 21,
    Directions = 22,
    Ends = 23,
    Totals = 24,
    Pages = 25,
    Carried = 26,
    Histories = 27,
    Pending = 28,
    Missing = 29,
    Extremes = 30,
    Deadlines = 31,
    Unit = 32,
    Safety = 33,
    Confirmations = 34,
    Alarms = 35,
    Acknowledged = 36,
    Silenced = 37,
    Overrides = 38,
    CheckedNodes = 39,
    CheckedGroups = 40,
    Presents = 41,
    Pasts = 42,
    Queued = 43,
    Undelivered = 44,
    InputStarts = 45,
    /// No entry has it. It is that of a Sink's list of the entries that it could not read.
    Damaged = 46,
    PastAlerts = 47,
    Counters = 50,
    Stated = 51,
    LastResults = 52,
    Heard = 60,
    Retellings = 61,
    RestoredAt = 62,
    WatchedNodes = 63,
    NamedNodes = 64,
    Started = 65,
    Sensors = 66,
    GroupUnits = 67,
    UnitChanges = 68,
    /// This and the next five are for the tables that only one kind has. No task holds the state of two kinds, so each kind
    /// gives them its own meanings, as constants in its file.
    Own0 = 72,
    Own1 = 73,
    Own2 = 74,
    Own3 = 75,
    Own4 = 76,
    Own5 = 77,
    Stale = 80,
    StaleReady = 81,
    Surveyed = 82,
    Displaced = 83,
    Sweep = 84,
    Incomplete = 88,
    OldReadings = 90,
    AppliedEntries = 91,
    Cycles = 92,
    ListedNodes = 120,
}

/// Why stored state can't be used.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error(
        "the state has format {found}, and this program knows up to {known}; \
         run the release that wrote it, or a later one"
    )]
    Newer { found: u8, known: u8 },
    #[error("the state has an entry that this kind of stage never writes")]
    Foreign,
    #[error("an entry of the state is damaged: {0}")]
    Damaged(#[from] postcard::Error),
}

/// Takes each changed entry; no value means that it is gone.
pub(crate) type StateWriter<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

/// A part of a task's state.
pub(crate) trait Stored {
    fn tag(&self) -> Tag;
    fn entries(&self) -> usize;
    /// Hands over what has changed since the last call.
    fn save(&mut self, write: StateWriter<'_>);
    /// Takes an entry's key and value, without their first bytes.
    fn restore(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()>;
    /// As `restore`, for an entry that another task has saved, and that this one has yet to.
    fn adopt(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        self.restore(key, value)
    }
}

/// A task's saved state, by key.
pub(crate) type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

/// Hands each of `parts` the entries that the same part of a copy of its stage has saved.
pub(crate) fn adopt<'a>(parts: impl IntoIterator<Item = &'a mut dyn Stored>, entries: &Entries) {
    adopt_under(parts, entries, &());
}

/// As [`adopt`], for the entries whose keys begin with `prefix`.
pub(crate) fn adopt_under<'a>(
    parts: impl IntoIterator<Item = &'a mut dyn Stored>,
    entries: &Entries,
    prefix: &impl Serialize,
) {
    for part in parts {
        let first = encode(part.tag() as u8, prefix, &mut []).into_owned();
        for (key, value) in entries.range(first.clone()..).take_while(|(key, _)| key.starts_with(&first)) {
            part.adopt(&key[1..], &value[1..]).expect("this program has just saved it");
        }
    }
}

/// Stands in for a table that the stage had before an edit, and deletes its entries at the next save.
pub(crate) struct Obsolete(Tag, Vec<Vec<u8>>);

impl Obsolete {
    pub(crate) fn new(tag: Tag) -> Self {
        Self(tag, Vec::new())
    }
}

impl Stored for Obsolete {
    fn tag(&self) -> Tag {
        self.0
    }

    fn entries(&self) -> usize {
        self.1.len()
    }

    fn save(&mut self, write: StateWriter<'_>) {
        self.1.drain(..).for_each(|key| write(&key, None));
    }

    fn restore(&mut self, key: &[u8], _: &[u8]) -> postcard::Result<()> {
        self.1.push([&[self.0 as u8], key].concat());
        Ok(())
    }
}

pub(crate) fn write_entry(
    write: StateWriter<'_>,
    tag: Tag,
    key: &impl Serialize,
    value: Option<&impl Serialize>,
) {
    let (mut key_room, mut value_room) = ([0; 128], [0; 512]);
    let value = value.map(|value| encode(FORMAT_VERSION, value, &mut value_room));
    write(&encode(tag as u8, key, &mut key_room), value.as_deref());
}

/// Nearly every entry fits in the `room` on the stack, which saves a commit two allocations for each.
fn encode<'a>(first: u8, rest: &impl Serialize, room: &'a mut [u8]) -> Cow<'a, [u8]> {
    match postcard::to_slice(&(first, rest), room) {
        Ok(bytes) => Cow::Borrowed(bytes),
        Err(_) => Cow::Owned(postcard::to_stdvec(&(first, rest)).expect("stored types know their lengths")),
    }
}

/// Stores a `SmallVec` as a `Vec` is stored.
pub(crate) mod inline {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<T: Serialize, S: Serializer>(items: &[T], to: S) -> Result<S::Ok, S::Error> {
        items.serialize(to)
    }

    pub(crate) fn deserialize<'de, C, D>(from: D) -> Result<C, D::Error>
    where
        C: IntoIterator<Item: Deserialize<'de>> + FromIterator<C::Item>,
        D: Deserializer<'de>,
    {
        Ok(Vec::deserialize(from)?.into_iter().collect())
    }
}

/// Hands an entry to the one of `parts` that wrote it.
pub(crate) fn read_entry(parts: Vec<&mut dyn Stored>, key: &[u8], value: &[u8]) -> Result<(), StateError> {
    let ([tag, key @ ..], [version, value @ ..]) = (key, value) else { return Err(StateError::Foreign) };
    if *version > FORMAT_VERSION {
        return Err(StateError::Newer { found: *version, known: FORMAT_VERSION });
    }
    let part = parts.into_iter().find(|part| part.tag() as u8 == *tag).ok_or(StateError::Foreign)?;
    Ok(part.restore(key, value)?)
}

/// Once there are too many keys, each with when it was last heard, the idlest hundredth of them, so that the search is
/// seldom made.
pub(crate) fn idlest<'a, K: Clone + Ord + 'a>(
    keys: impl ExactSizeIterator<Item = (Timestamp, &'a K)>,
) -> Vec<K> {
    if keys.len() <= MAX_NODES {
        return Vec::new();
    }
    let mut by_age: Vec<_> = keys.collect();
    let (idlest, ..) = by_age.select_nth_unstable(MAX_NODES / 100);
    idlest.iter().map(|(_, key)| (*key).clone()).collect()
}

/// The keys that have changed since the last save. Until a table is first saved or restored every entry is unsaved,
/// so none is listed, and a stage that is never saved keeps no list.
pub(crate) struct Changes<K>(Option<HashSet<K>>);

impl<K: Clone + Eq + Hash> Changes<K> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn insert(&mut self, key: &K) {
        if let Some(keys) = self.0.as_mut().filter(|keys| !keys.contains(key)) {
            keys.insert(key.clone());
        }
    }

    /// For a restore: from now on the store has entries.
    pub(crate) fn start_listing(&mut self) {
        self.0.get_or_insert_default();
    }

    /// For a save: the changed keys, which the first time are `all`.
    pub(crate) fn take(&mut self, all: impl Iterator<Item = K>) -> HashSet<K> {
        self.0.replace(HashSet::default()).unwrap_or_else(|| all.collect())
    }
}
