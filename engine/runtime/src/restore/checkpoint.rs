//! A task's state and position as last committed, from its partition of the state topic.

use std::collections::BTreeMap;

use swale_crds::Stage;
use swale_log::{Isolation, Producer};
use swale_stages::{Graph, StateError, Task};

use super::Restorer;
use super::claims::{self, Claims};
use super::position::Position;
use crate::error::{Error, Failure};
use crate::task::STUCK_AFTER;

/// A record for a state topic. No value deletes the key.
pub(super) type StateRecord = (Vec<u8>, Option<Vec<u8>>);

#[derive(Default)]
pub(super) struct Checkpoint {
    pub(super) partition: i32,
    pub(super) position: Option<Position>,
    pub(super) claims: Claims,
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The position is the last record of each commit. These came after the last position, so a power cut has taken
    /// the rest of their commit, and they don't count.
    torn: Vec<StateRecord>,
    /// The offset up to which the partition has been read.
    end: i64,
}

impl Checkpoint {
    pub(super) fn new(partition: i32) -> Self {
        Self { partition, ..Self::default() }
    }

    /// Takes in what has been committed since the last call.
    pub(super) fn read_on(&mut self, restorer: &Restorer<'_>) -> Result<(), Failure> {
        let Restorer { task, stage, scanner, .. } = *restorer;
        let (topic, partition) = (&stage.state_topic, self.partition);
        let mut position = None;
        let mut claims = Vec::new();
        self.end =
            scanner.read_state(topic, partition, self.end, Isolation::Committed, &mut |key, value| {
                let value = value.map(Vec::from);
                if let Some(writer) = key.strip_prefix(claims::KEY_PREFIX.as_bytes()) {
                    claims.push((String::from_utf8_lossy(writer).into_owned(), value));
                } else if key == Position::KEY {
                    task.probe.beat(STUCK_AFTER);
                    position = Some(value);
                    self.take_commit();
                } else {
                    self.torn.push((key.to_vec(), value));
                }
            })?;
        if !restorer.is_shared() {
            self.take_commit();
        }
        let unusable = |cause| Error::State { topic: topic.clone(), partition, cause };
        if let Some(json) = position {
            self.position = match json.map(|json| Position::decode(&json)).transpose() {
                // Alarms must go on, so a Sink then reads from its group's offsets.
                Err(StateError::Foreign) if stage.outlet().is_some() && !restorer.is_shared() => {
                    Some(Position::new(stage))
                }
                decoded => decoded.map_err(unusable)?,
            };
        }
        for (writer, json) in claims {
            match json.map(|json| serde_json::from_slice(&json)).transpose() {
                Ok(Some(claim)) => self.claims.insert(writer, claim),
                Ok(None) => self.claims.remove(&writer),
                Err(_) => return Err(unusable(StateError::Foreign).into()),
            };
        }
        Ok(())
    }

    fn take_commit(&mut self) {
        for (key, value) in self.torn.drain(..) {
            match value {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }

    /// The task as it was, on so many input `partitions`.
    pub(super) fn task(&self, stage: &Stage, partitions: usize) -> Result<Task, Error> {
        let partition = self.partition;
        let unusable = |cause| Error::State { topic: stage.state_topic.clone(), partition, cause };
        let mut task = Task::new(stage, partitions);
        // A record of a later release must stop this one, also if it is torn.
        let mut trial = Task::new(stage, partitions);
        for (key, value) in &self.torn {
            value.iter().try_for_each(|value| trial.restore(key, value)).map_err(unusable)?;
        }
        self.entries.iter().try_for_each(|(key, value)| task.restore(key, value)).map_err(unusable)?;
        task.resume();
        Ok(task)
    }

    /// The records that undo a torn commit.
    pub(super) fn repair(self) -> Vec<StateRecord> {
        let undo = |(key, _): StateRecord| {
            let value = self.entries.get(&key).cloned();
            (key, value)
        };
        self.torn.into_iter().map(undo).collect()
    }

    /// The records that delete it all, but for the claims.
    pub(super) fn delete(self) -> Vec<StateRecord> {
        let keys = self.entries.into_keys().chain(self.torn.into_iter().map(|(key, _)| key));
        keys.chain(self.position.map(|_| Position::KEY.to_vec())).map(|key| (key, None)).collect()
    }
}

pub(super) fn write_states(
    producer: &mut dyn Producer,
    stage: &Stage,
    partition: i32,
    records: &[StateRecord],
) -> Result<(), Failure> {
    for (key, value) in records {
        producer.write_state(&stage.state_topic, partition, key, value.as_deref())?;
    }
    Ok(())
}

/// Writes the state that has changed since the last call, and the position.
pub(crate) fn write_checkpoint(
    stage: &Stage,
    partition: i32,
    graph: &mut Graph,
    position: &Position,
    producer: &mut dyn Producer,
) -> Result<(), Failure> {
    let mut saved = Ok(());
    graph.save_tasks(|_, key, value| {
        if saved.is_ok() {
            saved = producer.write_state(&stage.state_topic, partition, key, value);
        }
    });
    saved?;
    // The position goes last, which is how a restore knows that a commit is whole.
    Ok(producer.write_state(&stage.state_topic, partition, Position::KEY, Some(&position.encode()))?)
}
