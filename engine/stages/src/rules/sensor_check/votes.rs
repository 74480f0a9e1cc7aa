//! A group's current readings, and their median, at a cost that hardly grows with the group.

use std::collections::{BTreeMap, BTreeSet};

use swale_events::{Name, Timestamp};

#[derive(Clone, Copy)]
pub(super) struct Vote {
    pub(super) value: f64,
    /// The node's usual time between readings, or 0 if that is not known yet.
    pub(super) interval: i64,
    pub(super) expires: Timestamp,
}

/// It is not stored, as the nodes' last readings give it again.
#[derive(Default)]
pub(super) struct Votes {
    by_node: BTreeMap<Name, Vote>,
    by_expiry: BTreeSet<(Timestamp, Name)>,
    values: Median,
    intervals: Median,
}

impl Votes {
    pub(super) fn len(&self) -> usize {
        self.by_node.len()
    }

    /// Replaces the node's vote.
    pub(super) fn cast(&mut self, node: &Name, vote: Option<Vote>) {
        if let Some(old) = self.by_node.remove(node) {
            self.by_expiry.remove(&(old.expires, node.clone()));
            self.values.remove((in_order(old.value.to_bits() as i64), node.clone()));
            self.intervals.remove((old.interval, node.clone()));
        }
        if let Some(vote) = vote {
            self.by_node.insert(node.clone(), vote);
            self.by_expiry.insert((vote.expires, node.clone()));
            self.values.insert((in_order(vote.value.to_bits() as i64), node.clone()));
            self.intervals.insert((vote.interval, node.clone()));
        }
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        while let Some((_, node)) = self.by_expiry.first().filter(|(expires, _)| *expires < now).cloned() {
            self.cast(&node, None);
        }
    }

    /// The two middle values, which are the same if the count is odd.
    pub(super) fn middle(&self) -> Option<(f64, f64)> {
        let [low, high] = self.values.middle()?.map(|bits| f64::from_bits(in_order(bits) as u64));
        Some((low, high))
    }

    /// The time in which most of the nodes report.
    pub(super) fn interval(&self) -> i64 {
        self.intervals.middle().map_or(0, |[_, longer]| longer)
    }
}

/// Makes a float's bits sort as the floats do. It is its own inverse.
fn in_order(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The lower half has as many as the upper, or one more.
#[derive(Default)]
struct Median {
    lower: BTreeSet<(i64, Name)>,
    upper: BTreeSet<(i64, Name)>,
}

impl Median {
    fn insert(&mut self, entry: (i64, Name)) {
        let is_upper = self.lower.last().is_some_and(|last| entry > *last);
        if is_upper { &mut self.upper } else { &mut self.lower }.insert(entry);
        self.balance();
    }

    fn remove(&mut self, entry: (i64, Name)) {
        let _ = self.lower.remove(&entry) || self.upper.remove(&entry);
        self.balance();
    }

    fn balance(&mut self) {
        if self.lower.len() > self.upper.len() + 1 {
            self.upper.extend(self.lower.pop_last());
        } else if self.lower.len() < self.upper.len() {
            self.lower.extend(self.upper.pop_first());
        }
    }

    fn middle(&self) -> Option<[i64; 2]> {
        let (low, high) =
            (self.lower.last()?, self.upper.first().filter(|_| self.lower.len() == self.upper.len()));
        Some([low.0, high.unwrap_or(low).0])
    }
}

#[test]
fn the_middle_is_that_of_a_plain_sort() {
    let (mut random, mut votes, mut plain) = (fastrand::Rng::with_seed(1), Votes::default(), BTreeMap::new());
    for now in 0..2_000 {
        let node = Name::from(random.u8(..12).to_string());
        let vote = Vote {
            value: f64::from(random.i8(-9..9)) / 4.0,
            interval: 0,
            expires: Timestamp(now + random.i64(0..30)),
        };
        votes.cast(&node, Some(vote));
        votes.expire(Timestamp(now));
        plain.insert(node, vote);
        let mut values =
            Vec::from_iter(plain.values().filter(|vote| vote.expires.0 >= now).map(|vote| vote.value));
        values.sort_by(f64::total_cmp);
        assert_eq!(votes.middle(), Some((values[(values.len() - 1) / 2], values[values.len() / 2])));
    }
}
