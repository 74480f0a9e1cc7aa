use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{T0, stage};
use crate::model::{STATISTICS, statistic};
use crate::restart_fuzz::{Point, assert_agree, partitions, pick, points, run_with_restarts};

const GRACE: i64 = 2_000;
const LENGTH: i64 = 4_000;

fn check(shape: &str, model: impl Fn(&[Point], &dyn Fn(&[Point]) -> f64) -> Vec<Value>) {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (name, over) = (pick(rng, &STATISTICS), pick(rng, &["AllReadings", "LatestPerNode"]));
        let spec = format!(
            "{{quantity: t, statistic: {name}, over: {over}, groupBy: Group, window: {{{shape}, grace: 2s, lateness: 0s}}}}"
        );
        let points = points(rng, 1, &[0, 0, 0, 1, 2, 3, 7]);
        let value = |within: &[Point]| {
            let latest =
                |node| within.iter().rev().filter(|point| point.node == node).max_by_key(|point| point.time);
            let counted: Vec<_> = if over == "AllReadings" {
                within.iter().collect()
            } else {
                ["a", "b"].into_iter().filter_map(latest).collect()
            };
            statistic(name, counted.iter().map(|point| point.value).collect())
        };
        let found = run_with_restarts(&stage("WindowedStatistic/a", &spec), &partitions(&points, 1), rng)
            .everything();
        assert_agree(&found, &model(&points, &value), &format!("seed {seed}"));
    }
}

#[test]
fn a_sliding_window_agrees_with_brute_force() {
    check("size: 4s, sliding: true", |points, value| {
        let mut taken = Vec::<Point>::new();
        let output = |point: &Point| {
            if taken.iter().any(|other| other.time > point.time + GRACE) {
                return json!({"reason": "Late"});
            }
            taken.push(*point);
            let within: Vec<_> = taken
                .iter()
                .copied()
                .filter(|other| point.time - LENGTH < other.time && other.time <= point.time)
                .collect();
            json!({"value": value(&within), "timestamp": T0 + point.time, "receivedAt": T0 + point.received})
        };
        points.iter().map(output).collect()
    });
}

#[test]
fn a_gap_window_agrees_with_brute_force() {
    // The end of the run of readings that `time` is in.
    fn end_of(open: &[Point], time: i64) -> i64 {
        let later = open
            .iter()
            .map(|point| point.time)
            .filter(|other| (time + 1..time + LENGTH).contains(other))
            .max();
        later.map_or(time + LENGTH, |later| end_of(open, later))
    }
    check("gap: 4s", |points, value| {
        let (mut open, mut outputs, mut closed_until, mut newest) =
            (Vec::<Point>::new(), Vec::new(), i64::MIN, points[0]);
        for now in (0..=points[points.len() - 1].received + 60_000).step_by(1_000) {
            for arrival in
                [None].into_iter().chain(points.iter().filter(|point| point.received == now).map(Some))
            {
                newest = arrival.copied().filter(|point| point.time > newest.time).unwrap_or(newest);
                let clock = newest.time + now - newest.received;
                while let Some(start) = open
                    .iter()
                    .map(|point| point.time)
                    .min()
                    .filter(|start| end_of(&open, *start) + GRACE <= clock)
                {
                    closed_until = end_of(&open, start);
                    let within: Vec<_> = open.extract_if(.., |point| point.time < closed_until).collect();
                    outputs.push(json!({"value": value(&within), "receivedAt": T0 + now, "window": {"start": T0 + start, "end": T0 + closed_until}}));
                }
                match arrival {
                    Some(point)
                        if point.time >= closed_until && clock < end_of(&open, point.time) + GRACE =>
                    {
                        open.push(*point)
                    }
                    Some(_) => outputs.push(json!({"reason": "Late"})),
                    None => {}
                }
            }
        }
        outputs
    });
}
