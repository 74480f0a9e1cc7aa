//! A form's fields, as weather stations send them to Ecowitt's and Weather Underground's servers.

use swale_events::{Reading, State, Telemetry, Timestamp, limits};
use swale_units::split_label;

use super::units::StatedUnits;
use super::{Decoded, Decoder, Found, MAX_KEYS, is_secret};
use crate::Refusal;
use crate::number::{Decimal, Number};
use crate::sensors::{is_among, of_field};
use crate::time::{Stamp, Zone};

/// In lower case.
const NOT_READINGS: &str = "id node group dateutc action realtime rtfreq";
/// What a station sends for a sensor that it doesn't have.
const NO_READING: f64 = -9_999.0;
/// A station's `PASSKEY` is a hash of its MAC address, and so many characters of it tell stations apart.
const PASSKEY_CHARACTERS: usize = 6;

pub(super) fn is_line(line: &str) -> bool {
    let is_key = |key: &str| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    line.split_once('=').is_some_and(|(key, rest)| !key.is_empty() && is_key(key) && rest.contains('&'))
}

pub(super) fn event(line: &str, decoder: &Decoder) -> Decoded {
    // Validation refuses what is past the limit, so there is no use in making more of it.
    let fields = Vec::from_iter(form_urlencoded::parse(line.as_bytes()).take(4 * limits::MEASUREMENTS));
    let fields = || fields.iter().map(|(key, value)| (&**key, &**value));
    let field =
        |name| fields().find(|(key, value)| *key == name && !value.is_empty()).map(|(_, value)| value);
    let (time, passkey) = (field("dateutc"), field("PASSKEY"));
    let readings =
        fields().filter(|(key, _)| !key.is_empty() && !is_secret(key) && !is_among(NOT_READINGS, key));
    let units = StatedUnits::among(fields());
    let reach = units
        .reach(readings.clone().filter(|(_, text)| Number::of(text.trim()).is_some()).map(|(key, _)| key));
    let mut found = Found::default();
    for (key, text) in readings {
        let number = Number::of(text.trim());
        let fixed = station_unit(key).filter(|_| time.is_some() || passkey.is_some());
        let unit = fixed.or_else(|| units.of(key, reach)).or_else(|| Some(split_label(key)?.1));
        match number.value(Decimal::Point).filter(|value| *value != NO_READING) {
            Some(value) => found.measurements.push(Reading::new(key, value, unit)),
            None => found.states.extend(State::new(key, text).filter(|_| number == Number::Text)),
        }
    }
    if found.is_empty() {
        return Err(Refusal::new("the form has no reading"));
    }
    let timestamp = station_time(time.unwrap_or("now"))?;
    let by_passkey =
        passkey.map(|key| format!("ecowitt-{}", &key[..key.floor_char_boundary(PASSKEY_CHARACTERS)]));
    let station = field("ID").or(by_passkey.as_deref());
    let node = field("node").or(station.filter(|_| decoder.node.is_none()));
    let keys =
        fields().filter(|(key, _)| !matches!(*key, "node" | "ID")).chain(station.map(|id| ("station", id)));
    Ok(Telemetry {
        timestamp,
        node_group_id: field("group").map(Into::into),
        sensor_keys: keys.filter_map(|(key, value)| of_field(key, value)).take(MAX_KEYS).collect(),
        ..decoder.event(node, found)?
    })
}

/// The value of `dateutc`.
pub(super) fn station_time(time: &str) -> Result<Option<Timestamp>, Refusal> {
    let read = Stamp::read_sure(time).and_then(|stamp| stamp.in_zone(Zone::UTC));
    if read.is_none() && time != "now" {
        return Err(Refusal::of(
            "dateutc",
            format!("`{time}` is not a time such as 2026-06-01 10:00:00, or `now`"),
        ));
    }
    Ok(read)
}

/// Both protocols fix a unit for each key, whatever the station's display shows.
pub(super) fn station_unit(key: &str) -> Option<&'static str> {
    let has = |words: &str| words.split(' ').any(|word| key.contains(word));
    // Without the number of its channel.
    let sensor = key.trim_end_matches(|sign: char| sign.is_ascii_digit());
    Some(match () {
        () if has("batt") => return None,
        () if matches!(sensor, "soil_ec_temp" | "bgt" | "wbgt") => "°F",
        () if sensor == "soil_ec_hum" => "%",
        () if sensor == "soil_ec" => "µS/cm",
        () if matches!(sensor, "depth_ch" | "air_ch" | "thi_ch") => "mm",
        () if key == "vpd" => "inHg",
        () if key == "lightning" => "km",
        () if key == "total_piezo" => "in",
        () if key.ends_with('f') && has("temp dew chill feel heat") || key.starts_with("tf_") => "°F",
        () if has("humi moisture wetness") => "%",
        () if has("barom") && key.ends_with("in") => "inHg",
        () if has("mph maxdailygust") => "mph",
        () if has("winddir gustdir") => "°",
        () if matches!(key, "rainratein" | "rrain_piezo") => "in/h",
        () if has("rainin rain_piezo") && key != "srain_piezo" => "in",
        () if key == "solarradiation" => "W/m²",
        () => return None,
    })
}
