//! Kafka as a [`TransactionalLog`], for the tasks of one engine.

mod consumer;
mod membership;
mod producer;
mod repairs;
mod requests;
mod scanner;
mod watcher;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};
use swale_events::Timestamp;
use swale_service::Service;

use self::consumer::KafkaConsumer;
use self::membership::KafkaMembership;
use self::producer::KafkaProducer;
use self::requests::Requests;
use self::scanner::KafkaScanner;
pub(super) use self::scanner::read;
use self::watcher::{KafkaWatch, Watchers};
use super::reader::{Reader, count_partitions};
use super::{Kafka, Reports, no_client};
use crate::{
    Consumer, Isolation, LogError, Membership, Message, Producer, Properties, Record, Scanner, Source,
    TransactionalLog, Watch,
};

/// A starting engine looks topics up again and again, and must notice a stop in between.
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);
/// A client that gets nowhere for this long is replaced.
const STALLED_AFTER: Duration = Duration::from_secs(30);

pub struct KafkaTransactionalLog(Arc<Shared>);

struct Shared {
    kafka: Kafka,
    topic_prefix: String,
    /// The consumer group that the engine may use, and so the `group.id` of its readers.
    group: String,
    service: Service,
    /// Looks topics up, and sends what may be lost. It takes part in no transaction.
    plain_producer: BaseProducer<Reports>,
    watchers: Watchers,
    requests: Requests,
    /// Of the tasks that watch a watermark.
    wakers: Mutex<Vec<Weak<Waker>>>,
    /// What a transaction needs in order to commit a group's offsets, by the group's name.
    groups: Mutex<HashMap<String, Arc<ConsumerGroupMetadata>>>,
    /// By transactional ID, for those that have needed more than the usual timeout.
    transaction_timeouts: Mutex<HashMap<String, Duration>>,
}

impl KafkaTransactionalLog {
    /// Its threads end when `service` stops, or with the process if they are waiting for Kafka.
    pub fn new(kafka: &Kafka, topic_prefix: &str, group: &str, service: &Service) -> Result<Self, LogError> {
        let defaults = [("linger.ms", "0"), ("message.timeout.ms", "2000")];
        let required = [("enable.idempotence", "false"), ("partitioner", "murmur2_random")];
        let plain_producer = kafka.client(&defaults, &required).create_with_context(Reports(()));
        Ok(Self(Arc::new(Shared {
            kafka: kafka.clone(),
            topic_prefix: topic_prefix.into(),
            group: group.into(),
            service: service.clone(),
            plain_producer: plain_producer.map_err(no_client)?,
            watchers: Watchers::default(),
            requests: Requests::default(),
            wakers: Mutex::default(),
            groups: Mutex::default(),
            transaction_timeouts: Mutex::default(),
        })))
    }
}

impl TransactionalLog for KafkaTransactionalLog {
    fn properties(&self) -> Properties {
        Properties {
            commit_interval: Duration::from_millis(100),
            // Stages that feed each other save a commit for each hop, so they can afford more commits.
            chain_commit_interval: Duration::from_millis(25),
            tick_millis: self.0.requests.tick_millis(),
            is_local: false,
            retention_advice: "raise the topic's retention",
        }
    }

    fn partitions(&self, topic: &str) -> Result<i32, LogError> {
        let count = count_partitions(self.0.plain_producer.client(), topic, METADATA_TIMEOUT);
        // Polling is what logs the client's own account of what is wrong.
        count.inspect_err(|_| self.0.plain_producer.poll(Duration::from_millis(10)))
    }

    fn join(&self, group: &str, topic: &str) -> Result<Box<dyn Membership>, LogError> {
        requests::follow(&self.0)?;
        repairs::watch(&self.0, topic)?;
        Ok(Box::new(KafkaMembership::join(&self.0.kafka, group, topic)?))
    }

    fn open(
        &self,
        id: &str,
        written: &[(&str, i32)],
        on_progress: Box<dyn Fn()>,
    ) -> Result<Box<dyn Producer>, LogError> {
        Ok(Box::new(KafkaProducer::open(&self.0, id, written, on_progress)?))
    }

    fn scanner(&self) -> Result<Box<dyn Scanner>, LogError> {
        Ok(Box::new(KafkaScanner::new(&self.0)?))
    }

    fn consumer(&self, is_backlog: bool, waker: Waker) -> Result<Box<dyn Consumer>, LogError> {
        Ok(Box::new(KafkaConsumer::new(&self.0, is_backlog, waker)?))
    }

    fn watch(
        &self,
        topic: &str,
        source: Option<Source<'_>>,
        waker: Waker,
    ) -> Result<Box<dyn Watch>, LogError> {
        let waker = Arc::new(waker);
        self.0.wakers.lock().push(Arc::downgrade(&waker));
        Ok(Box::new(KafkaWatch::new(&self.0, topic, source, waker)?))
    }

    fn requested(&self, group: &str, after: Timestamp) -> Option<Timestamp> {
        self.0.requests.first_after(group, after)
    }

    fn send(&self, record: Record) {
        self.0.send(record);
    }
}

impl Shared {
    /// A client can ask about only its own group. Making one also yields the group's [`metadata`](Self::metadata_of).
    fn reader_of_group(&self, group: &str) -> Result<Background<Reader>, LogError> {
        let reader = self.kafka.reader(group, Isolation::Uncommitted, &[], &[])?;
        let metadata =
            reader.group_metadata().ok_or_else(|| LogError::Kafka("the consumer has no group".into()))?;
        self.groups.lock().insert(group.into(), metadata.into());
        Ok(Background(Some(reader)))
    }

    fn metadata_of(&self, group: &str) -> Result<Arc<ConsumerGroupMetadata>, LogError> {
        if !self.groups.lock().contains_key(group) {
            self.reader_of_group(group)?;
        }
        Ok(self.groups.lock()[group].clone())
    }

    fn send(&self, Record { topic, key, payload, .. }: Record) {
        let topic = [&*self.topic_prefix, &topic].concat();
        if let Err((cause, _)) =
            self.plain_producer.send(BaseRecord::to(&topic).key(key.as_str()).payload(&payload))
        {
            tracing::debug!(%cause, %topic, "can't write a record");
        }
        // Each poll takes one report, of which a record leaves one, or more in an outage.
        (0..4).for_each(|_| self.plain_producer.poll(Duration::ZERO));
    }

    /// Has every task look at its watermarks, and at those that are requested of it.
    fn wake_tasks(&self) {
        self.wakers.lock().retain(|waker| waker.upgrade().inspect(|waker| waker.wake_by_ref()).is_some());
    }
}

fn no_thread(error: std::io::Error) -> LogError {
    LogError::Unusable(format!("can't start a thread: {error}"))
}

pub(super) fn message(record: &impl rdkafka::Message) -> Message<'_> {
    let timestamp = Timestamp(record.timestamp().to_millis().unwrap_or_default());
    Message { offset: record.offset(), timestamp, payload: record.payload().unwrap_or_default() }
}

/// A client that is closed on another thread, since closing takes a tenth of a second, and blocks while Kafka is away.
struct Background<T: Send + 'static>(Option<T>);

impl<T: Send> std::ops::Deref for Background<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the client")
    }
}

impl<T: Send> Drop for Background<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        // Without a thread, it is closed here.
        let _ = thread::Builder::new().spawn(move || drop(client));
    }
}
