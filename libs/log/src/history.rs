//! Charts from a log that keeps series.

use serde::{Deserialize, Serialize};
use swale_events::{Name, Timestamp};

use crate::LogError;

/// Every method blocks.
pub trait History: Send + Sync {
    /// Says how many keys are wanted and have a value from `from` on, and hands `each` the first of them.
    fn series(&self, query: &SeriesQuery<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, LogError>;

    /// The time of the oldest value.
    fn earliest(&self) -> Result<Option<Timestamp>, LogError>;

    /// The last two measurements of each node and quantity, as of the last checkpoint, if they are from `since` on.
    fn last_measurements(&self, since: Timestamp) -> Result<Vec<Vec<u8>>, LogError>;
}

/// A group and a node, as far as a grouping keeps them.
pub(crate) type SeriesKey = (Option<Name>, Option<Name>);

pub struct SeriesQuery<'a> {
    pub subject: Subject<'a>,
    /// Where a key's series starts, at `from` or later. None leaves the key out.
    pub start_of: &'a dyn Fn(&SeriesKey) -> Option<Timestamp>,
    pub from: Timestamp,
    pub to: Timestamp,
    /// In milliseconds, counted from the epoch.
    pub step: i64,
    pub max_series: usize,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// Its good readings.
    Quantity(&'a str),
    /// The microservice ID finds the notices of windows without a quorum.
    Results { topic: &'a str, microservice_id: &'a str },
}

/// One key's values, with at most one summary and one gap for each step.
#[derive(Debug, Default)]
pub struct Series {
    pub group: Option<Name>,
    pub node: Option<Name>,
    pub unit: Option<Name>,
    pub summaries: Vec<Summary>,
    /// The ends of windows without a quorum.
    pub gaps: Vec<Timestamp>,
}

/// Of one or more values. It is stored, in postcard, so any change is a new format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Of the last value.
    pub time: Timestamp,
    pub count: u32,
    pub mean: f64,
    pub min: f64,
    pub max: f64,
    /// The widest of the results' error bounds.
    pub bounds: Option<(f32, f32)>,
}

impl Summary {
    pub(crate) fn merge(self, other: Self) -> Self {
        let share = f64::from(other.count) / (f64::from(self.count) + f64::from(other.count));
        let widest = |one: (f32, f32), other: (f32, f32)| (one.0.min(other.0), one.1.max(other.1));
        Self {
            time: self.time.max(other.time),
            count: self.count.saturating_add(other.count),
            mean: self.mean * (1.0 - share) + other.mean * share,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            bounds: self.bounds.into_iter().chain(other.bounds).reduce(widest),
        }
    }
}
