//! Where a task is in its inputs.
//!
//! It is kept in the state topic, as JSON under the key `position`, so that state and position can only be
//! found together. The group's offsets say the same, for lag monitors and the next stage, but Kafka expires
//! those after a week's pause.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swale_crds::{Identity, Stage, Topic};
use swale_events::{Timestamp, Window};
use swale_log::Fingerprint;
use swale_stages::{Leap, StateError};

use super::history::ReadHistory;

const FORMAT_VERSION: u8 = 1;

type ByPartition<T> = BTreeMap<Topic, BTreeMap<i32, T>>;
/// The last record that a task has written to each output topic.
pub(crate) type Written = BTreeMap<String, Fingerprint>;

/// The fields after `offsets` may be absent, and a reader may ignore them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    version: u8,
    /// Tells one computation from the next with the same ID.
    pub(crate) start_time: Option<Timestamp>,
    /// What it would write for earlier times is dropped. None if it computes its past.
    pub discard_before: Option<Timestamp>,
    /// The next offset to read, by topic and partition.
    offsets: ByPartition<i64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    read: ByPartition<ReadHistory>,
    /// None where it isn't known what the task has written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) written: Option<Written>,
    /// Task 0's offsets on the other partitions, from when it was the single task. Their own tasks start there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    handed_over: ByPartition<i64>,
    /// Ingestion's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_leaps: Option<Vec<Leap>>,
    /// For the inputs that still pass over their source's past: the receive time at which they begin.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    since: ByPartition<Timestamp>,
    /// When its site last started on a backup, once the task has taken that into account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) restored_at: Option<Timestamp>,
    /// Of a running total: some readings from before this time never reached it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) incomplete_before: Option<Timestamp>,
}

impl Position {
    /// In a stage's state.
    pub const KEY: &[u8] = b"position";

    /// Of a computation that has read nothing yet.
    pub fn new(stage: &Stage) -> Self {
        Self {
            version: FORMAT_VERSION,
            start_time: stage.start_time,
            discard_before: stage.start_time.filter(|_| !stage.computes_its_past()),
            offsets: BTreeMap::new(),
            read: BTreeMap::new(),
            written: None,
            handed_over: BTreeMap::new(),
            clock_leaps: None,
            since: BTreeMap::new(),
            restored_at: None,
            incomplete_before: None,
        }
    }

    /// Whether the stage carries on from it, and from the state that goes with it.
    pub fn belongs_to(&self, stage: &Stage) -> bool {
        stage.identity == Identity::Name || self.start_time == stage.start_time
    }

    /// The time whose readings a running total lacks.
    pub fn gap(&self, stage: &Stage) -> Window {
        let start = stage.site_start.unwrap_or(Timestamp::MIN);
        self.incomplete_before.map_or(Window::NEVER, |end| Window { start, end })
    }

    pub fn decode(json: &[u8]) -> Result<Self, StateError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u8,
        }
        match serde_json::from_slice::<Versioned>(json).map_err(|_| StateError::Foreign)?.version {
            ..=FORMAT_VERSION => serde_json::from_slice(json).map_err(|_| StateError::Foreign),
            found => Err(StateError::Newer { found, known: FORMAT_VERSION }),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a position's keys are text and numbers")
    }

    pub fn offset(&self, topic: &Topic, partition: i32) -> Option<i64> {
        self.offsets.get(topic)?.get(&partition).copied()
    }

    pub(crate) fn history(&self, topic: &Topic, partition: i32) -> ReadHistory {
        self.read.get(topic).and_then(|partitions| partitions.get(&partition)).cloned().unwrap_or_default()
    }

    pub fn since(&self, topic: &Topic, partition: i32) -> Option<Timestamp> {
        self.since.get(topic)?.get(&partition).copied()
    }

    /// Whether it has begun on any input.
    pub(crate) fn has_read(&self) -> bool {
        !self.offsets.is_empty()
    }

    /// The receive time at which the stage begins on an input that it has never read: early enough for its first result to
    /// be whole. None if it reads all that the log has.
    pub fn beginning(&self, stage: &Stage, input: usize) -> Option<Timestamp> {
        // An edit may give an input to a computation that has already begun.
        let is_gained = self.has_read() && !self.offsets.contains_key(&stage.inputs[input].topic);
        let start_time = stage.start_time.filter(|_| is_gained || !stage.computes_its_past())?;
        Some(start_time - stage.parameters.history(input))
    }

    /// So that an input which is dropped and later taken up again starts afresh.
    pub(crate) fn clear_inputs(&mut self) {
        (self.offsets, self.read, self.since) = Default::default();
    }

    pub(crate) fn set_offset(&mut self, topic: &Topic, partition: i32, offset: i64) {
        self.offsets.entry(topic.clone()).or_default().insert(partition, offset);
    }

    pub(crate) fn set_progress(
        &mut self,
        topic: &Topic,
        partition: i32,
        history: &ReadHistory,
        since: Option<Timestamp>,
    ) {
        if !history.fingerprints().is_empty() {
            self.read.entry(topic.clone()).or_default().insert(partition, history.clone());
        }
        if let Some(since) = since {
            self.since.entry(topic.clone()).or_default().insert(partition, since);
        }
    }

    /// Whether task 0 stored it as the single task of several partitions.
    pub(crate) fn spans_partitions(&self) -> bool {
        self.offsets.values().any(|partitions| partitions.len() > 1)
    }

    /// For task 0, once it is no longer the single task.
    pub(crate) fn hand_over_offsets(&mut self) {
        if self.spans_partitions() {
            self.handed_over = self.offsets.clone();
        }
    }

    /// For task 0, once it is the single task again. The other partitions' tasks may never have run.
    pub(crate) fn take_back_offsets(&mut self) {
        for (topic, partitions) in std::mem::take(&mut self.handed_over) {
            for (partition, offset) in partitions.into_iter().filter(|(partition, _)| *partition != 0) {
                self.advance(&topic, partition, offset);
            }
        }
    }

    /// Takes `other`'s offsets on one partition, where it has read further. Says whether it has.
    pub(crate) fn adopt_offsets(&mut self, other: &Self, partition: i32) -> bool {
        let mut has_advanced = false;
        for (topic, partitions) in other.offsets.iter().chain(&other.handed_over) {
            has_advanced |=
                partitions.get(&partition).is_some_and(|offset| self.advance(topic, partition, *offset));
        }
        if has_advanced {
            self.discard_before = other.discard_before;
        }
        has_advanced
    }

    /// Moves an offset forward, and says whether it has.
    pub(crate) fn advance(&mut self, topic: &Topic, partition: i32, offset: i64) -> bool {
        let is_further = Some(offset) > self.offset(topic, partition);
        if is_further {
            self.set_offset(topic, partition, offset);
            self.read.get_mut(topic).map(|partitions| partitions.remove(&partition));
        }
        is_further
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_of_format_1_opens() {
        let stored =
            r#"{"version":1,"startTime":1780300800000,"discardBefore":null,"offsets":{"in":{"0":7,"3":0}}}"#;
        let position = Position::decode(stored.as_bytes()).unwrap();
        let topic = position.offsets.keys().next().unwrap();
        assert_eq!((position.offset(topic, 0), position.offset(topic, 1)), (Some(7), None));
        assert_eq!(
            (position.start_time, position.discard_before),
            (Some(Timestamp(1_780_300_800_000)), None)
        );
    }

    #[test]
    fn a_position_with_every_optional_field_is_stored_as_it_was_read() {
        let stored = concat!(
            r#"{"version":1,"startTime":null,"discardBefore":null,"offsets":{"in":{"0":7}},"#,
            r#""read":{"in":{"0":[[5,1780300800000,907060870]]}},"written":{"out":[3,1780300800000,1]},"#,
            r#""handedOver":{"in":{"0":2,"1":4}},"clockLeaps":[[1780200000000,1780300000000]],"#,
            r#""since":{"in":{"0":1780300700000}},"restoredAt":1780300900000,"incompleteBefore":1780200000000}"#
        );
        assert_eq!(String::from_utf8(Position::decode(stored.as_bytes()).unwrap().encode()).unwrap(), stored);
    }
}
