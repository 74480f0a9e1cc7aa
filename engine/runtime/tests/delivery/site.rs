//! Real stages, Sinks and writers, with a log in a list, receivers that fail as they are told, and a clock that is stepped.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use swale_crds::{API_VERSION, Kind, Resource, Stage};
use swale_events::{EventType, Timestamp, topics};
use swale_runtime::{OpenStore, SinkWriter};
use swale_stages::{Event, Graph, Interest, Output};
use swale_stores::{Document, Outage, Store, WriteOutcome};

/// 2026-06-01 08:00 UTC. Other times are seconds after it.
pub(super) const T0: Timestamp = Timestamp(1_780_300_800_000);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mood {
    #[default]
    Well,
    Away,
    /// It takes the request, and its answer is lost.
    Hangs,
    /// It answers 429 for a minute after each request that it has looked at.
    OneAMinute {
        says_when: bool,
    },
    Answers500,
    Answers400,
}

#[derive(Default)]
pub(super) struct Receiver {
    pub(super) mood: Mood,
    /// In any mood, it answers 500 or 400 to a body with this text.
    pub(super) fails_on: Option<&'static str>,
    pub(super) refuses: Option<&'static str>,
    /// Each with its second.
    pub(super) got: Vec<(i64, Value)>,
    pub(super) types: Vec<EventType>,
    pub(super) requests: usize,
    second: i64,
    busy_until: i64,
}

struct Connection(Arc<Mutex<Receiver>>);

impl Store for Connection {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let (receiver, body) = (&mut *self.0.lock(), str::from_utf8(&documents[0].json).unwrap());
        receiver.requests += 1;
        match receiver.mood {
            Mood::Away => return Err(Outage::new("connection refused")),
            Mood::OneAMinute { says_when } if receiver.second < receiver.busy_until => {
                let seconds = if says_when { receiver.busy_until - receiver.second } else { 0 };
                return Err(Outage {
                    retry_after: Some(Duration::from_secs(seconds as u64)),
                    ..Outage::new("429")
                });
            }
            _ => receiver.busy_until = receiver.second + 60,
        }
        let has = |text: Option<&str>| text.is_some_and(|text| body.contains(text));
        if receiver.mood == Mood::Answers500 || has(receiver.fails_on) {
            return Ok(vec![WriteOutcome::Postponed(Outage::new("500"))]);
        }
        if receiver.mood == Mood::Answers400 || has(receiver.refuses) {
            return Ok(vec![WriteOutcome::Refused("400".into())]);
        }
        receiver.got.push((receiver.second, serde_json::from_str(body).unwrap()));
        receiver.types.push(documents[0].event_type);
        if receiver.mood == Mood::Hangs {
            Err(Outage::new("timeout"))
        } else {
            Ok(vec![WriteOutcome::Written])
        }
    }
}

type Log = Vec<(String, Timestamp, Value)>;

pub(super) struct Sink {
    pub(super) stage: Stage,
    pub(super) receiver: Arc<Mutex<Receiver>>,
    /// None while it is stopped.
    running: Option<(Graph, SinkWriter)>,
    /// As committed, as is `state`.
    offset: usize,
    pub(super) state: BTreeMap<Vec<u8>, Vec<u8>>,
    pub(super) state_writes: usize,
    pub(super) is_stopped: bool,
    /// Whether it is to crash between its next delivery and the commit.
    pub(super) crashes: bool,
    pub(super) trouble: Option<String>,
}

pub(super) struct Site {
    pub(super) second: i64,
    rules: Graph,
    log: Log,
    pub(super) sinks: Vec<Sink>,
}

impl Site {
    /// The Sinks are named by their indexes. The rule `Threshold/frost` fires below 2, and `Actuator/heater` follows it.
    pub(super) fn new(severity: &str, sinks: &[&str]) -> Self {
        let rule = format!("{{quantity: t, below: 2, severity: {severity}}}");
        let first = [
            ("Ingestion", "site".into(), "quantities: [{name: t}]"),
            ("Splitter", "site".into(), "quantities: [t]"),
            ("Threshold", "frost".into(), &*rule),
            (
                "Actuator",
                "heater".into(),
                "{from: Threshold/frost, device: heater, onFiring: 'on', onResolved: 'off'}",
            ),
        ];
        let named = sinks.iter().enumerate().map(|(nth, spec)| ("Sink", nth.to_string(), *spec));
        let decode = |(kind, name, spec): (&str, String, &str)| {
            let spec: Value = serde_yaml::from_str(spec).unwrap();
            Resource::decode(
                &json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
            )
            .unwrap()
        };
        let planned = swale_crds::plan(&Vec::from_iter(first.into_iter().chain(named).map(decode)), "");
        let stages = Vec::from_iter(planned.into_iter().map(|planned| planned.outcome.unwrap()));
        let of = |kinds: &[Kind]| {
            Vec::from_iter(stages.iter().filter(|stage| kinds.contains(&stage.id.kind)).cloned())
        };
        let rules =
            Graph::new(&of(&[Kind::Ingestion, Kind::Splitter, Kind::Threshold]), |_| Interest::Everything);
        Self {
            second: 0,
            rules,
            log: Vec::new(),
            sinks: of(&[Kind::Sink]).into_iter().map(Sink::new).collect(),
        }
    }

    pub(super) fn receiver(&self, sink: usize) -> parking_lot::MutexGuard<'_, Receiver> {
        self.sinks[sink].receiver.lock()
    }

    /// A reading that was taken `age` seconds ago arrives.
    pub(super) fn post(&mut self, node: &str, value: f64, age: i64) {
        let (now, mut output) = (T0 + self.second * 1_000, Output::default());
        let event = json!({"nodeGroupId": "h", "nodeId": node, "timestamp": now - age * 1_000, "receivedAt": now,
                           "measurements": [{"name": "t", "value": value}]});
        self.rules.push_to_topic(topics::TELEMETRY, now, &Event::from_json(event.to_string()));
        while self.rules.step(&mut output) {}
        append(&mut self.log, &output);
    }

    /// The Actuator doesn't run, so its commands are given here. Each holds for ten minutes.
    pub(super) fn command(&mut self, word: &str) {
        let now = T0 + self.second * 1_000;
        let command = json!({"id": format!("{word}-{now}"), "source": "Actuator/heater", "nodeGroupId": "h", "device": "heater",
                             "command": word, "timestamp": now, "receivedAt": now, "expiresAt": now + 600_000});
        self.publish(topics::COMMANDS, command);
    }

    pub(super) fn publish(&mut self, topic: &str, event: Value) {
        self.log.push((topic.into(), T0 + self.second * 1_000, event));
    }

    /// Lets so many `seconds` pass, in steps of `step`.
    pub(super) fn run(&mut self, seconds: i64, step: i64) {
        for _ in 0..seconds / step {
            self.sinks.iter_mut().for_each(|sink| sink.work(self.second, &mut self.log));
            self.second += step;
        }
    }

    pub(super) fn events(&self, topic: &str) -> Vec<&Value> {
        self.log.iter().filter(|(name, ..)| name == topic).map(|(.., event)| event).collect()
    }

    /// Its health alerts, each with its second.
    pub(super) fn health(&self, sink: usize) -> Vec<(i64, &Value)> {
        let own = self
            .events(topics::HEALTH_ALERTS)
            .into_iter()
            .filter(|alert| alert["source"] == format!("Sink/{sink}"));
        own.map(|alert| (second(&alert["receivedAt"]), alert)).collect()
    }
}

pub(super) fn second(time: &Value) -> i64 {
    (time.as_i64().unwrap() - T0.0) / 1_000
}

fn append(log: &mut Log, output: &Output) {
    for record in output.records() {
        log.push((
            record.topic.to_string(),
            record.received_at,
            serde_json::from_slice(record.event.json()).unwrap(),
        ));
    }
}

impl Sink {
    fn new(stage: Stage) -> Self {
        Self {
            stage,
            receiver: Arc::default(),
            running: None,
            offset: 0,
            state: BTreeMap::new(),
            state_writes: 0,
            is_stopped: false,
            crashes: false,
            trouble: None,
        }
    }

    pub(super) fn restart(&mut self) {
        self.running = None;
    }

    fn start(&self) -> (Graph, SinkWriter) {
        let mut graph = Graph::new(slice::from_ref(&self.stage), |_| Interest::Everything);
        graph.restore(self.state.iter().rev().map(|(key, value)| (0, &key[..], &value[..]))).unwrap();
        graph.task_mut(0).as_sink().unwrap().attach_store();
        let receiver = self.receiver.clone();
        let open: Arc<OpenStore> = Arc::new(move |_, _| Ok(Box::new(Connection(receiver.clone()))));
        (graph, SinkWriter::new(&self.stage, 0, &open).unwrap())
    }

    /// Reads, delivers and commits as the commit loop does, until it must wait.
    fn work(&mut self, second: i64, log: &mut Log) {
        let running = self.running.take();
        if self.is_stopped {
            return;
        }
        let ((mut graph, mut writer), now) = (running.unwrap_or_else(|| self.start()), T0 + second * 1_000);
        self.receiver.lock().second = second;
        graph.task_mut(0).set_wall_clock(now);
        for round in 0.. {
            assert!(round < 10_000, "it never waits");
            let (mut offset, mut output) = (self.offset, Output::default());
            while !graph.task_mut(0).as_sink().unwrap().is_full() {
                match log.get(offset) {
                    Some((topic, time, event))
                        if self.stage.input_topics().iter().any(|own| ***own == **topic) =>
                    {
                        graph.push_to_topic(topic, *time, &Event::from_json(event.to_string()))
                    }
                    Some(_) => {}
                    None => (0..graph.inputs().len()).for_each(|input| graph.advance_watermark(input, now)),
                }
                while graph.step(&mut output) {}
                if offset == log.len() {
                    break;
                }
                offset += 1;
            }
            let requests = self.receiver.lock().requests;
            if offset == self.offset && !writer.is_due(graph.task_mut(0).as_sink().unwrap(), now) {
                break;
            }
            graph.with_sink(&mut output, |sink, output| {
                writer.deliver(sink, &|| now, output);
                self.trouble = sink.trouble().map(String::from);
            });
            if self.receiver.lock().requests > requests && std::mem::take(&mut self.crashes) {
                return;
            }
            self.offset = offset;
            append(log, &output);
            graph.save_tasks(|_, key, value| {
                self.state_writes += 1;
                match value {
                    Some(value) => self.state.insert(key.into(), value.into()),
                    None => self.state.remove(key),
                };
            });
        }
        self.running = Some((graph, writer));
    }
}
