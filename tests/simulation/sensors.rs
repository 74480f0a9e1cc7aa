//! Sensors that grow hot and cool and fall silent, and the gateway that takes their readings.

use std::collections::VecDeque;

use fastrand::Rng;
use swale_events::{Timestamp, topics};
use swale_log::simulated::SimulatedLog;

const GROUPS: [&str; 3] = ["a", "b", "foobar"];
const NODES: [&str; 2] = ["one", "two"];
const COOL: f64 = 20.0;
const HOT: f64 = 30.0;

struct Node {
    group: &'static str,
    name: &'static str,
    is_hot: bool,
    silent_until: Timestamp,
    sequence: u64,
}

struct Reading {
    group: &'static str,
    /// Its fields in JSON, but for `receivedAt`.
    fields: String,
    value: f64,
}

pub(crate) struct Sensors {
    nodes: Vec<Node>,
    /// Each is sent until the gateway has acknowledged it.
    spool: VecDeque<Reading>,
    taken: u32,
    /// No two readings have the same value.
    pub(crate) acknowledged: Vec<f64>,
    partitions: i32,
    random: Rng,
}

impl Sensors {
    pub(crate) fn new(partitions: i32, random: Rng) -> Self {
        let nodes = GROUPS.into_iter().flat_map(|group| NODES.map(|name| Node::new(group, name))).collect();
        Self { nodes, spool: VecDeque::new(), taken: 0, acknowledged: Vec::new(), partitions, random }
    }

    /// Has one of them take a reading. Some are old enough to be late.
    pub(crate) fn read_any(&mut self, now: Timestamp) {
        let nth = self.random.usize(..self.nodes.len());
        if self.random.u8(..60) == 0 {
            let (group, until) = (self.nodes[nth].group, now + self.random.i64(5_000..20_000));
            self.nodes
                .iter_mut()
                .filter(|node| node.group == group)
                .for_each(|node| node.silent_until = until);
        }
        if self.nodes[nth].silent_until <= now {
            self.nodes[nth].is_hot ^= self.random.u8(..5) == 0;
            let age = if self.random.u8(..20) == 0 { self.random.i64(0..12_000) } else { 0 };
            self.read(nth, now - age);
        }
    }

    pub(crate) fn cool_all(&mut self, now: Timestamp) {
        for nth in 0..self.nodes.len() {
            self.nodes[nth].is_hot = false;
            self.read(nth, now + nth as i64);
        }
    }

    /// Adds a group, whose one node is hot.
    pub(crate) fn add_hot(&mut self, group: &'static str, now: Timestamp) {
        self.nodes.push(Node { is_hot: true, ..Node::new(group, NODES[0]) });
        self.read(self.nodes.len() - 1, now);
    }

    fn read(&mut self, nth: usize, time: Timestamp) {
        self.taken += 1;
        let Node { group, name, is_hot, sequence, .. } = &mut self.nodes[nth];
        *sequence += 1;
        let value = if *is_hot { HOT } else { COOL } + f64::from(self.taken) / 8_192.0;
        let fields = format!(
            r#""nodeGroupId":"{group}","nodeId":"{name}","bootId":"b","sequence":{sequence},"timestamp":{},"measurements":[{{"name":"t","value":{value}}}]"#,
            time.0
        );
        self.spool.push_back(Reading { group, fields, value });
    }

    /// Sends what is spooled to a gateway whose clock shows `stamp`. Now and then its answer is lost.
    pub(crate) fn send(&mut self, log: &SimulatedLog, stamp: Timestamp) {
        while let Some(Reading { group, fields, value }) = self.spool.front() {
            let hash = murmur2::murmur2(group.as_bytes(), murmur2::KAFKA_SEED) & 0x7fff_ffff;
            let event = format!(r#"{{{fields},"receivedAt":{}}}"#, stamp.0);
            let is_stored =
                log.publish(topics::TELEMETRY, hash as i32 % self.partitions, group, stamp, event.as_bytes());
            if !is_stored || self.random.u8(..30) == 0 {
                return;
            }
            self.acknowledged.push(*value);
            self.spool.pop_front();
        }
    }

    pub(crate) fn has_sent_all(&self) -> bool {
        self.spool.is_empty()
    }
}

impl Node {
    fn new(group: &'static str, name: &'static str) -> Self {
        Self { group, name, is_hot: false, silent_until: Timestamp::MIN, sequence: 0 }
    }
}
