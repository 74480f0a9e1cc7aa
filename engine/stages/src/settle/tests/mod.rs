//! Whole graphs, with jobs that are so small that they are often cut short, and that may run while the stages go on.

mod cases;
mod properties;
mod schedules;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_crds::{API_VERSION, Kind, Resource, Stage};
use swale_events::{Reason, Timestamp, topics};

use crate::{Archive, Event, Graph, Index, Interest, Output, Reader, Recomputed, Source, Visit};

/// 2026-06-01 00:00 UTC.
const T0: i64 = 1_780_272_000_000;
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// One message. Its times are milliseconds after [`T0`].
#[derive(Clone, Debug)]
struct Sent {
    group: &'static str,
    node: &'static str,
    values: Vec<(&'static str, f64)>,
    timestamp: i64,
    received_at: i64,
}

/// An Ingestion and a Splitter of the quantities `t`, `u` and `n`, and then the `resources`.
fn plan(resources: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Vec<Stage>, String> {
    let start = [
        ("Ingestion/site", "quantities: [{name: t}, {name: u}, {name: n}]"),
        ("Splitter/site", "quantities: [t, u, n]"),
    ];
    let decode = |(id, spec): (&str, &str)| {
        let ((kind, name), spec) =
            (id.split_once('/').unwrap(), serde_yaml::from_str::<Value>(spec).unwrap());
        Resource::decode(
            &json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    };
    let all = start.into_iter().chain(resources.iter().map(|(id, spec)| (id.as_ref(), spec.as_ref())));
    let resources = Vec::from_iter(all.map(|resource| decode(resource).unwrap()));
    let planned = swale_crds::plan(&resources, "").into_iter().filter(|one| one.id.kind != Kind::HealthCheck);
    planned.map(|one| one.outcome.map_err(|problems| format!("{problems:?}"))).collect()
}

#[derive(Default)]
struct Log {
    topics: BTreeMap<String, Vec<(Timestamp, Vec<u8>)>>,
    /// Records that were received earlier count as deleted.
    kept_since: i64,
    /// How many records jobs have read.
    reads: Cell<i64>,
}

/// With how many events of each input the stage has yet to deal with.
struct OfStage<'a>(&'a Log, &'a Stage, Vec<usize>);

impl OfStage<'_> {
    fn records(&self, source: Source) -> &[(Timestamp, Vec<u8>)] {
        self.0.topics.get(source.topic(self.1).as_str()).map_or(&[], Vec::as_slice)
    }
}

impl Archive for OfStage<'_> {
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>> {
        let before =
            |time| self.records(source).partition_point(|(received_at, _)| *received_at < time) as i64;
        let is_raw = source.topic(self.1).starts_with("sensor_telemetry");
        let start = if is_raw { before(Timestamp(self.0.kept_since)) } else { 0 };
        let waiting = if let Source::Input(input) = source { self.2[input] } else { 0 };
        Ok(start..(self.records(source).len() - waiting) as i64)
    }

    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>> {
        let found = self.records(source).partition_point(|(received_at, _)| *received_at < time) as i64;
        Ok(Some(found.max(self.extent(source)?.start)))
    }

    fn read(&mut self, source: Source, mut offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
        let records = self.records(source);
        self.0.reads.update(|reads| reads + (offsets.end - offsets.start).max(0));
        _ = offsets.try_for_each(|at| visit(at, records[at as usize].0, &records[at as usize].1));
        Ok(())
    }
}

struct Site {
    stages: Vec<Stage>,
    graph: Graph,
    log: Log,
    indexes: BTreeMap<usize, Index>,
    saved: BTreeMap<(usize, Vec<u8>), Vec<u8>>,
    /// With one, stages go on while their jobs run, and the site crashes now and then.
    chaos: Option<Rng>,
    /// What the jobs that are still running will have found, by stage.
    running: BTreeMap<usize, Recomputed>,
    jobs: usize,
    rejected: BTreeMap<Reason, u64>,
}

impl Site {
    fn new(stages: &[Stage]) -> Self {
        let (graph, stages) = (Graph::new(&[], |_| Interest::None), stages.to_vec());
        let (log, indexes, saved, running, rejected) = Default::default();
        let mut site = Self { stages, graph, log, indexes, saved, chaos: None, running, jobs: 0, rejected };
        site.restart();
        site.graph.advance_topic(topics::SCHEDULE_CHANGES, Timestamp(T0));
        site.work();
        site
    }

    /// Starts again from its saved state, with `stages` as they are now. Jobs that were running are lost.
    fn restart(&mut self) {
        self.graph.save(|stage, key, value| match value {
            Some(value) => drop(self.saved.insert((stage, key.to_vec()), value.to_vec())),
            None => drop(self.saved.remove(&(stage, key.to_vec()))),
        });
        self.graph = Graph::new(&self.stages, |_| Interest::Everything);
        self.graph
            .restore(self.saved.iter().map(|((stage, key), value)| (*stage, &key[..], &value[..])))
            .unwrap();
        for (nth, stage) in self.stages.iter().enumerate() {
            self.graph.task_mut(nth).serve_jobs(stage);
        }
        self.graph.close_inputs_except(&[topics::TELEMETRY, topics::SCHEDULE_CHANGES]);
        self.running.clear();
    }

    fn send(&mut self, sent: &Sent) {
        let readings =
            Vec::from_iter(sent.values.iter().map(|(name, value)| json!({"name": name, "value": value})));
        let event = json!({"nodeId": sent.node, "nodeGroupId": sent.group, "timestamp": T0 + sent.timestamp,
                           "receivedAt": T0 + sent.received_at, "measurements": readings});
        let event = Event::from_json(event.to_string());
        self.graph.push_to_topic(topics::TELEMETRY, Timestamp(T0 + sent.received_at), &event);
        self.graph.advance_topic(topics::SCHEDULE_CHANGES, Timestamp(T0 + sent.received_at));
        self.work();
    }

    /// Lets receive time pass, and all jobs end.
    fn wait_until(&mut self, time: i64) {
        self.graph.advance_watermark(0, Timestamp(T0 + time));
        self.graph.advance_topic(topics::SCHEDULE_CHANGES, Timestamp(T0 + time));
        self.work();
        while let Some((nth, recomputed)) = self.running.pop_first() {
            self.graph.task_mut(nth).finish_job(Some(recomputed));
            self.work();
        }
    }

    /// Ends it as a recording that lasts until `time`.
    fn end_at(&mut self, time: i64) {
        self.wait_until(time);
        self.chaos = None;
        self.graph.end_at(Timestamp(T0 + time));
        self.work();
    }

    fn work(&mut self) {
        let mut output = Output::default();
        for steps in 0.. {
            assert!(steps < 2_000_000, "the stages never come to rest");
            if !self.graph.step(&mut output) {
                break;
            }
            for record in output.records() {
                let records = self.log.topics.entry(record.topic.to_string()).or_default();
                records.push((record.received_at, record.event.json().into()));
            }
            output.rejected().for_each(|(reason, count)| *self.rejected.entry(reason).or_default() += count);
            if output.wants_job() {
                (0..self.stages.len()).for_each(|nth| self.run_job(nth));
            }
            output.clear();
            if let Some(random) = &mut self.chaos
                && let Some(nth) = random.choice(Vec::from_iter(self.running.keys().copied()))
                && random.u8(..60) == 0
            {
                self.graph
                    .task_mut(nth)
                    .finish_job(self.running.remove(&nth).filter(|_| random.u8(..20) > 0));
            }
        }
    }

    fn run_job(&mut self, nth: usize) {
        let waiting =
            Vec::from_iter((0..self.stages[nth].inputs.len()).map(|input| self.graph.waiting(nth, input)));
        let task = self.graph.task_mut(nth);
        let Some(job) = task.take_job() else { return };
        self.jobs += 1;
        let mut archive = OfStage(&self.log, &self.stages[nth], waiting);
        let recomputed =
            job.run(&mut Reader::new(&mut archive, self.indexes.entry(nth).or_default())).unwrap();
        if self.chaos.as_mut().is_some_and(Rng::bool) {
            task.release();
            self.running.insert(nth, recomputed);
        } else {
            task.finish_job(Some(recomputed));
        }
    }

    fn on(&self, topic: &str) -> Vec<Value> {
        let records = self.log.topics.get(topic).into_iter().flatten();
        records.map(|(_, json)| serde_json::from_slice(json).unwrap()).collect()
    }

    /// All on a resource's own topic.
    fn outputs(&self, id: &str) -> Vec<Value> {
        self.on(&self.stages.iter().find(|stage| stage.id.to_string() == id).unwrap().routes[0][0])
    }

    /// A resource's settled results, by key and by milliseconds after [`T0`].
    fn settled(&self, id: &str) -> BTreeMap<(String, i64), Value> {
        let mut settled = BTreeMap::<_, Value>::new();
        for result in self.outputs(id) {
            let place = (key_of(&result), result["timestamp"].as_i64().unwrap() - T0);
            let earlier = settled.get(&place).map(|earlier| earlier["revision"].as_u64());
            assert!(
                earlier.is_none_or(|earlier| earlier < result["revision"].as_u64()),
                "{id}: {result} is no news"
            );
            settled.insert(place, result);
        }
        settled.retain(|_, result| result["quality"].is_null());
        settled
    }
}

fn key_of(event: &Value) -> String {
    ["nodeGroupId", "nodeId"].map(|field| event[field].as_str().unwrap_or_default()).join("/")
}
