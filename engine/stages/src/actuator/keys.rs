//! What an Actuator knows of each of its rule's keys: whether it is firing, and until when it counts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use swale_crds::actuator::Parameters;
use swale_crds::{GroupBy, Inventories, Selection};
use swale_events::{Pace, Timestamp, limits};

use crate::key::Key;
use crate::state::{HashTable, Stored, Table, Tag};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Firing {
    /// By the rule's last alert.
    pub(super) says: bool,
    /// For the device: by the rule's last alert that a live reading has confirmed.
    pub(super) counts: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Heard {
    pace: Pace,
    /// The receive time of the key's last live value.
    live_at: Option<Timestamp>,
}

/// A key's group, whether the key is firing for the device, when it stops counting, and the key.
type Deadline = (Key, bool, Timestamp, Key);

pub(super) struct Keys {
    given: Parameters,
    selection: Selection,
    inventories: Inventories,
    firing: Table<Key, Firing>,
    heard: HashTable<Key, Heard>,
    /// An index of the two tables, so that a value costs the same however many keys its group has.
    deadlines: BTreeSet<Deadline>,
}

impl Keys {
    pub(super) fn new(given: &Parameters, inventories: &Inventories) -> Self {
        Self {
            given: given.clone(),
            selection: Selection::new(&given.filter),
            inventories: inventories.clone(),
            firing: Table::new(Tag::Firing),
            heard: HashTable::new(Tag::Heard),
            deadlines: BTreeSet::new(),
        }
    }

    pub(super) fn firing(&self, key: &Key) -> Firing {
        self.firing.get(key).copied().unwrap_or_default()
    }

    /// The keys of a group that are firing.
    pub(super) fn firing_in(&self, group: &Key) -> Vec<Key> {
        self.firing.range(group..).map(|(key, _)| key).take_while(|key| group.covers(key)).cloned().collect()
    }

    pub(super) fn set_firing(&mut self, key: &Key, firing: Firing) {
        self.change(key, |keys| {
            if firing == Firing::default() {
                keys.firing.remove(key);
            } else {
                keys.firing.insert(key, firing);
            }
        });
    }

    /// Notes a value. Every value shows the key's pace, and only a live one lets the key count for longer.
    pub(super) fn hear(&mut self, key: &Key, timestamp: Timestamp, now: Timestamp, is_live: bool) {
        self.change(key, |keys| {
            let first = Heard { pace: Pace::new(now, timestamp), live_at: None };
            let mut heard = keys.heard.get(key).copied().unwrap_or(first);
            heard.pace.observe(now, timestamp);
            if is_live {
                heard.live_at = heard.live_at.max(Some(now));
            }
            keys.heard.insert(key, heard);
        });
    }

    /// Has a key stop counting now, as if its limit of silence had passed. False if it didn't count.
    pub(super) fn silence(&mut self, key: &Key, now: Timestamp) -> bool {
        let counts = self.deadline(key).is_some_and(|(.., deadline, _)| deadline > now);
        let Some(limit) = self.limit(key).filter(|_| counts) else { return false };
        self.set_firing(key, Firing { counts: false, ..self.firing(key) });
        self.change(key, |keys| {
            if let Some(heard) = keys.heard.get_mut(key) {
                heard.live_at = Some(now - limit);
            }
        });
        true
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.change(key, |keys| {
            keys.firing.remove(key);
            keys.heard.remove(key);
        });
    }

    /// When the last of a group's keys stops counting, among those that are firing or else among the others. None if it has
    /// no such key that has had a live value.
    pub(super) fn last_deadline(&self, group: &Key, is_firing: bool) -> Option<Timestamp> {
        let bound = |time| (group.clone(), is_firing, time, Key::default());
        self.deadlines.range(bound(Timestamp::MIN)..bound(Timestamp::MAX)).next_back().map(|entry| entry.2)
    }

    /// The key's limit of silence, if it has one.
    pub(super) fn limit(&self, key: &Key) -> Option<i64> {
        self.limit_of(key, self.heard.get(key))
    }

    fn limit_of(&self, key: &Key, heard: Option<&Heard>) -> Option<i64> {
        self.given.silence_limit(heard.map(|heard| key.silence_limit(&self.inventories, &heard.pace)))
    }

    fn deadline(&self, key: &Key) -> Option<Deadline> {
        let (counts, heard) = (self.firing(key).counts, self.heard.get(key));
        let live_at = heard.and_then(|heard| heard.live_at);
        let time = match self.limit_of(key, heard) {
            Some(limit) => live_at? + limit,
            None if counts || live_at.is_some() => Timestamp::MAX,
            None => return None,
        };
        // One short of the end of time, which bounds a search of the index.
        let entry = (key.under(GroupBy::Group), counts, time.min(Timestamp::MAX - 1), key.clone());
        self.selection.has(None, key.node.as_deref()).then_some(entry)
    }

    fn change(&mut self, key: &Key, change: impl FnOnce(&mut Self)) {
        if let Some(before) = self.deadline(key) {
            self.deadlines.remove(&before);
        }
        change(self);
        self.deadlines.extend(self.deadline(key));
    }

    /// For an Actuator that an edit has given another rule.
    pub(super) fn forget_what_the_rule_said(&mut self) {
        self.firing.remove_range(..);
    }

    pub(super) fn set_back(&mut self, millis: i64) {
        self.heard.edit_all(|heard| {
            heard.live_at = heard.live_at.map(|time| time - millis);
            // A pace that has taken a leap for a pause must be learnt anew, which `rewind` sees to.
            if millis <= limits::CLOCK_TOLERANCE_MILLIS {
                heard.pace.set_back(millis);
            }
        });
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.heard.edit_all(|heard| heard.pace.rewind(now));
    }

    pub(super) fn resume(&mut self) {
        let keys = self.firing.keys().chain(self.heard.iter().map(|(key, _)| key));
        self.deadlines = keys.filter_map(|key| self.deadline(key)).collect();
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.firing, &mut self.heard]
    }
}
