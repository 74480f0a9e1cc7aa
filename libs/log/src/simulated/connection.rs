//! One process's way to a simulated log. Each request and each answer takes time, and may get lost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use swale_events::Timestamp;

use super::broker::{Broker, Incident, Model};
use super::consumer::SimulatedConsumer;
use super::group::SimulatedMembership;
use super::log::SimulatedLog;
use super::process::Process;
use super::producer::SimulatedProducer;
use super::schedule::{Micros, micros};
use super::watch::SimulatedWatch;
use crate::{
    Consumer, GroupOffset, Isolation, LogError, Membership, Producer, Properties, Record, Scanner, Source,
    TransactionalLog, Visit, VisitState, Watch,
};

/// The usual time that a request takes, and as much again for its answer.
pub(super) const LATENCY: Micros = 2_000;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Connection {
    pub(super) log: SimulatedLog,
    pub(super) process: Process,
    trouble: Arc<Trouble>,
}

#[derive(Default)]
struct Trouble {
    cut_until: AtomicU64,
    /// The request that brings this from 1 to 0 loses its answer.
    requests_to_loss: AtomicU64,
}

impl Connection {
    pub(super) fn new(log: SimulatedLog, process: Process) -> Self {
        Self { log, process, trouble: Arc::default() }
    }

    /// Keeps this process from the log for so long.
    pub fn cut(&self, duration: Duration) {
        self.trouble.cut_until.store(self.log.now() + micros(duration), Ordering::Relaxed);
    }

    /// The `nth` request from now takes effect, and yet fails. None does if that is 0.
    pub fn lose_answer(&self, nth: u64) {
        self.trouble.requests_to_loss.store(nth, Ordering::Relaxed);
    }

    pub(super) fn reaches(&self, broker: &Broker) -> bool {
        !broker.is_away
            && self.trouble.cut_until.load(Ordering::Relaxed) <= self.log.now()
            && !self.process.is_dead()
    }

    /// Has the broker `act`, and gives its answer.
    pub(super) fn request<T>(
        &self,
        act: impl FnOnce(&mut Broker) -> Result<T, LogError>,
    ) -> Result<T, LogError> {
        self.process.sleep(Duration::from_micros(self.log.delay(LATENCY)));
        let mut waited = Duration::ZERO;
        while !self.reaches(&self.log.broker.lock()) {
            if waited >= REQUEST_TIMEOUT {
                return Err(LogError::Kafka("the request has timed out".into()));
            }
            self.process.sleep(RECONNECT_INTERVAL);
            waited += RECONNECT_INTERVAL;
        }
        let answer = act(&mut self.log.broker.lock());
        let left = self.trouble.requests_to_loss.load(Ordering::Relaxed);
        self.trouble.requests_to_loss.store(left.saturating_sub(1), Ordering::Relaxed);
        self.process.sleep(Duration::from_micros(self.log.delay(LATENCY)));
        if left == 1 { Err(LogError::Kafka("the answer was lost".into())) } else { answer }
    }
}

impl TransactionalLog for Connection {
    fn properties(&self) -> Properties {
        let is_local = self.log.model == Model::Local;
        Properties {
            commit_interval: Duration::from_millis(if is_local { 0 } else { 100 }),
            chain_commit_interval: Duration::from_millis(if is_local { 0 } else { 25 }),
            tick_millis: if is_local { 1_000 } else { 10_000 },
            is_local,
            retention_advice: "a simulated log deletes nothing",
        }
    }

    fn partitions(&self, _topic: &str) -> Result<i32, LogError> {
        self.request(|broker| Ok(broker.partitions_a_topic()))
    }

    fn join(&self, group: &str, _topic: &str) -> Result<Box<dyn Membership>, LogError> {
        Ok(Box::new(SimulatedMembership::new(self.clone(), group)))
    }

    fn open(
        &self,
        transactional_id: &str,
        _written: &[(&str, i32)],
        _on_progress: Box<dyn Fn()>,
    ) -> Result<Box<dyn Producer>, LogError> {
        let grant = self.request(|broker| Ok(broker.grant(transactional_id)))?;
        Ok(Box::new(SimulatedProducer::new(self.clone(), grant)))
    }

    fn scanner(&self) -> Result<Box<dyn Scanner>, LogError> {
        Ok(Box::new(self.clone()))
    }

    fn consumer(&self, is_backlog: bool, waker: Waker) -> Result<Box<dyn Consumer>, LogError> {
        if is_backlog {
            self.log.broker.lock().count(Incident::BacklogRead);
        }
        Ok(Box::new(SimulatedConsumer::new(self.clone(), waker)))
    }

    fn watch(&self, topic: &str, source: Option<Source<'_>>, _: Waker) -> Result<Box<dyn Watch>, LogError> {
        Ok(Box::new(SimulatedWatch::new(self.clone(), topic, source)))
    }

    fn requested(&self, group: &str, after: Timestamp) -> Option<Timestamp> {
        self.log.broker.lock().requested.get(group)?.iter().copied().filter(|time| *time > after).min()
    }

    /// Such a record may be lost, and here each one is.
    fn send(&self, _record: Record) {}
}

impl Scanner for Connection {
    fn extent(&self, topic: &str, partition: i32, isolation: Isolation) -> Result<Range<i64>, LogError> {
        self.request(|broker| Ok(0..broker.partition(topic, partition).end(isolation)))
    }

    fn offset_at(
        &self,
        topic: &str,
        partition: i32,
        time: Timestamp,
        isolation: Isolation,
    ) -> Result<Option<i64>, LogError> {
        self.request(|broker| {
            // Kafka's index knows nothing of aborts.
            let partition = broker.partition(topic, partition);
            let mut records = partition.records(0..partition.end(isolation), Isolation::Uncommitted);
            Ok(records.find(|record| record.timestamp >= time).map(|record| record.offset))
        })
    }

    fn read(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        isolation: Isolation,
        visit: &mut Visit<'_>,
    ) -> Result<(), LogError> {
        let records: Vec<_> = self.request(|broker| {
            Ok(broker.partition(topic, partition).records(offsets, isolation).cloned().collect())
        })?;
        let _ = records.iter().try_for_each(|record| visit(record.message()));
        Ok(())
    }

    fn read_state(
        &self,
        topic: &str,
        partition: i32,
        from: i64,
        isolation: Isolation,
        visit: &mut VisitState<'_>,
    ) -> Result<i64, LogError> {
        let (mut records, end): (Vec<_>, _) = self.request(|broker| {
            let durable = broker.durable_before(self.log.now());
            let partition = broker.partition(topic, partition);
            partition.compact(durable);
            let end = partition.end(isolation);
            Ok((partition.records(from..end, isolation).cloned().collect(), end))
        })?;
        if self.log.model == Model::Local {
            let last: BTreeMap<_, _> =
                records.into_iter().map(|record| (record.key.clone(), record)).collect();
            records = last.into_values().filter(|record| from > 0 || record.value.is_some()).collect();
            if self.log.is_one_in(2) {
                records.reverse();
            }
        }
        for record in records {
            visit(record.key.as_deref().unwrap_or_default(), record.value.as_deref());
        }
        Ok(end)
    }

    fn group_offsets(&self, group: &str, partitions: &[(&str, i32)]) -> Result<Vec<GroupOffset>, LogError> {
        self.request(|broker| {
            Ok(partitions.iter().map(|(topic, number)| broker.group_offset(group, topic, *number)).collect())
        })
    }
}
