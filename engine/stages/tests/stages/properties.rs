//! Seeded: a failure names the seed that repeats it.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::Timestamp;

use crate::harness::{self, Harness, T0};
use crate::model::{self, Sent, Settings};
use crate::restart_fuzz::{assert_agree, pick, run_with_restarts};

fn settings(rng: &mut Rng) -> Settings {
    let (hop, group_by) = (pick(rng, &[1, 3, 5, 10]), pick(rng, &["All", "All", "Group", "Node"]));
    let statistic = rng.bool().then(|| pick(rng, &model::STATISTICS));
    Settings {
        statistic,
        over_all: statistic.is_some() && rng.u8(..4) > 0,
        size: 1_000 * (hop * rng.i64(1..5) + pick(rng, &[0, 0, 1, 2])),
        hop: 1_000 * hop,
        grace: pick(rng, &[0, 500, 5_000, 20_000]),
        lateness: pick(rng, &[None, None, Some(0), Some(1), Some(7_000), Some(30_000), Some(200_000)]),
        minimum_nodes: if group_by == "Node" { 1 } else { rng.usize(1..4) },
        group_by,
        emit: pick(rng, &["OnClose", "OnClose", "OnClose", "OnReading"]),
        time: pick(rng, &["Event", "Event", "Event", "Ingestion"]),
    }
}

fn spec(settings: &Settings) -> String {
    let Settings { size, hop, grace, lateness, minimum_nodes, group_by, emit, time, statistic, over_all } =
        settings;
    let over = if *over_all { "AllReadings" } else { "LatestPerNode" };
    let own = statistic.map(|name| format!("statistic: {name}, over: {over}, ")).unwrap_or_default();
    let lateness = lateness.map(|millis| format!("lateness: {millis}ms, ")).unwrap_or_default();
    format!(
        "{{{own}quantity: t, minimumNodes: {minimum_nodes}, groupBy: {group_by}, emit: {emit}, window: \
         {{size: {size}ms, hop: {hop}ms, grace: {grace}ms, {lateness}time: {time}}}}}"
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

#[test]
fn a_window_on_a_grid_agrees_with_brute_force_through_disorder_and_restarts() {
    let mut sorts_seen = BTreeSet::new();
    for seed in 0..800 {
        let rng = &mut Rng::with_seed(seed);
        let (settings, sent) = (settings(rng), traffic(rng));
        let telemetry = |sent: &Sent| {
            json!({"nodeId": sent.node, "nodeGroupId": sent.group, "timestamp": T0 + sent.timestamp,
                   "receivedAt": T0 + sent.received_at, "measurements": [{"name": "t", "value": sent.value}]})
        };
        let stages = harness::pipeline(&[(
            if settings.statistic.is_some() { "WindowedStatistic/a" } else { "WindowedAverage/a" },
            &spec(&settings),
        )]);
        let measurements =
            run_with_restarts(&stages[0], &[sent.iter().map(telemetry).collect()], rng).results();
        let readings = run_with_restarts(&stages[1], &[measurements], rng).results();
        let found = run_with_restarts(&stages[2], &[readings], rng).everything();

        let ((first, settled), context) =
            (model::expected(&settings, &sent), format!("seed {seed}, {settings:?}"));
        let is_first = |event: &&Value| event["revision"].as_u64().is_none_or(|revision| revision == 0);
        assert_agree(&Vec::from_iter(found.iter().filter(is_first).cloned()), &first, &context);
        for result in settled {
            let is_of_it = |event: &&Value| {
                ["nodeGroupId", "nodeId", "timestamp"].iter().all(|field| event[field] == result[field])
            };
            let last = Vec::from_iter(found.iter().rfind(is_of_it).cloned());
            let wanted = json!({"value": result["value"], "contributingNodes": result["contributingNodes"]});
            assert_agree(&last, &[wanted], &format!("{context}, {result}"));
        }
        sorts_seen.extend(
            found
                .iter()
                .map(|event| event["reason"].as_str().map_or(event["revision"].to_string(), String::from)),
        );
    }
    for sort in ["Late", "QuorumNotMet", "0", "1", "2"] {
        assert!(sorts_seen.contains(sort), "the traffic never gave rise to {sort}");
    }
}

#[test]
fn partitions_merge_the_same_way_however_they_are_fetched() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let settings = Settings { group_by: "All", statistic: None, over_all: false, ..settings(rng) };
        let mut sent = traffic(rng);
        sent.retain(|sent| (-1_000_000..=sent.received_at).contains(&sent.timestamp));
        // The fourth partition never has a record.
        let partition = |sent: &Sent| usize::from(sent.node.as_bytes()[3] - b'0');
        sent.sort_by_key(|sent| (sent.received_at, sent.timestamp, partition(sent)));
        let event = |sent: &Sent| {
            harness::measurement(&sent.group, &sent.node, sent.value, sent.timestamp, sent.received_at)
        };
        let partitions: Vec<Vec<_>> = (0..4)
            .map(|number| sent.iter().filter(|one| partition(one) == number).map(event).collect())
            .collect();

        let stage = harness::average(&spec(&settings));
        let mut merged = Harness::new(&stage);
        sent.iter().for_each(|sent| merged.feed(&event(sent)));
        merged.advance_watermark(Timestamp::MAX);
        assert_eq!(
            run_with_restarts(&stage, &partitions, rng).everything(),
            merged.everything(),
            "seed {seed}"
        );
    }
}
