use std::process::Command;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Console, Process, eventually, program, reading, scratch};

use crate::{AVERAGE, installed, site};

const MINUTE: i64 = 60_000;
const RULES: [(&str, &str); 2] = [
    ("Threshold/hot", "{quantity: t, above: 28}"),
    ("Actuator/vent", "{from: Threshold/hot, device: vent, onFiring: open, onResolved: close}"),
];

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|one| one[field].clone()).collect()
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn history_comes_from_kafka_and_a_correction_outdates_a_cached_answer() {
    let average = "{quantity: t, minimumNodes: 2, window: {size: 1m, grace: 0s, lateness: 1h}}";
    let site = site("history", &[(AVERAGE, average)]);
    let mut servers = site.start();
    let start = (Timestamp::now().0 / MINUTE - 30) * MINUTE;
    let at = |node, value, minute: i64| reading("g", node, value, Some(start + minute * MINUTE));
    site.post(&[
        at("a", 10.0, 0),
        at("b", 20.0, 0),
        at("a", 11.0, 1),
        at("a", 12.0, 2),
        at("b", 22.0, 2),
        at("a", 0.0, 3),
    ]);
    site.post(&[reading("g", "unset", 0.0, Some(5))]);
    site.wait_for(site.output(AVERAGE), 2);
    site.wait_for(&site.topic("dead_letter_event"), 1);

    let (_server, console) = site.console(&[]);
    console.wait_until_caught_up();
    let path = format!("series?source={AVERAGE}&from={start}&to={}", start + 3 * MINUTE + 1);
    let ask = || {
        let (_, headers, mut chart) = console.ask("GET", &path, "").unwrap();
        let line = chart["series"][0].take();
        json!([headers["cache-status"] == "swale; hit", each(&line["points"], "value"), line["gaps"]])
    };
    assert_eq!(ask(), json!([false, [15.0, 17.0], [start + 2 * MINUTE]]));
    assert_eq!(ask()[0], true);
    site.post(&[at("b", 21.0, 1)]);
    assert_eq!(
        eventually("a new answer", || Some(ask()).filter(|answer| answer[0] == false)),
        json!([false, [15.0, 16.0, 17.0], []])
    );

    let coarse =
        console.get(&format!("series?quantity=t&node=a&from={start}&to={}&points=1", start + 3 * MINUTE));
    let points = &coarse["series"][0]["points"];
    assert_eq!(each(points, "count").as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>(), 3);
    assert!(points[2].is_null() && points[0]["min"] == 10.0, "{coarse}");
    assert_eq!(each(&console.get("nodes")["nodes"], "nodeId"), json!(["a", "b"]));
    assert_eq!(console.get("nodes?search=B")["nodes"][0]["readings"][0]["value"], 22.0);
    assert_eq!(each(&console.get("dead-letters")["events"], "reason"), json!(["ClockNotSet"]));
    assert_eq!(console.get("notices")["counts"][0]["source"], AVERAGE);

    servers.remove("Splitter/site");
    site.post(&vec![reading("g", "a", 0.0, None); 100]);
    console.get_when("pipeline", |pipeline| pipeline["resources"][1]["lag"].as_i64() >= Some(100));
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn an_alert_is_streamed_and_only_a_command_token_overrides_its_device() {
    let site = site("console", &RULES);
    let (_servers, (server, reader)) = (site.start(), site.console(&[]));
    reader.wait_until_caught_up();
    let [stranger, commander] =
        ["guess", "command"].map(|token| Console { token: token.into(), ..reader.clone() });
    let mut tail = program("swale");
    tail.args(["tail", "Threshold/hot", "--from", &reader.url, "--token-file"]);
    let tail = Process::start(
        tail.arg(site.set_secret("read", "token", "read").join("token")),
        scratch("tail").join("log"),
    );
    eventually("the table's head", || tail.log().contains("TIME").then_some(()));

    site.post(&[reading("h/1", "a", 30.0, None)]);
    eventually("the alert", || tail.log().contains("Firing").then_some(()));
    assert_eq!(tail.log().lines().count(), 2);
    assert_eq!(each(&reader.get("alerts")["firing"], "source"), json!(["Threshold/hot"]));
    let becomes = |command: &str| {
        reader.get_when("actuators", |all| all["devices"][0]["present"]["command"] == command);
        eventually("the gateway's command", || {
            (site.door().command("h%2F1/vent", None).2["command"] == command).then_some(())
        });
    };
    becomes("open");
    let order = |console: &Console, method, body| {
        console.ask(method, "actuators/h%2F1/vent/override", body).unwrap().0
    };
    let close = r#"{"command": "close", "for": "10m"}"#;
    assert_eq!([&stranger, &reader, &commander].map(|console| order(console, "PUT", close)), [401, 403, 200]);
    assert_eq!(stranger.ask("GET", "nodes", "").unwrap().0, 401);
    assert_eq!(order(&commander, "PUT", r#"{"command": "close", "for": "25h"}"#), 400);
    becomes("close");
    assert_eq!(order(&commander, "DELETE", ""), 200);
    becomes("open");
    site.post(&[reading("h/1", "a", 20.0, None)]);
    let alerts = reader.get_when("alerts", |alerts| alerts["firingCount"] == 0);
    assert_eq!(each(&alerts["past"], "state"), json!(["Resolved", "Firing"]));

    // The stream never ends, so it is left out.
    let flags = "--exclude-checks positive_data_acceptance,negative_data_rejection,ignored_auth --exclude-path /api/v1/stream \
        --seed 1 --max-examples 20 --suppress-health-check all --phases coverage,fuzzing";
    let mut schemathesis = Command::new(installed("python/bin/schemathesis"));
    schemathesis.args([
        "run",
        &format!("{}/api/v1/openapi.json", reader.url),
        "--header",
        "Authorization: Bearer command",
    ]);
    let ran = schemathesis
        .args(flags.split(' '))
        .env("NO_PROXY", "*")
        .current_dir(scratch("console-api"))
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stdout));
    server.stop();
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn a_check_of_a_site_on_kafka_finds_what_it_can_and_says_that_it_cant_see_the_disks() {
    let sink = "{inputs: [{alerts: Warning}], webhook: {url: 'http://127.0.0.1:1'}}";
    let site = site("check", &[RULES[0], ("Sink/alarms", sink)]);
    let _servers = site.start();
    site.post(&[reading("g", "a", 20.0, None)]);
    let (_server, console) = site.console(&[]);
    let mut check = program("swale");
    check.args(["check", "--from", &console.url, "--gateway", &format!("http://{}", site.door().address)]);
    check.arg("--token-file").arg(site.set_secret("read", "token", "read"));
    let wanted = ["ok   site", "?    disk", "ok   broker", "ok   sensors", "ok   alarms", "FAIL heartbeat"];
    let status = eventually("the screen", || {
        let output = check.output().unwrap();
        let screen = String::from_utf8(output.stdout).unwrap();
        println!("{screen}");
        wanted.iter().all(|start| screen.lines().any(|line| line.starts_with(start))).then_some(output.status)
    });
    assert_eq!(status.code(), Some(1));
}
