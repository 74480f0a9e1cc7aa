//! One partition's records, and what has become of the transactions that wrote them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::task::Waker;

use swale_events::Timestamp;

use super::schedule::Micros;
use crate::{Isolation, Message};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredRecord {
    pub offset: i64,
    pub timestamp: Timestamp,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

impl StoredRecord {
    pub(super) fn message(&self) -> Message<'_> {
        let payload = self.value.as_deref().unwrap_or_default();
        Message { offset: self.offset, timestamp: self.timestamp, payload }
    }
}

/// The number of a transactional ID.
pub(super) type WriterId = usize;

/// The end of a transaction on one partition.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    /// Its offset. In a local log it takes none, and this is the number of the commit.
    pub(super) place: i64,
    pub(super) is_commit: bool,
}

struct Entry {
    record: Arc<StoredRecord>,
    written: Micros,
    /// None outside a transaction.
    writer: Option<WriterId>,
    marker: Option<Marker>,
}

impl Entry {
    fn is_committed(&self) -> bool {
        self.writer.is_none() || self.marker.is_some_and(|marker| marker.is_commit)
    }
}

#[derive(Default)]
pub(super) struct Partition {
    entries: Vec<Entry>,
    end: i64,
    /// Each writer that has records without a marker, with the offset of the first.
    unmarked: Vec<(WriterId, i64)>,
    /// Where it ended after each loss of its tail.
    pub(super) cuts: Vec<i64>,
    pub(super) readers: Vec<Weak<Waker>>,
    /// How many entries the last compaction left.
    compacted: usize,
}

impl Partition {
    pub(super) fn end(&self, isolation: Isolation) -> i64 {
        match isolation {
            Isolation::Committed => self.unmarked.iter().map(|(_, first)| *first).min().unwrap_or(self.end),
            Isolation::Uncommitted => self.end,
        }
    }

    /// Gives the record its offset.
    pub(super) fn append(
        &mut self,
        record: StoredRecord,
        writer: Option<WriterId>,
        now: Micros,
    ) -> Arc<StoredRecord> {
        let record = Arc::new(StoredRecord { offset: self.end, ..record });
        self.entries.push(Entry { record: record.clone(), written: now, writer, marker: None });
        self.end += 1;
        match writer {
            Some(writer) if self.unmarked_writers().all(|other| other != writer) => {
                self.unmarked.push((writer, record.offset));
            }
            Some(_) => {}
            None => self.wake_readers(),
        }
        record
    }

    pub(super) fn unmarked_writers(&self) -> impl Iterator<Item = WriterId> {
        self.unmarked.iter().map(|(writer, _)| *writer)
    }

    pub(super) fn take_offset(&mut self) -> i64 {
        self.end += 1;
        self.end - 1
    }

    /// As in Kafka, a marker decides all of the writer's records that have none, those of earlier transactions too.
    pub(super) fn mark(&mut self, writer: WriterId, marker: Marker) {
        if let Some(found) = self.unmarked.iter().position(|(other, _)| *other == writer) {
            let first = self.index_of(self.unmarked[found].1);
            self.unmarked.remove(found);
            for entry in self.entries[first..].iter_mut().filter(|entry| entry.writer == Some(writer)) {
                entry.marker = Some(marker);
            }
        }
        self.wake_readers();
    }

    pub(super) fn wake_readers(&mut self) {
        self.readers.retain(|reader| reader.upgrade().inspect(|waker| waker.wake_by_ref()).is_some());
    }

    fn index_of(&self, offset: i64) -> usize {
        self.entries.partition_point(|entry| entry.record.offset < offset)
    }

    pub(super) fn records(
        &self,
        offsets: Range<i64>,
        isolation: Isolation,
    ) -> impl Iterator<Item = &Arc<StoredRecord>> {
        let end = offsets.end.min(self.end(isolation));
        self.entries[self.index_of(offsets.start)..]
            .iter()
            .take_while(move |entry| entry.record.offset < end)
            .filter(move |entry| isolation == Isolation::Uncommitted || entry.is_committed())
            .map(|entry| &entry.record)
    }

    /// Of the transactions that were written `before` that time, keeps only each key's last committed record.
    ///
    /// A partition that has lost its tail is left alone. Kafka cleans only closed segments, so it is taken not to come between
    /// a torn commit and the restore that undoes it.
    pub(super) fn compact(&mut self, before: Micros) {
        let stable = self.index_of(self.end(Isolation::Committed));
        let recent = self.entries[..stable].partition_point(|entry| entry.written < before);
        let place = |entry: &Entry| entry.marker.map(|marker| marker.place);
        let unfinished = self.entries.get(recent).and_then(place);
        let old = self.entries[..recent]
            .iter()
            .rposition(|entry| place(entry) != unfinished)
            .map_or(0, |last| last + 1);
        if old < 2 * self.compacted + 16 || !self.cuts.is_empty() {
            return;
        }
        let mut keys = BTreeSet::new();
        let is_last = |entry: &Entry| entry.is_committed() && keys.insert(entry.record.key.clone());
        let kept: Vec<_> = self.entries.drain(..old).rev().filter(is_last).collect();
        self.compacted = kept.len();
        self.entries.splice(..0, kept.into_iter().rev());
    }

    /// The offsets that were taken `since` that time, and after the last abort.
    pub(super) fn tail(&self, since: Micros) -> Range<i64> {
        let recent = self.entries.get(self.entries.partition_point(|entry| entry.written < since));
        let first = recent.map_or(self.end, |entry| entry.record.offset);
        let aborts = self.entries.iter().filter_map(|entry| entry.marker).filter(|marker| !marker.is_commit);
        aborts.map(|marker| marker.place + 1).fold(first, i64::max)..self.end
    }

    /// Loses all from offset `end` on. A transaction whose marker is lost looks open again. Gives the records that
    /// are lost, or whose markers are.
    pub(super) fn truncate(&mut self, end: i64) -> Vec<Arc<StoredRecord>> {
        let is_hit = |entry: &&Entry| entry.marker.map_or(entry.record.offset, |marker| marker.place) >= end;
        let hit = self.entries.iter().filter(is_hit).map(|entry| entry.record.clone()).collect();
        self.entries.truncate(self.index_of(end));
        self.end = end;
        self.cuts.push(end);
        self.unmarked.clear();
        for entry in &mut self.entries {
            entry.marker.take_if(|marker| marker.place >= end);
            if let (Some(writer), None) = (entry.writer, entry.marker)
                && self.unmarked.iter().all(|(other, _)| *other != writer)
            {
                self.unmarked.push((writer, entry.record.offset));
            }
        }
        hit
    }

    /// For a local log: loses and gives what was written in transactions, but for the commits up to number `last`.
    pub(super) fn roll_back(&mut self, last: i64) -> Vec<Arc<StoredRecord>> {
        let is_lost =
            |entry: &mut Entry| !entry.is_committed() || entry.marker.is_some_and(|own| own.place > last);
        let lost = self.entries.extract_if(.., is_lost).map(|entry| entry.record).collect();
        self.end = self.entries.last().map_or(0, |entry| entry.record.offset + 1);
        self.unmarked.clear();
        lost
    }
}
