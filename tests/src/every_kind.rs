//! A site with a stage of every kind that a [`crate::Fleet`] can drive, and the check of its topics against a replay.

use std::collections::BTreeMap;
use std::thread;

use serde_json::{Value, json};
use swale_events::Timestamp;

use crate::{Brokers, Record, Site, eventually, replay};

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
        "{quantity: t, statistic: Integral, of: value % 7, hold: 2s, window: {size: 3s, grace: 1s, lateness: 3s}}",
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
    let window = |lateness| format!("{{size: {WINDOW_SECONDS}s, hop: 1s, grace: 1s, lateness: {lateness}}}");
    let by_group = format!("{{quantity: t, window: {}, groupBy: Group, minimumNodes: 6}}", window("3s"));
    // Its delay shows whether the site has caught up, so it must wait for no job.
    let overall = format!("{{quantity: t, window: {}}}", window("0s"));
    make(&[&[(BY_GROUP, &*by_group), (OVERALL, &*overall)], &FURTHER[..]].concat())
}

pub fn site(brokers: &Brokers, name: &str) -> Site {
    with_resources(|resources| Site::new(brokers, name, resources))
}

/// Checks that each stage wrote what a replay of its inputs does, and counts its outputs other than corrections. A record
/// that `is_exempt` from a topic is left out on both sides.
///
/// A stage doesn't wait for a large job, so its corrections may come later than the replay's. They must settle on the same
/// results. Every other record must be the same to the byte.
pub fn check_against_replay(
    site: &Site,
    measurements: Vec<Record>,
    is_exempt: impl Fn(&str, &Record) -> bool,
) -> BTreeMap<&'static str, usize> {
    // Each stage's replay reads topics that have been checked, so all follows from the measurement topic.
    let end = Timestamp::now() + 10_000;
    let mut topics = BTreeMap::from([(site.output(INGESTION).to_owned(), measurements)]);
    let (mut unchecked, mut counts) = (after_ingestion(), BTreeMap::new());
    while !unchecked.is_empty() {
        let inputs_of = |id: &str| -> Option<Vec<_>> {
            site.stage(id).inputs.iter().map(|input| Some(&topics.get(input.topic.as_str())?[..])).collect()
        };
        let ready = Vec::from_iter(unchecked.extract_if(.., |id| inputs_of(id).is_some()));
        let replays = thread::scope(|scope| {
            let start = |id: &&str| {
                let (stage, inputs) = (site.stage(id), inputs_of(id).unwrap());
                scope.spawn(move || replay(stage, &inputs, end))
            };
            let threads = Vec::from_iter(ready.iter().map(start));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
        });
        for (id, mut replayed) in ready.into_iter().zip(replays) {
            site.wait_until_complete(id, end);
            let source = format!(r#""source":"{id}""#);
            for topic in site.stage(id).output_topics() {
                let is_own = topic.as_str() == site.output(id);
                let is_compared = |record: &Record| {
                    (is_own || record.text.contains(&source))
                        && (record.timestamp < end.0 || is_correction(record))
                        && !is_exempt(topic, record)
                };
                let mut expected = replayed.remove(topic.as_str()).unwrap_or_default();
                expected.retain(is_compared);
                let read = || Vec::from_iter(site.read(topic).into_iter().filter(is_compared));
                let found = check_topic(topic, read, &expected);
                if is_own {
                    counts.insert(id, without_corrections(&found).len());
                    topics.insert(topic.to_string(), found);
                }
            }
        }
    }
    counts
}

/// Gives what it has `read` once that has settled.
fn check_topic(topic: &str, read: impl Fn() -> Vec<Record>, expected: &[Record]) -> Vec<Record> {
    let found = read();
    assert_same(topic, &without_corrections(&found), &without_corrections(expected));
    if !expected.iter().chain(&found).any(is_correction) {
        return found;
    }
    let (wanted, mut first) = (settled(expected), Some(found));
    eventually(&format!("{topic} to settle as its replay does"), || {
        let records = first.take().unwrap_or_else(&read);
        let found = settled(&records);
        let Some(place) =
            wanted.keys().chain(found.keys()).find(|place| found.get(*place) != wanted.get(*place))
        else {
            return Some(records);
        };
        println!("{topic}: {place} is {:?}, and in the replay {:?}", found.get(place), wanted.get(place));
        None
    })
}

fn is_correction(record: &Record) -> bool {
    record.text.contains(r#""revision":"#) && !record.text.contains(r#""revision":0"#)
}

fn without_corrections(records: &[Record]) -> Vec<&Record> {
    records.iter().filter(|record| !is_correction(record)).collect()
}

/// The figures of each result's last revision, by its key and timestamp. No revision may come twice.
fn settled(records: &[Record]) -> BTreeMap<String, Value> {
    let mut latest = BTreeMap::<_, Value>::new();
    for result in records.iter().map(Record::event) {
        let place = json!([result["nodeGroupId"], result["nodeId"], result["timestamp"]]).to_string();
        let before = latest.get(&place).and_then(|before| before["revision"].as_u64());
        assert!(before < result["revision"].as_u64(), "{result} comes after revision {before:?}");
        latest.insert(place, result);
    }
    latest.retain(|_, result| result["quality"] != "Bad");
    let figures = |result: Value| json!([result["value"], result["contributingNodes"], result["coverage"]]);
    latest.into_iter().map(|(place, result)| (place, figures(result))).collect()
}

#[track_caller]
fn assert_same(what: &str, found: &[&Record], expected: &[&Record]) {
    for (nth, (one, wanted)) in found.iter().zip(expected).enumerate() {
        let sort = if one != wanted && found[..nth].contains(one) { "a repeat" } else { "no repeat" };
        assert_eq!(one, wanted, "{what}: record {nth}, {sort}, differs from the replay's");
    }
    assert_eq!(found.len(), expected.len(), "{what}");
}
