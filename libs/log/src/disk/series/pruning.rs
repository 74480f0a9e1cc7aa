//! Deleting from the series for want of room.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rusqlite::Connection;

use super::DAY;
use crate::disk::DiskError;
use crate::disk::retention::Tier;

/// Which of the series that have lasted under a day count as hardly heard.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::disk) enum Suspects {
    /// Those that have been silent for longer than they lasted. So a new fleet that keeps reporting has none.
    Silent,
    All,
}

/// The IDs of the series that were hardly heard, the briefest first, and without the last `spared` of them.
///
/// A series that has lasted longer than a day counts if it has values of only some three hours.
pub(in crate::disk) fn hardly_heard(
    connection: &Connection,
    suspects: Suspects,
    now: i64,
    spared: usize,
) -> Result<Vec<i64>, DiskError> {
    if connection.query_row("SELECT count(*) FROM series", [], |row| row.get::<_, i64>(0))? <= spared as i64 {
        return Ok(Vec::new());
    }
    let mut select = connection.prepare_cached(
        "SELECT id FROM series WHERE CASE WHEN latest - earliest < ?2
             THEN ?3 OR latest - earliest <= max(?1 - latest, 0)
             ELSE (SELECT 1 FROM summaries WHERE series = id LIMIT 1 OFFSET 6) IS NULL END
         ORDER BY latest - earliest, id",
    )?;
    let mut ids: Vec<i64> = select
        .query_map((now, DAY, suspects == Suspects::All), |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    ids.truncate(ids.len().saturating_sub(spared));
    Ok(ids)
}

pub(in crate::disk) fn delete_series(connection: &Connection, id: i64) -> Result<(), DiskError> {
    for delete in [
        "DELETE FROM points WHERE series = ?",
        "DELETE FROM summaries WHERE series = ?",
        "DELETE FROM series WHERE id = ?",
    ] {
        connection.prepare_cached(delete)?.execute([id])?;
    }
    Ok(())
}

/// Deletes the readings of the hours that start `before` a time, unless they got one since the site's uptime was
/// `written_before`, as by an import. An hour goes whole, so that its summary can stand in for it.
pub(in crate::disk) fn expire_readings(
    connection: &Connection,
    before: i64,
    written_before: i64,
) -> Result<(), DiskError> {
    let delete = "DELETE FROM points AS old WHERE series IN (SELECT id FROM series WHERE kind = 0) AND start < ?
         AND NOT EXISTS (SELECT 1 FROM points WHERE series = old.series AND start = old.start AND checkpoint >= ?)";
    connection.execute(delete, [before, written_before])?;
    Ok(())
}

/// A tier's rows, oldest first. No index has that order, so finding them looks at each series.
pub(in crate::disk) struct OldestRows<'a> {
    connection: &'a Connection,
    tier: Tier,
    /// The start of each series' oldest row, and its ID.
    starts: BinaryHeap<Reverse<(i64, i64)>>,
}

/// The table and the condition that give a tier's rows of the series `id`.
fn rows_of(tier: Tier, id: &str) -> String {
    match tier {
        Tier::Raw | Tier::Results => format!("points WHERE series = {id}"),
        Tier::Alerts => format!("summaries WHERE series = {id} AND hours = 1"),
        Tier::DailySummaries => format!("summaries WHERE series = {id} AND hours = 24"),
    }
}

impl<'a> OldestRows<'a> {
    pub(in crate::disk) fn find(connection: &'a Connection, tier: Tier) -> Result<Self, DiskError> {
        let kinds = match tier {
            Tier::Raw => "kind = 0",
            Tier::Results => "kind > 0",
            Tier::Alerts | Tier::DailySummaries => "TRUE",
        };
        // Without the index the series come in the order of their IDs, as their rows lie.
        let mut select = connection.prepare_cached(&format!(
            "SELECT (SELECT min(start) FROM {}), id FROM series NOT INDEXED WHERE {kinds}",
            rows_of(tier, "id")
        ))?;
        let mut oldest = Self { connection, tier, starts: BinaryHeap::new() };
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            oldest.add(row.get(0)?, row.get(1)?);
        }
        Ok(oldest)
    }

    fn add(&mut self, start: Option<i64>, id: i64) {
        self.starts.extend(start.map(|start| Reverse((start, id))));
    }

    pub(in crate::disk) fn next_start(&self) -> Option<i64> {
        self.starts.peek().map(|Reverse((start, _))| *start)
    }

    /// Cuts some series whose oldest rows start `before` a time: one of a few, and of many so many that it frees a page.
    /// Gives how many, and the time before which their rows are gone, which is `limit` at the latest.
    pub(in crate::disk) fn cut_next(
        &mut self,
        before: i64,
        limit: i64,
        now: i64,
    ) -> Result<(usize, i64), DiskError> {
        let rows = rows_of(self.tier, "?1");
        let mut delete = self.connection.prepare_cached(&format!("DELETE FROM {rows} AND start < ?2"))?;
        let mut select = self.connection.prepare_cached(&format!("SELECT min(start) FROM {rows}"))?;
        let most = (self.starts.len() / 256).clamp(1, 128);
        let (mut count, mut gone_before) = (0, i64::MIN);
        while count < most
            && self.next_start().is_some_and(|start| start < before)
            && let Some(Reverse((start, id))) = self.starts.pop()
        {
            // The oldest thirty-second of the series, since single rows would change many pages and free none.
            let end = (start + ((now - start).abs() / 32).max(1_000)).min(limit);
            delete.execute([id, end])?;
            let next_start = select.query_row([id], |row| row.get(0))?;
            self.add(next_start, id);
            if self.tier == Tier::DailySummaries {
                self.shorten_series(id, end, next_start.is_none())?;
            }
            count += 1;
            gone_before = gone_before.max(end);
        }
        Ok((count, gone_before))
    }

    /// A series whose daily summaries are gone before `earliest` starts there, and one with no rows left goes.
    fn shorten_series(&self, id: i64, earliest: i64, has_no_days: bool) -> Result<(), DiskError> {
        let update = "UPDATE series SET earliest = ?2 WHERE id = ?1 AND earliest < ?2";
        self.connection.prepare_cached(update)?.execute([id, earliest])?;
        if has_no_days {
            let delete =
                "DELETE FROM series WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM summaries WHERE series = ?1)
                          AND NOT EXISTS (SELECT 1 FROM points WHERE series = ?1)";
            self.connection.prepare_cached(delete)?.execute([id])?;
        }
        Ok(())
    }
}
