//! Charts from a log that keeps series.

use std::ops::Range;

pub(crate) use swale_events::Summary;
use swale_events::{Name, Timestamp};

use crate::LogError;

/// The series that a log keeps. Every method blocks.
pub trait History: Send + Sync {
    /// Says how many keys are wanted and have a value from `from` on, and hands `each` the first of them.
    fn series(&self, query: &SeriesQuery<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, LogError>;

    /// The time of the oldest value.
    fn earliest(&self) -> Result<Option<Timestamp>, LogError>;

    /// The last two measurements of each node and quantity, and the newest, as of the last checkpoint, if they are from `since` on.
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
    Results { resource: &'a str, topic: &'a str, microservice_id: &'a str },
    /// What the Controller that writes the topic went by.
    ControllerInput { topic: &'a str, input: swale_events::ControllerInput },
}

/// One key's values, with at most one summary and one gap for each step.
#[derive(Debug, Default)]
pub struct Series {
    pub group: Option<Name>,
    pub node: Option<Name>,
    pub unit: Option<Name>,
    pub summaries: Vec<Summary>,
    /// The ends of windows without a quorum, and the timestamps of results that were withdrawn.
    pub gaps: Vec<Timestamp>,
    /// The results from before an edit, where none has taken their place.
    pub former: Vec<Summary>,
    /// From a source that keeps only what is recent: before this time, values may be missing.
    pub complete_from: Option<Timestamp>,
}

impl Series {
    /// Takes those of an `older` computation's results that lie in a hole: a stretch of the chart's `times` in which it
    /// should have had a value or a gap. Call it for the latest computation first.
    pub fn fill_holes(&mut self, older: Vec<Summary>, times: &Range<Timestamp>, step: i64) {
        /// Between two results, a hole is over so many times their usual spacing.
        const HOLE: i64 = 4;
        let values = self.summaries.iter().chain(&self.former).map(|summary| summary.time);
        let mut taken = Vec::from_iter(values.chain(self.gaps.iter().copied()));
        taken.sort_unstable();
        let mut spacings = Vec::from_iter(taken.windows(2).map(|pair| pair[1] - pair[0]));
        spacings.sort_unstable();
        let spacing =
            spacings.get(spacings.len().saturating_sub(1) / 2).map_or(step, |usual| step.max(*usual));
        let is_in_hole = |summary: &Summary| {
            let step_of = |time: Timestamp| time.0.div_euclid(step);
            let next = taken.partition_point(|time| step_of(*time) < step_of(summary.time));
            match (taken[..next].last(), taken.get(next)) {
                (_, Some(after)) if step_of(*after) == step_of(summary.time) => false,
                (None, None) => true,
                (None, Some(first)) => *first - times.start >= spacing,
                (Some(before), after) => *after.unwrap_or(&times.end) - *before > HOLE * spacing,
            }
        };
        self.former.extend(older.into_iter().filter(is_in_hole));
        self.former.sort_by_key(|summary| summary.time);
    }
}
