//! The generalized extreme Studentized deviate test (Rosner, Technometrics 25, 1983).

use distrs::StudentsT;
use swale_crds::anomaly_detector::Direction;

/// Makes a median absolute deviation, and a mean one, equal the standard deviation of normal data.
pub(super) const MEDIAN_TO_SIGMA: f64 = 1.4826;
const MEAN_TO_SIGMA: f64 = 1.2533;

pub(super) struct Test {
    pub(super) most: usize,
    pub(super) alpha: f64,
    pub(super) direction: Direction,
    /// The centre and the spread of sorted values.
    pub(super) measure: fn(&[f64]) -> (f64, f64),
    /// A value no farther than this from the centre is rounding noise.
    pub(super) noise: f64,
}

/// The removal of the most extreme of what is left.
pub(super) struct Removal {
    pub(super) place: usize,
    pub(super) statistic: f64,
    critical: f64,
}

impl Test {
    /// All removals up to the last significant one, since outliers can mask each other.
    pub(super) fn outliers(&self, values: &[f64]) -> Vec<Removal> {
        let mut removals = self.removals(values);
        removals.truncate(
            removals.iter().rposition(|one| one.statistic > one.critical).map_or(0, |last| last + 1),
        );
        removals
    }

    /// For the most extreme of so many values.
    pub(super) fn critical(&self, count: usize) -> f64 {
        let (count, tails) = (count as f64, if self.direction == Direction::Both { 2.0 } else { 1.0 });
        let t = StudentsT::ppf(1.0 - self.alpha / (tails * count), count - 2.0);
        (count - 1.0) * t / ((count - 2.0 + t * t) * count).sqrt()
    }

    fn removals(&self, values: &[f64]) -> Vec<Removal> {
        let mut order: Vec<_> = (0..values.len()).collect();
        order.sort_by(|a, b| values[*a].total_cmp(&values[*b]));
        let sorted: Vec<_> = order.iter().map(|place| values[*place]).collect();
        let (mut left, mut removals) = (0..values.len(), Vec::new());
        while removals.len() < self.most && left.len() > 2 {
            let ((centre, spread), critical) =
                ((self.measure)(&sorted[left.clone()]), self.critical(left.len()));
            let (below, above) = (centre - sorted[left.start], sorted[left.end - 1] - centre);
            let is_high =
                self.direction == Direction::Up || self.direction == Direction::Both && above >= below;
            let (at, distance) = if is_high { (left.next_back(), above) } else { (left.next(), below) };
            let Some(at) = at.filter(|_| distance > self.noise) else { break };
            removals.push(Removal {
                place: order[at],
                statistic: distance / spread.max(self.noise),
                critical,
            });
        }
        removals
    }
}

pub(super) fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The median, and the median distance from it; or the mean distance, where most values are equal.
pub(super) fn robust(sorted: &[f64]) -> (f64, f64) {
    let (centre, count) = (median(sorted), sorted.len());
    // The nearest few values lie side by side, so a binary search finds them.
    let nth_distance = |nth: usize| {
        let (mut first, mut past) = (0, count - 1 - nth);
        while first < past {
            let middle = first.midpoint(past);
            (first, past) = if centre - sorted[middle] > sorted[middle + nth + 1] - centre {
                (middle + 1, past)
            } else {
                (first, middle)
            };
        }
        (centre - sorted[first]).max(sorted[first + nth] - centre)
    };
    match nth_distance((count - 1) / 2).midpoint(nth_distance(count / 2)) {
        0.0 => (
            centre,
            MEAN_TO_SIGMA * sorted.iter().map(|value| (value - centre).abs()).sum::<f64>() / count as f64,
        ),
        distance => (centre, MEDIAN_TO_SIGMA * distance),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_distance_is_that_of_a_plain_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 2..200 {
            let mut values: Vec<_> = (0..count).map(|_| random.f64().powi(3)).collect();
            values.sort_by(f64::total_cmp);
            let mut distances: Vec<_> = values.iter().map(|value| (value - median(&values)).abs()).collect();
            distances.sort_by(f64::total_cmp);
            assert!((robust(&values).1 - MEDIAN_TO_SIGMA * median(&distances)).abs() < 1e-12, "{count}");
        }
    }

    #[test]
    #[ignore = "needs ../shared/data: tests/run unit"]
    fn rosners_real_data_has_three_outliers_and_his_tables_values() {
        let [points, table] = ["rosner54.txt", "expected.csv"].map(|name| {
            let file = format!("{}/../../../shared/data/rosner-gesd/{name}", env!("CARGO_MANIFEST_DIR"));
            std::fs::read_to_string(&file).expect(&file)
        });
        let values: Vec<f64> = points.lines().map(|line| line.parse().unwrap()).collect();
        let classical = |values: &[f64]| {
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            (
                mean,
                (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
                    .sqrt(),
            )
        };
        let test = Test { most: 10, alpha: 0.05, direction: Direction::Both, measure: classical, noise: 0.0 };
        assert_eq!(
            test.outliers(&values).iter().map(|one| values[one.place]).collect::<Vec<_>>(),
            [6.01, 5.42, 5.34]
        );
        let removals = test.removals(&values);
        for (nth, row) in table.lines().skip(1).enumerate() {
            let row: Vec<f64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
            assert!(
                (removals[nth].statistic - row[1]).abs() < 1e-5
                    && (removals[nth].critical - row[2]).abs() < 1e-5,
                "{row:?}"
            );
        }
    }
}
