use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use swale_events::Timestamp;

use super::follower::KafkaFollower;
use super::lookback::KafkaLookback;
use super::reader::{count_partitions, offsets_and_caveats, offsets_at, partitions_of};
use super::{Kafka, Reports};
use crate::{Caveats, Follower, Isolation, Log, LogError, Lookback, Progress, Record};

const FIND_TIMEOUT: Duration = Duration::from_secs(2);

/// Records are partitioned by key, as Java's clients do it.
pub struct KafkaLog {
    kafka: Kafka,
    producer: FutureProducer<Reports>,
    prefix: String,
}

impl KafkaLog {
    pub fn new(kafka: &Kafka, topic_prefix: &str) -> Result<Self, LogError> {
        let defaults = [
            ("linger.ms", "2"),
            // A device is waiting for the answer, and can send again.
            ("message.timeout.ms", "5000"),
            ("queue.buffering.max.kbytes", "32768"),
            ("queue.buffering.max.messages", "100000"),
        ];
        let required = [("acks", "all"), ("enable.idempotence", "true"), ("partitioner", "murmur2_random")];
        let producer = kafka.client(&defaults, &required).create_with_context(Reports(()))?;
        Ok(Self { kafka: kafka.clone(), producer, prefix: topic_prefix.into() })
    }
}

impl Log for KafkaLog {
    fn prefix(&self) -> &str {
        &self.prefix
    }

    fn publish(&self, records: Vec<Record>) -> BoxFuture<'_, Result<(), LogError>> {
        Box::pin(async move {
            // Nothing is queued after a record that found no room, so a batch is never left with a hole.
            let queued = records.into_iter().map(|Record { topic, key, received_at, payload }| {
                let topic = [&*self.prefix, &topic].concat();
                let mut record = FutureRecord::to(&topic).key(key.as_str());
                record.payload = Some(&payload).filter(|payload| !payload.is_empty());
                self.producer.send_result(record.timestamp(received_at.0)).map_err(|(error, _)| error)
            });
            for delivery in queued.collect::<Result<Vec<_>, _>>()? {
                delivery.await.map_err(|_| LogError::Closed)?.map_err(|(error, _)| error)?;
            }
            Ok(())
        })
    }

    fn find_topic(&self, topic: &str) -> Result<(), LogError> {
        count_partitions(self.producer.client(), &[&self.prefix, topic].concat(), FIND_TIMEOUT).map(drop)
    }

    fn fatal_error(&self) -> Option<LogError> {
        self.producer.client().fatal_error().map(|(_, message)| LogError::Fatal(message))
    }

    fn follower(&self) -> Result<Box<dyn Follower>, LogError> {
        Ok(Box::new(KafkaFollower::new(&self.kafka)?))
    }

    fn lookback(&self) -> Result<Arc<dyn Lookback>, LogError> {
        Ok(Arc::new(KafkaLookback::new(&self.kafka)?))
    }

    fn deletes_what_is_in_force(&self) -> bool {
        true
    }

    fn progress(&self, group: &str, inputs: &[String]) -> Result<Progress, LogError> {
        let reader = self.kafka.reader(group, Isolation::Uncommitted, &[], &[])?;
        let (mut lag, mut watermarks) = (None, Vec::new());
        let mut caveats = Caveats::default();
        for topic in inputs {
            let partitions = partitions_of(&reader, topic)?;
            let ends = offsets_at(&reader, &partitions, None)?;
            for ((committed, of_task), end) in
                offsets_and_caveats(&reader, &partitions)?.into_iter().zip(ends)
            {
                if let Some((read, end)) = committed.offset.zip(end) {
                    *lag.get_or_insert(0) += (end - read).max(0);
                    watermarks.extend(committed.watermark);
                    caveats = caveats.and(of_task);
                }
            }
        }
        Ok(Progress {
            lag,
            watermark: watermarks.into_iter().min().filter(|time| *time > Timestamp::MIN),
            caveats,
        })
    }
}
