//! A folder as of its last synced write, before a site starts on it, or for an export.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use swale_events::{Timestamp, topics};

use super::database::{self, checked, with_checksum};
use super::space::NO_QUOTA;
use super::{Content, Contents, DiskError, JournalEntry, blocks, journal};
use crate::{Visit, VisitState};

pub struct Store {
    pub(super) connection: Connection,
    pub(super) folder: PathBuf,
    /// Empty until it is [loaded](Self::load).
    pub contents: Contents,
    /// The most bytes that the folder may take, even if that costs what waits for a Sink.
    pub quota: u64,
    /// Keeps other processes from writing the folder. None for a snapshot.
    pub(super) lock: Option<File>,
}

impl Store {
    /// Takes the folder for this process, or starts a site in it.
    pub fn open(folder: &Path) -> Result<Self, DiskError> {
        let (connection, lock) = database::open_for_writing(folder)?;
        Ok(Self::new(connection, folder, Some(lock)))
    }

    /// A view of a folder as of one write, whether or not its site is running. It can write nothing to the disk.
    /// While it lasts the site's write-ahead log only grows, so don't wait with it; [`scan`](Self::scan) may.
    pub fn snapshot(folder: &Path) -> Result<Self, DiskError> {
        let connection = database::open_for_reading(folder)?;
        connection.execute_batch("BEGIN")?;
        Ok(Self::new(connection, folder, None))
    }

    fn new(connection: Connection, folder: &Path, lock: Option<File>) -> Self {
        Self { connection, folder: folder.into(), contents: Contents::default(), quota: NO_QUOTA, lock }
    }

    /// Reads the last checkpoint and the journal. A journal of format 1 lacks the stages' outputs, so it is given back,
    /// for the caller to [`apply`](Contents::apply) while it computes those.
    pub fn load(&mut self) -> Result<Option<Vec<JournalEntry>>, DiskError> {
        self.contents.catalogue = self.document("log")?;
        for (topic, content) in [
            (topics::MEASUREMENTS, Content::Measurements),
            (topics::NOTICES, Content::Notices),
            (topics::ALERTS, Content::Alerts),
            (topics::HEALTH_ALERTS, Content::Alerts),
            (topics::ACKNOWLEDGEMENTS, Content::Alerts),
        ] {
            self.contents.set_content(topic, content);
        }
        let journal = journal::read(&self.connection)?;
        if database::format_version(&self.connection)? == 1 {
            return Ok(Some(journal));
        }
        journal.iter().for_each(|entry| self.contents.apply(entry));
        Ok(None)
    }

    /// Whether the folder is a backup on which no site has run yet. A site turns the write-ahead log on, and `VACUUM INTO`
    /// leaves it off in a copy.
    pub fn is_backup(&self) -> Result<bool, DiskError> {
        let select =
            "SELECT journal_mode != 'wal' AND EXISTS (SELECT 1 FROM documents) FROM pragma_journal_mode";
        Ok(self.connection.query_row(select, [], |row| row.get(0))?)
    }

    /// The default, if there is none of this name.
    pub fn document<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, DiskError> {
        match self.contents.documents.get(name) {
            Some(json) => serde_json::from_slice(json).map_err(DiskError::damaged),
            None => read_document(&self.connection, name),
        }
    }

    /// Hands `visit` each entry of a group's state.
    pub fn read_state(&self, group: &str, visit: &mut VisitState<'_>) -> Result<(), DiskError> {
        read_state(&self.connection, group, self.contents.state_changes(group), visit)
    }

    pub fn state_entry(&self, group: &str, key: &[u8]) -> Result<Option<Vec<u8>>, DiskError> {
        let mut found = None;
        self.read_state(group, &mut |other, value| {
            if other == key {
                found = value.map(Vec::from);
            }
        })?;
        Ok(found)
    }

    /// The offset of the first record that was received at `time` or later, or else the end.
    pub fn offset_at(&self, topic: &str, time: Timestamp) -> Result<i64, DiskError> {
        let stored = blocks::offset_at(&self.connection, topic, time)?;
        Ok(stored.unwrap_or_else(|| self.contents.tail(topic).map_or(0, |tail| tail.offset_at(time))))
    }

    /// Hands `visit` the records from `offset` on, but for those that are gone.
    pub fn read(&self, topic: &str, mut offset: i64, visit: &mut Visit<'_>) -> Result<(), DiskError> {
        let Some(tail) = self.contents.tail(topic) else { return Ok(()) };
        while offset < tail.offsets().end {
            let is_stored = offset < tail.offsets().start;
            let stored = if is_stored { blocks::read_from(&self.connection, topic, offset)? } else { None };
            let batch = stored.as_ref().unwrap_or(tail);
            let offsets = offset.max(batch.offsets().start)..batch.offsets().end;
            if offsets.filter_map(|offset| batch.get(offset)).try_for_each(&mut *visit).is_break() {
                break;
            }
            offset = batch.offsets().end;
        }
        Ok(())
    }
}

/// Hands `visit` a group's stored entries with its `changes`. A row that is damaged has an empty value, which no stage
/// takes for its own.
pub(super) fn read_state(
    connection: &Connection,
    group: &str,
    (changes, is_forgotten): (HashMap<Vec<u8>, Option<Vec<u8>>>, bool),
    visit: &mut VisitState<'_>,
) -> Result<(), DiskError> {
    let mut select = connection.prepare_cached("SELECT key, data FROM state WHERE owner = ?")?;
    let mut rows = select.query([group])?;
    while !is_forgotten && let Some(row) = rows.next()? {
        let key: Vec<u8> = row.get(0)?;
        if !changes.contains_key(&key) {
            visit(&key, Some(checked(row, 1).unwrap_or_default()));
        }
    }
    changes.iter().filter(|(_, value)| value.is_some()).for_each(|(key, value)| visit(key, value.as_deref()));
    Ok(())
}

pub(super) fn write_state(connection: &Connection, contents: &Contents) -> Result<(), DiskError> {
    for group in &contents.forgotten {
        connection.execute("DELETE FROM state WHERE owner = ?", [group])?;
    }
    let mut upsert = connection
        .prepare_cached("INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET data = ?3")?;
    let mut delete = connection.prepare_cached("DELETE FROM state WHERE owner = ? AND key = ?")?;
    for (group, entries) in &contents.journaled_state {
        // In the order of the table, so that each page is visited once.
        let mut entries = Vec::from_iter(entries);
        entries.sort_unstable();
        for (key, value) in entries {
            match value {
                Some(value) => upsert.execute(params![group, key, with_checksum(value.clone())])?,
                None => delete.execute(params![group, key])?,
            };
        }
    }
    Ok(())
}

pub(super) fn read_document<T: DeserializeOwned + Default>(
    connection: &Connection,
    name: &str,
) -> Result<T, DiskError> {
    let mut select = connection.prepare_cached("SELECT data FROM documents WHERE name = ?")?;
    let mut rows = select.query([name])?;
    rows.next()?
        .map_or(Ok(T::default()), |row| serde_json::from_slice(checked(row, 0)?).map_err(DiskError::damaged))
}

pub(super) fn write_document(connection: &Connection, name: &str, json: Vec<u8>) -> Result<(), DiskError> {
    let upsert = "INSERT INTO documents VALUES (?1, ?2) ON CONFLICT DO UPDATE SET data = ?2";
    connection.prepare_cached(upsert)?.execute(params![name, with_checksum(json)])?;
    Ok(())
}
