//! Kafka's transactions.
//!
//! Records wait in batches, and a full batch waits for those before it: librdkafka sends a partition one batch at a time,
//! and spins while a second is ready.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Message, Offset, TopicPartitionList};
use swale_events::Timestamp;

use super::{Reports, Shared, message, no_client, no_thread};
use crate::kafka::reader::Watermark;
use crate::{Delivered, Fingerprint, GroupCommit, LogError, Producer, Route};

/// The longest wait for Kafka to take any more of a transaction.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
/// An open transaction holds up every reader of its topics, so a dead pod's must not last long.
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(80);
/// A batch is full at this size, which is within the producer's `batch.size`.
const BATCH_BYTES: usize = 192 << 10;

pub(super) struct KafkaProducer {
    log: Arc<Shared>,
    id: String,
    client: Arc<BaseProducer<Deliveries>>,
    on_progress: Box<dyn Fn()>,
    timeout: Duration,
    opened: Option<Instant>,
    /// In the order of their first records.
    batches: Vec<Batch>,
    /// By route, the index of its batch.
    batch_of_route: Vec<Option<usize>>,
}

/// Records that wait to go to one partition.
struct Batch {
    /// None for entries of state.
    route: Option<usize>,
    topic: String,
    partition: i32,
    records: Vec<Waiting>,
    bytes: Vec<u8>,
}

/// A record, by where its parts are in its batch's bytes.
struct Waiting {
    key: Option<Range<usize>>,
    time: Option<Timestamp>,
    payload: Option<Range<usize>>,
}

impl Batch {
    fn new(route: Option<usize>, topic: &str, partition: i32) -> Self {
        Self { route, topic: topic.into(), partition, records: Vec::new(), bytes: Vec::new() }
    }

    fn goes_to(&self, topic: &str, partition: i32) -> bool {
        self.partition == partition && self.topic == topic
    }

    /// Says whether the batch is full now.
    fn push(&mut self, key: Option<&[u8]>, time: Option<Timestamp>, payload: Option<&[u8]>) -> bool {
        let mut append = |more: &[u8]| {
            self.bytes.extend_from_slice(more);
            self.bytes.len() - more.len()..self.bytes.len()
        };
        self.records.push(Waiting { key: key.map(&mut append), time, payload: payload.map(append) });
        self.bytes.len() >= BATCH_BYTES
    }
}

/// The producer's context, which notes by route what Kafka has taken.
type Deliveries = Reports<Mutex<BTreeMap<usize, Delivered>>>;

/// The tag of a record whose delivery report is of no interest.
const UNTAGGED: usize = usize::MAX;

/// What goes with an event to its delivery report.
fn tag(route: usize, is_last_of_batch: bool) -> usize {
    2 * route + usize::from(is_last_of_batch)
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
            delivered.push(record.offset());
            if tag % 2 == 1 {
                delivered.last = Some(Fingerprint::of(message(record)));
            }
        }
    }
}

impl KafkaProducer {
    pub(super) fn open(
        log: &Arc<Shared>,
        id: &str,
        written: &[(&str, i32)],
        on_progress: Box<dyn Fn()>,
    ) -> Result<Self, LogError> {
        let timeout = log.transaction_timeouts.lock().get(id).copied().unwrap_or(FIRST_TIMEOUT);
        let timeout_millis = timeout.as_millis().to_string();
        let defaults = [
            ("transaction.timeout.ms", timeout_millis.as_str()),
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
        let config = log.kafka.client(&defaults, &required);
        let client: BaseProducer<_> = config.create_with_context(Deliveries::default()).map_err(no_client)?;
        client.init_transactions(STEP_TIMEOUT)?;
        log.repair_markers(written)?;
        Ok(Self {
            log: log.clone(),
            id: id.into(),
            client: client.into(),
            on_progress,
            timeout,
            opened: None,
            batches: Vec::new(),
            batch_of_route: Vec::new(),
        })
    }

    fn begin(&mut self) -> Result<(), LogError> {
        if self.opened.is_none() {
            self.client.begin_transaction()?;
            self.opened = Some(Instant::now());
        }
        Ok(())
    }

    fn send_batches(&mut self) -> Result<(), LogError> {
        self.drain()?;
        self.batch_of_route.clear();
        for Batch { route, topic, partition, records, bytes } in std::mem::take(&mut self.batches) {
            self.begin()?;
            let count = records.len();
            for (nth, Waiting { key, time, payload }) in (1..).zip(records) {
                let tag = route.map_or(UNTAGGED, |route| tag(route, nth == count));
                let mut record = BaseRecord::with_opaque_to(&topic, tag).partition(partition);
                record.key = key.map(|key| &bytes[key]);
                record.payload = payload.map(|payload| &bytes[payload]);
                // librdkafka takes 0 for the present.
                record.timestamp = time.map(|time| time.0.max(1));
                self.send(record)?;
            }
        }
        Ok(())
    }

    fn send(&self, mut record: BaseRecord<'_, [u8], [u8], usize>) -> Result<(), LogError> {
        loop {
            match self.client.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => {
                    record = refused
                }
                Err((cause, _)) => return Err(cause.into()),
            }
            self.wait_for_a_delivery()?;
        }
    }

    /// From another thread, because librdkafka ignores the timeout while the group's coordinator is away. The next
    /// fencing makes a call that was left behind harmless.
    fn send_offsets(&self, groups: &[GroupCommit]) -> Result<(), LogError> {
        let mut requests = Vec::new();
        for GroupCommit { group, offsets, watermark, caveats } in groups {
            let mut list = TopicPartitionList::new();
            for (topic, partition, offset) in offsets {
                let mut entry = list.add_partition(topic, *partition);
                entry.set_offset(Offset::Offset(*offset))?;
                entry.set_metadata(Watermark::write(*watermark, *caveats));
            }
            requests.push((self.log.metadata_of(group)?, list));
        }
        let (done, answers) = mpsc::channel();
        let client = self.client.clone();
        let send = move || {
            requests.iter().try_for_each(|(group, list)| {
                done.send(client.send_offsets_to_transaction(list, group, STEP_TIMEOUT))
            })
        };
        thread::Builder::new().spawn(send).map_err(no_thread)?;
        let unanswered = |_| LogError::Kafka("the group's coordinator doesn't answer".into());
        groups.iter().try_for_each(|_| Ok(answers.recv_timeout(STEP_TIMEOUT).map_err(unanswered)??))
    }

    fn drain(&self) -> Result<(), LogError> {
        while self.client.in_flight_count() > 0 {
            self.wait_for_a_delivery()?;
        }
        Ok(())
    }

    fn wait_for_a_delivery(&self) -> Result<(), LogError> {
        (self.on_progress)();
        let (waiting, since) = (self.client.in_flight_count(), Instant::now());
        loop {
            self.client.poll(Duration::ZERO);
            if self.client.in_flight_count() < waiting.max(1) {
                return Ok(());
            }
            if since.elapsed() > STEP_TIMEOUT {
                return Err(LogError::Kafka(format!("no output was taken in {STEP_TIMEOUT:?}")));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Producer for KafkaProducer {
    fn write(
        &mut self,
        route: Route<'_>,
        key: Option<&str>,
        time: Timestamp,
        payload: &[u8],
    ) -> Result<(), LogError> {
        let Route { number, topic, partition } = route;
        if self.batch_of_route.len() <= number {
            self.batch_of_route.resize(number + 1, None);
        }
        let index = match self.batch_of_route[number] {
            Some(index) if self.batches[index].goes_to(topic, partition) => index,
            _ => {
                self.batches.push(Batch::new(Some(number), topic, partition));
                *self.batch_of_route[number].insert(self.batches.len() - 1)
            }
        };
        let is_full = self.batches[index].push(key.map(str::as_bytes), Some(time), Some(payload));
        if is_full { self.send_batches() } else { Ok(()) }
    }

    fn write_state(
        &mut self,
        topic: &str,
        partition: i32,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), LogError> {
        if !self.batches.last().is_some_and(|last| last.goes_to(topic, partition)) {
            self.batches.push(Batch::new(None, topic, partition));
        }
        let last = self.batches.len() - 1;
        if self.batches[last].push(Some(key), None, value) { self.send_batches() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<BTreeMap<usize, Delivered>, LogError> {
        self.send_batches()?;
        self.drain()?;
        Ok(std::mem::take(&mut self.client.context().0.lock()))
    }

    fn commit(&mut self, groups: Vec<GroupCommit>, _is_urgent: bool) -> Result<Duration, LogError> {
        self.send_batches()?;
        if !groups.is_empty() {
            self.begin()?;
            self.send_offsets(&groups)?;
        }
        let Some(opened) = self.opened else { return Ok(Duration::ZERO) };
        // With anything still on its way, `commit_transaction` would sleep for 100 ms.
        self.drain()?;
        self.client.commit_transaction(STEP_TIMEOUT)?;
        self.client.context().0.lock().clear();
        self.opened = None;
        Ok(opened.elapsed())
    }
}

impl Drop for KafkaProducer {
    /// One step can't be split, and may be large: a window of a million nodes closes. So it gets longer next time.
    fn drop(&mut self) {
        if self.opened.is_some_and(|opened| opened.elapsed() >= self.timeout) {
            self.log.transaction_timeouts.lock().insert(self.id.clone(), MAX_TIMEOUT.min(2 * self.timeout));
        }
    }
}
