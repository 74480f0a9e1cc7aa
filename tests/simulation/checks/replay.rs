//! Each stage's first results, alerts and commands are those of one unbroken task on the same input. So all follows from the measurement topic.

use std::collections::BTreeMap;

use swale_crds::{Kind, Stage};
use swale_events::Timestamp;
use swale_stages::{Event, Output, Task};

use super::{actuator_rewinds, is_from_a_job, text};
use crate::run::Run;
use crate::site::{GAP, OVERALL, REGROUPED, SUM};

/// An event's receive time and JSON.
type Written = (Timestamp, String);

pub(super) fn outputs_equal_a_replays(run: &Run, end: Timestamp) {
    for (id, stage) in &run.site.stages {
        // Ingestion raises receive times by the wall clock, and a Sink goes by it too, as does an Actuator that goes back.
        if [Kind::Ingestion, Kind::Sink].contains(&stage.id.kind)
            || [REGROUPED, OVERALL, GAP, SUM].contains(&id.as_str())
            || stage.id.kind == Kind::Actuator && !actuator_rewinds(run).is_empty()
        {
            continue;
        }
        for task in 0..if stage.single_task { 1 } else { run.partitions } {
            let mut expected = replay(run, stage, task, end);
            for topic in stage.output_topics() {
                let found = written(run, stage, topic, task, end);
                assert_same(
                    &format!("{id}, {topic} {task}"),
                    &found,
                    &expected.remove(topic.as_str()).unwrap_or_default(),
                );
            }
        }
    }
    if let Some(present) = run.site.stages.get(OVERALL) {
        let computations = Vec::from_iter(run.site.ended.iter().chain([present]).map(|stage| &**stage));
        (0..computations.len()).for_each(|nth| check_computation(run, &computations[nth..], end));
    }
}

/// Checks the first of a window's `computations`. If an edit has ended it, it has written only the first of its results.
fn check_computation(run: &Run, computations: &[&Stage], end: Timestamp) {
    let (stage, later) = computations.split_first().unwrap();
    let (topic, start) = (&stage.routes[0][0], stage.start_time.unwrap());
    let revert = later.iter().find(|other| other.routes[0][0] == *topic);
    let end = revert.and_then(|other| other.start_time).unwrap_or(end);
    let mut found = written(run, stage, topic, 0, end);
    let mut expected = replay(run, stage, 0, end).remove(topic.as_str()).unwrap_or_default();
    found.retain(|(time, _)| *time >= start);
    expected.retain(|event| found.contains(event) || run.lost.iter().all(|lost| text(lost) != event.1));
    if !later.is_empty() {
        expected.truncate(found.len());
    }
    assert_same(&format!("{OVERALL} since {start}"), &found, &expected);
}

/// What a task has written to a topic before `end`, apart from its reports of lost tails.
fn written(run: &Run, stage: &Stage, topic: &str, task: i32, end: Timestamp) -> Vec<Written> {
    let source = format!(r#""source":"{}""#, stage.id);
    let is_own_topic =
        stage.main_topics().any(|own| own.as_str() == topic) && stage.id.kind != Kind::HealthCheck;
    let mut records = run.log.committed(topic, task, 0);
    records.retain(|record| {
        record.timestamp < end
            && !is_from_a_job(text(record))
            && (is_own_topic
                || text(record).contains(&source) && !text(record).contains(r#""reason":"InputLost""#))
    });
    records.iter().map(|record| (record.timestamp, text(record).into())).collect()
}

/// What a task writes to each topic before `end`, when nothing goes wrong.
fn replay(run: &Run, stage: &Stage, number: i32, end: Timestamp) -> BTreeMap<String, Vec<Written>> {
    let partitions = if stage.single_task { 0..run.partitions } else { number..number + 1 };
    let read = |partition| {
        stage.inputs.iter().map(move |input| run.log.committed(&input.topic, partition, 0).into_iter())
    };
    let mut inputs: Vec<_> = partitions.flat_map(read).collect();
    let (mut task, mut output) = (Task::new(stage, inputs.len()), Output::default());
    task.discard_before(stage.start_time.unwrap());
    if !stage.single_task {
        task.set_partition(number.unsigned_abs(), run.partitions.unsigned_abs());
    }
    loop {
        for (nth, input) in inputs.iter_mut().enumerate() {
            while task.wants(nth) {
                let Some(record) = input.next() else {
                    task.advance_watermark(nth, end);
                    break;
                };
                task.offer(nth, record.timestamp, Event::from_json(text(&record).as_bytes()), &mut output);
            }
        }
        if !task.step(&mut output) {
            break;
        }
    }
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for record in output.records().filter(|record| record.received_at < end) {
        let json = str::from_utf8(record.event.json()).unwrap();
        topics.entry(record.topic.to_string()).or_default().push((record.received_at, json.into()));
    }
    topics
}

fn assert_same(what: &str, found: &[Written], expected: &[Written]) {
    let Some(nth) = (0..found.len().max(expected.len())).find(|nth| found.get(*nth) != expected.get(*nth))
    else {
        return;
    };
    let is_repeat = found.get(nth).is_some_and(|event| found[..nth].contains(event));
    let show = |events: &[Written]| {
        events.get(nth).map_or("nothing".into(), |(time, json)| format!("{time} {json}"))
    };
    panic!(
        "{what}: record {nth} {}\n  found: {}\n replay: {}",
        if is_repeat { "is a repeat" } else { "differs from a replay's" },
        show(found),
        show(expected)
    );
}
