//! An Inventory on a running site: through an edit, a late reading and a kill.

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, eventually, reading};

use crate::{HOT, HOUR, MINUTE, column, now};

const AVERAGE: (&str, &str) = ("WindowedAverage/a", "{quantity: t, groupBy: Group, window: {size: 1h}}");

fn rows(nodes: &Value) -> Value {
    let row =
        |node: &Value| json!([node["nodeId"], node["label"], node["unlisted"], node["lastHeard"].is_null()]);
    nodes["nodes"].as_array().unwrap().iter().map(row).collect()
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_node_is_named_replaced_and_retired_and_its_settled_figures_equal_a_replay() {
    let start = now() / HOUR * HOUR - 3 * HOUR;
    let change = Timestamp(start + 30 * MINUTE);
    let inventory = |of_b: &str| {
        format!(
            "{{nodes: [{{id: a, label: North bench, devices: [{{id: old, until: '{change}'}}, {{id: new, from: '{change}'}}]}}, \
             {{id: b{of_b}}}, {{id: c}}]}}"
        )
    };
    let site = DataSite::new("site-inventory", &[AVERAGE, HOT, ("Inventory/g", &inventory(""))]);
    let server = site.start();
    let post = |node, value, minute| {
        site.gateway.post(&[reading("default", node, value, Some(start + minute * MINUTE))])
    };
    post("old", 10.0, 10);
    post("b", 30.0, 10);
    site.gateway.post(&[reading("default", "stranger", 1.0, None)]);
    let nodes = site.console.get_when("nodes", |nodes| nodes["total"] == 4 && nodes["unheard"] == 1);
    assert_eq!(
        rows(&nodes),
        json!([
            ["c", null, false, true],
            ["a", "North bench", false, false],
            ["b", null, false, false],
            ["stranger", null, true, false]
        ])
    );
    let states = column(nodes["nodes"].as_array().unwrap(), "state");
    assert_eq!(states, json!(["Unheard", "WrongTime", "WrongTime", "Heard"]), "a and b send old readings");
    assert_eq!(rows(&site.console.get("nodes?unlisted=true")), json!([["stranger", null, true, false]]));
    assert_eq!(site.console.get("nodes?search=north")["total"], 1);

    // The edit comes while the window is open, and the alert is firing.
    site.write_manifests(&[AVERAGE, HOT, ("Inventory/g", &inventory(", label: '<b>South</b>'"))]);
    site.console.get_when("labels", |labels| labels["groups"]["g"]["b"] == "<b>South</b>");
    post("new", 12.0, 70);
    let settled = |events: Vec<Value>| {
        let first_hour =
            events.into_iter().filter(|one| one["nodeGroupId"] == "g" && one["window"]["start"] == start);
        let last = first_hour.max_by_key(|one| one["revision"].as_u64())?;
        Some(json!([last["value"], last["contributingNodes"], last["expectedNodes"]]))
    };
    let wait_for = |wanted: Value| {
        let is_settled = || (settled(site.events("windowed_average_measurement*"))? == wanted).then_some(());
        eventually(&format!("the average {wanted}"), is_settled);
    };
    wait_for(json!([20.0, 2, 3]));
    assert_eq!(column(&site.events("alert_event"), "state"), json!(["Firing"]));

    drop(server);
    site.write_manifests(&[AVERAGE, HOT, ("Inventory/g", &inventory(&format!(", retired: '{change}'")))]);
    let _server = site.start();
    assert_eq!(site.wait_for("alert_event", 2)[1]["message"], "g/b: it is retired");
    site.console.get_when("nodes", |nodes| nodes["total"] == 3 && nodes["unheard"] == 1);
    post("new", 20.0, 40);
    wait_for(json!([25.0, 2, 3]));

    std::fs::write(site.folder.join("sent.jsonl"), site.printed("export --data=data --output=json")).unwrap();
    let replay =
        site.printed("run site.yaml --input=sent.jsonl --output=json --topic=windowed_average_measurement*");
    let replayed = replay.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
    assert_eq!(settled(replayed.collect()), Some(json!([25.0, 2, 3])));
    let table = site.printed("run site.yaml --input=sent.jsonl --topic=*measurement*");
    assert!(table.contains("North bench") && table.contains("2 of 3 nodes"), "{table}");
}
