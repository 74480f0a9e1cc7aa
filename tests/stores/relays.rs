//! The recipes of docs/guides/relays.md, through a real Mosquitto, and the limits of docs/reference/kinds/actuator.md.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use swale_tests::{DataSite, Mosquitto, Server, eventually, reading};

use crate::installation::Installation;
use crate::relay_model::{Firmware, Relay};

const FIRMWARES: [Firmware; 5] =
    [Firmware::Tasmota, Firmware::Shelly, Firmware::Zigbee2Mqtt, Firmware::EspHome, Firmware::Tuya];
const FROST: (&str, &str) = ("Threshold/frost", "{quantity: t, below: 2}");
const PLAIN: &str = "mqtt: {topic: heater/set, stateTopic: heater/state}";
/// The docs allow a second for the rounding of a relay's timer. The rest is for the message's way on a busy machine.
const MARGIN: Duration = Duration::from_secs(2);

/// The `mqtt` field for it.
fn recipe(firmware: Firmware) -> String {
    // The page's first block is a whole manifest.
    let mut recipes = include_str!("../../docs/guides/relays.md").split("```yaml\n").skip(2);
    let recipe: Value =
        serde_yaml::from_str(recipes.nth(firmware as usize).unwrap().split("```").next().unwrap()).unwrap();
    format!("mqtt: {}", recipe["mqtt"])
}

fn actuator(fields: &str) -> String {
    format!("{{from: Threshold/frost, device: heater, onFiring: 'ON', onResolved: 'OFF', {fields}}}")
}

fn heater(name: &str, is_on_kafka: bool, fields: &str) -> Installation {
    Installation::new(name, is_on_kafka, &[FROST, ("Actuator/heater", &actuator(fields))])
}

fn start(site: &DataSite, mosquitto: &Mosquitto) -> Server {
    site.start_with(|command| {
        command.arg(format!("--mqtt-broker={}", mosquitto.broker()));
    })
}

#[track_caller]
fn wait_for_report(site: &Installation, state: &str) -> Value {
    site.console.get_when("actuators", |answer| answer["devices"][0]["report"]["state"] == state)
}

fn measure(site: &Installation, value: f64) {
    site.post(&[reading("house", "a", value, None)]);
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn each_recipe_switches_its_relay_for_a_rule_and_for_a_person_and_is_confirmed() {
    for firmware in FIRMWARES {
        let mosquitto = Mosquitto::start("recipes-mosquitto");
        let relay = Relay::start(firmware, &mosquitto);
        let mut site = heater("recipes", false, &format!("ttl: 20s, {}", recipe(firmware)));
        site.start(Some(&mosquitto));
        let is_confirmed = |is_on: bool| {
            relay.wait_until(is_on, || {});
            assert_eq!(relay.timer().is_some(), is_on, "{firmware:?}");
            assert!(relay.timer() <= Some(Duration::from_secs(20)), "{firmware:?}");
            wait_for_report(&site, if is_on { "ON" } else { "OFF" })
        };
        // A command that changes nothing is confirmed too.
        eventually("the relay to have subscribed", || {
            site.swale("override house heater off --for 1s");
            relay.has_had_a_command().then_some(())
        });
        is_confirmed(false);
        measure(&site, -3.0);
        is_confirmed(true);
        site.swale("override house heater Off --for 4s");
        assert!(is_confirmed(false).to_string().contains(r#""by":"night""#));
        is_confirmed(true);
        measure(&site, 9.0);
        is_confirmed(false);
        site.swale("override house heater on --for 24h");
        is_confirmed(true);
    }
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn each_recipe_takes_commands_in_lower_case_and_ends_off_without_swale() {
    for firmware in FIRMWARES {
        let mosquitto = Mosquitto::start("alone-mosquitto");
        let relay = Relay::start(firmware, &mosquitto);
        let actuator = format!(
            "{{from: Threshold/frost, device: heater, onFiring: 'on', onResolved: 'off', ttl: 4s, {}}}",
            recipe(firmware)
        );
        let site = DataSite::new("relay-alone", &[FROST, ("Actuator/heater", &actuator)]);
        let server = start(&site, &mosquitto);
        relay.wait_until(true, || site.gateway.post(&[reading("house", "a", -3.0, None)]));
        drop(server);
        relay.wait_until(false, || {});
    }
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn a_retained_state_is_no_report_and_a_large_one_is_read() {
    let mosquitto = Mosquitto::start("retained-mosquitto");
    mosquitto.publish("heater/state", "-s -r", "ON");
    let site = DataSite::new(
        "relay-retained",
        &[FROST, ("Actuator/heater", &actuator(&format!("confirmWithin: 2s, {PLAIN}")))],
    );
    let _server = start(&site, &mosquitto);
    site.gateway.post(&[reading("house", "a", -3.0, None)]);
    let is_unconfirmed = |alerts: &Value| alerts["firing"].to_string().contains(r#""check":"Unconfirmed""#);
    site.console.get_when("alerts", is_unconfirmed);
    assert_eq!(site.events("command_report_event"), [Value::Null; 0]);

    mosquitto.publish(
        "heater/state",
        "-s -r",
        json!({"state": "ON", "log": "x".repeat(100_000)}).to_string(),
    );
    site.console.get_when("alerts", |alerts| !is_unconfirmed(alerts));
}

fn an_override_takes_only_its_actuators_words_and_is_told_again(is_on_kafka: bool) {
    let mosquitto = Mosquitto::start(&format!("words-mosquitto-{is_on_kafka}"));
    let relay = Relay::start(Firmware::Tasmota, &mosquitto);
    // No renewal comes within the test's time.
    let mut site = heater("words", is_on_kafka, &format!("ttl: 24h, {}", recipe(Firmware::Tasmota)));
    site.start(Some(&mosquitto));
    let (status, _, refusal) =
        site.console.ask("PUT", "actuators/house/heater/override", r#"{"command": "1"}"#).unwrap();
    assert_eq!(
        (status, refusal),
        (400, json!({"message": "Actuator/heater doesn't send `1`; use `ON` or `OFF`"}))
    );
    assert!(site.swale("override house heatr on").contains("no Actuator drives the heatr of house"));

    assert!(site.swale("override house heater on --for 24h").contains("is told ON"));
    relay.wait_until(true, || {});
    assert_eq!(relay.timer(), Some(Duration::from_secs(6_553)));
    for _ in 0..2 {
        wait_for_report(&site, "ON");
        relay.switch_by_itself(false, &mosquitto);
        relay.wait_until(true, || {});
    }
    site.swale("override house heater whatever --for 0s");
    relay.wait_until(false, || {});
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn on_one_machine_an_override_takes_only_its_actuators_words_and_is_told_again() {
    an_override_takes_only_its_actuators_words_and_is_told_again(false);
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn on_kafka_an_override_takes_only_its_actuators_words_and_is_told_again() {
    an_override_takes_only_its_actuators_words_and_is_told_again(true);
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn a_relay_that_two_groups_share_stays_on_until_neither_calls_for_it() {
    let mosquitto = Mosquitto::start("shared-mosquitto");
    let relay = Relay::start(Firmware::Plain, &mosquitto);
    let site = DataSite::new("relay-shared", &[FROST, ("Actuator/heater", &actuator(PLAIN))]);
    let _server = start(&site, &mosquitto);
    let reports = |states: [&str; 2]| {
        site.console.get_when("actuators", |all| {
            [0, 1].map(|nth| all["devices"][nth]["report"]["state"].clone()) == states
        })
    };
    relay.wait_until(true, || {
        site.gateway.post(&[reading("north", "a", -3.0, None), reading("south", "a", -3.0, None)])
    });
    reports(["ON", "ON"]);
    site.gateway.post(&[reading("north", "a", 9.0, None)]);
    reports(["OFF", "ON"]);
    relay.wait_until(true, || panic!("one group has switched the other's heater off"));
    site.gateway.post(&[reading("south", "a", 9.0, None)]);
    relay.wait_until(false, || {});

    let (status, _, answer) =
        site.console.ask("PUT", "actuators/nroth/heater/override", r#"{"command": "on"}"#).unwrap();
    assert_eq!(status, 400);
    assert!(answer.to_string().contains("such as `north`"), "{answer}");
}

#[test]
#[ignore = "needs the built programs: tests/run stores"]
fn an_override_without_a_length_switches_on_for_no_longer_than_max_on() {
    let site = DataSite::new("override-max-on", &[FROST, ("Actuator/heater", &actuator("maxOn: 4m"))]);
    let _server = site.start();
    site.console.wait_until_caught_up();
    for (request, minutes) in [
        (json!({"command": "on"}), 4),
        (json!({"command": "off"}), 60),
        (json!({"command": "on", "for": "2h"}), 120),
    ] {
        let (_, _, sent) =
            site.console.ask("PUT", "actuators/house/heater/override", &request.to_string()).unwrap();
        let length = sent["expiresAt"].as_i64().unwrap() - sent["timestamp"].as_i64().unwrap();
        assert_eq!(length, minutes * 60_000, "{request}");
    }
}

fn a_relay_is_off_in_time_whichever_part_dies(is_on_kafka: bool) {
    let (after, ttl) = (Duration::from_secs(12), Duration::from_secs(6));
    let mut mosquitto = Mosquitto::start(&format!("deaths-mosquitto-{is_on_kafka}"));
    let relay = Relay::start(Firmware::Tasmota, &mosquitto);
    let limits = "onSilence: {after: 12s, command: 'OFF'}, ttl: 6s";
    let mut site = heater("deaths", is_on_kafka, &format!("{limits}, {}", recipe(Firmware::Tasmota)));
    site.start(Some(&mosquitto));
    let is_off_within = |limit: Duration, meanwhile: &dyn Fn()| {
        let died = Instant::now();
        let taken = relay.wait_until(false, meanwhile).duration_since(died);
        println!("off after {taken:?} of {limit:?}");
        assert!(Duration::ZERO < taken && taken <= limit + MARGIN, "{taken:?}");
    };

    relay.wait_until(true, || measure(&site, -3.0));
    is_off_within(after, &|| {});
    site.console.get_when("alerts", |alerts| alerts["firing"].to_string().contains(r#""check":"Silence""#));

    relay.wait_until(true, || measure(&site, -3.0));
    site.kill();
    is_off_within(ttl, &|| {});

    site.start(Some(&mosquitto));
    relay.wait_until(true, || measure(&site, -3.0));
    mosquitto.restart(|| is_off_within(ttl, &|| measure(&site, -3.0)));
    relay.wait_until(true, || measure(&site, -3.0));
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn on_one_machine_a_relay_is_off_in_time_whichever_part_dies() {
    a_relay_is_off_in_time_whichever_part_dies(false);
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn on_kafka_a_relay_is_off_in_time_whichever_part_dies() {
    a_relay_is_off_in_time_whichever_part_dies(true);
}

#[test]
#[ignore = "needs Kafka: tests/run stores"]
fn a_relay_without_a_timer_gets_the_safe_command_when_its_actuator_dies() {
    let mosquitto = Mosquitto::start("lapse-mosquitto");
    let relay = Relay::start(Firmware::Plain, &mosquitto);
    let mut site = heater("lapse", true, &format!("ttl: 6s, {PLAIN}"));
    site.start(Some(&mosquitto));
    relay.wait_until(true, || measure(&site, -3.0));
    site.servers.remove("Actuator/heater");
    relay.wait_until(false, || measure(&site, -3.0));
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn a_relay_that_an_edit_leaves_behind_gets_the_safe_command() {
    let mut mosquitto = Mosquitto::start("edits-mosquitto");
    let (relay, site) = (Relay::start(Firmware::Plain, &mosquitto), DataSite::new("relay-edits", &[]));
    let edit = |mqtt: &str| site.write_manifests(&[FROST, ("Actuator/heater", &actuator(mqtt))]);
    let switch_on = || {
        edit(PLAIN);
        relay.wait_until(true, || site.gateway.post(&[reading("house", "a", -3.0, None)]));
    };
    edit(PLAIN);
    let server = start(&site, &mosquitto);
    for other in ["mqtt: {topic: elsewhere}", ""] {
        switch_on();
        edit(other);
        relay.wait_until(false, || {});
    }

    switch_on();
    mosquitto.restart(|| {
        site.write_manifests(&[FROST]);
        site.console
            .get_when("pipeline", |pipeline| !pipeline["resources"].to_string().contains("Actuator/heater"));
    });
    relay.wait_until(false, || {});

    switch_on();
    eventually("the gateway to have saved its relays", || {
        site.events("swale_gateway_state").pop().filter(|state| state["value"]["Actuator/heater"].is_object())
    });
    drop(server);
    site.write_manifests(&[FROST]);
    let _server = start(&site, &mosquitto);
    relay.wait_until(false, || {});
}
