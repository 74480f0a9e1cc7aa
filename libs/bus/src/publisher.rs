//! Publishing single events, outside any transaction.

use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use swale_events::{Name, Timestamp};

use crate::{Kafka, Reports};

/// One event on its way to a topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Without the topic prefix.
    pub topic: &'static str,
    pub key: Name,
    pub received_at: Timestamp,
    pub payload: Vec<u8>,
}

impl Record {
    pub fn of(topic: &'static str, key: &str, received_at: Timestamp, event: &impl serde::Serialize) -> Self {
        let payload = serde_json::to_vec(event).expect("events have text keys");
        Self { topic, key: key.into(), received_at, payload }
    }
}

/// Why the bus doesn't have a batch. It may have a part of it.
#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("too many events are waiting for the bus")]
    Full,
    #[error("the pipeline has stopped")]
    Closed,
    #[error("Kafka: {0}")]
    Kafka(#[from] KafkaError),
    #[error("Kafka has no usable topic {topic}: {cause}")]
    NoTopic { topic: String, cause: RDKafkaErrorCode },
    /// The publisher will never work again.
    #[error("the Kafka producer has failed for good: {0}")]
    Fatal(String),
}

/// Writes records, and says when the bus has them.
#[derive(Clone)]
pub struct Publisher(Destination);

#[derive(Clone)]
enum Destination {
    Kafka { producer: FutureProducer<Reports>, prefix: String },
    Memory(SyncSender<Vec<Record>>),
}

impl Publisher {
    /// Publishes to Kafka, partitioned by key as Java's clients do it.
    pub fn kafka(kafka: &Kafka, topic_prefix: &str) -> Result<Self, PublishError> {
        let defaults = [
            ("linger.ms", "2"),
            // A device is waiting for the answer, and can send again.
            ("message.timeout.ms", "5000"),
            ("queue.buffering.max.kbytes", "32768"),
            ("queue.buffering.max.messages", "100000"),
        ];
        let required = [("acks", "all"), ("enable.idempotence", "true"), ("partitioner", "murmur2_random")];
        let producer = kafka.client(&defaults, &required).create_with_context(Reports)?;
        Ok(Self(Destination::Kafka { producer, prefix: topic_prefix.to_owned() }))
    }

    /// Publishes to the receiver that comes with it, for which at most `batches` wait.
    pub fn memory(batches: usize) -> (Self, Receiver<Vec<Record>>) {
        let (sender, receiver) = sync_channel(batches);
        (Self(Destination::Memory(sender)), receiver)
    }

    /// Returns once the bus has every record. Records with one key keep their order.
    pub async fn publish(&self, records: Vec<Record>) -> Result<(), PublishError> {
        match &self.0 {
            Destination::Memory(sender) => sender.try_send(records).map_err(|error| match error {
                TrySendError::Full(_) => PublishError::Full,
                TrySendError::Disconnected(_) => PublishError::Closed,
            }),
            Destination::Kafka { producer, prefix } => {
                // Nothing is queued after a record that found no room, so a batch is never left with a hole.
                let queued = records.into_iter().map(|Record { topic, key, received_at, payload }| {
                    let topic = [prefix, topic].concat();
                    let record = FutureRecord::to(&topic).key(key.as_str()).payload(&payload);
                    producer.send_result(record.timestamp(received_at.0)).map_err(|(error, _)| match error {
                        KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) => PublishError::Full,
                        other => other.into(),
                    })
                });
                for delivery in queued.collect::<Result<Vec<_>, _>>()? {
                    delivery.await.map_err(|_| PublishError::Closed)?.map_err(|(error, _)| error)?;
                }
                Ok(())
            }
        }
    }

    /// Asks the bus whether it knows the topic. Blocks for up to `timeout`.
    pub fn find_topic(&self, topic: &str, timeout: Duration) -> Result<(), PublishError> {
        let Destination::Kafka { producer, prefix } = &self.0 else { return Ok(()) };
        let topic = [prefix, topic].concat();
        let metadata = producer.client().fetch_metadata(Some(&topic), timeout)?;
        let cause = match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
            Some((None, 1..)) => return Ok(()),
            Some((Some(error), _)) => error.into(),
            _ => RDKafkaErrorCode::UnknownTopic,
        };
        Err(PublishError::NoTopic { topic, cause })
    }

    /// The error that has ended this publisher, if one has.
    pub fn fatal_error(&self) -> Option<PublishError> {
        let Destination::Kafka { producer, .. } = &self.0 else { return None };
        producer.client().fatal_error().map(|(_, message)| PublishError::Fatal(message))
    }
}
