//! One node, one quantity, one moment, one value.

use serde_json::{Value, json};
use swale_events::Reason;

use crate::harness::{self, Harness, T0, column};
use crate::state::stored;

const MINUTE: i64 = 60_000;

fn ingestion() -> Harness {
    let spec =
        "quantities: [{name: t, unit: celsius, aliases: ['*.Temperature', inside, outside]}, {name: u}]";
    Harness::new(&harness::stages(&[("Ingestion/site", spec)])[0])
}

/// An event of the node `shed` that is received at `time`, and has no timestamp.
fn undated(time: i64, readings: &[(&str, f64)]) -> Value {
    let readings = Vec::from_iter(readings.iter().map(|(name, value)| json!({"name": name, "value": value})));
    json!({"nodeId": "shed", "receivedAt": T0 + time, "measurements": readings})
}

/// An event that is received a day after it was measured.
fn dated(time: i64, readings: &[(&str, f64)]) -> Value {
    let mut event = undated(24 * 60 * MINUTE, readings);
    event["timestamp"] = json!(T0 + time);
    event
}

/// Each measurement's node and value, with a restart before each event.
fn taken(events: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut harness = ingestion();
    for event in events {
        harness.restart();
        harness.feed(&event);
    }
    harness
        .results()
        .iter()
        .map(|one| format!("{} {}", one["nodeId"].as_str().unwrap(), one["value"]))
        .collect()
}

#[test]
fn an_upload_that_overlaps_the_last_counts_once() {
    let mut harness = ingestion();
    for minute in (0..12).chain(4..16) {
        harness.restart();
        harness.feed(&dated(minute * MINUTE, &[("t", 5.0), ("u", 5.0)]));
    }
    assert_eq!(harness.results().len(), 2 * 16);
    assert_eq!(harness.output.rejected().collect::<Vec<_>>(), [(Reason::Duplicate, 2 * 8)]);
}

#[test]
fn a_coarse_clocks_values_all_count_and_each_only_once() {
    let values = (0..60).chain(0..60).map(|value| dated(0, &[("t", value.into())]));
    assert_eq!(taken(values).len(), 60);
}

#[test]
fn equal_readings_without_a_timestamp_or_after_a_bad_one_all_count() {
    assert_eq!(taken([undated(0, &[("t", 0.2)]), undated(0, &[("t", 0.2)])]).len(), 2);
    let mut bad = dated(0, &[("t", 0.2)]);
    bad["measurements"][0]["quality"] = json!("Bad");
    assert_eq!(taken([bad, dated(0, &[("t", 0.2)])]).len(), 2);
}

#[test]
fn a_messages_probes_are_nodes_of_their_own_even_when_one_drops_out() {
    let both = [("DS18B20.Temperature", 0.5), ("ESP32.Temperature", 44.0)];
    assert_eq!(
        taken([undated(0, &both), undated(MINUTE, &both[1..]), undated(2 * MINUTE, &both[..1])]),
        ["shed/DS18B20 0.5", "shed/ESP32 44.0", "shed/ESP32 44.0", "shed/DS18B20 0.5"]
    );
}

#[test]
fn a_node_stays_with_its_sensor_when_a_second_is_added() {
    let both = [("ESP32.Temperature", 44.0), ("DS18B20.Temperature", 0.5)];
    assert_eq!(
        taken([undated(0, &both[1..]), undated(MINUTE, &both[1..]), undated(2 * MINUTE, &both)])[2..],
        ["shed/ESP32 44.0", "shed 0.5"]
    );
}

#[test]
fn sensors_that_take_turns_are_never_interleaved() {
    for (offset, event) in [(0, dated as fn(i64, &[(&str, f64)]) -> Value), (5_000, dated), (3, undated)] {
        let turn = |nth: i64| {
            [event(nth * MINUTE, &[("inside", 20.0)]), event(nth * MINUTE + offset, &[("outside", -3.0)])]
        };
        assert_eq!(taken((0..3).flat_map(turn)), ["shed 20.0", "shed/outside -3.0"].repeat(3));
    }
}

#[test]
fn a_sensor_that_was_taken_for_a_new_name_is_parted_when_the_first_returns() {
    let hours = [("inside", 20.0), ("outside", -3.0)].repeat(3);
    let events = (0..).zip(hours).map(|(hour, reading)| dated(hour * 60 * MINUTE, &[reading]));
    assert_eq!(taken(events)[2..], ["shed 20.0", "shed/outside -3.0"].repeat(2));
}

#[test]
fn a_sensor_keeps_its_node_under_a_new_name_and_in_an_older_file() {
    let old = (0..10).map(|nth| dated(nth * MINUTE, &[("AM2301.Temperature", 20.0)]));
    let new = (8..20).map(|nth| dated(nth * MINUTE, &[("SHT3X.Temperature", 20.0)]));
    let history =
        [dated(-9_000 * MINUTE, &[("inside", 20.0)]), dated(20 * MINUTE, &[("SHT3X.Temperature", 20.0)])];
    assert_eq!(taken(old.chain(new).chain(history)), ["shed 20.0"; 22]);
}

#[test]
fn a_rule_for_a_node_judges_each_of_its_probes() {
    let rule = harness::stage(
        "Threshold/frost",
        "{quantity: t, below: 2, where: {nodes: [shed], excludeNodes: [shed/x]}}",
    );
    let mut harness = Harness::new(&rule);
    for node in ["shed/ESP32", "shed/x", "shed2/ESP32"] {
        harness.feed(&harness::measurement("g", node, 0.5, 0, 0));
    }
    assert_eq!(column(&harness.results(), "nodeId"), json!(["shed/ESP32"]));
}

#[test]
fn an_ingestions_sensors_and_units_of_format_1_open() {
    let mut before = ingestion();
    let mut first = dated(0, &[("u", 20.0), ("a.Temperature", 1.0), ("b.Temperature", 2.0)]);
    first["measurements"][0]["unit"] = json!("°C");
    before.feed(&first);
    before.save();
    let (stage, state) = stored("sensors", &before.stage, &before.store);
    let mut harness = Harness::restored(&stage, 1, state);
    let mut next = dated(MINUTE, &[("u", 50.0), ("b.Temperature", 3.0)]);
    next["measurements"][0]["unit"] = json!("°F");
    [first, next].iter().for_each(|event| harness.feed(event));
    assert_eq!(column(&harness.results(), "nodeId"), json!(["shed", "shed/b"]));
    assert_eq!(column(&harness.results(), "value"), json!([10.0, 3.0]));
}

#[test]
fn a_probe_that_is_sent_in_two_units_is_one_sensor() {
    let both = [("t (°C)", 10.0), ("t (°F)", 50.0)];
    assert_eq!(taken([undated(0, &both), undated(MINUTE, &both)]), ["shed 10.0"; 2]);
    let events = [undated(0, &both[1..]), undated(MINUTE, &both), undated(MINUTE + 1, &both[..1])];
    assert_eq!(taken(events), ["shed 10.0"; 3]);
    let unlike = [("t (°C)", 10.0), ("t (°F)", 140.0)];
    assert_eq!(taken([undated(0, &unlike)]), ["shed/t (°C) 10.0", "shed/t (°F) 60.0"]);
    let two = [("inside_degc", 10.0), ("outside_degc", 0.0), ("inside_degf", 50.0), ("outside_degf", 32.0)];
    assert_eq!(taken([undated(0, &two)]), ["shed/inside_degc 10.0", "shed/outside_degc 0.0"]);
}

#[test]
fn a_far_value_under_a_new_name_never_takes_a_sensors_turn() {
    let probe = (0..3).map(|nth| undated(nth * MINUTE, &[("DS18B20.Temperature", 1.0)]));
    let chip = undated(3 * MINUTE, &[("ESP32.Temperature", 44.0)]);
    assert_eq!(taken(probe.chain([chip]))[3], "shed/ESP32 44.0");
    let turns = [undated(0, &[("inside", 20.0)]), undated(5 * MINUTE, &[("outside", -3.0)])];
    assert_eq!(taken(turns), ["shed 20.0", "shed/outside -3.0"]);
    let upload = |name, value| (0..20).map(move |nth| dated(nth * MINUTE, &[(name, value)]));
    assert_eq!(taken(upload("inside", 20.0).chain(upload("outside", -3.0)))[20..], ["shed/outside -3.0"; 20]);
}

#[test]
fn new_firmware_that_reports_before_its_turn_keeps_the_node() {
    let events = [(0, "inside"), (10, "inside"), (13, "t"), (23, "t")];
    assert_eq!(
        taken(events.map(|(minute, name)| undated(minute * MINUTE, &[(name, 20.0)]))),
        ["shed 20.0"; 4]
    );
}

#[test]
fn a_sensor_that_an_edit_of_the_aliases_leaves_alone_has_the_node() {
    let stage = |alias: &str| {
        let spec = format!("quantities: [{{name: t, aliases: ['{alias}']}}]");
        harness::stages(&[("Ingestion/site", &spec)]).remove(0)
    };
    let both = [("probe.T", 1.0), ("chip.T", 44.0)];
    for before in ["*.T", "chip.T"] {
        let mut first = Harness::new(&stage(before));
        first.feed(&undated(0, &both));
        first.save();
        let mut edited = Harness::restored(&stage("probe.T"), 1, first.store);
        edited.feed(&undated(1_000, &both));
        assert_eq!(column(&edited.results(), "nodeId"), json!(["shed"]), "{before}");
    }
}

#[test]
fn the_series_of_two_arrays_are_two_sensors_and_a_series_goes_with_its_plain_reading() {
    let point = |array: &str, nth: i64, value| {
        let mut event = dated(nth * MINUTE, &[(&format!("{array}.{nth}.t"), value)]);
        event["measurements"][0]["label"] = json!("t");
        event
    };
    let two = [point("in", 0, 20.0), point("in", 1, 20.0), point("out", 0, 19.0), point("out", 1, 19.0)];
    assert_eq!(taken(two), ["shed 20.0", "shed 20.0", "shed/out.t 19.0", "shed/out.t 19.0"]);
    let (past, present) = (point("log", 0, 1.0), dated(1_000, &[("t", 9.0)]));
    assert_eq!(taken([past.clone(), present.clone()]), ["shed 1.0", "shed 9.0"]);
    assert_eq!(taken([present, past]), ["shed 9.0", "shed 1.0"]);
}
