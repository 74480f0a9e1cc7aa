//! The greenhouse scenarios, from `helm install` to the averages on their topics.

use std::time::Duration;

use serde_json::{Value, json};
use swale_events::Timestamp;

use crate::bus::Reader;
use crate::release::{FIRST, PATIENCE};

const MINUTE: i64 = 60_000;
const TEMPERATURES: &str = "sensor_telemetry_temperature_measurement_event";
const NOTICES: &str = "notice_event";
const DEAD_LETTERS: &str = "dead_letter_event";
const QUORUMS: [usize; 3] = [1, 4, 6];

struct Reading {
    node: usize,
    time: i64,
    celsius: f64,
}

/// Ten minutes of six sensors, then ten of three, with two readings a minute each.
fn recording(start: i64) -> Vec<Reading> {
    let round = |round: i64| {
        (1..=if round < 20 { 6 } else { 3 }).map(move |node| Reading {
            node,
            time: start + (round + 1) * MINUTE / 2 - 1_000,
            celsius: 18.0 + node as f64 * 0.7 + (round * node as i64 % 11) as f64 * 0.25,
        })
    };
    (0..40).flat_map(round).collect()
}

/// Each node's latest reading in the five minutes before `end`.
fn latest(recording: &[Reading], end: i64) -> Vec<f64> {
    let within = || recording.iter().filter(|reading| (end - 5 * MINUTE..end).contains(&reading.time));
    (1..=6)
        .filter_map(|node| within().rfind(|reading| reading.node == node))
        .map(|last| last.celsius)
        .collect()
}

fn id(quorum: usize) -> String {
    format!("w_avg_temperature_300_60_{quorum}")
}

fn results_topic(quorum: usize) -> String {
    format!("windowed_average_temperature_measurement_value_event_{}", id(quorum))
}

/// One test, because each step changes what the next can see.
#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn the_greenhouse_runs_from_kubectl_apply() {
    FIRST.kubectl("apply --filename=scenarios/greenhouse");
    FIRST.kubectl("wait --for=condition=Ready --timeout=3m --filename=scenarios/greenhouse");
    let results = QUORUMS.map(results_topic);
    let topics: Vec<&str> =
        results.iter().map(String::as_str).chain([TEMPERATURES, NOTICES, DEAD_LETTERS]).collect();
    let mut bus = Reader::new(&topics);

    // The recording goes first: after a live reading, it would be late.
    a_recording_gives_its_averages_and_notices(&mut bus);
    an_agents_reading_reaches_the_temperature_topic(&mut bus);
    assert_eq!(bus.events(DEAD_LETTERS), [] as [Value; 0]);
    deleting_a_resource_removes_its_pods();
}

fn a_recording_gives_its_averages_and_notices(bus: &mut Reader) {
    let start = (Timestamp::now().0 / MINUTE - 60) * MINUTE;
    let recording = recording(start);
    post(&recording);

    // No reading follows, so the last five windows close as time goes by, and the very last in four minutes.
    let ends: Vec<i64> = (1..=24).map(|minutes| start + minutes * MINUTE).collect();
    for quorum in QUORUMS {
        let of_this = |event: &&Value| event["microserviceId"] == id(quorum);
        let limit = Duration::from_secs(240) + PATIENCE;
        let (results, notices) = FIRST.wait_for(&format!("the last window of {}", id(quorum)), limit, || {
            let results = bus.events(&results_topic(quorum)).to_vec();
            let notices: Vec<Value> = bus.events(NOTICES).iter().filter(of_this).cloned().collect();
            let closed = results.iter().chain(&notices).any(|event| event["window"]["end"] == ends[23]);
            closed.then_some((results, notices))
        });

        let windows = ends.iter().map(|&end| (end, latest(&recording, end)));
        let (met, missed): (Vec<_>, Vec<_>) = windows.partition(|(_, values)| values.len() >= quorum);
        assert_eq!(missed.len(), if quorum == 1 { 0 } else { 10 });
        assert_eq!((results.len(), notices.len()), (met.len(), missed.len()), "{}", id(quorum));
        for (event, (end, values)) in results.iter().chain(&notices).zip(met.iter().chain(&missed)) {
            assert_eq!(event["window"], json!({"start": end - 5 * MINUTE, "end": end}));
            assert_eq!(event["contributingNodes"], values.len(), "{event}");
        }
        for (result, (_, values)) in results.iter().zip(&met) {
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            assert!((result["value"].as_f64().unwrap() - mean).abs() < 1e-9, "not {mean}: {result}");
        }
        assert!(notices.iter().all(|notice| notice["reason"] == "QuorumNotMet"));
    }
}

fn post(recording: &[Reading]) {
    let event = |reading: &Reading| {
        let measurement = json!({"name": "temperature", "value": reading.celsius, "unit": "celsius"});
        json!({"nodeId": format!("pi-{}", reading.node), "timestamp": reading.time, "measurements": [measurement]})
    };
    let gateway = FIRST.forward("service/swale-gateway", ":8080");
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let request = agent.post(format!("http://{}/api/v1/sensor-telemetry-events", gateway.address));
    request
        .content_type("application/json")
        .send(recording.iter().map(event).collect::<Value>().to_string())
        .unwrap();
}

fn an_agents_reading_reaches_the_temperature_topic(bus: &mut Reader) {
    let node = FIRST.get("nodes")["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    FIRST.kubectl(&format!("label node {node} swale.dev/simulate=true"));
    let reading = FIRST.wait_for("the agent's reading", PATIENCE, || {
        bus.events(TEMPERATURES).iter().find(|event| event["nodeId"] == node).cloned()
    });
    assert_eq!((&reading["nodeGroupId"], &reading["unit"]), (&json!("simulated"), &json!("celsius")));
    FIRST.kubectl(&format!("label node {node} swale.dev/simulate-"));
}

fn deleting_a_resource_removes_its_pods() {
    let pods = FIRST.pods_of(&id(4));
    assert_eq!(pods.len(), 1);
    let name = pods[0]["metadata"]["labels"]["swale.dev/name"].as_str().unwrap();
    FIRST.kubectl(&format!("delete windowedaverage {name}"));
    FIRST.wait_for("the pods to go", PATIENCE, || FIRST.pods_of(&id(4)).is_empty().then_some(()));
    assert_eq!(FIRST.pods_of(&id(6)).len(), 1);
}
