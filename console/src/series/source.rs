//! The interface to wherever series are kept.

use swale_events::Timestamp;
use swale_log::Series;

use crate::key::Key;

/// The series of one subject, which is a quantity's good readings or a resource's results.
pub(crate) trait Source {
    /// Hands `each` the first series that the query wants, and says how many it wants in all. Blocks.
    fn read(&self, query: &Query<'_>, each: &mut dyn FnMut(Series)) -> Result<usize, Unreadable>;
}

#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub(crate) from: Timestamp,
    /// The first time that is left out.
    pub(crate) to: Timestamp,
    /// In milliseconds, counted from the epoch.
    pub(crate) step: i64,
    /// Where a key's series starts, at `from` or later. None leaves the key out.
    pub(crate) start_of: &'a dyn Fn(&Key) -> Option<Timestamp>,
    pub(crate) max_series: usize,
}

/// What to tell the person who looks at the chart. The source has logged the cause.
#[derive(Debug)]
pub(crate) struct Unreadable(pub(crate) String);

/// The number of the step of `width` milliseconds that holds `time`.
pub(crate) fn step_of(time: Timestamp, width: i64) -> i64 {
    time.0.div_euclid(width)
}

pub(crate) fn key_of_series(series: &Series) -> Key {
    (series.group.clone(), series.node.clone())
}

/// The least and the greatest value of a series.
pub(crate) fn extremes(series: &Series) -> Option<(f64, f64)> {
    let min = series.summaries.iter().map(|summary| summary.min).reduce(f64::min)?;
    let max = series.summaries.iter().map(|summary| summary.max).reduce(f64::max)?;
    Some((min, max))
}
