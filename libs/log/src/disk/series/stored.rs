//! One series in the database, and what it comes to with a tail's values.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::{Connection, params};
use serde_bytes::ByteBuf;
use swale_events::Name;

use super::encoding::{decode_points, decode_summary};
use super::fresh::{Fresh, Key, Point};
use super::{DAY, HOUR, start_of};
use crate::disk::DiskError;
use crate::disk::database::{checked, decode, encode};
use crate::history::Summary;

/// By width and start.
pub(super) type Summaries = BTreeMap<(i64, i64), Summary>;

pub(super) struct Stored<'a> {
    connection: &'a Connection,
    /// None if no checkpoint has had a value of it.
    pub(super) id: Option<i64>,
    pub(super) unit: Option<Name>,
    pub(super) recent: Vec<ByteBuf>,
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

    /// Adds the series to its table, or brings its row up to date. Gives its ID.
    pub(super) fn write_row(&self, key: &Key, fresh: &Fresh<'_>) -> Result<i64, DiskError> {
        let recent = encode(&fresh.recent_after(&self.recent));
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

    /// The summaries of this `width` that start within `starts`, by their starts. `newer` ones replace the stored.
    pub(super) fn summaries(
        &self,
        width: i64,
        starts: Range<i64>,
        newer: &Summaries,
    ) -> Result<BTreeMap<i64, Summary>, DiskError> {
        let mut select = self.connection.prepare_cached(
            "SELECT start, data FROM summaries WHERE series = ? AND hours = ? AND start >= ? AND start < ?",
        )?;
        let rows = select
            .query_and_then(params![self.id, width / HOUR, starts.start, starts.end], |row| {
                Ok((row.get(0)?, decode_summary(checked(row, 1)?)?))
            })?;
        let newer = newer.range((width, starts.start)..(width, starts.end.max(starts.start)));
        rows.chain(newer.map(|((_, start), summary)| Ok((*start, *summary)))).collect()
    }

    /// The values of one hour in order of time, without those that were replaced.
    pub(super) fn points(&self, hour: i64, fresh: &Fresh<'_>) -> Result<Vec<Point>, DiskError> {
        let mut select = self
            .connection
            .prepare_cached("SELECT data FROM points WHERE series = ? AND start = ? ORDER BY checkpoint")?;
        let (mut rows, mut points) = (select.query(params![self.id, hour])?, Vec::<Point>::new());
        while let Some(row) = rows.next()? {
            points.extend(decode_points(checked(row, 0)?)?);
        }
        points.extend(fresh.hours.get(&hour).into_iter().flatten());
        points.sort_by_key(|point| point.millis);
        points.dedup_by(|later, earlier| {
            let replaces = later.replaces && later.millis == earlier.millis;
            *earlier = if replaces { *later } else { *earlier };
            replaces
        });
        Ok(points)
    }

    /// The summaries that `fresh` changes.
    pub(super) fn summaries_with(&self, fresh: &Fresh<'_>) -> Result<Summaries, DiskError> {
        let mut changed = Summaries::new();
        let hours: Vec<_> = fresh.hours.iter().collect();
        for hours in hours.chunk_by(|one, next| start_of(*one.0, DAY) == start_of(*next.0, DAY)) {
            let day = start_of(*hours[0].0, DAY);
            let mut of_day = self.summaries(HOUR, day..day + DAY, &Summaries::new())?;
            for &(&hour, points) in hours {
                let (mut summary, mut may_replace) = (of_day.get(&hour).copied(), false);
                for point in points {
                    let one = point.summary(hour);
                    may_replace |= point.replaces && summary.is_some_and(|before| one.time <= before.time);
                    summary = Some(summary.map_or(one, |before| before.merge(one)));
                }
                if may_replace {
                    summary = self
                        .points(hour, fresh)?
                        .iter()
                        .map(|point| point.summary(hour))
                        .reduce(Summary::merge);
                }
                of_day.extend(summary.map(|summary| (hour, summary)));
                changed.extend(summary.map(|summary| ((HOUR, hour), summary)));
            }
            changed.extend(of_day.into_values().reduce(Summary::merge).map(|summary| ((DAY, day), summary)));
        }
        Ok(changed)
    }
}
