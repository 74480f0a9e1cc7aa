//! Each node's latest readings, and when it was last heard.

use foldhash::HashMap;
use serde::Serialize;
use swale_events::{Name, Quality, Timestamp};

use crate::head::{Head, Key};

const MAX_NODES: usize = 50_000;
const MAX_QUANTITIES: usize = 64;
/// A node is silent after three of its usual intervals, and no sooner than this.
const MIN_SILENCE: i64 = 60_000;
/// For a node that was heard only once.
const ASSUMED_INTERVAL: i64 = 300_000;

#[derive(Default)]
pub(crate) struct Nodes(HashMap<Key, Node>);

struct Node {
    heard: Timestamp,
    /// A running mean of the milliseconds between its timestamps.
    interval: Option<i64>,
    readings: Vec<Reading>,
}

#[derive(Serialize)]
struct Reading {
    name: Name,
    value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Box<str>>,
    quality: Quality,
    timestamp: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row<'a> {
    node_group_id: &'a Option<Name>,
    node_id: &'a Option<Name>,
    last_heard: Timestamp,
    pub(crate) silent: bool,
    readings: &'a [Reading],
}

impl Nodes {
    pub(crate) fn on_event(&mut self, head: &Head, present: Timestamp) {
        let (Some(name), Some(value), Some(timestamp)) = (head.name.clone(), head.value, head.timestamp)
        else {
            return;
        };
        let reading = Reading {
            name,
            value,
            unit: head.unit.clone(),
            state: head.state.as_deref().map(Into::into),
            quality: head.quality,
            timestamp,
        };
        let node = self.0.entry(head.key()).or_insert(Node {
            heard: head.received_at,
            interval: None,
            readings: Vec::new(),
        });
        if node.heard.is_far_ahead_of(present) {
            *node = Node { heard: head.received_at, interval: None, readings: Vec::new() };
        }
        node.heard = node.heard.max(head.received_at);
        match node.readings.iter().position(|earlier| earlier.name == reading.name) {
            Some(nth) if node.readings[nth].timestamp < timestamp => {
                let since = timestamp - std::mem::replace(&mut node.readings[nth], reading).timestamp;
                // One outage must not make the next seem usual.
                node.interval = Some(
                    node.interval.map_or(since, |usual| usual + (since.min(4 * usual + 1_000) - usual) / 4),
                );
            }
            None if node.readings.len() < MAX_QUANTITIES => {
                node.readings.reserve_exact(1);
                node.readings.push(reading);
            }
            _ => {}
        }
        if self.0.len() > MAX_NODES {
            let cut = *self
                .0
                .values()
                .map(|node| node.heard)
                .collect::<Vec<_>>()
                .select_nth_unstable(MAX_NODES / 100 - 1)
                .1;
            self.0.extract_if(|_, node| node.heard <= cut).take(MAX_NODES / 100).for_each(drop);
        }
    }

    /// The silent ones first, and of those the longest silent.
    pub(crate) fn rows(&self, now: Timestamp, wanted: impl Fn(&Key) -> bool) -> Vec<Row<'_>> {
        let rows = self.0.iter().filter(|(key, _)| wanted(key)).map(|((node_group_id, node_id), node)| {
            let silent = now - node.heard > (3 * node.interval.unwrap_or(ASSUMED_INTERVAL)).max(MIN_SILENCE);
            Row { node_group_id, node_id, last_heard: node.heard, silent, readings: &node.readings }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by_key(|row| {
            (!row.silent, row.silent.then_some(row.last_heard), row.node_group_id, row.node_id)
        });
        rows
    }
}
