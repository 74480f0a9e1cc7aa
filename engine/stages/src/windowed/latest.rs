//! Each node's readings, as far as they can still be its latest in some window.
//!
//! A window takes a node's last reading before its end. So between two windows' ends only the last reading
//! matters, and of those before the earliest open window's end only one. Storing a reading therefore never
//! touches a window, and costs the same however many overlap.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use itertools::Either;
use slab::Slab;
use smallvec::SmallVec;
use swale_crds::GroupBy;
use swale_events::{Timestamp, Window};

use super::grid::Grid;
use super::summary::Point;
use crate::key::Key;
use crate::state::{Changes, StateWriter, Stored, Tag, Turns, idlest, write_entry};

/// A node's readings are stored in pages of this many hops, so that a window of many hops makes no large entry.
const HOPS_A_PAGE: i64 = 64;

pub(super) struct Latest {
    windows: Grid,
    /// Each node's place in `nodes`: for a reading to find it quickly, and for a window to go through them in order.
    places: hashbrown::HashTable<usize>,
    hasher: RandomState,
    turns: Turns,
    /// None where each node is a key of its own.
    order: Option<BTreeMap<Key, usize>>,
    nodes: Slab<Node>,
    changed: Changes<(Key, i64)>,
}

/// With many nodes, a reading's cost is mostly cache misses. So all that it touches lies together here.
struct Node {
    key: Key,
    /// In order of time, and never empty.
    points: SmallVec<[Point; 7]>,
    /// A page that is known to be in `changed`.
    changed_page: Option<i64>,
}

fn page(windows: &Grid, time: Timestamp) -> i64 {
    windows.first_holding(time).div_euclid(HOPS_A_PAGE)
}

impl Latest {
    pub(super) fn new(windows: Grid, group_by: GroupBy) -> Self {
        Self {
            windows,
            places: hashbrown::HashTable::new(),
            hasher: RandomState::default(),
            turns: Turns::default(),
            order: (group_by != GroupBy::Node).then(BTreeMap::new),
            nodes: Slab::new(),
            changed: Changes::new(),
        }
    }

    fn find(&self, node: &Key) -> Option<usize> {
        let is_at = |place| self.nodes.get(place).is_some_and(|other| other.key == *node);
        self.turns
            .find(is_at, || self.places.find(self.hasher.hash_one(node), |place| is_at(*place)).copied())
    }

    fn place(&mut self, node: &Key) -> usize {
        self.find(node).unwrap_or_else(|| {
            let place =
                self.nodes.insert(Node { key: node.clone(), points: SmallVec::new(), changed_page: None });
            let hash = |place: &usize| self.hasher.hash_one(&self.nodes[*place].key);
            self.places.insert_unique(hash(&place), place, hash);
            if let Some(order) = &mut self.order {
                order.insert(node.clone(), place);
            }
            place
        })
    }

    /// Stores a reading, and says whether the node has had a newer one.
    /// No window before `open_from` will be asked for again.
    pub(super) fn insert(&mut self, node: &Key, time: Timestamp, value: f64, open_from: i64) -> bool {
        let (place, windows) = (self.place(node), &self.windows);
        let slot = |time| windows.first_holding(time).max(open_from);
        let Node { points, changed_page, .. } = &mut self.nodes[place];
        let mut at = count_before(points, time);
        let is_behind = newest(points) > time;
        // Of equal timestamps the first to arrive stays.
        let superseded_from = points.get(at).map_or(i64::MAX, |(next, _)| slot(*next));
        if superseded_from == slot(time) {
            return is_behind;
        }
        let mut changed = |time| {
            if self.changed.is_listed() {
                let page = page(windows, time);
                if changed_page.replace(page) != Some(page) {
                    self.changed.insert(&(node.clone(), page));
                }
            }
        };
        changed(time);
        if at > 0 && windows.first_holding(points[at - 1].0) == windows.first_holding(time) {
            at -= 1;
            points[at] = (time, value);
        } else {
            points.insert(at, (time, value));
        }
        let outdated = points[1..].iter().take_while(|(next, _)| slot(*next) == open_from).count();
        if outdated > 0 {
            points.drain(..outdated).for_each(|(time, _)| changed(time));
        }
        is_behind
    }

    /// A node's readings, in order of time.
    pub(super) fn of_node(&self, node: &Key) -> &[Point] {
        self.find(node).map_or(&[], |place| &self.nodes[place].points)
    }

    pub(super) fn of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Key, &'a [Point])> + Clone {
        let Some(order) = &self.order else {
            return Either::Left(
                self.find(key).map(|place| (key, &self.nodes[place].points[..])).into_iter(),
            );
        };
        let covered = order.range(key..).take_while(|(node, _)| key.covers(node));
        Either::Right(covered.map(|(node, place)| (node, &self.nodes[*place].points[..])))
    }

    /// Each node's latest reading in `window`.
    pub(super) fn within<'a>(
        &'a self,
        key: &'a Key,
        window: Window,
    ) -> impl Iterator<Item = (&'a Key, Point)> + Clone {
        self.of(key).filter_map(move |(node, points)| {
            Some((node, points[count_before(points, window.end).checked_sub(1)?]))
                .filter(|(_, (time, _))| *time >= window.start)
        })
    }

    /// The key's earliest reading from `time` on.
    pub(super) fn first_from(&self, key: &Key, time: Timestamp) -> Option<Timestamp> {
        let first = |points: &[Point]| points.get(count_before(points, time)).copied();
        self.of(key).filter_map(|(_, points)| first(points)).map(|(time, _)| time).min()
    }

    /// Drops those of the key's nodes that have no reading from `time` on.
    pub(super) fn drop_before(&mut self, key: &Key, time: Timestamp) {
        let idle = self.of(key).filter(|(_, points)| newest(points) < time);
        self.remove(&idle.map(|(node, _)| node.clone()).collect::<Vec<_>>());
    }

    /// Keeps to the limit of nodes, and says how many had to go.
    pub(super) fn forget_idlest(&mut self) -> usize {
        let idle = idlest(self.nodes.iter().map(|(_, node)| (newest(&node.points), &node.key)));
        self.remove(&idle);
        idle.len()
    }

    fn remove(&mut self, nodes: &[Key]) {
        for node in nodes {
            let Some(place) = self.find(node) else { continue };
            if let Some(order) = &mut self.order {
                order.remove(node);
            }
            if let Ok(entry) = self.places.find_entry(self.hasher.hash_one(node), |other| *other == place) {
                entry.remove();
            }
            for (time, _) in self.nodes.remove(place).points {
                self.changed.insert(&(node.clone(), page(&self.windows, time)));
            }
        }
    }
}

/// How many points are before `time`, which as a rule all are.
fn count_before(points: &[Point], time: Timestamp) -> usize {
    if newest(points) < time { points.len() } else { points.partition_point(|(at, _)| *at < time) }
}

fn newest(points: &[Point]) -> Timestamp {
    points.last().map_or(Timestamp::MIN, |(time, _)| *time)
}

impl Stored for Latest {
    fn tag(&self) -> Tag {
        Tag::Latest
    }

    fn entries(&self) -> usize {
        self.nodes.len()
    }

    fn save(&mut self, write: StateWriter<'_>) {
        let all = self.nodes.iter().flat_map(|(_, node)| {
            node.points.iter().map(|(time, _)| (node.key.clone(), page(&self.windows, *time)))
        });
        for entry @ (node, number) in &self.changed.take(all) {
            let kept = self.find(node).map(|place| &mut self.nodes[place]);
            let on_page = kept.into_iter().flat_map(|Node { points, changed_page, .. }| {
                *changed_page = None;
                let from = points.partition_point(|(time, _)| page(&self.windows, *time) < *number);
                points[from..].iter().take_while(|(time, _)| page(&self.windows, *time) == *number)
            });
            let points: Vec<_> = on_page.collect();
            write_entry(write, Tag::Latest, entry, Some(&points).filter(|points| !points.is_empty()));
        }
    }

    fn restore(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        let (node, _): (Key, i64) = postcard::from_bytes(key)?;
        let page: Vec<Point> = postcard::from_bytes(value)?;
        self.changed.start_listing();
        let place = self.place(&node);
        let points = &mut self.nodes[place].points;
        points.extend(page);
        points.sort_by_key(|(time, _)| *time);
        Ok(())
    }

    fn adopt(&mut self, key: &[u8], value: &[u8]) -> postcard::Result<()> {
        let (node, _): (Key, i64) = postcard::from_bytes(key)?;
        for (time, value) in postcard::from_bytes::<Vec<Point>>(value)? {
            self.insert(&node, time, value, i64::MIN);
        }
        Ok(())
    }
}
