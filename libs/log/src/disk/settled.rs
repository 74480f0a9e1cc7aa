//! Handing out a snapshot's records without the values that corrections have replaced, and without repeated readings.
//!
//! A first pass notes each *contested* moment of a series: one that has a correction, or a reading that came out of order.
//! A second hands the records out. The notes go to a temporary database, which keeps only a small cache in memory.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use rusqlite::{Connection, OptionalExtension, params};
use serde::Deserialize;
use serde::de::IgnoredAny;
use swale_events::{Effect, Name, Quality, Timestamp, Window};

use super::{DiskError, Store};

/// `first` is the offset from which a moment's records stand, and `seen` has the values that were handed out for it.
const TABLES: &str = "PRAGMA journal_mode = OFF; BEGIN;
    CREATE TABLE contested (series, timestamp, first, round, PRIMARY KEY (series, timestamp)) WITHOUT ROWID;
    CREATE TABLE seen (series, timestamp, value, PRIMARY KEY (series, timestamp, value)) WITHOUT ROWID;";

/// A reading or a result.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Value {
    source: Option<Name>,
    microservice_id: Option<Name>,
    name: Name,
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    value: f64,
    timestamp: Timestamp,
    received_at: Timestamp,
    window: Option<Window>,
    revision: Option<u32>,
    #[serde(default)]
    quality: Quality,
    /// Only an alert has one.
    severity: Option<IgnoredAny>,
}

/// A topic, a source or a quantity, a group and a node.
type SeriesKey = (Name, Name, Option<Name>, Option<Name>);

struct Series {
    number: i64,
    newest: Timestamp,
    /// It holds all of the series' contested moments.
    contested: Option<RangeInclusive<Timestamp>>,
}

struct Notes {
    database: Connection,
    series: HashMap<SeriesKey, Series>,
}

impl Value {
    fn read(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|value: &Self| value.severity.is_none())
    }

    fn key(&self, topic: &str) -> SeriesKey {
        let subject = self.source.as_ref().unwrap_or(&self.name);
        (topic.into(), subject.clone(), self.node_group_id.clone(), self.node_id.clone())
    }

    fn effect(&self) -> Option<Effect> {
        Effect::of(self.timestamp, self.received_at, self.window, self.revision, self.quality)
    }

    fn may_be_a_repeat(&self) -> bool {
        self.source.is_none() && self.revision.is_none() && self.timestamp != self.received_at
    }
}

impl Notes {
    fn new() -> rusqlite::Result<Self> {
        // SQLite deletes a database without a name when it is closed.
        let database = Connection::open("")?;
        database.execute_batch(TABLES)?;
        Ok(Self { database, series: HashMap::new() })
    }

    fn add(&mut self, topic: &str, offset: i64, value: &Value) -> rusqlite::Result<()> {
        let (number, time) = (self.series.len() as i64, value.timestamp);
        let new = Series { number, newest: Timestamp::MIN, contested: None };
        let series = self.series.entry(value.key(topic)).or_insert(new);
        let is_out_of_order = time <= series.newest;
        series.newest = series.newest.max(time);
        if let Some(revision @ 1..) = value.revision {
            // Corrected readings with one revision stand side by side. Revisions count anew after an edit.
            let round = format!("{revision} {}", value.microservice_id.as_deref().unwrap_or_default());
            let upsert = "INSERT INTO contested VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT DO UPDATE SET first = ?3, round = ?4 WHERE round != ?4";
            self.database.prepare_cached(upsert)?.execute(params![series.number, time.0, offset, round])?;
        } else if is_out_of_order && value.may_be_a_repeat() {
            let insert = "INSERT OR IGNORE INTO contested VALUES (?, ?, 0, '')";
            self.database.prepare_cached(insert)?.execute([series.number, time.0])?;
        } else {
            return Ok(());
        }
        let (from, to) = series.contested.take().map_or((time, time), RangeInclusive::into_inner);
        series.contested = Some(from.min(time)..=to.max(time));
        Ok(())
    }

    /// Ask it once for each record, in their order.
    fn stands(&self, topic: &str, offset: i64, value: &Value) -> rusqlite::Result<bool> {
        let time = value.timestamp;
        let is_contested =
            |series: &&Series| series.contested.as_ref().is_some_and(|times| times.contains(&time));
        let Some(series) = self.series.get(&value.key(topic)).filter(is_contested) else { return Ok(true) };
        let mut select =
            self.database.prepare_cached("SELECT first FROM contested WHERE series = ? AND timestamp = ?")?;
        let Some(first) = select.query_row([series.number, time.0], |row| row.get::<_, i64>(0)).optional()?
        else {
            return Ok(true);
        };
        if offset < first {
            return Ok(false);
        }
        if value.source.is_some() {
            return Ok(!value.effect().is_some_and(Effect::is_withdrawal));
        }
        let mut insert = self.database.prepare_cached("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)")?;
        let is_new = insert.execute(params![series.number, time.0, value.value])? > 0;
        Ok(is_new || !value.may_be_a_repeat())
    }
}

impl Store {
    /// As [`scan`](Self::scan), with only the settled revision of each reading and result, and no result that is withdrawn.
    pub fn scan_settled<E: From<DiskError>>(
        self,
        topics: &[String],
        times: &Range<Timestamp>,
        mut take: impl FnMut(&str, Timestamp, &[u8]) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        let failed = |error: rusqlite::Error| {
            DiskError::Unavailable(format!(
                "can't write a temporary file ({error}); set TMPDIR to a folder with room"
            ))
        };
        let mut notes = Notes::new().map_err(failed)?;
        self.scan_with_offsets(topics, times, |topic, offset, _, json| {
            Value::read(json).map_or(Ok(()), |value| notes.add(topic, offset, &value).map_err(failed))
        })?;
        self.scan_with_offsets(topics, times, |topic, offset, time, json| {
            let stands = Value::read(json).map_or(Ok(true), |value| notes.stands(topic, offset, &value));
            if stands.map_err(failed)? { take(topic, time, json) } else { Ok(()) }
        })
    }
}
