//! The keys of a JSON object that may tell its node's sensors apart.

use serde_json::{Map, Value};
use swale_events::{Evidence, SensorKey};

use super::MAX_KEYS;
use super::walk::{text, value_key};
use crate::sensors::{is_among, may_name_a_sensor, of_field, of_tag, without_indices};

/// Objects whose keys are about the whole message. Those of any other are only about the readings in it.
const DESCRIPTIONS: &str = "meta metadata header info device sensor source data payload fields";
/// Objects whose every key is a tag.
const TAG_SETS: &str = "tags labels";
/// Beside one of these, `channel` is a radio's.
const RADIO_KEYS: [&str; 7] = ["rssi", "RSSI", "snr", "ssid", "bssid", "freq", "frequency"];

/// `path` is the object's, or empty for the message itself.
pub(super) fn sensor_keys(object: &Value, path: &str) -> Vec<SensorKey> {
    let Some(fields) = object.as_object() else { return Vec::new() };
    let mut keys = match transmitter(fields) {
        Some(key) => vec![key],
        None => own_keys(fields).collect(),
    };
    for (name, inner) in fields.iter().filter_map(|(name, inner)| Some((name, inner.as_object()?))) {
        let nested = |key: SensorKey| SensorKey { name: format!("{name}.{}", key.name).into(), ..key };
        if is_among(DESCRIPTIONS, name) {
            keys.extend(own_keys(inner).map(nested));
        } else if is_among(TAG_SETS, name) {
            keys.extend(inner.iter().filter_map(|(tag, value)| Some(of_tag(tag, &text(value)?))).map(nested));
        }
    }
    keys.truncate(MAX_KEYS);
    if !path.is_empty() {
        for key in &mut keys {
            key.name = without_indices(&format!("{path}.{}", key.name));
        }
    }
    keys
}

fn own_keys(fields: &Map<String, Value>) -> impl Iterator<Item = SensorKey> {
    let named = fields.iter().filter(|(key, _)| may_name_a_sensor(key));
    named.filter_map(|(key, value)| {
        let mut found = of_field(key, &text(value)?)?;
        // Beside a `value`, this names the quantity.
        if key == "name" && value_key(fields).is_some() {
            return None;
        }
        if key.eq_ignore_ascii_case("channel") && RADIO_KEYS.iter().any(|key| fields.contains_key(*key)) {
            found.evidence = Evidence::Return;
        }
        Some(found)
    })
}

/// rtl_433 tells its transmitters apart by these three together.
fn transmitter(fields: &Map<String, Value>) -> Option<SensorKey> {
    fields.get("model").and(fields.get("time")).and(fields.get("id").or(fields.get("channel")))?;
    let parts = Vec::from_iter(["model", "id", "channel"].iter().filter_map(|key| text(fields.get(*key)?)));
    Some(SensorKey { name: "id".into(), value: parts.join("-").into(), evidence: Evidence::Change })
}
