//! A task's outputs, changed state and position, committed as one.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaErrorCode;
use swale_stages::Event;

use crate::error::{Error, Failure};
use crate::worker::Post;

/// The longest wait for one step of a transaction.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Transactions<'a> {
    post: &'a Post,
    producer: BaseProducer,
    open: bool,
}

impl<'a> Transactions<'a> {
    /// Takes the task over: whoever had it can write no more, and what they left open is aborted.
    pub(crate) fn fence(post: &'a Post) -> Result<Self, Failure> {
        let defaults = [
            // An open transaction holds up every reader of its topics, so a dead pod's must not last long.
            ("transaction.timeout.ms", "10000"),
            // A full queue makes the task wait, and so stop reading: that is the back-pressure.
            ("queue.buffering.max.kbytes", "2048"),
            ("queue.buffering.max.messages", "20000"),
            ("batch.size", "262144"),
            ("compression.type", "lz4"),
            ("retry.backoff.ms", "20"),
        ];
        let id = post.engine.stage.transactional_id(post.task);
        let required = [
            ("transactional.id", id.as_str()),
            ("enable.idempotence", "true"),
            ("acks", "all"),
            // A record that fails also fails its transaction, so the reports of the rest are of no use.
            ("delivery.report.only.error", "true"),
        ];
        let producer: BaseProducer =
            post.engine.kafka.client(&defaults, &required).create().map_err(Error::Client)?;
        producer.init_transactions(STEP_TIMEOUT)?;
        Ok(Self { post, producer, open: false })
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open
    }

    pub(crate) fn write_event(&mut self, event: Event<'_>) -> Result<(), Failure> {
        let record = BaseRecord::to(event.topic).payload(event.payload).timestamp(event.received_at.0.max(1));
        self.write(BaseRecord { key: event.key.map(str::as_bytes), ..record })
    }

    pub(crate) fn write_state(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        self.write(BaseRecord {
            payload: value,
            ..BaseRecord::to(&self.post.engine.stage.state_topic).key(key)
        })
    }

    fn write(&mut self, record: BaseRecord<'_, [u8], [u8]>) -> Result<(), Failure> {
        if !self.open {
            self.producer.begin_transaction()?;
            self.open = true;
        }
        let mut record = record.partition(self.post.task);
        let mut deadline = None;
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => {
                    record = refused
                }
                Err((cause, _)) => return Err(cause.into()),
            }
            self.wait_a_moment(&mut deadline)?;
        }
    }

    /// Commits what was written, with the group's `offsets`.
    pub(crate) fn commit(
        &mut self,
        offsets: &TopicPartitionList,
        group: &ConsumerGroupMetadata,
    ) -> Result<(), Failure> {
        self.producer.send_offsets_to_transaction(offsets, group, STEP_TIMEOUT)?;
        // With anything still on its way, `commit_transaction` would sleep for 100 ms.
        let mut deadline = None;
        while self.producer.in_flight_count() > 0 {
            self.wait_a_moment(&mut deadline)?;
        }
        self.producer.commit_transaction(STEP_TIMEOUT)?;
        self.open = false;
        Ok(())
    }

    fn wait_a_moment(&self, deadline: &mut Option<Instant>) -> Result<(), Failure> {
        if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + STEP_TIMEOUT) {
            return Err(Failure::Passing(format!("Kafka has not taken the output in {STEP_TIMEOUT:?}")));
        }
        self.producer.poll(Duration::ZERO);
        thread::sleep(Duration::from_millis(1));
        Ok(())
    }
}
