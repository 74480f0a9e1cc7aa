//! From a window's values to its statistic.

use swale_crds::statistic::Statistic;
use swale_events::Timestamp;

use super::accumulators::{Accumulator, Direction, Ends, Moments};
use crate::key::Key;

pub(super) type Point = (Timestamp, f64);

/// What a [`Summary`] is made for. What isn't wanted is left empty, which saves most of the work.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) statistic: Statistic,
    pub(super) readings: bool,
    /// A window with more nodes lists no readings.
    pub(super) max_listed: usize,
    pub(super) deviation: bool,
}

impl Wanted {
    /// For a summary that only counts the nodes.
    pub(super) const NODES: Self =
        Self { statistic: Statistic::Count, readings: false, max_listed: 0, deviation: false };
}

/// What one window holds.
#[derive(Debug, Default)]
pub(super) struct Summary {
    pub(super) nodes: usize,
    pub(super) value: f64,
    pub(super) listed: Vec<(Key, Point)>,
    /// How many values went into it or, with `hold`, for how many milliseconds one was in force.
    pub(super) weight: u64,
    /// The values' standard deviation.
    pub(super) deviation: f64,
}

impl Summary {
    pub(super) fn of(points: impl Iterator<Item = Point>, nodes: usize, statistic: Statistic) -> Self {
        fn by<A: Accumulator>(
            points: impl Iterator<Item = Point>,
            nodes: usize,
            statistic: Statistic,
        ) -> Summary {
            let mut all = A::default();
            points.for_each(|point| all.add(point, statistic));
            all.summary(nodes, statistic)
        }
        match statistic {
            Statistic::CircularMean => by::<Direction>(points, nodes, statistic),
            Statistic::First | Statistic::Last => by::<Ends>(points, nodes, statistic),
            _ => by::<Moments>(points, nodes, statistic),
        }
    }

    /// Of each node's latest reading. They come in the order of the nodes, so a sum is the same to the last bit
    /// after any restore.
    pub(super) fn of_latest<'a>(
        latest: impl Iterator<Item = (&'a Key, Point)> + Clone,
        wanted: Wanted,
    ) -> Self {
        let Wanted { statistic, readings, max_listed, deviation } = wanted;
        let points = latest.clone().map(|(_, point)| point);
        let is_plain = !deviation && matches!(statistic, Statistic::Mean | Statistic::Sum | Statistic::Count);
        let plain = is_plain.then(|| Moments::of_sum(points.clone().map(|(_, value)| value))).flatten();
        let nodes = plain.as_ref().map_or_else(|| points.clone().count(), Moments::count);
        let mut summary =
            plain.map_or_else(|| Self::of(points, nodes, statistic), |sum| sum.summary(nodes, statistic));
        // A result that is not finite becomes a dead letter, which anyone may read.
        if nodes <= max_listed && (readings || !summary.value.is_finite()) {
            summary.listed.reserve_exact(nodes);
            summary.listed.extend(latest.map(|(node, point)| (node.clone(), point)));
        }
        summary
    }
}
