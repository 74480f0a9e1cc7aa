//! Reading the bundled Kafka from outside the cluster.

use std::collections::HashMap;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::release::{FIRST, Forward, KAFKA_PORT};

const PARTITIONS: i32 = 4;

/// The committed events of some topics, from their beginning. Only one can exist at a time.
pub(crate) struct Reader {
    consumer: BaseConsumer,
    events: HashMap<String, Vec<Value>>,
    _forward: Forward,
}

impl Reader {
    pub(crate) fn new(topics: &[&str]) -> Self {
        let forward = FIRST.forward("pod/swale-kafka-0", &format!("{0}:{0}", *KAFKA_PORT));
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", &forward.address)
            .set("group.id", "cluster-tests")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .create()
            .unwrap();
        let mut partitions = TopicPartitionList::new();
        for topic in topics {
            partitions.add_partition_range(topic, 0, PARTITIONS - 1);
        }
        partitions.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&partitions).unwrap();
        let events = topics.iter().map(|topic| (topic.to_string(), Vec::new())).collect();
        Self { consumer, events, _forward: forward }
    }

    /// What has come on `topic` so far.
    pub(crate) fn events(&mut self, topic: &str) -> &[Value] {
        while let Some(message) = self.consumer.poll(Duration::from_millis(50)) {
            let message = message.unwrap();
            let event = serde_json::from_slice(message.payload().unwrap()).unwrap();
            self.events.get_mut(message.topic()).unwrap().push(event);
        }
        &self.events[topic]
    }
}
