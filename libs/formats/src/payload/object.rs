//! Any JSON object: its readings, its node and its time.

use serde_json::Value;
use swale_events::{Telemetry, Timestamp};

use super::form::station_time;
use super::last_seen::{last_seen_in, last_update_in};
use super::walk::{Walk, text};
use super::{Decoded, Decoder};
use crate::Refusal;
use crate::time::Stamp;

const NODE_KEYS: [&str; 3] = ["nodeId", "node_id", "node"];
const GROUP_KEYS: [&str; 2] = ["nodeGroupId", "group"];
const TIME_KEYS: [&str; 5] = ["timestamp", "time", "Time", "ts", "created_at"];
/// Where ChirpStack has each radio gateway's time, and its own.
const RECEPTION_TIMES: [&str; 3] = ["time", "gwTime", "nsTime"];

/// Where a LoRaWAN server puts things. The numbers elsewhere in its messages are about the radio.
struct Envelope {
    node: &'static str,
    time: &'static str,
    values: &'static str,
    remedy: &'static str,
}

const ENVELOPES: [Envelope; 2] = [
    Envelope {
        node: "/end_device_ids/device_id",
        time: "/received_at",
        values: "/uplink_message/decoded_payload",
        remedy: "give the device an uplink payload formatter in The Things Stack",
    },
    Envelope {
        node: "/deviceInfo/devEui",
        time: "/time",
        values: "/object",
        remedy: "give its device profile a codec in ChirpStack",
    },
];

/// One event, and one more for each record that has a time of its own. With `is_message`, it is not from a file.
pub(super) fn events(json: &str, decoder: &Decoder, is_message: bool) -> Result<Vec<Decoded>, Refusal> {
    let root: Value =
        serde_json::from_str(json).map_err(|error| Refusal::new(format!("not valid JSON: {error}")))?;
    if !root.is_object() {
        return Err(Refusal::new("not a JSON object"));
    }
    let at = |pointer: &Option<String>| {
        let missing = |pointer| Refusal::of(pointer, "the message has nothing at this pointer");
        pointer.as_ref().map(|pointer| root.pointer(pointer).ok_or_else(|| missing(pointer))).transpose()
    };
    let (mut node, mut time, mut values) =
        (at(&decoder.node_pointer)?, at(&decoder.time_pointer)?, at(&decoder.values_pointer)?);
    // The Things Stack's storage wraps each message.
    let inner = root.get("result").unwrap_or(&root);
    if let Some(envelope) = ENVELOPES.iter().find(|envelope| inner.pointer(envelope.node).is_some()) {
        let undecoded = || Refusal::new(format!("the message has no decoded values; {}", envelope.remedy));
        values = Some(values.or(inner.pointer(envelope.values)).ok_or_else(undecoded)?);
        node = node.or(inner.pointer(envelope.node));
        time = time.or(inner.pointer(envelope.time));
    }

    let (mut found, records) = Walk::new(&root, decoder, is_message).through(values.unwrap_or(&root))?;
    let last_seen = last_seen_in(&root, decoder);
    let last_update = last_update_in(&root, decoder);
    let is_reading = |name: &str| {
        ![&NODE_KEYS[..], &GROUP_KEYS, &TIME_KEYS].iter().any(|keys| keys.contains(&name))
            && last_seen.iter().chain(&last_update).all(|(key, _)| *key != name)
    };
    found.measurements.retain(|reading| is_reading(&reading.name));
    found.states.retain(|state| is_reading(&state.name));
    if found.is_empty() && records.is_empty() {
        return Err(Refusal::new("the object holds no number and no state"));
    }
    // `{"name": "temperature", "value": 21.5, "unit": "°C"}`, or `value` alone under a topic that names it.
    if let Some(name) = root["name"].as_str().or(decoder.name.as_deref()) {
        for reading in found.measurements.iter_mut().filter(|reading| reading.name == "value") {
            let unit = root["unit"].as_str().or(decoder.unit.as_deref()).map(Into::into);
            (reading.name, reading.unit, reading.label) = (name.into(), unit.or(reading.unit.take()), None);
        }
        for state in found.states.iter_mut().filter(|state| state.name == "value") {
            (state.name, state.label) = (name.into(), None);
        }
    }
    let first = |object: &Value, keys: &[&str]| keys.iter().find_map(|key| text(object.get(key)?));
    let timestamp = match time {
        Some(time) => Some(decoder.time(&text(time).unwrap_or_default())?),
        None => {
            let stated = first(&root, &["dateutc"])
                .and_then(|time| station_time(&time).ok()?)
                .or_else(|| unasked_time(&first(&root, &TIME_KEYS)?, decoder))
                .or(last_update.map(|(_, time)| time));
            // No value is newer than the last word from its device, whenever a bridge has sent it on.
            stated.into_iter().chain(last_seen.map(|(_, time)| time)).min()
        }
    };
    let timestamp = match timestamp {
        Some(time) if time.is_unset() => reception_time(inner, decoder).or(timestamp),
        None if !is_message => records.iter().map(|record| record.time).max(),
        _ => timestamp,
    };
    let node = node.map(|node| text(node).unwrap_or_default()).or_else(|| first(&root, &NODE_KEYS));
    let event = |timestamp, own_node: Option<String>, found| {
        let node_group_id = first(&root, &GROUP_KEYS).map(Into::into);
        Ok(Telemetry {
            timestamp,
            node_group_id,
            ..decoder.event(own_node.as_deref().or(node.as_deref()), found)?
        })
    };
    let records = records
        .into_iter()
        .map(|record| event(Some(record.time), first(record.object, &NODE_KEYS), record.found));
    Ok(records.chain((!found.is_empty()).then(|| event(timestamp, None, found))).collect())
}

/// An uplink's own time comes from one gateway's GPS clock, which may be unset while other clocks are right.
fn reception_time(uplink: &Value, decoder: &Decoder) -> Option<Timestamp> {
    let times =
        uplink["rxInfo"].as_array()?.iter().flat_map(|gateway| RECEPTION_TIMES.map(|key| &gateway[key]));
    times.filter_map(|time| unasked_time(time.as_str()?, decoder)).find(|time| !time.is_unset())
}

/// A local time in an unknown zone, as Tasmota sends, is worse than the time of arrival.
pub(super) fn unasked_time(text: &str, decoder: &Decoder) -> Option<Timestamp> {
    match Stamp::read_sure(text)? {
        Stamp::Instant(instant) => Some(instant),
        local => local.in_zone(decoder.timezone.as_ref()?),
    }
}
