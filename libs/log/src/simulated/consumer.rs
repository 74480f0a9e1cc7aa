//! A simulated consumer. On Kafka it fetches a little later than records are committed, and a few at a time.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use super::broker::{Broker, Incident, Model, PartitionId};
use super::connection::{Connection, LATENCY};
use super::schedule::Micros;
use crate::{Consumer, Isolation, LogError, Visit};

const MAX_FETCHED_OFFSETS: i64 = 64;

pub(super) struct SimulatedConsumer {
    connection: Connection,
    /// The partitions hold it weakly.
    waker: Arc<Waker>,
    cursors: Vec<Cursor>,
}

struct Cursor {
    partition: PartitionId,
    position: i64,
    /// The records before this offset are at hand.
    fetched: i64,
    /// When the fetch that is under way ends.
    arrival: Option<Micros>,
    /// How many of the partition's losses came before it was assigned.
    known_cuts: usize,
}

impl Cursor {
    /// Whether the partition has lost offsets that it has read or fetched.
    fn is_truncated(&self, broker: &Broker) -> bool {
        let partition = &broker.partitions[self.partition];
        self.fetched > partition.end(Isolation::Uncommitted)
            || partition.cuts[self.known_cuts..].iter().any(|end| *end < self.fetched)
    }
}

impl SimulatedConsumer {
    pub(super) fn new(connection: Connection, waker: Waker) -> Self {
        Self { connection, waker: Arc::new(waker), cursors: Vec::new() }
    }

    fn fetch(&mut self, number: usize) {
        let (cursor, log) = (&mut self.cursors[number], &self.connection.log);
        let broker = log.broker.lock();
        let partition = &broker.partitions[cursor.partition];
        let (end, cuts) = (partition.end(Isolation::Committed), partition.cuts.len());
        if cursor.is_truncated(&broker) {
            return;
        }
        cursor.known_cuts = cuts;
        if cursor.fetched >= end || !self.connection.reaches(&broker) {
            return;
        }
        if log.model == Model::Local {
            cursor.fetched = end;
        } else if cursor.arrival.take_if(|arrival| *arrival <= log.now()).is_some() {
            cursor.fetched = end.min(cursor.fetched + MAX_FETCHED_OFFSETS);
        }
        if cursor.fetched < end && cursor.arrival.is_none() {
            let (delay, waker) = (log.delay(4 * LATENCY), self.waker.clone());
            cursor.arrival = Some(log.now() + delay);
            log.after(delay, move || waker.wake_by_ref());
        }
    }
}

impl Consumer for SimulatedConsumer {
    fn assign(&mut self, topic: &str, partition: i32, offset: i64) -> Result<usize, LogError> {
        let mut broker = self.connection.log.broker.lock();
        let id = broker.find(topic, partition);
        let partition = &mut broker.partitions[id];
        partition.readers.push(Arc::downgrade(&self.waker));
        let known_cuts = partition.cuts.len();
        self.cursors.push(Cursor {
            partition: id,
            position: offset,
            fetched: offset,
            arrival: None,
            known_cuts,
        });
        Ok(self.cursors.len() - 1)
    }

    fn poll(&mut self, number: usize, visit: &mut Visit<'_>) -> Result<(), LogError> {
        self.fetch(number);
        let cursor = &mut self.cursors[number];
        while cursor.position < cursor.fetched {
            let broker = self.connection.log.broker.lock();
            if cursor.is_truncated(&broker) {
                break;
            }
            let at_hand = cursor.position..cursor.fetched;
            let next =
                broker.partitions[cursor.partition].records(at_hand, Isolation::Committed).next().cloned();
            drop(broker);
            cursor.position = next.as_ref().map_or(cursor.fetched, |record| record.offset + 1);
            if next.is_some_and(|record| visit(record.message()).is_break()) {
                break;
            }
        }
        Ok(())
    }

    fn position(&self, number: usize) -> Result<i64, LogError> {
        Ok(self.cursors[number].position)
    }

    fn check(&mut self) -> Result<Vec<(String, Range<i64>)>, LogError> {
        let mut broker = self.connection.log.broker.lock();
        if self.cursors.iter().any(|cursor| cursor.is_truncated(&broker)) && self.connection.reaches(&broker)
        {
            broker.count(Incident::ConsumerTruncated);
            return Err(LogError::Kafka("a partition has lost its tail".into()));
        }
        Ok(Vec::new())
    }
}
