//! A sorted map whose entries are stored one by one.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::{Deref, RangeBounds};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Changes, StateWriter, Stored, Tag, write_entry};

/// Read it as the map that it derefs to.
pub(crate) struct Table<K, V> {
    tag: Tag,
    entries: BTreeMap<K, V>,
    changed: Changes<K>,
}

impl<K: Clone + Ord + Hash, V> Table<K, V> {
    pub(crate) fn new(tag: Tag) -> Self {
        Self { tag, entries: BTreeMap::new(), changed: Changes::new() }
    }

    pub(crate) fn insert(&mut self, key: &K, value: V) {
        self.changed.insert(key);
        self.entries.insert(key.clone(), value);
    }

    /// The entry, to be changed.
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let entry = self.entries.get_mut(key)?;
        self.changed.insert(key);
        Some(entry)
    }

    /// The entry, to be changed; `initial` if there was none.
    pub(crate) fn edit(&mut self, key: &K, initial: impl FnOnce() -> V) -> &mut V {
        self.changed.insert(key);
        self.entries.entry(key.clone()).or_insert_with(initial)
    }

    /// The last entry in `range`, to be changed.
    pub(crate) fn edit_last(&mut self, range: impl RangeBounds<K>) -> Option<&mut V> {
        let (key, value) = self.entries.range_mut(range).next_back()?;
        self.changed.insert(key);
        Some(value)
    }

    /// Hands each entry to `change`.
    pub(crate) fn edit_all(&mut self, change: impl FnMut(&mut V)) {
        self.entries.keys().for_each(|key| self.changed.insert(key));
        self.entries.values_mut().for_each(change);
    }

    /// The keys of the entries that pass `test`.
    pub(crate) fn keys_where(&self, test: impl Fn(&K, &V) -> bool) -> Vec<K> {
        self.entries.iter().filter(|(key, value)| test(key, value)).map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key).inspect(|_| self.changed.insert(key))
    }

    /// Removes the entries in `range`, and gives their values.
    pub(crate) fn remove_range(&mut self, range: impl RangeBounds<K>) -> Vec<V> {
        let keys: Vec<_> = self.entries.range(range).map(|(key, _)| key.clone()).collect();
        keys.iter().filter_map(|key| self.remove(key)).collect()
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl<K, V> Stored for Table<K, V>
where
    K: Clone + Ord + Hash + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
{
    fn tag(&self) -> Tag {
        self.tag
    }

    fn entries(&self) -> usize {
        self.entries.len()
    }

    fn save(&mut self, write: StateWriter<'_>) {
        for key in self.changed.take(self.entries.keys().cloned()) {
            write_entry(write, self.tag, &key, self.entries.get(&key));
        }
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        self.changed.start_listing();
        self.entries.insert(postcard::from_bytes(key)?, postcard::from_bytes(value)?);
        Ok(())
    }

    fn adopt(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        self.insert(&postcard::from_bytes(key)?, postcard::from_bytes(value)?);
        Ok(())
    }
}
