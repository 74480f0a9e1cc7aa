//! Charts from a log that keeps series.

pub(crate) use swale_events::Summary;
use swale_events::{Name, Timestamp};

use crate::LogError;

/// The series that a log keeps. Every method blocks.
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
    /// From a source that keeps only what is recent: before this time, values may be missing.
    pub complete_from: Option<Timestamp>,
}
