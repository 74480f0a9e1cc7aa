//! A table that finds a key quickly, for state whose order decides no output.

use std::cell::Cell;
use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{StateWriter, Stored, Tag, write_entry};

/// With many nodes a reading's cost is mostly cache misses. So the entries lie side by side in the order in which
/// their keys came, which is the order in which nodes tend to report, and each has its own mark of change.
pub(crate) struct HashTable<K, V> {
    tag: Tag,
    entries: IndexMap<K, Entry<V>, RandomState>,
    /// The keys that have changed since the last save. None until the first save or restore, when every entry is unsaved.
    changed: Option<Vec<K>>,
    turns: Turns,
}

/// Guesses a key's place from that of the last one found, which saves hashing it while nodes keep to their order.
#[derive(Default)]
pub(crate) struct Turns(Cell<usize>);

impl Turns {
    /// Tries the next place and the same one with `is_at`, and only then has `search` look.
    pub(crate) fn find(
        &self,
        is_at: impl Fn(usize) -> bool,
        search: impl FnOnce() -> Option<usize>,
    ) -> Option<usize> {
        let last = self.0.get();
        let place = [last + 1, last].into_iter().find(|place| is_at(*place)).or_else(search)?;
        self.0.set(place);
        Some(place)
    }
}

struct Entry<V> {
    is_saved: bool,
    value: V,
}

impl<V> Entry<V> {
    fn edit<K: Clone>(&mut self, key: &K, changed: &mut Option<Vec<K>>) -> &mut V {
        if std::mem::take(&mut self.is_saved) {
            changed.get_or_insert_default().push(key.clone());
        }
        &mut self.value
    }
}

impl<K: Clone + Eq + Hash, V> HashTable<K, V> {
    pub(crate) fn new(tag: Tag) -> Self {
        Self { tag, entries: IndexMap::default(), changed: None, turns: Turns::default() }
    }

    fn place(&self, key: &K) -> Option<usize> {
        let is_at = |place| self.entries.get_index(place).is_some_and(|(other, _)| other == key);
        self.turns.find(is_at, || self.entries.get_index_of(key))
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        Some(&self.entries[self.place(key)?].value)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    /// The entry, to be changed.
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let place = self.place(key)?;
        Some(self.entries[place].edit(key, &mut self.changed))
    }

    /// The entry, to be changed; `initial` if there was none.
    pub(crate) fn edit(&mut self, key: &K, initial: impl FnOnce() -> V) -> &mut V {
        let place = self.place(key).unwrap_or_else(|| self.add(key, initial()));
        self.entries[place].edit(key, &mut self.changed)
    }

    pub(crate) fn insert(&mut self, key: &K, value: V) {
        match self.get_mut(key) {
            Some(entry) => *entry = value,
            None => _ = self.add(key, value),
        }
    }

    /// Replaces an entry, if there is none or it `is_outdated`, and gives what the entry is then.
    pub(crate) fn replace_if(&mut self, key: &K, value: V, is_outdated: impl FnOnce(&V) -> bool) -> V
    where
        V: Copy,
    {
        match self.place(key).map(|place| &mut self.entries[place]) {
            Some(entry) if is_outdated(&entry.value) => *entry.edit(key, &mut self.changed) = value,
            Some(entry) => return entry.value,
            None => _ = self.add(key, value),
        }
        value
    }

    /// Gives the place of the new entry.
    fn add(&mut self, key: &K, value: V) -> usize {
        if let Some(changed) = &mut self.changed {
            changed.push(key.clone());
        }
        self.entries.insert_full(key.clone(), Entry { is_saved: false, value }).0
    }

    /// Hands each entry to `change`.
    pub(crate) fn edit_all(&mut self, mut change: impl FnMut(&mut V)) {
        self.entries.iter_mut().for_each(|(key, entry)| change(entry.edit(key, &mut self.changed)));
    }

    /// The keys of the entries that pass `test`.
    pub(crate) fn keys_where(&self, test: impl Fn(&K, &V) -> bool) -> Vec<K> {
        self.iter().filter(|(key, value)| test(key, value)).map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let mut entry = self.entries.swap_remove(key)?;
        entry.edit(key, &mut self.changed);
        Some(entry.value)
    }
}

impl<K, V> Stored for HashTable<K, V>
where
    K: Clone + Eq + Hash + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
{
    fn tag(&self) -> Tag {
        self.tag
    }

    fn entries(&self) -> usize {
        self.entries.len()
    }

    fn save(&mut self, write: StateWriter<'_>) {
        let changed = self.changed.replace(Vec::new());
        for key in changed.unwrap_or_else(|| self.entries.keys().cloned().collect()) {
            match self.place(&key).map(|place| &mut self.entries[place]) {
                // A key that was removed and added again is listed twice.
                Some(Entry { is_saved: true, .. }) => {}
                Some(Entry { is_saved, value }) => {
                    *is_saved = true;
                    write_entry(write, self.tag, &key, Some(value));
                }
                None => write_entry(write, self.tag, &key, None::<&V>),
            }
        }
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        self.changed.get_or_insert_default();
        let entry = Entry { is_saved: true, value: postcard::from_bytes(value)? };
        self.entries.insert(postcard::from_bytes(key)?, entry);
        Ok(())
    }

    fn adopt(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        self.insert(&postcard::from_bytes(key)?, postcard::from_bytes(value)?);
        Ok(())
    }
}
