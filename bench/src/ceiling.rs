//! The least that any engine on librdkafka must do: read each record, and write it to each output. No transactions.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use swale_tests::PARTITIONS;

/// The race follows the group's offsets.
const COMMIT_EVERY: usize = 50_000;

pub(crate) fn run(brokers: &str, group: &str, input: &str, outputs: &[String]) {
    let config = |properties: &[(&str, &str)]| -> ClientConfig {
        let all = properties.iter().copied().chain([("bootstrap.servers", brokers)]);
        all.map(|(name, value)| (name.to_string(), value.to_string())).collect()
    };
    let consumer: BaseConsumer = config(&[
        ("group.id", group),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("queued.max.messages.kbytes", "4096"),
        ("max.partition.fetch.bytes", "262144"),
        ("fetch.queue.backoff.ms", "5"),
    ])
    .create()
    .unwrap();
    let producer: BaseProducer = config(&[
        ("compression.type", "lz4"),
        ("batch.size", "262144"),
        ("delivery.report.only.error", "true"),
    ])
    .create()
    .unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(input, 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    loop {
        for record in std::iter::from_fn(|| consumer.poll(Duration::from_millis(100))).take(COMMIT_EVERY) {
            let record = record.unwrap();
            for topic in outputs {
                let copy =
                    BaseRecord { key: record.key(), payload: record.payload(), ..BaseRecord::to(topic) };
                crate::workload::send(&producer, copy.partition(record.partition()));
            }
        }
        // It fails only while there is no position yet.
        let _ = consumer.commit(&consumer.position().unwrap(), CommitMode::Async);
    }
}
