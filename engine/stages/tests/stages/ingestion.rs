use serde_json::{Value, json};
use swale_events::{Frame, Reason, Telemetry, Timestamp};

use crate::harness::{self, Harness, T0, column};

const SPEC: &str = "
quantities:
  - {name: temperature, unit: celsius, aliases: [Tair, '*.TEMP'], missingValues: [-200], range: {min: -40, max: 80}}
  - {name: soil, unit: celsius, aliases: ['*.soil.temp']}
  - {name: count}
tags: [{tag: device0.my.measure.temperature, quantity: temperature, nodeId: MY}]
calibrations:
  - {nodeId: old, quantity: temperature, unit: fahrenheit, scale: 2, offset: -0.4}
  - {nodeId: old, nodeGroupId: annex, quantity: temperature, offset: 1}
unknownQuantities: Keep
";

fn ingestion() -> Harness {
    Harness::new(&harness::stages(&[("Ingestion/site", SPEC)])[0])
}

fn event(node: &str, measurements: Value) -> Value {
    json!({"nodeId": node, "receivedAt": T0, "measurements": measurements})
}

fn numbered(node: &str, boot: &str, sequence: u64) -> Value {
    let mut event = event(node, json!([{"name": "count", "value": sequence}]));
    (event["bootId"], event["sequence"]) = (json!(boot), json!(sequence));
    event
}

#[test]
fn a_reading_becomes_a_measurement_in_the_quantitys_unit() {
    let mut harness = ingestion();
    harness.feed(&json!({
        "nodeId": "pi-3", "nodeGroupId": "house-1", "timestamp": "2026-06-01T10:00:02+02:00", "receivedAt": T0 + 2_140,
        "measurements": [{"name": "temperature", "value": 71.6, "unit": "°F"}], "extraData": {"row": 4}, "new": 1,
    }));
    let measurement = json!({
        "name": "temperature", "value": 22.0, "unit": "celsius", "nodeId": "pi-3", "nodeGroupId": "house-1",
        "timestamp": T0 + 2_000, "receivedAt": T0 + 2_140, "extraData": {"row": 4},
    });
    assert_eq!(harness.everything(), [measurement]);
}

#[test]
fn names_match_by_alias_pattern_and_tag_in_any_case() {
    let mut harness = ingestion();
    let names = ["TEMPERATURE", "tair", "row1.temp", "row1.SOIL.temp", "Device0.my.measure.temperature"];
    for (node, name) in ["a", "b", "c", "d", "e"].into_iter().zip(names) {
        harness.feed(&event(node, json!([{"name": name, "value": 1}])));
    }
    let results = harness.results();
    assert_eq!(
        column(&results, "name"),
        json!(["temperature", "temperature", "temperature", "soil", "temperature"])
    );
    assert_eq!(column(&results, "nodeId"), json!(["a", "b", "c", "d", "MY"]));
}

#[test]
fn a_calibration_converts_then_scales_then_offsets() {
    let mut harness = ingestion();
    harness.feed(&event(
        "old",
        json!([{"name": "Tair", "value": 50}, {"name": "Tair", "value": 10, "unit": "C"}]),
    ));
    let mut annex = event("old", json!([{"name": "Tair", "value": 50}]));
    annex["nodeGroupId"] = json!("annex");
    harness.feed(&annex);
    assert_eq!(column(&harness.results(), "value"), json!([19.6, 19.6, 51.0]));
}

#[test]
fn a_reading_out_of_range_is_kept_and_marked_and_a_missing_one_is_counted() {
    let mut harness = ingestion();
    let readings = [(176.0, "good"), (176.1, "Good"), (-200.0, "GOOD"), (500.0, "BAD"), (50.0, "unknown")];
    let reading = |(value, quality)| json!({"name": "Tair", "value": value, "unit": "F", "quality": quality});
    harness.feed(&event("pi", readings.into_iter().map(reading).collect()));
    assert_eq!(column(&harness.results(), "quality"), json!([null, "OutOfRange", "Bad", "Unknown"]));
    assert_eq!(harness.rejected(), [(Reason::MissingValue, 1)]);
}

#[test]
fn a_refused_reading_is_a_dead_letter_that_can_be_posted_again_and_the_rest_go_on() {
    let mut harness = ingestion();
    harness.feed(&event("old", json!([
        {"name": "Tair", "value": 1, "unit": "volt"}, {"name": "lux", "value": 2}, {"name": "count", "value": 3, "unit": "kg"},
        {"name": "Tair", "value": 1e308, "unit": "C"}, {"name": "count", "value": 5},
    ])));
    let letters = harness.dead_letters();
    assert_eq!(column(&letters, "reason"), json!(["UnknownUnit", "UnknownQuantity", "NotFinite"]));
    let original: Value = serde_json::from_str(letters[1]["original"].as_str().unwrap()).unwrap();
    assert_eq!(
        original,
        json!({"nodeId": "old", "timestamp": T0, "measurements": [{"name": "lux", "value": 2.0}]})
    );
    assert_eq!(column(&harness.results(), "value"), json!([3.0, 5.0]));
    assert_eq!(
        column(&harness.results(), "unit"),
        json!(["kg", null]),
        "a quantity with no unit converts nothing"
    );
}

#[test]
fn a_future_timestamp_is_a_dead_letter_and_leaves_the_rest_untouched() {
    let mut harness = ingestion();
    for ahead in [86_400_000, 60_001, 60_000, -5] {
        let mut event = event("pi", json!([{"name": "count", "value": 1}]));
        event["timestamp"] = json!(T0 + ahead);
        harness.feed(&event);
    }
    assert_eq!(harness.rejected(), [(Reason::FutureTimestamp, 2)]);
    assert_eq!(column(&harness.results(), "timestamp"), json!([T0, T0 - 5]));
}

#[test]
fn received_at_never_runs_behind_a_promise_even_after_a_restart() {
    let mut harness = ingestion();
    harness.advance_watermark(Timestamp(T0 + 9));
    harness.restart();
    harness.feed(&event("pi", json!([{"name": "count", "value": 1}])));
    assert_eq!(column(&harness.results(), "receivedAt"), json!([T0 + 9]));
}

#[test]
fn a_resent_event_is_dropped_and_a_gap_is_never_taken_for_seen() {
    let mut harness = ingestion();
    let sent = [
        ("a", "x", 1),
        ("a", "x", 3),
        ("a", "x", 3),
        ("a", "x", 2),
        ("a", "x", 1),
        ("a", "y", 1),
        ("b", "x", 1),
    ];
    for (node, boot, sequence) in sent {
        harness.feed(&numbered(node, boot, sequence));
        harness.restart();
    }
    assert_eq!(column(&harness.results(), "value"), json!([1.0, 3.0, 2.0, 1.0, 1.0]));
    assert_eq!(harness.rejected(), [(Reason::Duplicate, 2)]);
}

#[test]
fn an_uplink_with_the_last_ones_frame_counts_once_and_a_counter_that_starts_again_loses_nothing() {
    let mut harness = ingestion();
    // Each is the second at which it came, its frame counter, and its checksum.
    let sent = [
        (0, 7, 1),
        (900, 7, 1),
        (1_000, 8, 1),
        (1_100, 7, 1),
        (1_200, 0, 1),
        (1_230, 0, 1),
        (1_260, 0, 2),
        (1_900, 0, 2),
    ];
    for (second, counter, checksum) in sent {
        let mut uplink: Telemetry =
            serde_json::from_value(event("a", json!([{"name": "count", "value": second}]))).unwrap();
        uplink.received_at = Some(Timestamp(T0 + second * 1_000));
        Frame { counter, checksum: checksum << 16 }.mark(&mut uplink, 0);
        harness.feed(&json!(uplink));
        harness.restart();
    }
    assert_eq!(column(&harness.results(), "value"), json!([0.0, 1000.0, 1100.0, 1200.0, 1260.0, 1900.0]));
    assert_eq!(harness.rejected(), [(Reason::Duplicate, 2)]);
}

#[test]
fn what_is_kept_to_tell_repeats_is_bounded() {
    let mut harness = ingestion();
    (0..200).for_each(|boot| harness.feed(&numbered("a", &boot.to_string(), 0)));
    (0..5_000).for_each(|half| harness.feed(&numbered("b", "x", half * 2)));
    harness.feed(&numbered("b", "x", 9_998));
    harness.feed(&numbered("b", "x", 1));
    harness.save();
    assert_eq!(harness.rejected(), [(Reason::Duplicate, 1)]);
    assert!(harness.store.len() < 70 && harness.store.values().all(|value| value.len() < 8_000));
}

#[test]
fn every_stage_makes_a_dead_letter_of_what_it_cannot_decode_and_carries_on() {
    let stages = harness::pipeline(&[("WindowedAverage/a", "{quantity: t, window: {size: 1m}}")]);
    let mut good = event("pi", json!([{"name": "t", "value": 1}]));
    for stage in &stages {
        let mut harness = Harness::new(stage);
        for bad in
            [&b"\xff{"[..], b"", br#"{"name":"t","value":1,"timestamp":9223372036854775807,"receivedAt":0}"#]
        {
            harness.task.offer(0, Timestamp(T0), swale_stages::Event::from_json(bad), &mut harness.output);
        }
        harness.feed(&good);
        harness.advance_watermark(Timestamp::MAX);
        assert_eq!(harness.rejected(), [(Reason::Undecodable, 3)]);
        assert_eq!(harness.dead_letters()[0]["original"], "\u{fffd}{");
        good = harness.results().remove(0);
    }
}

#[test]
fn an_event_that_was_refused_for_its_time_counts_once_when_it_is_mended() {
    for (timestamp, reason) in [(T0 + 86_400_000, Reason::FutureTimestamp), (5, Reason::ClockNotSet)] {
        let (mut harness, mut wrong) = (ingestion(), numbered("a", "boot", 7));
        wrong["timestamp"] = json!(timestamp);
        harness.feed(&wrong);
        let mut mended: Value =
            serde_json::from_str(harness.dead_letters()[0]["original"].as_str().unwrap()).unwrap();
        mended["timestamp"] = json!(T0);
        [&mended, &mended, &wrong].into_iter().for_each(|event| harness.feed(event));
        assert_eq!(column(&harness.results(), "value"), json!([7.0]));
        assert_eq!(harness.rejected(), [(reason, 1), (Reason::Duplicate, 2)]);
    }
}
