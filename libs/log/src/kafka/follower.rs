//! Reading topics as they grow, in no group and with no position kept.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use swale_events::Timestamp;

use crate::log::{Follower, LogError};

use super::config::Kafka;
use super::reports::Reports;

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct KafkaFollower {
    consumer: BaseConsumer<Reports>,
    /// For each partition, the end that it had when it was added, if there was anything to read before that.
    topics: BTreeMap<String, Vec<Option<i64>>>,
}

impl KafkaFollower {
    pub(super) fn new(kafka: &Kafka) -> KafkaResult<Self> {
        let defaults = [
            ("queued.max.messages.kbytes", "1024"),
            ("max.partition.fetch.bytes", "131072"),
            ("fetch.max.bytes", "1048576"),
            ("fetch.queue.backoff.ms", "5"),
        ];
        let required = [
            ("group.id", "swale"),
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
        ];
        Ok(Self {
            consumer: kafka.client(&defaults, &required).create_with_context(Reports)?,
            topics: BTreeMap::new(),
        })
    }
}

impl Follower for KafkaFollower {
    fn add(&mut self, topic: &str, since: Timestamp) -> Result<(), LogError> {
        if self.topics.contains_key(topic) {
            return Ok(());
        }
        // The ends first: where nothing is so late yet, starting at that end skips nothing that has come since.
        let partitions = partitions(&self.consumer, topic)?;
        let ends = offsets_at(&self.consumer, &partitions, Offset::End)?;
        let starts = offsets_at(&self.consumer, &partitions, Offset::Offset(since.0.max(0)))?;
        let mut goals = Vec::new();
        for (mut start, end) in starts.elements().into_iter().zip(ends.elements()) {
            if start.offset() == Offset::End {
                start.set_offset(end.offset())?;
            }
            goals.push(end.offset().to_raw().filter(|end| start.offset().to_raw() < Some(*end)));
        }
        self.consumer.incremental_assign(&starts)?;
        self.topics.insert(topic.into(), goals);
        Ok(())
    }

    fn ping(&self, topic: &str) -> Result<(), LogError> {
        partitions(&self.consumer, topic).map(drop)
    }

    fn retain(&mut self, wanted: &dyn Fn(&str) -> bool) -> Result<(), LogError> {
        for (topic, goals) in self.topics.extract_if(.., |topic, _| !wanted(topic)) {
            let mut partitions = TopicPartitionList::new();
            partitions.add_partition_range(&topic, 0, goals.len() as i32 - 1);
            self.consumer.incremental_unassign(&partitions)?;
        }
        Ok(())
    }

    fn poll(&mut self, on_record: &mut dyn FnMut(&str, &[u8])) {
        let waits = [Duration::from_millis(200)].into_iter().chain([Duration::ZERO; 1_000]);
        for record in waits.map_while(|wait| self.consumer.poll(wait)).flatten() {
            on_record(record.topic(), record.payload().unwrap_or_default());
        }
    }

    fn has_caught_up(&self) -> bool {
        let Ok(positions) = self.consumer.position() else { return false };
        let position = |topic: &str, partition| positions.find_partition(topic, partition)?.offset().to_raw();
        let is_read = |(topic, goals): (&String, &Vec<Option<i64>>)| {
            (0..)
                .zip(goals)
                .all(|(partition, goal)| goal.is_none() || position(topic.as_str(), partition) >= *goal)
        };
        self.topics.iter().all(is_read)
    }
}

pub(super) fn partitions(
    client: &BaseConsumer<Reports>,
    topic: &str,
) -> Result<TopicPartitionList, LogError> {
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, count_partitions(client.client(), topic, TIMEOUT)? - 1);
    Ok(partitions)
}

pub(super) fn count_partitions(
    client: &Client<impl ClientContext>,
    topic: &str,
    timeout: Duration,
) -> Result<i32, LogError> {
    let metadata = client.fetch_metadata(Some(topic), timeout)?;
    let cause = match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
        Some((_, count @ 1..)) => return Ok(count as i32),
        Some((Some(error), _)) => error.into(),
        _ => RDKafkaErrorCode::UnknownTopic,
    };
    Err(LogError::NoTopic { topic: topic.into(), cause: cause.to_string() })
}

impl From<KafkaError> for LogError {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) => Self::Full,
            _ if error.rdkafka_error_code() == Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                Self::Forbidden(format!("Kafka: {error}"))
            }
            other => Self::Kafka(other.to_string()),
        }
    }
}

pub(super) fn offsets_at(
    client: &BaseConsumer<Reports>,
    partitions: &TopicPartitionList,
    time: Offset,
) -> KafkaResult<TopicPartitionList> {
    let mut query = partitions.clone();
    query.set_all_offsets(time)?;
    let found = client.offsets_for_times(query, TIMEOUT)?;
    found.elements().iter().try_for_each(|one| one.error())?;
    Ok(found)
}
