//! One key's readings by node, so that a sliding or gap window finds each node's latest.

use std::collections::{BTreeMap, VecDeque};

use swale_events::{Timestamp, Window};

use super::index::{MAX_UNINDEXED, NodeIndex};
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;

#[derive(Default)]
pub(super) struct ByNode {
    /// A node's readings are in order of time, and never none.
    nodes: BTreeMap<Key, VecDeque<Point>>,
    index: Option<Box<NodeIndex>>,
}

impl ByNode {
    /// Of equal timestamps the first to arrive stays.
    pub(super) fn insert(&mut self, node: &Key, point: Point) {
        let points = self.nodes.entry(node.clone()).or_default();
        let Err(at) = points.binary_search_by_key(&point.0, |(time, _)| *time) else { return };
        if let Some(index) = &mut self.index {
            let before = at.checked_sub(1).map(|before| points[before]);
            index.insert(node, point, [before, points.get(at).copied()]);
        }
        points.insert(at, point);
    }

    /// `nodes` are those that have readings before `time`.
    pub(super) fn drop_before<'a>(&mut self, time: Timestamp, nodes: impl Iterator<Item = &'a Key>) {
        for node in nodes {
            let Some(points) = self.nodes.get_mut(node) else { continue };
            while points.pop_front_if(|(first, _)| *first < time).is_some() {}
            if points.is_empty() {
                self.nodes.remove(node);
            }
        }
        self.index.iter_mut().for_each(|index| index.drop_before(time));
    }

    /// Of each node's latest reading in `window`, by a pass over the nodes.
    pub(super) fn summary(&self, window: Window, wanted: Wanted) -> Summary {
        let latest = self.nodes.iter().filter_map(|(node, points)| {
            let latest = match points.back() {
                Some(newest) if newest.0 < window.end => *newest,
                _ => points[points.partition_point(|(time, _)| *time < window.end).checked_sub(1)?],
            };
            (latest.0 >= window.start).then_some((node, latest))
        });
        Summary::of_latest(latest, wanted)
    }

    /// As [`summary`](Self::summary), for a window that is asked at each reading.
    pub(super) fn summary_so_far(&mut self, window: Window, wanted: Wanted) -> Summary {
        if self.nodes.len() <= MAX_UNINDEXED {
            self.index.take_if(|_| self.nodes.len() < MAX_UNINDEXED / 2);
            return self.summary(window, wanted);
        }
        let index = self.index.get_or_insert_with(|| {
            let mut index = Box::new(NodeIndex::new(wanted.statistic));
            self.nodes.iter().for_each(|(node, points)| index.add_node(node, points));
            index
        });
        index.summary(window, wanted)
    }
}
