//! Any JSON object: its readings, its node and its time.

use serde_json::Value;
use swale_events::{Telemetry, Timestamp};

use super::form::station_time;
use super::last_seen::{last_seen_in, last_update_in};
use super::lorawan::{self, Envelope};
use super::object_keys::{sensor_keys, weigh_keys_of_named_node};
use super::spread_time::SpreadTime;
use super::walk::{Record, Walk, text};
use super::{Decoded, Decoder};
use crate::Refusal;
use crate::time::Stamp;

const NODE_KEYS: [&str; 3] = ["nodeId", "node_id", "node"];
const GROUP_KEYS: [&str; 2] = ["nodeGroupId", "group"];
const TIME_KEYS: [&str; 5] = ["timestamp", "time", "Time", "ts", "created_at"];
/// Each of a message's records gets a copy of its keys.
const MAX_SHARED_KEYS: usize = 100_000;

/// One event, and one more for each record. A LoRaWAN server's news of anything but data gives none.
/// With `is_message`, it is not from a file.
pub(super) fn events(json: &str, decoder: &Decoder, is_message: bool) -> Result<Vec<Decoded>, Refusal> {
    let root: Value = serde_json::from_str(json).map_err(|error| Refusal::of_json(&error, &error))?;
    if !root.is_object() {
        return Err(Refusal::new("not a JSON object"));
    }
    let envelope = Envelope::around(&root);
    let is_at_pointer =
        decoder.values_pointer.as_ref().is_some_and(|pointer| root.pointer(pointer).is_some());
    if envelope.as_ref().is_some_and(|envelope| !envelope.has_data()) && !is_at_pointer {
        return Ok(Vec::new());
    }
    let at = |pointer: &Option<String>| {
        let missing = |pointer| Refusal::of(pointer, "the message has nothing at this pointer");
        pointer.as_ref().map(|pointer| root.pointer(pointer).ok_or_else(|| missing(pointer))).transpose()
    };
    let time = at(&decoder.time_pointer)?.or(envelope.as_ref().and_then(Envelope::time));
    let values = match (at(&decoder.values_pointer)?, &envelope) {
        (Some(values), _) => values,
        (None, Some(envelope)) => envelope.values()?,
        (None, None) => &root,
    };

    let (mut found, records) = Walk::new(&root, decoder, is_message).through(values)?;
    let pointed_at = |record: &Record<'_>| text(record.object.pointer(decoder.node_pointer.as_ref()?)?);
    let (node, is_in_records) = match at(&decoder.node_pointer) {
        Err(_) if records.iter().any(|record| pointed_at(record).is_some()) => (None, true),
        node => (node?.or(envelope.as_ref().and_then(Envelope::node)), false),
    };
    let last_seen = last_seen_in(&root, decoder);
    let last_update = last_update_in(&root, decoder);
    let spread =
        decoder.timezone.as_ref().filter(|_| !is_message).and_then(|zone| SpreadTime::of(&root, zone));
    let spread =
        spread.filter(|spread| decoder.time_pointer.as_ref().map_or(time.is_none(), |at| spread.is_at(at)));
    let is_reading = |name: &str| {
        ![&NODE_KEYS[..], &GROUP_KEYS, &TIME_KEYS].iter().any(|keys| keys.contains(&name))
            && last_seen.iter().chain(&last_update).all(|(key, _)| *key != name)
            && spread.as_ref().is_none_or(|spread| !spread.keys.contains(&name))
    };
    found.measurements.retain(|reading| is_reading(&reading.name));
    found.states.retain(|state| is_reading(&state.name));
    if found.is_empty() && records.is_empty() {
        return Err(Refusal::new("the object holds no number and no state"));
    }
    // `{"name": "temperature", "value": 21.5, "unit": "°C"}`, or `value` alone under a topic that names it.
    if let Some(name) = root["name"].as_str().or(decoder.name.as_deref()) {
        for reading in found.measurements.iter_mut().filter(|reading| reading.name == "value") {
            reading.name = name.into();
            reading.unit = reading.unit.take().or_else(|| decoder.unit.clone());
            reading.label = None;
        }
        for state in found.states.iter_mut().filter(|state| state.name == "value") {
            (state.name, state.label) = (name.into(), None);
        }
    }
    let first = |object: &Value, keys: &[&str]| keys.iter().find_map(|key| text(object.get(key)?));
    let spread_time = spread.as_ref().map(|spread| spread.time);
    let timestamp = match time {
        Some(_) if spread_time.is_some() => spread_time,
        Some(time) => Some(decoder.time(&text(time).unwrap_or_default())?),
        None => {
            let stated = first(&root, &["dateutc"])
                .and_then(|time| station_time(&time).ok()?)
                .or(spread_time)
                .or_else(|| unasked_time(&first(&root, &TIME_KEYS)?, decoder))
                .or(last_update.map(|(_, time)| time));
            // No value is newer than the last word from its device, whenever a bridge has sent it on.
            stated.into_iter().chain(last_seen.map(|(_, time)| time)).min()
        }
    };
    let timestamp = match timestamp {
        Some(time) if time.is_unset() => lorawan::reception_time(&root, decoder).or(timestamp),
        None if !is_message => records.iter().filter_map(|record| record.time).max(),
        _ => timestamp,
    };
    let node = node.map(|node| text(node).unwrap_or_default()).or_else(|| first(&root, &NODE_KEYS));
    // The rest of an envelope is about the radio.
    let mut keys = sensor_keys(if envelope.is_some() { values } else { &root }, "");
    if envelope.is_none() && !std::ptr::eq(values, &root) {
        keys.extend(sensor_keys(values, "values"));
    }
    keys.retain(|key| !NODE_KEYS.contains(&&*key.name) || node.as_deref() != Some(&*key.value));
    if node.is_some() {
        weigh_keys_of_named_node(&mut keys, &root);
    }
    if is_message && records.len() * keys.len() > MAX_SHARED_KEYS {
        return Err(Refusal::new("the message has too many records for its tags; send fewer at once"));
    }
    let event = |timestamp, own_node: Option<String>, sensor_keys, found| -> Decoded {
        Ok(Telemetry {
            timestamp,
            node_group_id: first(&root, &GROUP_KEYS).map(Into::into),
            sensor_keys,
            ..decoder.event(own_node.as_deref().or(node.as_deref()), found)?
        })
    };
    let mut events = Vec::from_iter(records.into_iter().map(|record| {
        let own_node = pointed_at(&record).filter(|_| is_in_records);
        let own_node = own_node.or_else(|| record.time.and(first(record.object, &NODE_KEYS)));
        event(record.time.or(timestamp), own_node, [&keys[..], &record.keys].concat(), record.found)
    }));
    events.extend((!found.is_empty()).then(|| event(timestamp, None, keys, found)));
    if let Some(frame) = envelope.map_or_else(|| lorawan::bare_frame(&root), |envelope| envelope.frame()) {
        events.iter_mut().flatten().enumerate().for_each(|(nth, event)| frame.mark(event, nth));
    }
    Ok(events)
}

/// A local time in an unknown zone, as Tasmota sends, is worse than the time of arrival.
pub(super) fn unasked_time(text: &str, decoder: &Decoder) -> Option<Timestamp> {
    match Stamp::read_sure(text)? {
        Stamp::Instant(instant) => Some(instant),
        local => local.in_zone(decoder.timezone.as_ref()?),
    }
}
