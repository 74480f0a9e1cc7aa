//! The recipes of docs/relays.md, through a real Mosquitto, and the limits of docs/kinds/actuator.md.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use swale_tests::{DataSite, Mosquitto, reading};

use crate::installation::Installation;
use crate::relay_model::{Firmware, Relay};

const FIRMWARES: [Firmware; 4] =
    [Firmware::Tasmota, Firmware::Shelly, Firmware::Zigbee2Mqtt, Firmware::EspHome];
/// The docs allow a second for the rounding of a relay's timer. The rest is for the message's way on a busy machine.
const MARGIN: Duration = Duration::from_secs(2);

fn heater(name: &str, is_on_kafka: bool, firmware: Firmware, limits: &str) -> Installation {
    let mut recipes = include_str!("../../docs/relays.md").split("```yaml\n").skip(1);
    let recipe: Value =
        serde_yaml::from_str(recipes.nth(firmware as usize).unwrap().split("```").next().unwrap()).unwrap();
    let actuator = format!(
        "{{from: Threshold/frost, device: heater, onFiring: 'ON', onResolved: 'OFF', {limits}, mqtt: {}}}",
        recipe["mqtt"]
    );
    Installation::new(
        name,
        is_on_kafka,
        &[("Threshold/frost", "{quantity: t, below: 2}"), ("Actuator/heater", &actuator)],
    )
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
        let mut site =
            heater("recipes", false, firmware, "onSilence: {after: 10m, command: 'OFF'}, ttl: 20s");
        site.start(Some(&mosquitto));
        let is_confirmed = |is_on: bool| {
            relay.wait_until(is_on, || {});
            assert_eq!(relay.has_timer(), is_on && firmware != Firmware::EspHome, "{firmware:?}");
            let state = if is_on { "ON" } else { "OFF" };
            site.console.get_when("actuators", |answer| answer["devices"][0]["report"]["state"] == state)
        };
        measure(&site, -3.0);
        is_confirmed(true);
        let order = json!({"command": "OFF", "for": "4s"}).to_string();
        assert_eq!(site.console.ask("PUT", "actuators/house/heater/override", &order).unwrap().0, 200);
        assert!(is_confirmed(false).to_string().contains(r#""by":"night""#));
        is_confirmed(true);
        measure(&site, 9.0);
        is_confirmed(false);
    }
}

fn a_relay_is_off_in_time_whichever_part_dies(is_on_kafka: bool) {
    let (after, ttl) = (Duration::from_secs(12), Duration::from_secs(6));
    let mut mosquitto = Mosquitto::start(&format!("deaths-mosquitto-{is_on_kafka}"));
    let relay = Relay::start(Firmware::Tasmota, &mosquitto);
    let mut site =
        heater("deaths", is_on_kafka, Firmware::Tasmota, "onSilence: {after: 12s, command: 'OFF'}, ttl: 6s");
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
    let relay = Relay::start(Firmware::EspHome, &mosquitto);
    let mut site = heater("lapse", true, Firmware::EspHome, "ttl: 6s");
    site.start(Some(&mosquitto));
    relay.wait_until(true, || measure(&site, -3.0));
    site.servers.remove("Actuator/heater");
    relay.wait_until(false, || measure(&site, -3.0));
}

#[test]
#[ignore = "needs Mosquitto: tests/run stores"]
fn a_relay_that_an_edit_leaves_behind_gets_the_safe_command() {
    let mosquitto = Mosquitto::start("edits-mosquitto");
    let (relay, site) = (Relay::start(Firmware::EspHome, &mosquitto), DataSite::new("relay-edits", &[]));
    let edit = |mqtt: &str| {
        let actuator =
            format!("{{from: Threshold/frost, device: heater, onFiring: 'ON', onResolved: 'OFF', {mqtt}}}");
        site.write_manifests(&[
            ("Threshold/frost", "{quantity: t, below: 2}"),
            ("Actuator/heater", &actuator),
        ]);
    };
    let its_own = "mqtt: {topic: house/switch/heater/command}";
    edit(its_own);
    let _server = site.start_with(|command| {
        command.arg(format!("--mqtt-broker={}", mosquitto.broker()));
    });
    for other in ["mqtt: {topic: elsewhere}", ""] {
        relay.wait_until(true, || site.gateway.post(&[reading("house", "a", -3.0, None)]));
        edit(other);
        relay.wait_until(false, || {});
        edit(its_own);
    }
}
