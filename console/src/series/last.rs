//! Each key's last value, however long ago that was.

use std::collections::BTreeMap;

use swale_events::{Summary, Timestamp};
use swale_log::Series;

use super::source::{Query, Source, Unreadable, key_of_series};
use crate::key::Key;

/// For the key of each of `drawn`, which are read up to `to`. It is a summary of several values only if the source has
/// nothing finer. Blocks.
pub(crate) fn last_values(
    source: &dyn Source,
    drawn: &[&Series],
    to: Timestamp,
) -> Result<BTreeMap<Key, Summary>, Unreadable> {
    let mut last = BTreeMap::new();
    let mut empty = BTreeMap::new();
    for series in drawn {
        if let Some(step) = series.summaries.last() {
            last.insert(key_of_series(series), *step);
        } else {
            empty.insert(key_of_series(series), Timestamp(0));
        }
    }
    // One step over all of history reads only the coarsest summaries. It says when the last value was.
    last.extend(last_steps(source, &empty, to, to.0.max(1))?);

    let summed_up = last.iter().filter(|(_, step)| step.count > 1);
    let times = BTreeMap::from_iter(summed_up.map(|(key, step)| (key.clone(), step.time)));
    if let Some(&newest) = times.values().max() {
        last.extend(last_steps(source, &times, newest + 1, 1)?);
    }
    Ok(last)
}

/// The last step of each key in `starts`.
fn last_steps(
    source: &dyn Source,
    starts: &BTreeMap<Key, Timestamp>,
    to: Timestamp,
    step: i64,
) -> Result<Vec<(Key, Summary)>, Unreadable> {
    let mut found = Vec::new();
    if let Some(&from) = starts.values().min() {
        let start_of = |key: &Key| starts.get(key).copied();
        let query = Query { from, to, step, start_of: &start_of, max_series: starts.len() };
        source.read(&query, &mut |series| {
            found.extend(series.summaries.last().map(|step| (key_of_series(&series), *step)));
        })?;
    }
    Ok(found)
}
