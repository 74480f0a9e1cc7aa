//! Which corrections a Sink passes on.

use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::Timestamp;

use crate::harness::{self, Harness, T0, column, measurement};

const MQTT: &str = "mqtt: {topic: out}";
const DAY: i64 = 86_400_000;

fn stage(size: &str, spec: &str) -> Stage {
    let stages = harness::pipeline(&[
        ("WindowedAverage/a", &format!("{{quantity: t, window: {{size: {size}}}}}")),
        ("Sink/a", &format!("{{inputs: [{{quantity: t}}, {{from: WindowedAverage/a}}], {spec}}}")),
    ]);
    stages.into_iter().find(|stage| stage.outlet().is_some()).unwrap()
}

/// It is received at `T0`, and is `age` milliseconds older.
fn result(value: f64, age: i64, revision: u32, lateness: Option<&str>) -> Value {
    let mut result = measurement("h", "a", value, -age, 0);
    (result["source"], result["revision"]) = (json!("WindowedAverage/a"), json!(revision));
    result["parameters"] = json!({"window": {"grace": "5s"}});
    lateness.into_iter().for_each(|lateness| result["parameters"]["window"]["lateness"] = json!(lateness));
    result
}

/// The values of those of the `events` that it sends.
fn sent(sink: &mut Harness, events: &[Value]) -> Value {
    for event in events {
        let is_its_topic = |topic: &str| topic.starts_with("windowed") == event["source"].is_string();
        let topic = sink.stage.input_topics().into_iter().find(|topic| is_its_topic(topic)).unwrap().clone();
        sink.deliver(&topic, event);
    }
    column(&sink.take(), "value")
}

#[test]
fn a_receiver_of_messages_gets_only_the_corrections_that_were_asked_for_and_a_database_all() {
    let mut events = [
        result(0.0, 0, 0, None),
        result(1.0, 60_000, 1, Some("1h")),
        result(2.0, 300 * DAY, 1, None),
        result(3.0, 60_000, 1, Some("0s")),
        result(4.0, 60_000, 2, Some("1h")),
        measurement("h", "a", 5.0, -DAY, 0),
    ];
    events[4]["quality"] = json!("Bad");
    events[5]["revision"] = json!(1);
    let of = |spec: &str| sent(&mut Harness::of_all_inputs(&stage("1m", spec)), &events);
    for spec in
        [MQTT, "webhook: {url: 'http://hook'}", "email: {to: [a@example.org], serverFrom: {name: smtp}}"]
    {
        assert_eq!(of(spec), json!([0.0, 1.0]), "{spec}");
    }
    assert_eq!(of(&format!("corrections: false, {MQTT}")), json!([0.0]));
    for spec in [&format!("corrections: true, {MQTT}"), "mongodb: {uriFrom: {name: db, key: uri}}"] {
        assert_eq!(of(spec), json!([0.0, 1.0, 2.0, 3.0, 4.0, 5.0]), "{spec}");
    }
}

#[test]
fn the_history_of_an_edited_window_with_a_lateness_is_not_sent_as_messages() {
    let mut sink = Harness::of_all_inputs(&stage("1m", MQTT));
    let mut edited = stage("2m", MQTT);
    edited.start_time = Some(Timestamp(T0));
    sink.edit(&edited);
    assert_eq!(
        sent(&mut sink, &[result(1.0, DAY, 1, Some("1h")), result(2.0, 60_000, 1, Some("1h"))]),
        json!([2.0])
    );
}
