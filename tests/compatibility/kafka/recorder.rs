//! Records this build's data: a site that is stopped in mid-window with alerts firing, and the same site run unbroken.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use swale_crds::{PlanSummary, ResourceSummary, Stage};
use swale_events::Timestamp;
use swale_tests::FakeClock;

use super::dump::{Broker, Record, save};
use super::engines::{END, Engines, plan, topics};
use super::readings::{HOUR, HOURS, LAST_HOUR, START, readings};
use super::recorded::{SITE, write};

const STOP: i64 = START + LAST_HOUR * HOUR + 60_000;

pub(super) fn record(folder: &Path) {
    let (configurations, readings) = (plan(SITE), telemetry());
    let topics = topics(&configurations);
    let (before, rest) = readings.split_at(readings.partition_point(|reading| reading.timestamp < STOP));
    write(&folder.join("site.yaml"), SITE);
    save(&folder.join("configurations.jsonl"), &configurations);
    save(&folder.join("remaining-readings.jsonl"), rest);
    {
        let broker = Broker::start("recording-stopped", &topics);
        broker.append(&[before, &[outline(&configurations)]].concat());
        let mut engines = Engines::start("recording-stopped", &broker, &configurations, clock_from(STOP));
        engines.run_until(STOP);
        let groups = engines.offsets();
        save(&folder.join("topics.jsonl"), &broker.dump(&topics, &groups));
        save(&folder.join("groups.jsonl"), &groups);
        save(&folder.join("delivered.jsonl"), &engines.delivered());
    }
    let broker = Broker::start("recording-unbroken", &topics);
    broker.append(&readings);
    let mut engines = Engines::start("recording-unbroken", &broker, &configurations, |_| {});
    engines.run_until(END);
    save(&folder.join("unbroken-results.jsonl"), &engines.results());
}

/// In silence Ingestion follows the wall clock, which would close every window. So an engine's is set back to `time`.
fn clock_from(time: i64) -> impl Fn(&mut Command) {
    let clock = FakeClock::new("recording");
    clock.set_ahead(time / 1_000 - Timestamp::now().0 / 1_000);
    move |command| clock.give_to(command)
}

/// As the operator publishes it.
fn outline(configurations: &[Value]) -> Record {
    let parts =
        configurations.iter().map(|json| ResourceSummary::of(&Stage::from_json(&json.to_string()).unwrap()));
    let (key, value) = (Some("outline".into()), Some(json!(PlanSummary::new(parts)).to_string()));
    Record { topic: "swale_plan".into(), timestamp: START, key, value, ..Record::default() }
}

/// As the gateway writes them.
fn telemetry() -> Vec<Record> {
    let mut records = Vec::new();
    for hour in 0..HOURS {
        let timestamp = START + hour * HOUR + 200;
        for mut event in readings(hour) {
            event["receivedAt"] = json!(timestamp);
            records.push(Record {
                topic: "sensor_telemetry_event".into(),
                partition: (event["nodeGroupId"] == "south").into(),
                timestamp,
                key: event["nodeGroupId"].as_str().map(String::from),
                value: Some(event.to_string()),
                ..Record::default()
            });
        }
    }
    records
}
