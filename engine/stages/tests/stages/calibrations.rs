//! Dated calibrations and exclusions.

use serde_json::{Value, json};

use crate::harness::{self, Harness, T0, column, measurement};
use crate::whole_site::HOUR;

const DAY: i64 = 24 * HOUR;

/// An Ingestion with these further fields.
fn stage(entries: &str) -> swale_crds::Stage {
    let quantities = "quantities: [{name: t, unit: celsius, aliases: ['*.t', Tair]}, {name: u}]";
    harness::stages(&[("Ingestion/site", &format!("{quantities}\n{entries}"))]).remove(0)
}

/// It is taken at 08:00 on this day of June, and received on the 20th.
fn upload(node: &str, day: i64, readings: &[(&str, f64)]) -> Value {
    let readings = Vec::from_iter(readings.iter().map(|(name, value)| json!({"name": name, "value": value})));
    json!({"nodeGroupId": "g", "nodeId": node, "timestamp": T0 + (day - 1) * DAY, "receivedAt": T0 + 19 * DAY,
           "measurements": readings})
}

#[test]
fn a_dated_calibration_goes_by_the_timestamp_and_keeps_what_it_leaves_out_of_the_undated_one() {
    let mut harness = Harness::new(&stage(
        "calibrations:
          - {nodeId: a, quantity: t, unit: fahrenheit, offset: 1}
          - {nodeId: a, quantity: t, offset: -2, from: '2026-06-02T08:00', until: '2026-06-03T08:00'}
          - {nodeId: a, quantity: t, offset: 0, from: 2026-06-04}
          - {nodeId: a, nodeGroupId: other, quantity: t, offset: 9, from: 2026-06-01}",
    ));
    [4, 1, 2, 3].into_iter().for_each(|day| harness.feed(&upload("a", day, &[("t", 50.0)])));
    assert_eq!(column(&harness.results(), "value"), json!([10.0, 11.0, 8.0, 11.0]));
}

#[test]
fn an_exclusion_makes_readings_bad_and_what_it_leaves_out_is_unbounded() {
    let mut harness = Harness::new(&stage(
        "exclusions:
          - {nodeId: a, quantity: t, from: 2026-06-02, until: 2026-06-03}
          - {nodeId: b, until: 2026-06-02}
          - {nodeId: b, nodeGroupId: other}
          - {nodeId: shed, from: 2026-06-02}
          - {nodeId: shed/x}",
    ));
    let mut bad = |node, day, names: [&str; 2]| {
        harness.feed(&upload(node, day, &names.map(|name| (name, 1.0))));
        Vec::from_iter(harness.take().iter().map(|reading| reading["quality"] == "Bad"))
    };
    assert_eq!([1, 2, 3].map(|day| bad("a", day, ["t", "u"])), [[false; 2], [true, false], [false; 2]]);
    assert_eq!([1, 2].map(|day| bad("b", day, ["t", "u"])), [[true; 2], [false; 2]]);
    assert_eq!([1, 2].map(|day| bad("shed", day, ["x.t", "y.t"])), [[true, false], [true; 2]]);
}

#[test]
fn a_splitter_forwards_a_correction_whatever_its_quality() {
    let mut harness = Harness::new(&harness::pipeline(&[])[1]);
    for revision in [0, 1] {
        let mut reading = measurement("g", "a", 1.0, 0, 0);
        (reading["quality"], reading["revision"]) = (json!("Bad"), json!(revision));
        harness.feed(&reading);
    }
    assert_eq!(column(&harness.results(), "revision"), json!([1]));
}

#[test]
fn an_old_file_with_another_header_is_no_new_sensor_of_a_node_that_has_just_started() {
    let mut harness = Harness::new(&stage(""));
    harness.feed(&upload("a", 19, &[("t", 1.0)]));
    (-365..-360).for_each(|day| harness.feed(&upload("a", day, &[("Tair", 2.0)])));
    assert_eq!(column(&harness.results(), "nodeId"), json!(vec!["a"; 6]));
}
