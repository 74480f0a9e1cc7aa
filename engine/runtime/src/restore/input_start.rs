//! Where a task starts to read a partition, when the log may no longer have what it had.

use std::ops::{ControlFlow, Range, RangeInclusive};

use swale_crds::Topic;
use swale_events::Timestamp;
use swale_log::{Fingerprint, Isolation, Scanner};

use super::Restorer;
use super::history::ReadHistory;
use super::position::Position;
use crate::error::Failure;

/// How far several gateways' records may be out of order, in milliseconds.
const MAX_DISORDER: i64 = 10_000;

pub(crate) struct InputStart {
    pub(crate) topic: Topic,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    /// The records before the first one from this time on are passed over.
    pub(crate) since: Option<Timestamp>,
    pub(crate) history: ReadHistory,
    /// For a partition whose tail was lost.
    pub(crate) truncation: Option<Truncation>,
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

/// Of the record at `offset`, which must lie within the partition's extent. None if a marker is there.
pub(super) fn fingerprint_at(
    scanner: &dyn Scanner,
    topic: &str,
    partition: i32,
    offset: i64,
) -> Result<Option<Fingerprint>, Failure> {
    let mut found = None;
    scanner.read(topic, partition, offset..offset + 1, Isolation::Uncommitted, &mut |message| {
        found = Some(Fingerprint::of(message));
        ControlFlow::Break(())
    })?;
    Ok(found)
}

impl InputStart {
    /// `receive_time` is the restored task's. What is to be reported as lost goes to `losses`.
    pub(super) fn find(
        restorer: &Restorer<'_>,
        topic: &Topic,
        partition: i32,
        position: &Position,
        receive_time: Timestamp,
        losses: &mut Vec<String>,
    ) -> Result<Self, Failure> {
        let Restorer { task, scanner, .. } = *restorer;
        task.check_cancelled()?;
        let mut start = Self {
            topic: topic.clone(),
            partition,
            offset: 0,
            since: position.since(topic, partition),
            history: position.history(topic, partition),
            truncation: None,
        };
        let Some(stored) = position.offset(topic, partition) else {
            start.begin(restorer, position)?;
            return Ok(start);
        };
        let extent = scanner.extent(topic, partition, Isolation::Uncommitted)?;
        start.offset = stored.max(extent.start);
        if stored < extent.start {
            losses.push(format!(
                "{topic}, partition {partition}: offsets {stored} to {} were deleted before they were read; {}",
                extent.start - 1,
                task.environment.log.properties().retention_advice
            ));
            return Ok(start);
        }
        match start.history.fingerprints().last().copied().filter(|last| last.offset() >= extent.start) {
            // A local log never loses a record and keeps a commit that has read it.
            _ if !restorer.is_shared() => {}
            // Only markers and aborted records follow it, and their offsets too may have been given out again.
            Some(last) if start.has(scanner, last, &extent)? => start.offset = last.offset() + 1,
            Some(last) => {
                start.resume_in_truncated(scanner, last, &extent)?;
                // An offset before the last fingerprint's was stored after the loss had been reported.
                if stored > last.offset() {
                    losses.push(start.describe_truncation(last.offset()));
                }
            }
            None if stored <= extent.end => {}
            None => {
                let first_new =
                    scanner.offset_at(topic, partition, receive_time + 1, Isolation::Uncommitted)?;
                start.offset = first_new.unwrap_or(extent.end);
                losses.push(start.describe_truncation(stored - 1));
            }
        }
        Ok(start)
    }

    /// For a partition that was never read: starts early enough for the first result to be whole.
    fn begin(&mut self, restorer: &Restorer<'_>, position: &Position) -> Result<(), Failure> {
        let Restorer { stage, scanner, .. } = *restorer;
        let extent = scanner.extent(&self.topic, self.partition, Isolation::Committed)?;
        let input = stage.inputs.iter().position(|input| input.topic == self.topic).unwrap_or_default();
        let Some(since) = position.beginning(stage, input) else {
            self.offset = extent.start;
            return Ok(());
        };
        let found = scanner.offset_at(&self.topic, self.partition, since, Isolation::Committed)?;
        // With nothing so late yet, the end as it was before the search skips nothing that came since.
        self.offset = found.unwrap_or(extent.end);
        self.since =
            stage.inputs[input].upstream.as_ref().filter(|_| stage.outlet().is_none()).map(|_| since);
        Ok(())
    }

    fn has(&self, scanner: &dyn Scanner, record: Fingerprint, extent: &Range<i64>) -> Result<bool, Failure> {
        Ok(extent.contains(&record.offset())
            && fingerprint_at(scanner, &self.topic, self.partition, record.offset())? == Some(record))
    }

    /// For a partition that has lost the `last` record that was read.
    fn resume_in_truncated(
        &mut self,
        scanner: &dyn Scanner,
        last: Fingerprint,
        extent: &Range<i64>,
    ) -> Result<(), Failure> {
        let fingerprints = self.history.fingerprints();
        let mut surviving = fingerprints.len() - 1;
        while surviving > 0 && !self.has(scanner, fingerprints[surviving - 1], extent)? {
            surviving -= 1;
        }
        let first_lost = fingerprints[surviving];
        let mut end = first_lost.offset().min(extent.end);
        let mut earliest = Timestamp::MIN;
        if let Some(index) = surviving.checked_sub(1) {
            self.offset = fingerprints[index].offset() + 1;
            earliest = fingerprints[index].timestamp() - MAX_DISORDER;
            if self.history.is_adjacent_to_next(index) {
                end = self.offset;
            }
        } else {
            let found = scanner.offset_at(
                &self.topic,
                self.partition,
                first_lost.timestamp(),
                Isolation::Uncommitted,
            )?;
            self.offset = found.unwrap_or(extent.end).min(first_lost.offset()).max(extent.start);
        }
        let lost = fingerprints[surviving..].to_vec();
        self.truncation = Some(Truncation { surviving, times: earliest..=last.timestamp(), end, lost });
        Ok(())
    }

    fn describe_truncation(&self, last_read: i64) -> String {
        format!(
            "{}, partition {}: Kafka has lost the records at its end, as after a power cut. They were read up to \
             offset {last_read}, and any later ones are gone. Reading goes on from offset {}",
            self.topic, self.partition, self.offset
        )
    }
}
