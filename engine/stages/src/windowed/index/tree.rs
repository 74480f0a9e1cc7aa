//! A map that gives the sum over any range of its keys in logarithmic time.
//!
//! It is a binary radix tree, so its keys alone decide its shape, and with that the order in which a sum is rounded.
//! Nothing is ever subtracted, so a sum doesn't drift, and a huge value that has left leaves no trace.

use std::mem;
use std::ops::RangeInclusive;

use swale_events::Timestamp;

use crate::windowed::accumulators::Mergeable;

/// A key that sorts by time, and then by `rank`.
pub(in crate::windowed) fn position(time: Timestamp, rank: u64) -> u128 {
    u128::from(time.0.abs_diff(i64::MIN)) << 64 | u128::from(rank)
}

pub(in crate::windowed) trait Summand: Clone + Default {
    fn plus(self, later: &Self) -> Self;
}

impl<A: Mergeable + Clone> Summand for A {
    fn plus(mut self, later: &Self) -> Self {
        self.merge(later);
        self
    }
}

impl Summand for usize {
    fn plus(self, later: &Self) -> Self {
        self + later
    }
}

#[derive(Default)]
pub(in crate::windowed) struct Tree<A>(Option<Branch<A>>);

#[derive(Default)]
struct Branch<A> {
    first: u128,
    last: u128,
    sum: A,
    /// Parted by the highest bit in which `first` and `last` differ. None for a single entry.
    halves: Option<Box<[Self; 2]>>,
}

impl<A: Summand> Tree<A> {
    /// Replaces any entry with this key.
    pub(in crate::windowed) fn insert(&mut self, key: u128, value: A) {
        let entry = Branch { first: key, last: key, sum: value, halves: None };
        match &mut self.0 {
            Some(root) => root.insert(entry),
            None => self.0 = Some(entry),
        }
    }

    pub(in crate::windowed) fn remove(&mut self, keys: RangeInclusive<u128>) {
        self.0.take_if(|root| !root.remove(&keys));
    }

    pub(in crate::windowed) fn remove_before(&mut self, time: Timestamp) {
        if let Some(last) = position(time, 0).checked_sub(1) {
            self.remove(0..=last);
        }
    }

    /// None if there is no entry in the range.
    pub(in crate::windowed) fn sum(&self, keys: RangeInclusive<u128>) -> Option<A> {
        self.0.as_ref()?.sum(&keys)
    }
}

impl Tree<usize> {
    /// With each key repeated as often as its entry says: the one that has so many before it.
    pub(super) fn nth(&self, mut before: usize) -> Option<u128> {
        let mut branch = self.0.as_ref()?;
        while let Some([low, high]) = branch.halves.as_deref() {
            if before < low.sum {
                branch = low;
            } else {
                before -= low.sum;
                branch = high;
            }
        }
        Some(branch.first)
    }
}

impl<A: Summand> Branch<A> {
    fn insert(&mut self, entry: Self) {
        let shared_bits = (self.first ^ self.last).leading_zeros();
        let key = entry.first;
        if (key ^ self.first).leading_zeros() < shared_bits {
            let old = mem::take(self);
            self.halves = Some(Box::new(if key < old.first { [entry, old] } else { [old, entry] }));
        } else if let Some(halves) = &mut self.halves {
            let is_high = (key << shared_bits).leading_zeros() == 0;
            halves[usize::from(is_high)].insert(entry);
        } else {
            *self = entry;
        }
        self.add_up();
    }

    /// Says whether anything is left. If not, the caller drops the branch.
    fn remove(&mut self, keys: &RangeInclusive<u128>) -> bool {
        if self.lies_in(keys) {
            return false;
        }
        if self.touches(keys)
            && let Some([low, high]) = self.halves.as_deref_mut()
        {
            match (low.remove(keys), high.remove(keys)) {
                (true, true) => self.add_up(),
                (true, false) => *self = mem::take(low),
                (false, _) => *self = mem::take(high),
            }
        }
        true
    }

    fn sum(&self, keys: &RangeInclusive<u128>) -> Option<A> {
        if self.lies_in(keys) {
            return Some(self.sum.clone());
        }
        let [low, high] = self.halves.as_deref().filter(|_| self.touches(keys))?;
        match (low.sum(keys), high.sum(keys)) {
            (Some(low), Some(high)) => Some(low.plus(&high)),
            (low, high) => low.or(high),
        }
    }

    fn add_up(&mut self) {
        if let Some([low, high]) = self.halves.as_deref() {
            self.first = low.first;
            self.last = high.last;
            self.sum = low.sum.clone().plus(&high.sum);
        }
    }

    fn lies_in(&self, keys: &RangeInclusive<u128>) -> bool {
        *keys.start() <= self.first && self.last <= *keys.end()
    }

    fn touches(&self, keys: &RangeInclusive<u128>) -> bool {
        *keys.start() <= self.last && self.first <= *keys.end()
    }
}
