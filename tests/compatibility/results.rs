//! Compares the events of two runs, and names each difference so that `changes.txt` can excuse it and no other.
//!
//! ```text
//! Actuator/vent on command_event adds close for south at 2025-06-01T00:10
//! Actuator/vent on command_event lacks a renewal of open for north at 2025-06-02T07:10
//! Actuator/vent on command_event lets open for north at 2025-06-01T19:10 expire
//! Threshold/hot on alert_event changes value of Firing for north/a at 2025-06-01T19:10
//! ```

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::Timestamp;

/// An event on a topic, as `swale export` prints it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Written {
    pub(crate) topic: String,
    pub(crate) event: Value,
}

/// Topics that `wanted` lacks are left out, since a build may add topics, as it may add fields.
pub(crate) fn differences(wanted: &[Written], found: &[Written]) -> Vec<String> {
    let topics: BTreeSet<_> = wanted.iter().map(|written| &written.topic).collect();
    let wanted = streams(wanted.iter());
    let found = streams(found.iter().filter(|written| topics.contains(&written.topic)));
    let mut differences = Vec::new();
    for stream in wanted.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
        let [wanted, found] = [&wanted, &found].map(|all| all.get(stream).map_or(&[][..], Vec::as_slice));
        let Stream { source, topic, .. } = stream;
        differences.extend(compare(wanted, found).iter().map(|what| format!("{source} on {topic} {what}")));
    }
    differences
}

/// The events whose order is promised: those of one topic, from one resource, about one group.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stream {
    topic: String,
    source: String,
    group: String,
}

/// An event, with the words by which it is told from the others of its stream.
struct Labelled<'a> {
    label: String,
    event: &'a Value,
}

fn streams<'a>(all: impl Iterator<Item = &'a Written>) -> BTreeMap<Stream, Vec<Labelled<'a>>> {
    let mut streams = BTreeMap::<_, Vec<Labelled<'_>>>::new();
    for Written { topic, event } in all {
        let source = event["source"].as_str().unwrap_or("the site").into();
        let stream = Stream { topic: topic.clone(), source, group: event["nodeGroupId"].to_string() };
        let events = streams.entry(stream).or_default();
        let label = label(event, events.last().map(|previous| previous.event));
        events.push(Labelled { label, event });
    }
    streams
}

fn label(event: &Value, previous: Option<&Value>) -> String {
    let texts = |fields: &[&str]| Vec::from_iter(fields.iter().filter_map(|field| event[field].as_str()));
    let mut what = texts(&["command", "state", "check", "reason"]).join(" ");
    if what.is_empty() {
        what = event["name"].as_str().unwrap_or("an event").into();
    }
    if event["command"].is_string() && previous.is_some_and(|previous| previous["id"] == event["id"]) {
        what = format!("a renewal of {what}");
    }
    if event["revision"].as_u64() > Some(0) {
        what = format!("a correction of {what}");
    }
    let key = texts(&["nodeGroupId", "nodeId"]).join("/");
    let time = Timestamp(event["receivedAt"].as_i64().unwrap()).to_string();
    let (minute, _) = time.rsplit_once(':').unwrap();
    format!("{what} for {} at {minute}", if key.is_empty() { "all" } else { &key })
}

fn compare(wanted: &[Labelled<'_>], mut found: &[Labelled<'_>]) -> Vec<String> {
    let added = |one: &Labelled<'_>| format!("adds {}", one.label);
    let mut differences =
        Vec::from_iter(lapses(found).filter(|lapse| lapses(wanted).all(|known| known != *lapse)));
    let is_settled = settled(found);
    for (place, was) in settled(wanted) {
        if is_settled.get(&place).is_some_and(|is| !includes(is, was)) {
            differences.push(format!("settles otherwise at {}", Timestamp(place.1)));
        }
    }
    for Labelled { label, event } in wanted {
        let Some(position) = found.iter().position(|one| one.label == *label) else {
            differences.push(format!("lacks {label}"));
            continue;
        };
        differences.extend(found[..position].iter().map(added));
        // A message is for people, and may be reworded.
        for (field, was) in event.as_object().unwrap().iter().filter(|(field, _)| *field != "message") {
            for (field, is, was) in changed(field.clone(), &found[position].event[field], was) {
                differences.push(format!("changes {field} of {label}\n    from {was} to {is}"));
            }
        }
        found = &found[position + 1..];
    }
    differences.extend(found.iter().map(added));
    differences
}

/// The last value of each result, by its node and timestamp. So that is checked even where corrections may come at other times.
fn settled<'a>(events: &[Labelled<'a>]) -> BTreeMap<(String, i64), &'a Value> {
    let results = events.iter().map(|one| one.event).filter(|event| event["revision"].is_u64());
    results
        .map(|one| ((one["nodeId"].to_string(), one["timestamp"].as_i64().unwrap()), &one["value"]))
        .collect()
}

/// The innermost fields that differ, each with its path, and what it is and was.
fn changed<'a>(path: String, is: &'a Value, was: &'a Value) -> Vec<(String, &'a Value, &'a Value)> {
    match was.as_object().filter(|_| is.is_object()) {
        _ if includes(is, was) => Vec::new(),
        Some(fields) => {
            fields.iter().flat_map(|(name, was)| changed(format!("{path}.{name}"), &is[name], was)).collect()
        }
        None => vec![(path, is, was)],
    }
}

/// Where a device is left with no command. So renewals are checked even where the list lets them come at other times.
fn lapses(events: &[Labelled<'_>]) -> impl Iterator<Item = String> {
    let has_lapsed = |pair: &&[Labelled<'_>]| {
        pair[0].event["expiresAt"]
            .as_i64()
            .is_some_and(|expiry| Some(expiry) < pair[1].event["receivedAt"].as_i64())
    };
    events.windows(2).filter(has_lapsed).map(|pair| format!("lets {} expire", pair[0].label))
}

/// Equal, but for fields that were added. Numbers may differ in their last digits, as sums in another order do.
fn includes(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => {
            wanted.iter().all(|(name, wanted)| found.get(name).is_some_and(|found| includes(found, wanted)))
        }
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len()
                && found.iter().zip(wanted).all(|(found, wanted)| includes(found, wanted))
        }
        _ => found.as_f64().zip(wanted.as_f64()).map_or(found == wanted, |(a, b)| (a - b).abs() < 1e-9),
    }
}

#[test]
fn each_event_that_is_added_missing_or_changed_is_one_difference_and_the_rest_is_still_compared() {
    let command = |command: &str, minute: i64, expires_at: i64| Written {
        topic: "commands".into(),
        event: json!({
            "source": "Actuator/a", "id": command, "command": command, "nodeGroupId": "g",
            "receivedAt": minute * 60_000, "expiresAt": expires_at * 60_000,
        }),
    };
    let wanted = [command("on", 1, 9), command("on", 2, 9), command("off", 3, 9)];
    let new_topic = Written { topic: "new".into(), ..command("on", 1, 9) };
    assert_eq!(
        differences(&wanted, &[command("off", 0, 9), command("on", 1, 2), command("off", 3, 9), new_topic]),
        [
            "Actuator/a on commands lets on for g at 1970-01-01T00:01 expire",
            "Actuator/a on commands adds off for g at 1970-01-01T00:00",
            "Actuator/a on commands changes expiresAt of on for g at 1970-01-01T00:01\n    from 540000 to 120000",
            "Actuator/a on commands lacks a renewal of on for g at 1970-01-01T00:02",
        ]
    );
}
