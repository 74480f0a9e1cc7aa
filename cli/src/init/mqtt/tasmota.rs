//! Tasmota's own discovery, and its `SENSOR` messages, which describe themselves.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use swale_crds::device::Mqtt;

use super::device::{Device, ODD_TOPIC, Place, Relay, Sensor, is_plain_topic};
use super::listen::Heard;

/// Tasmota's names for values, each with Home Assistant's device class and its unit. Three units are settings.
const VALUES: [(&str, &str, &str); 16] = [
    ("Battery", "battery", "%"),
    ("CarbonDioxide", "carbon_dioxide", "ppm"),
    ("Current", "current", "A"),
    ("DewPoint", "temperature", "/TempUnit"),
    ("Distance", "distance", "cm"),
    ("Humidity", "humidity", "%"),
    ("Illuminance", "illuminance", "lx"),
    ("Moisture", "moisture", "%"),
    ("PM10", "pm10", "µg/m³"),
    ("PM2.5", "pm25", "µg/m³"),
    ("Power", "power", "W"),
    ("Pressure", "pressure", "/PressureUnit"),
    ("Temperature", "temperature", "/TempUnit"),
    ("Total", "energy", "kWh"),
    ("Voltage", "voltage", "V"),
    ("Weight", "weight", "kg"),
];
/// In the list `rl`. Lights and shutters have other numbers.
const PLAIN_RELAY: u64 = 1;
/// The first version with the command `TimedPower`.
const TIMED_POWER_SINCE: (u32, u32) = (13, 4);

pub(super) fn devices(heard: &Heard) -> Vec<Device> {
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for (discovery, config) in heard.ending_in("/config") {
        if discovery.starts_with("tasmota/discovery/")
            && let Some(topics) = topics(&config)
        {
            by_topic.entry(topics).or_default().push((discovery, config));
        }
    }
    let mut devices = Vec::new();
    let mut sensor_topics = BTreeSet::new();
    for ([commands, results, telemetry], described) in &by_topic {
        let (discovery, config) = &described[0];
        let label = config["dn"].as_str().filter(|name| *name != "Tasmota");
        let mut device = Device::new(config["t"].as_str().unwrap_or_default(), label);
        let topic = format!("{telemetry}SENSOR");
        // A live message is newer, but may be of one sensor alone.
        let messages = [heard.message(&format!("{discovery}/sensors"))["sn"].take(), heard.message(&topic)];
        let sample = Value::Object(
            messages
                .iter()
                .filter_map(Value::as_object)
                .flatten()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        );
        add_sensors(&mut device, &topic, &sample, config["md"].as_str().unwrap_or_default());
        if described.len() > 1 {
            let cause = "several devices have this topic; give each its own, or clear the retained \
                tasmota/discovery/MAC/config of one that is gone";
            device.sensors.iter_mut().for_each(|sensor| sensor.obstacle = Some(cause));
            device.unusable.push(("relays".into(), cause));
        } else {
            add_relays(&mut device, config, commands, results);
        }
        devices.push(device);
        sensor_topics.insert(topic);
    }
    // Tasmota's smallest builds have no discovery.
    for (start, sample) in heard.ending_in("/SENSOR") {
        let topic = format!("{start}/SENSOR");
        if let Some(name) = start.strip_prefix("tele/").filter(|_| !sensor_topics.contains(&topic)) {
            let mut device = Device::new(name, None);
            add_sensors(&mut device, &topic, &sample, "");
            devices.push(device);
        }
    }
    devices
}

/// How the topics of its commands, its results and its telemetry start.
fn topics(config: &Value) -> Option<[String; 3]> {
    let mac = config["mac"].as_str().unwrap_or_default();
    let full = config["ft"]
        .as_str()?
        .replace("%topic%", config["t"].as_str()?)
        .replace("%hostname%", config["hn"].as_str().unwrap_or_default())
        .replace("%id%", mac.get(mac.len().saturating_sub(6)..)?);
    let start = |nth: usize| {
        Some(format!("{}/", full.replace("%prefix%", config["tp"][nth].as_str()?).trim_end_matches('/')))
    };
    Some([start(0)?, start(1)?, start(2)?])
}

fn add_sensors(device: &mut Device, topic: &str, sample: &Value, model: &str) {
    // Relays that measure power have a thermistor against overheating, which Tasmota lists as ANALOG.
    let has_inner_thermistor = sample["ENERGY"].is_object() || model.to_lowercase().contains("shelly");
    for (chip, values) in sample.as_object().into_iter().flatten() {
        for (name, value) in values.as_object().into_iter().flatten().filter(|(_, value)| !value.is_string())
        {
            let unnumbered = name.trim_end_matches(|one: char| one.is_ascii_digit());
            let known = VALUES.iter().find(|(known, ..)| known == name || *known == unnumbered);
            let Some((known, class, unit)) =
                known.filter(|(known, ..)| *known != "Total" || chip == "ENERGY")
            else {
                device.unusable.push((format!("{chip}.{name}"), "Swale doesn't know its unit"));
                continue;
            };
            let probe = values["Id"].as_str().filter(|_| chip.starts_with("DS18"));
            let is_inner = chip.starts_with("ESP32") || chip == "ANALOG" && has_inner_thermistor;
            let mut sensor = Sensor {
                key: if is_inner && *class == "temperature" { "chip_temperature" } else { known }.into(),
                part: Some(format!("{}{}", probe.unwrap_or(chip), &name[known.len()..])),
                class: Some((*class).into()),
                topic: topic.into(),
                unit: Some((*unit).into()),
                ..Sensor::default()
            };
            let unit_pointer = unit.starts_with('/').then_some(*unit);
            if let Some(pointer) = unit_pointer {
                sensor.unit = sample.pointer(pointer).and_then(Value::as_str).map(String::from);
            }
            let path = if probe.is_some() { vec![&**name] } else { vec![&**chip, name] };
            let place =
                |path: &[&str]| Place { probe: probe.map(String::from), unit_pointer, ..Place::at(path) };
            match value.as_array() {
                None => device.add_sensor(Sensor { place: place(&path), ..sensor }),
                // A value for each channel or phase.
                Some(channels) => (0..channels.len()).for_each(|index| {
                    let place = place(&[&path[..], &[&*index.to_string()]].concat());
                    device.add_sensor(Sensor {
                        place,
                        part: Some(format!("{chip}-{}", index + 1)),
                        ..sensor.clone()
                    })
                }),
            }
        }
    }
}

fn add_relays(device: &mut Device, config: &Value, commands: &str, results: &str) {
    let outputs = config["rl"].as_array().map_or(&[][..], Vec::as_slice);
    for (number, _) in (1..).zip(outputs).filter(|(_, output)| **output == PLAIN_RELAY) {
        if !is_plain_topic(commands) || !is_plain_topic(results) {
            return device.unusable.push(("relays".into(), ODD_TOPIC));
        }
        let (command, body) = if version(config).is_none_or(|version| version >= TIMED_POWER_SINCE) {
            (
                format!("{{{{ 'TimedPower{number}' if command | upper == 'ON' else 'POWER{number}' }}}}"),
                "{{ ttl * 1000 if command | upper == 'ON' else 'OFF' }}".into(),
            )
        } else {
            // From 112 on, PulseTime is seconds plus 100.
            let pulse = "{{ 112 if ttl < 12 else ttl + 100 }}";
            ("Backlog".into(), format!("PulseTime{number} {pulse}; Power{number} {{{{ command | upper }}}}"))
        };
        // Whether a lone relay is POWER or POWER1 is a setting that discovery doesn't tell. A result may have either.
        let key = if number == 1 { "POWER1 or POWER".into() } else { format!("POWER{number}") };
        let is_alone = outputs.iter().filter(|output| **output != 0).count() == 1;
        let (reports, key) = match config["so"]["4"] == 1 {
            false => ("RESULT".into(), key),
            true if is_alone => ("POWER".into(), key + " or payload"),
            true => (format!("POWER{number}"), key + " or payload"),
        };
        let state = state_template(&key, &config["state"]);
        let mqtt = Mqtt {
            topic: format!("{commands}{command}"),
            body: Some(body),
            state_topic: state.is_some().then(|| format!("{results}{reports}")),
            state,
            query: None,
        };
        let advice = "In Tasmota's console, run `PowerOnState 0` once. Without it, the relay comes back on after a reboot, with no timer.";
        let commands = ["ON".into(), "OFF".into()];
        device.relays.push(Relay { part: number.to_string(), commands, mqtt, has_timer: true, advice });
    }
}

/// `texts` are the device's words for off and on, which a user may have changed.
fn state_template(key: &str, texts: &Value) -> Option<String> {
    let (off, on) = (texts[0].as_str().unwrap_or("OFF"), texts[1].as_str().unwrap_or("ON"));
    if off.eq_ignore_ascii_case("OFF") && on.eq_ignore_ascii_case("ON") {
        return Some(format!("{{{{ {key} }}}}"));
    }
    let is_plain = off != on && off.chars().chain(on.chars()).all(char::is_alphanumeric);
    is_plain.then(|| format!("{{{{ 'ON' if ({key}) == '{on}' else 'OFF' if ({key}) == '{off}' else '' }}}}"))
}

/// Of such as `14.2.0` or `13.1.0(tasmota32)`.
fn version(config: &Value) -> Option<(u32, u32)> {
    let mut numbers = config["sw"].as_str()?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
