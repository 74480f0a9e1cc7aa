//! The greenhouse scenarios, from `helm install` to the averages on their topics.

use std::time::Duration;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Console, KafkaForward, PATIENCE, resource};

use crate::FIRST;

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
    FIRST.apply(&resource("Threshold", "scorching", json!({"quantity": "temperature", "above": 60})));
    let fan =
        json!({"from": "Threshold/scorching", "device": "fan", "onFiring": "run", "onResolved": "stop"});
    FIRST.apply(&resource("Actuator", "fan", fan));
    FIRST.apply(&resource(
        "Report",
        "daily",
        json!({"every": "Day", "inputs": [{"quantity": "temperature"}]}),
    ));
    FIRST.kubectl("wait --for=condition=Ready --timeout=5m swale --all");
    FIRST.kubectl("rollout status deployment swale-gateway");
    let bus = FIRST.kafka();

    // The recording goes first: after a live reading, it would be late.
    a_recording_gives_its_averages_and_notices(&bus);
    an_agents_reading_reaches_the_temperature_topic(&bus);
    assert_eq!(bus.reader(DEAD_LETTERS).events(), [] as [Value; 0]);
    the_console_shows_the_plan_and_only_its_command_token_overrides();
    deleting_a_resource_removes_its_pods();
}

fn a_recording_gives_its_averages_and_notices(bus: &KafkaForward) {
    let start = (Timestamp::now().0 / MINUTE - 60) * MINUTE;
    let recording = recording(start);
    post(&recording);

    // No reading follows, so the last five windows close as time goes by, and the very last in four minutes.
    let ends: Vec<i64> = (1..=24).map(|minutes| start + minutes * MINUTE).collect();
    for quorum in QUORUMS {
        let of_this = |event: &&Value| event["microserviceId"] == id(quorum);
        let (mut results, mut notices) = (bus.reader(&results_topic(quorum)), bus.reader(NOTICES));
        let limit = Duration::from_secs(240) + PATIENCE;
        let (results, notices) = FIRST.wait_for(&format!("the last window of {}", id(quorum)), limit, || {
            let results = results.events();
            let notices: Vec<Value> = notices.events().iter().filter(of_this).cloned().collect();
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
    the_console_makes_a_report_of(&recording[5]);
}

fn the_console_makes_a_report_of(reading: &Reading) {
    let date = &Timestamp(reading.time).to_string()[..10];
    let (status, page) = FIRST.console("read").report(&format!("daily?date={date}"));
    let page = String::from_utf8(page).unwrap();
    assert!(status == 200 && page.contains(&format!("pi-{}", reading.node)), "{status}: {page}");
}

fn post(recording: &[Reading]) {
    let event = |reading: &Reading| {
        let measurement = json!({"name": "temperature", "value": reading.celsius, "unit": "celsius"});
        json!({"nodeId": format!("pi-{}", reading.node), "timestamp": reading.time, "measurements": [measurement]})
    };
    FIRST.gateway().post(&recording.iter().map(event).collect::<Vec<_>>());
}

fn an_agents_reading_reaches_the_temperature_topic(bus: &KafkaForward) {
    let node = FIRST.get("nodes")["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    FIRST.kubectl(&format!("label node {node} swale.dev/simulate=true"));
    let mut temperatures = bus.reader(TEMPERATURES);
    let reading = FIRST.wait_for("the agent's reading", PATIENCE, || {
        temperatures.events().into_iter().find(|event| event["nodeId"] == node)
    });
    assert_eq!((&reading["nodeGroupId"], &reading["unit"]), (&json!("simulated"), &json!("celsius")));
    a_hot_reading_moves_the_agents_relay_and_its_report_comes_back(bus);
    FIRST.kubectl("--namespace=agents rollout status daemonset/swale-agent-wired --timeout=2m");
    let check = FIRST.try_run(
        "kubectl",
        "--namespace=agents exec daemonset/swale-agent-wired -- swale-sensor-agent check",
        "",
    );
    assert!(check.unwrap_err().contains("I2C is off"));
    FIRST.kubectl(&format!("label node {node} swale.dev/simulate-"));
}

fn a_hot_reading_moves_the_agents_relay_and_its_report_comes_back(bus: &KafkaForward) {
    let mut reports = bus.reader("command_report_event");
    for (celsius, state) in [(70, "run"), (20, "stop")] {
        let measurement = json!({"name": "temperature", "value": celsius});
        FIRST
            .gateway()
            .post(&[json!({"nodeGroupId": "simulated", "nodeId": "probe", "measurements": [measurement]})]);
        let is_done = |report: &Value| {
            report["device"] == "fan" && report["state"] == state && report["id"].is_string()
        };
        FIRST.wait_until(&format!("the fan to {state}"), || reports.events().iter().any(is_done));
    }
}

fn the_console_shows_the_plan_and_only_its_command_token_overrides() {
    let (reader, commander) = (FIRST.console("read"), FIRST.console("command"));
    let is_well = |resource: &Value| resource["ready"] == true && resource["lag"].is_i64();
    let count = FIRST.each("swale", ".metadata.name").len();
    reader.get_when("pipeline", |pipeline| {
        pipeline["resources"].as_array().unwrap().iter().filter(|one| is_well(one)).count() == count
    });
    assert!(reader.get("series?source=WindowedAverage/temperature-all")["series"][0]["gaps"][0].is_i64());
    let order = |console: &Console| {
        console.ask("PUT", "actuators/simulated/fan/override", r#"{"command": "run"}"#).unwrap().0
    };
    assert_eq!([order(&reader), order(&commander)], [403, 200]);
    FIRST.kubectl("exec deployment/swale-operator -- swale override simulated fan STOP --for 1m");
    reader.get_when("actuators", |all| {
        all["devices"]
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["present"]["by"] == "token" && one["present"]["command"] == "stop")
    });
}

fn deleting_a_resource_removes_its_pods() {
    assert_eq!(FIRST.pods_of(&id(4)).len(), 1);
    FIRST.kubectl("delete windowedaverage temperature-majority");
    FIRST.wait_until("the pods to go", || FIRST.pods_of(&id(4)).is_empty());
    assert_eq!(FIRST.pods_of(&id(6)).len(), 1);
}
