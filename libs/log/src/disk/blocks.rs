//! The records that checkpoints have stored.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use swale_events::{Name, Timestamp};
use zstd::bulk::Compressor;

use super::retention::Tier;
use super::{Batch, DiskError};

const MAX_RECENT: usize = 8;

/// The blocks that were read last, each with its topic. A job looks into the same ones several times.
#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<(Name, Arc<Batch>)>>);

impl Recent {
    pub(super) fn find(&self, topic: &str, offset: i64) -> Option<Arc<Batch>> {
        let blocks = self.0.lock();
        let (_, block) =
            blocks.iter().find(|(name, block)| block.offsets().contains(&offset) && name == topic)?;
        Some(block.clone())
    }

    pub(super) fn keep(&self, topic: &str, block: Batch) -> Arc<Batch> {
        let (mut blocks, block) = (self.0.lock(), Arc::new(block));
        blocks.truncate(MAX_RECENT - 1);
        blocks.push_front((topic.into(), block.clone()));
        block
    }

    /// For a checkpoint, which may have deleted some of them.
    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

pub(super) fn write(
    connection: &Connection,
    topic: &str,
    tail: &Batch,
    tier: Tier,
    uptime: i64,
) -> Result<(), DiskError> {
    let mut insert = connection.prepare_cached("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let (mut compressor, mut offset) = (Compressor::new(1)?, tail.offsets().start);
    compressor.include_checksum(true)?;
    while offset < tail.offsets().end {
        let block = tail.part_from(offset);
        let (times, next) = (|| block.records().map(|(time, _)| time.0), block.offsets().end);
        let data = compressor.compress(block.bytes())?;
        insert.execute(params![
            topic,
            offset,
            next,
            times().min(),
            times().max(),
            tier as u8,
            uptime,
            data
        ])?;
        offset = next;
    }
    Ok(())
}

/// None if the frame is damaged, as is one that claims more than any block has.
fn decompress(frame: &[u8]) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok()?.filter(|size| *size < 256 << 20)?;
    zstd::bulk::decompress(frame, size as usize).ok()
}

/// The offset after a damaged block, and the cause.
type Damage = (i64, String);

/// The first block that has records from `offset` on, and may have one that was received within `times`.
pub(super) fn read(
    connection: &Connection,
    topic: &str,
    offset: i64,
    times: &Range<Timestamp>,
) -> Result<Option<Result<Batch, Damage>>, DiskError> {
    let mut select = connection.prepare_cached(
        "SELECT first, next, data FROM blocks INDEXED BY blocks_by_offset
         WHERE topic = ? AND next > ? AND latest >= ? AND earliest < ? ORDER BY next LIMIT 1",
    )?;
    let found = select.query_row(params![topic, offset, times.start.0, times.end.0], |row| {
        let (first, next): (i64, i64) = (row.get(0)?, row.get(1)?);
        let bytes = row.get_ref(2)?.as_blob().ok().and_then(decompress);
        let block = bytes.and_then(|bytes| Batch::from_bytes(first, bytes));
        let damage =
            || (next, format!("{topic}: the records at offsets {first} to {} are damaged", next - 1));
        Ok(block.filter(|block| block.offsets().end == next).ok_or_else(damage))
    });
    Ok(found.optional()?)
}

/// Adds the offset after each block that may have a record that was received within `times`.
pub(super) fn list_ends(
    connection: &Connection,
    topic: &str,
    times: &Range<Timestamp>,
    ends: &mut Vec<i64>,
) -> Result<(), DiskError> {
    let mut select = connection.prepare(
        "SELECT next FROM blocks INDEXED BY blocks_by_offset
         WHERE topic = ? AND latest >= ? AND earliest < ? ORDER BY next",
    )?;
    let mut rows = select.query(params![topic, times.start.0, times.end.0])?;
    while let Some(row) = rows.next()? {
        ends.push(row.get(0)?);
    }
    Ok(())
}

pub(super) fn first_offset(connection: &Connection, topic: &str) -> Result<Option<i64>, DiskError> {
    let select = "SELECT first FROM blocks INDEXED BY blocks_by_offset WHERE topic = ? ORDER BY next LIMIT 1";
    Ok(connection.prepare_cached(select)?.query_row([topic], |row| row.get(0)).optional()?)
}

/// The offset of the first stored record that was received at `time` or later.
pub(super) fn offset_at(
    connection: &Connection,
    topic: &str,
    time: Timestamp,
) -> Result<Option<i64>, DiskError> {
    let block = read(connection, topic, 0, &(time..Timestamp::MAX))?;
    Ok(block.map(|block| block.map_or_else(|(next, _)| next, |block| block.offset_at(time))))
}

/// As [`read`], of any time. A damaged block is reported, and then counts as deleted.
pub(super) fn read_from(
    connection: &Connection,
    topic: &str,
    offset: i64,
) -> Result<Option<Batch>, DiskError> {
    let skip = |(next, damage)| {
        tracing::error!("{damage}");
        Batch::empty_at(next)
    };
    Ok(read(connection, topic, offset, &(Timestamp::MIN..Timestamp::MAX))?
        .map(|block| block.unwrap_or_else(skip)))
}
