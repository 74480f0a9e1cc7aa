//! One series in the database, and what it comes to with a tail's values.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::{Connection, ToSql, params};
use serde_bytes::ByteBuf;
use swale_events::{Effect, Name};

use super::encoding::{decode_points, decode_summary, encode_points, encode_summary};
use super::fresh::{Fresh, Key};
use super::hour::{Hour, Point};
use super::{DAY, HOUR, start_of};
use crate::disk::DiskError;
use crate::disk::database::{checked, decode, encode};
use crate::history::Summary;

/// In the column `checkpoint` of `points`, it marks the row that has the summary of an hour's deleted values.
const DELETED: i64 = 0;
/// An hour with more values is not searched for repeats, or a device whose clock stands still would have each
/// checkpoint read all that it has ever sent.
const MAX_SEARCHED: u32 = 100_000;

/// What a tail's values change in one series.
#[derive(Default)]
pub(super) struct Changes {
    /// By width and start. None where every value is withdrawn.
    summaries: BTreeMap<(i64, i64), Option<Summary>>,
    /// By their start, the hours that get values after theirs were deleted, each with the summary of those.
    reopened: BTreeMap<i64, Summary>,
    /// In order, the starts of the new hours with just one reading. Their summaries say all, so they need no points.
    lone: Vec<i64>,
}

/// What the database has of one day of a series.
struct StoredDay {
    /// The summaries of its hours, by their starts, and its own.
    hours: BTreeMap<i64, Summary>,
    whole: Option<Summary>,
    /// From the first of its hours that get values.
    has_points: bool,
}

pub(super) struct Stored<'a> {
    connection: &'a Connection,
    /// None if no checkpoint has had a value of it.
    pub(super) id: Option<i64>,
    pub(super) unit: Option<Name>,
    recent: Vec<ByteBuf>,
}

impl<'a> Stored<'a> {
    pub(super) fn find(connection: &'a Connection, key: &Key) -> Result<Self, DiskError> {
        let mut select = connection.prepare_cached(
            "SELECT id, unit, recent FROM series WHERE kind = ? AND subject = ? AND node_group = ? AND node = ?",
        )?;
        let mut rows = select.query(params![key.kind as u8, &*key.subject, &*key.group, &*key.node])?;
        let Some(row) = rows.next()? else {
            return Ok(Self { connection, id: None, unit: None, recent: Vec::new() });
        };
        let unit = row.get::<_, Option<String>>(1)?.map(Name::from);
        Ok(Self { connection, id: row.get(0)?, unit, recent: decode(row, 2)? })
    }

    /// Adds `fresh` to the series. `checkpoint` is greater than any before it.
    pub(super) fn write(&self, key: &Key, fresh: &Fresh<'_>, checkpoint: i64) -> Result<(), DiskError> {
        let changes = self.changes_by(fresh)?;
        let id = self.write_row(key, fresh)?;
        let run = |statement: &str, values: &[&dyn ToSql]| {
            self.connection.prepare_cached(statement)?.execute(values)
        };
        let insert_points = "INSERT INTO points VALUES (?, ?, ?, ?)";
        for (start, deleted) in &changes.reopened {
            run("DELETE FROM points WHERE series = ? AND start = ?", params![id, start])?;
            run(insert_points, params![id, start, DELETED, encode_summary(deleted)])?;
        }
        let mut insert = self.connection.prepare_cached(insert_points)?;
        for (start, points) in
            fresh.hours.iter().filter(|(start, _)| changes.lone.binary_search(start).is_err())
        {
            insert.execute(params![id, start, checkpoint, encode_points(points)])?;
        }
        let upsert = "INSERT INTO summaries VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET data = ?4";
        let mut upsert = self.connection.prepare_cached(upsert)?;
        for ((width, start), summary) in changes.summaries {
            match summary {
                Some(summary) => {
                    upsert.execute(params![id, width / HOUR, start, encode_summary(&summary)])?
                }
                None => run(
                    "DELETE FROM summaries WHERE series = ? AND hours = ? AND start = ?",
                    params![id, width / HOUR, start],
                )?,
            };
        }
        Ok(())
    }

    /// Adds the series to its table, or brings its row up to date. Gives its ID.
    fn write_row(&self, key: &Key, fresh: &Fresh<'_>) -> Result<i64, DiskError> {
        let recent = encode(&fresh.last_events.after(&self.recent));
        let unit = fresh.unit.as_deref();
        let (earliest, latest) = fresh.times;
        if let Some(id) = self.id {
            let mut update = self.connection.prepare_cached(
                "UPDATE series SET unit = coalesce(?, unit), earliest = min(earliest, ?), latest = max(latest, ?), recent = ?
                 WHERE id = ?",
            )?;
            update.execute(params![unit, earliest, latest, recent, id])?;
            return Ok(id);
        }
        let Key { kind, subject, group, node } = key;
        let mut insert =
            self.connection.prepare_cached("INSERT INTO series VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        Ok(insert.insert(params![
            *kind as u8,
            &**subject,
            &**group,
            &**node,
            unit,
            earliest,
            latest,
            recent
        ])?)
    }

    /// The summaries of this `width` that start within `starts`, by their starts, as they are after `changes`.
    pub(super) fn summaries(
        &self,
        width: i64,
        starts: Range<i64>,
        changes: &Changes,
    ) -> Result<BTreeMap<i64, Summary>, DiskError> {
        let mut select = self.connection.prepare_cached(
            "SELECT start, data FROM summaries WHERE series = ? AND hours = ? AND start >= ? AND start < ?",
        )?;
        let mut summaries = BTreeMap::new();
        let mut rows = select.query(params![self.id, width / HOUR, starts.start, starts.end])?;
        while let Some(row) = rows.next()? {
            let start = row.get(0)?;
            summaries.insert(start, decode_summary(checked(row, 1)?, start)?);
        }
        let changed = changes.summaries.range((width, starts.start)..(width, starts.end.max(starts.start)));
        for (&(_, start), summary) in changed {
            set(&mut summaries, start, *summary);
        }
        Ok(summaries)
    }

    /// The values of one hour, stored and `fresh`, in order of time. `summary` is the hour's, as it is after `changes`.
    pub(super) fn values(
        &self,
        start: i64,
        summary: Summary,
        fresh: &Fresh<'_>,
        changes: &Changes,
    ) -> Result<Vec<Summary>, DiskError> {
        let stored = match changes.reopened.get(&start) {
            Some(deleted) => Hour::new(start, Some(*deleted), Vec::new()),
            None => self.hour(start)?,
        };
        let values = stored.with(fresh.hours.get(&start).map_or(&[], Vec::as_slice)).values();
        let count: u64 = values.iter().map(|value| u64::from(value.count)).sum();
        Ok(if count < u64::from(summary.count) { vec![summary] } else { values })
    }

    fn hour(&self, start: i64) -> Result<Hour, DiskError> {
        let mut select = self.connection.prepare_cached(
            "SELECT checkpoint, data FROM points WHERE series = ? AND start = ? ORDER BY checkpoint",
        )?;
        let mut rows = select.query(params![self.id, start])?;
        let mut deleted = None;
        let mut points = Vec::new();
        while let Some(row) = rows.next()? {
            match row.get(0)? {
                DELETED => deleted = Some(decode_summary(checked(row, 1)?, start)?),
                _ => points.extend(decode_points(checked(row, 1)?)?),
            }
        }
        Ok(Hour::new(start, deleted, points))
    }

    fn has_points(&self, starts: Range<i64>) -> Result<bool, DiskError> {
        let select = "SELECT 1 FROM points WHERE series = ? AND start >= ? AND start < ?";
        Ok(self.connection.prepare_cached(select)?.exists(params![self.id, starts.start, starts.end])?)
    }

    pub(super) fn changes_by(&self, fresh: &Fresh<'_>) -> Result<Changes, DiskError> {
        let mut changes = Changes::default();
        let hours = Vec::from_iter(fresh.hours.iter().map(|(start, points)| (*start, &points[..])));
        // An import brings many days in a row, which are looked up together.
        for run in hours.chunk_by(|one, next| next.0 - one.0 <= DAY) {
            let (first, last) = (run[0].0, run[run.len() - 1].0);
            let span = start_of(first, DAY)..start_of(last, DAY) + DAY;
            let mut stored_hours = self.summaries(HOUR, span.clone(), &Changes::default())?;
            let stored_days = self.summaries(DAY, span.clone(), &Changes::default())?;
            let has_points = self.has_points(first..span.end)?;
            for hours in run.chunk_by(|one, next| start_of(one.0, DAY) == start_of(next.0, DAY)) {
                let day = start_of(hours[0].0, DAY);
                let later = stored_hours.split_off(&(day + DAY));
                let before = StoredDay {
                    hours: std::mem::replace(&mut stored_hours, later),
                    whole: stored_days.get(&day).copied(),
                    has_points: has_points && self.has_points(hours[0].0..day + DAY)?,
                };
                self.change_day(before, hours, &mut changes)?;
            }
        }
        Ok(changes)
    }

    /// `hours` are the starts and the new points of some hours of one day.
    fn change_day(
        &self,
        before: StoredDay,
        hours: &[(i64, &[Point])],
        changes: &mut Changes,
    ) -> Result<(), DiskError> {
        let StoredDay { hours: mut of_day, whole, has_points } = before;
        let count: u64 = of_day.values().map(|hour| u64::from(hour.count)).sum();
        // It has values that none of the summaries of its hours has any longer.
        let pruned_day = whole.filter(|whole| u64::from(whole.count) > count);
        for &(start, points) in hours {
            let summary = match (of_day.get(&start), points) {
                (None, [only @ Point { effect: Effect::AddsOnce, .. }]) if !has_points => {
                    changes.lone.push(start);
                    Some(only.summary(start))
                }
                (None, _) if !has_points => Hour::new(start, None, points.into()).summary(),
                (before, _) => self.hour_with(start, before.copied(), points, changes)?,
            };
            set(&mut of_day, start, summary);
            changes.summaries.insert((HOUR, start), summary);
        }
        let summary = of_day.into_values().reduce(Summary::merge);
        let is_corrected_to_its_end = |whole: &Summary| {
            let corrections = hours.iter().flat_map(|(_, points)| *points);
            corrections.filter(|point| point.effect.is_correction()).count() >= whole.count as usize
        };
        // The hours that are left must not pass for the whole day.
        let whole = pruned_day.filter(|whole| {
            summary.is_none_or(|summary| summary.count < whole.count) && !is_corrected_to_its_end(whole)
        });
        changes.summaries.insert((DAY, start_of(hours[0].0, DAY)), whole.or(summary));
        Ok(())
    }

    /// The summary of the hour from `start` once it has `points`, given the one `before`.
    fn hour_with(
        &self,
        start: i64,
        before: Option<Summary>,
        points: &[Point],
        changes: &mut Changes,
    ) -> Result<Option<Summary>, DiskError> {
        let Some(before) = before else { return Ok(self.hour(start)?.with(points).summary()) };
        let only_adds = |point: &Point| matches!(point.effect, Effect::Adds | Effect::AddsOnce);
        let follows_in_order = before.count > 1
            && points.first().is_some_and(|first| first.summary(start).time > before.time)
            && points.is_sorted_by(|one, next| one.millis < next.millis)
            && !points.iter().any(|point| point.effect.is_correction());
        if follows_in_order || before.count > MAX_SEARCHED && points.iter().all(only_adds) {
            return Ok(Some(points.iter().map(|point| point.summary(start)).fold(before, Summary::merge)));
        }
        let mut hour = self.hour(start)?;
        if hour.summary().is_none_or(|stored| stored.count < before.count) {
            changes.reopened.insert(start, before);
            hour = Hour::new(start, Some(before), Vec::new());
        }
        Ok(hour.with(points).summary())
    }
}

fn set(summaries: &mut BTreeMap<i64, Summary>, start: i64, summary: Option<Summary>) {
    match summary {
        Some(summary) => summaries.insert(start, summary),
        None => summaries.remove(&start),
    };
}
