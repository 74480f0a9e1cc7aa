//! Reading topics as they grow, in no group and with no position kept.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};
use swale_events::Timestamp;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::{Kafka, Reports};

const WAITING: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Heard {
    Record(Vec<u8>),
    /// All that was there at the start has come.
    CaughtUp,
}

/// For whoever stands in for Kafka.
pub fn hearing() -> (Sender<Heard>, Receiver<Heard>) {
    channel(WAITING)
}

/// Reads `topic` from `since` on, until the receiver is dropped. It waits for the topic to exist.
pub fn follow(kafka: &Kafka, topic: String, since: Timestamp) -> KafkaResult<Receiver<Heard>> {
    let (mut follower, (sender, receiver)) = (Follower::new(kafka)?, hearing());
    thread::spawn(move || {
        while let Err(error) = follower.add(&topic, since) {
            tracing::debug!(%error, "waiting for the topic to follow");
            follower.poll(|_, _| {});
            thread::sleep(Duration::from_millis(900));
            if sender.is_closed() {
                return;
            }
        }
        let mut was_behind = true;
        while !sender.is_closed() {
            follower.poll(|_, payload| drop(sender.blocking_send(Heard::Record(payload.into()))));
            if was_behind && follower.has_caught_up() {
                was_behind = sender.blocking_send(Heard::CaughtUp).is_err();
            }
        }
    });
    Ok(receiver)
}

/// Reads the committed records of some topics.
pub struct Follower {
    consumer: BaseConsumer<Reports>,
    /// For each partition, the end that it had when it was added, if there was anything to read before that.
    topics: BTreeMap<String, Vec<Option<i64>>>,
}

impl Follower {
    pub fn new(kafka: &Kafka) -> KafkaResult<Self> {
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

    /// Starts on a topic, unless it has it already.
    pub fn add(&mut self, topic: &str, since: Timestamp) -> KafkaResult<()> {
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

    /// Fails unless Kafka answers, and has the topic.
    pub fn ping(&self, topic: &str) -> KafkaResult<()> {
        partitions(&self.consumer, topic).map(drop)
    }

    /// Stops reading the topics that are not `wanted`.
    pub fn retain(&mut self, wanted: impl Fn(&str) -> bool) -> KafkaResult<()> {
        for (topic, goals) in self.topics.extract_if(.., |topic, _| !wanted(topic)) {
            let mut partitions = TopicPartitionList::new();
            partitions.add_partition_range(&topic, 0, goals.len() as i32 - 1);
            self.consumer.incremental_unassign(&partitions)?;
        }
        Ok(())
    }

    /// Hands `hear` some records' topics and payloads, waiting a moment for the first.
    pub fn poll(&self, mut hear: impl FnMut(&str, &[u8])) {
        let waits = [Duration::from_millis(200)].into_iter().chain([Duration::ZERO; 1_000]);
        for record in waits.map_while(|wait| self.consumer.poll(wait)).flatten() {
            hear(record.topic(), record.payload().unwrap_or_default());
        }
    }

    /// Whether all that each topic held when it was added has been handed over.
    pub fn has_caught_up(&self) -> bool {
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

pub(crate) fn partitions(client: &BaseConsumer<Reports>, topic: &str) -> KafkaResult<TopicPartitionList> {
    let mut partitions = TopicPartitionList::new();
    match client.fetch_metadata(Some(topic), TIMEOUT)?.topics().first().map(|found| found.partitions().len())
    {
        Some(count @ 1..) => partitions.add_partition_range(topic, 0, count as i32 - 1),
        _ => return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopic)),
    }
    Ok(partitions)
}

pub(crate) fn offsets_at(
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
