//! Stands in for a log in a replay: keeps the topics that jobs read back, compressed in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use swale_crds::{Stage, Topic};
use swale_events::Timestamp;
use swale_log::Message;
use swale_log::disk::Batch;
use swale_stages::{Archive, Record, Source, Visit};

const BLOCK_BYTES: usize = 128 << 10;

pub(super) struct Topics {
    file: File,
    topics: BTreeMap<Topic, Kept>,
}

#[derive(Default)]
struct Kept {
    blocks: Vec<Block>,
    /// The records after the blocks.
    tail: Batch,
    /// The block that was read last, which the next read often wants too.
    cached: Batch,
}

struct Block {
    offsets: Range<i64>,
    last_received: Timestamp,
    /// In the file.
    bytes: Range<u64>,
}

impl Topics {
    pub(super) fn new(topics: impl IntoIterator<Item = Topic>) -> io::Result<Self> {
        let topics = topics.into_iter().map(|topic| (topic, Kept::default())).collect();
        Ok(Self { file: tempfile::tempfile()?, topics })
    }

    pub(super) fn keeps(&self, topic: &Topic) -> bool {
        self.topics.contains_key(topic)
    }

    pub(super) fn append(&mut self, record: Record<'_>) -> io::Result<()> {
        let Some(Kept { blocks, tail, .. }) = self.topics.get_mut(record.topic) else { return Ok(()) };
        tail.push(record.received_at, record.event.json());
        if tail.bytes().len() >= BLOCK_BYTES {
            let (start, data) = (self.file.seek(SeekFrom::End(0))?, zstd::bulk::compress(tail.bytes(), 1)?);
            self.file.write_all(&data)?;
            let (offsets, bytes) = (tail.offsets(), start..start + data.len() as u64);
            *tail = Batch::empty_at(offsets.end);
            blocks.push(Block { offsets, last_received: record.received_at, bytes });
        }
        Ok(())
    }

    /// The batch that has the record at `offset`, or else the tail.
    fn batch(&mut self, topic: &Topic, offset: i64) -> io::Result<&Batch> {
        let Kept { blocks, tail, cached } = self.topics.entry(topic.clone()).or_default();
        let Some(block) = blocks.get(blocks.partition_point(|block| block.offsets.end <= offset)) else {
            return Ok(tail);
        };
        if cached.offsets() != block.offsets {
            self.file.seek(SeekFrom::Start(block.bytes.start))?;
            let bytes = zstd::decode_all((&self.file).take(block.bytes.end - block.bytes.start))?;
            *cached = Batch::from_bytes(block.offsets.start, bytes).ok_or(io::ErrorKind::InvalidData)?;
        }
        Ok(cached)
    }

    /// The offset of the first record that was received at `time` or later, or else the end.
    pub(super) fn offset_at(&mut self, topic: &Topic, time: Timestamp) -> io::Result<i64> {
        let blocks = self.topics.get(topic).map_or(&[][..], |kept| &kept.blocks);
        let block = blocks.get(blocks.partition_point(|block| block.last_received < time));
        Ok(self.batch(topic, block.map_or(i64::MAX, |block| block.offsets.start))?.offset_at(time))
    }

    /// The offset after the last record.
    pub(super) fn end(&mut self, topic: &Topic) -> io::Result<i64> {
        Ok(self.batch(topic, i64::MAX)?.offsets().end)
    }

    pub(super) fn read(
        &mut self,
        topic: &Topic,
        offsets: Range<i64>,
        visit: &mut swale_log::Visit<'_>,
    ) -> io::Result<()> {
        let mut next = offsets.start;
        while next < offsets.end {
            let batch = self.batch(topic, next)?;
            let mut records = (next..offsets.end).map_while(|offset| batch.get(offset));
            if records.try_for_each(&mut *visit).is_break() || batch.offsets().end <= next {
                break;
            }
            next = batch.offsets().end;
        }
        Ok(())
    }

    /// For a job of the `stage` that was taken at the receive time `now`.
    pub(super) fn of<'a>(&'a mut self, stage: &'a Stage, now: Timestamp) -> io::Result<impl Archive> {
        let ends = stage.inputs.iter().map(|input| self.offset_at(&input.topic, now));
        Ok(OfStage { ends: ends.collect::<io::Result<_>>()?, topics: self, stage })
    }
}

struct OfStage<'a> {
    topics: &'a mut Topics,
    stage: &'a Stage,
    /// How far the stage had read each input.
    ends: Vec<i64>,
}

impl Archive for OfStage<'_> {
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>> {
        Ok(match source {
            Source::Input(input) => 0..self.ends[input],
            Source::Output => 0..self.topics.end(source.topic(self.stage))?,
        })
    }

    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>> {
        self.topics.offset_at(source.topic(self.stage), time).map(Some)
    }

    fn read(&mut self, source: Source, offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
        let mut visit_record = |record: Message<'_>| visit(record.offset, record.timestamp, record.payload);
        self.topics.read(source.topic(self.stage), offsets, &mut visit_record)
    }
}
