use fastrand::Rng;
use serde_json::json;
use swale_events::Timestamp;

use crate::harness::{self, Harness, T0, column, measurement};
use crate::restart_fuzz::{assert_agree, partitions, pick, points, run_live_path};

fn stages(more: &str) -> Vec<swale_crds::Stage> {
    let actuator = format!(
        "{{from: Threshold/a, device: vent, onFiring: open, onResolved: close, ttl: 20s, maxAge: 5s, {more}}}"
    );
    harness::pipeline(&[("Threshold/a", "{quantity: t, above: 6}"), ("Actuator/a", &actuator)]).split_off(2)
}

#[test]
fn an_actuator_agrees_with_brute_force() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (rest, mut points) = (pick(rng, &[0, 7_000]), points(rng, 1, &[0, 0, 0, 2, 9]));
        points.dedup_by_key(|point| point.received);
        let (stages, values) = (stages(&format!("minInterval: {rest}ms")), partitions(&points, 1).remove(0));
        let alerts = run_live_path(&stages[0], std::slice::from_ref(&values), rng).results();

        // Of each node: its newest timestamp, whether that value was too high, and whether that counts.
        let mut nodes = [(i64::MIN, false, false); 2];
        let (mut sent, mut expected) = (None::<(bool, i64, i64)>, Vec::new());
        for now in (0..=points[points.len() - 1].received).step_by(1_000) {
            for arrival in
                [None].into_iter().chain(points.iter().filter(|point| point.received == now).map(Some))
            {
                if let Some(point) = arrival {
                    let (newest, says, counts) = &mut nodes[usize::from(point.node == "b")];
                    (*newest, *says) = if point.time >= *newest {
                        (point.time, point.value > 6.0)
                    } else {
                        (*newest, *says)
                    };
                    *counts = if now - point.time <= 5_000 { *says } else { *counts };
                }
                let wanted = nodes.iter().any(|node| node.2);
                sent = match sent {
                    None if wanted => Some((true, now, now)),
                    None if arrival.is_some_and(|point| now - point.time <= 5_000) => {
                        Some((false, now - rest, now))
                    }
                    Some((is_open, changed, _)) if is_open != wanted && now >= changed + rest => {
                        Some((wanted, now, now))
                    }
                    Some((is_open, changed, renewed)) if now == renewed + 10_000 => {
                        Some((is_open, changed, now))
                    }
                    _ => continue,
                };
                let command = if sent.unwrap().0 { "open" } else { "close" };
                expected
                    .push(json!({"command": command, "timestamp": T0 + now, "expiresAt": T0 + now + 20_000}));
            }
        }
        assert_agree(
            &run_live_path(&stages[1], &[alerts, values], rng).results(),
            &expected,
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn a_new_actuator_replays_old_alerts_in_silence_and_then_sends_only_the_present_command() {
    let stages = stages("");
    let mut rule = Harness::new(&stages[0]);
    [(9.0, 0), (1.0, 1_000), (9.0, 2_000)]
        .iter()
        .for_each(|(value, time)| rule.feed(&measurement("h", "a", *value, *time, *time)));
    let mut harness = Harness::restored(&stages[1], 2, Default::default());
    harness.task.discard_before(Timestamp(T0 + 65_000));
    harness.offer(1, &measurement("h", "a", 9.0, 2_000, 2_000));
    rule.results().iter().for_each(|alert| harness.feed(alert));
    harness.advance_watermark(Timestamp(T0 + 66_000));
    assert_eq!(
        (column(&harness.results(), "command"), column(&harness.results(), "timestamp")),
        (json!(["open"]), json!([T0 + 65_000]))
    );
}

#[test]
fn an_actuator_given_another_rule_lets_go_of_the_first_and_is_not_moved_by_the_seconds_past() {
    let stages = stages("");
    let mut rule = Harness::new(&stages[0]);
    [(9.0, 0), (1.0, 1_000), (9.0, 2_000)]
        .iter()
        .for_each(|(value, time)| rule.feed(&measurement("h", "a", *value, *time, *time)));
    let mut before = Harness::restored(&stages[1], 2, Default::default());
    before.offer(0, &rule.results()[0]);
    before.offer(1, &measurement("h", "a", 9.0, 0, 0));
    before.advance_watermark(Timestamp(T0 + 60_000));
    before.save();

    let other = "{from: Threshold/b, device: vent, onFiring: open, onResolved: close, ttl: 20s, maxAge: 5s}";
    let edited =
        harness::pipeline(&[("Threshold/b", "{quantity: t, above: 7}"), ("Actuator/a", other)]).remove(3);
    let mut after = Harness::restored(&edited, 2, before.store.clone());
    after.task.advance_watermark(1, Timestamp(T0 + 61_000));
    rule.results().iter().for_each(|alert| after.feed(alert));
    assert_eq!(column(&after.results(), "command"), json!(["close"]));
    after.offer(1, &measurement("h", "a", 9.0, 61_000, 61_000));
    after.advance_watermark(Timestamp(T0 + 62_000));
    assert_eq!(column(&after.results(), "command"), json!(["close", "open"]));
}
