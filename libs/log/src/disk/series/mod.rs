//! Each key's values by time, with a summary of each hour and day, so that a chart reads little whatever its range.

mod encoding;
mod fresh;
mod hour;
mod last_events;
mod line;
pub(super) mod pruning;
mod query;
mod stored;
#[cfg(test)]
mod tests;

use rusqlite::Connection;
use swale_events::Name;

use self::fresh::{Fresh, Origin};
use self::stored::Stored;
use super::DiskError;
use super::contents::Topic;

pub(super) const HOUR: i64 = 3_600_000;
pub(super) const DAY: i64 = 24 * HOUR;

fn start_of(time: i64, width: i64) -> i64 {
    time - time.rem_euclid(width)
}

/// What the series of one computation's results are stored under. A Formula keeps its topic through edits, so only the
/// first of a topic's `writers` goes by that alone.
fn subject_of(topic: &str, writers: &[Name], microservice_id: &str) -> Name {
    if writers.iter().skip(1).any(|writer| writer == microservice_id) {
        format!("{topic} {microservice_id}").into()
    } else {
        topic.into()
    }
}

/// Adds the values in a topic's tail. `checkpoint` is about the site's uptime, and greater than any before it.
pub(super) fn write(
    connection: &Connection,
    name: &str,
    topic: &Topic,
    checkpoint: i64,
) -> Result<(), DiskError> {
    // The series are looked up in the order of their index, and written in the order of their rows. In any other order,
    // thousands of series would each read and write the same pages again.
    let origin = Origin { topic: name, content: topic.content, writers: &topic.writers };
    let mut all = Vec::from_iter(Fresh::of(origin, topic.tail.records(), |_| true));
    all.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    let mut found = Vec::with_capacity(all.len());
    for (key, fresh) in &all {
        found.push((Stored::find(connection, key)?, key, fresh));
    }
    found.sort_by_key(|(stored, ..)| stored.id);
    found.into_iter().try_for_each(|(stored, key, fresh)| stored.write(key, fresh, checkpoint))
}
