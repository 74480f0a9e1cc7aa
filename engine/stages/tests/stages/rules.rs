use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::{Reason, Timestamp};

use crate::harness::{Harness, T0, column, measurement, stage};
use crate::restart_fuzz::{Point, assert_agree, partitions, pick, points, run_live_path};

/// Compares each node's alerts with the `model` of its readings and the time at which the input ends.
fn check(
    id: &str,
    spec: &str,
    points: &[Point],
    rng: &mut Rng,
    model: impl Fn(Vec<Point>, i64) -> Vec<Value>,
) -> usize {
    let stage = stage(id, spec);
    let found = run_live_path(&stage, &partitions(points, stage.inputs.len()), rng).everything();
    for node in ["a", "b"] {
        let own: Vec<_> = found.iter().filter(|alert| alert["nodeId"] == node).cloned().collect();
        let readings = points.iter().copied().filter(|point| point.node == node).collect();
        assert_agree(&own, &model(readings, points[points.len() - 1].received), &format!("{spec}, {node}"));
        assert!(
            own.windows(2).all(|pair| (pair[0]["id"] == pair[1]["id"]) == (pair[1]["state"] == "Resolved"))
        );
    }
    assert!(found.iter().all(|alert| alert["reason"].is_null()));
    found.len()
}

fn alert(state: &str, since: i64, time: i64) -> Value {
    json!({"state": state, "since": T0 + since, "timestamp": T0 + time})
}

#[test]
fn a_threshold_agrees_with_brute_force() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (margin, hold, below) = (pick(rng, &[0.0, 2.0]), pick(rng, &[0, 3_000]), pick(rng, &[-9.0, 2.0]));
        let notify = pick(rng, &["OnChange", "OnChange", "Always"]);
        let spec = format!(
            "{{quantity: t, above: 6, below: {below}, hysteresis: {margin}, for: {hold}ms, notify: {notify}}}"
        );
        check("Threshold/a", &spec, &points(rng, 1, &[0, 0, 0, 4]), rng, |all, _| {
            let is_newest =
                |(nth, point): &(usize, &Point)| all[..*nth].iter().all(|other| other.time <= point.time);
            let values: Vec<_> = all.iter().enumerate().filter(is_newest).map(|(_, point)| point).collect();
            let (is_beyond, mut firing, mut alerts) =
                (|point: &&&Point| point.value > 6.0 || point.value < below, None, Vec::new());
            for (nth, point) in values.iter().enumerate() {
                let run = values[..=nth].iter().rev().take_while(is_beyond).last().map(|first| first.time);
                let was_high = values[..=nth].iter().rfind(is_beyond).is_some_and(|last| last.value > 6.0);
                let is_clear =
                    if was_high { point.value <= 6.0 - margin } else { point.value >= below + margin };
                match (firing, run.filter(|since| point.time - since >= hold)) {
                    (_, Some(since)) if notify == "Always" => {
                        alerts.push(alert("Occurred", since, point.time))
                    }
                    (None, Some(since)) => alerts.push(alert("Firing", *firing.insert(since), point.time)),
                    (Some(_), None) if run.is_none() && is_clear => {
                        alerts.push(alert("Resolved", firing.take().unwrap(), point.time))
                    }
                    _ => {}
                }
            }
            alerts
        });
    }
}

#[test]
fn silence_agrees_with_brute_force() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        check(
            "Pattern/a",
            "{quantity: t, silentFor: 8s}",
            &points(rng, 1, &[0, 0, 0, 9]),
            rng,
            |all, end| {
                let after = |nth: usize| {
                    let (newest, next) =
                        (all[..=nth].iter().map(|point| point.time).max().unwrap(), all.get(nth + 1));
                    let pause = next.map_or(end - all[nth].received, |next| {
                        (next.received - all[nth].received).max(next.time - newest)
                    });
                    let both = [alert("Firing", newest, newest + 8_000)]
                        .into_iter()
                        .chain(next.map(|next| alert("Resolved", newest, next.time)));
                    both.filter(move |_| pause >= 8_000)
                };
                (0..all.len()).flat_map(after).collect()
            },
        );
    }
}

/// An input, how many times (0 is absent), and a condition on the value and that of the first step.
type Step = (usize, usize, &'static str, Condition);
type Condition = fn(f64, f64) -> bool;

/// The place in `all` and the time at which the match that starts at `start` is whole.
fn match_from(all: &[Point], start: usize, steps: &[Step], within: i64, end: i64) -> Option<(usize, i64)> {
    let (mut at, mut first, mut barred, deadline) =
        (start, f64::NAN, Vec::<&Step>::new(), all[start].time + within);
    for (nth, step) in steps.iter().enumerate() {
        barred.extend((step.1 == 0).then_some(step));
        for _ in 0..step.1 {
            let fits = |step: &Step, at: usize| all[at].input == step.0 && step.3(all[at].value, first);
            let found =
                (at..all.len()).find(|at| fits(step, *at)).filter(|found| all[*found].time <= deadline)?;
            if at == start && found != start
                || (at..=found).any(|at| barred.iter().any(|step| fits(step, at)))
            {
                return None;
            }
            (at, barred, first) = (found + 1, Vec::new(), if nth == 0 { all[found].value } else { first });
        }
    }
    if barred.is_empty() {
        return Some((at, all[at - 1].time));
    }
    let over = all.partition_point(|point| point.time <= deadline);
    let is_barred = all[at..over]
        .iter()
        .any(|point| barred.iter().any(|step| point.input == step.0 && step.3(point.value, first)));
    (!is_barred && deadline <= end).then_some((over, deadline))
}

#[test]
fn a_pattern_agrees_with_brute_force_in_the_order_of_the_timestamps() {
    let mut matches = 0;
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut steps: Vec<Step> = vec![(0, pick(rng, &[1, 1, 2]), "value > 4", |value, _| value > 4.0)];
        for _ in 0..rng.usize(1..4) {
            let conditions: [(_, Condition); 2] = [
                ("value < s0.value - 3", |value, first| value < first - 3.0),
                ("value > 6", |value, _| value > 6.0),
            ];
            let (text, holds) = pick(rng, &conditions);
            steps.push((rng.usize(..2), pick(rng, &[0, 1, 1, 2]), text, holds));
        }
        let written = steps.iter().enumerate().map(|(nth, (input, times, condition, _))| {
            let count = if *times == 0 { "absent: true".into() } else { format!("times: {times}") };
            format!("{{name: s{nth}, quantity: {}, condition: {condition}, {count}}}", ["t", "u"][*input])
        });
        let spec = format!("{{within: 20s, grace: 4s, steps: [{}]}}", written.collect::<Vec<_>>().join(", "));
        let inputs = steps.iter().map(|step| step.0).collect::<BTreeSet<_>>().len();
        matches += check("Pattern/a", &spec, &points(rng, inputs, &[0, 0, 1, 3, 4]), rng, |mut all, end| {
            let newest = *all.iter().rev().max_by_key(|point| point.time).unwrap();
            all.sort_by_key(|point| (point.time, point.input));
            let (mut free_from, mut alerts) = (0, Vec::new());
            let whole = |start| {
                Some((match_from(&all, start, &steps, 20_000, newest.time + end - newest.received)?, start))
            };
            while let Some(((next, time), start)) = (free_from..all.len()).filter_map(whole).min() {
                alerts.push(alert("Occurred", all[start].time, time));
                free_from = next;
            }
            alerts
        });
    }
    assert!(matches > 400, "{matches}");
}

#[test]
fn partial_matches_are_bounded_and_the_oldest_still_completes() {
    let steps = "[{name: hot, quantity: t}, {name: cool, quantity: t, condition: value < 0, absent: true}]";
    let mut harness =
        Harness::new(&stage("Pattern/a", &format!("{{within: 150s, grace: 0s, steps: {steps}}}")));
    (0..=152).for_each(|second| harness.feed(&measurement("h", "a", 1.0, second * 1_000, second * 1_000)));
    harness.feed(&measurement("h", "a", 1.0, 100_000, 152_000));
    assert_eq!(column(&harness.results(), "since"), json!([T0]));
    assert_eq!(harness.rejected(), [(Reason::Forgotten, 51)]);
}

#[test]
fn what_was_firing_stays_so_through_an_edit_unless_the_rule_stops_watching_it() {
    let mut before = Harness::new(&stage("Threshold/a", "{quantity: t, above: 5}"));
    ["a", "b"].iter().for_each(|node| before.feed(&measurement("h", node, 9.0, 0, 0)));
    before.save();
    let edited = stage("Threshold/a", "{quantity: t, above: 7, where: {nodes: [a]}}");
    let mut after = Harness::restored(&edited, 1, before.store.clone());
    [8.0, 7.0].iter().for_each(|value| after.feed(&measurement("h", "a", *value, 1_000, 1_000)));
    after.advance_watermark(Timestamp::MAX);
    assert_eq!(column(&after.results(), "state"), json!(["Resolved", "Resolved"]));
    assert_eq!(column(&after.results(), "id"), json!([before.results()[1]["id"], before.results()[0]["id"]]));
}
