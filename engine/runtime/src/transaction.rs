//! A task's outputs, changed state and position, committed as one.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaErrorCode;
use swale_bus::Reports;
use swale_stages::Event;

use crate::engine::{REQUEST_TIMEOUT, Reader, STUCK_AFTER};
use crate::error::{Error, Failure};
use crate::worker::Post;

/// The longest wait for Kafka to take any more of a transaction.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
/// An open transaction holds up every reader of its topics, so a dead pod's must not last long.
pub(crate) const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(80);

pub(crate) struct Transactions<'a> {
    post: &'a Post,
    producer: Arc<BaseProducer<Reports>>,
    opened: Option<Instant>,
}

impl<'a> Transactions<'a> {
    /// Takes the task over: whoever had it can write no more, and what they left open is aborted.
    pub(crate) fn fence(post: &'a Post, consumer: &Reader) -> Result<Self, Failure> {
        let timeout = post.transaction_timeout.get().as_millis().to_string();
        let defaults = [
            ("transaction.timeout.ms", timeout.as_str()),
            // A full queue makes the task wait, and so stop reading: that is the back-pressure.
            ("queue.buffering.max.kbytes", "2048"),
            ("queue.buffering.max.messages", "20000"),
            ("batch.size", "262144"),
            ("linger.ms", "3"),
            ("compression.type", "lz4"),
            ("retry.backoff.ms", "20"),
        ];
        let id = post.engine.stage.transactional_id(post.task);
        let required = [
            ("transactional.id", id.as_str()),
            ("enable.idempotence", "true"),
            ("acks", "all"),
            // After bootstrapping again, librdkafka 2.16 can wait for ever for a coordinator that it has dropped.
            // A task gets a new producer instead.
            ("metadata.recovery.strategy", "none"),
            // A record that fails also fails its transaction, so the reports of the rest are of no use.
            ("delivery.report.only.error", "true"),
        ];
        let producer: BaseProducer<Reports> = post
            .engine
            .kafka
            .client(&defaults, &required)
            .create_with_context(Reports)
            .map_err(Error::Client)?;
        producer.init_transactions(STEP_TIMEOUT)?;
        let mut transactions = Self { post, producer: Arc::new(producer), opened: None };
        transactions.mark_unmarked(consumer)?;
        Ok(transactions)
    }

    /// Kafka skips a commit's marker on a partition that has no leader just then, as when a lone broker stops or
    /// starts. The state would be read without that commit, and its outputs written again. Fencing has ended every
    /// transaction that was really open, so one that still looks open was committed, and any later commit marks it.
    fn mark_unmarked(&mut self, consumer: &Reader) -> Result<(), Failure> {
        let (engine, task) = (&self.post.engine, self.post.task);
        let end = |client: &Reader| {
            client.fetch_watermarks(&engine.stage.state_topic, task, REQUEST_TIMEOUT).map(|(_, end)| end)
        };
        let uncommitted = engine.kafka.client(&[], &[("isolation.level", "read_uncommitted")]);
        if end(consumer)? < end(&uncommitted.create_with_context(Reports).map_err(Error::Client)?)? {
            tracing::warn!(task, "Kafka left the last commit unmarked; marking it");
            self.write_state(b"mark", None)?;
            self.producer.commit_transaction(STEP_TIMEOUT)?;
            self.opened = None;
        }
        Ok(())
    }

    pub(crate) fn is_open(&self) -> bool {
        self.opened.is_some()
    }

    /// Waits for the batch before. librdkafka sends a partition one at a time, and spins while a second is ready.
    pub(crate) fn write_batch<'e>(
        &mut self,
        mut events: impl Iterator<Item = Event<'e>>,
    ) -> Result<(), Failure> {
        self.drain()?;
        events.try_for_each(|event| {
            let record =
                BaseRecord::to(event.topic).payload(event.payload).timestamp(event.received_at.0.max(1));
            self.write(BaseRecord { key: event.key.map(str::as_bytes), ..record })
        })
    }

    pub(crate) fn write_state(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        self.write(BaseRecord {
            payload: value,
            ..BaseRecord::to(&self.post.engine.stage.state_topic).key(key)
        })
    }

    fn write(&mut self, record: BaseRecord<'_, [u8], [u8]>) -> Result<(), Failure> {
        if self.opened.is_none() {
            self.producer.begin_transaction()?;
            self.opened = Some(Instant::now());
        }
        let mut record = record.partition(self.post.task);
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => {
                    record = refused
                }
                Err((cause, _)) => return Err(cause.into()),
            }
            self.wait_for_a_delivery()?;
        }
    }

    /// Commits what was written, with the group's `offsets`, and says how long the transaction was open.
    pub(crate) fn commit(
        &mut self,
        offsets: TopicPartitionList,
        group: ConsumerGroupMetadata,
    ) -> Result<Duration, Failure> {
        self.send_offsets(offsets, group)?;
        // With anything still on its way, `commit_transaction` would sleep for 100 ms.
        self.drain()?;
        self.producer.commit_transaction(STEP_TIMEOUT)?;
        Ok(self.opened.take().map_or(Duration::ZERO, |opened| opened.elapsed()))
    }

    /// From another thread, because librdkafka ignores the timeout while the group's coordinator is away. The next
    /// fencing makes a call that was left behind harmless.
    fn send_offsets(&self, offsets: TopicPartitionList, group: ConsumerGroupMetadata) -> Result<(), Failure> {
        let (producer, (done, answer)) = (self.producer.clone(), mpsc::channel());
        let send = move || done.send(producer.send_offsets_to_transaction(&offsets, &group, STEP_TIMEOUT));
        thread::Builder::new().spawn(send).map_err(Error::Thread)?;
        let unanswered = |_| Failure::Passing("the group's coordinator doesn't answer".into());
        Ok(answer.recv_timeout(STEP_TIMEOUT).map_err(unanswered)??)
    }

    fn drain(&self) -> Result<(), Failure> {
        while self.producer.in_flight_count() > 0 {
            self.wait_for_a_delivery()?;
        }
        Ok(())
    }

    fn wait_for_a_delivery(&self) -> Result<(), Failure> {
        self.post.probe.beat(STUCK_AFTER);
        let (waiting, since) = (self.producer.in_flight_count(), Instant::now());
        while self.producer.in_flight_count() >= waiting.max(1) {
            if since.elapsed() > STEP_TIMEOUT {
                return Err(Failure::Passing(format!("Kafka has taken no output in {STEP_TIMEOUT:?}")));
            }
            self.producer.poll(Duration::ZERO);
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

impl Drop for Transactions<'_> {
    /// One step can't be split, and may be large: a window of a million nodes closes. So it gets longer next time.
    fn drop(&mut self) {
        let timeout = self.post.transaction_timeout.get();
        if self.opened.is_some_and(|opened| opened.elapsed() >= timeout) {
            self.post.transaction_timeout.set(LONGEST_TIMEOUT.min(2 * timeout));
        }
    }
}
