//! Making room in a table that has passed its limit.

use foldhash::HashMap;
use swale_events::Timestamp;

/// The latest of the `count` earliest times.
pub(crate) fn cutoff(times: impl Iterator<Item = Timestamp>, count: usize) -> Timestamp {
    *Vec::from_iter(times).select_nth_unstable(count - 1).1
}

/// Past `limit` entries, forgets the oldest tenth. The search goes over them all, so it must be seldom.
pub(crate) fn keep_within<K, V>(table: &mut HashMap<K, V>, limit: usize, time_of: impl Fn(&V) -> Timestamp) {
    if table.len() > limit {
        let cut = cutoff(table.values().map(&time_of), limit / 10);
        table.extract_if(|_, value| time_of(value) <= cut).take(limit / 10).for_each(drop);
    }
}
