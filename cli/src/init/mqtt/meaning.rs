//! Which quantity a sensor's values are of, and which sensors to leave out.

use swale_units::{Converter, is_known};

use super::device::{Device, Sensor, slug};

/// Home Assistant's device classes of numbers, each with its quantity and that one's unit.
const NUMBERS: [(&str, &str, &str); 18] = [
    ("atmospheric_pressure", "pressure", "hPa"),
    ("battery", "battery", "percent"),
    ("carbon_dioxide", "co2", "ppm"),
    ("current", "current", "A"),
    ("distance", "distance", "m"),
    ("energy", "energy", "kWh"),
    ("humidity", "humidity", "percent"),
    ("illuminance", "illuminance", "lx"),
    ("irradiance", "irradiance", "W/m²"),
    ("moisture", "moisture", "percent"),
    ("pm10", "pm10", "µg/m³"),
    ("pm25", "pm25", "µg/m³"),
    ("power", "power", "W"),
    ("pressure", "pressure", "hPa"),
    ("temperature", "temperature", "celsius"),
    ("voltage", "voltage", "V"),
    ("weight", "weight", "kg"),
    ("wind_speed", "wind_speed", "m/s"),
];
/// Its classes of sensors with two states, each with its quantity, and what on and off mean.
const STATES: [(&str, &str, [&str; 2]); 6] = [
    ("battery", "battery_low", ["on", "off"]),
    ("door", "door", ["open", "closed"]),
    ("garage_door", "door", ["open", "closed"]),
    ("moisture", "leak", ["wet", "dry"]),
    ("opening", "door", ["open", "closed"]),
    ("window", "window", ["open", "closed"]),
];
const RADIO_WORDS: &str = "linkquality lqi rssi snr wifi";
const CHIP_WORDS: &str = "chip cpu mcu pcb";
/// These mean the chip only right before `temp`, since `esp32_bench_temperature` is of a bench.
const CHIP_PHRASES: &str = "board_temp device_temp esp32_temp esp_temp internal_temp";
/// With one of these in its name, a value has the unit of its class, and is of something else.
const OTHER_WORDS: &str = "alarm apparent avg average battery calibration daily delta dew dewpoint feels gust index max min \
    offset reactive sea setpoint soil target today water windchill yesterday";
/// Devices call these diagnostic, and people want them all the same.
const WANTED_CLASSES: [&str; 3] = ["battery", "energy", "power"];
/// Leaves room for a number that makes it unique.
const MAX_NAME_BYTES: usize = 36;

pub(super) struct Meaning {
    pub(super) name: String,
    pub(super) unit: Option<String>,
    /// What on and off mean, for a sensor that has two states.
    pub(super) states: Option<[&'static str; 2]>,
}

/// An error says why the sensor is left out.
pub(super) fn of(sensor: &Sensor, device: &Device) -> Result<Meaning, &'static str> {
    let key = slug(&sensor.key, "_", usize::MAX);
    let has_word = |words: &str| key.split('_').any(|word| words.split(' ').any(|known| known == word));
    let class = class_of(sensor, &key);
    if class == "signal_strength" || class == "connectivity" || has_word(RADIO_WORDS) {
        return Err("it is about the radio");
    }
    let names_chip = has_word(CHIP_WORDS) || CHIP_PHRASES.split(' ').any(|phrase| key.contains(phrase));
    if class == "temperature" && (names_chip || key == "temperature" && is_metering_plug(sensor, device)) {
        return Err("it is the device's own temperature");
    }
    if sensor.is_diagnostic && !WANTED_CLASSES.contains(&class) {
        return Err("it is about the device itself");
    }
    if let Some(obstacle) = sensor.obstacle {
        return Err(obstacle);
    }
    if sensor.words.is_some() {
        return Ok(match STATES.iter().find(|(known, ..)| *known == class) {
            Some((_, name, states)) => Meaning { name: (*name).into(), unit: None, states: Some(*states) },
            None => Meaning { name: own_name(&key), unit: None, states: Some(["on", "off"]) },
        });
    }
    if sensor.unit.as_ref().is_some_and(|unit| unit.is_empty() || unit.len() > 32) {
        return Err("its unit is no unit");
    }
    let usual = NUMBERS.iter().find(|(known, ..)| *known == class);
    let (name, unit) = match (usual, &sensor.unit) {
        (Some(_), None) => return Err("it states no unit"),
        (Some((_, name, unit)), Some(own)) if converts(own, unit) => {
            let is_other = has_word(OTHER_WORDS) && class != "moisture" && class != "battery";
            (if is_other { own_name(&key) } else { (*name).into() }, Some((*unit).into()))
        }
        (Some(_), Some(_)) if class == "temperature" => return Err("Swale doesn't know its unit"),
        (_, unit) => (own_name(&key), unit.clone()),
    };
    Ok(Meaning { name, unit, states: None })
}

/// Makers of their own sensors often give a unit and no class.
fn class_of<'a>(sensor: &'a Sensor, key: &str) -> &'a str {
    let is_temperature =
        sensor.unit.as_deref().is_some_and(|unit| unit.contains('°') && converts(unit, "celsius"));
    match sensor.class.as_deref() {
        Some(class) => class,
        None if is_temperature => "temperature",
        None if key == "humidity" => "humidity",
        None => "",
    }
}

/// A plug that measures power reports how warm it is inside. One with a probe has humidity too, or names the probe.
fn is_metering_plug(sensor: &Sensor, device: &Device) -> bool {
    let has = |class| device.sensors.iter().any(|other| other.class.as_deref() == Some(class));
    sensor.part.is_none() && !device.relays.is_empty() && has("power") && !has("humidity")
}

pub(super) fn converts(from: &str, to: &str) -> bool {
    from == to || is_known(to) && Converter::to(to).from(from).is_some()
}

fn own_name(key: &str) -> String {
    match key {
        "dewpoint" => "dew_point".into(),
        _ if key.starts_with(|first: char| first.is_ascii_alphabetic()) => slug(key, "_", MAX_NAME_BYTES),
        _ => slug(&format!("value_{key}"), "_", MAX_NAME_BYTES),
    }
}
