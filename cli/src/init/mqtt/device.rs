//! A device as it describes itself, whichever kind of discovery it uses.

use serde_json::Value;
use swale_crds::device::Mqtt;

use crate::print::steers_a_terminal;

/// Leaves room in a node's ID for a number that makes it unique, and for a part.
const MAX_ID_BYTES: usize = 60;

#[derive(Default)]
pub(super) struct Device {
    /// Its name in its topics.
    pub(super) id: String,
    /// The name that people know it by.
    pub(super) label: Option<String>,
    pub(super) sensors: Vec<Sensor>,
    pub(super) relays: Vec<Relay>,
    /// What it has that Swale can't use, and why.
    pub(super) unusable: Vec<(String, &'static str)>,
}

/// One value that a device reports.
#[derive(Clone, Default)]
pub(super) struct Sensor {
    /// The device's own name for it, such as `soil_moisture`.
    pub(super) key: String,
    /// What tells it from the device's other sensors of its quantity, if not the key.
    pub(super) part: Option<String>,
    /// Home Assistant's device class.
    pub(super) class: Option<String>,
    pub(super) topic: String,
    pub(super) place: Place,
    pub(super) unit: Option<String>,
    /// The words for on and for off, of a sensor that has two states.
    pub(super) words: Option<[String; 2]>,
    pub(super) is_counter: bool,
    /// It is about the device itself, or repeats a setting.
    pub(super) is_diagnostic: bool,
    pub(super) reports_on_change: bool,
    /// The device promises a value at least this often.
    pub(super) expires_after_seconds: Option<u64>,
    /// Why it can't be read.
    pub(super) obstacle: Option<&'static str>,
}

/// Where a message has a value, in the terms of a subscription's `readings`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Place {
    pub(super) pointer: Option<String>,
    pub(super) probe: Option<String>,
    pub(super) unit_pointer: Option<&'static str>,
    pub(super) scale: Option<f64>,
    pub(super) offset: Option<f64>,
}

impl Place {
    pub(super) fn at(path: &[&str]) -> Self {
        let pointer = path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")));
        Self { pointer: (!path.is_empty()).then(|| pointer.collect()), ..Self::default() }
    }

    /// The key at the top of the message, if a template can name it.
    pub(super) fn top_key(&self) -> Option<&str> {
        self.pointer.as_deref()?.strip_prefix('/').filter(|key| is_identifier(key))
    }
}

pub(super) struct Relay {
    /// What tells it from the device's other relays.
    pub(super) part: String,
    /// For on and for off.
    pub(super) commands: [String; 2],
    pub(super) mqtt: Mqtt,
    /// Whether each command sets a timer in the device, which switches it off.
    pub(super) has_timer: bool,
    /// What a person must do before relying on it.
    pub(super) advice: &'static str,
}

pub(super) const ODD_TOPIC: &str = "its topic has characters that Swale can't use; rename the device";

impl Device {
    pub(super) fn new(id: &str, label: Option<&str>) -> Self {
        let label = label.map(|label| shortened(label, 2 * MAX_ID_BYTES)).filter(|label| !label.is_empty());
        Self { id: node_id(id), label, ..Self::default() }
    }

    pub(super) fn add_sensor(&mut self, sensor: Sensor) {
        // Home Assistant takes `+` for a level, as gateways for Bluetooth use it.
        let levels = sensor.topic.split('/').map(|level| if level == "+" { "any" } else { level });
        if is_plain_topic(&Vec::from_iter(levels).join("/")) && !sensor.topic.ends_with('+') {
            self.sensors.push(sensor);
        } else {
            self.unusable.push((sensor.key, ODD_TOPIC));
        }
    }

    /// Where its messages come.
    pub(super) fn topics(&self) -> impl Iterator<Item = &str> {
        let of_relays = self.relays.iter().filter_map(|relay| relay.mqtt.state_topic.as_deref());
        self.sensors.iter().map(|sensor| sensor.topic.as_str()).chain(of_relays)
    }
}

/// Whether it means only itself, in a subscription and in a template; and is not one of Swale's or the broker's own.
pub(super) fn is_plain_topic(topic: &str) -> bool {
    (1..=256).contains(&topic.len())
        && !topic.contains(|one| "+#{}".contains(one) || is_odd(one))
        && !topic.starts_with('$')
        && !["swale/commands/", "swale/reports/", "swale/gateways/"].iter().any(|own| topic.starts_with(own))
}

pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|one| one.is_ascii_alphanumeric() || one == '_')
}

/// In a node's ID, `/` starts a part and `*` stands for any text.
pub(super) fn node_id(name: &str) -> String {
    let id = shortened(&name.replace(['/', '*'], "-"), MAX_ID_BYTES);
    if id.is_empty() { "device".into() } else { id }
}

fn shortened(text: &str, bytes: usize) -> String {
    let text = text.replace(is_odd, " ");
    text[..text.floor_char_boundary(bytes)].trim().into()
}

/// A terminal, YAML or a broker would take it for more than a letter.
pub(super) fn is_odd(one: char) -> bool {
    let is_no_character = matches!(one, '\u{fdd0}'..='\u{fdef}') || u32::from(one) & 0xfffe == 0xfffe;
    steers_a_terminal(one) || is_no_character || matches!(one, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

/// Of a-z and 0-9, with `joint` between the words.
pub(super) fn slug(text: &str, joint: &str, bytes: usize) -> String {
    let ascii = deunicode::deunicode(text).to_lowercase();
    let words = ascii.split(|one: char| !one.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = Vec::from_iter(words).join(joint);
    slug.truncate(bytes);
    slug.trim_end_matches(joint).into()
}

/// A JSON text, number or boolean, as a message spells it.
pub(super) fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}
