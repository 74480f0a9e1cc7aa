//! A simulated log as its test sees it: what it holds, and the faults that it can have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use swale_events::Timestamp;

use super::broker::{Broker, Incident, Model};
use super::connection::Connection;
use super::partition::{StoredRecord, WriterId};
use super::process::Process;
use super::schedule::{Event, Micros, SharedSchedule, micros};
use super::simulation::Simulation;
use crate::{GroupOffset, Isolation};

const COORDINATOR_INTERVAL: Micros = 1_000_000;
const REPAIR_INTERVAL: Micros = 10_000_000;
/// The usual time from a commit, or from one of its markers, to the next marker.
const MARKER_DELAY: Micros = 4_000;

/// None of its methods waits, so the test may call them between two runs of the simulation.
#[derive(Clone)]
pub struct SimulatedLog {
    /// Lock it before the schedule.
    pub(super) broker: Arc<Mutex<Broker>>,
    pub(super) schedule: SharedSchedule,
    pub(super) model: Model,
}

impl SimulatedLog {
    pub fn new(simulation: &Simulation, model: Model) -> Self {
        let broker = Arc::new(Mutex::new(Broker::new(model)));
        let log = Self { broker, schedule: simulation.schedule.clone(), model };
        if model != Model::Local {
            log.clone().every(COORDINATOR_INTERVAL, Broker::end_overdue_transactions);
            log.clone().every(REPAIR_INTERVAL, |broker, _| broker.repair_markers());
        }
        log
    }

    pub fn connect(&self, process: &Process) -> Connection {
        Connection::new(self.clone(), process.clone())
    }

    /// Writes a record as a gateway does, and says whether the log has taken it.
    pub fn publish(
        &self,
        topic: &str,
        partition: i32,
        key: &str,
        timestamp: Timestamp,
        value: &[u8],
    ) -> bool {
        let mut broker = self.broker.lock();
        if !broker.is_away {
            let record =
                StoredRecord { offset: 0, timestamp, key: Some(key.into()), value: Some(value.into()) };
            broker.partition(topic, partition).append(record, None, self.now());
        }
        !broker.is_away
    }

    /// What a reader of committed records would get, from offset `from` on.
    pub fn committed(&self, topic: &str, partition: i32, from: i64) -> Vec<Arc<StoredRecord>> {
        let mut broker = self.broker.lock();
        broker.partition(topic, partition).records(from..i64::MAX, Isolation::Committed).cloned().collect()
    }

    /// Whether a transaction is open on the partition, or lacks its marker.
    pub fn has_unmarked(&self, topic: &str, partition: i32) -> bool {
        let mut broker = self.broker.lock();
        let partition = broker.partition(topic, partition);
        partition.end(Isolation::Committed) < partition.end(Isolation::Uncommitted)
    }

    /// Whether a commit is under way: it is decided, and some of its markers are still to come.
    pub fn has_markers_to_write(&self) -> bool {
        self.broker.lock().has_markers_to_write()
    }

    pub fn group_offset(&self, group: &str, topic: &str, partition: i32) -> GroupOffset {
        self.broker.lock().group_offset(group, topic, partition)
    }

    pub fn incidents(&self) -> BTreeMap<Incident, u64> {
        self.broker.lock().incidents.clone()
    }

    /// While it is away, requests wait for it until they time out.
    pub fn set_away(&self, is_away: bool) {
        let mut broker = self.broker.lock();
        broker.is_away = is_away;
        if !is_away {
            broker.partitions.iter_mut().for_each(|partition| partition.wake_readers());
        }
    }

    /// As a lone broker does that restarts: the commits under way get no markers on the topics that are `affected`.
    /// Their producers fail at their next request.
    pub fn skip_markers(&self, is_affected: impl Fn(&str) -> bool) {
        let mut broker = self.broker.lock();
        let count = broker.partitions_a_topic() as usize;
        let affected = broker.topics.iter().filter(|(topic, _)| is_affected(topic));
        let affected: Vec<_> = affected.flat_map(|(_, first)| *first..first + count).collect();
        broker.skip_markers(|id| affected.contains(&id));
    }

    /// As a broker does that loses power and doesn't sync: each of the topic's partitions loses any part of what it has
    /// taken in the last `span`, which is 10 s at most. Every producer fails. Gives the records that are lost, or
    /// whose markers are.
    ///
    /// No abort is lost: its records would pass for those of a commit without a marker, and nothing could tell.
    pub fn lose_tail(&self, topic: &str, span: Duration) -> Vec<Arc<StoredRecord>> {
        let mut hit = Vec::new();
        let mut broker = self.broker.lock();
        let since = self.now().saturating_sub(micros(span));
        for number in 0..broker.partitions_a_topic() {
            let partition = broker.partition(topic, number);
            let tail = partition.tail(since);
            if !tail.is_empty() {
                let end = self.schedule.lock().random.i64(tail);
                hit.extend(partition.truncate(end));
            }
        }
        broker.fence_all();
        hit
    }

    /// For a local log whose process has crashed: loses its last commits, at most back to the last urgent one.
    /// Gives the records that each topic has lost.
    pub fn lose_commits(&self) -> BTreeMap<String, Vec<Arc<StoredRecord>>> {
        let choice = self.schedule.lock().random.u32(..);
        let mut broker = self.broker.lock();
        let mut lost = broker.lose_commits(choice, self.now());
        broker.topics.iter().map(|(topic, id)| (topic.clone(), std::mem::take(&mut lost[*id]))).collect()
    }

    pub(super) fn now(&self) -> Micros {
        self.schedule.lock().now
    }

    pub(super) fn after(&self, delay: Micros, work: impl FnOnce() + Send + 'static) {
        self.schedule.lock().add(delay, Event::Call(Box::new(work)));
    }

    pub(super) fn delay(&self, usual: Micros) -> Micros {
        self.schedule.lock().delay(usual)
    }

    pub(super) fn is_one_in(&self, so_many: u32) -> bool {
        self.schedule.lock().random.u32(..so_many) == 0
    }

    /// Writes the markers of a writer's commit, one after another in any order.
    pub(super) fn complete_later(&self, writer: WriterId) {
        let log = self.clone();
        self.after(self.delay(MARKER_DELAY), move || {
            let choice = log.schedule.lock().random.u32(..) as usize;
            let mut broker = log.broker.lock();
            if !broker.is_away && broker.complete_a_part(writer, choice) {
                log.complete_later(writer);
            }
        });
    }

    /// Has the broker `act` again and again, unless it is away.
    fn every(self, interval: Micros, act: fn(&mut Broker, Micros)) {
        let mut broker = self.broker.lock();
        if !broker.is_away {
            act(&mut broker, self.now());
        }
        drop(broker);
        self.clone().after(interval, move || self.every(interval, act));
    }
}
