use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// One or more values of a series, summed up: a point of a chart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The time of the first value. If an earlier release stored only their summary, the start of its hour or day.
    pub first: Timestamp,
    /// The time of the last value.
    pub time: Timestamp,
    pub count: u32,
    /// The mean of the values.
    #[serde(rename = "value")]
    pub mean: f64,
    pub min: f64,
    pub max: f64,
    /// The time of the first value that was `min`. A summary that an earlier release stored lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_at: Option<Timestamp>,
    /// The same for `max`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_at: Option<Timestamp>,
    /// The lowest of the results' lower error bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lower: Option<f64>,
    /// The highest of the results' upper error bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upper: Option<f64>,
}

impl Summary {
    /// The summary of one value. `bounds` are its lower and its upper error bound.
    pub fn of(time: Timestamp, value: f64, bounds: Option<(f64, f64)>) -> Self {
        let (lower, upper) = bounds.unzip();
        Self {
            first: time,
            time,
            count: 1,
            mean: value,
            min: value,
            max: value,
            min_at: Some(time),
            max_at: Some(time),
            lower,
            upper,
        }
    }

    pub fn bounds(&self) -> Option<(f64, f64)> {
        self.lower.zip(self.upper)
    }

    pub fn merge(self, other: Self) -> Self {
        // Weighing each mean by its share can't overflow, as a sum of the values could.
        let share = f64::from(other.count) / (f64::from(self.count) + f64::from(other.count));
        let mean = self.mean * (1.0 - share) + other.mean * share;
        let lowest = if (other.min, other.min_at) < (self.min, self.min_at) { other } else { self };
        let highest = if (-other.max, other.max_at) < (-self.max, self.max_at) { other } else { self };
        Self {
            first: self.first.min(other.first),
            time: self.time.max(other.time),
            count: self.count.saturating_add(other.count),
            // Rounding must not make the mean of equal values differ from them.
            mean: mean.max(lowest.min).min(highest.max),
            min: lowest.min,
            max: highest.max,
            min_at: lowest.min_at,
            max_at: highest.max_at,
            lower: self.lower.into_iter().chain(other.lower).reduce(f64::min),
            upper: self.upper.into_iter().chain(other.upper).reduce(f64::max),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(values: impl Iterator<Item = (i64, f64)>) -> Summary {
        values.map(|(time, value)| Summary::of(Timestamp(time), value, None)).reduce(Summary::merge).unwrap()
    }

    #[test]
    fn each_extreme_has_the_first_time_that_it_was_reached_in_any_order_of_merging() {
        let values = [(1, 5.0), (2, 9.0), (3, 1.0), (4, 9.0), (5, 1.0), (6, 5.0)];
        for all in [merged(values.into_iter()), merged(values.into_iter().rev())] {
            assert_eq!((all.first, all.time), (Timestamp(1), Timestamp(6)));
            assert_eq!((all.max_at, all.min_at), (Some(Timestamp(2)), Some(Timestamp(3))));
        }
    }

    #[test]
    fn the_mean_of_equal_values_is_that_value() {
        for count in 1..50 {
            assert_eq!(merged((0..count).map(|time| (time, 123_493_434.1))).mean, 123_493_434.1);
        }
    }
}
