//! A map whose entries are stored one by one.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::{Deref, RangeBounds};

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Changes, StateWriter, Stored, Tag, write_entry};

/// Read it as the map that it derefs to, which is sorted by default.
pub(crate) struct Table<K, V, M = BTreeMap<K, V>> {
    tag: Tag,
    entries: M,
    changed: Changes<K>,
    value: PhantomData<V>,
}

/// Finds a key faster, for a table whose order decides no output.
pub(crate) type HashTable<K, V> = Table<K, V, HashMap<K, V>>;

/// What a table needs of its map.
pub(crate) trait Map<K, V>: Default {
    fn get_mut(&mut self, key: &K) -> Option<&mut V>;
    fn insert(&mut self, key: K, value: V);
    fn remove(&mut self, key: &K) -> Option<V>;
    fn iter<'a>(&'a self) -> impl ExactSizeIterator<Item = (&'a K, &'a V)>
    where
        K: 'a,
        V: 'a;
    fn values_mut<'a>(&'a mut self) -> impl Iterator<Item = &'a mut V>
    where
        V: 'a;
}

macro_rules! impl_map {
    ($($map:ident),*) => {$(
        impl<K: Ord + Hash, V> Map<K, V> for $map<K, V> {
            fn get_mut(&mut self, key: &K) -> Option<&mut V> {
                self.get_mut(key)
            }

            fn insert(&mut self, key: K, value: V) {
                self.insert(key, value);
            }

            fn remove(&mut self, key: &K) -> Option<V> {
                self.remove(key)
            }

            fn iter<'a>(&'a self) -> impl ExactSizeIterator<Item = (&'a K, &'a V)> where K: 'a, V: 'a {
                self.iter()
            }

            fn values_mut<'a>(&'a mut self) -> impl Iterator<Item = &'a mut V> where V: 'a {
                self.values_mut()
            }
        }
    )*};
}
impl_map!(BTreeMap, HashMap);

impl<K: Clone + Ord + Hash, V, M: Map<K, V>> Table<K, V, M> {
    pub(crate) fn new(tag: Tag) -> Self {
        Self { tag, entries: M::default(), changed: Changes::new(), value: PhantomData }
    }

    pub(crate) fn insert(&mut self, key: &K, value: V) {
        self.changed.insert(key);
        match self.entries.get_mut(key) {
            Some(entry) => *entry = value,
            None => self.entries.insert(key.clone(), value),
        }
    }

    /// Replaces an entry, if there is none or it `is_outdated`, and gives what the entry is then.
    pub(crate) fn replace_if(&mut self, key: &K, value: V, is_outdated: impl FnOnce(&V) -> bool) -> V
    where
        V: Copy,
    {
        match self.entries.get_mut(key) {
            Some(entry) if is_outdated(entry) => *entry = value,
            Some(entry) => return *entry,
            None => self.entries.insert(key.clone(), value),
        }
        self.changed.insert(key);
        value
    }

    /// The entry, to be changed.
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let entry = self.entries.get_mut(key)?;
        self.changed.insert(key);
        Some(entry)
    }

    /// Hands each entry to `change`.
    pub(crate) fn edit_all(&mut self, change: impl FnMut(&mut V)) {
        self.entries.iter().for_each(|(key, _)| self.changed.insert(key));
        self.entries.values_mut().for_each(change);
    }

    /// The keys of the entries that pass `test`.
    pub(crate) fn keys_where(&self, test: impl Fn(&K, &V) -> bool) -> Vec<K> {
        self.entries.iter().filter(|(key, value)| test(key, value)).map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key).inspect(|_| self.changed.insert(key))
    }
}

impl<K: Clone + Ord + Hash, V> Table<K, V> {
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

    /// Removes the entries in `range`, and gives their values.
    pub(crate) fn remove_range(&mut self, range: impl RangeBounds<K>) -> Vec<V> {
        let keys: Vec<_> = self.entries.range(range).map(|(key, _)| key.clone()).collect();
        keys.iter().filter_map(|key| self.remove(key)).collect()
    }
}

impl<K, V, M> Deref for Table<K, V, M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.entries
    }
}

impl<K, V, M> Stored for Table<K, V, M>
where
    K: Clone + Ord + Hash + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
    M: Map<K, V>,
{
    fn tag(&self) -> Tag {
        self.tag
    }

    fn entries(&self) -> usize {
        self.entries.iter().len()
    }

    fn save(&mut self, write: StateWriter<'_>) {
        for key in self.changed.take(self.entries.iter().map(|(key, _)| key.clone())) {
            write_entry(write, self.tag, &key, self.entries.get_mut(&key).as_deref());
        }
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        self.changed.start_listing();
        self.entries.insert(postcard::from_bytes(key)?, postcard::from_bytes(value)?);
        Ok(())
    }
}
