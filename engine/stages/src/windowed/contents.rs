//! What the windows on a grid keep of their readings, which depends on the statistic.

use foldhash::HashMap;
use swale_crds::statistic::Statistic;
use swale_crds::windowed::{Over, Parameters};
use swale_events::{Reason, Timestamp, Window};

use super::accumulators::{Accumulator, Direction, Ends, Moments};
use super::grid::Grid;
use super::index::{MAX_UNINDEXED, Median, NodeIndex};
use super::latest::Latest;
use super::panes::Panes;
use super::series::Series;
use super::summary::{Point, Summary, Wanted};
use crate::key::Key;
use crate::state::Stored;

/// A dead letter's reason and message.
pub(super) type Refusal = (Reason, &'static str);

/// How a reading lies among those that came before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// So that the windows hold what they would if it had come in its turn.
    Harmless,
    /// So that they may not: it may repeat an earlier reading, or change a counter's verdicts.
    Doubtful,
}

pub(super) trait Contents {
    /// Takes a reading of one of a key's nodes, whose windows before `open_from` have closed.
    fn insert(&mut self, key: &Key, node: &Key, point: Point, open_from: i64) -> Result<Order, Refusal>;

    /// If a window that ends at `until` should wait for further readings: for how long after the key's newest.
    fn patience(&self, _key: &Key, _until: Timestamp) -> Option<i64> {
        None
    }

    /// The key's windows have given their results up to the one that ends at `until`.
    fn closed(&mut self, _key: &Key, _until: Timestamp) {}

    /// How many readings have turned out to be glitches since it was last asked.
    fn take_glitches(&mut self) -> usize {
        0
    }

    fn summary(&self, key: &Key, number: i64, span: Window, wanted: Wanted) -> Summary;

    /// For a window that is asked at each reading. With `hold`, `span` is the part of it that has passed.
    fn summary_so_far(&mut self, key: &Key, number: i64, span: Window, wanted: Wanted) -> Summary {
        self.summary(key, number, span, wanted)
    }

    /// The key's earliest reading from `time` on.
    fn first_from(&self, key: &Key, time: Timestamp) -> Option<Timestamp>;

    /// Drops what no window needs from this one on.
    fn drop_before(&mut self, key: &Key, window: i64);

    fn forget(&mut self, key: &Key);

    /// Keeps to the limit of nodes, and says how many had to go.
    fn forget_idlest(&mut self) -> usize {
        0
    }

    /// Receive time has gone back to `now`.
    fn rewind(&mut self, _now: Timestamp) {}

    fn state(&mut self) -> Vec<&mut dyn Stored>;
}

pub(super) fn new(parameters: &Parameters, grid: &Grid) -> Box<dyn Contents> {
    match parameters.statistic() {
        statistic if statistic.is_sequential() => Box::new(Series::new(parameters, grid.clone())),
        Statistic::CircularMean => Accumulated::<Direction>::boxed(parameters, grid),
        Statistic::First | Statistic::Last => Accumulated::<Ends>::boxed(parameters, grid),
        _ => Accumulated::<Moments>::boxed(parameters, grid),
    }
}

/// For a statistic to which the order of the readings makes no difference.
struct Accumulated<A> {
    grid: Grid,
    statistic: Statistic,
    /// With panes, this still counts the nodes.
    latest: Latest,
    /// None over each node's latest reading.
    panes: Option<Panes<A>>,
    /// With `emit: OnReading`, for the keys that have many nodes, and for those whose median has many values.
    node_indexes: HashMap<Key, NodeIndex>,
    medians: HashMap<Key, Median>,
}

impl<A: Accumulator> Accumulated<A> {
    fn boxed(parameters: &Parameters, grid: &Grid) -> Box<dyn Contents> {
        Box::new(Self {
            grid: grid.clone(),
            statistic: parameters.statistic(),
            latest: Latest::new(grid.clone(), parameters.group_by),
            panes: (parameters.over() == Over::AllReadings).then(Panes::new),
            node_indexes: HashMap::default(),
            medians: HashMap::default(),
        })
    }

    /// Of each node's latest reading in a window that is asked at each reading.
    fn latest_so_far(&mut self, key: &Key, window: Window, wanted: Wanted) -> Summary {
        if !self.node_indexes.contains_key(key) && self.latest.of(key).nth(MAX_UNINDEXED).is_some() {
            let mut index = NodeIndex::new(wanted.statistic);
            self.latest.of(key).for_each(|(node, points)| index.add_node(node, points));
            self.node_indexes.insert(key.clone(), index);
        }
        match self.node_indexes.get_mut(key) {
            Some(index) => index.summary(window, wanted),
            None => Summary::of_latest(self.latest.within(key, window), wanted),
        }
    }
}

impl<A: Accumulator> Contents for Accumulated<A> {
    fn insert(&mut self, key: &Key, node: &Key, point: Point, open_from: i64) -> Result<Order, Refusal> {
        if self.panes.as_mut().is_some_and(|panes| !panes.insert(key, &self.grid, point, self.statistic)) {
            let message = "a median takes a million readings a hop; shorten the hop, or group more finely";
            return Err((Reason::TooLarge, message));
        }
        if let Some(median) = self.medians.get_mut(key) {
            median.insert(point.0, point.1);
        }
        let mut index = self.node_indexes.get_mut(key);
        if let Some(index) = &mut index {
            index.remove_node(node, self.latest.of_node(node));
        }
        let is_behind = self.latest.insert(node, point.0, point.1, open_from);
        if let Some(index) = index {
            index.add_node(node, self.latest.of_node(node));
        }
        Ok(if is_behind && self.panes.is_some() { Order::Doubtful } else { Order::Harmless })
    }

    fn summary(&self, key: &Key, number: i64, span: Window, wanted: Wanted) -> Summary {
        let latest = self.latest.within(key, span);
        match &self.panes {
            Some(panes) => panes.of_window(key, number).summary(latest.count(), wanted.statistic),
            None => Summary::of_latest(latest, wanted),
        }
    }

    fn summary_so_far(&mut self, key: &Key, number: i64, window: Window, wanted: Wanted) -> Summary {
        let latest =
            self.latest_so_far(key, window, if self.panes.is_some() { Wanted::NODES } else { wanted });
        let Some(panes) = &self.panes else { return latest };
        if let Some(median) = self.medians.get_mut(key) {
            let (value, count) = median.of(window, |part| panes.values(key, &self.grid, part), &[]);
            // Only an error model needs the pages merged.
            let rest = wanted.deviation.then(|| panes.of_window(key, number).summary(0, Statistic::Count));
            return Summary { nodes: latest.nodes, value, weight: count as u64, ..rest.unwrap_or_default() };
        }
        let all = panes.of_window(key, number);
        if all.kept().len() > MAX_UNINDEXED {
            self.medians.insert(key.clone(), Median::default());
        }
        all.summary(latest.nodes, wanted.statistic)
    }

    fn first_from(&self, key: &Key, time: Timestamp) -> Option<Timestamp> {
        self.latest.first_from(key, time)
    }

    fn drop_before(&mut self, key: &Key, window: i64) {
        let start = self.grid.window(window).start;
        if let Some(index) = self.node_indexes.get_mut(key) {
            index.drop_before(start);
        }
        if let (Some(median), Some(panes)) = (self.medians.get_mut(key), &self.panes) {
            median.drop_before(start, |part| panes.values(key, &self.grid, part));
        }
        self.latest.drop_before(key, start);
        self.panes.iter_mut().for_each(|panes| panes.drop_before(key, &self.grid, window));
    }

    fn forget(&mut self, key: &Key) {
        self.node_indexes.remove(key);
        self.medians.remove(key);
        self.latest.drop_before(key, Timestamp::MAX);
        self.panes.iter_mut().for_each(|panes| panes.forget(key));
    }

    fn forget_idlest(&mut self) -> usize {
        let forgotten = self.latest.forget_idlest();
        if forgotten > 0 {
            self.node_indexes.clear();
        }
        forgotten
    }

    fn state(&mut self) -> Vec<&mut dyn Stored> {
        [&mut self.latest as &mut dyn Stored]
            .into_iter()
            .chain(self.panes.as_mut().map(Panes::state))
            .collect()
    }
}
