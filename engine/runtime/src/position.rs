//! Where a task is in its inputs.
//!
//! It is kept in the state topic, as JSON under the key `position`, so that state and position can only be
//! found together. The group's offsets say the same, for lag monitors and the next stage, but Kafka expires
//! those after a week's pause.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swale_crds::{Stage, StartFrom, Topic};
use swale_events::Timestamp;
use swale_stages::StateError;

pub(crate) const KEY: &[u8] = b"position";
const FORMAT_VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Position {
    version: u8,
    /// Tells one computation from the next with the same ID.
    pub(crate) start_time: Option<Timestamp>,
    pub(crate) discard_before: Option<Timestamp>,
    /// The next offset to read, by topic and partition.
    pub(crate) offsets: BTreeMap<Topic, BTreeMap<i32, i64>>,
}

impl Position {
    /// Of a computation that has read nothing yet.
    pub(crate) fn new(stage: &Stage) -> Self {
        Self {
            version: FORMAT_VERSION,
            start_time: stage.start_time,
            discard_before: stage.start_time.filter(|_| stage.start_from == StartFrom::Creation),
            offsets: BTreeMap::new(),
        }
    }

    pub(crate) fn decode(json: &[u8]) -> Result<Self, StateError> {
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

    pub(crate) fn offset(&self, topic: &Topic, partition: i32) -> Option<i64> {
        self.offsets.get(topic)?.get(&partition).copied()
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
}
