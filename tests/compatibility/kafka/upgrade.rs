//! Restores what a release had stored, and has this build carry on from there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};
use swale_tests::{Console, Process, free_port, program, scratch};

use super::changes::Changes;
use super::dump::{Broker, Record, load};
use super::engines::{END, Engines, id, plan, topics};
use super::recorded::{read, recording, releases};
use super::recorder::record;
use super::results::{Written, differences};

/// Each release's data.
static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    recording().inspect(|release| record(&release.join("data")));
    releases().iter().map(|release| release.join("data")).collect()
});

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn released_data_and_configurations_carry_on_as_an_unbroken_run() {
    let mut changes = Changes::of("kafka");
    for folder in FOLDERS.iter() {
        let configurations = load(&folder.join("configurations.jsonl"));
        let broker = restore("upgrade-stored", folder, &configurations);
        a_console_knows_the_resources_and_what_is_firing(&broker, folder, &configurations);
        let differences =
            carry_on(&broker, folder, || Engines::start("upgrade-stored", &broker, &configurations, |_| {}));
        changes.assert_excuse(folder.parent().unwrap(), &differences);
    }
}

/// As after `helm upgrade`, when the new operator has planned the same resources.
#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn released_data_carries_on_under_the_present_plan_as_an_unbroken_run() {
    let mut changes = Changes::of("kafka");
    for folder in FOLDERS.iter() {
        let configurations = plan(&read(&folder.join("site.yaml")));
        let broker = restore("upgrade-planned", folder, &configurations);
        let differences =
            carry_on(&broker, folder, || Engines::start("upgrade-planned", &broker, &configurations, |_| {}));
        changes.assert_excuse(folder.parent().unwrap(), &differences);
    }
    changes.assert_all_used();
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn released_data_carries_on_in_a_pool_as_an_unbroken_run() {
    let mut changes = Changes::of("kafka");
    for folder in FOLDERS.iter() {
        let configurations = plan(&read(&folder.join("site.yaml")));
        let broker = restore("upgrade-pooled", folder, &configurations);
        let differences =
            carry_on(&broker, folder, || Engines::start_pool("upgrade-pooled", &broker, &configurations));
        changes.assert_excuse(folder.parent().unwrap(), &differences);
    }
}

fn restore(name: &str, folder: &Path, configurations: &[Value]) -> Broker {
    // The new operator makes those that the release lacked.
    let mut topics = topics(configurations);
    topics.extend(swale_crds::standing_topics("").iter().map(ToString::to_string));
    topics.insert(swale_events::topics::IN_FORCE.into());
    let broker = Broker::start(name, &topics);
    broker.append(&load(&folder.join("topics.jsonl")));
    broker.commit(&load(&folder.join("groups.jsonl")));
    broker
}

/// Gives the differences from the release's unbroken run.
fn carry_on<'a>(broker: &Broker, folder: &Path, start: impl FnOnce() -> Engines<'a>) -> Vec<String> {
    // Before Ingestion starts, since it takes up the wall clock once it has read all there is.
    broker.append(&load(&folder.join("remaining-readings.jsonl")));
    let mut engines = start();
    engines.run_until(END);

    let found = [load(&folder.join("delivered.jsonl")), engines.results()].concat();
    differences(&written(&load(&folder.join("unbroken-results.jsonl"))), &written(&found))
}

fn event(record: &Record) -> Value {
    serde_json::from_str(record.value.as_ref().unwrap()).unwrap()
}

/// What Kafka has beside each event is compared too, as if it were more fields.
fn written(records: &[Record]) -> Vec<Written> {
    let one = |record: &Record| {
        let mut event = event(record);
        event["(partition)"] = json!(record.partition);
        event["(key)"] = json!(record.key);
        event["(timestamp)"] = json!(record.timestamp);
        Written { topic: record.topic.clone(), event }
    };
    records.iter().map(one).collect()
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
