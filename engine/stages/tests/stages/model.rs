//! The rules of time, by brute force: every window keeps its own readings, and every step looks at them all.
//! Times are milliseconds after `T0`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::T0;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) size: i64,
    pub(crate) hop: i64,
    pub(crate) grace: i64,
    pub(crate) lateness: Option<i64>,
    pub(crate) minimum_nodes: usize,
    pub(crate) group_by: &'static str,
    pub(crate) emit: &'static str,
    pub(crate) time: &'static str,
    /// None for a WindowedAverage.
    pub(crate) statistic: Option<&'static str>,
    pub(crate) over_all: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Sent {
    pub(crate) group: String,
    pub(crate) node: String,
    pub(crate) value: f64,
    pub(crate) timestamp: i64,
    pub(crate) received_at: i64,
}

type Key = (Option<String>, Option<String>);

#[derive(Default)]
struct Window {
    latest: BTreeMap<(String, String), (i64, f64)>,
    all: Vec<f64>,
    closed: bool,
    /// Whether a reading came too late for it. One that is corrected anyway may then gain that reading too.
    has_refused: bool,
}

struct Keyed {
    newest: i64,
    arrived: i64,
    /// By start.
    windows: BTreeMap<i64, Window>,
}

struct Model {
    settings: Settings,
    keys: BTreeMap<Key, Keyed>,
    outputs: Vec<Value>,
}

/// What Ingestion, Splitter and WindowedAverage together must make of `sent`, as far as the last one writes it: all but the
/// corrections, and then the settled result of each window that has taken all its readings.
pub(crate) fn expected(settings: &Settings, sent: &[Sent]) -> (Vec<Value>, Vec<Value>) {
    let mut model = Model { settings: settings.clone(), keys: BTreeMap::new(), outputs: Vec::new() };
    let mut now = i64::MIN;
    let (mut accepted, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
    for reading in sent {
        now = now.max(reading.received_at);
        let has_sound_time = reading.timestamp <= now + 60_000 && T0 + reading.timestamp >= 315_532_800_000;
        if has_sound_time
            && seen.insert((&reading.group, &reading.node, reading.timestamp, reading.value.to_bits()))
        {
            let timestamp = if settings.time == "Event" { reading.timestamp.min(now) } else { now };
            accepted.push(Sent { timestamp, received_at: now, ..reading.clone() });
        }
    }
    let times = || accepted.iter().map(|reading| reading.timestamp);
    let first = times().min().unwrap_or(0) - settings.size;
    let span = first - (T0 + first) % settings.hop..=times().max().unwrap_or(0);
    let starts: Vec<i64> = span.step_by(settings.hop as usize).collect();
    for reading in &accepted {
        model.pass_time(reading.received_at);
        model.take(reading, &starts);
    }
    model.pass_time(i64::MAX);
    let first = std::mem::take(&mut model.outputs);
    let is_whole = |window: &Window| !window.has_refused && window.latest.len() >= settings.minimum_nodes;
    let windows =
        model.keys.iter().flat_map(|(key, keyed)| keyed.windows.iter().map(move |window| (key, window)));
    let whole = windows.filter(|(_, (_, window))| is_whole(window) && settings.emit == "OnClose");
    for (key, start) in Vec::from_iter(whole.map(|(key, (start, _))| (key.clone(), *start))) {
        model.result(&key, start, start + settings.size, 0);
    }
    (first, model.outputs)
}

impl Model {
    fn pass_time(&mut self, until: i64) {
        let Settings { size, grace, .. } = self.settings;
        let mut due = Vec::new();
        for (key, keyed) in &self.keys {
            for (&start, window) in &keyed.windows {
                let closes = !window.closed && start <= keyed.newest;
                let time = closes.then(|| keyed.arrived + start + size + grace - keyed.newest);
                due.extend(time.filter(|&time| time <= until).map(|time| (time, key.clone(), start)));
            }
        }
        due.sort();
        for (time, key, start) in due {
            self.fall_due(&key, start, time);
        }
    }

    fn fall_due(&mut self, key: &Key, start: i64, now: i64) {
        let Settings { size, minimum_nodes, emit, .. } = self.settings;
        let window = self.keys.get_mut(key).unwrap().windows.get_mut(&start).unwrap();
        window.closed = true;
        let nodes = window.latest.len();
        if emit == "OnClose" && nodes >= minimum_nodes {
            self.result(key, start, start + size, now);
        } else if emit == "OnClose" && nodes > 0 {
            self.outputs.push(json!({
                "reason": "QuorumNotMet", "nodeGroupId": key.0, "nodeId": key.1, "contributingNodes": nodes,
                "window": {"start": T0 + start, "end": T0 + start + size}, "receivedAt": T0 + now,
            }));
        }
    }

    fn take(&mut self, reading: &Sent, starts: &[i64]) {
        let Settings { size, grace, lateness, minimum_nodes, group_by, emit, .. } = self.settings;
        let Sent { timestamp, received_at: now, .. } = *reading;
        let key = (
            (group_by != "All").then(|| reading.group.clone()),
            (group_by == "Node").then(|| reading.node.clone()),
        );
        let keyed = self.keys.entry(key.clone()).or_insert_with(|| Keyed {
            newest: i64::MIN,
            arrived: now,
            windows: starts.iter().map(|&start| (start, Window::default())).collect(),
        });
        if timestamp > keyed.newest {
            (keyed.newest, keyed.arrived) = (timestamp, now);
            let passed = keyed
                .windows
                .iter()
                .filter(|(start, window)| !window.closed && *start + size + grace <= timestamp);
            for start in passed.map(|(start, _)| *start).collect::<Vec<_>>() {
                self.fall_due(&key, start, now);
            }
        }
        let keyed = self.keys.get_mut(&key).unwrap();
        let mut joined = Vec::new();
        for (&start, window) in keyed.windows.range_mut(timestamp - size + 1..=timestamp) {
            let is_in_limit = |lateness| lateness > 0 && keyed.newest < start + size + grace + lateness;
            if window.closed && !(emit == "OnClose" && lateness.is_none_or(is_in_limit)) {
                window.has_refused = true;
                continue;
            }
            let node = (reading.group.clone(), reading.node.clone());
            let is_latest = window.latest.get(&node).is_none_or(|(held, _)| *held < timestamp);
            if is_latest {
                window.latest.insert(node, (timestamp, reading.value));
            }
            window.all.push(reading.value);
            joined.push((start, window.latest.len()));
        }
        match joined.first() {
            None if lateness.is_none() => {}
            None => self.outputs.push(json!({"reason": "Late", "receivedAt": T0 + now})),
            Some(&(start, nodes)) if emit == "OnReading" && nodes >= minimum_nodes => {
                self.result(&key, start, timestamp, now)
            }
            Some(_) => {}
        }
    }

    fn result(&mut self, key: &Key, start: i64, timestamp: i64, now: i64) {
        let window = &self.keys[key].windows[&start];
        let readings = window.latest.iter().map(|((group, node), (timestamp, value))| {
            json!({"nodeId": node, "nodeGroupId": group, "value": value, "timestamp": T0 + timestamp})
        });
        let Settings { statistic: name, over_all, .. } = self.settings;
        let values = if over_all {
            window.all.clone()
        } else {
            window.latest.values().map(|(_, value)| *value).collect()
        };
        self.outputs.push(json!({
            "value": statistic(name.unwrap_or("Mean"), values),
            "nodeGroupId": key.0, "nodeId": key.1, "timestamp": T0 + timestamp, "receivedAt": T0 + now,
            "window": {"start": T0 + start, "end": T0 + start + self.settings.size},
            "contributingNodes": window.latest.len(), "revision": 0,
            "readings": (!over_all).then(|| readings.collect::<Vec<_>>()),
        }));
    }
}

pub(crate) const STATISTICS: [&str; 7] =
    ["Mean", "Min", "Max", "Sum", "Count", "StandardDeviation", "Median"];

pub(crate) fn statistic(name: &str, mut values: Vec<f64>) -> f64 {
    let (count, sum) = (values.len(), values.iter().sum::<f64>());
    let mean = sum / count as f64;
    values.sort_by(f64::total_cmp);
    match name {
        "Mean" => mean,
        "Min" => values[0],
        "Max" => values[count - 1],
        "Sum" => sum,
        "Count" => count as f64,
        "Median" => (values[count / 2] + values[(count - 1) / 2]) / 2.0,
        _ => (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1).max(1) as f64)
            .sqrt(),
    }
}
