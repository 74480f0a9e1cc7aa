//! Where a task starts to read a partition, when Kafka may no longer have what it had.

use std::ops::{Range, RangeInclusive};

use swale_crds::{Stage, StartFrom, Topic};
use swale_events::Timestamp;

use super::fingerprint::{Fingerprint, ReadHistory};
use super::position::Position;
use super::scanner::Scanners;
use crate::error::Failure;

/// How far several gateways' records may be out of order, in milliseconds.
const MAX_DISORDER: i64 = 10_000;

pub(crate) struct InputStart {
    pub(crate) offset: i64,
    /// For a partition whose tail was lost.
    pub(crate) truncation: Option<Truncation>,
    /// What is to be reported as lost.
    pub(crate) loss: Option<String>,
}

/// After the last record that is known to have survived come perhaps more that the task has read, and then new
/// ones. The first new record is later than any that was read or, if the machine came back with its clock in the
/// past, much earlier than the record before it.
pub(crate) struct Truncation {
    /// How many of the history's fingerprints still match.
    pub(crate) surviving: usize,
    /// The timestamps that the next record can have if it was read before.
    times: RangeInclusive<Timestamp>,
    /// No record from this offset on has survived.
    end: i64,
    /// A stage that has lost its state too writes these records again.
    lost: Vec<Fingerprint>,
}

impl Truncation {
    /// Call it for each record, until one is new.
    pub(crate) fn was_read(&mut self, record: Fingerprint) -> bool {
        let was_read = record.offset() < self.end && self.times.contains(&record.timestamp());
        self.times = (record.timestamp() - MAX_DISORDER).max(*self.times.start())..=*self.times.end();
        let rewritten = self.lost.iter().position(|lost| lost.has_content_of(record));
        rewritten.map(|index| self.lost.remove(index)).is_some() || was_read
    }
}

/// Finds the start on one partition of one of a task's inputs.
pub(crate) struct StartFinder<'a> {
    pub(crate) stage: &'a Stage,
    pub(crate) scanners: &'a Scanners<'a>,
    pub(crate) topic: &'a Topic,
    pub(crate) partition: i32,
}

impl StartFinder<'_> {
    /// `receive_time` is the restored task's.
    pub(crate) fn start(&self, position: &Position, receive_time: Timestamp) -> Result<InputStart, Failure> {
        let Self { topic, partition, scanners, .. } = *self;
        let at = |offset, loss| InputStart { offset, truncation: None, loss };
        let Some(offset) = position.offset(topic, partition) else {
            return Ok(at(self.first_offset()?, None));
        };
        let extent = scanners.uncommitted.extent(topic, partition)?;
        if offset < extent.start {
            let loss = format!(
                "{topic}, partition {partition}: offsets {offset} to {} were deleted before they were read; \
                 raise the topic's retention",
                extent.start - 1
            );
            return Ok(at(extent.start, Some(loss)));
        }
        let history = position.history(topic, partition);
        match history.fingerprints().last().filter(|last| last.offset() >= extent.start) {
            // Only markers and aborted records follow it, and their offsets too may have been given out again.
            Some(last) if self.has(*last, &extent)? => Ok(at(last.offset() + 1, None)),
            Some(last) => self.start_in_truncated(&history, *last, offset, &extent),
            None if offset <= extent.end => Ok(at(offset, None)),
            None => {
                let first_new = scanners.uncommitted.offset_at(topic, partition, receive_time + 1)?;
                let first_new = first_new.unwrap_or(extent.end);
                Ok(at(first_new, Some(self.describe_truncation(offset - 1, first_new))))
            }
        }
    }

    fn has(&self, record: Fingerprint, extent: &Range<i64>) -> Result<bool, Failure> {
        Ok(extent.contains(&record.offset())
            && self.scanners.uncommitted.fingerprint(self.topic, self.partition, record.offset())?
                == Some(record))
    }

    fn start_in_truncated(
        &self,
        history: &ReadHistory,
        last: Fingerprint,
        stored_offset: i64,
        extent: &Range<i64>,
    ) -> Result<InputStart, Failure> {
        let fingerprints = history.fingerprints();
        let mut surviving = fingerprints.len() - 1;
        while surviving > 0 && !self.has(fingerprints[surviving - 1], extent)? {
            surviving -= 1;
        }
        let first_lost = fingerprints[surviving];
        let (offset, earliest, is_exact) = match surviving.checked_sub(1) {
            Some(index) => {
                let survivor = fingerprints[index];
                (
                    survivor.offset() + 1,
                    survivor.timestamp() - MAX_DISORDER,
                    history.is_adjacent_to_next(index),
                )
            }
            None => {
                let found = self.scanners.uncommitted.offset_at(
                    self.topic,
                    self.partition,
                    first_lost.timestamp(),
                )?;
                (
                    found.unwrap_or(extent.end).min(first_lost.offset()).max(extent.start),
                    Timestamp::MIN,
                    false,
                )
            }
        };
        let end = if is_exact { offset } else { first_lost.offset().min(extent.end) };
        let lost = fingerprints[surviving..].to_vec();
        // An offset before the last fingerprint's was stored after the loss had been reported.
        let loss = (stored_offset > last.offset()).then(|| self.describe_truncation(last.offset(), offset));
        Ok(InputStart {
            offset,
            truncation: Some(Truncation { surviving, times: earliest..=last.timestamp(), end, lost }),
            loss,
        })
    }

    fn describe_truncation(&self, last_read: i64, resumed: i64) -> String {
        format!(
            "{}, partition {}: Kafka has lost the records at its end, as after a power cut. They were read up to \
             offset {last_read}, and any later ones are gone. Reading goes on from offset {resumed}",
            self.topic, self.partition
        )
    }

    /// Where to begin a partition that was never read: early enough for the first result to be whole.
    fn first_offset(&self) -> Result<i64, Failure> {
        let (stage, scanner) = (self.stage, &self.scanners.committed);
        let extent = scanner.extent(self.topic, self.partition)?;
        let Some(time) = stage.start_time.filter(|_| stage.start_from == StartFrom::Creation) else {
            return Ok(extent.start);
        };
        let input = stage.inputs.iter().position(|input| input.topic == *self.topic).unwrap_or_default();
        let found = scanner.offset_at(self.topic, self.partition, time - stage.parameters.history(input))?;
        // With nothing so late yet, the end as it was before the search skips nothing that came since.
        Ok(found.unwrap_or(extent.end))
    }
}
