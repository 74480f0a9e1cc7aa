//! Reading topics as they grow, in no group and with no position kept.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};
use swale_events::Timestamp;

use super::Kafka;
use super::reader::{Reader, offsets_at, partitions_of};
use crate::{Follower, Isolation, LogError};

pub(super) struct KafkaFollower {
    consumer: Reader,
    /// For each partition, the end that it had when it was added, if there was anything to read before that.
    topics: BTreeMap<String, Vec<Option<i64>>>,
}

impl KafkaFollower {
    pub(super) fn new(kafka: &Kafka) -> Result<Self, LogError> {
        let defaults = [
            ("queued.max.messages.kbytes", "1024"),
            ("max.partition.fetch.bytes", "131072"),
            ("fetch.max.bytes", "1048576"),
            ("fetch.queue.backoff.ms", "5"),
        ];
        let consumer =
            kafka.reader("swale", Isolation::Committed, &defaults, &[("auto.offset.reset", "earliest")])?;
        Ok(Self { consumer, topics: BTreeMap::new() })
    }
}

impl Follower for KafkaFollower {
    fn add(&mut self, topic: &str, since: Timestamp) -> Result<(), LogError> {
        if self.topics.contains_key(topic) {
            return Ok(());
        }
        // The ends first: where nothing is so late yet, starting at that end skips nothing that has come since.
        let partitions = partitions_of(&self.consumer, topic)?;
        let ends = offsets_at(&self.consumer, &partitions, None)?;
        let starts = offsets_at(&self.consumer, &partitions, Some(since))?;
        let (mut assignment, mut goals) = (TopicPartitionList::new(), Vec::new());
        for (partition, (start, end)) in (0..).zip(starts.into_iter().zip(ends)) {
            let start = start.or(end);
            assignment.add_partition_offset(topic, partition, start.map_or(Offset::End, Offset::Offset))?;
            goals.push(end.filter(|_| start < end));
        }
        self.consumer.incremental_assign(&assignment)?;
        self.topics.insert(topic.into(), goals);
        Ok(())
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
