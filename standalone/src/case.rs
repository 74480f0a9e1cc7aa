//! Tests as data: a folder with `resources.yaml`, `input.jsonl` and `expected.jsonl`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use swale_crds::Stage;
use swale_events::Telemetry;
use swale_stages::{Interest, Record};

use crate::manifests::walk;
use crate::{Invalid, ManifestFiles, ReadOptions, Recording, Replay, load_manifests};

const EXPECTED: &str = "expected.jsonl";
const TOLERANCE: f64 = 1e-9;
/// A restart costs a pass over all state, so a long case doesn't get one after every event.
const MAX_RESTARTS: usize = 200;

type Topics = BTreeMap<String, Vec<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `topic`, and perhaps `event`")]
struct Expectation {
    topic: String,
    event: Option<Map<String, Value>>,
}

/// How a case went.
pub struct CaseOutcome {
    /// The first on each topic; none if it passes.
    pub differences: Vec<String>,
    /// The rows left out for their dates, as in any replay.
    pub skips: Vec<String>,
}

pub(crate) fn is_case(folder: &Path) -> bool {
    folder.join(EXPECTED).is_file()
}

/// The cases in and under `folder`. There must be one.
pub fn find_cases(folder: &Path) -> Result<Vec<PathBuf>, Invalid> {
    let mut cases = walk(folder, |_| true).collect::<Result<Vec<_>, _>>()?;
    cases.retain(|path| is_case(path));
    if cases.is_empty() {
        return Err(Invalid::new(folder, format!("holds no case, which is a folder with {EXPECTED}")));
    }
    Ok(cases)
}

pub fn run_case(folder: &Path, reading: &ReadOptions) -> Result<CaseOutcome, Invalid> {
    let stages = load_manifests(&ManifestFiles::find(&[folder.join("resources.yaml")], false)?, "")?;
    let recording = Recording::read(&[folder.join("input.jsonl")], reading, |_| {})?;
    recording.check_times()?;
    let events: Vec<_> = recording.events().collect::<Result<_, _>>()?;
    if let Some(first) = &recording.first_unreadable {
        return Err(Invalid::new(folder, first));
    }
    let expected = expectations(&folder.join(EXPECTED), &stages)?;
    let run = |restarts| outputs(&stages, &events, restarts).map_err(|error| Invalid::new(folder, error));
    let found = run(false)?;
    let differences = expected.iter().filter_map(|(topic, wanted)| {
        let events = found.get(topic).map_or(&[][..], Vec::as_slice);
        Some(format!("{topic}: {}", compare_settled(wanted, events)?))
    });
    let mut differences: Vec<_> = differences.collect();
    if comparable(&run(true)?) != comparable(&found) {
        differences.push("the results change when the stages restart, which is a fault in Swale".into());
    }
    Ok(CaseOutcome { differences, skips: recording.skips })
}

fn expectations(file: &Path, stages: &[Stage]) -> Result<Topics, Invalid> {
    let text =
        File::open(file).and_then(swale_formats::read_text).map_err(|error| Invalid::new(file, error))?;
    let written: Vec<&str> =
        stages.iter().flat_map(Stage::output_topics).map(|topic| topic.as_str()).collect();
    let mut topics = Topics::new();
    for expectation in serde_json::Deserializer::from_str(&text).into_iter() {
        let Expectation { topic, event } = expectation.map_err(|error| Invalid::new(file, error))?;
        // A misspelt topic would stay empty whatever the resources did.
        if event.is_none()
            && !written.contains(&topic.as_str())
            && !swale_crds::SHARED_TOPICS.contains(&topic.as_str())
        {
            return Err(Invalid::new(
                file,
                format!("no resource writes `{topic}`; `swale plan` lists the topics"),
            ));
        }
        topics.entry(topic).or_default().extend(event.map(Value::Object));
    }
    if topics.is_empty() {
        return Err(Invalid::new(file, "names no topic, so the case could not fail; add what you expect"));
    }
    Ok(topics)
}

fn outputs(stages: &[Stage], events: &[Telemetry], restarts: bool) -> io::Result<Topics> {
    let (mut replay, mut topics) = (Replay::new(stages, |_| Interest::Everything)?, Topics::new());
    let mut emit = |record: Record<'_>| {
        topics
            .entry(record.topic.to_string())
            .or_default()
            .push(serde_json::from_slice(record.event.json())?);
        Ok(())
    };
    for stretch in events.chunks(events.len().div_ceil(MAX_RESTARTS).max(1)) {
        replay.feed(stretch.iter().cloned().map(Ok), &mut emit)?;
        if restarts {
            replay.restart()?;
        }
    }
    replay.finish(&mut emit)?;
    Ok(topics)
}

/// A topic's events with each correction in the place of what it replaces, and without the results that are withdrawn. If
/// there is any correction, they are in order of timestamp, and then of group and node.
fn settled(events: &[Value]) -> Vec<Value> {
    let revision = |event: &Value| event["revision"].as_u64().unwrap_or(0);
    if events.iter().all(|event| revision(event) == 0) {
        return events.to_vec();
    }
    let mut moments = BTreeMap::<_, Vec<&Value>>::new();
    for event in events {
        let names = ["nodeGroupId", "nodeId", "source", "name"].map(|field| event[field].as_str());
        // An expectation may give only the window.
        let time = event["timestamp"].as_i64().or(event["window"]["end"].as_i64());
        let standing = moments.entry((time, names)).or_default();
        standing.retain(|earlier| revision(earlier) >= revision(event));
        standing.push(event);
    }
    let is_withdrawn = |event: &Value| event["source"].is_string() && event["quality"] == "Bad";
    moments.into_values().flatten().filter(|event| !is_withdrawn(event)).cloned().collect()
}

/// How many corrections it took to settle a result, and when they came, is not promised.
fn settled_without_history(events: &[Value]) -> Vec<Value> {
    let mut events = settled(events);
    let corrections = events.iter_mut().filter(|event| event["revision"].as_u64() > Some(0));
    for fields in corrections.filter_map(Value::as_object_mut) {
        fields.retain(|name, _| name != "revision" && name != "receivedAt");
    }
    events
}

/// What two runs must agree on.
fn comparable(topics: &Topics) -> Vec<(&String, Vec<Value>)> {
    topics.iter().map(|(topic, events)| (topic, settled_without_history(events))).collect()
}

/// What is `wanted` may be the settled events, or may list corrections after their results.
fn compare_settled(wanted: &[Value], found: &[Value]) -> Option<String> {
    compare(wanted, found)?;
    compare(&settled_without_history(wanted), &settled(found))?;
    compare(wanted, &settled(found))
}

fn compare(wanted: &[Value], found: &[Value]) -> Option<String> {
    let mut pairs = (1..).zip(wanted.iter().zip(found));
    let unequal = pairs.find_map(|(nth, (wanted, found))| {
        Some(format!("event {nth}: {}", difference(wanted, found, "")?.trim_start_matches('.')))
    });
    let counts = format!("{} events expected, {} found", wanted.len(), found.len());
    unequal
        .or_else(|| Some(format!("{counts}; the first missing is {}", wanted.get(found.len())?)))
        .or_else(|| Some(format!("{counts}; the first too many is {}", found.get(wanted.len())?)))
}

/// Looks only at the fields that `wanted` has, where null stands for an absent one.
fn difference(wanted: &Value, found: &Value, path: &str) -> Option<String> {
    match (wanted, found) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .find_map(|(name, wanted)| difference(wanted, &found[name], &format!("{path}.{name}"))),
        (Value::Array(wanted), Value::Array(found)) if wanted.len() == found.len() => {
            let mut pairs = wanted.iter().zip(found).enumerate();
            pairs.find_map(|(index, (wanted, found))| difference(wanted, found, &format!("{path}[{index}]")))
        }
        _ if wanted == found => None,
        _ if wanted.as_f64().zip(found.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= TOLERANCE) => None,
        (_, Value::Null) => Some(format!("{path} is absent, not {wanted}")),
        _ => Some(format!("{path} is {found}, not {wanted}")),
    }
}

#[test]
fn a_correction_takes_the_place_of_its_result_and_a_withdrawn_result_has_none() {
    let result = |timestamp: i64, revision: u32, quality: &str| serde_json::json!({"source": "Formula/f", "timestamp": timestamp, "revision": revision, "quality": quality});
    let events =
        [(2, 0, "Good"), (3, 0, "Good"), (4, 0, "Good"), (2, 1, "Good"), (3, 1, "Bad"), (1, 1, "Good")];
    let events = events.map(|(timestamp, revision, quality)| result(timestamp, revision, quality));
    assert_eq!(settled(&events), [result(1, 1, "Good"), result(2, 1, "Good"), result(4, 0, "Good")]);
}

#[test]
fn a_case_that_lists_corrections_passes_if_it_settles_on_the_same_however_many_it_takes() {
    let results = |all: &[(i32, u32)]| {
        let result = |(value, revision): &(i32, u32)| serde_json::json!({"window": {"end": 60}, "value": value, "revision": revision});
        Vec::from_iter(all.iter().map(result))
    };
    let found = results(&[(20, 0), (24, 1), (25, 2)]);
    assert_eq!(compare_settled(&results(&[(20, 0), (25, 1)]), &found), None);
    assert!(compare_settled(&results(&[(20, 0), (24, 1)]), &found).is_some());
    assert!(compare_settled(&results(&[(20, 0)]), &found).is_some());
}
