use std::collections::BTreeSet;
use std::thread;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Brokers, Mosquitto, Site, column, eventually, reading};

use crate::site;

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn messages_are_read_by_their_topics_pattern_and_the_unreadable_are_dead_letters() {
    let (site, mosquitto) = (site("mqtt", &[]), Mosquitto::start("mqtt-mosquitto"));
    mosquitto.publish("zigbee2mqtt/old", "-s -r", r#"{"t": 0}"#);
    let subscriptions = json!([
        {"topic": "farm/{group}/{node}/#"},
        {"topic": "zigbee2mqtt/{node}", "format": "object", "group": "barn"},
        {"topic": "{node}/sensor/{name}/state", "format": "number"},
    ]);
    let settings =
        json!({"groups": [{"nodes": ["shed-*"], "group": "yard"}], "mqtt": {"subscriptions": subscriptions}});
    let _gateway = site.mqtt_gateway(&mosquitto, "one", settings);
    mosquitto.publish("farm/north/shed-1/a/b", "-s", "t,1,GOOD");
    mosquitto.publish("zigbee2mqtt/shed-2", "-s -r", r#"{"t": 2}"#);
    mosquitto.publish("zigbee2mqtt/loft", "-s", r#"{"t": 3}"#);
    mosquitto.publish("esp/sensor/t/state", "-s", "4");
    // Two patterns match it.
    mosquitto.publish("farm/sensor/x/state", "-s", "t value=5");
    mosquitto.publish("zigbee2mqtt/loft", "-s", vec![b' '; 1_100_000]);
    mosquitto.publish("zigbee2mqtt/loft", "-s", "offline");
    mosquitto.publish("farm/north/a", "-s", "x\n".repeat(70_000));

    let letters = site.wait_for(&site.topic("dead_letter_event"), 3);
    assert_eq!(column(&letters, "reason"), json!(["TooLarge", "Undecodable", "TooLarge"]));
    assert_eq!(letters[1].event()["original"], "offline");
    assert!(letters[1].text.contains("zigbee2mqtt/loft: not valid JSON"), "{}", letters[1].text);
    let row = |event: Value| {
        format!("{} {} {}", event["measurements"][0]["value"], event["nodeGroupId"], event["nodeId"])
    };
    let mut rows: Vec<_> = site
        .wait_for(&site.topic("sensor_telemetry_event"), 5)
        .iter()
        .map(|one| row(one.event()).replace('"', ""))
        .collect();
    rows.sort();
    assert_eq!(
        rows,
        ["1.0 north shed-1", "2.0 yard shed-2", "3.0 barn loft", "4.0 null esp", "5.0 sensor x"]
    );
}

/// Other gateways have acknowledged on receipt, or come back under a new client ID, and lost what was under way.
#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn no_message_of_a_flood_is_lost_when_gateways_are_killed_and_kafka_stops() {
    const ROUND: usize = 2_000;
    let (mut brokers, mosquitto) = (Brokers::start("flood-broker", 1), Mosquitto::start("flood-mosquitto"));
    let site = Site::new(&brokers, "flood", &[]);
    let start = |id| {
        site.mqtt_gateway(
            &mosquitto,
            id,
            json!({"mqtt": {"share": "all", "subscriptions": [{"topic": "{node}/{name}"}]}}),
        )
    };
    let mut sent = 0;
    let mut flood = |meanwhile: &mut dyn FnMut()| {
        let lines: String = (sent..sent + ROUND).map(|value| format!("{value}\n")).collect();
        sent += ROUND;
        thread::scope(|scope| {
            scope.spawn(|| mosquitto.publish("a/t", "-l", lines));
            meanwhile();
        });
    };
    let count = |gateway: &swale_tests::Server, outcome| {
        gateway.metric(&format!("swale_gateway_events_total{{outcome=\"{outcome}\""))
    };
    let (mut one, other) = (start("one"), start("other"));
    for _ in 0..3 {
        let before = count(&one, "accepted");
        flood(&mut || {
            eventually("the flood", || (count(&one, "accepted") > before).then_some(()));
            one.signal("KILL");
        });
        one = start("one");
    }
    brokers.kill(0);
    // It dies holding messages that Kafka never had.
    flood(&mut || eventually("a refusal", || (count(&one, "unavailable") > 0.0).then_some(())));
    drop(one);
    brokers.revive(0);
    let _one = start("one");

    let mut telemetry = site.reader(&site.topic("sensor_telemetry_event"));
    let value = |event: &Value| event["measurements"][0]["value"].as_f64().unwrap() as usize;
    eventually("every message", || {
        (telemetry.events().iter().map(value).collect::<BTreeSet<_>>().len() == sent).then_some(())
    });
    assert!(count(&other, "accepted") > 0.0);
    println!("{} of {sent} messages came twice", telemetry.records().len() - sent);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_broker_of_version_3_1_1_keeps_messages_for_a_gateway_that_is_away_and_repeats_none() {
    // The protocol asks for the first answer, and some brokers give the second.
    for (name, refusal) in [("old-refusing", &[0x20, 2, 0, 1][..]), ("old-silent", &[])] {
        let (site, mut mosquitto) = (site(name, &[]), Mosquitto::start(&format!("{name}-mosquitto")));
        mosquitto.hide_version_5(refusal);
        let start = || {
            site.mqtt_gateway(&mosquitto, "one", json!({"mqtt": {"subscriptions": [{"topic": "{node}/up"}]}}))
        };
        let topic = site.topic("sensor_telemetry_event");
        mosquitto.publish("retained/up", "-s -r", "t,1,GOOD");
        let mut gateway = start();
        mosquitto.publish("a/up", "-s", "t,1,GOOD");
        site.wait_for(&topic, 1);
        gateway.signal("TERM");
        assert!(gateway.wait_for_exit().success() && gateway.log().contains("3.1.1"));
        mosquitto.publish("b/up", "-s", "t,2,GOOD");
        let _gateway = start();
        assert_eq!(column(&site.wait_for(&topic, 2), "nodeId"), json!(["a", "b"]));
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn no_message_is_dated_after_the_outage_of_the_gateway_or_of_kafka_that_it_waited_through() {
    // More than the broker sends at once.
    const WAITING: usize = 700;
    let (mut brokers, mosquitto) =
        (Brokers::start("outage-dates-broker", 1), Mosquitto::start("outage-dates-mosquitto"));
    let site = Site::new(&brokers, "outage-dates", &[]);
    let start = || {
        site.mqtt_gateway(&mosquitto, "one", json!({"mqtt": {"subscriptions": [{"topic": "{node}/{name}"}]}}))
    };
    let lines = String::from_iter((0..WAITING).map(|value| format!("{value}\n")));
    let mut telemetry = site.reader(&site.topic("sensor_telemetry_event"));
    let mut latest_time_of = |node: &str| {
        let events = eventually("every message", || {
            let events =
                Vec::from_iter(telemetry.events().into_iter().filter(|event| event["nodeId"] == node));
            let values =
                BTreeSet::from_iter(events.iter().map(|event| event["measurements"][0]["value"].to_string()));
            (values.len() == WAITING).then_some(events)
        });
        events
            .iter()
            .flat_map(|event| event["timestamp"].as_i64().or(event["receivedAt"].as_i64()))
            .max()
            .unwrap()
    };

    start().stop();
    let stopped = Timestamp::now();
    mosquitto.publish("a/t", "-l", &lines);
    eventually("the messages to be old", || (Timestamp::now() - stopped > 3_000).then_some(()));
    // Another gateway's readings say nothing of when this one was connected.
    let other = site.gateway();
    other.wait_until_ready();
    site.post(&[reading("g", "http", 1.0, None)]);
    let gateway = start();
    assert!(latest_time_of("a") <= stopped.0 + WAITING as i64);

    brokers.kill(0);
    mosquitto.publish("b/t", "-l", &lines);
    let refused = "swale_gateway_events_total{outcome=\"unavailable\"";
    eventually("a refusal", || (gateway.metric(refused) > 0.0).then_some(()));
    let still_away = Timestamp::now();
    brokers.revive(0);
    assert!(latest_time_of("b") < still_away.0);
}
