//! A task's state and position as last committed, from its partition of the state topic.

use std::collections::HashMap;
use std::ops::ControlFlow;

use rdkafka::Message;
use swale_crds::Stage;
use swale_stages::{StateError, Task};

use super::claims::{self, Claims};
use super::position::{self, Position};
use super::scanner::Scanner;
use crate::error::{Error, Failure};

/// A record for a state topic. No value deletes the key.
pub(crate) type StateRecord = (Vec<u8>, Option<Vec<u8>>);

#[derive(Default)]
pub(crate) struct Checkpoint {
    pub(crate) partition: i32,
    pub(crate) position: Option<Position>,
    pub(crate) claims: Claims,
    entries: HashMap<Vec<u8>, Vec<u8>>,
    /// The position is the last record of each commit. These came after the last position, so a power cut has taken
    /// the rest of their commit, and they don't count.
    torn: Vec<StateRecord>,
    /// The offset up to which the partition has been read.
    end: i64,
}

impl Checkpoint {
    pub(crate) fn new(partition: i32) -> Self {
        Self { partition, ..Self::default() }
    }

    /// Takes in what has been committed since the last call.
    pub(crate) fn read_on(&mut self, stage: &Stage, scanner: &Scanner<'_>) -> Result<(), Failure> {
        let (topic, partition) = (&stage.state_topic, self.partition);
        let (extent, mut position, mut claims) = (scanner.extent(topic, partition)?, None, Vec::new());
        scanner.read(topic, partition, extent.start.max(self.end)..extent.end, |record| {
            let (key, value) = (record.key().unwrap_or_default(), record.payload().map(<[u8]>::to_vec));
            if let Some(writer) = key.strip_prefix(claims::KEY_PREFIX.as_bytes()) {
                claims.push((String::from_utf8_lossy(writer).into_owned(), value));
            } else if key == position::KEY {
                position = Some(value);
                for (key, value) in self.torn.drain(..) {
                    match value {
                        Some(value) => self.entries.insert(key, value),
                        None => self.entries.remove(&key),
                    };
                }
            } else {
                self.torn.push((key.to_vec(), value));
            }
            ControlFlow::Continue(())
        })?;
        self.end = extent.end;
        let unusable = |cause| Error::State { topic: topic.clone(), partition, cause };
        if let Some(json) = position {
            self.position = json.map(|json| Position::decode(&json)).transpose().map_err(unusable)?;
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

    /// The task as it was, on so many input `partitions`.
    pub(crate) fn task(&self, stage: &Stage, partitions: usize) -> Result<Task, Error> {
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
    pub(crate) fn repair(self) -> Vec<StateRecord> {
        let undo = |(key, _): StateRecord| {
            let value = self.entries.get(&key).cloned();
            (key, value)
        };
        self.torn.into_iter().map(undo).collect()
    }

    /// The records that delete it all, but for the claims.
    pub(crate) fn delete(self) -> Vec<StateRecord> {
        let keys = self.entries.into_keys().chain(self.torn.into_iter().map(|(key, _)| key));
        keys.chain(self.position.map(|_| position::KEY.to_vec())).map(|key| (key, None)).collect()
    }
}
