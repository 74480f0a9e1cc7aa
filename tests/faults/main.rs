//! Readings flow through the gateway and every stage while each part is killed, frozen, scaled and restarted.
//! Run it with `tests/run faults`; `SWALE_TEST_SEED` chooses other moments and readings.
#![allow(clippy::unwrap_used)]

mod faults;

use std::collections::BTreeMap;
use std::env;

use swale_events::Timestamp;
use swale_tests::{Brokers, Fleet, Record, Site, replay};

const LEAST_READINGS: u64 = 200_000;
const WINDOW_SECONDS: f64 = 4.0;
const INGESTION: &str = "Ingestion/site";
const SPLITTER: &str = "Splitter/site";
const BY_GROUP: &str = "WindowedAverage/by-group";
const OVERALL: &str = "WindowedAverage/overall";

#[test]
#[ignore = "needs Kafka: tests/run faults"]
fn no_fault_loses_repeats_or_changes_anything() {
    let seed = env::var("SWALE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let window = format!("{{size: {WINDOW_SECONDS}s, hop: 1s, grace: 1s, lateness: 3s}}");
    let by_group = format!("{{quantity: t, window: {window}, groupBy: Group, minimumNodes: 6}}");
    let overall = format!("{{quantity: t, window: {window}}}");
    let mut brokers = Brokers::start("faults-broker", 1);
    let site = Site::new(&brokers, "faults", &[(BY_GROUP, &by_group), (OVERALL, &overall)]);
    let mut servers = site.start();
    let fleet = Fleet::start(site.door(), 1_500, seed);

    let kills = faults::kill_each_engine_again_and_again(&site, &mut servers, seed);
    faults::scale_and_freeze(&site, &mut servers, &fleet);
    faults::restart_the_broker(&mut brokers, &fleet);
    faults::kill_the_gateway(&site, &mut servers, &fleet);
    faults::stop_ingestion_for_longer_than_a_window(&site, &mut servers, &fleet);
    fleet.wait_for_more(LEAST_READINGS.saturating_sub(fleet.acknowledged()));

    let measurements = fleet.stop_and_check(&site);
    assert!(kills >= 20 && measurements.len() as u64 >= LEAST_READINGS);
    let split = replay(site.stage(SPLITTER), &measurements).remove(site.output(SPLITTER)).unwrap();
    assert_same(SPLITTER, &site.wait_for(site.output(SPLITTER), split.len()), &split);
    for id in [BY_GROUP, OVERALL] {
        check_results(&site, id, &replay(site.stage(id), &split));
    }
    println!("seed {seed}: {} readings, {kills} kills", measurements.len());
}

fn check_results(site: &Site, id: &str, expected: &BTreeMap<String, Vec<Record>>) {
    let last = expected.values().flatten().map(|record| record.timestamp).max().unwrap();
    site.wait_until_complete(id, Timestamp(last + 1));
    for topic in site.stage(id).output_topics() {
        let mut found = site.read(topic);
        found.retain(|record| record.event()["source"] == id);
        assert_same(topic, &found, expected.get(topic.as_str()).map_or(&[], Vec::as_slice));
    }
    let results = &expected[site.output(id)];
    let corrections = results.iter().filter(|result| result.event()["revision"] != 0).count();
    let late = expected[&site.topic("dead_letter_event")].len();
    println!("{id}: {} results, of them {corrections} corrections, and {late} late readings", results.len());
    assert!(results.len() - corrections > 60);
}

#[track_caller]
fn assert_same(what: &str, found: &[Record], expected: &[Record]) {
    for (nth, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found, expected, "{what}: record {nth} differs from the replay's");
    }
    assert_eq!(found.len(), expected.len(), "{what}");
}
