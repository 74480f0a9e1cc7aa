//! What has been written since the last checkpoint.

use std::collections::BTreeMap;
use std::io::Write;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use swale_events::{Name, Timestamp};
use zstd::stream::write::{Decoder, Encoder};

use super::DiskError;
use super::contents::Offsets;
use super::database::{checked, with_checksum};

/// Postcard names no variants or fields, so any change but a new last variant is a new format.
#[derive(Debug, Serialize, Deserialize)]
pub enum JournalEntry {
    /// Only in format 1: the watermark of the gateway's topic has advanced to this.
    GatewayWatermark(Timestamp),
    /// Each record's topic, receive time and payload.
    Records(Vec<(Name, Timestamp, serde_bytes::ByteBuf)>),
    Offsets(Offsets),
    State(Vec<StateChange>),
    /// Of all consumer groups.
    Watermarks(BTreeMap<String, Timestamp>),
}

/// An entry's owner, its key, and its value unless it is gone.
type StateChange = (String, Vec<u8>, Option<Vec<u8>>);

/// All rows are one compressed stream, so a reading like the last takes a few dozen bytes, and most commits write one page.
pub(super) struct Journal {
    stream: Encoder<'static, Vec<u8>>,
    /// Of all its entries, before compression.
    pub(super) bytes: usize,
}

impl Journal {
    /// For a table that is empty.
    pub(super) fn new() -> Result<Self, DiskError> {
        let mut stream = Encoder::new(Vec::new(), 1)?;
        stream.window_log(17)?;
        Ok(Self { stream, bytes: 0 })
    }

    /// Syncs one row. After a failure the stream has a hole, and only a checkpoint may follow.
    pub(super) fn write(
        &mut self,
        connection: &Connection,
        entries: &[JournalEntry],
    ) -> Result<(), DiskError> {
        let mut encoded = Vec::new();
        for entry in entries {
            postcard::to_io(entry, &mut encoded).expect("a Vec takes any write");
        }
        self.bytes += encoded.len();
        self.stream.write_all(&encoded)?;
        self.stream.flush()?;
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
