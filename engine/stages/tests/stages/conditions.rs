//! Held inputs, constants and local time in a Formula or a Threshold, and a Threshold's `hold`, `condition` and `peak`.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::{Reason, Timestamp};

use crate::harness::{self, Harness, T0, column, measurement, stage};
use crate::restart_fuzz::{Point, assert_agree, partitions, pick, run_live_path};

/// Timestamps are whole seconds, which the inputs often share. Each message takes up to 0.9 s to arrive.
fn points(rng: &mut Rng, inputs: usize) -> Vec<Point> {
    let (mut time, mut points) = (0, Vec::new());
    for _ in 0..40 {
        time += 1_000 * pick(rng, &[1, 1, 2, 3, 8]);
        for (input, node) in (0..inputs).flat_map(|input| [(input, "a"), (input, "b")]) {
            let point =
                Point { input, node, value: rng.i32(0..10).into(), time, received: time + rng.i64(0..900) };
            points.extend(rng.bool().then_some(point));
        }
    }
    points.sort_by_key(|point| point.received);
    points
}

/// The value of a node's input that is in force at `time`.
fn in_force(points: &[Point], (node, input): (&str, usize), time: i64, hold: i64) -> Option<f64> {
    let own = points.iter().filter(|point| (point.node, point.input) == (node, input) && point.time <= time);
    own.max_by_key(|point| point.time).filter(|point| time - point.time <= hold).map(|point| point.value)
}

fn of_node(events: &[Value], node: &str) -> Vec<Value> {
    events.iter().filter(|event| event["nodeId"] == node).cloned().collect()
}

#[test]
fn held_inputs_agree_with_brute_force() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (points, holds_all, is_shared) = (points(rng, 2), rng.bool(), rng.bool());
        let first = if holds_all { ", hold: 9s" } else { "" };
        let second = if is_shared { ", group: h, node: b" } else { "" };
        let spec = format!(
            "{{name: x, inputs: {{a: {{quantity: t{first}}}, b: {{quantity: u, hold: 4s{second}}}}}, expression: 10 * a + b}}"
        );
        let harness = run_live_path(&stage("Formula/f", &spec), &partitions(&points, 2), rng);
        let mut missing = 0;
        for node in ["a", "b"] {
            let sources = [(node, 0), (if is_shared { "b" } else { node }, 1)];
            let deciding = points
                .iter()
                .filter(|point| sources[..1 + usize::from(holds_all)].contains(&(point.node, point.input)));
            let known_from = points
                .iter()
                .find(|point| point.node == node && (point.input == 0 || !is_shared))
                .unwrap()
                .time;
            let times: BTreeSet<_> =
                deciding.map(|point| point.time).filter(|time| *time >= known_from).collect();
            let result = |time: &i64| {
                let (a, b) = (
                    in_force(&points, sources[0], *time, 9_000)?,
                    in_force(&points, sources[1], *time, 4_000)?,
                );
                Some(json!({"value": 10.0 * a + b, "timestamp": T0 + time}))
            };
            let expected: Vec<_> = times.iter().filter_map(result).collect();
            missing += (times.len() - expected.len()) as u64;
            assert_agree(&of_node(&harness.results(), node), &expected, &format!("seed {seed}, {node}"));
        }
        let counted = harness
            .rejected()
            .iter()
            .find(|(reason, _)| *reason == Reason::InputMissing)
            .map_or(0, |all| all.1);
        // A key whose first value is a held one is counted once more, if the other input then keeps it waiting.
        assert!((missing..=missing + 2).contains(&counted), "seed {seed}: {counted}, not {missing}");
    }
}

#[test]
fn for_with_hold_agrees_with_brute_force_live_and_in_a_backlog() {
    let mut firings = 0;
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (mut points, lasting, hold) =
            (points(rng, 1), pick(rng, &[0, 3_500, 7_500]), pick(rng, &[4_250, 60_000]));
        let (is_backlog, last) = (rng.bool(), points.iter().map(|point| point.time).max().unwrap());
        points.extend(["a", "b"].map(|node| Point {
            input: 0,
            node,
            value: 0.0,
            time: last + 1_000,
            received: 0,
        }));
        points.iter_mut().for_each(|point| point.received = if is_backlog { 1_000_000 } else { point.time });
        points.sort_by_key(|point| point.time);
        let spec = match rng.bool() {
            true => format!("{{quantity: t, above: 4, hysteresis: 2, for: {lasting}ms, hold: {hold}ms}}"),
            false => format!(
                "{{inputs: {{t: {{quantity: t, hold: {hold}ms}}}}, condition: t > 4, resolveWhen: t <= 2, for: {lasting}ms}}"
            ),
        };
        let alerts = run_live_path(&stage("Threshold/a", &spec), &partitions(&points, 1), rng).results();
        for node in ["a", "b"] {
            let (mut since, mut is_firing, mut peak, mut expected) = (None, false, 0.0_f64, Vec::new());
            for time in (0..=last + 1_000).step_by(500) {
                let value = in_force(&points, (node, 0), time, hold);
                if is_firing && value.is_some_and(|value| value <= 2.0) {
                    expected.push(json!({"state": "Resolved", "timestamp": T0 + time, "peak": peak}));
                    is_firing = false;
                }
                since = value.filter(|value| *value > 4.0).and(since.or(Some(time)));
                peak = if since.is_some() || is_firing { peak.max(value.unwrap_or(0.0)) } else { 0.0 };
                if let Some(since) = since.filter(|since| !is_firing && time - since >= lasting) {
                    expected.push(json!({"state": "Firing", "timestamp": T0 + time, "since": T0 + since, "value": value}));
                    (is_firing, firings) = (true, firings + 1);
                }
            }
            assert_agree(&of_node(&alerts, node), &expected, &format!("seed {seed}, {node}, {spec}"));
        }
    }
    assert!(firings > 500);
}

/// Runs a stage on each input's events, to the end.
fn run(stage: &Stage, inputs: &[Vec<Value>]) -> Harness {
    run_live_path(stage, inputs, &mut Rng::with_seed(1))
}

/// Readings of one node, a minute apart.
fn minutes(values: &[f64]) -> Vec<Value> {
    (0..).zip(values).map(|(nth, value)| measurement("h", "a", *value, nth * 60_000, nth * 60_000)).collect()
}

#[test]
fn a_result_takes_the_held_value_of_its_own_time_and_waits_for_a_slow_one() {
    let formula = |inputs: &str| {
        let average = ("WindowedAverage/a", "{quantity: t, groupBy: Group, window: {size: 1m}}");
        harness::pipeline(&[
            average,
            ("Formula/f", &format!("{{name: x, inputs: {inputs}, expression: 10 * mean + raw}}")),
        ])
        .remove(3)
    };
    let mean = |value: i64, end: i64| json!({"name": "t", "value": value, "nodeGroupId": "h", "timestamp": T0 + end, "receivedAt": T0 + end + 5_000});
    let raw = [(1.0, 59_000), (2.0, 62_000), (3.0, 120_000)]
        .map(|(value, time)| measurement("h", "a", value, time, time));
    let inputs = [vec![mean(7, 60_000), mean(8, 120_000)], raw.to_vec()];
    let values = |spec| column(&run(&formula(spec), &inputs).results(), "value");
    assert_eq!(
        values("{mean: {from: WindowedAverage/a}, raw: {quantity: u, hold: 1h}}"),
        json!([71.0, 83.0])
    );
    assert_eq!(
        values("{mean: {from: WindowedAverage/a, hold: 1h}, raw: {quantity: u}}"),
        json!([72.0, 83.0])
    );
}

#[test]
fn a_change_that_comes_behind_another_inputs_value_still_fires() {
    let spec = "{inputs: {door: {quantity: t, hold: 24h}, light: {quantity: u, hold: 24h}}, condition: door == 1 && light == 0}";
    let door = vec![measurement("h", "a", 0.0, 0, 0), measurement("h", "a", 1.0, 50_000, 70_000)];
    let alerts = run(&stage("Threshold/a", spec), &[door, minutes(&[0.0, 0.0])]).results();
    assert_eq!(
        json!([column(&alerts, "state"), column(&alerts, "timestamp")]),
        json!([["Firing"], [T0 + 60_000]])
    );
}

#[test]
fn a_new_rule_fires_at_its_start_for_a_value_that_was_held_before() {
    for spec in [
        "{quantity: t, above: 0.5, for: 5m, hold: 24h}",
        "{inputs: {d: {quantity: t, hold: 24h}}, condition: d == 1, for: 5m}",
    ] {
        let mut harness = Harness::new(&stage("Threshold/a", spec));
        harness.task.discard_before(Timestamp(T0 + 3_600_000));
        [(1.0, 0), (0.0, 600_000), (1.0, 900_000)]
            .iter()
            .for_each(|(value, time)| harness.feed(&measurement("h", "a", *value, *time, *time)));
        harness.advance_watermark(Timestamp(T0 + 3_700_000));
        assert_agree(
            &harness.results(),
            &[json!({"state": "Firing", "since": T0 + 900_000, "timestamp": T0 + 3_600_000})],
            spec,
        );
    }
}

#[test]
fn the_peak_is_the_value_that_went_furthest_the_wrong_way() {
    let with = |condition: &str| format!("{{inputs: {{t: {{quantity: t}}}}, condition: '{condition}'}}");
    for (spec, values, peak) in [
        ("{quantity: t, above: 8, for: 1m}".into(), [12.0, 9.0, 10.0, 5.0], 12.0),
        ("{quantity: t, below: 2}".into(), [1.0, -3.0, 0.0, 5.0], -3.0),
        ("{quantity: t, above: 8, below: 2}".into(), [9.0, -1.0, 10.0, 5.0], -1.0),
        (with("t < 2 && hour < 8.04"), [1.0, -3.0, 0.0, -2.9], -3.0),
        (with("t < 2 || t > 8"), [9.0, 11.0, 10.0, 5.0], 11.0),
    ] {
        let alerts = run(&stage("Threshold/a", &spec), &[minutes(&values)]).results();
        assert_eq!(column(&alerts, "peak"), json!([null, peak]), "{spec}");
    }
}

#[test]
fn an_edit_between_limits_and_a_condition_keeps_the_alert() {
    let forms =
        ["{quantity: t, above: 5, hold: 1h}", "{inputs: {t: {quantity: t, hold: 1h}}, condition: t > 5}"];
    for [before, after] in [forms, [forms[1], forms[0]]] {
        let (mut first, readings) = (Harness::new(&stage("Threshold/a", before)), minutes(&[9.0, 7.0, 1.0]));
        first.feed(&readings[0]);
        first.save();
        let mut second = Harness::restored(&stage("Threshold/a", after), 1, first.store.clone());
        readings[1..].iter().for_each(|reading| second.feed(reading));
        assert_agree(
            &second.results(),
            &[json!({"state": "Resolved", "id": first.results()[0]["id"], "peak": 9})],
            after,
        );
    }
}

fn formula(fields: &str, readings: Vec<Value>) -> Harness {
    run(&stage("Formula/f", &format!("{{name: x, inputs: {{t: {{quantity: t}}}}, {fields}}}")), &[readings])
}

#[test]
fn a_constant_is_looked_up_by_node_then_group_then_star() {
    let readings = Vec::from(
        [("h", "a"), ("h", "b"), ("g", "a")].map(|(group, node)| measurement(group, node, 0.0, 0, 0)),
    );
    let with =
        |values: &str| formula(&format!("constants: {{hour: {values}}}, expression: hour"), readings.clone());
    assert_eq!(column(&with("{h/a: 1, h: 2, '*': 3}").results(), "value"), json!([1.0, 2.0, 3.0]));
    let events = with("{h: 2}").everything();
    assert_eq!(column(&events, "reason"), json!([null, null, "ConstantMissing"]));
    assert!(events[2]["message"].as_str().unwrap().contains("hour has no value for `g/a`"));
}

#[test]
fn previous_and_elapsed_give_nothing_for_a_keys_first_value() {
    let harness = formula("expression: (t - previous(t)) / elapsed(t)", minutes(&[0.0, 30.0, 15.0]));
    assert_eq!(column(&harness.everything(), "value"), json!([0.5, -0.25]));
}

fn at(time: &str, fields: &str) -> f64 {
    let time = time.parse::<Timestamp>().unwrap().0 - T0;
    formula(fields, vec![measurement("h", "a", 0.0, time, time)]).results()[0]["value"].as_f64().unwrap()
}

#[test]
fn local_time_follows_the_zones_clocks() {
    let local = |time| {
        ["hour", "weekday", "dayOfYear"]
            .map(|name| at(time, &format!("timeZone: Europe/Amsterdam, expression: {name}")))
    };
    assert_eq!(local("2026-03-29T00:30:00Z"), [1.5, 7.0, 88.0]);
    assert_eq!(local("2026-03-29T01:30:00Z"), [3.5, 7.0, 88.0]);
    assert_eq!(local("2028-12-31T23:15:00Z"), [0.25, 1.0, 1.0]);
}

/// The first row is the example of NREL's Solar Position Algorithm (Reda and Andreas, 2004), less its 0.016° of
/// refraction. The others are from astral 3.2, which has NOAA's calculator's formulas.
#[test]
fn the_suns_elevation_is_that_of_published_calculators() {
    for (latitude, longitude, time, elevation) in [
        (39.742_476, -105.178_6, "2003-10-17T19:30:30Z", 39.872),
        (52.0, 4.3, "2026-06-21T11:45:00Z", 61.438),
        (52.0, 4.3, "2026-12-21T07:50:00Z", -0.662),
        (52.0, 4.3, "2026-03-29T00:30:00Z", -33.968),
        (-33.87, 151.21, "2027-01-15T22:10:00Z", 37.095),
        (69.65, 18.96, "2026-06-21T22:45:00Z", 3.087),
        (-0.18, -78.47, "2030-09-23T15:00:00Z", 58.446),
    ] {
        let found = at(
            time,
            &format!("location: {{latitude: {latitude}, longitude: {longitude}}}, expression: sunElevation"),
        );
        assert!((found - elevation).abs() < 0.02, "{time}: {found}, not {elevation}");
    }
}

#[test]
fn a_condition_that_compares_no_number_says_so_and_changes_nothing() {
    let spec = "{inputs: {t: {quantity: t}}, condition: t != 0 && sqrt(t) / t > 0.4}";
    let events = run(&stage("Threshold/a", spec), &[minutes(&[4.0, -1.0, 0.0])]).everything();
    assert_eq!(
        json!([column(&events, "state"), column(&events, "reason")]),
        json!([["Firing", null, "Resolved"], [null, "NotFinite", null]])
    );
}

#[test]
fn inputs_that_never_meet_are_counted_by_name_with_one_notice_a_key() {
    let spec = "{name: x, inputs: {t: {quantity: t}, wind: {quantity: u}}, expression: t + wind}";
    let of = |node, offset: i64| {
        (0..3).map(|nth| measurement("h", node, 1.0, nth * 60_000 + offset, nth * 60_000 + offset)).collect()
    };
    for (wind, cause) in [(of("mast", 0), "has had no value for h/a"), (of("a", 500), "raise `tolerance`")] {
        let harness = run(&stage("Formula/f", spec), &[of("a", 0), wind]);
        let notices = of_node(&harness.everything(), "a");
        assert!(notices.len() == 1 && notices[0]["message"].as_str().unwrap().contains(cause), "{notices:?}");
        let names: Vec<_> =
            harness.output.missing_inputs().map(|((_, name), count)| (name.as_str(), count >= 2)).collect();
        assert_eq!(names, [("t", true), ("wind", true)]);
    }
}

#[test]
fn inputs_that_come_at_different_rates_within_the_tolerance_are_not_missing() {
    let spec = "{name: x, inputs: {t: {quantity: t}, rh: {quantity: u}}, tolerance: 1m, expression: t + rh}";
    let often = (0..18).map(|nth| measurement("h", "a", 1.0, nth * 10_000, nth * 10_000)).collect();
    let harness = run(&stage("Formula/f", spec), &[minutes(&[1.0; 3]), often]);
    assert_eq!((harness.everything().len(), harness.rejected()), (3, Vec::new()));
}
