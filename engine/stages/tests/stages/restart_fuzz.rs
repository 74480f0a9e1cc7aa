//! The test that every stage must pass: no interleaving, and no save and restore, changes what it writes.

use fastrand::Rng;
use serde_json::Value;
use swale_crds::Stage;
use swale_events::Timestamp;

use crate::harness::{Harness, measurement};

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A reading of the brute-force models. Times are milliseconds after `T0`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    pub(crate) input: usize,
    pub(crate) node: &'static str,
    pub(crate) value: f64,
    pub(crate) time: i64,
    pub(crate) received: i64,
}

/// In the order in which a task merges them. Times are whole seconds, so that ties and edges are common.
pub(crate) fn points(rng: &mut Rng, inputs: usize, delays: &[i64]) -> Vec<Point> {
    let mut received = 0;
    let point = |_| {
        received += 1_000 * pick(rng, &[0, 0, 1, 1, 2, 3, 5, 20]);
        let (input, node, value) = (rng.usize(..inputs), pick(rng, &["a", "b"]), rng.i32(0..10).into());
        Point { input, node, value, time: received - 1_000 * pick(rng, delays), received }
    };
    let mut points: Vec<_> = (0..50).map(point).collect();
    points.sort_by_key(|point| (point.received, point.time, point.input));
    points
}

/// Each input's measurements, all of the group `h`.
pub(crate) fn partitions(points: &[Point], inputs: usize) -> Vec<Vec<Value>> {
    let event = |point: &Point| measurement("h", point.node, point.value, point.time, point.received);
    (0..inputs).map(|input| points.iter().filter(|point| point.input == input).map(event).collect()).collect()
}

/// That `found` has the fields of `expected`, event for event; numbers to 1e-9.
#[track_caller]
pub(crate) fn assert_agree(found: &[Value], expected: &[Value], context: &str) {
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let agrees = |(field, value): (&String, &Value)| {
            found[field] == *value
                || found[field].as_f64().zip(value.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 1e-9)
        };
        assert!(
            expected.as_object().unwrap().iter().all(agrees),
            "{context}, output {index}\n{found}\n{expected}"
        );
    }
    assert_eq!(found.len(), expected.len(), "{context}");
}

/// Runs `stage` over each partition's events, in a random interleaving, with watermarks and restarts at random points.
pub(crate) fn run_with_restarts(stage: &Stage, partitions: &[Vec<Value>], rng: &mut Rng) -> Harness {
    run(Harness::restored(stage, partitions.len(), Default::default()), partitions, rng)
}

/// The same with no jobs, for a model of the live path alone. The tests of `settle` have a model of what jobs add.
pub(crate) fn run_live_path(stage: &Stage, partitions: &[Vec<Value>], rng: &mut Rng) -> Harness {
    let mut harness = Harness::restored(stage, partitions.len(), Default::default());
    harness.runs_jobs = false;
    harness.restart();
    run(harness, partitions, rng)
}

fn run(mut harness: Harness, partitions: &[Vec<Value>], rng: &mut Rng) -> Harness {
    let mut next = vec![0; partitions.len()];
    let end = partitions.iter().flatten().filter_map(|event| event["receivedAt"].as_i64()).max().unwrap_or(0);
    loop {
        harness.task.end_at(Timestamp(end));
        let partition = rng.usize(..partitions.len());
        let rest = &partitions[partition][next[partition]..];
        match rng.u8(..24) {
            0 => {
                (0..partitions.len())
                    .for_each(|partition| next[partition] -= usize::from(!harness.task.wants(partition)));
                harness.restart();
            }
            1 => harness.save(),
            2..=5 => {
                let earliest = rest.iter().map(|event| event["receivedAt"].as_i64().unwrap()).min();
                harness.task.advance_watermark(
                    partition,
                    earliest.map_or(Timestamp::MAX, |time| Timestamp(time - pick(rng, &[0, 700]))),
                );
            }
            6..=12 if harness.task.wants(partition) && !rest.is_empty() => {
                harness.offer(partition, &rest[0]);
                next[partition] += 1;
            }
            _ if harness.step() => {}
            _ if harness.task.receive_time() == Timestamp::MAX => return harness,
            _ => {}
        }
    }
}
