//! Home Assistant's discovery messages, of one entity each or of a whole device.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use swale_crds::device::Mqtt;

use super::device::{Device, ODD_TOPIC, Place, Relay, Sensor, is_plain_topic, slug, word};
use super::listen::Heard;
use super::{template, zigbee2mqtt};

const ABBREVIATIONS: [(&str, &str); 20] = [
    ("cmd_t", "command_topic"),
    ("cmd_tpl", "command_template"),
    ("cmps", "components"),
    ("cns", "connections"),
    ("dev", "device"),
    ("dev_cla", "device_class"),
    ("ent_cat", "entity_category"),
    ("exp_aft", "expire_after"),
    ("ids", "identifiers"),
    ("o", "origin"),
    ("off_dly", "off_delay"),
    ("p", "platform"),
    ("pl_off", "payload_off"),
    ("pl_on", "payload_on"),
    ("stat_cla", "state_class"),
    ("stat_off", "state_off"),
    ("stat_on", "state_on"),
    ("stat_t", "state_topic"),
    ("unit_of_meas", "unit_of_measurement"),
    ("val_tpl", "value_template"),
];
/// A device's message gives these to each of its components that lacks them.
const SHARED: [&str; 5] = ["device", "origin", "state_topic", "command_topic", "~"];
const PLATFORMS: [&str; 4] = ["sensor", "binary_sensor", "switch", "number"];
const ODD_TEMPLATE: &str = "its value template does more than pick and scale one value";

struct Entity {
    platform: String,
    /// The level of its discovery topic that names its device, or else the one that names it.
    node_id: String,
    object_id: String,
    /// With the keys in full.
    config: Value,
}

pub(super) fn devices(heard: &Heard) -> Vec<Device> {
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    for entity in heard.ending_in("/config").flat_map(|(topic, message)| entities(topic, message)) {
        // A Sink's entities are Swale's own results, and would come back as readings.
        if entity.config["origin"]["name"] != "Swale" {
            devices.entry(entity.device_key()).or_default().push(entity);
        }
    }
    devices.values().filter_map(|entities| device(entities)).collect()
}

/// `topic` is `PREFIX/PLATFORM/[NODE/]OBJECT`.
fn entities(topic: &str, message: Value) -> Vec<Entity> {
    let is_platform = |level: &str| level == "device" || PLATFORMS.contains(&level);
    let (platform, node_id, object_id) = match Vec::from_iter(topic.split('/'))[..] {
        [_, platform, object] => (platform, object, object),
        [_, .., platform, node, object] if is_platform(platform) => (platform, node, object),
        [_, .., platform, object] => (platform, object, object),
        _ => return Vec::new(),
    };
    let entity = |platform: &str, object_id: &str, config| {
        let (platform, node_id, object_id) = (platform.into(), node_id.into(), object_id.into());
        Some(Entity { platform, node_id, object_id, config })
            .filter(|one| PLATFORMS.contains(&&*one.platform))
    };
    let config = in_full(message);
    if platform != "device" {
        return Vec::from_iter(entity(platform, object_id, config));
    }
    let components = config["components"].as_object().into_iter().flatten();
    let component = |(object_id, component): (&String, &Value)| {
        let mut own = in_full(component.clone());
        let platform = own["platform"].as_str()?.to_owned();
        // A component that has only its platform is being removed.
        let fields = own.as_object_mut().filter(|fields| fields.len() > 1)?;
        for key in SHARED {
            fields.entry(key).or_insert_with(|| config[key].clone());
        }
        entity(&platform, object_id, own)
    };
    components.filter_map(component).collect()
}

fn in_full(config: Value) -> Value {
    let Value::Object(fields) = config else { return Value::Null };
    let field = |(key, value): (String, Value)| {
        let key =
            ABBREVIATIONS.iter().find(|(short, _)| *short == key).map_or(key, |(_, long)| (*long).into());
        let value = if key == "device" { in_full(value) } else { value };
        (key, value)
    };
    Map::from_iter(fields.into_iter().map(field)).into()
}

fn device(entities: &[Entity]) -> Option<Device> {
    let first = entities.iter().find(|entity| entity.topic("state_topic").is_some()).or(entities.first())?;
    // One entity may describe the device for all.
    let name = entities.iter().find_map(|entity| entity.config["device"]["name"].as_str());
    let topic = first.topic("state_topic").unwrap_or_default();
    let is_zigbee =
        first.config["origin"]["name"] == "Zigbee2MQTT" || first.device_key().starts_with("zigbee2mqtt_");
    let id = match (is_zigbee, esphome_levels(&topic)) {
        (true, _) if topic.contains("/bridge/") => return None,
        (true, _) if name.is_some_and(|name| topic.ends_with(&format!("/{name}"))) => name?.into(),
        (true, _) => topic.split_once('/').map_or(&*topic, |(_, name)| name).into(),
        (false, Some((prefix, _))) => prefix.into(),
        (false, None) => slug(name.unwrap_or(&first.node_id), "-", 60),
    };
    let mut device = Device::new(&id, name);
    let keys = Vec::from_iter(entities.iter().map(Entity::key));
    for (entity, key) in entities.iter().zip(&keys) {
        match entity.platform.as_str() {
            "sensor" | "binary_sensor" => {
                let Some(mut sensor) = entity.sensor() else { continue };
                sensor.reports_on_change |= is_zigbee;
                // Zigbee2MQTT announces a setting both as a sensor and as a number.
                sensor.is_diagnostic |=
                    entities.iter().zip(&keys).any(|(other, its)| other.platform == "number" && its == key);
                device.add_sensor(sensor);
            }
            // Such as a child lock, or a button that restarts the device.
            "switch" if entity.text("entity_category").is_some() => {}
            "switch" if is_zigbee => {
                let has = |wanted: &str| keys.iter().any(|key| key == wanted);
                zigbee2mqtt::add_relay(
                    &mut device,
                    &entity.topic("state_topic").unwrap_or_default(),
                    key,
                    has,
                );
            }
            "switch" => match entity.relay() {
                Ok(relay) => device.relays.push(relay),
                Err(cause) => device.unusable.push((key.clone(), cause)),
            },
            _ => {}
        }
    }
    Some(device)
}

/// The device's and the entity's name in ESPHome's `PREFIX/sensor/NAME/state`.
fn esphome_levels(topic: &str) -> Option<(&str, &str)> {
    let (rest, name) = topic.strip_suffix("/state")?.rsplit_once('/')?;
    let (prefix, platform) = rest.rsplit_once('/')?;
    (PLATFORMS.contains(&platform) && prefix != "homeassistant").then_some((prefix, name))
}

impl Entity {
    fn text(&self, key: &str) -> Option<&str> {
        self.config[key].as_str().filter(|text| !text.is_empty())
    }

    fn topic(&self, key: &str) -> Option<String> {
        let topic = self.text(key)?;
        Some(match (self.text("~"), topic.strip_prefix('~'), topic.strip_suffix('~')) {
            (Some(base), Some(rest), _) => format!("{base}{rest}"),
            (Some(base), _, Some(rest)) => format!("{rest}{base}"),
            _ => topic.into(),
        })
    }

    fn device_key(&self) -> String {
        let device = &self.config["device"];
        let ids = [&device["identifiers"], &device["identifiers"][0], &device["connections"][0][1]];
        ids.into_iter().find_map(word).unwrap_or_else(|| self.node_id.clone())
    }

    /// The words that its template gives for on and for off.
    fn words(&self, keys: [&str; 2]) -> Option<[String; 2]> {
        Some([word(&self.config[keys[0]])?, word(&self.config[keys[1]])?])
    }

    fn payloads(&self) -> [String; 2] {
        [("payload_on", "ON"), ("payload_off", "OFF")]
            .map(|(key, usual)| word(&self.config[key]).unwrap_or_else(|| usual.into()))
    }

    /// The field that it reads, unless that says nothing of what it is.
    fn key(&self) -> String {
        let place = template::place(self.text("value_template")).unwrap_or_default();
        let field = place.pointer.map(|pointer| pointer.trim_start_matches('/').replace('/', "_"));
        let is_telling = |field: &String| field.len() > 1 && field != "value" && field != "val";
        field.filter(is_telling).unwrap_or_else(|| self.object_id.clone())
    }

    /// Where its two states are, and the message's own words for on and for off.
    fn states(&self, [on, off]: [String; 2]) -> Option<(Place, [String; 2])> {
        let source = self.text("value_template");
        let (place, words) = match source.and_then(template::choice) {
            Some((place, given)) if given == [&*on, &*off] => (place, ["true".into(), "false".into()]),
            Some((place, given)) if given == [&*off, &*on] => (place, ["false".into(), "true".into()]),
            _ => (template::place(source)?, [on, off]),
        };
        let is_plain = place.scale.is_none() && place.offset.is_none();
        (is_plain && !words[0].eq_ignore_ascii_case(&words[1])).then_some((place, words))
    }

    fn sensor(&self) -> Option<Sensor> {
        let mut sensor = Sensor {
            key: self.key(),
            class: self.text("device_class").map(String::from),
            topic: self.topic("state_topic")?,
            unit: self.text("unit_of_measurement").map(String::from),
            is_counter: self.text("state_class") == Some("total_increasing"),
            is_diagnostic: self.text("entity_category").is_some(),
            expires_after_seconds: self.config["expire_after"].as_u64(),
            ..Sensor::default()
        };
        if self.platform == "sensor" {
            let is_number = sensor.unit.is_some() || self.text("state_class").is_some();
            match template::place(self.text("value_template")) {
                Some(place) if is_number || sensor.class.as_deref() == Some("ph") => sensor.place = place,
                Some(_) => sensor.obstacle = Some("it states no unit, and may be text"),
                None => sensor.obstacle = Some(ODD_TEMPLATE),
            }
            return Some(sensor);
        }
        sensor.reports_on_change = true;
        match self.states(self.payloads()) {
            _ if !self.config["off_delay"].is_null() => {
                sensor.obstacle = Some("it never says when it is off")
            }
            Some((place, words)) => (sensor.place, sensor.words) = (place, Some(words)),
            None => sensor.obstacle = Some(ODD_TEMPLATE),
        }
        Some(sensor)
    }

    fn relay(&self) -> Result<Relay, &'static str> {
        let topic = self.topic("command_topic").filter(|topic| is_plain_topic(topic)).ok_or(ODD_TOPIC)?;
        let commands = self.payloads();
        let is_word = |text: &String| {
            (1..=32).contains(&text.len()) && text.chars().all(|one| one.is_ascii_alphanumeric())
        };
        if self.text("command_template").is_some()
            || !commands.iter().all(is_word)
            || commands[0].eq_ignore_ascii_case(&commands[1])
        {
            return Err("its commands are not two plain words; write its Actuator by hand");
        }
        let mut mqtt = Mqtt { topic, body: None, state_topic: None, state: None, query: None };
        let reported = self.states(self.words(["state_on", "state_off"]).unwrap_or_else(|| commands.clone()));
        if let Some((place, _)) = reported.filter(|(_, words)| *words == commands)
            && (place.pointer.is_none() || place.top_key().is_some())
        {
            mqtt.state_topic =
                self.topic("state_topic").filter(|topic| is_plain_topic(topic) && *topic != mqtt.topic);
            mqtt.state = mqtt.state_topic.as_ref().and(place.top_key()).map(|key| format!("{{{{ {key} }}}}"));
        }
        let advice = "This relay takes no timer with its commands, so it STAYS ON if Swale or the broker fails.\n\
            Give it a limit of its own first: docs/guides/relays.md has one for ESPHome.";
        Ok(Relay { part: self.object_id.clone(), commands, mqtt, has_timer: false, advice })
    }
}
