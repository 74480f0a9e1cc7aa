//! Checks a restored task's position against what its output topics hold.
//!
//! After a broker's power cut either may be ahead. Outputs that are gone are reported. If the state is behind, the task
//! computes some outputs a second time, and those that Kafka still has are not written again.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::BuildHasher;
use std::ops::{ControlFlow, Range};

use serde::Deserialize;
use swale_events::Timestamp;
use swale_log::Isolation::{Committed, Uncommitted};
use swale_log::{Fingerprint, LogError, Message};
use swale_stages::Record;

use super::input_start::fingerprint_at;
use super::position::Written;
use super::{MARKER_TIMEOUT, Restorer};
use crate::error::Failure;

/// How far the outputs can be ahead of the state, in milliseconds of receive time, unless the group's offsets show
/// that state was lost. It bounds the reading of other stages' records on shared topics.
const USUAL_LEAD: i64 = 300_000;
const MAX_SURVIVORS: usize = 1_000_000;

/// The committed records on a task's output partitions that its position doesn't account for.
#[derive(Default)]
pub(crate) struct Survivors {
    /// By a hash of the topic and the value.
    records: HashMap<u64, Vec<Fingerprint>>,
    latest: Timestamp,
}

impl Survivors {
    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The record that `output` would repeat. Each is given once.
    pub(crate) fn take(&mut self, output: &Record<'_>) -> Option<Fingerprint> {
        if self.is_empty() {
            return None;
        }
        let Entry::Occupied(mut equal) = self.records.entry(self.hash(output.topic, output.event.json()))
        else {
            return None;
        };
        Some(if equal.get().len() == 1 { equal.remove()[0] } else { equal.get_mut().remove(0) })
    }

    /// Drops them all once the task has passed the last, when only other stages' records are left.
    pub(crate) fn expire(&mut self, receive_time: Timestamp) {
        if receive_time > self.latest && self.records.capacity() > 0 {
            self.records = HashMap::new();
        }
    }

    fn hash(&self, topic: &str, value: &[u8]) -> u64 {
        self.records.hasher().hash_one((topic, value))
    }

    /// Says whether there is room for more.
    fn add(&mut self, topic: &str, record: Message<'_>) -> bool {
        let fingerprint = Fingerprint::of(record);
        let hash = self.hash(topic, record.payload);
        self.latest = self.latest.max(fingerprint.timestamp());
        self.records.entry(hash).or_default().push(fingerprint);
        self.records.len() < MAX_SURVIVORS
    }
}

pub(super) struct OutputCheck<'a, 'b> {
    pub(super) restorer: &'a Restorer<'b>,
    /// The restored task's, or its start time if it has none yet. It writes nothing for an earlier time.
    pub(super) receive_time: Timestamp,
    /// That which the group has. An idle stage publishes its watermark without saving its receive time.
    pub(super) watermark: Timestamp,
    pub(super) has_lost_state: bool,
}

impl OutputCheck<'_, '_> {
    /// Removes from `written` each record that is gone, and adds its description to `losses`.
    pub(super) fn run(&self, written: &mut Written, losses: &mut Vec<String>) -> Result<Survivors, Failure> {
        let mut survivors = Survivors::default();
        for topic in self.restorer.stage.output_topics() {
            match self.check_topic(topic, written, losses, &mut survivors) {
                // Writing a topic needs no right to read it.
                Err(Failure::Log(LogError::Forbidden(_))) => {
                    tracing::warn!(%topic, "may not read this output, so can't notice if Kafka loses its end");
                }
                result => result?,
            }
        }
        Ok(survivors)
    }

    fn check_topic(
        &self,
        topic: &str,
        written: &mut Written,
        losses: &mut Vec<String>,
        survivors: &mut Survivors,
    ) -> Result<(), Failure> {
        let (partition, scanner) = (self.restorer.task.number, self.restorer.scanner);
        self.restorer.task.check_cancelled()?;
        let extent = scanner.extent(topic, partition, Uncommitted)?;
        if let Some(last) = written.get(topic).copied().filter(|last| last.offset() >= extent.start)
            // A topic of the user's may be compacted, so an offset with no record proves nothing.
            && (last.offset() >= extent.end
                || fingerprint_at(scanner, topic, partition, last.offset())?.is_some_and(|found| found != last))
        {
            written.remove(topic);
            losses.push(format!(
                "{topic}, partition {partition}: Kafka has lost the records at its end, as after a power cut. \
                 They were written up to offset {} and {}, and are not written again",
                last.offset(),
                last.timestamp()
            ));
        }
        // A Sink's dead letters are never the same twice, and a past that is computed anew is meant to be written again.
        if self.restorer.stage.outlet().is_some() || self.receive_time == Timestamp::MIN {
            return Ok(());
        }
        let after_written = written.get(topic).map_or(0, |last| last.offset() + 1);
        let mut end = scanner.extent(topic, partition, Committed)?.end;
        // Another stage's open transaction on a shared topic hides what follows it.
        if self.may_have_written(topic, end.max(after_written)..extent.end)? {
            self.restorer.wait_for_markers(topic, partition, MARKER_TIMEOUT)?;
            end = scanner.extent(topic, partition, Committed)?.end;
        }
        let Some(first) = scanner.offset_at(topic, partition, self.receive_time, Committed)? else {
            return Ok(());
        };
        let first = first.max(after_written);
        let now = self.restorer.task.environment.clock.now();
        // A quiet stage's next output may come long after its receive time, so the lead counts from the first record.
        let lead_from =
            |first: Timestamp| self.receive_time.max(self.watermark).max(first.min(now)) + USUAL_LEAD;
        let mut until = self.has_lost_state.then_some(Timestamp::MAX);
        Ok(scanner.read(topic, partition, first..end, Committed, &mut |record| {
            let until = *until.get_or_insert_with(|| lead_from(record.timestamp));
            let goes_on = record.timestamp <= until && survivors.add(topic, record);
            if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?)
    }

    /// Whether any record at these offsets, committed or not, names no other stage as its source.
    fn may_have_written(&self, topic: &str, offsets: Range<i64>) -> Result<bool, Failure> {
        #[derive(Deserialize)]
        struct Sourced {
            source: String,
        }
        let Restorer { task, stage, scanner, .. } = *self.restorer;
        let (own, mut is_own) = (stage.id.to_string(), false);
        scanner.read(topic, task.number, offsets, Uncommitted, &mut |record| {
            is_own =
                serde_json::from_slice(record.payload).ok().is_none_or(|Sourced { source }| source == own);
            if is_own { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(is_own)
    }
}
