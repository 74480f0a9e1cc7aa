//! What has happened since the last checkpoint, from which the stages can compute all the rest again.

use std::io::Write;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use swale_events::{Name, Timestamp};
use zstd::stream::write::{Decoder, Encoder};

use super::DiskError;
use super::database::{checked, with_checksum};
use super::store::{Offsets, StateChange};

/// Postcard names no variants or fields, so any change but a new last variant is a new format.
#[derive(Debug, Serialize, Deserialize)]
pub enum JournalEntry {
    /// The watermark of the gateway's topic has advanced to this.
    Watermark(Timestamp),
    /// Each record's topic, receive time and payload.
    Published(Vec<(Name, Timestamp, serde_bytes::ByteBuf)>),
    /// How far Sinks have delivered.
    Offsets(Offsets),
    /// What that has changed in their state.
    SinkState(Vec<StateChange>),
}

/// All rows are one compressed stream, so a reading like the last takes a few dozen bytes, and most commits write one page.
pub(super) struct Journal {
    stream: Encoder<'static, Vec<u8>>,
    /// The entries of the next row, encoded.
    unwritten: Vec<u8>,
    pub(super) rows: usize,
}

impl Journal {
    /// For a table that is empty.
    pub(super) fn new() -> Result<Self, DiskError> {
        let mut stream = Encoder::new(Vec::new(), 1)?;
        stream.window_log(17)?;
        Ok(Self { stream, unwritten: Vec::new(), rows: 0 })
    }

    pub(super) fn add(&mut self, entry: &JournalEntry) {
        postcard::to_io(entry, &mut self.unwritten).expect("a Vec takes any write");
    }

    /// After a failure the stream has a hole, and only a checkpoint may follow.
    pub(super) fn commit(&mut self, connection: &Connection) -> Result<(), DiskError> {
        self.stream.write_all(&self.unwritten)?;
        self.stream.flush()?;
        self.unwritten.clear();
        self.rows += 1;
        let row = with_checksum(std::mem::take(self.stream.get_mut()));
        connection.prepare_cached("INSERT INTO journal VALUES (NULL, ?)")?.execute([row])?;
        Ok(())
    }
}

pub(super) fn read(connection: &Connection) -> Result<Vec<JournalEntry>, DiskError> {
    let (mut select, mut stream) =
        (connection.prepare("SELECT data FROM journal ORDER BY id")?, Decoder::new(Vec::new())?);
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        stream.write_all(checked(row, 0)?).map_err(DiskError::damaged)?;
    }
    stream.flush().map_err(DiskError::damaged)?;
    let (mut entries, mut rest) = (Vec::new(), &stream.get_ref()[..]);
    while !rest.is_empty() {
        let entry;
        (entry, rest) = postcard::take_from_bytes(rest).map_err(DiskError::damaged)?;
        entries.push(entry);
    }
    Ok(entries)
}
