//! The readings that sliding and gap windows keep, each as an entry of its own.

use std::ops::Range;

use swale_events::{Timestamp, Window};

use super::counter::Latest;
use super::summary::Point;
use crate::key::Key;
use crate::state::{Stored, Table, Tag};

/// A key, and a [`Turn`].
type Place = (Key, Timestamp, u64);

/// Where a reading stands among those of its key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub(super) time: Timestamp,
    /// Keeps equal times in their order of arrival.
    pub(super) arrival: u64,
}

impl Turn {
    pub(super) const FIRST: Self = Self::first_at(Timestamp::MIN);
    pub(super) const LAST: Self = Self::first_at(Timestamp::MAX);

    pub(super) const fn first_at(time: Timestamp) -> Self {
        Self { time, arrival: 0 }
    }

    pub(super) fn next(self) -> Self {
        Self { arrival: self.arrival + 1, ..self }
    }
}

fn places(key: &Key, from: Turn, to: Turn) -> Range<Place> {
    (key.clone(), from.time, from.arrival)..(key.clone(), to.time, to.arrival)
}

pub(super) struct AllPoints {
    /// Each reading's node and value.
    kept: Table<Place, (Key, f64)>,
    /// For a sequential statistic: the last of each key's dropped readings.
    pub(super) carried: Table<Key, Point>,
}

impl AllPoints {
    pub(super) fn new() -> Self {
        Self { kept: Table::new(Tag::Points), carried: Table::new(Tag::Carried) }
    }

    pub(super) fn of<'a>(&'a self, key: &'a Key) -> Points<'a> {
        Points { kept: &self.kept, key, carry: self.carried.get(key).copied() }
    }

    /// Each reading's key, node and point.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &Key, Point)> {
        self.kept.iter().map(|((key, time, _), (node, value))| (key, node, (*time, *value)))
    }

    pub(super) fn has(&self, key: &Key, node: &Key, (time, value): Point) -> bool {
        let mut at_that_time = self.kept.range(places(key, Turn::first_at(time), Turn::first_at(time + 1)));
        at_that_time.any(|(_, (other, number))| other == node && *number == value)
    }

    /// One key's nodes and points.
    pub(super) fn with_nodes(&self, key: &Key) -> impl Iterator<Item = (&Key, Point)> {
        let entries = self.kept.range(places(key, Turn::FIRST, Turn::LAST));
        entries.map(|((_, time, _), (node, value))| (node, (*time, *value)))
    }

    pub(super) fn insert(&mut self, key: &Key, turn: Turn, node: Key, value: f64) {
        self.kept.insert(&(key.clone(), turn.time, turn.arrival), (node, value));
    }

    /// Gives the node and the value of each reading that has gone.
    pub(super) fn drop_before(&mut self, key: &Key, time: Timestamp) -> Vec<(Key, f64)> {
        self.kept.remove_range(places(key, Turn::FIRST, Turn::first_at(time)))
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.drop_before(key, Timestamp::MAX);
        self.carried.remove(key);
    }

    pub(super) fn state(&mut self) -> [&mut dyn Stored; 2] {
        [&mut self.kept, &mut self.carried]
    }
}

/// One key's readings.
#[derive(Clone, Copy)]
pub(super) struct Points<'a> {
    kept: &'a Table<Place, (Key, f64)>,
    pub(super) key: &'a Key,
    /// The reading before them, for a sequential statistic.
    pub(super) carry: Option<Point>,
}

impl<'a> Points<'a> {
    /// The values from one turn, and before another.
    pub(super) fn between(self, from: Turn, to: Turn) -> impl DoubleEndedIterator<Item = (Turn, f64)> {
        let entries = self.kept.range(places(self.key, from, to.max(from)));
        entries.map(|(&(_, time, arrival), &(_, value))| (Turn { time, arrival }, value))
    }

    pub(super) fn within(self, window: Window) -> impl DoubleEndedIterator<Item = Point> {
        let values = self.between(Turn::first_at(window.start), Turn::first_at(window.end));
        values.map(|(turn, value)| (turn.time, value))
    }

    pub(super) fn before(self, end: Timestamp) -> impl DoubleEndedIterator<Item = Point> {
        self.within(Window { start: Timestamp::MIN, end })
    }

    /// As a counter takes them.
    pub(super) fn unsettled_before(self, end: Timestamp) -> Latest<'a, impl Iterator<Item = Point>> {
        Latest { key: self.key, carry: self.carry, points: self.before(end) }
    }
}
