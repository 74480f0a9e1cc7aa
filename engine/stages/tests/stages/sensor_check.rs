use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::Timestamp;

use crate::harness::{Harness, T0, column, measurement, stage};
use crate::restart_fuzz::{pick, run_with_restarts};

const MINUTE: i64 = 60_000;
const ID: &str = "SensorCheck/a";
const SPEC: &str = "{quantity: t, tolerance: 1}";

/// The nodes take turns within each minute. `value` is given the node's number and the minute, and may give none.
fn readings(nodes: i64, minutes: i64, value: impl Fn(i64, i64) -> Option<f64>) -> Vec<Value> {
    let reading = |(minute, node): (i64, i64)| {
        let time = minute * MINUTE + node * MINUTE / nodes;
        Some(measurement("h", &node.to_string(), value(node, minute)?, time, time))
    };
    (0..minutes).flat_map(|minute| (0..nodes).map(move |node| (minute, node))).filter_map(reading).collect()
}

/// It never stands still.
fn usual(minute: i64) -> f64 {
    20.0 + (minute % 7) as f64 / 100.0
}

struct Outcome {
    /// By node and minute.
    kept_out: Vec<(String, i64)>,
    /// Such as `Firing Spike 2 at 50`.
    alerts: Vec<String>,
    notices: Vec<Value>,
}

fn run(spec: &str, readings: &[Value]) -> Outcome {
    let (mut harness, minute) = (Harness::new(&stage(ID, spec)), |event: &Value| {
        (event["timestamp"].as_i64().unwrap() - T0) / MINUTE
    });
    let mut outcome = Outcome { kept_out: Vec::new(), alerts: Vec::new(), notices: Vec::new() };
    for reading in readings {
        harness.feed(reading);
        // With no later watermark, so a trusted reading comes at once or not at all.
        let events = harness.take();
        if !events.iter().any(|event| {
            event["value"] == reading["value"] && event["check"].is_null() && event["source"] == ID
        }) {
            outcome.kept_out.push((reading["nodeId"].as_str().unwrap().into(), minute(reading)));
        }
        for event in events {
            match event["check"].is_string() {
                true => outcome.alerts.push(
                    format!(
                        "{} {} {} at {}",
                        event["state"],
                        event["check"],
                        event["nodeId"],
                        minute(&event)
                    )
                    .replace('"', ""),
                ),
                false => outcome.notices.extend(event["reason"].is_string().then_some(event)),
            }
        }
    }
    outcome
}

fn of(node: &str, minutes: impl IntoIterator<Item = i64>) -> Vec<(String, i64)> {
    minutes.into_iter().map(|minute| (node.into(), minute)).collect()
}

#[test]
fn a_sensor_that_is_always_a_little_warm_is_healthy_and_one_in_the_sun_is_out_until_it_agrees() {
    let outcome = run(
        SPEC,
        &readings(5, 120, |node, minute| {
            Some(
                usual(minute)
                    + if node == 0 { 1.6 } else { 0.0 }
                    + if node == 1 && (60..90).contains(&minute) { 4.0 } else { 0.0 },
            )
        }),
    );
    assert_eq!(outcome.kept_out, of("1", 60..90));
    assert_eq!(outcome.alerts, ["Firing Neighbours 1 at 62", "Resolved Neighbours 1 at 90"]);
    assert!(outcome.notices.is_empty());
}

#[test]
fn a_drift_over_weeks_is_never_learned() {
    let outcome = run(
        SPEC,
        &readings(3, 30_000, |node, minute| {
            (minute % 10 == 0).then(|| usual(minute) + if node == 2 { minute as f64 / 10_000.0 } else { 0.0 })
        }),
    );
    let first = outcome.kept_out[0].1;
    assert!((9_000..11_000).contains(&first) && outcome.alerts.len() == 1, "{first} {:?}", outcome.alerts);
    assert!(outcome.kept_out.ends_with(&of("2", (11_000..30_000).step_by(10))));
}

#[test]
fn a_house_that_heats_raises_no_alert_though_one_sensor_reports_far_more_often() {
    for minutes in [1, 10, 120] {
        let heat = |minute: i64| 10.0 * ((minute - 100) as f64 / minutes as f64).clamp(0.0, 1.0);
        let readings = readings(6, 300, |node, minute| {
            (node == 0 || minute % 15 == 2 * node).then(|| usual(minute) + heat(minute))
        });
        let Outcome { kept_out, alerts, .. } = run(SPEC, &readings);
        assert!(
            alerts.is_empty() && kept_out.iter().all(|(_, minute)| (100..130).contains(minute)),
            "{kept_out:?} {alerts:?}"
        );
    }
}

#[test]
fn with_two_nodes_none_is_outvoted_and_it_says_so_but_spikes_and_stuck_values_are_found() {
    let value = |node, minute| match (node, minute) {
        (0, 20) => 30.0,
        (0, 40..) => usual(minute) + 5.0,
        (1, 30..70) => 20.5,
        _ => usual(minute),
    };
    let outcome = run(
        "{quantity: t, tolerance: 1, stuckFor: 30m}",
        &readings(2, 100, |node, minute| Some(value(node, minute))),
    );
    assert_eq!(outcome.kept_out, [of("0", [20, 40]), of("1", 60..70)].concat());
    assert_eq!(
        outcome.alerts,
        ["Firing Spike 0 at 20", "Resolved Spike 0 at 21", "Firing Stuck 1 at 60", "Resolved Stuck 1 at 70"]
    );
    assert_eq!(
        json!([column(&outcome.notices, "reason"), column(&outcome.notices, "contributingNodes")]),
        json!([["TooFewNeighbours"], [2]])
    );
}

#[test]
fn dead_sensors_lose_their_vote_and_a_distrusted_one_does_not_win_by_that() {
    let dying = |node, minute| {
        if node < 3 {
            (minute < 20).then_some(usual(minute))
        } else {
            Some(usual(minute) + (minute - 40).max(0) as f64 / 5.0)
        }
    };
    assert_eq!(run(SPEC, &readings(5, 100, dying)).kept_out, []);
    let sunlit = |node, minute| match node {
        0 => Some(usual(minute) + if (40..80).contains(&minute) { 4.0 } else { 0.0 }),
        _ => (node == 1 || minute < 50).then_some(usual(minute)),
    };
    assert_eq!(run(SPEC, &readings(3, 100, sunlit)).kept_out, of("0", 40..80));
}

#[test]
fn backlogs_that_come_one_after_another_are_not_compared_with_the_present() {
    let mut readings = readings(4, 200, |_, minute| Some(usual(minute) + minute as f64 / 10.0));
    readings[200..600].sort_by_key(|reading| reading["nodeId"].to_string());
    let back = readings[600]["receivedAt"].clone();
    readings[200..600].iter_mut().for_each(|reading| reading["receivedAt"] = back.clone());
    let outcome = run(SPEC, &readings);
    assert_eq!((outcome.kept_out, outcome.alerts), (Vec::new(), Vec::new()));
}

fn sun(node: i64, minute: i64) -> f64 {
    if node == 0 && (60..90).contains(&minute) { 4.0 } else { 0.0 }
}

#[test]
fn a_node_whose_clock_is_slow_or_fast_is_compared_and_so_are_the_others() {
    for (skewed, skew) in [("0", -10), ("1", -10), ("0", 4), ("1", 4)] {
        let heat = |minute: i64| (minute - 120).clamp(0, 20) as f64 / 2.0;
        let mut readings =
            readings(4, 180, |node, minute| Some(usual(minute) + sun(node, minute) + heat(minute)));
        for reading in readings.iter_mut().filter(|reading| reading["nodeId"] == skewed) {
            reading["timestamp"] = json!(reading["timestamp"].as_i64().unwrap() + skew * MINUTE);
        }
        let (outcome, shift) = (run(SPEC, &readings), if skewed == "0" { skew } else { 0 });
        assert_eq!(outcome.kept_out, of("0", 60 + shift..90 + shift), "{skewed} {skew}");
        assert_eq!(outcome.alerts.len(), 2, "{skewed} {skew}: {:?}", outcome.alerts);
    }
}

#[test]
fn a_node_that_uploads_each_hour_is_compared_with_the_readings_of_its_time() {
    let mut readings = readings(3, 180, |node, minute| Some(usual(minute) + sun(node, minute)));
    for reading in readings.iter_mut().filter(|reading| reading["nodeId"] == "0") {
        let hours = (reading["timestamp"].as_i64().unwrap() - T0) / (60 * MINUTE);
        reading["receivedAt"] = json!(T0 + (hours + 1) * 60 * MINUTE);
    }
    readings.sort_by_key(|reading| reading["receivedAt"].as_i64());
    let outcome = run(SPEC, &readings);
    assert_eq!(outcome.kept_out, of("0", 60..90));
    assert_eq!(outcome.alerts, ["Firing Neighbours 0 at 62", "Resolved Neighbours 0 at 90"]);
}

#[test]
fn a_wrong_reading_is_kept_out_though_it_comes_out_of_order() {
    let mut readings = readings(3, 50, |_, minute| Some(usual(minute)));
    readings.extend(
        [(85.0, 40), (20.1, 41)]
            .map(|(value, minute)| measurement("h", "0", value, minute * MINUTE, 50 * MINUTE)),
    );
    assert_eq!(run(SPEC, &readings).kept_out, of("0", [40]));
}

#[test]
fn a_lone_nodes_error_codes_are_spikes_though_two_come_in_a_row_or_after_a_power_cut() {
    let value = |_, minute| match minute {
        20 | 21 | 100 => Some(-999.0),
        40..100 => None,
        110.. => Some(usual(minute) + 30.0),
        _ => Some(usual(minute)),
    };
    let outcome = run(SPEC, &readings(1, 120, value));
    assert_eq!(outcome.kept_out, of("0", [20, 21, 100, 110, 111]));
    assert_eq!(
        outcome.alerts,
        [
            "Firing Spike 0 at 20",
            "Resolved Spike 0 at 22",
            "Firing Spike 0 at 100",
            "Resolved Spike 0 at 101"
        ]
    );
}

#[test]
fn an_outage_does_not_count_as_stuck() {
    let value = |_, minute| match minute {
        10 | 100.. => Some(20.5),
        _ => (minute < 10).then(|| usual(minute)),
    };
    let outcome = run("{quantity: t, tolerance: 1, stuckFor: 30m}", &readings(1, 131, value));
    assert_eq!(outcome.alerts, ["Firing Stuck 0 at 130"]);
}

#[test]
fn an_edit_that_leaves_a_distrusted_node_out_resolves_its_alert() {
    let mut harness = Harness::new(&stage(ID, SPEC));
    readings(3, 9, |node, minute| Some(usual(minute) + if node == 2 { 9.0 } else { 0.0 }))
        .iter()
        .for_each(|one| harness.feed(one));
    harness.edit(&stage(ID, "{quantity: t, tolerance: 1, where: {excludeNodes: ['2']}}"));
    harness.advance_watermark(Timestamp(T0 + 10 * MINUTE));
    let alerts = Vec::from_iter(harness.take().into_iter().filter(|event| event["check"].is_string()));
    assert_eq!(column(&alerts, "state"), json!(["Firing", "Resolved"]));
}

#[test]
fn restarts_change_nothing() {
    let stage = stage(ID, "{quantity: t, tolerance: 1, stuckFor: 4m}");
    for seed in 0..30 {
        let (rng, mut time, mut errors) = (&mut Rng::with_seed(seed), 0, [0.0; 10]);
        let readings = Vec::from_iter((0..400).map(|_| {
            let (node, late) = (rng.usize(..10), pick(rng, &[0, 0, 0, 0, 0, 0, 20_000, 900_000]));
            time += pick(rng, &[0, 1_000, 5_000, 9_000, 120_000]);
            errors[node] =
                if rng.u8(..8) == 0 { pick(rng, &[0.0, 0.0, 0.0, 0.8, 3.0, -7.0]) } else { errors[node] };
            let value = errors[node] + pick(rng, &[0.0, 0.0, 0.1]);
            measurement(["h", "i"][node % 2], &node.to_string(), value, time - late, time)
        }));
        let mut unbroken = Harness::new(&stage);
        readings.iter().for_each(|reading| unbroken.feed(reading));
        let expected = unbroken.take();
        assert!(expected.iter().any(|event| event["state"] == "Resolved"));
        assert!(run_with_restarts(&stage, &[readings], rng).take() == expected, "seed {seed}");
    }
}
