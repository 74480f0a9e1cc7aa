//! What is kept of some readings, so that their statistic can be given, and more can be merged in.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swale_crds::statistic::Statistic;

use super::summary::{Point, Summary};
use crate::state::Tag;

/// Directions whose mean unit vector is shorter than this cancel out, and rounding alone would decide the result.
const MIN_RESULTANT: f64 = 1e-9;

/// What a pane holds.
pub(super) trait Mergeable: Default + Serialize + DeserializeOwned + 'static {
    const TAG: Tag;

    fn merge(&mut self, later: &Self);
}

pub(super) trait Accumulator: Mergeable {
    fn add(&mut self, point: Point, statistic: Statistic);

    /// The values that it keeps one by one.
    fn kept(&self) -> &[f64] {
        &[]
    }

    fn summary(self, nodes: usize, statistic: Statistic) -> Summary;
}

/// Enough of some values to give any statistic of them, and to be merged with more.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    count: usize,
    sum: f64,
    /// With `squares`, the squared distances from it, as Chan, Golub and LeVeque merge them.
    mean: f64,
    squares: f64,
    min: f64,
    max: f64,
    /// Only for a median.
    values: Vec<f64>,
}

/// The sum of unit vectors, for a circular mean.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Direction {
    count: u64,
    east: f64,
    north: f64,
}

/// The earliest reading and the latest. Of equal timestamps, they are the first and the last to arrive.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ends(Option<(Point, Point)>);

impl Moments {
    /// With only the count and the sum, unless that overflows.
    pub(super) fn of_sum(values: impl Iterator<Item = f64>) -> Option<Self> {
        // Adding to a negative zero gives the first value, whatever its sign.
        let (count, sum) = values.fold((0, -0.0), |(count, sum), value| (count + 1, sum + value));
        f64::is_finite(sum).then(|| Self { count, sum, ..Self::default() })
    }

    pub(super) fn of_equal(value: f64, count: usize) -> Self {
        let sum = value * count as f64;
        Self { count, sum, mean: value, squares: 0.0, min: value, max: value, values: Vec::new() }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }
}

impl Direction {
    pub(super) fn of_equal(degrees: f64, count: usize) -> Self {
        let (east, north) = degrees.to_radians().sin_cos();
        Self { count: count as u64, east: east * count as f64, north: north * count as f64 }
    }

    pub(super) fn count(&self) -> usize {
        self.count as usize
    }
}

impl Mergeable for Moments {
    const TAG: Tag = Tag::Panes;

    fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            return self.clone_from(other);
        }
        let (share, step) = (other.count as f64 / (self.count + other.count) as f64, other.mean - self.mean);
        self.squares += other.squares + step * step * share * self.count as f64;
        self.mean = if step.is_finite() {
            self.mean + step * share
        } else {
            self.mean * (1.0 - share) + other.mean * share
        };
        self.count += other.count;
        self.sum += other.sum;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.values.extend(&other.values);
    }
}

impl Accumulator for Moments {
    fn add(&mut self, (_, value): Point, statistic: Statistic) {
        self.merge(&Self::of_equal(value, 1));
        self.values.extend((statistic == Statistic::Median).then_some(value));
    }

    fn kept(&self) -> &[f64] {
        &self.values
    }

    fn summary(mut self, nodes: usize, statistic: Statistic) -> Summary {
        let count = self.count;
        let deviation = if count > 1 { (self.squares / (count - 1) as f64).sqrt() } else { 0.0 };
        let value = match statistic {
            _ if count == 0 => 0.0,
            Statistic::Mean if self.sum.is_finite() => self.sum / count as f64,
            Statistic::Mean => self.mean,
            Statistic::Min => self.min,
            Statistic::Max => self.max,
            Statistic::Sum => self.sum,
            Statistic::Count => count as f64,
            Statistic::StandardDeviation => deviation,
            Statistic::Median => {
                self.values.sort_unstable_by(f64::total_cmp);
                self.values[(count - 1) / 2].midpoint(self.values[count / 2])
            }
            // The other statistics have accumulators of their own.
            _ => f64::NAN,
        };
        Summary { nodes, value, listed: Vec::new(), weight: count as u64, deviation }
    }
}

impl Mergeable for Direction {
    const TAG: Tag = Tag::Directions;

    fn merge(&mut self, later: &Self) {
        *self = Self {
            count: self.count + later.count,
            east: self.east + later.east,
            north: self.north + later.north,
        };
    }
}

impl Accumulator for Direction {
    fn add(&mut self, (_, degrees): Point, _: Statistic) {
        self.merge(&Self::of_equal(degrees, 1));
    }

    fn summary(self, nodes: usize, _: Statistic) -> Summary {
        let Self { count, east, north } = self;
        // Rounded, so that due north is 0, and not just short of 360.
        let degrees = (east.atan2(north).to_degrees() * 1e10).round() / 1e10;
        let is_defined = east.hypot(north) >= MIN_RESULTANT * count as f64;
        let value = if is_defined { degrees.rem_euclid(360.0).abs() } else { f64::NAN };
        Summary { nodes, value, weight: count, ..Summary::default() }
    }
}

impl Mergeable for Ends {
    const TAG: Tag = Tag::Ends;

    fn merge(&mut self, later: &Self) {
        self.0 = self.0.into_iter().chain(later.0).reduce(|(first, last), (other_first, other_last)| {
            (
                if other_first.0 < first.0 { other_first } else { first },
                if other_last.0 < last.0 { last } else { other_last },
            )
        });
    }
}

impl Accumulator for Ends {
    fn add(&mut self, point: Point, _: Statistic) {
        self.merge(&Self(Some((point, point))));
    }

    fn summary(self, nodes: usize, statistic: Statistic) -> Summary {
        let ((_, first), (_, last)) = self.0.unwrap_or_default();
        Summary {
            nodes,
            value: if statistic == Statistic::First { first } else { last },
            ..Summary::default()
        }
    }
}
