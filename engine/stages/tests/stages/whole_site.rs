//! Every stage of some manifests in one graph, fed with telemetry as a gateway would.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::{Timestamp, topics};
use swale_stages::{Event, Graph, Interest, Output};

use crate::harness::{self, T0};

pub(crate) const SECOND: i64 = 1_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;

/// State by the resource's ID and the entry's key.
pub(crate) type Backup = BTreeMap<(String, Vec<u8>), Vec<u8>>;

/// Its times are milliseconds after [`T0`], at which it starts.
pub(crate) struct WholeSite {
    stages: Vec<Stage>,
    pub(crate) graph: Graph,
    saved: Backup,
    output: Output,
}

fn plan(resources: &[(&str, &str)]) -> Vec<Stage> {
    let start = [
        ("Ingestion/site", "quantities: [{name: t}, {name: u}, {name: door, states: {open: 1, shut: 0}}]"),
        ("Splitter/site", "quantities: [t, u, door]"),
    ];
    harness::planned(&[&start, resources].concat())
}

impl WholeSite {
    /// An Ingestion and a Splitter of the numbers `t` and `u` and the state `door`, and then `resources`.
    pub(crate) fn new(resources: &[(&str, &str)]) -> Self {
        let stages = plan(resources);
        let graph = Graph::new(&stages, |_| Interest::Everything);
        let mut site = Self { stages, graph, saved: Backup::new(), output: Output::default() };
        site.until(0);
        site
    }

    pub(crate) fn post(&mut self, topic: &str, mut event: Value, now: i64) {
        event["receivedAt"] = json!(T0 + now);
        self.graph.push_to_topic(topic, Timestamp(T0 + now), &Event::from_json(event.to_string()));
        self.until(now);
    }

    /// `node` is written `group/node`.
    pub(crate) fn upload(&mut self, node: &str, (name, value): (&str, f64), timestamp: i64, now: i64) {
        let (group, node) = node.split_once('/').unwrap();
        let event = json!({"nodeGroupId": group, "nodeId": node, "timestamp": T0 + timestamp,
                           "measurements": [{"name": name, "value": value}]});
        self.post(topics::TELEMETRY, event, now);
    }

    /// A reading of `t` that is dated as it arrives.
    pub(crate) fn read(&mut self, node: &str, value: f64, now: i64) {
        self.upload(node, ("t", value), now, now);
    }

    pub(crate) fn until(&mut self, now: i64) {
        (0..self.graph.inputs().len())
            .for_each(|input| self.graph.advance_watermark(input, Timestamp(T0 + now)));
        while self.graph.step(&mut self.output) {}
    }

    /// What has been written to the `wanted` topics since the last call.
    pub(crate) fn take(&mut self, wanted: &[&str]) -> Vec<Value> {
        let records = self.output.records().filter(|record| wanted.contains(&record.topic.as_str()));
        let events = records.map(|record| serde_json::from_slice(record.event.json()).unwrap()).collect();
        self.output.clear();
        events
    }

    pub(crate) fn backup(&mut self) -> Backup {
        self.graph.save(|stage, key, value| {
            let place = (self.stages[stage].id.to_string(), key.to_vec());
            match value {
                Some(value) => drop(self.saved.insert(place, value.to_vec())),
                None => drop(self.saved.remove(&place)),
            }
        });
        self.saved.clone()
    }

    pub(crate) fn open(&mut self, backup: Backup) {
        self.graph = Graph::new(&self.stages, |_| Interest::Everything);
        let index = |id: &str| self.stages.iter().position(|stage| stage.id.to_string() == id);
        let entries = backup.iter().filter_map(|((id, key), value)| Some((index(id)?, &key[..], &value[..])));
        self.graph.restore(entries).unwrap();
        self.saved = backup;
    }

    pub(crate) fn restart(&mut self) {
        let backup = self.backup();
        self.open(backup);
    }

    pub(crate) fn edit(&mut self, resources: &[(&str, &str)]) {
        let backup = self.backup();
        self.stages = plan(resources);
        self.open(backup);
    }
}

/// Each event as its minute and second, and those of its `fields` that it has.
pub(crate) fn timeline(events: &[Value], fields: &[&str]) -> Vec<String> {
    let line = |event: &Value| {
        let second = (event["receivedAt"].as_i64().unwrap() - T0) / SECOND;
        let words = Vec::from_iter(fields.iter().filter_map(|field| event[field].as_str())).join(" ");
        format!("{}:{:02} {words}", second / 60, second % 60)
    };
    events.iter().map(line).collect()
}
