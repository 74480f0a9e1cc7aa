//! The procedure in docs/guides/kafka.md for a site that has outgrown its partitions.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use swale_tests::{Site, reading};

use crate::BROKER;

const RULE: &str = "Threshold/hot";
const GROUPS: usize = 40;
const RESOURCES: [(&str, &str); 3] = [
    ("Ingestion/site", "{quantities: [{name: t}], runtime: {startFrom: Earliest}}"),
    ("Splitter/site", "{quantities: [t], runtime: {startFrom: Earliest}}"),
    (RULE, "{quantity: t, above: 25, hysteresis: 10, runtime: {startFrom: Earliest}}"),
];

fn post(site: &Site, sequence: u32, value: f64) {
    let event = |group| {
        let mut event = reading(&format!("house {group}"), "a", value, None);
        (event["bootId"], event["sequence"]) = (json!("first"), json!(sequence));
        event
    };
    site.post(&Vec::from_iter((0..GROUPS).map(event)));
}

fn alerts(site: &Site, count: usize, state: &str) -> Vec<Value> {
    let mut alerts: Vec<_> =
        site.wait_for(site.output(RULE), count).iter().map(|record| record.event()).collect();
    alerts.retain(|alert| alert["state"] == state);
    alerts.sort_by_key(|alert| alert["nodeGroupId"].to_string());
    alerts
}

#[test]
#[ignore = "needs Kafka and kcat: tests/run kafka"]
fn state_is_rebuilt_on_twice_the_partitions_from_a_copy_of_the_telemetry() {
    let old = Site::new(&BROKER, "four", &RESOURCES);
    let servers = old.start();
    post(&old, 1, 30.0);
    post(&old, 2, 35.0);
    let firing = alerts(&old, GROUPS, "Firing");
    drop(servers);

    let new = Site::with_partitions(&BROKER, "eight", &RESOURCES, 8);
    let docs = include_str!("../../docs/guides/kafka.md");
    let copy =
        docs.lines().skip_while(|line| !line.starts_with("for topic in")).take_while(|line| *line != "```");
    let mut shell = Command::new("bash");
    shell.args(["-ec", &Vec::from_iter(copy).join("\n")]);
    shell.envs([("BROKERS", &*BROKER.servers()), ("OLD", "four."), ("NEW", "eight.")]);
    assert!(shell.status().unwrap().success());
    let _servers = new.start();
    // A repeat, a value within the hysteresis, and one below it.
    post(&new, 2, 35.0);
    post(&new, 3, 20.0);
    post(&new, 4, 10.0);

    new.wait_until_complete(RULE, Timestamp::now());
    assert_eq!(alerts(&new, 2 * GROUPS, "Firing"), firing);
    let resolved = alerts(&new, 2 * GROUPS, "Resolved");
    assert_eq!(resolved.len(), GROUPS);
    assert!(resolved.iter().all(|alert| alert["value"] == 10.0 && alert["peak"] == 35.0), "{resolved:?}");
    let measurements = new.read(&new.topic(topics::MEASUREMENTS));
    assert_eq!(measurements.len(), 4 * GROUPS);
    assert_eq!(BTreeSet::from_iter(measurements.iter().map(|record| record.partition)).len(), 8);
}
