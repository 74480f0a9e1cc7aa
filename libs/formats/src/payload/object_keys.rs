//! The keys of a JSON object that may tell its node's sensors apart.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::{Map, Value};
use swale_events::{Evidence, SensorKey};

use super::MAX_KEYS;
use super::walk::{Record, text, value_key};
use crate::sensors::{is_among, may_name_a_sensor, of_field, of_tag, sensor_key, without_indices};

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
            keys.extend(
                inner.iter().filter_map(|(tag, value)| Some(of_tag(tag, &key_text(value)?))).map(nested),
            );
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

/// Takes the records and the keys of an array's elements that have no times of their own, and so are of one moment.
/// A key that differs between them tells sensors apart, whatever its values. A number that only changes from message
/// to message doesn't.
pub(super) fn weigh_keys(records: &mut [Record<'_>], elements: &[(Range<usize>, Vec<SensorKey>)]) {
    let Some((_, firsts)) = elements.first() else { return };
    let differs = |first: &&SensorKey| {
        let mut keys = elements.iter().flat_map(|(_, keys)| keys);
        first.evidence != Evidence::Clash
            && keys.any(|key| key.name == first.name && key.value != first.value)
    };
    let differing = Vec::from_iter(firsts.iter().filter(differs).map(|key| &key.name));
    let identities = BTreeSet::from_iter(elements.iter().map(|(_, keys)| {
        Vec::from_iter(keys.iter().filter(|key| differing.contains(&&key.name)).map(|key| &key.value))
    }));
    for (range, own) in elements {
        for record in &mut records[range.clone()] {
            for key in &mut record.keys {
                if differing.contains(&&key.name) {
                    key.evidence = Evidence::Change;
                } else if key.evidence == Evidence::Return && own.contains(key) {
                    key.evidence = Evidence::Clash;
                }
            }
            if identities.len() == elements.len() {
                label_without_indices(record);
            }
        }
    }
}

/// Where a message names its node, its `id` may well be the message's own, and its `channel` its radio's.
pub(super) fn weigh_keys_of_named_node(keys: &mut [SensorKey], message: &Value) {
    let is_transmitter = || message.as_object().and_then(transmitter).is_some();
    for key in keys {
        if is_among("id uid uuid", &key.name) && !is_transmitter() {
            key.evidence = Evidence::Return;
        } else if is_among("channel", &key.name) && RADIO_KEYS.iter().any(|key| message.get(key).is_some()) {
            key.evidence = Evidence::Clash;
        }
    }
}

/// By such a label Ingestion knows a sensor again, wherever it stands in its array.
fn label_without_indices(record: &mut Record<'_>) {
    for reading in &mut record.found.measurements {
        reading.label.get_or_insert_with(|| without_indices(&reading.name));
    }
    for state in &mut record.found.states {
        state.label.get_or_insert_with(|| without_indices(&state.name));
    }
}

fn own_keys(fields: &Map<String, Value>) -> impl Iterator<Item = SensorKey> {
    let named = fields.iter().filter(|(key, _)| may_name_a_sensor(key));
    named.filter_map(|(key, value)| {
        let mut found = of_field(key, &key_text(value)?)?;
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
    let parts =
        Vec::from_iter(["model", "id", "channel"].iter().filter_map(|key| key_text(fields.get(*key)?)));
    Some(sensor_key("id", &parts.join("-"), Evidence::Change))
}

/// Some writers put `7.0` for 7, which is the same sensor.
fn key_text(value: &Value) -> Option<String> {
    match value.as_f64().filter(|_| value.is_f64()) {
        Some(number) => Some(number.to_string()),
        None => text(value),
    }
}
