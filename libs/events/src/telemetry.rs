use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ExtraData, Name, Quality, Timestamp, limits, plain};

/// The group of a node that names none.
pub const DEFAULT_GROUP: &str = "default";

/// What a device posts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object with `nodeId` and `measurements`")]
pub struct Telemetry {
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub node_id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub node_group_id: Option<Name>,
    /// When it was measured, by the device's clock: RFC 3339, or seconds to nanoseconds since the Unix epoch.
    #[serde(default, with = "crate::time::of_device", skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::time::of_device::schema")]
    pub timestamp: Option<Timestamp>,
    /// When the gateway took it, by the gateway's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub received_at: Option<Timestamp>,
    #[schemars(length(max = limits::MEASUREMENTS))]
    pub measurements: Vec<Reading>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::MEASUREMENTS))]
    pub states: Vec<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_data: Option<ExtraData>,
    /// With `sequence`, identifies the event, so that a resent one is dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub boot_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// From the reader of a message to what settles `node_id`. They are never sent or stored.
    #[serde(skip)]
    pub sensor_keys: Vec<SensorKey>,
}

/// A key or a tag of a message that may tell one node's sensors apart, such as `room`.
#[derive(Clone, Debug, PartialEq)]
pub struct SensorKey {
    pub name: Name,
    pub value: Name,
    pub evidence: Evidence,
}

/// What shows that a [`SensorKey`] does tell sensors apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// It has a second value.
    Change,
    /// A value comes back after another, which a message's own number doesn't.
    Return,
    /// It differs where readings of the same moment do.
    Clash,
}

/// What identifies a LoRaWAN uplink.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    pub counter: u32,
    /// Of the session and the payload, since a counter starts again.
    pub checksum: u32,
}

impl Frame {
    const BOOT_ID: &str = "lorawan:";

    /// Gives the `nth` event of the uplink its `bootId` and `sequence`, which stays below 2⁵³ for JavaScript's sake.
    pub fn mark(self, event: &mut Telemetry, nth: usize) {
        event.boot_id = Some(compact_str::format_compact!("{}{nth}", Self::BOOT_ID));
        event.sequence = Some(u64::from(self.checksum >> 11) << 32 | u64::from(self.counter));
    }

    /// For how many milliseconds an event that [`Self::mark`] has marked repeats its node's last, if their `sequence`
    /// is the same. None for other events. Only the last counts, since a device may count again from 0 in one session.
    pub fn repeats_within(event: &Telemetry) -> Option<i64> {
        // A device that forgets its counter whenever it sleeps sends every uplink as its first.
        const OF_A_FIRST_UPLINK: i64 = 120_000;
        event.boot_id.as_ref().filter(|id| id.starts_with(Self::BOOT_ID))?;
        let counter = event.sequence? as u32;
        Some(if counter <= 1 { OF_A_FIRST_UPLINK } else { i64::MAX })
    }
}

/// One value, as the device names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(expecting = "an object with `name` and `value`")]
pub struct Reading {
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub name: Name,
    /// A device may send a word or a boolean here, which is read as a state.
    #[schemars(extend("type" = ["number", "boolean", "string"]))]
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub unit: Option<Name>,
    #[serde(default, skip_serializing_if = "Quality::is_good")]
    pub quality: Quality,
    /// Another name, for Ingestion to try if it doesn't know `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub label: Option<Name>,
}

/// A reading that is a word, such as `open` or `true`. Ingestion gives it its number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(expecting = "an object with `name` and `word`")]
pub struct State {
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub name: Name,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub word: Name,
    #[serde(default, skip_serializing_if = "Quality::is_good")]
    pub quality: Quality,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub label: Option<Name>,
}

impl State {
    /// The words that have a number unless a quantity says otherwise. A device may say either word of a pair, and
    /// YAML 1.1 reads a manifest's `on` as `true`.
    const BINARY_WORDS: [([&str; 2], f64); 2] = [(["true", "on"], 1.0), (["false", "off"], 0.0)];

    /// The pair that has `word` in any letter case, and its number.
    pub fn binary(word: &str) -> Option<([&'static str; 2], f64)> {
        Self::BINARY_WORDS
            .into_iter()
            .find(|(words, _)| words.iter().any(|known| known.eq_ignore_ascii_case(word)))
    }

    /// A good state. None for text that is too long to be one, or that has no name.
    pub fn new(name: &str, word: &str) -> Option<Self> {
        let word = word.trim();
        (name_problem(name).is_none() && (1..=limits::WORD_BYTES).contains(&word.len())).then(|| Self {
            name: name.into(),
            word: word.into(),
            quality: Quality::Good,
            label: None,
        })
    }
}

/// The field of a [`Telemetry`] that breaks a rule or a limit.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct InvalidTelemetry {
    pub field: String,
    pub message: String,
}

impl Reading {
    /// A good reading.
    pub fn new(name: &str, value: f64, unit: Option<&str>) -> Self {
        Self { name: name.into(), value, unit: unit.map(Name::from), quality: Quality::Good, label: None }
    }
}

impl Telemetry {
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        plain::telemetry(json).map_or_else(|| serde_json::from_str(json), Ok)
    }

    pub fn to_json(&self) -> Vec<u8> {
        plain::telemetry_json(self).unwrap_or_else(|| serde_json::to_vec(self).expect("its keys are text"))
    }

    /// An event with none of the optional fields.
    pub fn new(node_id: &str, measurements: Vec<Reading>) -> Self {
        Self {
            node_id: node_id.into(),
            node_group_id: None,
            timestamp: None,
            received_at: None,
            measurements,
            states: Vec::new(),
            extra_data: None,
            boot_id: None,
            sequence: None,
            sensor_keys: Vec::new(),
        }
    }

    /// The node's group, which is also the record's key.
    pub fn group(&self) -> &str {
        self.node_group_id.as_deref().unwrap_or(DEFAULT_GROUP)
    }

    /// The node's group, as a name of its own.
    pub fn group_name(&self) -> Name {
        self.node_group_id.clone().unwrap_or(Name::const_new(DEFAULT_GROUP))
    }

    pub fn has_readings(&self) -> bool {
        !self.measurements.is_empty() || !self.states.is_empty()
    }

    /// Checks what the types don't: the limits, and the fields that go together.
    pub fn validate(&self) -> Result<(), InvalidTelemetry> {
        let invalid = |field: &str, message: String| Err(InvalidTelemetry { field: field.into(), message });
        let ids = [
            ("nodeId", Some(&self.node_id)),
            ("nodeGroupId", self.node_group_id.as_ref()),
            ("bootId", self.boot_id.as_ref()),
        ];
        for (field, id) in ids {
            if let Some(message) = id.and_then(|id| name_problem(id)) {
                return invalid(field, message);
            }
        }
        if self.boot_id.is_some() && self.sequence.is_none() {
            return invalid(
                "sequence",
                "is needed with bootId, to tell a resent event from a new one".into(),
            );
        }
        if self.received_at.is_some_and(|time| time.civil().is_none()) {
            return invalid("receivedAt", "is not a time in Unix milliseconds".into());
        }
        let count = self.measurements.len();
        if count > limits::MEASUREMENTS {
            let message = format!("has {count} entries; send at most {} an event", limits::MEASUREMENTS);
            return invalid("measurements", message);
        }
        for (index, reading) in self.measurements.iter().enumerate() {
            if let Some((field, message)) = reading_problem(reading) {
                return invalid(&format!("measurements[{index}].{field}"), message);
            }
        }
        if self.states.len() > limits::MEASUREMENTS {
            return invalid("states", format!("has over {} entries; split the event", limits::MEASUREMENTS));
        }
        for (index, State { name, word, label, .. }) in self.states.iter().enumerate() {
            if let Some(message) = [name, word].into_iter().chain(label).find_map(|text| name_problem(text)) {
                return invalid(&format!("states[{index}]"), message);
            }
        }
        let extra = self.extra_data.as_ref().and_then(|data| serde_json::to_vec(data).ok());
        match extra.map(|json| json.len()) {
            Some(bytes) if bytes > limits::EXTRA_DATA_BYTES => {
                invalid("extraData", format!("is {bytes} bytes; the limit is {}", limits::EXTRA_DATA_BYTES))
            }
            _ => Ok(()),
        }
    }
}

fn reading_problem(reading: &Reading) -> Option<(&'static str, String)> {
    if !reading.value.is_finite() {
        return Some(("value", "is not a finite number".into()));
    }
    let unit = reading.unit.as_deref().filter(|unit| !unit.is_empty());
    let name = name_problem(&reading.name).map(|message| ("name", message));
    name.or_else(|| unit.and_then(name_problem).map(|message| ("unit", message)))
        .or_else(|| Some(("label", name_problem(reading.label.as_ref()?)?)))
}

fn name_problem(name: &str) -> Option<String> {
    match name.len() {
        0 => Some("is empty".into()),
        1..=limits::NAME_BYTES => None,
        bytes => Some(format!("is {bytes} bytes; the limit is {}", limits::NAME_BYTES)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with(field: &str, value: Value) -> Result<Telemetry, serde_json::Error> {
        let mut event = json!({"nodeId": "pi-1", "measurements": []});
        event[field] = value;
        serde_json::from_value(event)
    }

    #[test]
    fn a_timestamp_is_read_in_every_scale_and_as_text() {
        for time in [
            json!(1_780_300_802.25),
            json!(1_780_300_802_250_u64),
            json!(1_780_300_802_250_999_u64),
            json!(1_780_300_802_250_999_999_u64),
            json!("2026-06-01T10:00:02.25+02:00"),
        ] {
            assert_eq!(with("timestamp", time).unwrap().timestamp, Some(Timestamp(1_780_300_802_250)));
        }
        assert_eq!(with("timestamp", Value::Null).unwrap().timestamp, None);
        for time in [json!("2026-06-01 10:00"), json!(1e300), json!(-1e300), json!(true)] {
            assert!(with("timestamp", time).is_err());
        }
    }

    #[test]
    fn a_time_in_1970_is_still_in_1970_after_a_round_trip() {
        let event = with("timestamp", json!("1970-01-21T14:31:40.802Z")).unwrap();
        let again: Telemetry = serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap();
        assert_eq!(again.timestamp, Some(Timestamp(1_780_300_802)));
    }

    #[test]
    fn a_broken_limit_names_its_field() {
        let reading = json!({"name": "t", "value": 1});
        for (field, value, named) in [
            ("nodeId", json!(""), "nodeId"),
            ("nodeGroupId", json!("g".repeat(129)), "nodeGroupId"),
            ("bootId", json!("b"), "sequence"),
            ("measurements", json!(vec![&reading; 1_001]), "measurements"),
            ("measurements", json!([reading, {"name": "", "value": 1}]), "measurements[1].name"),
            ("extraData", json!({"note": "x".repeat(4_096)}), "extraData"),
        ] {
            assert_eq!(with(field, value).unwrap().validate().unwrap_err().field, named);
        }
        assert_eq!(with("measurements", json!(vec![&reading; 1_000])).unwrap().validate(), Ok(()));
    }
}
