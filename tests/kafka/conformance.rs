//! Holds Kafka to the checks that the simulated log and a data folder's pass.

use std::sync::Arc;

use rdkafka::producer::{FutureProducer, FutureRecord};
use swale_events::topics;
use swale_log::kafka::{Kafka, KafkaOptions, KafkaTransactionalLog};
use swale_log::{Isolation, SystemClock, TransactionalLog};
use swale_service::Service;
use swale_tests::{block_on, eventually};

use crate::suite::{Check, Subject};

fn on_kafka(name: &str, check: Check) {
    // A topic's name has a limit, and a check's is long.
    let site = crate::site(&format!("conformance-{}", &name[name.len() - 30..]), &[]);
    let options =
        KafkaOptions { kafka_bootstrap_servers: site.bootstrap_servers.clone(), kafka_properties: None };
    let (kafka, service, stage) =
        (Kafka::new(&options).unwrap(), Service::default(), site.stage("Splitter/site"));
    let log = KafkaTransactionalLog::new(&kafka, stage.topic_prefix(), &stage.group, &service).unwrap();
    let producer: FutureProducer = site.client_config().create().unwrap();
    let [input, output, other] =
        [topics::TELEMETRY, topics::MEASUREMENTS, topics::NOTICES].map(|name| site.topic(name));
    let topics = [input, output, other, stage.state_topic.to_string()];
    for topic in &topics {
        let is_led =
            || log.partitions(topic).and_then(|_| log.scanner()?.extent(topic, 0, Isolation::Committed));
        eventually("the new topic's leader", || is_led().ok());
    }
    check(&Subject {
        log: Arc::new(log),
        clock: Arc::new(SystemClock),
        topics,
        publish: Box::new(move |topic, time, payload| {
            let record = FutureRecord::<(), _>::to(topic).partition(0).timestamp(time.0);
            block_on(producer.send_result(record.payload(payload)).unwrap()).unwrap().unwrap();
        }),
    });
    service.stop.cancel();
}

crate::suite::for_every_log!(on_kafka, #[ignore = "needs Kafka: tests/run kafka"]);
crate::suite::for_kafka!(on_kafka, #[ignore = "needs Kafka: tests/run kafka"]);
