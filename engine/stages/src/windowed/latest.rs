//! Each node's readings, as far as they can still be its latest in some window.
//!
//! A window takes a node's last reading before its end. So between two windows' ends only the last reading
//! matters, and of those before the earliest live window's end only one. Storing a reading therefore never
//! touches a window, and costs the same however many overlap.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashSet;
use swale_events::{Timestamp, Window};

use super::grid::Grid;
use super::summary::Point;
use crate::key::Key;
use crate::state::{Sink, Stored, Tag, idlest, write_entry};

/// A node's readings are stored in pages of this many hops, so that a long lateness makes no large entry.
const HOPS_A_PAGE: i64 = 64;

pub(super) struct Latest {
    windows: Grid,
    /// In order of time, and never empty.
    nodes: BTreeMap<Key, VecDeque<Point>>,
    changed: HashSet<(Key, i64)>,
}

fn page(windows: &Grid, time: Timestamp) -> i64 {
    windows.first_holding(time).div_euclid(HOPS_A_PAGE)
}

impl Latest {
    pub(super) fn new(windows: Grid) -> Self {
        Self { windows, nodes: BTreeMap::new(), changed: HashSet::default() }
    }

    /// Stores a reading, and returns the window before which it is the node's latest, if it is so in any.
    /// No window before `live_from` will be asked for again.
    pub(super) fn insert(&mut self, node: &Key, time: Timestamp, value: f64, live_from: i64) -> Option<i64> {
        let windows = &self.windows;
        let slot = |time| windows.first_holding(time).max(live_from);
        let points = self.nodes.entry(node.clone()).or_default();
        let mut at = points.partition_point(|(other, _)| *other < time);
        // Of equal timestamps the first to arrive stays.
        let superseded_from = points.get(at).map_or(i64::MAX, |(next, _)| slot(*next));
        if superseded_from == slot(time) {
            return None;
        }
        let mut changed = |time| self.changed.insert((node.clone(), page(windows, time)));
        changed(time);
        if at > 0 && windows.first_holding(points[at - 1].0) == windows.first_holding(time) {
            at -= 1;
            points[at] = (time, value);
        } else {
            points.insert(at, (time, value));
        }
        while points.get(1).is_some_and(|(second, _)| slot(*second) == live_from) {
            changed(points[0].0);
            points.pop_front();
        }
        Some(superseded_from.min(windows.first_after(time)))
    }

    fn of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Key, &'a VecDeque<Point>)> + Clone {
        self.nodes.range(key..).take_while(|(node, _)| key.covers(node))
    }

    /// Each node's latest reading in `window`.
    pub(super) fn within<'a>(
        &'a self,
        key: &'a Key,
        window: Window,
    ) -> impl Iterator<Item = (&'a Key, Point)> + Clone {
        self.of(key).filter_map(move |(node, points)| {
            let before_end = points.partition_point(|(time, _)| *time < window.end);
            Some((node, points[before_end.checked_sub(1)?])).filter(|(_, (time, _))| *time >= window.start)
        })
    }

    /// The key's earliest reading from `time` on.
    pub(super) fn first_from(&self, key: &Key, time: Timestamp) -> Option<Timestamp> {
        let first =
            |points: &VecDeque<Point>| points.get(points.partition_point(|(at, _)| *at < time)).copied();
        self.of(key).filter_map(|(_, points)| first(points)).map(|(time, _)| time).min()
    }

    /// Drops those of the key's nodes that have no reading from `time` on.
    pub(super) fn drop_before(&mut self, key: &Key, time: Timestamp) {
        let idle = self.of(key).filter(|(_, points)| newest(points) < time);
        self.remove(&idle.map(|(node, _)| node.clone()).collect::<Vec<_>>());
    }

    /// Keeps to the limit of nodes, and says how many had to go.
    pub(super) fn forget_idlest(&mut self) -> usize {
        let idle = idlest(&self.nodes, newest);
        self.remove(&idle);
        idle.len()
    }

    fn remove(&mut self, nodes: &[Key]) {
        for node in nodes {
            let points = self.nodes.remove(node).into_iter().flatten();
            self.changed.extend(points.map(|(time, _)| (node.clone(), page(&self.windows, time))));
        }
    }
}

fn newest(points: &VecDeque<Point>) -> Timestamp {
    points.back().map_or(Timestamp::MIN, |(time, _)| *time)
}

impl Stored for Latest {
    fn tag(&self) -> Tag {
        Tag::Latest
    }

    fn entries(&self) -> usize {
        self.nodes.len()
    }

    fn save(&mut self, sink: Sink<'_>) {
        for entry @ (node, number) in &std::mem::take(&mut self.changed) {
            let on_page = self.nodes.get(node).into_iter().flat_map(|points| {
                let from = points.partition_point(|(time, _)| page(&self.windows, *time) < *number);
                points.range(from..).take_while(|(time, _)| page(&self.windows, *time) == *number)
            });
            let points: Vec<_> = on_page.collect();
            write_entry(sink, Tag::Latest, entry, Some(&points).filter(|points| !points.is_empty()));
        }
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        let (node, _): (Key, i64) = postcard::from_bytes(key)?;
        let page: Vec<Point> = postcard::from_bytes(value)?;
        let points = self.nodes.entry(node).or_default();
        points.extend(page);
        points.make_contiguous().sort_by_key(|(time, _)| *time);
        Ok(())
    }
}
