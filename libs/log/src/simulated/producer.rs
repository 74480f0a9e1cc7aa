//! A simulated producer. It sends a transaction in several requests, between which anything may happen.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use swale_events::Timestamp;

use super::broker::{Grant, Incident, Model, PartitionId};
use super::connection::Connection;
use super::partition::StoredRecord;
use super::schedule::Micros;
use crate::{Delivered, Fingerprint, GroupCommit, LogError, Producer, Route};

pub(super) struct SimulatedProducer {
    connection: Connection,
    grant: Grant,
    /// Each record that it has yet to send, with its route's number if it is an event.
    unsent: VecDeque<(Option<usize>, PartitionId, StoredRecord)>,
    delivered: BTreeMap<usize, Delivered>,
    /// When it first sent a part of the open transaction.
    opened: Option<Micros>,
    /// Whether events were flushed, so that only state may follow before the commit.
    is_flushed: bool,
}

impl SimulatedProducer {
    pub(super) fn new(connection: Connection, grant: Grant) -> Self {
        let (unsent, delivered) = Default::default();
        Self { connection, grant, unsent, delivered, opened: None, is_flushed: false }
    }

    fn queue(&mut self, route: Option<usize>, topic: &str, partition: i32, record: StoredRecord) {
        let id = self.connection.log.broker.lock().find(topic, partition);
        self.unsent.push_back((route, id, record));
    }

    fn send(&mut self) -> Result<(), LogError> {
        let log = &self.connection.log;
        while !self.unsent.is_empty() {
            self.opened.get_or_insert(log.now());
            let count = if log.is_one_in(4) { self.unsent.len().div_ceil(2) } else { self.unsent.len() };
            self.connection.request(|broker| {
                if broker.must_wait(self.grant) {
                    return Ok(());
                }
                for (route, id, record) in self.unsent.drain(..count) {
                    let stored = broker.append(self.grant, id, record, log.now())?;
                    if let Some(route) = route {
                        let delivered = self.delivered.entry(route).or_default();
                        delivered.push(stored.offset);
                        delivered.last = Some(Fingerprint::of(stored.message()));
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Producer for SimulatedProducer {
    fn write(
        &mut self,
        route: Route<'_>,
        key: Option<&str>,
        time: Timestamp,
        payload: &[u8],
    ) -> Result<(), LogError> {
        assert!(!self.is_flushed, "an event for {} comes between a flush and its commit", route.topic);
        let record = StoredRecord {
            offset: 0,
            timestamp: time,
            key: key.map(Into::into),
            value: Some(payload.into()),
        };
        self.queue(Some(route.number), route.topic, route.partition, record);
        // Kafka's producer sends whenever a batch is full.
        let log = &self.connection.log;
        if log.model != Model::Local && log.is_one_in(16) { self.send() } else { Ok(()) }
    }

    fn write_state(
        &mut self,
        topic: &str,
        partition: i32,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), LogError> {
        let (key, value) = (Some(key.into()), value.map(Into::into));
        self.queue(None, topic, partition, StoredRecord { offset: 0, timestamp: Timestamp(0), key, value });
        Ok(())
    }

    fn flush(&mut self) -> Result<BTreeMap<usize, Delivered>, LogError> {
        self.send()?;
        self.is_flushed = true;
        Ok(std::mem::take(&mut self.delivered))
    }

    fn commit(&mut self, groups: Vec<GroupCommit>, is_urgent: bool) -> Result<Duration, LogError> {
        self.send()?;
        self.is_flushed = false;
        self.delivered.clear();
        if groups.is_empty() && self.opened.is_none() {
            return Ok(Duration::ZERO);
        }
        let log = &self.connection.log;
        let opened = self.opened.take().unwrap_or(log.now());
        let mut is_committed = false;
        let answer = self.connection.request(|broker| {
            broker.commit(self.grant, groups, is_urgent, log.now())?;
            is_committed = true;
            log.complete_later(self.grant.writer);
            Ok(())
        });
        if is_committed && answer.is_err() {
            log.broker.lock().count(Incident::CommitUnanswered);
        }
        answer.map(|()| Duration::from_micros(log.now() - opened))
    }
}

impl Drop for SimulatedProducer {
    /// On Kafka, the transaction stays open until it times out or its ID is taken over.
    fn drop(&mut self) {
        if self.connection.log.model == Model::Local {
            self.connection.log.broker.lock().give_up(self.grant);
        }
    }
}
