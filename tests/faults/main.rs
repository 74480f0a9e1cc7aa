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
/// The readings' values count up, so a remainder makes them go up and down.
const FURTHER: [(&str, &str); 6] = [
    ("WindowedStatistic/median", "{quantity: t, statistic: Median, window: {size: 2s, hop: 1s, grace: 1s}}"),
    (
        "Formula/wave",
        "{name: wave, inputs: {m: {from: WindowedStatistic/median}, a: {from: WindowedAverage/by-group}}, expression: (m + a) % 97}",
    ),
    ("Threshold/high", "{from: Formula/wave, above: 85, hysteresis: 10}"),
    (
        "Pattern/stays",
        "{within: 3s, steps: [{name: a, from: Formula/wave, condition: value > 50}, {name: b, from: Formula/wave, condition: value < a.value - 40, absent: true}]}",
    ),
    ("Pattern/silent", "{from: WindowedAverage/by-group, silentFor: 3s}"),
    (
        "Actuator/vent",
        "{from: Threshold/high, device: vent, onFiring: open, onResolved: close, minInterval: 2s, ttl: 6s}",
    ),
];

#[test]
#[ignore = "needs Kafka: tests/run faults"]
fn no_fault_loses_repeats_or_changes_anything() {
    let seed = env::var("SWALE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let window = format!("{{size: {WINDOW_SECONDS}s, hop: 1s, grace: 1s, lateness: 3s}}");
    let by_group = format!("{{quantity: t, window: {window}, groupBy: Group, minimumNodes: 6}}");
    let overall = format!("{{quantity: t, window: {window}}}");
    let mut brokers = Brokers::start("faults-broker", 1);
    let site = Site::new(
        &brokers,
        "faults",
        &[&[(BY_GROUP, &*by_group), (OVERALL, &*overall)], &FURTHER[..]].concat(),
    );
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
    // Each stage's replay reads the replays before it, so all follows from the measurement topic.
    let end = Timestamp::now() + 10_000;
    let mut topics = BTreeMap::from([(site.output(INGESTION).to_owned(), measurements.clone())]);
    for id in [SPLITTER, BY_GROUP, OVERALL].into_iter().chain(FURTHER.map(|(id, _)| id)) {
        let inputs: Vec<_> =
            site.stage(id).inputs.iter().map(|input| &topics[input.topic.as_str()][..]).collect();
        let mut expected = replay(site.stage(id), &inputs, end);
        check(&site, id, &mut expected, end);
        topics.extend(expected.remove_entry(site.output(id)));
    }
    println!("seed {seed}: {} readings, {kills} kills", measurements.len());
}

fn check(site: &Site, id: &str, expected: &mut BTreeMap<String, Vec<Record>>, end: Timestamp) {
    site.wait_until_complete(id, end);
    for topic in site.stage(id).output_topics() {
        let (mut found, expected) = (site.read(topic), expected.entry(topic.to_string()).or_default());
        let source = format!(r#""source":"{id}""#);
        found.retain(|record| {
            record.timestamp < end.0 && (topic.as_str() == site.output(id) || record.text.contains(&source))
        });
        expected.retain(|record| record.timestamp < end.0);
        assert_same(topic, &found, expected);
    }
    let outputs = &expected[site.output(id)];
    let corrections = outputs.iter().filter(|result| result.text.contains(r#""revision":1"#)).count();
    let late = expected[&site.topic("dead_letter_event")].len();
    println!(
        "{id}: {} outputs, of them {corrections} first corrections, and {late} dead letters",
        outputs.len()
    );
    assert!(outputs.len() - corrections >= if id == "Pattern/silent" { 8 } else { 60 });
}

#[track_caller]
fn assert_same(what: &str, found: &[Record], expected: &[Record]) {
    for (nth, (one, wanted)) in found.iter().zip(expected).enumerate() {
        let sort = if one != wanted && found[..nth].contains(one) { "a repeat" } else { "no repeat" };
        assert_eq!(one, wanted, "{what}: record {nth}, {sort}, differs from the replay's");
    }
    assert_eq!(found.len(), expected.len(), "{what}");
}
