//! A producer for what may be lost without harm. It is made for the first record, and takes part in no transaction.

use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord};
use swale_crds::Topic;
use swale_log::Record;
use swale_log::kafka::{Kafka, Reports};

pub(crate) struct BestEffort {
    topic_prefix: String,
    producer: OnceLock<Option<BaseProducer<Reports>>>,
}

impl BestEffort {
    pub(crate) fn new(topic_prefix: &str) -> Self {
        Self { topic_prefix: topic_prefix.into(), producer: OnceLock::new() }
    }

    pub(crate) fn send(&self, kafka: &Kafka, Record { topic, key, payload, .. }: &Record) {
        let defaults = [("linger.ms", "0"), ("message.timeout.ms", "2000")];
        let required = [("enable.idempotence", "false"), ("partitioner", "murmur2_random")];
        let connect = || kafka.client(&defaults, &required).create_with_context(Reports).ok();
        let Some(producer) = self.producer.get_or_init(connect) else { return };
        let topic = Topic::new(&self.topic_prefix, topic);
        if let Err((cause, _)) = producer.send(BaseRecord::to(&topic).key(key.as_str()).payload(payload)) {
            tracing::debug!(%cause, %topic, "can't write a record");
        }
        // Each call takes one report, of which a record leaves one, or more in an outage.
        (0..4).for_each(|_| producer.poll(Duration::ZERO));
    }
}
