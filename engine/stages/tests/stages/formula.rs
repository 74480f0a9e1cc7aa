use fastrand::Rng;
use serde_json::json;
use swale_events::Timestamp;

use crate::harness::{self, Harness, T0, column, measurement, stage};
use crate::restart_fuzz::{Point, assert_agree, partitions, pick, points, run_live_path};

#[test]
fn a_formula_agrees_with_brute_force() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (tolerance, points) = (pick(rng, &[0, 2_000, 30_000]), points(rng, 2, &[0, 0, 0, 1, 4]));
        let spec = format!(
            "{{name: x, inputs: {{a: {{quantity: t}}, b: {{quantity: u}}}}, tolerance: {tolerance}ms, expression: 1 + a / b}}"
        );
        let (mut used, mut expected) = (Vec::new(), Vec::new());
        for (nth, point) in points.iter().enumerate() {
            let latest = |input| {
                let own = |(_, other): &(usize, &Point)| (other.node, other.input) == (point.node, input);
                points[..=nth]
                    .iter()
                    .enumerate()
                    .rev()
                    .filter(own)
                    .max_by_key(|(_, other)| other.time)
                    .filter(|(nth, _)| !used.contains(nth))
            };
            if let (Some((first, a)), Some((second, b))) = (latest(0), latest(1))
                && (a.time - b.time).abs() <= tolerance
            {
                used.extend([first, second]);
                let result = json!({"value": 1.0 + a.value / b.value, "nodeId": point.node, "timestamp": T0 + a.time.max(b.time)});
                expected.push(if b.value == 0.0 { json!({"reason": "NotFinite"}) } else { result });
            }
        }
        assert_agree(
            &run_live_path(&stage("Formula/f", &spec), &partitions(&points, 2), rng)
                .results_and_dead_letters(),
            &expected,
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn a_coarser_input_serves_every_node_that_it_covers() {
    let formula = "{name: x, inputs: {own: {quantity: t}, all: {from: WindowedAverage/a}}, tolerance: 1m, expression: own - all}";
    let stage = harness::pipeline(&[
        ("WindowedAverage/a", "{quantity: t, window: {size: 1m}}"),
        ("Formula/f", formula),
    ])
    .remove(3);
    assert!(stage.single_task);
    let mut harness = Harness::restored(&stage, 2, Default::default());
    harness.offer(0, &json!({"name": "t", "value": 21, "timestamp": T0 + 60_000, "receivedAt": T0 + 65_000}));
    for (node, value) in [("a", 20.0), ("b", 22.0)] {
        harness.offer(1, &measurement("h", node, value, 30_000, 30_000));
        harness.settle();
    }
    harness.advance_watermark(Timestamp::MAX);
    assert_eq!(column(&harness.results(), "value"), json!([-1.0, 1.0]));
}

#[test]
fn steps_serve_a_formula_and_a_condition_with_all_that_an_expression_may_name() {
    let names = "inputs: {t: {quantity: t}}, constants: {limit: {'*': 2}}, let: {rise: t - previous(t), quick: rise > limit}";
    let mut site = crate::whole_site::WholeSite::new(&[
        ("Formula/f", &format!("{{name: f, {names}, expression: 'quick ? rise * 2 : 0'}}")),
        ("Threshold/t", &format!("{{{names}, condition: quick, resolveWhen: rise < 0}}")),
    ]);
    (0..).zip([1.0, 2.0, 7.0, 8.0, 6.0]).for_each(|(nth, value)| site.read("h/a", value, nth * 1_000));
    site.until(10_000);
    let events = site.take(&["formula_f_event", "threshold_t_event"]);
    let (alerts, results): (Vec<_>, Vec<_>) =
        events.into_iter().partition(|event| event["state"].is_string());
    assert_eq!(column(&results, "value"), json!([0.0, 10.0, 0.0, 0.0]));
    assert_eq!(column(&alerts, "value"), json!([7.0, 6.0]));
}
