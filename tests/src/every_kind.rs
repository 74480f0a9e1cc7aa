//! A site with a stage of every kind that a [`crate::Fleet`] can drive, and the check of its topics against a replay.

use std::collections::BTreeMap;

use swale_events::Timestamp;

use crate::{Brokers, Record, Site, replay};

pub const WINDOW_SECONDS: f64 = 4.0;
pub const INGESTION: &str = "Ingestion/site";
pub const SPLITTER: &str = "Splitter/site";
pub const BY_GROUP: &str = "WindowedAverage/by-group";
/// No stage reads its results.
pub const OVERALL: &str = "WindowedAverage/overall";
/// The readings' values count up, so a remainder makes them go up and down.
const FURTHER: [(&str, &str); 8] = [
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
    (
        "WindowedStatistic/area",
        "{quantity: t, statistic: Integral, of: value % 7, hold: 2s, window: {size: 3s, grace: 1s}}",
    ),
    (
        "Threshold/uneven",
        "{inputs: {a: {from: WindowedStatistic/area, hold: 5s}, g: {from: WindowedAverage/by-group, hold: 5s}}, condition: (a + g) % 5 > 3, for: 1s}",
    ),
    ("Pattern/silent", "{from: WindowedAverage/by-group, silentFor: 3s}"),
    (
        "Actuator/vent",
        "{from: Threshold/high, device: vent, onFiring: open, onResolved: close, minInterval: 2s, ttl: 6s}",
    ),
];

/// Each comes after those that it reads.
pub fn after_ingestion() -> Vec<&'static str> {
    [SPLITTER, BY_GROUP, OVERALL].into_iter().chain(FURTHER.map(|(id, _)| id)).collect()
}

/// The IDs and specs of all but the Ingestion and the Splitter.
pub fn with_resources<T>(make: impl FnOnce(&[(&str, &str)]) -> T) -> T {
    let window = format!("{{size: {WINDOW_SECONDS}s, hop: 1s, grace: 1s, lateness: 3s}}");
    let by_group = format!("{{quantity: t, window: {window}, groupBy: Group, minimumNodes: 6}}");
    let overall = format!("{{quantity: t, window: {window}}}");
    make(&[&[(BY_GROUP, &*by_group), (OVERALL, &*overall)], &FURTHER[..]].concat())
}

pub fn site(brokers: &Brokers, name: &str) -> Site {
    with_resources(|resources| Site::new(brokers, name, resources))
}

/// Checks that each stage wrote what a replay of `measurements` does, and counts its outputs other than first
/// corrections. A record that `is_exempt` from a topic is left out on both sides.
pub fn check_against_replay(
    site: &Site,
    measurements: Vec<Record>,
    is_exempt: impl Fn(&str, &Record) -> bool,
) -> BTreeMap<&'static str, usize> {
    // Each stage's replay reads the replays before it, so all follows from the measurement topic.
    let end = Timestamp::now() + 10_000;
    let mut topics = BTreeMap::from([(site.output(INGESTION).to_owned(), measurements)]);
    let check = |id| {
        let stage = site.stage(id);
        let inputs: Vec<_> = stage.inputs.iter().map(|input| &topics[input.topic.as_str()][..]).collect();
        let mut expected = replay(stage, &inputs, end);
        site.wait_until_complete(id, end);
        let source = format!(r#""source":"{id}""#);
        for topic in stage.output_topics() {
            let (mut found, expected) = (site.read(topic), expected.entry(topic.to_string()).or_default());
            found.retain(|record| topic.as_str() == site.output(id) || record.text.contains(&source));
            for records in [&mut found, expected] {
                records.retain(|record| record.timestamp < end.0 && !is_exempt(topic, record));
            }
            assert_same(topic, &found, expected);
        }
        let (topic, outputs) = expected.remove_entry(site.output(id)).unwrap();
        let count = outputs.iter().filter(|output| !output.text.contains(r#""revision":1"#)).count();
        topics.insert(topic, outputs);
        (id, count)
    };
    after_ingestion().into_iter().map(check).collect()
}

#[track_caller]
fn assert_same(what: &str, found: &[Record], expected: &[Record]) {
    for (nth, (one, wanted)) in found.iter().zip(expected).enumerate() {
        let sort = if one != wanted && found[..nth].contains(one) { "a repeat" } else { "no repeat" };
        assert_eq!(one, wanted, "{what}: record {nth}, {sort}, differs from the replay's");
    }
    assert_eq!(found.len(), expected.len(), "{what}");
}
