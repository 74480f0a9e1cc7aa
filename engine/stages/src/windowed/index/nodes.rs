//! The latest readings of a key that has many nodes.
//!
//! A window that ends after every reading holds the nodes' newest ones, which are summed up by time. One that ends
//! earlier also holds, for each node that has been heard since, the reading before that.

use std::collections::BTreeMap;

use swale_crds::statistic::Statistic;
use swale_events::{Timestamp, Window};

use super::MAX_UNINDEXED;
use super::median::Median;
use super::sums::Sums;
use super::tree::position;
use crate::key::Key;
use crate::windowed::summary::{Point, Summary, Wanted};

type ByTime<V> = BTreeMap<(Timestamp, Key), V>;

pub(in crate::windowed) struct NodeIndex {
    newest: ByTime<f64>,
    /// Every other reading, by the time of its node's next.
    superseded: ByTime<Point>,
    /// Of `newest`. The median stays empty until it is asked for.
    sums: Sums,
    median: Median,
}

fn within(newest: &ByTime<f64>, window: Window) -> impl DoubleEndedIterator<Item = (&Key, Point)> {
    let entries = newest.range((window.start, Key::default())..(window.end, Key::default()));
    entries.map(|((time, node), value)| (node, (*time, *value)))
}

impl NodeIndex {
    pub(in crate::windowed) fn new(statistic: Statistic) -> Self {
        Self {
            newest: BTreeMap::new(),
            superseded: BTreeMap::new(),
            sums: Sums::new(statistic),
            median: Median::default(),
        }
    }

    /// Takes a node's readings, in order of time.
    pub(in crate::windowed) fn add_node<'a>(
        &mut self,
        node: &Key,
        points: impl IntoIterator<Item = &'a Point>,
    ) {
        let mut newest = None;
        for point in points {
            if let Some(before) = newest.replace(*point) {
                self.superseded.insert((point.0, node.clone()), before);
            }
        }
        newest.into_iter().for_each(|point| self.add_newest(node, point));
    }

    pub(in crate::windowed) fn remove_node(&mut self, node: &Key, points: &[Point]) {
        for (time, _) in points {
            self.superseded.remove(&(*time, node.clone()));
            self.remove_newest(node, *time);
        }
    }

    /// Takes a reading, which lies between two others of its node.
    pub(in crate::windowed) fn insert(
        &mut self,
        node: &Key,
        point: Point,
        [before, after]: [Option<Point>; 2],
    ) {
        if let Some(before) = before {
            self.remove_newest(node, before.0);
            self.superseded.insert((point.0, node.clone()), before);
        }
        match after {
            Some((next, _)) => _ = self.superseded.insert((next, node.clone()), point),
            None => self.add_newest(node, point),
        }
    }

    fn add_newest(&mut self, node: &Key, (time, value): Point) {
        self.newest.insert((time, node.clone()), value);
        let key = position(time, value.to_bits());
        self.sums.set(key, value, self.sums.count_at(key) + 1);
        self.median.insert(time, value);
    }

    fn remove_newest(&mut self, node: &Key, time: Timestamp) {
        let Some(value) = self.newest.remove(&(time, node.clone())) else { return };
        let key = position(time, value.to_bits());
        self.sums.set(key, value, self.sums.count_at(key) - 1);
        self.median.remove(time, value);
    }

    pub(in crate::windowed) fn drop_before(&mut self, time: Timestamp) {
        self.median.drop_before(time, |part| within(&self.newest, part).map(|(_, (_, value))| value));
        self.sums.drop_before(time);
        let older = ..(time, Key::default());
        self.newest.extract_if(older.clone(), |_, _| true).for_each(drop);
        self.superseded.extract_if(older, |_, _| true).for_each(drop);
    }

    /// Of each node's latest reading in `window`.
    pub(in crate::windowed) fn summary(&mut self, window: Window, wanted: Wanted) -> Summary {
        let heard_since = self.superseded.range((window.end, Key::default())..);
        let mut latest: Vec<_> = heard_since
            .map(|((_, node), point)| (node, *point))
            .filter(|(_, (time, _))| (window.start..window.end).contains(time))
            .collect();
        let mut summary = self.sums.summary(window, latest.iter().map(|(_, point)| *point), wanted.statistic);
        let mut newest = within(&self.newest, window);
        if summary.nodes <= MAX_UNINDEXED {
            latest.extend(newest);
            latest.sort_unstable_by_key(|(node, _)| *node);
            return Summary::of_latest(latest.iter().copied(), wanted);
        }
        match wanted.statistic {
            Statistic::First | Statistic::Last => {
                latest.extend([newest.next(), newest.next_back()].into_iter().flatten());
                latest.sort_unstable_by_key(|(node, _)| *node);
                summary =
                    Summary::of(latest.iter().map(|(_, point)| *point), summary.nodes, wanted.statistic);
            }
            Statistic::Median => {
                let others = Vec::from_iter(latest.iter().map(|(_, (_, value))| *value));
                let values = |part| within(&self.newest, part).map(|(_, (_, value))| value);
                (summary.value, _) = self.median.of(window, values, &others);
            }
            _ => {}
        }
        summary
    }
}
