//! Each key's values by time, with a summary of each hour and day, so that a chart reads little whatever its range.

mod encoding;
mod fresh;
pub(super) mod pruning;
mod query;
mod stored;

use rusqlite::{Connection, params};

use self::encoding::{encode_points, encode_summary};
use self::fresh::Fresh;
use self::stored::Stored;
use super::DiskError;
use super::contents::Topic;

pub(super) const HOUR: i64 = 3_600_000;
pub(super) const DAY: i64 = 24 * HOUR;

fn start_of(time: i64, width: i64) -> i64 {
    time - time.rem_euclid(width)
}

/// Adds the values in a topic's tail.
pub(super) fn write(
    connection: &Connection,
    name: &str,
    topic: &Topic,
    checkpoint: i64,
) -> Result<(), DiskError> {
    // The series are looked up in the order of their index, and written in the order of their rows. In any other order,
    // thousands of series would each read and write the same pages again.
    let mut all = Vec::from_iter(Fresh::of(name, topic.content, topic.tail.records(), |_| true));
    all.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    let mut found = Vec::with_capacity(all.len());
    for (key, fresh) in &all {
        found.push((Stored::find(connection, key)?, key, fresh));
    }
    found.sort_by_key(|(stored, ..)| stored.id);

    let mut insert_points = connection.prepare_cached("INSERT INTO points VALUES (?, ?, ?, ?)")?;
    let mut upsert_summary = connection.prepare_cached(
        "INSERT INTO summaries VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET data = ?4",
    )?;
    for (stored, key, fresh) in found {
        let summaries = stored.summaries_with(fresh)?;
        let id = stored.write_row(key, fresh)?;
        for (start, points) in &fresh.hours {
            insert_points.execute(params![id, start, checkpoint, encode_points(points)])?;
        }
        for ((width, start), summary) in summaries {
            upsert_summary.execute(params![id, width / HOUR, start, encode_summary(&summary)])?;
        }
    }
    Ok(())
}
