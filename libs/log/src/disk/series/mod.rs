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
use super::database::encode;
use super::store::Topic;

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
    let mut upsert_series = connection.prepare_cached(
        "INSERT INTO series VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id) DO UPDATE
         SET unit = coalesce(?6, unit), earliest = min(earliest, ?7), latest = max(latest, ?8), recent = ?9",
    )?;
    let mut insert_points = connection.prepare_cached("INSERT INTO points VALUES (?, ?, ?, ?)")?;
    let mut upsert_summary = connection.prepare_cached(
        "INSERT INTO summaries VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET data = ?4",
    )?;
    for (key, fresh) in Fresh::of(name, topic.content, topic.tail.records(), |_| true) {
        let stored = Stored::find(connection, &key)?;
        let summaries = stored.summaries_with(&fresh)?;
        let recent = encode(&fresh.recent_after(&stored.recent));
        let (earliest, latest) = fresh.times;
        let row = params![
            stored.id,
            key.kind as u8,
            &*key.subject,
            &*key.group,
            &*key.node,
            fresh.unit.as_deref(),
            earliest,
            latest,
            recent
        ];
        upsert_series.execute(row)?;
        let id = stored.id.unwrap_or_else(|| connection.last_insert_rowid());
        for (start, points) in &fresh.hours {
            insert_points.execute(params![id, start, checkpoint, encode_points(points)])?;
        }
        for ((width, start), summary) in summaries {
            upsert_summary.execute(params![id, width / HOUR, start, encode_summary(&summary)])?;
        }
    }
    Ok(())
}
