//! What an Inventory changes in each stage.

use serde_json::{Value, json};
use swale_crds::Kind;
use swale_events::{Timestamp, topics};

use crate::harness::{self, Harness, T0, column, measurement};
use crate::state::stored;
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite, timeline};

const INVENTORY: &str = "Inventory/h";
const FROST: (&str, &str) = ("Threshold/frost", "{quantity: t, below: 2}");
/// It fails on, as a heater that must not leave a crop to freeze may.
const HEATER: (&str, &str) = (
    "Actuator/heater",
    "{from: Threshold/frost, device: heater, onFiring: heat, onResolved: rest, ttl: 6h, onSilence: {after: 30m, command: safe}}",
);
/// Ten minutes after [`T0`], the node `a` goes from the device `old` to `new`.
const REPLACED: &str = "nodes: [{id: a, devices: [{id: old, until: '2026-06-01T08:10Z'}, {id: new, from: '2026-06-01T08:10Z'}]}]";
const AVERAGES: &str = "windowed_average_measurement_value_event";

fn readings(events: &[Value]) -> Vec<String> {
    let line = |one: &Value| {
        format!(
            "{}/{} {}",
            one["nodeGroupId"].as_str().unwrap(),
            one["nodeId"].as_str().unwrap(),
            one["value"]
        )
    };
    events.iter().map(line).collect()
}

/// An Ingestion with this spec.
fn ingestion(spec: &str, inventory: &str) -> Harness {
    Harness::new(&harness::stages(&[("Ingestion/site", spec), (INVENTORY, inventory)])[0])
}

fn upload(node: &str, name: &str, value: f64, now: i64) -> Value {
    json!({"nodeId": node, "timestamp": T0 + now, "receivedAt": T0 + now, "measurements": [{"name": name, "value": value}]})
}

#[test]
fn a_listed_device_that_names_no_group_gets_its_inventorys_and_all_others_stay_as_they_are() {
    let mut site = WholeSite::new(&[
        (INVENTORY, "nodes: [{id: a}, {id: twin}]"),
        ("Inventory/g", "nodes: [{id: twin}]"),
    ]);
    for (now, node) in
        (1..).zip(["default/a", "default/a/loft", "other/a", "default/b", "default/twin", "g/twin"])
    {
        site.read(node, 1.0, now);
    }
    assert_eq!(
        readings(&site.take(&[topics::MEASUREMENTS])),
        ["h/a 1.0", "h/a/loft 1.0", "other/a 1.0", "default/b 1.0", "default/twin 1.0", "g/twin 1.0"]
    );
}

#[test]
fn a_reading_belongs_to_the_node_that_had_its_device_at_its_timestamp() {
    let mut site = WholeSite::new(&[(INVENTORY, REPLACED)]);
    site.upload("default/new", ("t", 1.0), 9 * MINUTE, 9 * MINUTE);
    site.upload("default/new", ("t", 2.0), 10 * MINUTE, 10 * MINUTE);
    site.upload("default/old", ("t", 3.0), 10 * MINUTE - 1, 20 * MINUTE);
    site.upload("default/old", ("t", 4.0), 10 * MINUTE, 21 * MINUTE);
    assert_eq!(
        readings(&site.take(&[topics::MEASUREMENTS])),
        ["default/new 1.0", "h/a 2.0", "h/a 3.0", "default/old 4.0"]
    );
}

#[test]
fn a_replaced_device_with_its_nodes_id_leaves_it_neither_readings_nor_its_calibration_nor_its_name_for_a_quantity()
 {
    let mut harness = ingestion(
        "{quantities: [{name: t, aliases: [temp]}], calibrations: [{nodeId: a, quantity: t, offset: 100}, \
         {nodeId: a, quantity: t, scale: 2, from: '2026-06-01T08:20Z'}]}",
        "nodes: [{id: a, devices: [{id: new, from: '2026-06-01T08:10Z'}]}]",
    );
    harness.feed(&upload("a", "t", 1.0, 10 * MINUTE - SECOND));
    harness.feed(&upload("new", "temp", 50.0, 10 * MINUTE));
    let mut replaced = upload("a", "t", 3.0, 11 * MINUTE);
    replaced["nodeGroupId"] = json!("h");
    harness.feed(&replaced);
    harness.feed(&upload("new", "temp", 4.0, 20 * MINUTE));
    assert_eq!(readings(&harness.results()), ["h/a 101.0", "h/a 50.0", "h/a 8.0"]);
    assert_eq!(harness.rejected(), [(swale_events::Reason::Retired, 1)]);
}

#[test]
fn a_calibration_that_names_a_device_stays_with_it_and_a_dated_one_corrects_its_nodes_past() {
    let spec = |more| {
        format!(
            "{{quantities: [{{name: t}}], calibrations: [{{nodeId: old, quantity: t, offset: 10}}{more}]}}"
        )
    };
    let mut harness = ingestion(&spec(""), REPLACED);
    harness.feed(&upload("old", "t", 1.0, MINUTE));
    harness.feed(&upload("new", "t", 2.0, 11 * MINUTE));
    assert_eq!(readings(&harness.take()), ["h/a 11.0", "h/a 2.0"]);

    let dated = spec(", {nodeId: new, quantity: t, offset: 5, from: '2026-06-01'}");
    harness.edit(&ingestion(&dated, REPLACED).stage);
    harness.advance_watermark(Timestamp(T0 + 12 * MINUTE));
    harness.advance_watermark(Timestamp(T0 + 20 * MINUTE));
    assert_eq!(readings(&harness.results()), ["h/a 7.0"]);
}

#[test]
fn a_probe_keeps_its_node_wherever_a_device_lists_it() {
    let mut harness = ingestion(
        "quantities: [{name: t, aliases: ['*.Temperature']}]",
        "nodes: [{id: freezer, devices: [{probe: 0b22c3d4e5f6}]}]",
    );
    let tasmota = |probes: &[(&str, &str, f64)], now: i64| {
        let states = probes.iter().map(|(key, id, _)| json!({"name": format!("{key}.Id"), "word": id}));
        let values = probes
            .iter()
            .map(|(key, _, value)| json!({"name": format!("{key}.Temperature"), "value": value}));
        json!({"nodeId": "shed", "receivedAt": T0 + now, "states": Vec::from_iter(states), "measurements": Vec::from_iter(values)})
    };
    harness.feed(&tasmota(&[("DS18B20", "0B22C3D4E5F6", -18.0)], 0));
    harness
        .feed(&tasmota(&[("DS18B20-1", "0316A2794D11", 4.0), ("DS18B20-2", "0B22C3D4E5F6", -19.0)], SECOND));
    harness.feed(&upload("pi", "probes.28-0b22c3d4e5f6.Temperature", -20.0, 2 * SECOND));
    harness.feed(&upload("pi/28-0b22c3d4e5f6", "t", -21.0, MINUTE));
    assert_eq!(
        readings(&harness.results()),
        ["h/freezer -18.0", "default/shed 4.0", "h/freezer -19.0", "h/freezer -20.0", "h/freezer -21.0"]
    );
}

#[test]
fn a_reading_on_another_partition_than_its_inventorys_group_is_not_moved_there() {
    let groups = [0, 1].map(|partition| {
        let mut harness = ingestion("quantities: [{name: t}]", "nodes: [{id: a}]");
        harness.task.set_partition(partition, 2);
        harness.feed(&upload("a", "t", 1.0, 0));
        readings(&harness.results()).remove(0)
    });
    assert!(groups.contains(&"h/a 1.0".into()) && groups.contains(&"default/a 1.0".into()), "{groups:?}");
}

#[test]
fn a_counter_takes_nothing_from_the_difference_between_two_meters_even_if_readings_come_late() {
    for (first_of_new, is_late) in [(5_000.0, false), (3.0, false), (5_000.0, true)] {
        let window = ("WindowedStatistic/a", "{quantity: t, statistic: Increase, window: {size: 30m}}");
        let mut harness = Harness::new(&harness::pipeline(&[window, (INVENTORY, REPLACED)])[2]);
        let reading = |minute: i64, received: i64| {
            let value = minute as f64 + if minute < 10 { 100.0 } else { first_of_new - 10.0 };
            measurement("h", "a", value, minute * MINUTE, received * MINUTE)
        };
        for minute in (0..40).filter(|minute| !is_late || !(5..15).contains(minute)) {
            harness.feed(&reading(minute, minute));
            harness.restart();
        }
        (5..15).filter(|_| is_late).for_each(|minute| harness.feed(&reading(minute, 40)));
        harness.advance_watermark(Timestamp(T0 + 45 * MINUTE));
        assert_eq!(harness.results().last().unwrap()["value"], 28.0, "{first_of_new} {is_late}");
    }
}

#[test]
fn a_window_expects_the_listed_nodes_that_it_could_have_and_an_edit_loses_nothing() {
    let nodes = |more| {
        format!(
            "nodes: [{{id: a}}, {{id: spare}}, {{id: gone, retired: '2026-06-01T08:05Z'}}, \
             {{id: next, devices: [{{id: x, from: '2026-06-01T08:10Z'}}]}}{more}]"
        )
    };
    let average = (
        "WindowedAverage/a",
        "{quantity: t, groupBy: Group, where: {excludeNodes: [spare]}, window: {size: 5m}}",
    );
    let mut site = WholeSite::new(&[average, FROST, (INVENTORY, &nodes(""))]);
    site.read("h/a", 1.0, 0);
    site.read("other/a", 9.0, 0);
    site.read("h/a", 1.0, 6 * MINUTE);
    site.read("h/a", 1.0, 11 * MINUTE);
    site.edit(&[average, FROST, (INVENTORY, &nodes(", {id: b, label: New}"))]);
    site.read("h/b", 3.0, 12 * MINUTE);
    site.until(20 * MINUTE);
    let (alerts, results): (Vec<_>, Vec<_>) =
        site.take(&[AVERAGES, topics::ALERTS]).into_iter().partition(|event| event["state"].is_string());
    assert_eq!(column(&results, "expectedNodes"), json!([2, null, 1, 3]));
    assert_eq!(column(&results, "value"), json!([1.0, 9.0, 1.0, 2.0]));
    assert_eq!(column(&alerts, "state"), json!(["Firing"]));
}

#[test]
fn silent_after_is_the_limit_for_alerts_and_actuators_and_a_label_names_the_node() {
    let heater = (
        "Actuator/heater",
        "{from: Threshold/frost, device: heater, onFiring: heat, onResolved: rest, ttl: 6h}",
    );
    for (limit, alerted, rested) in
        [("90s", "3:30", "3:30"), ("2h", "122:00", "122:00"), ("5h", "302:00", "182:00")]
    {
        let inventory = format!("nodes: [{{id: a, label: North bench, silentAfter: {limit}}}]");
        let mut site = WholeSite::new(&[FROST, heater, (INVENTORY, &inventory)]);
        (0..=12).for_each(|nth| site.read("default/a", 1.0, nth * 10 * SECOND));
        site.restart();
        site.until(6 * HOUR);
        let events = site.take(&[topics::HEALTH_ALERTS, topics::COMMANDS]);
        let lines = timeline(&events, &["check", "command"]);
        assert!(lines.contains(&format!("{alerted} Silence")), "{lines:?}");
        assert_eq!(lines.iter().find(|line| line.ends_with("rest")), Some(&format!("{rested} rest")));
        let message = events.iter().find_map(|event| event["message"].as_str()).unwrap();
        assert!(message.starts_with("North bench (h/a): no t since"), "{message}");
    }
}

#[test]
fn a_listed_node_that_sends_nothing_is_never_heard_once_with_or_without_a_rule() {
    let inventory = (
        INVENTORY,
        "nodes: [{id: a}, {id: late}, {id: wind}, {id: gone, retired: '2026-06-01T09:10Z'}, {id: next, devices: [{id: x, from: '2026-06-01T08:30Z'}]}]",
    );
    let critical =
        ("Threshold/frost", "{quantity: t, below: 2, severity: Critical, where: {nodes: [late, 'n*']}}");
    let weather = ("Ingestion/weather", "quantities: [{name: speed}]");
    for (rules, severity) in [(vec![], "Warning"), (vec![critical], "Critical")] {
        let mut site = WholeSite::new(&[rules, vec![inventory, weather]].concat());
        site.upload("default/a", ("u", 1.0), MINUTE, MINUTE);
        site.upload("default/wind", ("speed", 1.0), MINUTE, MINUTE);
        site.until(65 * MINUTE);
        site.restart();
        site.read("default/late", 9.0, 80 * MINUTE);
        site.until(2 * HOUR);
        let mut lines =
            timeline(&site.take(&[topics::HEALTH_ALERTS]), &["check", "state", "nodeId", "severity"]);
        lines.sort();
        let expected = [
            "60:00 NeverHeard Firing gone Warning".into(),
            format!("60:00 NeverHeard Firing late {severity}"),
            "70:00 NeverHeard Resolved gone Warning".into(),
            format!("80:00 NeverHeard Resolved late {severity}"),
            format!("90:00 NeverHeard Firing next {severity}"),
        ];
        assert_eq!(lines, expected);
    }
}

#[test]
fn a_retired_nodes_alerts_resolve_its_device_is_made_safe_at_once_and_its_backlog_raises_nothing() {
    let quiet = ("Pattern/quiet", "{quantity: u, silentFor: 1m}");
    let check = ("SensorCheck/check", "{quantity: t, tolerance: 1, stuckFor: 30s}");
    let retired = "nodes: [{id: a, retired: '2026-06-01T08:10Z'}, {id: b, retired: '2026-06-01T08:10Z'}]";
    for is_edit in [false, true] {
        let with = |inventory| [FROST, HEATER, quiet, check, (INVENTORY, inventory)];
        let mut site = WholeSite::new(&with(if is_edit { "nodes: [{id: a}, {id: b}]" } else { retired }));
        site.upload("h/b", ("u", 1.0), 0, 0);
        (0..=12).for_each(|nth| site.read("h/a", 1.0, nth * 10 * SECOND));
        site.until(10 * MINUTE - 1);
        let wanted = [topics::ALERTS, topics::HEALTH_ALERTS, topics::COMMANDS];
        let firing = site.take(&wanted).iter().filter(|event| event["state"] == "Firing").count();
        site.until(10 * MINUTE);
        site.edit(&with(retired));
        site.upload("h/a", ("t", -5.0), 9 * MINUTE, 11 * MINUTE);
        site.upload("h/b", ("u", -5.0), 9 * MINUTE, 11 * MINUTE);
        site.read("h/a", -5.0, 12 * MINUTE);
        site.until(2 * HOUR);
        let mut lines = timeline(&site.take(&wanted), &["source", "state", "command"]);
        lines.sort();
        let expected = [
            "10:00 Actuator/heater Firing",
            "10:00 Actuator/heater safe",
            "10:00 HealthCheck/site Resolved",
            "10:00 Pattern/quiet Resolved",
            "10:00 SensorCheck/check Resolved",
            "10:00 Threshold/frost Resolved",
        ];
        assert_eq!((lines, firing), (expected.map(String::from).into(), 4), "{is_edit}");
    }
}

#[test]
fn a_device_leaves_no_alert_behind_under_its_own_id_once_it_is_listed() {
    let mut site = WholeSite::new(&[FROST]);
    (0..=12).for_each(|nth| site.read("default/old", 1.0, nth * 10 * SECOND));
    site.until(15 * MINUTE);
    site.edit(&[FROST, (INVENTORY, REPLACED)]);
    site.read("default/new", 9.0, 16 * MINUTE);
    site.until(30 * MINUTE);
    let mut lines =
        timeline(&site.take(&[topics::ALERTS, topics::HEALTH_ALERTS]), &["source", "state", "nodeId"]);
    lines.sort();
    assert_eq!(
        lines,
        [
            "0:00 Threshold/frost Firing old",
            "15:00 HealthCheck/site Resolved old",
            "15:00 Threshold/frost Resolved old",
            "7:00 HealthCheck/site Firing old"
        ]
    );
}

#[test]
fn the_listed_nodes_of_format_1_open() {
    let stages =
        harness::planned(&[("Ingestion/site", "quantities: [{name: t}]"), (INVENTORY, "nodes: [{id: a}]")]);
    let stage = stages.iter().find(|stage| stage.id.kind == Kind::HealthCheck).unwrap();
    let mut before = Harness::of_all_inputs(stage);
    [0, HOUR].into_iter().for_each(|now| before.advance_watermark(Timestamp(T0 + now)));
    before.save();
    let (stage, state) = stored("listed", stage, &before.store);
    let mut after = Harness::restored(&stage, 2, state);
    after.offer(0, &measurement("h", "a", 1.0, 2 * HOUR, 2 * HOUR));
    after.advance_watermark(Timestamp(T0 + 2 * HOUR + 1));
    assert_eq!(column(&after.results(), "state"), json!(["Resolved"]));
    assert_eq!(column(&after.results(), "id"), column(&before.results(), "id"));
}
