//! How far a stage has got, as its group's offsets tell.

use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use crate::follower::{offsets_at, partitions};
use crate::{Kafka, Reports};

/// The metadata of a stage's offsets. A later format keeps `completeThrough`, so that releases can be mixed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Promise {
    version: u8,
    complete_through: Timestamp,
}

impl Promise {
    pub fn write(complete_through: Timestamp) -> String {
        serde_json::to_string(&Self { version: 1, complete_through }).expect("a promise is two numbers")
    }

    pub fn read(metadata: &str) -> Option<Timestamp> {
        Some(serde_json::from_str::<Self>(metadata).ok()?.complete_through)
    }
}

/// Each is none until the group has committed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Offsets still to be read.
    pub lag: Option<i64>,
    pub complete_through: Option<Timestamp>,
}

impl Progress {
    /// Blocks. The client is made for this call, since one can ask about only its own group.
    pub fn of(kafka: &Kafka, group: &str, inputs: &[String]) -> KafkaResult<Self> {
        let required =
            [("group.id", group), ("isolation.level", "read_uncommitted"), ("enable.auto.commit", "false")];
        let client: BaseConsumer<Reports> = kafka.client(&[], &required).create_with_context(Reports)?;
        let (mut lag, mut promises) = (None, Vec::new());
        for topic in inputs {
            let partitions = partitions(&client, topic)?;
            let ends = offsets_at(&client, &partitions, Offset::End)?;
            for (at, end) in client
                .committed_offsets(partitions, Duration::from_secs(5))?
                .elements()
                .iter()
                .zip(ends.elements())
            {
                if let (Offset::Offset(read), Offset::Offset(end)) = (at.offset(), end.offset()) {
                    *lag.get_or_insert(0) += (end - read).max(0);
                    promises.extend(Promise::read(at.metadata()));
                }
            }
        }
        Ok(Self { lag, complete_through: promises.into_iter().min().filter(|time| *time > Timestamp::MIN) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_promise_is_written_in_format_1() {
        assert_eq!(
            Promise::write(Timestamp(1_780_300_800_000)),
            r#"{"version":1,"completeThrough":1780300800000}"#
        );
    }
}
