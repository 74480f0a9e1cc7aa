//! Late readings end up in the results: what has settled is what a new stage makes of the same values in order of time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use swale_crds::{Kind, Stage};
use swale_events::{Alert, AlertState, Timestamp};
use swale_stages::{Event, Output, Task};

use super::decode;
use crate::run::Run;
use crate::site::{OVERALL, RULE, SUM};

/// A group, a node and a timestamp.
type Place = (String, String, i64);

fn place(event: &Value) -> Place {
    (event["nodeGroupId"].to_string(), event["nodeId"].to_string(), event["timestamp"].as_i64().unwrap())
}

/// Of each place's results, the one with the highest revision, unless that withdraws it.
fn settled(results: impl IntoIterator<Item = Value>, id: &str) -> BTreeMap<Place, Value> {
    let (mut settled, mut seen) = (BTreeMap::<_, Value>::new(), BTreeSet::new());
    for result in results {
        let revision = result["revision"].as_u64().unwrap();
        // A computation that a revert has ended may have run on past the start of the next.
        let is_new = seen.insert((place(&result), revision));
        assert!(is_new || id == SUM && revision == 0, "{id}: {result} is a repeat");
        if settled.get(&place(&result)).is_none_or(|other| other["revision"].as_u64() < Some(revision)) {
            settled.insert(place(&result), result);
        }
    }
    settled.retain(|_, result| result["quality"].is_null());
    settled
}

/// What a new stage writes to its own topic, if each of its settled values comes at its timestamp.
fn in_order(run: &Run, stage: &Stage) -> Vec<Value> {
    let mut values = Vec::new();
    for (input, topic) in stage.input_topics().into_iter().enumerate() {
        let events = Vec::from_iter(run.read(topic).iter().map(|record| decode::<Value>(record)));
        let are_results = events.first().is_some_and(|event| event["revision"].is_u64());
        let events = if are_results { settled(events, topic).into_values().collect() } else { events };
        values.extend(events.into_iter().map(|event| (event["timestamp"].as_i64().unwrap(), input, event)));
    }
    values.sort_by_key(|(time, input, _)| (*time, *input));
    let (mut task, mut output) = (Task::new(stage, stage.inputs.len()), Output::default());
    for (time, input, mut event) in values {
        event["receivedAt"] = json!(time);
        event.as_object_mut().unwrap().remove("revision");
        (0..stage.inputs.len())
            .filter(|other| *other != input)
            .for_each(|other| task.advance_watermark(other, Timestamp(time + 1)));
        task.offer(input, Timestamp(time), Event::from_json(event.to_string()), &mut output);
        while !task.wants(input) && task.step(&mut output) {}
    }
    (0..stage.inputs.len()).for_each(|input| task.advance_watermark(input, Timestamp::MAX));
    while task.step(&mut output) {}
    let own = output.records().filter(|record| *record.topic == stage.routes[0][0]);
    own.map(|record| serde_json::from_slice(record.event.json()).unwrap()).collect()
}

pub(super) fn results_equal_a_replay_in_timestamp_order(run: &Run) {
    let settles = |stage: &Stage| {
        [Kind::WindowedAverage, Kind::WindowedStatistic, Kind::Formula].contains(&stage.id.kind)
    };
    for (id, stage) in run.site.stages.iter().filter(|(id, stage)| settles(stage) && *id != OVERALL) {
        let records = run.read(&stage.routes[0][0]);
        let [found, expected] =
            [Vec::from_iter(records.iter().map(|record| decode(record))), in_order(run, stage)]
                .map(|results| settled(results, id));
        for place in found.keys().chain(expected.keys()) {
            let [found, expected] =
                [&found, &expected].map(|results| results.get(place).map(|result| &result["value"]));
            assert_eq!(found, expected, "{id} has settled otherwise than a replay, at {place:?}");
        }
        if found.values().any(|result| result["revision"] != 0) {
            run.branches.count("a result is corrected");
        }
    }
}

/// Each episode's key, start and end.
fn episodes(alerts: impl IntoIterator<Item = Alert>) -> Vec<(String, Timestamp, Timestamp)> {
    let ends = alerts.into_iter().filter(|alert| alert.state == AlertState::Resolved);
    ends.map(|alert| (format!("{:?}/{:?}", alert.node_group_id, alert.node_id), alert.since, alert.timestamp))
        .collect()
}

pub(super) fn no_episode_is_missed(run: &Run) {
    let stage = &run.site.stages[RULE];
    let alerts = Vec::from_iter(run.read(&stage.routes[0][0]).iter().map(|record| decode::<Alert>(record)));
    if alerts.iter().any(|alert| alert.past) {
        run.branches.count("a past episode is found");
    }
    let told = episodes(alerts);
    let wanted = in_order(run, stage).into_iter().map(|alert| serde_json::from_value(alert).unwrap());
    for (key, since, end) in episodes(wanted) {
        let is_told = told.iter().any(|other| other.0 == key && other.1 <= end && since <= other.2);
        assert!(is_told, "{RULE} has told nobody that {key} was hot from {since} to {end}");
    }
}
