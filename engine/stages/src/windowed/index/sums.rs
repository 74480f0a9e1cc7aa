//! Values in order of time, summed up as their statistic needs.

use swale_crds::statistic::Statistic;
use swale_events::{Timestamp, Window};

use super::tree::{Tree, position};
use crate::windowed::accumulators::{Accumulator, Direction, Moments};
use crate::windowed::summary::{Point, Summary};

pub(super) enum Sums {
    Moments(Tree<Moments>),
    Directions(Tree<Direction>),
}

impl Sums {
    pub(super) fn new(statistic: Statistic) -> Self {
        match statistic {
            Statistic::CircularMean => Self::Directions(Tree::default()),
            _ => Self::Moments(Tree::default()),
        }
    }

    /// How many values there are at a [`position`].
    pub(super) fn count_at(&self, key: u128) -> usize {
        match self {
            Self::Moments(tree) => tree.sum(key..=key).map_or(0, |sum| sum.count()),
            Self::Directions(tree) => tree.sum(key..=key).map_or(0, |sum| sum.count()),
        }
    }

    /// Has `value` so many times at a [`position`], in place of what was there.
    pub(super) fn set(&mut self, key: u128, value: f64, count: usize) {
        match self {
            Self::Moments(tree) if count == 0 => tree.remove(key..=key),
            Self::Directions(tree) if count == 0 => tree.remove(key..=key),
            Self::Moments(tree) => tree.insert(key, Moments::of_equal(value, count)),
            Self::Directions(tree) => tree.insert(key, Direction::of_equal(value, count)),
        }
    }

    pub(super) fn drop_before(&mut self, time: Timestamp) {
        match self {
            Self::Moments(tree) => tree.remove_before(time),
            Self::Directions(tree) => tree.remove_before(time),
        }
    }

    /// Of the values in `window` and some `others`, as if each were of a node of its own. Where the statistic is no sum,
    /// such as a median, the value is left to the caller.
    pub(super) fn summary(
        &self,
        window: Window,
        others: impl Iterator<Item = Point>,
        statistic: Statistic,
    ) -> Summary {
        fn of<A: Accumulator>(
            sum: Option<A>,
            others: impl Iterator<Item = Point>,
            statistic: Statistic,
        ) -> Summary {
            let mut all = sum.unwrap_or_default();
            others.for_each(|point| all.add(point, statistic));
            all.summary(0, statistic)
        }
        let keys = position(window.start, 0)..=position(window.end - 1, u64::MAX);
        let statistic = if statistic == Statistic::Median { Statistic::Count } else { statistic };
        let summary = match self {
            Self::Moments(tree) => of(tree.sum(keys), others, statistic),
            Self::Directions(tree) => of(tree.sum(keys), others, statistic),
        };
        Summary { nodes: summary.weight as usize, ..summary }
    }
}
