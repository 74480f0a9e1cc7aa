use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::eventually;

/// A committed record, as any Kafka client would see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub partition: i32,
    pub key: Option<String>,
    pub timestamp: i64,
    pub text: String,
}

impl Record {
    pub fn event(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

/// One field of each record's event.
pub fn column(records: &[Record], field: &str) -> Value {
    records.iter().map(|record| record.event()[field].take()).collect()
}

/// Reads a topic from its start, and keeps what it has read.
pub struct Reader {
    consumer: BaseConsumer,
    records: Vec<Record>,
}

impl Reader {
    pub(crate) fn new(servers: &str, topic: &str) -> Self {
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", servers)
            .set("group.id", "tests")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("isolation.level", "read_committed")
            .set("fetch.wait.max.ms", "50")
            .set("fetch.queue.backoff.ms", "10")
            .create()
            .unwrap();
        let count = eventually(&format!("the partitions of {topic}"), || {
            let metadata = consumer.fetch_metadata(Some(topic), Duration::from_secs(5)).ok()?;
            Some(metadata.topics().first()?.partitions().len()).filter(|count| *count > 0)
        });
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, count as i32 - 1);
        partitions.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&partitions).unwrap();
        let mut reader = Self { consumer, records: Vec::new() };
        let mut at_end = vec![false; count];
        eventually(&format!("the end of {topic}"), || {
            reader.poll(|partition| at_end[partition as usize] = true);
            at_end.iter().all(|reached| *reached).then_some(())
        });
        reader
    }

    /// All that has come by now.
    pub fn records(&mut self) -> &[Record] {
        self.poll(drop);
        &self.records
    }

    pub fn events(&mut self) -> Vec<Value> {
        self.records().iter().map(Record::event).collect()
    }

    fn poll(&mut self, mut at_end: impl FnMut(i32)) {
        while let Some(polled) = self.consumer.poll(Duration::ZERO) {
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            match polled {
                Ok(record) => self.records.push(Record {
                    partition: record.partition(),
                    key: record.key().map(text),
                    timestamp: record.timestamp().to_millis().unwrap(),
                    text: text(record.payload().unwrap_or_default()),
                }),
                Err(KafkaError::PartitionEOF(partition)) => at_end(partition),
                Err(_) => {}
            }
        }
    }

    /// Partition by partition, each in its order.
    pub(crate) fn into_records(mut self) -> Vec<Record> {
        self.records.sort_by_key(|record| record.partition);
        self.records
    }
}
