use std::cell::RefCell;

use foldhash::HashMap;
use swale_events::Name;

/// Devices choose the keys, so past this many the cache starts anew.
const MAX_ENTRIES: usize = 8_192;

/// A cache for a function of text.
pub(crate) struct Memo<V>(RefCell<HashMap<Name, V>>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<V: Clone> Memo<V> {
    pub(crate) fn get(&self, key: &str, compute: impl FnOnce() -> V) -> V {
        if let Some(value) = self.0.borrow().get(key) {
            return value.clone();
        }
        let (value, mut entries) = (compute(), self.0.borrow_mut());
        if entries.len() >= MAX_ENTRIES {
            entries.clear();
        }
        entries.insert(key.into(), value.clone());
        value
    }
}
