//! Windows that give a result at each reading, and hold so much that they go by an index.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Harness, column, measurement, stage};
use crate::model::statistic;
use crate::restart_fuzz::{assert_agree, pick};

const SIZE: i64 = 40_000;
const SLIDING: &str = "window: {size: 40s, sliding: true, grace: 10s}";
const HOPPING: &str = "window: {size: 40s, hop: 10s, grace: 10s}, emit: OnReading";
const GAP: &str = "window: {gap: 40s, grace: 10s}, emit: OnReading";

#[derive(Clone, Copy)]
struct Reading {
    node: usize,
    value: f64,
    time: i64,
}

/// Some 600 to a window. Many share a time, and some are out of order, but none is late.
fn readings(rng: &mut Rng, nodes: usize) -> Vec<Reading> {
    let mut newest = 0;
    let reading = |_| {
        newest += pick(rng, &[0, 100, 100]);
        let delay = if rng.u8(..10) == 0 { 100 * rng.i64(0..90) } else { 0 };
        Reading {
            node: rng.usize(..nodes),
            value: f64::from(rng.i32(-300..900)) / 10.0,
            time: newest - delay,
        }
    };
    (0..900).map(reading).collect()
}

/// The results, which must be the same to the last bit when the stage restarts now and then.
fn results(spec: &str, readings: &[Reading]) -> Harness {
    let stage = stage("WindowedStatistic/a", &format!("{{quantity: t, {spec}}}"));
    let (mut unbroken, mut restarted) = (Harness::new(&stage), Harness::new(&stage));
    for (nth, Reading { node, value, time }) in readings.iter().enumerate() {
        let event = measurement("h", &format!("{node:04}"), *value, *time, 1_000_000);
        unbroken.feed(&event);
        restarted.feed(&event);
        if nth % 293 == 0 {
            restarted.restart();
        }
    }
    let written = |harness: &Harness| {
        Vec::from_iter(harness.output.records().map(|record| record.event.json().to_vec()))
    };
    assert!(written(&unbroken) == written(&restarted), "{spec}");
    assert_eq!(unbroken.rejected(), restarted.rejected(), "{spec}");
    unbroken
}

/// The result for the last of `taken`, by brute force.
fn expected(name: &str, over: &str, window: &str, taken: &[Reading]) -> Value {
    let time = taken[taken.len() - 1].time;
    let span = match window {
        SLIDING => time - SIZE + 1..time + 1,
        HOPPING => {
            let end = (time.div_euclid(10_000) + 1) * 10_000;
            end - SIZE..end
        }
        _ => i64::MIN..i64::MAX,
    };
    let mut counted = Vec::from_iter(taken.iter().filter(|reading| span.contains(&reading.time)));
    counted.sort_by_key(|reading| reading.time);
    let mut latest = BTreeMap::new();
    for reading in &counted {
        let kept = latest.entry(reading.node).or_insert(*reading);
        if kept.time < reading.time {
            *kept = reading;
        }
    }
    if over == "LatestPerNode" {
        counted = latest.values().copied().collect();
        counted.sort_by_key(|reading| reading.time);
    }
    let values = Vec::from_iter(counted.iter().map(|reading| reading.value));
    let value = match name {
        "First" => values[0],
        "Last" => values[values.len() - 1],
        "CircularMean" => {
            let sum = |part: fn(f64) -> f64| values.iter().map(|value| part(value.to_radians())).sum::<f64>();
            sum(f64::sin).atan2(sum(f64::cos)).to_degrees().rem_euclid(360.0)
        }
        _ => statistic(name, values),
    };
    json!({"value": value, "contributingNodes": latest.len()})
}

fn check(window: &str) {
    let names = ["Mean", "Min", "StandardDeviation", "Median", "First", "Last", "CircularMean"];
    for (seed, name) in (0..).zip(names) {
        for over in ["AllReadings", "LatestPerNode"] {
            let readings = readings(&mut Rng::with_seed(seed), 600);
            let spec = format!("statistic: {name}, over: {over}, groupBy: Group, {window}");
            let found = results(&spec, &readings).everything();
            assert_eq!(found.len(), readings.len(), "{spec}");
            for nth in (0..readings.len()).step_by(3) {
                let expected = expected(name, over, window, &readings[..=nth]);
                assert_agree(&found[nth..=nth], &[expected], &format!("{spec}, reading {nth}"));
            }
        }
    }
}

#[test]
fn a_large_sliding_window_agrees_with_brute_force() {
    check(SLIDING);
}

#[test]
fn a_large_hopping_window_agrees_with_brute_force_at_each_reading() {
    check(HOPPING);
}

#[test]
fn a_large_gap_window_agrees_with_brute_force_at_each_reading() {
    check(GAP);
}

#[test]
fn a_large_sliding_integral_agrees_with_brute_force() {
    let readings = readings(&mut Rng::with_seed(1), 1);
    let integral = |taken: &[Reading]| {
        let end = taken[taken.len() - 1].time;
        let mut taken = taken.to_vec();
        taken.sort_by_key(|reading| reading.time);
        let area = |pair: &[Reading]| {
            let millis = pair[1].time.min(end) - pair[0].time.max(end - SIZE);
            pair[0].value * millis.max(0) as f64 / 1_000.0
        };
        json!({"value": taken.windows(2).map(area).sum::<f64>()})
    };
    let found = results(&format!("statistic: Integral, hold: 1m, {SLIDING}"), &readings).everything();
    let expected = Vec::from_iter((1..=readings.len()).map(|count| integral(&readings[..count])));
    assert_agree(&found, &expected, "Integral");
}

#[test]
fn a_large_sliding_increase_has_each_true_rise_and_counts_each_glitch_once() {
    let is_glitch = |nth: i64| nth % 50 == 25;
    let reading = |nth| Reading {
        node: 0,
        value: if is_glitch(nth) { 0.0 } else { (5_000 + nth) as f64 },
        time: 100 * nth,
    };
    // Two readings in twenty have swapped places.
    let order = (0..1_200).map(|nth| if nth % 20 >= 18 { nth ^ 1 } else { nth });
    let harness = results(&format!("statistic: Increase, {SLIDING}"), &Vec::from_iter(order.map(reading)));
    let found = harness.everything();
    for nth in (0..1_200).step_by(10) {
        assert_eq!(found[nth]["value"], nth.min(400) as f64, "reading {nth}");
    }
    assert_eq!(harness.rejected(), [(swale_events::Reason::Glitch, 24)]);
}

#[test]
fn a_huge_value_that_has_slid_out_leaves_no_trace() {
    let reading =
        |nth: i64| Reading { node: 0, value: if nth == 300 { 1e300 } else { 0.25 }, time: 100 * nth };
    let readings = Vec::from_iter((0..800).map(reading));
    let found = results(&format!("statistic: Sum, {SLIDING}"), &readings).everything();
    assert_eq!(column(&found[699..=700], "value"), json!([1e300, 100.0]));
}

#[test]
fn a_result_at_each_reading_lists_the_readings_of_up_to_a_hundred_nodes() {
    let readings = Vec::from_iter((0..101).map(|node| Reading { node, value: 1.0, time: 0 }));
    for window in [SLIDING, HOPPING] {
        let spec = format!("statistic: Mean, over: LatestPerNode, groupBy: Group, {window}");
        let found = results(&spec, &readings).everything();
        assert_eq!([99, 100].map(|nth| found[nth]["readings"].as_array().map(Vec::len)), [Some(100), None]);
    }
}
