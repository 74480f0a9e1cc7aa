use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// One or more values of a series, summed up: a point of a chart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The time of the last value.
    pub time: Timestamp,
    pub count: u32,
    /// The mean of the values.
    #[serde(rename = "value")]
    pub mean: f64,
    pub min: f64,
    pub max: f64,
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
        Self { time, count: 1, mean: value, min: value, max: value, lower, upper }
    }

    pub fn bounds(&self) -> Option<(f64, f64)> {
        self.lower.zip(self.upper)
    }

    pub fn merge(self, other: Self) -> Self {
        // Weighing each mean by its share can't overflow, as a sum of the values could.
        let share = f64::from(other.count) / (f64::from(self.count) + f64::from(other.count));
        Self {
            time: self.time.max(other.time),
            count: self.count.saturating_add(other.count),
            mean: self.mean * (1.0 - share) + other.mean * share,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            lower: self.lower.into_iter().chain(other.lower).reduce(f64::min),
            upper: self.upper.into_iter().chain(other.upper).reduce(f64::max),
        }
    }
}
