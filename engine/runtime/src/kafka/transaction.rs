//! A task's outputs, changed state and position, committed as one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientContext, Message, TopicPartitionList};
use swale_crds::{Stage, Topic};
use swale_events::Timestamp;
use swale_log::kafka::Reports;
use swale_stages::Record;

use super::checkpoint::StateRecord;
use super::context::TaskContext;
use super::feed::Offsets;
use super::fingerprint::Fingerprint;
use super::scanner::Scanners;
use crate::commit_loop::BATCH_BYTES;
use crate::control::STUCK_AFTER;
use crate::error::{Error, Failure};

/// The longest wait for Kafka to take any more of a transaction.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
/// An open transaction holds up every reader of its topics, so a dead pod's must not last long.
pub(crate) const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(80);

/// A stage's consumer group, and the offsets to commit for it.
pub(crate) type GroupOffsets = (Arc<ConsumerGroupMetadata>, TopicPartitionList);

pub(crate) struct Transactions<'a> {
    context: &'a TaskContext,
    producer: Arc<BaseProducer<Deliveries>>,
    opened: Option<Instant>,
    /// By route: one member's way to one topic, on the task's partition.
    routes: Vec<Batch>,
    /// The routes whose batches have records.
    waiting: Vec<usize>,
    states: StateBatch,
}

/// The entries of state that wait to go to the producer.
#[derive(Default)]
struct StateBatch {
    /// For each run of entries that go to one partition: its topic, its number, and where each key and value is in `bytes`.
    runs: Vec<(Topic, i32, Vec<StateEntry>)>,
    bytes: Vec<u8>,
}

type StateEntry = (Range<usize>, Option<Range<usize>>);

/// Adds `more` to `bytes`, and says where it is.
fn append(bytes: &mut Vec<u8>, more: &[u8]) -> Range<usize> {
    bytes.extend_from_slice(more);
    bytes.len() - more.len()..bytes.len()
}

/// The events that wait to go to the producer. They are copied, so that the typed events can be freed while still in the cache.
struct Batch {
    topic: Topic,
    /// Where each one's key is in `bytes`, its receive time, and where its JSON is.
    events: Vec<(Option<Range<usize>>, Timestamp, Range<usize>)>,
    bytes: Vec<u8>,
}

/// What Kafka has taken on one route.
#[derive(Default)]
pub(crate) struct Delivered {
    pub(crate) offsets: Offsets,
    pub(crate) last: Option<Fingerprint>,
}

/// The producer's context, which notes by route what Kafka has taken.
#[derive(Default)]
struct Deliveries(Mutex<BTreeMap<usize, Delivered>>);

/// The tag of a record whose delivery report is of no interest.
const UNTAGGED: usize = usize::MAX;

/// What goes with an event to its delivery report.
fn tag(route: usize, is_last_of_batch: bool) -> usize {
    2 * route + usize::from(is_last_of_batch)
}

type Tagged<'a> = BaseRecord<'a, [u8], [u8], usize>;

fn event<'a>(
    record: Tagged<'a>,
    key: Option<&'a [u8]>,
    received_at: Timestamp,
    json: &'a [u8],
) -> Tagged<'a> {
    BaseRecord { key, ..record.payload(json).timestamp(received_at.0.max(1)) }
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Reports.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        Reports.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    /// A record that fails also fails its transaction, so nothing more needs doing about it.
    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        if let Ok(record) = result
            && tag != UNTAGGED
            && record.offset() >= 0
        {
            let mut routes = self.0.lock();
            let delivered = routes.entry(tag / 2).or_default();
            delivered.offsets.push(record.offset());
            if tag % 2 == 1 {
                delivered.last = Some(Fingerprint::of(record));
            }
        }
    }
}

impl<'a> Transactions<'a> {
    /// Takes a transactional ID over: whoever had it can write no more, and what they left open is aborted. They may have
    /// written for each of the `stages`, on the partition that goes with it.
    pub(crate) fn fence(
        context: &'a TaskContext,
        id: &str,
        stages: &[(&Stage, i32)],
        scanners: &Scanners<'_>,
    ) -> Result<Self, Failure> {
        let timeout = context.transaction_timeout.get().as_millis().to_string();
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
        let required = [
            ("transactional.id", id),
            ("enable.idempotence", "true"),
            ("acks", "all"),
            // After bootstrapping again, librdkafka 2.16 can wait for ever for a coordinator that it has dropped.
            // A task gets a new producer instead.
            ("metadata.recovery.strategy", "none"),
            ("delivery.report.only.error", "false"),
        ];
        let producer: BaseProducer<Deliveries> = context
            .engine
            .kafka
            .client(&defaults, &required)
            .create_with_context(Deliveries::default())
            .map_err(Error::Client)?;
        mark_on_lone_broker(context, scanners, id, stages)?;
        producer.init_transactions(STEP_TIMEOUT)?;
        Ok(Self {
            context,
            producer: Arc::new(producer),
            opened: None,
            routes: Vec::new(),
            waiting: Vec::new(),
            states: StateBatch::default(),
        })
    }

    /// Kafka skips a commit's marker on a partition that has no leader just then, as when a lone broker stops or
    /// starts. The state would be read without that commit, and its outputs written again. Fencing has ended every
    /// transaction that was really open, so one that still looks open was committed, and any later commit marks it.
    pub(crate) fn mark(&mut self, state_topic: &Topic, partition: i32) -> Result<(), Failure> {
        tracing::warn!(%state_topic, partition, "Kafka left the last commit unmarked; marking it");
        self.write_state(state_topic, partition, b"mark", None)?;
        self.commit(Vec::new()).map(drop)
    }

    /// Replaces the routes, between two transactions.
    pub(crate) fn set_routes(&mut self, topics: impl Iterator<Item = Topic>) {
        self.routes = topics.map(|topic| Batch { topic, events: Vec::new(), bytes: Vec::new() }).collect();
    }

    /// Adds an event to its route's batch. A full batch waits for those before: librdkafka sends a partition one batch at a
    /// time, and spins while a second is ready.
    pub(crate) fn write_event(&mut self, route: usize, record: &Record<'_>) -> Result<(), Failure> {
        let batch = &mut self.routes[route];
        self.waiting.extend(batch.events.is_empty().then_some(route));
        let key = record.key.map(|key| append(&mut batch.bytes, key.as_bytes()));
        batch.events.push((key, record.received_at, append(&mut batch.bytes, record.event.json())));
        if batch.bytes.len() >= BATCH_BYTES { self.send_batches() } else { Ok(()) }
    }

    fn send_batches(&mut self) -> Result<(), Failure> {
        self.drain()?;
        for route in std::mem::take(&mut self.waiting) {
            let Batch { topic, events, bytes } = &mut self.routes[route];
            let (topic, events, bytes) = (topic.clone(), std::mem::take(events), std::mem::take(bytes));
            for (nth, (key, received_at, json)) in (1..).zip(&events) {
                let record = BaseRecord::with_opaque_to(&topic, tag(route, nth == events.len()));
                let key = key.clone().map(|key| &bytes[key]);
                self.write(event(
                    record.partition(self.context.task),
                    key,
                    *received_at,
                    &bytes[json.clone()],
                ))?;
            }
        }
        Ok(())
    }

    /// Writes an event past the routes, to any partition.
    pub(crate) fn write_to(&mut self, partition: i32, record: &Record<'_>) -> Result<(), Failure> {
        let addressed = BaseRecord::with_opaque_to(record.topic, UNTAGGED).partition(partition);
        self.write(event(addressed, record.key.map(str::as_bytes), record.received_at, record.event.json()))
    }

    /// Waits until Kafka has all that was written, and gives by route what it has taken since the previous call.
    pub(crate) fn take_delivered(&mut self) -> Result<BTreeMap<usize, Delivered>, Failure> {
        self.send_batches()?;
        self.drain()?;
        Ok(std::mem::take(&mut self.producer.context().0.lock()))
    }

    /// Entries of state go in batches too, for the same reason as events.
    pub(crate) fn write_state(
        &mut self,
        topic: &Topic,
        partition: i32,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), Failure> {
        let StateBatch { runs, bytes } = &mut self.states;
        let entry = (append(bytes, key), value.map(|value| append(bytes, value)));
        match runs.last_mut() {
            Some((last, number, entries)) if (&*last, *number) == (topic, partition) => entries.push(entry),
            _ => runs.push((topic.clone(), partition, vec![entry])),
        }
        if bytes.len() >= BATCH_BYTES { self.send_states() } else { Ok(()) }
    }

    fn send_states(&mut self) -> Result<(), Failure> {
        let StateBatch { runs, bytes } = std::mem::take(&mut self.states);
        self.drain()?;
        for (topic, partition, entries) in runs {
            for (key, value) in entries {
                let record =
                    BaseRecord::with_opaque_to(&topic, UNTAGGED).partition(partition).key(&bytes[key]);
                self.write(BaseRecord { payload: value.map(|value| &bytes[value]), ..record })?;
            }
        }
        Ok(())
    }

    pub(crate) fn write_states(
        &mut self,
        topic: &Topic,
        partition: i32,
        records: &[StateRecord],
    ) -> Result<(), Failure> {
        records.iter().try_for_each(|(key, value)| self.write_state(topic, partition, key, value.as_deref()))
    }

    fn begin(&mut self) -> Result<(), Failure> {
        if self.opened.is_none() {
            self.producer.begin_transaction()?;
            self.opened = Some(Instant::now());
        }
        Ok(())
    }

    fn write(&mut self, mut record: Tagged<'_>) -> Result<(), Failure> {
        self.begin()?;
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

    /// Commits what was written, with some groups' `offsets`, and says how long the transaction was open.
    pub(crate) fn commit(&mut self, offsets: Vec<GroupOffsets>) -> Result<Duration, Failure> {
        self.send_states()?;
        if !offsets.is_empty() {
            self.begin()?;
            self.send_offsets(offsets)?;
        } else if self.opened.is_none() {
            return Ok(Duration::ZERO);
        }
        // With anything still on its way, `commit_transaction` would sleep for 100 ms.
        self.drain()?;
        self.producer.commit_transaction(STEP_TIMEOUT)?;
        Ok(self.opened.take().map_or(Duration::ZERO, |opened| opened.elapsed()))
    }

    /// From another thread, because librdkafka ignores the timeout while the group's coordinator is away. The next
    /// fencing makes a call that was left behind harmless.
    fn send_offsets(&self, offsets: Vec<GroupOffsets>) -> Result<(), Failure> {
        let (producer, (done, answers), count) = (self.producer.clone(), mpsc::channel(), offsets.len());
        let send = move |(group, offsets): &GroupOffsets| {
            done.send(producer.send_offsets_to_transaction(offsets, group, STEP_TIMEOUT))
        };
        thread::Builder::new().spawn(move || offsets.iter().try_for_each(send)).map_err(Error::Thread)?;
        let unanswered = |_| Failure::Passing("the group's coordinator doesn't answer".into());
        (0..count).try_for_each(|_| Ok(answers.recv_timeout(STEP_TIMEOUT).map_err(unanswered)??))
    }

    fn drain(&self) -> Result<(), Failure> {
        while self.producer.in_flight_count() > 0 {
            self.wait_for_a_delivery()?;
        }
        Ok(())
    }

    fn wait_for_a_delivery(&self) -> Result<(), Failure> {
        self.context.control.probe.beat(STUCK_AFTER);
        let (waiting, since) = (self.producer.in_flight_count(), Instant::now());
        loop {
            self.producer.poll(Duration::ZERO);
            if self.producer.in_flight_count() < waiting.max(1) {
                return Ok(());
            }
            if since.elapsed() > STEP_TIMEOUT {
                return Err(Failure::Passing(format!("Kafka has taken no output in {STEP_TIMEOUT:?}")));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Writes the markers that a lone broker may have skipped on any of the stages' partitions, their outputs included.
fn mark_on_lone_broker(
    context: &TaskContext,
    scanners: &Scanners<'_>,
    transactional_id: &str,
    stages: &[(&Stage, i32)],
) -> Result<(), Failure> {
    let Some((first, _)) = stages.first().filter(|_| context.engine.kafka.is_plaintext()) else {
        return Ok(());
    };
    let Some((host, port)) = scanners.uncommitted.lone_broker(&first.state_topic)? else { return Ok(()) };
    let mut partitions = BTreeSet::new();
    for (stage, partition) in stages {
        let topics = stage.output_topics().into_iter().chain([&stage.state_topic]);
        partitions.extend(topics.map(|topic| (topic.as_str(), *partition)));
    }
    let open = scanners.with_open_transactions(partitions)?;
    if open.is_empty() {
        return Ok(());
    }
    swale_log::kafka::commit_markers((&host, port), transactional_id, &open)
        .map_err(|cause| Failure::Passing(format!("can't end the task's last transaction: {cause}")))
}

impl Drop for Transactions<'_> {
    /// One step can't be split, and may be large: a window of a million nodes closes. So it gets longer next time.
    fn drop(&mut self) {
        let timeout = self.context.transaction_timeout.get();
        if self.opened.is_some_and(|opened| opened.elapsed() >= timeout) {
            self.context.transaction_timeout.set(MAX_TIMEOUT.min(2 * timeout));
        }
    }
}
