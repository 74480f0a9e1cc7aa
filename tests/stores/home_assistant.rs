use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{DataSite, FakeClock, Mosquitto, Process, eventually, scratch};

use crate::{PASSWORD, installed};

const QUANTITIES: [(&str, &str); 22] = [
    ("t", "celsius"),
    ("humidity", "%RH"),
    ("soil_moisture", "percent"),
    ("battery", "%"),
    ("air", "mbar"),
    ("supply", "mV"),
    ("draw", "A"),
    ("load", "kW"),
    ("meter", "kWh"),
    ("light", "lux"),
    ("sun", "W/m2"),
    ("co2", "ppm"),
    ("pm25", "ug/m3"),
    ("rain", "mm"),
    ("rain_rate", "mm/h"),
    ("wind", "knots"),
    ("belt", "m/s"),
    ("level", "m"),
    ("flow", "L/min"),
    ("signal", "dBm"),
    ("mains", "Hz"),
    ("odd", "furlongs"),
];

fn manifests(site: &DataSite, has_frost: bool) {
    let names = QUANTITIES.map(|(name, _)| name);
    let mut inputs = Vec::from_iter(names.map(|name| json!({"quantity": name})));
    inputs.extend([
        json!({"from": "WindowedAverage/mean"}),
        json!({"from": "Actuator/vent"}),
        json!({"alerts": "Info"}),
    ]);
    let resources = [
        (
            "Ingestion",
            "site",
            json!({"quantities": QUANTITIES.map(|(name, unit)| json!({"name": name, "unit": unit}))}),
        ),
        ("Splitter", "site", json!({"quantities": ["t"]})),
        (
            "WindowedAverage",
            "mean",
            json!({"quantity": "t", "groupBy": "Group", "window": {"size": "1h"}, "emit": "OnReading"}),
        ),
        ("Threshold", "hot", json!({"quantity": "t", "above": 30})),
        (
            "Actuator",
            "vent",
            json!({"from": "Threshold/hot", "device": "vent", "onFiring": "open", "onResolved": "close"}),
        ),
        ("Sink", "home", json!({"inputs": inputs, "mqtt": {"homeAssistant": {}}})),
        ("Threshold", "frost", json!({"quantity": "t", "below": 2})),
    ];
    let manifests = resources.map(|(kind, name, spec)| swale_tests::resource(kind, name, spec).to_string());
    fs::write(site.folder.join("site.yaml"), manifests[..6 + usize::from(has_frost)].join("\n---\n"))
        .unwrap();
}

#[test]
#[ignore = "needs Home Assistant: tests/run stores"]
fn home_assistant_shows_each_entity_while_it_is_known_and_drops_it_when_it_goes() {
    let (mut mosquitto, folder) = (Mosquitto::start("home-mosquitto"), scratch("home-assistant"));
    let mut command = Command::new(installed("home-assistant/bin/python"));
    command.arg(installed("../servers/home_assistant.py")).arg(&folder);
    command.args([&mosquitto.port.to_string(), "token", PASSWORD]);
    let mut home = Process::start(&mut command, folder.join("log"));
    let mut wait_for = |entity: &str, state: Option<&str>| {
        eventually(&format!("{entity} to be {state:?}"), || {
            home.assert_running();
            let mut states: Value =
                serde_json::from_slice(&fs::read(folder.join("states.json")).ok()?).unwrap();
            (states[entity]["state"].as_str() == state).then(|| states[entity].take())
        })
    };
    let mut site = DataSite::new("home-site", &[]);
    site.flags.push(format!("--mqtt-broker={}", mosquitto.broker()));
    manifests(&site, true);
    let clock = FakeClock::new("home_assistant");
    let start = || site.start_with(|command| clock.give_to(command));
    let post = |node: &str, value: f64| {
        let measurements = QUANTITIES.map(|(name, _)| json!({"name": name, "value": value}));
        site.gateway.post(&[json!({"nodeGroupId": "north", "nodeId": node, "measurements": measurements})]);
    };

    let server = start();
    wait_for("binary_sensor.swale_hot_any", Some("off"));
    post("a/#", 35.5);
    for (name, _) in QUANTITIES {
        let entity = wait_for(&format!("sensor.north_a_{name}"), Some("35.5"));
        assert_eq!(entity["device_class"].is_string(), name != "odd", "{entity}");
    }
    let mean = wait_for("sensor.north_mean", Some("35.5"));
    let shown =
        ["unit_of_measurement", "device_class", "state_class", "contributingNodes"].map(|field| &mean[field]);
    assert_eq!(json!(shown), json!(["°C", "temperature", "measurement", 1]));
    assert_eq!(wait_for("binary_sensor.north_a_hot", Some("on"))["severity"], "Warning");
    wait_for("binary_sensor.swale_hot_any", Some("on"));
    wait_for("sensor.north_command_vent", Some("open"));

    drop(server);
    wait_for("binary_sensor.north_a_hot", Some("unavailable"));
    let server = start();
    wait_for("binary_sensor.north_a_hot", Some("on"));
    mosquitto.restart(|| post("a/#", 1.0));
    wait_for("binary_sensor.north_a_hot", Some("off"));
    wait_for("binary_sensor.north_a_frost", Some("on"));

    manifests(&site, false);
    server.signal("HUP");
    wait_for("binary_sensor.north_a_frost", None);
    wait_for("binary_sensor.swale_frost_any", None);
    wait_for("sensor.north_a_t", Some("1.0"));
    clock.set_ahead(20 * 60);
    wait_for("sensor.north_a_t", Some("unavailable"));
    wait_for("sensor.north_mean", Some("1.0"));
    clock.set_ahead(8 * 86_400);
    wait_for("sensor.north_a_t", None);
    let log = home.log();
    assert!(log.lines().all(|line| line.contains("mqtt.client")), "{log}");
}
