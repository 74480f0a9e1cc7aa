//! Made-up devices that describe themselves in the shapes that their projects' documentation and source give.

use serde_json::{Value, json};
use swale_tests::Mosquitto;

pub(crate) fn retain(mosquitto: &Mosquitto, topic: &str, message: &Value) {
    mosquitto.publish(topic, "-r -s", message.to_string());
}

pub(crate) fn of_a_nursery(mosquitto: &Mosquitto) {
    for (topic, message) in [zigbee2mqtt(), tasmota(), esphome(), others()].concat() {
        retain(mosquitto, topic, &message);
    }
}

/// One bridge with its own list, and another that is known only by what it tells Home Assistant.
fn zigbee2mqtt() -> Vec<(&'static str, Value)> {
    let number = |name: &str, unit: &str| json!({"type": "numeric", "name": name, "property": name, "unit": unit, "access": 1});
    let mut voltage = number("voltage", "mV");
    voltage["category"] = json!("diagnostic");
    let mut countdown = number("countdown", "s");
    countdown["access"] = json!(3);
    let link = number("linkquality", "lqi");
    let binary = |name: &str, on: Value, off: Value, access: u8| json!({"type": "binary", "name": name, "property": name, "value_on": on, "value_off": off, "access": access});
    let switch = json!({"type": "switch", "features": [binary("state", json!("ON"), json!("OFF"), 7)]});
    let device = |name: &str, exposes: Value| json!({"friendly_name": name, "disabled": false, "definition": {"exposes": exposes}});
    let devices = json!([
        {"friendly_name": "Coordinator", "type": "Coordinator", "definition": null},
        device("north/bench", json!([number("temperature", "°C"), number("humidity", "%"), number("battery", "%"), voltage, link])),
        device("gate", json!([binary("contact", json!(false), json!(true), 1), link])),
        device("plug", json!([switch, number("power", "W"), number("temperature", "°C"), countdown, link])),
    ]);
    let entity = |name: &str, topic: &str, class: &str, field: &str| {
        json!({
            "device": {"identifiers": [format!("zigbee2mqtt_0x00{}", name.len())], "name": name},
            "origin": {"name": "Zigbee2MQTT"},
            "state_topic": topic,
            "device_class": class,
            "value_template": format!("{{{{ value_json.{field} }}}}"),
        })
    };
    let mut twice = entity("north/bench", "zigbee2mqtt/north/bench", "temperature", "temperature");
    twice["unit_of_measurement"] = json!("°C");
    let mut hatch = entity("hatch", "attic/hatch", "door", "contact");
    (hatch["payload_on"], hatch["payload_off"]) = (json!(false), json!(true));
    vec![
        ("zigbee2mqtt/bridge/devices", devices),
        (
            "zigbee2mqtt/bridge/info",
            json!({"config": {"advanced": {"last_seen": "disable", "cache_state_send_on_startup": true}}}),
        ),
        ("homeassistant/sensor/0x0011/temperature/config", twice),
        ("homeassistant/binary_sensor/0x005/contact/config", hatch),
    ]
}

fn tasmota() -> Vec<(&'static str, Value)> {
    let config = |topic: &str, full_topic: &str, version: &str, relays: Value, [off, on]: [&str; 2]| {
        json!({
            "dn": "Tasmota", "hn": "host", "mac": "A1B2C3D4E5F6", "md": "Generic", "state": [off, on, "TOGGLE", "HOLD"],
            "sw": version, "t": topic, "ft": full_topic, "tp": ["cmnd", "stat", "tele"], "rl": relays, "so": {"4": 0}, "ver": 1,
        })
    };
    let sensors = json!({
        "Time": "2026-05-01T10:00:00",
        "DS18B20-1": {"Id": "0A11B2C3D4E5", "Temperature": 12.0},
        "DS18B20-2": {"Id": "0B22C3D4E5F6", "Temperature": 14.0},
        "ESP32": {"Temperature": 49.0},
        "ENERGY": {"TotalStartTime": "2026-01-01T00:00:00", "Total": 1.5, "Today": 0.1, "Power": 0},
        "TempUnit": "C",
    });
    vec![
        (
            "tasmota/discovery/A1/config",
            config("shed_heater", "%prefix%/%topic%/", "14.2.0", json!([1, 0, 0]), ["OFF", "ON"]),
        ),
        ("tasmota/discovery/A1/sensors", json!({"sn": sensors, "ver": 1})),
        (
            "tasmota/discovery/B2/config",
            config("old", "%topic%/%prefix%", "12.5.0", json!([1, 1, 2]), ["AUS", "AN"]),
        ),
    ]
}

fn esphome() -> Vec<(&'static str, Value)> {
    let entity = |platform: &str, name: &str, mut fields: Value| {
        fields["stat_t"] = json!(format!("tank/{platform}/{name}/state"));
        fields["dev"] = json!({"ids": "c4d5e6f7a8b9", "name": "Rain tank", "mf": "Espressif"});
        fields
    };
    let sensor = |name, class: &str, unit: &str| {
        entity("sensor", name, json!({"dev_cla": class, "unit_of_meas": unit}))
    };
    vec![
        ("homeassistant/sensor/tank/air/config", sensor("air", "temperature", "°F")),
        (
            "homeassistant/sensor/tank/internal_temperature/config",
            sensor("internal_temperature", "temperature", "°C"),
        ),
        ("homeassistant/sensor/tank/signal/config", sensor("signal", "signal_strength", "dBm")),
        (
            "homeassistant/binary_sensor/tank/overflow/config",
            entity("binary_sensor", "overflow", json!({"dev_cla": "moisture"})),
        ),
        (
            "homeassistant/switch/tank/pump/config",
            entity("switch", "pump", json!({"cmd_t": "tank/switch/pump/command"})),
        ),
    ]
}

/// A whole device in one message, under a prefix of its own; and an entity of Swale's.
fn others() -> Vec<(&'static str, Value)> {
    let components = json!({
        "t": {"p": "sensor", "dev_cla": "temperature", "unit_of_meas": "°C", "val_tpl": "{{ value_json['raw'].t | float / 10 - 40 }}"},
        "sum": {"p": "sensor", "unit_of_meas": "L", "val_tpl": "{{ value_json.a + value_json.b }}"},
        "wet": {"p": "binary_sensor", "dev_cla": "moisture", "val_tpl": "{{ 'OFF' if value_json.dry else 'ON' }}"},
        "removed": {"p": "sensor"},
    });
    let tray = json!({"dev": {"ids": "tray", "name": "Seed tray"}, "o": {"name": "diy"}, "~": "diy/soil", "stat_t": "~/out", "cmps": components});
    let own = json!({
        "device": {"identifiers": ["swale_1"], "name": "house"}, "origin": {"name": "Swale"}, "state_topic": "results/mean",
        "value_template": "{{ value_json.value }}", "device_class": "temperature", "unit_of_measurement": "°C",
    });
    vec![("ha/device/tray/config", tray), ("homeassistant/sensor/sink/mean/config", own)]
}
