//! Restores what a release had stored, and has this build carry on from there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};
use swale_tests::{Console, Process, free_port, program, scratch};

use super::dump::{Broker, Record, load};
use super::engines::{END, Engines, id, plan, topics};
use super::recorded::{read, recording, releases};
use super::recorder::record;

/// Each release's data.
static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    recording().inspect(|release| record(&release.join("data")));
    releases().iter().map(|release| release.join("data")).collect()
});

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn released_data_and_configurations_carry_on_as_an_unbroken_run() {
    for folder in FOLDERS.iter() {
        let configurations = load(&folder.join("configurations.jsonl"));
        let broker = restore("upgrade-stored", folder, &configurations);
        a_console_knows_the_resources_and_what_is_firing(&broker, folder, &configurations);
        carry_on(&broker, folder, || Engines::start("upgrade-stored", &broker, &configurations, |_| {}));
    }
}

/// As after `helm upgrade`, when the new operator has planned the same resources.
#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn released_data_carries_on_under_the_present_plan_as_an_unbroken_run() {
    for folder in FOLDERS.iter() {
        let configurations = plan(&read(&folder.join("site.yaml")));
        let broker = restore("upgrade-planned", folder, &configurations);
        carry_on(&broker, folder, || Engines::start("upgrade-planned", &broker, &configurations, |_| {}));
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn released_data_carries_on_in_a_pool_as_an_unbroken_run() {
    for folder in FOLDERS.iter() {
        let configurations = plan(&read(&folder.join("site.yaml")));
        let broker = restore("upgrade-pooled", folder, &configurations);
        carry_on(&broker, folder, || Engines::start_pool("upgrade-pooled", &broker, &configurations));
    }
}

fn restore(name: &str, folder: &Path, configurations: &[Value]) -> Broker {
    let broker = Broker::start(name, &topics(configurations));
    broker.append(&load(&folder.join("topics.jsonl")));
    broker.commit(&load(&folder.join("groups.jsonl")));
    broker
}

fn carry_on<'a>(broker: &Broker, folder: &Path, start: impl FnOnce() -> Engines<'a>) {
    // Before Ingestion starts, since it takes up the wall clock once it has read all there is.
    broker.append(&load(&folder.join("remaining-readings.jsonl")));
    let mut engines = start();
    engines.run_until(END);

    let found = streams(&[load(&folder.join("delivered.jsonl")), engines.results()].concat());
    let wanted = streams(&load(&folder.join("unbroken-results.jsonl")));
    let mut differences = Vec::new();
    for stream in wanted.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
        let [wanted, found] = [&wanted, &found].map(|all| all.get(stream).map_or(&[][..], Vec::as_slice));
        let same = wanted.iter().zip(found).take_while(|(wanted, found)| includes(found, wanted)).count();
        if same < wanted.len().max(found.len()) {
            let [wanted, found] = [wanted, found].map(|records| json!(records.get(same)));
            differences.push(format!("{stream}, record {same}:\n  wanted {wanted}\n  found  {found}"));
        }
    }
    assert!(differences.is_empty(), "{}:\n{}", folder.display(), differences.join("\n"));
}

fn event(record: &Record) -> Value {
    serde_json::from_str(record.value.as_ref().unwrap()).unwrap()
}

/// The records whose order is promised: those of one partition, from one resource, about one group.
fn streams(records: &[Record]) -> BTreeMap<String, Vec<Value>> {
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    for record @ Record { topic, partition, timestamp, key, .. } in records {
        let mut event = event(record);
        // These notices were added after release 56cba26, and tell of results that it didn't give either.
        if event["reason"] == "InputMissing" {
            continue;
        }
        // A message is for people, and may be reworded.
        event.as_object_mut().unwrap().remove("message");
        let stream = format!("{topic}/{partition} from {} about {}", event["source"], event["nodeGroupId"]);
        streams.entry(stream).or_default().push(json!({"timestamp": timestamp, "key": key, "event": event}));
    }
    streams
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

fn a_console_knows_the_resources_and_what_is_firing(
    broker: &Broker,
    folder: &Path,
    configurations: &[Value],
) {
    let (address, mut command) = (format!("127.0.0.1:{}", free_port()), program("swale"));
    command.args(["console", "--metrics-listen=127.0.0.1:0", "--console-listen", &address]);
    command.args(["--kafka-bootstrap-servers", &broker.address()]);
    let _process = Process::start(&mut command, scratch("upgrade-console").join("console.log"));
    let console = Console { url: format!("http://{address}"), token: String::new() };
    console.wait_until_caught_up();
    let ids = |all: &Value| -> BTreeSet<String> {
        all.as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap().into()).collect()
    };
    assert_eq!(ids(&console.get("pipeline")["resources"]), configurations.iter().map(id).collect());

    let records: Vec<Record> = load(&folder.join("topics.jsonl"));
    let alerts: Vec<_> = records.iter().filter(|record| record.topic == "alert_event").map(event).collect();
    let in_state =
        |state: &str| ids(&alerts.iter().filter(|alert| alert["state"] == state).cloned().collect());
    let firing = &in_state("Firing") - &in_state("Resolved");
    assert!(!firing.is_empty());
    assert_eq!(ids(&console.get("alerts")["firing"]), firing);
}
