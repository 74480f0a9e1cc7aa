//! Reading a topic as it grows, in no group and with no position kept.

use std::collections::HashSet;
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

/// Reads the committed records of `topic` from `since` on, until the receiver is dropped. It waits for the topic
/// to exist.
pub fn follow(kafka: &Kafka, topic: String, since: Timestamp) -> KafkaResult<Receiver<Heard>> {
    let defaults = [
        ("queued.max.messages.kbytes", "2048"),
        ("max.partition.fetch.bytes", "262144"),
        ("fetch.queue.backoff.ms", "5"),
    ];
    let required = [
        ("group.id", "swale"),
        ("isolation.level", "read_committed"),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("auto.offset.reset", "earliest"),
    ];
    let consumer: BaseConsumer<Reports> = kafka.client(&defaults, &required).create_with_context(Reports)?;
    let (sender, receiver) = hearing();
    thread::spawn(move || {
        while !sender.is_closed() {
            match assign(&consumer, &topic, since) {
                Ok(partitions) => return relay(&consumer, partitions, &sender),
                Err(error) => tracing::debug!(%error, "waiting for the topic to follow"),
            }
            consumer.poll(Duration::from_millis(100));
            thread::sleep(Duration::from_millis(900));
        }
    });
    Ok(receiver)
}

/// Gives the number of partitions.
fn assign(consumer: &BaseConsumer<Reports>, topic: &str, since: Timestamp) -> KafkaResult<usize> {
    let mut partitions = TopicPartitionList::new();
    match consumer
        .fetch_metadata(Some(topic), TIMEOUT)?
        .topics()
        .first()
        .map(|found| found.partitions().len())
    {
        Some(count @ 1..) => partitions.add_partition_range(topic, 0, count as i32 - 1),
        _ => return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopic)),
    }
    let offsets_at = |time: Offset| {
        let mut query = partitions.clone();
        query.set_all_offsets(time)?;
        let found = consumer.offsets_for_times(query, TIMEOUT)?;
        found.elements().iter().try_for_each(|one| one.error())?;
        KafkaResult::Ok(found)
    };
    // The ends first: where nothing is so late yet, starting at that end skips nothing that has come since.
    let (ends, starts) = (offsets_at(Offset::End)?, offsets_at(Offset::Offset(since.0.max(0)))?);
    for mut start in starts.elements().into_iter().filter(|start| start.offset() == Offset::End) {
        let end = ends.find_partition(start.topic(), start.partition()).map(|end| end.offset());
        start.set_offset(end.unwrap_or(Offset::End))?;
    }
    consumer.assign(&starts)?;
    Ok(starts.count())
}

fn relay(consumer: &BaseConsumer<Reports>, partitions: usize, sender: &Sender<Heard>) {
    let mut at_end = HashSet::new();
    while !sender.is_closed() {
        let heard = match consumer.poll(Duration::from_millis(200)) {
            Some(Ok(record)) => Heard::Record(record.payload().unwrap_or_default().into()),
            Some(Err(KafkaError::PartitionEOF(partition)))
                if at_end.insert(partition) && at_end.len() == partitions =>
            {
                Heard::CaughtUp
            }
            _ => continue,
        };
        let _ = sender.blocking_send(heard);
    }
}
