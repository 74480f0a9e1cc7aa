//! Finds the values from before a rerun's span that still count in it, such as a Schedule's last change.
//!
//! They may be months old. So only their own input is searched, and the rerun gets none of the values in between.

use std::collections::BTreeMap;
use std::io;

use swale_events::{Measurement, Timestamp, Window};

use super::archive::{Chunks, Direction, Reader, Source};
use super::kind::Recalled;
use super::run::Run;
use super::values::{Inputs, served_by, serves_any};
use crate::key::Key;

/// A key for which values are still to be found.
struct Search<'a> {
    key: &'a Key,
    before: Timestamp,
    left: usize,
}

/// Call it before the reruns are fed.
pub(super) fn recall(
    runs: &mut BTreeMap<Key, Run>,
    inputs: Inputs<'_>,
    reader: &mut Reader<'_>,
) -> io::Result<()> {
    let mut found = BTreeMap::<Key, Vec<(usize, Measurement)>>::new();
    for Recalled { variable, input, count } in inputs.kind.recalled() {
        let mut searches = BTreeMap::new();
        for (key, run) in runs.iter().filter(|(_, run)| !run.scope.fed.is_empty()) {
            searches.insert(key.clone(), Search { key, before: run.scope.fed.start, left: count });
        }
        let end = searches.values().map(|search| search.before).max().unwrap_or_default();
        let sources = (input..inputs.partitions).step_by(inputs.count).map(Source::Input).collect();
        let mut chunks = Chunks::outward(sources, Window { start: Timestamp(0), end }, Direction::Back);
        while !searches.is_empty()
            && let Some(mut values) =
                inputs.read(&mut chunks, reader, |owner| serves_any(&searches, owner))?
        {
            values.sort_by_key(|value| value.placed.time);
            for value in values.iter().rev().filter(|value| !value.is_repeat) {
                for search in served_by(&mut searches, &value.placed.owner) {
                    if search.left > 0
                        && value.placed.time < search.before
                        && inputs.kind.counts_for(variable, search.key, input, &value.measurement)
                    {
                        search.left -= 1;
                        found
                            .entry(search.key.clone())
                            .or_default()
                            .push((input, (*value.measurement).clone()));
                    }
                }
            }
            searches.retain(|_, search| search.left > 0);
        }
    }
    for (key, run) in runs {
        let mut values = found.remove(key).unwrap_or_default();
        values.sort_by_key(|(_, value)| value.timestamp);
        values.into_iter().for_each(|(input, value)| run.rerun.recall(input, value));
    }
    Ok(())
}
