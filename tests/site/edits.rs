use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use swale_tests::{DataSite, Fleet, eventually, reading};

use crate::webhook::Webhook;
use crate::{HOT, HOUR, MEASUREMENTS, VENT, column, now, post, wait_for_command};

fn wait_for_resource(site: &DataSite, id: &str, wanted: impl Fn(&Value) -> bool) {
    site.console.get_when("pipeline", |pipeline| {
        pipeline["resources"].as_array().unwrap().iter().any(|one| one["id"] == id && wanted(one))
    });
}

/// Of printed events: those that are no corrections, and each key's last value at each timestamp. When a correction
/// comes depends on how long its job takes.
fn first_and_settled(printed: &str) -> (Vec<Value>, BTreeMap<String, Value>) {
    let event = |line| serde_json::from_str::<Value>(line).unwrap()["event"].take();
    let mut events = Vec::from_iter(printed.lines().map(event));
    let settle = |event: &Value| {
        let place = json!([event["nodeGroupId"], event["nodeId"], event["timestamp"]]);
        (place.to_string(), json!([event["value"], event["quality"]]))
    };
    let settled = events.iter().map(settle).collect();
    events.retain(|event| event["revision"].as_u64().unwrap_or(0) == 0);
    (events, settled)
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_edited_rule_carries_on_and_a_bad_manifest_stops_nothing_even_at_a_start() {
    let site = DataSite::new("site-edits", &[HOT]);
    let server = site.start();
    post(&site, 30.0, None);
    site.write_manifests(&[("Threshold/hot", "{quantity: t, above: 35}")]);
    wait_for_resource(&site, "Threshold/hot", |rule| rule["limits"] == json!([35.0]));
    post(&site, 31.0, None);
    assert_eq!(column(&site.wait_for("alert_event", 2), "state"), json!(["Firing", "Resolved"]));

    site.write_manifests(&[("Threshold/hot", "{quantity: t, abov: 1}")]);
    server.signal("HUP");
    let is_reported =
        |pipeline: &Value| pipeline["problems"][0].as_str().is_some_and(|text| text.contains("spec.abov"));
    site.console.get_when("pipeline", is_reported);
    assert!(server.log().contains("spec.abov"));
    post(&site, 36.0, None);
    drop(server);
    let _server = site.start();
    site.console.get_when("pipeline", is_reported);
    post(&site, 34.0, None);
    assert_eq!(column(&site.wait_for("alert_event", 4), "value"), json!([30.0, 31.0, 36.0, 34.0]));
    site.write_manifests(&[HOT]);
    site.console.get_when("pipeline", |pipeline| pipeline["problems"] == json!([]));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_first_start_with_a_bad_manifest_is_refused_and_makes_no_folder() {
    let site = DataSite::new("site-first-start", &[("Threshold/hot", "{quantity: t}")]);
    assert_eq!(site.launch(|_| {}).wait_for_exit().code(), Some(2));
    assert!(!fs::exists(site.data()).unwrap());
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_new_window_starts_whole_and_a_suspended_rule_skips_nothing() {
    let site = DataSite::new("site-suspend", &[HOT, VENT]);
    let _server = site.start();
    let sum = (
        "WindowedStatistic/sum",
        "{quantity: t, statistic: Sum, over: AllReadings, window: {size: 87600h}, emit: OnReading}",
    );
    post(&site, 1.0, None);
    site.write_manifests(&[
        ("Threshold/hot", "{quantity: t, above: 28, runtime: {suspend: true}}"),
        VENT,
        sum,
    ]);
    wait_for_resource(&site, "Actuator/vent", |vent| vent["reason"] == "SourceSuspended");
    post(&site, 30.0, None);
    assert_eq!(column(&site.wait_for("windowed_*", 1), "value"), json!([31.0]));
    assert_eq!(site.events("alert_event").len(), 0);
    site.write_manifests(&[HOT, VENT, sum]);
    wait_for_command(&site, "open");
    assert_eq!(site.events("windowed_*").len(), 1);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_resource_from_the_earliest_computes_its_past_under_traffic_and_kills_and_moves_and_pages_nothing() {
    let (webhook, site) = (Webhook::start(), DataSite::new("site-earliest", &[]));
    let mut server = site.start();
    // It is hot and cool by turns, and cool at the end.
    let start = now() - HOUR;
    let past: Vec<_> = (0..30_000)
        .map(|nth| reading("g", "a", if nth / 100 % 2 == 0 { 30.0 } else { 20.0 }, Some(start + nth)))
        .collect();
    past.chunks(3_000).for_each(|batch| site.gateway.post(batch));
    post(&site, 30.0, None);
    post(&site, 20.0, None);
    let earliest = "runtime: {startFrom: Earliest}";
    let (hot, vent, sink) = (
        format!("{{quantity: t, above: 28, where: {{groups: [g]}}, {earliest}}}"),
        format!("{{from: Threshold/hot, device: vent, onFiring: open, onResolved: close, {earliest}}}"),
        webhook.sink(&format!(
            "inputs: [{{from: Threshold/hot}}, {{deadLetters: true}}], where: {{groups: [g]}}, {earliest}"
        )),
    );
    let formula = format!("{{name: twice, inputs: {{t: {{quantity: t}}}}, expression: 2 * t, {earliest}}}");
    let fleet = Fleet::start(site.gateway.clone(), 200, 1);
    site.write_manifests(&[
        ("Threshold/hot", &hot),
        ("Actuator/vent", &vent),
        ("Sink/hook", &sink),
        ("Formula/twice", &formula),
    ]);
    for _ in 0..3 {
        wait_for_resource(&site, "Formula/twice", |_| true);
        fleet.wait_for_more(8);
        drop(server);
        server = site.start();
    }
    site.console.get_when("pipeline", |pipeline| {
        let resources = pipeline["resources"].as_array().unwrap();
        resources.iter().any(|one| one["id"] == "Formula/twice")
            && resources.iter().all(|one| one["lag"] == 0)
    });
    fleet.wait_for_more(8);
    let acknowledged = fleet.stop();
    assert_eq!(site.events(MEASUREMENTS).len(), 30_002 + acknowledged);

    fs::write(site.folder.join("readings.jsonl"), site.printed("export --data=data")).unwrap();
    for topic in ["formula_twice_event", "threshold_hot_event"] {
        let replayed =
            site.printed(&format!("run site.yaml --input=readings.jsonl --output=json --topic={topic}"));
        assert!(replayed.lines().count() > 0);
        eventually(topic, || {
            let exported = site.printed(&format!("export --data=data --all-revisions --topic={topic}"));
            (first_and_settled(&exported) == first_and_settled(&replayed)).then_some(())
        });
    }
    let heated = now();
    post(&site, 33.0, None);
    wait_for_command(&site, "open");
    let first_open = site.events("command_event").into_iter().find(|command| command["command"] == "open");
    assert!(first_open.unwrap()["receivedAt"].as_i64().unwrap() >= heated);
    assert_eq!(column(&webhook.events_when(|events| !events.is_empty()), "value"), json!([33.0]));
}
