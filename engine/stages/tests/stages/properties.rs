//! Seeded: a failure names the seed that repeats it.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::Timestamp;

use crate::model::{self, Sent, Settings};
use crate::rig::{self, Rig, T0};

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn settings(rng: &mut Rng) -> Settings {
    let (hop, group_by) = (pick(rng, &[1, 3, 5, 10]), pick(rng, &["All", "All", "Group", "Node"]));
    Settings {
        size: 1_000 * (hop * rng.i64(1..5) + pick(rng, &[0, 0, 1, 2])),
        hop: 1_000 * hop,
        grace: pick(rng, &[0, 500, 5_000, 20_000]),
        lateness: pick(rng, &[0, 0, 1, 7_000, 30_000, 200_000]),
        minimum_nodes: if group_by == "Node" { 1 } else { rng.usize(1..4) },
        group_by,
        emit: pick(rng, &["OnClose", "OnClose", "OnClose", "OnReading"]),
        time: pick(rng, &["Event", "Event", "Event", "Ingestion"]),
    }
}

fn spec(settings: &Settings) -> String {
    let Settings { size, hop, grace, lateness, minimum_nodes, group_by, emit, time } = settings;
    format!(
        "{{quantity: t, minimumNodes: {minimum_nodes}, groupBy: {group_by}, emit: {emit}, window: \
         {{size: {size}ms, hop: {hop}ms, grace: {grace}ms, lateness: {lateness}ms, time: {time}}}}}"
    )
}

/// Times lie on a grid of half seconds, give or take a millisecond, so that ties and edges are common.
fn traffic(rng: &mut Rng) -> Vec<Sent> {
    let (mut now, mut backlog) = (0, 0);
    let reading = |_| {
        now += 500 * pick(rng, &[0, 0, 0, 1, 1, 2, 4, 6, 10, 90]);
        backlog =
            if rng.u8(..20) == 0 { 500 * rng.i64(0..200) } else { (backlog - 500 * rng.i64(0..12)).max(0) };
        let delay = match rng.u8(..20) {
            0 => pick(rng, &[-86_400_000, -60_001, -60_000, -3_000, T0]),
            1..=4 => 500 * rng.i64(0..80),
            5 => pick(rng, &[-1, 1]),
            _ => backlog,
        };
        Sent {
            group: format!("house-{}", rng.u8(..2)),
            node: format!("pi-{}", rng.u8(..3)),
            value: f64::from(rng.i32(-400..400)) / 10.0,
            timestamp: now - delay,
            // Another gateway's clock may be behind.
            received_at: now - pick(rng, &[0, 0, 0, 0, 0, 1_500]),
        }
    };
    (0..60).map(reading).collect()
}

/// Runs `stage` over each lane's events, in a random interleaving, with promises and restarts at random points.
fn run_fitfully(stage: &Stage, lanes: &[Vec<Value>], rng: &mut Rng) -> Rig {
    let mut rig = Rig::restored(stage, lanes.len(), Default::default());
    let mut next = vec![0; lanes.len()];
    loop {
        let lane = rng.usize(..lanes.len());
        let rest = &lanes[lane][next[lane]..];
        match rng.u8(..24) {
            0 => {
                (0..lanes.len()).for_each(|lane| next[lane] -= usize::from(!rig.task.wants(lane)));
                rig.restart();
            }
            1 => rig.save(),
            2..=5 => {
                let earliest = rest.iter().map(|event| event["receivedAt"].as_i64().unwrap()).min();
                rig.task.reach(
                    lane,
                    earliest.map_or(Timestamp::MAX, |time| Timestamp(time - pick(rng, &[0, 700]))),
                );
            }
            6..=12 if rig.task.wants(lane) && !rest.is_empty() => {
                rig.offer(lane, &rest[0]);
                next[lane] += 1;
            }
            _ if rig.task.step(&mut rig.output) => {}
            _ if rig.task.receive_time() == Timestamp::MAX => return rig,
            _ => {}
        }
    }
}

#[test]
fn an_average_agrees_with_brute_force_through_disorder_and_restarts() {
    let mut sorts_seen = BTreeSet::new();
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (settings, sent) = (settings(rng), traffic(rng));
        let telemetry = |sent: &Sent| {
            json!({"nodeId": sent.node, "nodeGroupId": sent.group, "timestamp": T0 + sent.timestamp,
                   "receivedAt": T0 + sent.received_at, "measurements": [{"name": "t", "value": sent.value}]})
        };
        let stages = rig::pipeline(&[("WindowedAverage/a", &spec(&settings))]);
        let measurements = run_fitfully(&stages[0], &[sent.iter().map(telemetry).collect()], rng).results();
        let readings = run_fitfully(&stages[1], &[measurements], rng).results();
        let found = run_fitfully(&stages[2], &[readings], rng).everything();

        let expected = model::expected(&settings, &sent);
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            for (field, value) in expected.as_object().unwrap() {
                assert_eq!(
                    &found[field], value,
                    "seed {seed}, output {index}, {field}\n{settings:?}\n{found}\n{expected}"
                );
            }
            sorts_seen
                .insert(expected["reason"].as_str().map_or(expected["revision"].to_string(), String::from));
        }
        assert_eq!(found.len(), expected.len(), "seed {seed}");
    }
    for sort in ["Late", "QuorumNotMet", "0", "1", "2"] {
        assert!(sorts_seen.contains(sort), "the traffic never gave rise to {sort}");
    }
}

#[test]
fn partitions_merge_the_same_way_however_they_are_fetched() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let settings = Settings { group_by: "All", ..settings(rng) };
        let mut sent = traffic(rng);
        sent.retain(|sent| (-1_000_000..=sent.received_at).contains(&sent.timestamp));
        // The fourth partition never has a record.
        let lane = |sent: &Sent| usize::from(sent.node.as_bytes()[3] - b'0');
        sent.sort_by_key(|sent| (sent.received_at, sent.timestamp, lane(sent)));
        let event = |sent: &Sent| {
            rig::measurement(&sent.group, &sent.node, sent.value, sent.timestamp, sent.received_at)
        };
        let lanes: Vec<Vec<_>> =
            (0..4).map(|number| sent.iter().filter(|one| lane(one) == number).map(event).collect()).collect();

        let stage = rig::average(&spec(&settings));
        let mut merged = Rig::new(&stage);
        sent.iter().for_each(|sent| merged.feed(&event(sent)));
        merged.reach(Timestamp::MAX);
        assert_eq!(run_fitfully(&stage, &lanes, rng).everything(), merged.everything(), "seed {seed}");
    }
}
