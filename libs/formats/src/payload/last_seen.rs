//! The times by which a bridge, which may publish its cache again at any moment, says how old the values are.

use serde_json::Value;
use swale_events::Timestamp;

use super::Decoder;
use super::object::unasked_time;
use super::walk::text;
use crate::time::{Stamp, Zone};

/// In lower case, and without `_` and `-`.
const SEEN_KEYS: [&str; 6] =
    ["lastseen", "lastseenat", "lastseenepoch", "lastheard", "lastactive", "lastreported"];
const UPDATE_KEYS: [&str; 2] = ["lastupdated", "lastupdate"];

/// When the bridge that sent a JSON object had last heard from the device, if the object says so.
pub fn last_seen(object: &Value) -> Option<Timestamp> {
    last_seen_in(object, &Decoder::default()).map(|(_, time)| time)
}

/// As [`last_seen`], with the name that it would have as a reading.
pub(super) fn last_seen_in<'a>(object: &'a Value, decoder: &Decoder) -> Option<(&'a str, Timestamp)> {
    // deCONZ gives this in UTC without saying so, and its `lastseen` only to the minute.
    let of_state =
        object["state"]["lastupdated"].as_str().and_then(|time| Stamp::read_sure(time)?.in_zone(Zone::UTC));
    of_state.map(|time| ("state.lastupdated", time)).or_else(|| time_under(object, &SEEN_KEYS, decoder))
}

/// This may also be about a device's settings, so it counts only where the object has no other time.
pub(super) fn last_update_in<'a>(object: &'a Value, decoder: &Decoder) -> Option<(&'a str, Timestamp)> {
    time_under(object, &UPDATE_KEYS, decoder)
}

fn time_under<'a>(object: &'a Value, keys: &[&str], decoder: &Decoder) -> Option<(&'a str, Timestamp)> {
    let is_one = |key: &str| {
        let letters = key.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase());
        key.starts_with(['l', 'L']) && keys.iter().any(|known| letters.clone().eq(known.bytes()))
    };
    let mut fields = object.as_object()?.iter().filter(|(key, _)| is_one(key));
    fields.find_map(|(key, time)| Some((key.as_str(), unasked_time(&text(time)?, decoder)?)))
}
