//! Sinks, relays and the console, as programs, with real servers. Run it with `tests/run stores`.
#![allow(clippy::unwrap_used)]

mod alarms;
mod console;
mod corrections;
mod home_assistant;
mod influxdb;
mod installation;
mod mongodb;
mod mqtt;
mod opensearch;
mod opensearch_setups;
mod postgresql;
mod prometheus;
mod relay_model;
mod relays;
mod replay;
mod reports;
mod smtp;
mod webhook;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Brokers, Server, Site, column, eventually, reading};

const SINK: &str = "Sink/out";
const AVERAGE: &str = "WindowedAverage/a";
const PASSWORD: &str = "correct-horse";
/// The readings in [`check_a_database`]. Their values count up from 0.
const READINGS: usize = 3_000;

fn site(name: &str, resources: &[(&str, &str)]) -> Site {
    static BROKER: LazyLock<Brokers> = LazyLock::new(|| Brokers::start("stores-broker", 1));
    Site::new(&BROKER, name, resources)
}

/// A path in what `tests/run` has installed.
fn installed(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(".cache").join(path)
}

fn post(site: &Site, values: std::ops::Range<usize>) {
    let event = |nth: usize| reading(&format!("g{}", nth % 7), &format!("n{nth}"), nth as f64, None);
    site.post(&values.map(event).collect::<Vec<_>>());
}

#[track_caller]
fn wait_for_a_failure(sink: &Server) {
    let before = sink.metric("swale_store_failures_total");
    eventually("the Sink to fail", || (sink.metric("swale_store_failures_total") > before).then_some(()));
}

trait Database {
    /// The Sink's field that leads to it, in YAML.
    fn destination(&self) -> String;
    fn restart(&mut self, meanwhile: impl FnOnce());
    fn documents(&self) -> Vec<Value>;
    /// Makes it refuse for good either the value -1, or a reading that is ten days old. InfluxDB would take one of this week.
    fn forbid(&self);
}

/// Gives the site and its servers, with the database full.
fn check_a_database(
    name: &str,
    database: &mut impl Database,
    secret: &[(&str, &str)],
) -> (Site, BTreeMap<String, Server>) {
    let inputs = format!("inputs: [{{quantity: t}}, {{from: {AVERAGE}}}, {{deadLetters: true}}]");
    let sink = format!("{{{inputs}, {}}}", database.destination());
    let average =
        "{quantity: t, groupBy: Group, where: {groups: [past]}, window: {size: 1m, grace: 0s, lateness: 1h}}";
    let ingestion = "quantities: [{name: t, range: {max: 2998}}]";
    let site = site(
        name,
        &[("Ingestion/site", ingestion), (AVERAGE, average), (SINK, &sink), ("Sink/again", &sink)],
    );
    secret.iter().for_each(|(key, value)| _ = site.set_secret("store", key, value));
    let ids = ["Ingestion/site", "Splitter/site", AVERAGE, SINK];
    let mut servers: BTreeMap<_, _> = ids.iter().map(|id| (id.to_string(), site.engine(id))).collect();
    servers.insert("gateway".into(), site.gateway());
    servers.values().for_each(Server::wait_until_ready);
    let of_type = |database: &dyn Fn() -> Vec<Value>, sort: &str| -> Vec<Value> {
        database().into_iter().filter(|document| document["type"] == sort).collect()
    };

    // An outage, in which the Sink is killed too.
    post(&site, 0..1_000);
    eventually("a first document", || database.documents().pop());
    post(&site, 1_000..2_000);
    database.restart(|| {
        post(&site, 2_000..READINGS);
        wait_for_a_failure(&servers[SINK]);
        assert_eq!(["/healthz", "/readyz"].map(|route| servers[SINK].status(route)), [Some(200), Some(503)]);
        assert!(!servers.insert(SINK.into(), site.engine(SINK)).unwrap().log().contains(PASSWORD));
    });
    let documents = || database.documents();
    let mut seen = None;
    let mut stored = eventually("every reading", || {
        let all = documents();
        // Shown only if the test fails, to tell lost readings from a Sink that is stuck.
        if seen.replace(all.len()) != Some(all.len()) {
            eprintln!("{} of {READINGS} readings are stored", all.len());
        }
        (all.len() >= READINGS).then_some(all)
    });
    stored.sort_by_key(|document| document["value"].as_f64().map(|value| value as i64));
    for (nth, document) in stored.iter().enumerate() {
        let quality = if nth == READINGS - 1 { "OutOfRange" } else { "Good" };
        assert_eq!(json!([document["value"], document["quality"]]), json!([nth as f64, quality]));
    }

    // A result, and its correction.
    let start = (Timestamp::now().0 / 60_000 - 30) * 60_000;
    site.post(&[reading("past", "a", 10.0, Some(start)), reading("past", "a", 0.0, Some(start + 60_000))]);
    let first_window =
        || of_type(&documents, "result").into_iter().filter(|result| result["window"]["start"] == start);
    assert_eq!(eventually("the result", || first_window().next())["value"], 10.0);
    site.post(&[reading("past", "b", 20.0, Some(start))]);
    eventually("the correction", || first_window().find(|result| result["revision"] == 1));
    assert_eq!(first_window().map(|result| result["value"].clone()).collect::<Vec<_>>(), [15.0]);

    // A refusal, which holds nothing else up, and is itself stored as a dead letter.
    database.forbid();
    site.post(&[
        reading("g0", "refused", -1.0, Some(start - 10 * 86_400_000)),
        reading("g0", "after", 5.0, None),
    ]);
    let letters = site.wait_for(&site.topic("dead_letter_event"), 1);
    assert_eq!(json!([column(&letters, "reason"), column(&letters, "source")]), json!([["Refused"], [SINK]]));
    assert!(letters[0].event()["original"].as_str().unwrap().contains("refused"));
    eventually("the dead letter", || of_type(&documents, "deadLetter").pop());
    eventually("the next reading", || documents().into_iter().find(|document| document["nodeId"] == "after"));

    // A replay of everything, by another Sink.
    let again = site.engine("Sink/again");
    eventually("the replay", || {
        (again.metric("swale_events_in_total") >= READINGS as f64 + 9.0).then_some(())
    });
    assert_eq!((of_type(&documents, "measurement").len(), first_window().count()), (READINGS + 4, 1));
    (site, servers)
}
