use std::ops::Range;

use swale_events::Timestamp;

use crate::Message;

/// About the most that is read or compressed at once.
const MAX_BYTES: usize = 256 << 10;
/// A record is its payload's length in four bytes, its receive time in eight, both little-endian, and its payload.
const HEAD_BYTES: usize = 12;

/// Consecutive records of one topic, in one buffer.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    first: i64,
    /// Where each record ends in `bytes`.
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

impl Batch {
    pub fn empty_at(first: i64) -> Self {
        Self { first, ..Self::default() }
    }

    /// None unless `bytes` are whole records.
    pub fn from_bytes(first: i64, bytes: Vec<u8>) -> Option<Self> {
        let (mut ends, mut end) = (Vec::new(), 0);
        while end < bytes.len() {
            end += HEAD_BYTES + u32::from_le_bytes(*bytes[end..].first_chunk()?) as usize;
            ends.push(end);
        }
        (end == bytes.len()).then_some(Self { first, ends, bytes })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn offsets(&self) -> Range<i64> {
        self.first..self.first + self.ends.len() as i64
    }

    pub fn get(&self, offset: i64) -> Option<Message<'_>> {
        let index = usize::try_from(offset - self.first).ok()?;
        let end = *self.ends.get(index)?;
        let (time, payload) = self.bytes[self.start(index) + 4..end].split_first_chunk()?;
        Some(Message { offset, timestamp: Timestamp(i64::from_le_bytes(*time)), payload })
    }

    /// Each record's receive time and payload.
    pub(super) fn records(&self) -> impl Iterator<Item = (Timestamp, &[u8])> {
        self.records_from(self.first)
    }

    pub(super) fn records_from(&self, offset: i64) -> impl Iterator<Item = (Timestamp, &[u8])> {
        (offset.max(self.first)..)
            .map_while(|offset| self.get(offset))
            .map(|record| (record.timestamp, record.payload))
    }

    /// The offset of the first record that was received at `time` or later, or else the end.
    pub fn offset_at(&self, time: Timestamp) -> i64 {
        self.first + self.records().take_while(|(received_at, _)| *received_at < time).count() as i64
    }

    pub fn push(&mut self, received_at: Timestamp, payload: &[u8]) {
        self.bytes.extend((payload.len() as u32).to_le_bytes());
        self.bytes.extend(received_at.0.to_le_bytes());
        self.bytes.extend(payload);
        self.ends.push(self.bytes.len());
    }

    pub(super) fn extend(&mut self, other: &Self) {
        let start = self.bytes.len();
        self.ends.extend(other.ends.iter().map(|end| start + end));
        self.bytes.extend(&other.bytes);
    }

    /// Drops the records before `offset`, which must lie within the batch or at its end.
    pub(super) fn drop_before(&mut self, offset: i64) {
        *self = self.copy((offset - self.first) as usize, self.ends.len());
    }

    /// A copy of some records from `offset` on, and at least of one if there is any.
    pub(super) fn part_from(&self, offset: i64) -> Self {
        let from = ((offset - self.first).max(0) as usize).min(self.ends.len());
        let start = self.start(from);
        let until = (self.ends.partition_point(|end| *end < start + MAX_BYTES) + 1).min(self.ends.len());
        self.copy(from, until)
    }

    /// The records between two indices.
    fn copy(&self, from: usize, until: usize) -> Self {
        let start = self.start(from);
        Self {
            first: self.first + from as i64,
            ends: self.ends[from..until].iter().map(|end| end - start).collect(),
            bytes: self.bytes[start..self.start(until)].into(),
        }
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous])
    }
}
