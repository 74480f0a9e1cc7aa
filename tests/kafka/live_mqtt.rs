//! A live `swale run` as a client of Mosquitto.

use std::fs;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, Mosquitto, Process, Server, eventually, free_port, program, resource, scratch};

fn live(name: &str, broker: &Value) -> Process {
    let folder = scratch(name);
    let sink = json!({"inputs": [{"deadLetters": true}], "webhook": {"url": "http://127.0.0.1:1/"}});
    let site = [
        resource("Ingestion", "site", json!({"quantities": [{"name": "t"}]})),
        resource("Sink", "letters", sink),
    ];
    let settings =
        json!({"mqtt": {"broker": broker, "subscriptions": [{"topic": "farm/{node}", "format": "object"}]}});
    fs::write(folder.join("site.yaml"), format!("{}\n---\n{}", site[0], site[1])).unwrap();
    fs::write(folder.join("gateway.json"), settings.to_string()).unwrap();
    let mut command = program("swale");
    command.args(["run", "site.yaml", "--gateway-config=gateway.json", "--output=json", "--sinks"]);
    command.args(["listen", "console-listen", "metrics-listen"].map(|flag| format!("--{flag}=127.0.0.1:0")));
    Process::start(command.current_dir(&folder), folder.join("run.log"))
}

#[track_caller]
fn says(run: &Process, phrase: &str) {
    eventually(phrase, || run.log().contains(phrase).then_some(()));
}

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn the_gateways_dead_letters_are_shown_and_wait_for_a_sink() {
    let mosquitto = Mosquitto::start("live-letters-mosquitto");
    let mut run = live("live-letters", &mosquitto.broker());
    eventually("the dead letter", || {
        mosquitto.publish("farm/a", "-s", "offline");
        run.log().contains("Undecodable").then_some(())
    });
    // A webhook's store is tried only with an event in hand.
    says(&run, "Sink/letters: can't write to the store");
    run.signal("TERM");
    assert!(run.wait_for_exit().success());
}

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn a_broker_that_refuses_the_login_or_is_absent_is_mentioned() {
    let mosquitto = Mosquitto::start("live-login-mosquitto");
    let mut broker = mosquitto.broker();
    broker["username"] = json!("stranger");
    says(&live("live-login", &broker), "NotAuthorized");
    says(
        &live("live-absent", &json!({"url": format!("mqtt://127.0.0.1:{}", free_port())})),
        "Connection refused",
    );
}

/// A site with a data folder, whose heater follows `farm/{node}`. A value is live for two seconds.
fn heated_site(name: &str, mosquitto: &Mosquitto) -> DataSite {
    let heater = "{from: Threshold/frost, device: heater, onFiring: 'ON', onResolved: 'OFF', maxAge: 2s}";
    let mut site =
        DataSite::new(name, &[("Threshold/frost", "{quantity: t, below: 2}"), ("Actuator/heater", heater)]);
    let settings =
        json!({"mqtt": {"broker": mosquitto.broker(), "subscriptions": [{"topic": "farm/{node}"}]}});
    fs::write(site.folder.join("gateway.json"), settings.to_string()).unwrap();
    site.flags.push("--gateway-config=gateway.json".into());
    site
}

fn connected(site: &DataSite) -> Server {
    let server = site.start();
    eventually("the MQTT connection", || {
        (server.metric("swale_gateway_mqtt_connected") == 1.0).then_some(())
    });
    server
}

fn is_heated(site: &DataSite) -> bool {
    site.events("command_event").iter().any(|command| command["command"] == "ON")
}

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn messages_that_waited_through_a_stop_or_a_crash_are_all_kept_and_switch_nothing_on() {
    // Several times what the broker sends at once.
    const WAITING: usize = 1_300;
    for (signal, has_version_5) in [("TERM", true), ("KILL", true), ("KILL", false)] {
        let mut mosquitto = Mosquitto::start("waited-mosquitto");
        if !has_version_5 {
            mosquitto.hide_version_5(&[]);
        }
        let site = heated_site("waited", &mosquitto);
        let mut server = connected(&site);
        mosquitto.publish("farm/a", "-s", r#"{"t": 20}"#);
        let last_heard =
            site.wait_for("sensor_telemetry_measurement_event", 1)[0]["receivedAt"].as_i64().unwrap();
        server.signal(signal);
        server.wait_for_exit();
        let stopped = Timestamp::now();
        mosquitto.publish("farm/a", "-l", "{\"t\": -3}\n".repeat(WAITING));
        eventually("the messages to be old", || (Timestamp::now() - stopped > 5_000).then_some(()));

        let _server = connected(&site);
        let waited = site
            .wait_for("sensor_telemetry_event", 1 + WAITING)
            .into_iter()
            .filter(|event| event["measurements"][0]["value"] == -3.0);
        let times = Vec::from_iter(waited.map(|event| event["timestamp"].as_i64().expect("a date")));
        assert!(times.is_sorted_by(|one, next| one < next));
        assert!(
            last_heard < times[0] && times[0] <= stopped.0 + 2,
            "{signal}: {} of {last_heard} to {stopped}",
            times[0]
        );
        site.wait_for("alert_event", 1);
        assert!(!is_heated(&site));

        eventually("a live reading to count", || {
            mosquitto.publish("farm/a", "-s", r#"{"t": -4}"#);
            is_heated(&site).then_some(())
        });
    }
}

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn neither_a_bridges_cache_nor_a_retained_report_passes_for_news() {
    let mosquitto = Mosquitto::start("cache-mosquitto");
    mosquitto.publish("swale/reports/default/heater", "-s -r", "ON");
    let site = heated_site("cache", &mosquitto);
    let _server = connected(&site);
    let say = |seen: Timestamp| {
        mosquitto.publish("farm/a", "-s", json!({"t": -3, "last_seen": seen.to_string()}).to_string())
    };
    say(Timestamp::now() - 600_000);
    site.wait_for("alert_event", 1);
    assert!(!is_heated(&site));
    assert_eq!(site.events("command_report_event"), [Value::Null; 0]);
    eventually("a fresh value to count", || {
        say(Timestamp::now());
        is_heated(&site).then_some(())
    });
}
