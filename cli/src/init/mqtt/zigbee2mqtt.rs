//! Zigbee2MQTT's own list of its devices, which it publishes even with its option for Home Assistant off.

use serde_json::Value;
use swale_crds::device::{Mqtt, Query};

use super::device::{Device, ODD_TOPIC, Place, Relay, Sensor, is_identifier, is_plain_topic, word};
use super::listen::Heard;

/// Bits of a property's `access`.
const IS_PUBLISHED: u64 = 1;
const IS_SETTABLE: u64 = 2;

/// Home Assistant's device classes, for the properties that have one.
const CLASSES: [(&str, &str); 20] = [
    ("battery", "battery"),
    ("battery_low", "battery"),
    ("co2", "carbon_dioxide"),
    ("contact", "door"),
    ("current", "current"),
    ("energy", "energy"),
    ("humidity", "humidity"),
    ("illuminance", "illuminance"),
    ("illuminance_lux", "illuminance"),
    ("local_temperature", "temperature"),
    ("occupancy", "occupancy"),
    ("pm10", "pm10"),
    ("pm25", "pm25"),
    ("power", "power"),
    ("pressure", "pressure"),
    ("smoke", "smoke"),
    ("soil_moisture", "moisture"),
    ("temperature", "temperature"),
    ("voltage", "voltage"),
    ("water_leak", "moisture"),
];

pub(super) fn devices(heard: &Heard) -> Vec<Device> {
    let mut devices = Vec::new();
    for (base, list) in heard.ending_in("/bridge/devices") {
        let described = list.as_array().into_iter().flatten().filter(|one| one["disabled"] != true);
        devices.extend(described.filter_map(|description| device(base, description)));
    }
    devices
}

/// What the bridges' settings get wrong for Swale.
pub(super) fn warnings(heard: &Heard) -> Vec<String> {
    let mut warnings = Vec::new();
    for (base, info) in heard.ending_in("/bridge/info") {
        let advanced = &info["config"]["advanced"];
        if advanced["last_seen"] == "disable" && advanced["cache_state_send_on_startup"] != false {
            warnings.push(format!(
                "{base} sends old values as new ones whenever it starts; set `advanced.last_seen: ISO_8601` in Zigbee2MQTT"
            ));
        }
        if advanced["output"] == "attribute" {
            warnings.push(format!("{base} sends no JSON; set `advanced.output: json` in Zigbee2MQTT"));
        }
    }
    warnings
}

fn device(base: &str, description: &Value) -> Option<Device> {
    let name = description["friendly_name"].as_str()?;
    let exposes = description["definition"]["exposes"].as_array()?;
    let topic = format!("{base}/{name}");
    let mut device = Device::new(name, description["description"].as_str());
    for exposed in exposes {
        let features = exposed["features"].as_array().map_or(&[][..], Vec::as_slice);
        match exposed["type"].as_str() {
            Some("switch") => {
                let has = |wanted: &str| exposes.iter().any(|other| other["property"] == wanted);
                for property in features.iter().filter_map(|feature| feature["property"].as_str()) {
                    add_relay(&mut device, &topic, property, has);
                }
            }
            Some("climate") => {
                features.iter().filter_map(|one| sensor(&topic, one)).for_each(|one| device.add_sensor(one))
            }
            _ => sensor(&topic, exposed).into_iter().for_each(|one| device.add_sensor(one)),
        }
    }
    Some(device)
}

fn sensor(topic: &str, exposed: &Value) -> Option<Sensor> {
    let property = exposed["property"].as_str()?;
    if exposed["access"].as_u64()? & (IS_PUBLISHED | IS_SETTABLE) != IS_PUBLISHED {
        return None;
    }
    let words = match exposed["type"].as_str()? {
        "numeric" => None,
        "binary" => Some([word(&exposed["value_on"])?, word(&exposed["value_off"])?]),
        _ => return None,
    };
    let class = CLASSES.iter().find(|(name, _)| exposed["name"] == *name).map(|(_, class)| (*class).into());
    Some(Sensor {
        key: property.into(),
        part: exposed["endpoint"].as_str().map(String::from),
        class,
        topic: topic.into(),
        place: Place::at(&[property]),
        unit: exposed["unit"].as_str().map(String::from),
        words,
        is_diagnostic: exposed["category"].is_string(),
        reports_on_change: true,
        ..Sensor::default()
    })
}

/// `property` is `state`, or on a device with several relays such as `state_l1`. Other switches are settings.
pub(super) fn add_relay(device: &mut Device, topic: &str, property: &str, has: impl Fn(&str) -> bool) {
    let Some(endpoint) = property.strip_prefix("state").filter(|_| is_identifier(property)) else { return };
    if !is_plain_topic(topic) {
        return device.unusable.push((property.into(), ODD_TOPIC));
    }
    // Tuya's plugs ignore `on_time`.
    let (timer, advice) = match format!("countdown{endpoint}") {
        countdown if has(&countdown) => (
            countdown,
            "In Zigbee2MQTT, give this device `optimistic: false`, and set it to start off after a power cut.",
        ),
        _ => (
            "on_time".into(),
            "Only some Zigbee devices heed the timer `on_time`. See that this one does, or it STAYS ON if Swale fails.\n\
            In Zigbee2MQTT, give it `optimistic: false`, and set it to start off after a power cut.",
        ),
    };
    let body = r#"{"PROPERTY": "{{ command | upper }}"{% if command | upper == 'ON' %}, "TIMER": {{ ttl }}{% endif %}}"#;
    let mqtt = Mqtt {
        topic: format!("{topic}/set"),
        body: Some(body.replace("TIMER", &timer).replacen("PROPERTY", property, 1)),
        state_topic: Some(topic.into()),
        state: (!endpoint.is_empty()).then(|| format!("{{{{ {property} }}}}")),
        query: Some(Query { topic: format!("{topic}/get"), body: Some(format!(r#"{{"{property}": ""}}"#)) }),
    };
    let commands = ["ON".into(), "OFF".into()];
    device.relays.push(Relay { part: endpoint.into(), commands, mqtt, has_timer: true, advice });
}
