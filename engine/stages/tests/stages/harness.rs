//! A task with a store for its state, so that it can be restarted at any point.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use serde_json::{Value, json};
use swale_crds::{API_VERSION, Kind, Resource, Stage};
use swale_events::{Reason, Timestamp};
use swale_stages::{Archive, Event, Index, Output, Reader, Source, Task, Visit};

/// 2026-06-01 08:00 UTC, a whole hour.
pub(crate) const T0: i64 = 1_780_300_800_000;

pub(crate) type Store = BTreeMap<Vec<u8>, Vec<u8>>;

pub(crate) struct Harness {
    pub(crate) stage: Stage,
    partitions: usize,
    pub(crate) task: Task,
    pub(crate) store: Store,
    pub(crate) output: Output,
    pub(crate) log: Log,
    pub(crate) runs_jobs: bool,
}

/// What the task has been offered and has written, with receive times, for its jobs.
#[derive(Clone, Default)]
pub(crate) struct Log(BTreeMap<Source, Vec<(Timestamp, String)>>);

impl Log {
    pub(crate) fn push(&mut self, source: Source, event: &Value) {
        let time = Timestamp(event["receivedAt"].as_i64().unwrap_or_default());
        self.of(source).push((time, event.to_string()));
    }

    fn of(&mut self, source: Source) -> &mut Vec<(Timestamp, String)> {
        self.0.entry(source).or_default()
    }
}

impl Archive for Log {
    fn extent(&mut self, source: Source) -> io::Result<Range<i64>> {
        Ok(0..self.of(source).len() as i64)
    }

    fn offset_at(&mut self, source: Source, time: Timestamp) -> io::Result<Option<i64>> {
        Ok(self.of(source).iter().position(|(received_at, _)| *received_at >= time).map(|at| at as i64))
    }

    fn read(&mut self, source: Source, mut offsets: Range<i64>, visit: &mut Visit<'_>) -> io::Result<()> {
        let records = self.of(source);
        _ = offsets.try_for_each(|at| visit(at, records[at as usize].0, records[at as usize].1.as_bytes()));
        Ok(())
    }
}

/// Plans `Kind/name` and spec pairs, and gives the stages in the order of the pipeline.
pub(crate) fn planned(resources: &[(&str, &str)]) -> Vec<Stage> {
    let decode = |(id, spec): &(&str, &str)| {
        let (kind, name) = id.split_once('/').unwrap();
        let spec: Value = serde_yaml::from_str(spec).unwrap();
        Resource::decode(
            &json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    };
    let resources: Vec<_> = resources.iter().map(|resource| decode(resource).unwrap()).collect();
    swale_crds::plan(&resources, "").into_iter().map(|planned| planned.outcome.unwrap()).collect()
}

/// Without the HealthCheck that the plan adds.
pub(crate) fn stages(resources: &[(&str, &str)]) -> Vec<Stage> {
    planned(resources).into_iter().filter(|stage| stage.id.kind != Kind::HealthCheck).collect()
}

/// An Ingestion and a Splitter of the quantities `t` and `u`, and then `averages`.
pub(crate) fn pipeline(averages: &[(&str, &str)]) -> Vec<Stage> {
    let start = [
        ("Ingestion/site", "quantities: [{name: t, unit: celsius}, {name: u}]"),
        ("Splitter/site", "quantities: [t, u]"),
    ];
    stages(&[&start, averages].concat())
}

pub(crate) fn stage(id: &str, spec: &str) -> Stage {
    pipeline(&[(id, spec)]).remove(2)
}

pub(crate) fn average(spec: &str) -> Stage {
    stage("WindowedAverage/a", spec)
}

/// A measurement of `t`, with times in milliseconds after [`T0`].
pub(crate) fn measurement(group: &str, node: &str, value: f64, timestamp: i64, received_at: i64) -> Value {
    json!({"name": "t", "value": value, "unit": "celsius", "nodeId": node, "nodeGroupId": group,
           "timestamp": T0 + timestamp, "receivedAt": T0 + received_at})
}

fn restore(stage: &Stage, partitions: usize, store: &Store) -> Task {
    let mut task = Task::new(stage, partitions);
    // Backwards, since a compacted topic gives entries in no particular order.
    store.iter().rev().for_each(|(key, value)| task.restore(key, value).unwrap());
    task.resume();
    task
}

impl Harness {
    pub(crate) fn new(stage: &Stage) -> Self {
        Self::restored(stage, 1, Store::new())
    }

    /// With a partition for each input.
    pub(crate) fn of_all_inputs(stage: &Stage) -> Self {
        Self::restored(stage, stage.inputs.len(), Store::new())
    }

    pub(crate) fn restored(stage: &Stage, partitions: usize, store: Store) -> Self {
        let mut task = restore(stage, partitions, &store);
        task.serve_jobs(stage);
        let (output, log) = Default::default();
        Self { stage: stage.clone(), partitions, task, store, output, log, runs_jobs: true }
    }

    pub(crate) fn save(&mut self) {
        self.task.save(|key, value| match value {
            Some(value) => drop(self.store.insert(key.to_vec(), value.to_vec())),
            None => drop(self.store.remove(key)),
        });
    }

    pub(crate) fn restart(&mut self) {
        self.save();
        self.log = self.log_of_what_is_done();
        self.task = restore(&self.stage, self.partitions, &self.store);
        if self.runs_jobs {
            self.task.serve_jobs(&self.stage);
        }
    }

    /// Restarts it as an edit has left its resource.
    pub(crate) fn edit(&mut self, stage: &Stage) {
        (self.stage, self.partitions) = (stage.clone(), stage.inputs.len());
        self.restart();
    }

    /// As `feed`, for a Sink, which goes by the time of each record. `topic` names its input.
    pub(crate) fn deliver(&mut self, topic: &str, event: &Value) {
        let partition = self.stage.inputs.iter().position(|input| &*input.topic == topic).unwrap();
        let time = Timestamp(event["receivedAt"].as_i64().unwrap());
        self.task.offer(partition, time, Event::from_json(event.to_string()), &mut self.output);
    }

    /// All that it has written since it was last asked, but for the copies on shared topics.
    pub(crate) fn take(&mut self) -> Vec<Value> {
        let parse = |record: swale_stages::Record<'_>| serde_json::from_slice(record.event.json()).unwrap();
        let mut events: Vec<Value> = self.output.records().map(parse).collect();
        self.output.clear();
        events.dedup();
        events
    }

    pub(crate) fn offer(&mut self, partition: usize, event: &Value) {
        self.log.push(Source::Input(partition), event);
        self.task.offer(partition, Timestamp(T0), Event::from_json(event.to_string()), &mut self.output);
    }

    pub(crate) fn feed(&mut self, event: &Value) {
        self.offer(0, event);
        self.settle();
    }

    pub(crate) fn advance_watermark(&mut self, time: Timestamp) {
        (0..self.partitions).for_each(|partition| self.task.advance_watermark(partition, time));
        self.settle();
    }

    pub(crate) fn settle(&mut self) {
        while self.step() {}
    }

    /// Takes a step, and runs the job that this may bring.
    pub(crate) fn step(&mut self) -> bool {
        let mut written = Output::default();
        let has_stepped = self.task.step(&mut written);
        let is_own = |topic| self.stage.routes.first().is_some_and(|route| route.first() == Some(topic));
        for record in written.records().filter(|record| is_own(record.topic)) {
            let json = String::from_utf8(record.event.json().into()).unwrap();
            self.log.of(Source::Output).push((record.received_at, json));
        }
        self.output.append(&mut written);
        if let Some(job) = self.task.take_job() {
            let recomputed =
                job.run(&mut Reader::new(&mut self.log_of_what_is_done(), &mut Index::default()));
            self.task.finish_job(Some(recomputed.unwrap()));
        }
        has_stepped
    }

    /// Without the events that the task still holds.
    fn log_of_what_is_done(&self) -> Log {
        let mut log = self.log.clone();
        for (source, records) in &mut log.0 {
            if matches!(source, Source::Input(partition) if !self.task.wants(*partition)) {
                records.pop();
            }
        }
        log
    }

    /// What it has written to its own topic.
    pub(crate) fn results(&self) -> Vec<Value> {
        self.on(&[&self.stage.routes[0][0]])
    }

    pub(crate) fn dead_letters(&self) -> Vec<Value> {
        self.on(&["dead_letter_event"])
    }

    pub(crate) fn results_and_dead_letters(&self) -> Vec<Value> {
        self.on(&[&self.stage.routes[0][0], "dead_letter_event"])
    }

    /// Its results, notices and dead letters, in the order written.
    pub(crate) fn everything(&self) -> Vec<Value> {
        self.on(&[&self.stage.routes[0][0], "notice_event", "dead_letter_event"])
    }

    pub(crate) fn rejected(&self) -> Vec<(Reason, u64)> {
        self.output.rejected().collect()
    }

    fn on(&self, topics: &[&str]) -> Vec<Value> {
        let events = self.output.records().filter(|event| topics.contains(&event.topic.as_str()));
        events.map(|event| serde_json::from_slice(event.event.json()).unwrap()).collect()
    }
}

/// One field of each event.
pub(crate) fn column(events: &[Value], field: &str) -> Value {
    events.iter().map(|event| event[field].clone()).collect()
}
