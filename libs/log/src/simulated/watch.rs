//! A simulated watch. On Kafka its news is late, and some of its requests are lost.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use swale_events::Timestamp;

use super::broker::{Broker, Model};
use super::connection::Connection;
use super::schedule::{Micros, micros};
use crate::{Clock, Isolation, PartitionEnd, Source, Watch};

/// How long a reading may take from a gateway to Kafka.
const GATEWAY_MARGIN: Duration = Duration::from_secs(2);
const LOCAL_MARGIN_MILLIS: i64 = 500;
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const AWAITED_INTERVAL: Duration = Duration::from_millis(200);
const KEPT_REQUESTS: usize = 8;

pub(super) struct SimulatedWatch {
    connection: Connection,
    topic: String,
    /// The source's group and topic.
    source: Option<(String, String)>,
    /// By partition, as last seen.
    ends: RefCell<Vec<PartitionEnd>>,
    next_look: Cell<Micros>,
    in_touch_since: Cell<Micros>,
}

impl SimulatedWatch {
    pub(super) fn new(connection: Connection, topic: &str, source: Option<Source<'_>>) -> Self {
        let now = connection.log.now();
        Self {
            topic: topic.into(),
            source: source.map(|source| (source.group.into(), source.topic.into())),
            ends: RefCell::default(),
            next_look: Cell::new(now + connection.log.delay(10_000)),
            in_touch_since: Cell::new(now),
            connection,
        }
    }

    fn look(&self, now: Micros) {
        let mut broker = self.connection.log.broker.lock();
        self.next_look.set(now + micros(USUAL_INTERVAL));
        if !self.connection.reaches(&broker) {
            self.in_touch_since.set(now);
            return;
        }
        let mut ends = self.ends.borrow_mut();
        ends.clear();
        for partition in 0..broker.partitions_a_topic() {
            let watermark = self.watermark(&mut broker, partition, now);
            let end = broker.partition(&self.topic, partition).end(Isolation::Uncommitted);
            ends.push(PartitionEnd { watermark, end });
        }
    }

    fn watermark(&self, broker: &mut Broker, partition: i32, now: Micros) -> Option<Timestamp> {
        match &self.source {
            Some((group, topic)) => broker.group_offset(group, topic, partition).watermark,
            None if broker.model == Model::Local => Some(self.connection.process.now() - LOCAL_MARGIN_MILLIS),
            // After an outage the gateways get the margin to deliver what they hold.
            None if now - self.in_touch_since.get() < micros(GATEWAY_MARGIN) => None,
            None => Some(self.connection.process.now() - GATEWAY_MARGIN.as_millis() as i64),
        }
    }

    fn request(&self, group: &str, time: Timestamp) {
        let log = &self.connection.log;
        let mut broker = log.broker.lock();
        let is_known = broker.requested.get(group).is_some_and(|times| times.contains(&time));
        if !is_known && self.connection.reaches(&broker) && log.model != Model::Local && !log.is_one_in(8) {
            let times = broker.requested.entry(group.into()).or_default();
            times.insert(0, time);
            times.truncate(KEPT_REQUESTS);
        }
    }
}

impl Watch for SimulatedWatch {
    fn end(&self, partition: i32) -> Option<PartitionEnd> {
        let now = self.connection.log.now();
        if now >= self.next_look.get() || self.connection.log.model == Model::Local {
            self.look(now);
        }
        self.ends.borrow().get(partition as usize).copied()
    }

    fn wait_for(&self, partition: i32, time: Timestamp) -> Option<Duration> {
        if let Some((group, _)) = &self.source
            && self.end(partition).and_then(|known| known.watermark) < Some(time)
        {
            self.request(group, time);
            let soon = self.connection.log.now() + micros(AWAITED_INTERVAL);
            self.next_look.set(self.next_look.get().min(soon));
        }
        Some(AWAITED_INTERVAL)
    }
}
