//! What every database comes to hold after corrections, given to its store as a Sink does.

use serde_json::{Value, json};
use swale_events::EventType;
use swale_stores::{Document, Store, WriteOutcome};

use crate::Database;

pub(crate) const START: i64 = 1_780_300_800_000;
pub(crate) const SOURCE: &str = "Formula/f";
/// It would end a careless query.
const NODE: &str = "a' \"b\\";

pub(crate) fn install_cryptography() {
    #[expect(deprecated, reason = "the programs use ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn reading(second: i64, value: f64, revision: u32) -> Value {
    let time = START + second * 1_000;
    let mut event = json!({"name": "t", "nodeGroupId": "g", "nodeId": NODE, "value": value, "timestamp": time,
        "receivedAt": time + 1 + i64::from(revision)});
    if revision > 0 {
        event["revision"] = json!(revision);
    }
    event
}

pub(crate) fn result(second: i64, value: f64, revision: u32, computation: &str) -> Value {
    let mut event = reading(second, value, revision);
    (event["source"], event["microserviceId"], event["name"]) =
        (json!(SOURCE), json!(computation), json!("x"));
    event
}

fn of_window(mut result: Value) -> Value {
    result["window"] = json!({"start": START, "end": result["timestamp"]});
    result
}

pub(crate) fn bad(mut event: Value) -> Value {
    event["quality"] = json!("Bad");
    event
}

#[track_caller]
pub(crate) fn write(store: &mut dyn Store, events: &[Value]) {
    let document = |event: &Value| {
        let event_type = if event["source"].is_null() { EventType::Measurement } else { EventType::Result };
        Document::new(event_type, event.to_string().as_bytes()).unwrap()
    };
    let documents = Vec::from_iter(events.iter().map(document));
    let mut written = 0;
    while written < documents.len() {
        let outcomes = store.write(&documents[written..]).unwrap();
        assert!(outcomes.iter().all(|outcome| matches!(outcome, WriteOutcome::Written)), "{outcomes:?}");
        written += outcomes.len();
    }
}

/// The values of one type that a plain query finds, in order of size. A reading that isn't good is negative.
pub(crate) fn values(database: &impl Database, event_type: &str) -> Vec<f64> {
    let value = |document: &Value| {
        let sign = if document["quality"] == "Bad" { -1.0 } else { 1.0 };
        Some(sign * document["value"].as_f64().filter(|_| document["type"] == event_type)?)
    };
    let mut values = Vec::from_iter(database.documents().iter().filter_map(value));
    values.sort_by(f64::total_cmp);
    values
}

pub(crate) fn check_corrections(database: &impl Database, store: &mut dyn Store) {
    let mut of_another = reading(1, 9.0, 0);
    of_another["nodeId"] = json!("b");
    let first = [reading(1, 1.0, 0), reading(2, 2.0, 0), of_another];
    write(store, &first);
    write(store, &[reading(1, 11.0, 1), bad(reading(2, 2.0, 1)), reading(1, 11.0, 0)]);
    assert_eq!(values(database, "measurement"), [-2.0, 9.0, 11.0], "an edit, and a repeat");
    write(store, &[reading(1, 1.0, 2), reading(2, 2.0, 2)]);
    assert_eq!(values(database, "measurement"), [1.0, 2.0, 9.0], "the edit undone");

    // A result with no revision is as releases wrote a Formula's.
    let all = [
        result(1, 1.0, 0, "one"),
        of_window(result(2, 2.0, 0, "one")),
        of_window(result(3, 3.0, 0, "one")),
        of_window(result(4, 4.0, 0, "one")),
        result(1, 11.0, 1, "one"),
        of_window(result(2, 12.0, 1, "one")),
        bad(of_window(result(3, 3.0, 1, "one"))),
        of_window(result(4, 14.0, 1, "two")),
    ];
    // The second time is as after a crash.
    for _ in 0..2 {
        write(store, &all);
        assert_eq!(values(database, "result"), [11.0, 12.0, 14.0]);
    }
    write(store, &[of_window(result(3, 23.0, 2, "one"))]);
    assert_eq!(values(database, "result"), [11.0, 12.0, 14.0, 23.0]);
}

/// Call it after [`check_corrections`].
pub(crate) fn check_older_revisions(database: &impl Database, store: &mut dyn Store) {
    let held = || ["measurement", "result"].map(|event_type| values(database, event_type));
    let settled = held();
    let mut older =
        [reading(1, 11.0, 1), of_window(result(2, 2.0, 0, "one")), bad(of_window(result(3, 3.0, 1, "one")))];
    older.iter_mut().for_each(|event| event["receivedAt"] = json!(START + 60_000));
    write(store, &older);
    assert_eq!(held(), settled);
}
