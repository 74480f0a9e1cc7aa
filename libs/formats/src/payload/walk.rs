//! Finds the readings in a JSON value, and names them by their paths.

use serde_json::{Map, Value};
use swale_events::{Evidence, Name, Reading, SensorKey, State, Timestamp, limits};
use swale_units::split_label;

use super::form::station_unit;
use super::object::unasked_time;
use super::object_keys::{sensor_keys, weigh_keys};
use super::units::{Reach, StatedUnits, is_unit_key};
use super::{Decoder, Found, MAX_KEYS};
use crate::Refusal;
use crate::number::{Decimal, Number};
use crate::sensors::is_among;

/// Readings in all the records of one object in a message.
const MAX_RECORDED: usize = 20_000;
/// So many copies of a key take the room of one of those.
const KEYS_A_READING: usize = 4;
/// Of the objects around a reading that state units, only so many are asked.
const MAX_UNIT_LEVELS: usize = 4;
/// How the keys of an entry such as `{"type": "Air Temperature", "value": 21.5}` end, in lower case.
const NAME_ENDINGS: &str = "name type label variable quantity parameter measurement";
const VALUE_ENDINGS: &str = "value";
const UNIT_ENDINGS: &str = "unit units uom";
/// The keys within a reading, as in `"Speed": {"Avg": 3, "Max": 5}`, that have its unit.
const STATISTICS: &str = "value min max avg mean average act current now";
const TIME_ENDINGS: &str = "time timestamp date _at";

/// An array's element that has a time of its own, or a key that may name its sensor.
pub(super) struct Record<'a> {
    pub(super) object: &'a Value,
    pub(super) time: Option<Timestamp>,
    pub(super) keys: Vec<SensorKey>,
    pub(super) found: Found,
}

pub(super) struct Walk<'a> {
    root: &'a Value,
    decoder: &'a Decoder,
    records: Vec<Record<'a>>,
    /// Those that the objects around the present place state, the innermost last.
    units: Vec<StatedUnits<'a>>,
    /// How many more readings the records may have.
    room: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Place<'a> {
    path: &'a str,
    /// Where the part of the path begins that is inside a record.
    in_record: Option<usize>,
    /// What the entry says that this is the value of.
    name: Option<&'a str>,
    unit: Option<&'a str>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(root: &'a Value, decoder: &'a Decoder, is_limited: bool) -> Self {
        Self {
            root,
            decoder,
            records: Vec::new(),
            units: Vec::new(),
            room: Some(if is_limited { MAX_RECORDED } else { usize::MAX }),
        }
    }

    /// The readings that are in no record, and the records.
    pub(super) fn through(mut self, value: &'a Value) -> Result<(Found, Vec<Record<'a>>), Refusal> {
        let mut found = Found::default();
        if let Some(fields) = self.root.as_object().filter(|_| !std::ptr::eq(self.root, value)) {
            self.units.push(self.stated_in(fields));
        }
        self.gather(value, Place::default(), &mut found);
        let too_many =
            || Refusal::new(format!("the records have over {MAX_RECORDED} readings; send fewer at once"));
        self.room.map(|_| (found, self.records)).ok_or_else(too_many)
    }

    fn gather(&mut self, value: &'a Value, place: Place<'_>, found: &mut Found) {
        // Validation refuses what is past a limit, so there is no use in making more of it.
        let is_too_long = |reading: &Reading| {
            reading.unit.iter().chain([&reading.name]).any(|text| text.len() > limits::NAME_BYTES)
        };
        let numbers = &found.measurements;
        if numbers.len() > limits::MEASUREMENTS
            || numbers.last().is_some_and(is_too_long)
            || self.room.is_none()
        {
            return;
        }
        let place =
            Place { path: &place.path[..place.path.floor_char_boundary(2 * limits::NAME_BYTES)], ..place };
        match value {
            Value::Object(fields) => self.gather_fields(fields, place, found),
            Value::Array(items) => self.gather_items(items, place, found),
            Value::String(text) if is_serial_number(place.path, text) => place.add_state(text, found),
            Value::String(text) => match Number::with_unit(text.trim()) {
                (Number::Doubtful { mark: Decimal::Comma, .. } | Number::Text, _) => {
                    place.add_state(text, found)
                }
                (number, unit) => self.add(
                    number.value(Decimal::Point),
                    Place { unit: unit.or(place.unit), ..place },
                    found,
                ),
            },
            Value::Bool(value) => place.add_state(if *value { "true" } else { "false" }, found),
            other => self.add(other.as_f64(), place, found),
        }
    }

    fn gather_fields(&mut self, fields: &'a Map<String, Value>, place: Place<'_>, found: &mut Found) {
        let word = |endings: &str| {
            endings.split(' ').find_map(|end| {
                fields.iter().filter(|(key, _)| ends_in(key, end)).find_map(|(_, word)| word.as_str())
            })
        };
        let value_key = value_key(fields);
        let entry = value_key.map(|_| Place { name: word(NAME_ENDINGS), unit: word(UNIT_ENDINGS), ..place });
        if let (Some(entry), Some(Value::Number(number)), Some(Value::String(unit))) =
            (entry, fields.get("value"), fields.get("unit"))
            && !place.path.is_empty()
        {
            return self.add(number.as_f64(), Place { unit: Some(unit), ..entry }, found);
        }
        let units = self.stated_in(fields);
        let numbers = fields.iter().filter(|(_, value)| holds_numbers(value));
        let reach = match value_key {
            Some(_) => Reach::Value,
            None => units.reach(numbers.map(|(key, _)| key.as_str())),
        };
        self.units.push(units);
        for (key, value) in fields {
            let describes_others = value.as_str().is_some_and(|text| {
                let is_description = is_unit_key(key) || entry.is_some() && ends_in(key, NAME_ENDINGS);
                is_description && Number::of(text) == Number::Text
            });
            if describes_others {
                continue;
            }
            let entry = entry.filter(|_| Some(key) == value_key);
            let name = entry.and_then(|entry| entry.name);
            let unit = entry
                .and_then(|entry| entry.unit)
                .or_else(|| self.stated_for(if entry.is_some() { "value" } else { key }, reach))
                .or_else(|| self.stated_for(name?, Reach::Suited))
                .or(place.unit.filter(|_| is_among(STATISTICS, key)));
            // Open-Meteo has `current_units` beside `current`.
            let table = value.is_object().then(|| fields.get(&format!("{key}_units"))).flatten();
            let depth = self.units.len();
            self.units.extend(table.map(|table| with_table(StatedUnits::default(), table)));
            self.gather(value, Place { path: &place.child(key), name, unit, ..place }, found);
            self.units.truncate(depth);
        }
        self.units.pop();
    }

    fn stated_in(&self, fields: &'a Map<String, Value>) -> StatedUnits<'a> {
        // In Zigbee2MQTT's messages, `temperature_unit` is that of the device's display. The number is always in °C.
        if fields.contains_key("linkquality") {
            return StatedUnits::default();
        }
        let mut units =
            StatedUnits::among(fields.iter().filter_map(|(key, text)| Some((key.as_str(), text.as_str()?))));
        // Home Assistant's states.
        if let Some(unit) = fields.get("attributes").and_then(|all| all["unit_of_measurement"].as_str()) {
            units.add_named("state", unit);
        }
        fields.get("units").into_iter().fold(units, with_table)
    }

    /// `reach` is that of the innermost object's general unit.
    fn stated_for(&self, key: &str, reach: Reach) -> Option<&'a str> {
        let reaches = [reach].into_iter().chain(std::iter::repeat(Reach::Suited));
        let around = self.units.iter().rev().zip(reaches).filter(|(units, _)| !units.is_empty());
        around.take(MAX_UNIT_LEVELS).find_map(|(units, reach)| units.of(key, reach))
    }

    fn gather_items(&mut self, items: &'a [Value], place: Place<'_>, found: &mut Found) {
        let mut untimed = Vec::new();
        for (index, item) in items.iter().enumerate() {
            if self.room.is_none() {
                return;
            }
            let path = &place.child(index);
            let place = Place { path, name: None, ..place };
            let (time, keys) = (self.time_of(item), sensor_keys(item, path));
            if time.is_none() && keys.iter().all(|key| key.evidence == Evidence::Clash) {
                self.gather(item, place, found);
                continue;
            }
            let (mut own, first_inner) = (Found::default(), self.records.len());
            let in_record = time.map(|_| path.len() + 1).or(place.in_record);
            self.gather(item, Place { in_record, ..place }, &mut own);
            if let Some((key, _)) = time {
                let time_path = place.child(key);
                own.measurements.retain(|reading| reading.name != time_path);
                own.states.retain(|state| state.name != time_path);
            }
            let time = time.map(|(_, time)| time);
            let copied_keys = (self.records.len() - first_inner) * keys.len();
            let taken = own.measurements.len() + own.states.len() + copied_keys / KEYS_A_READING;
            self.room = self.room.and_then(|room| room.checked_sub(taken));
            for inner in &mut self.records[first_inner..] {
                inner.time = inner.time.or(time);
                inner.keys.extend(keys.iter().take(MAX_KEYS.saturating_sub(inner.keys.len())).cloned());
            }
            if !own.is_empty() {
                self.records.push(Record { object: item, time, keys: keys.clone(), found: own });
            }
            untimed.extend(time.is_none().then_some((first_inner..self.records.len(), keys)));
        }
        weigh_keys(&mut self.records, &untimed);
    }

    /// A record's time, and its key. One that has two different times has none.
    fn time_of(&self, item: &'a Value) -> Option<(&'a str, Timestamp)> {
        let fields = item.as_object()?.iter().filter(|(key, _)| *key == "ts" || ends_in(key, TIME_ENDINGS));
        let mut times =
            fields.filter_map(|(key, time)| Some((key.as_str(), unasked_time(&text(time)?, self.decoder)?)));
        times.next().filter(|(_, first)| times.all(|(_, other)| other == *first))
    }

    fn add(&self, number: Option<f64>, place: Place<'_>, found: &mut Found) {
        let key = place.path.rsplit('.').next().unwrap_or_default();
        let fixed = || self.root.get("dateutc").and_then(|_| station_unit(key));
        let unit = place.unit.or_else(fixed).or_else(|| Some(split_label(key)?.1));
        let reading =
            |number| Reading { label: place.label(), ..Reading::new(place.reading_name(), number, unit) };
        found.measurements.extend(number.map(reading));
    }
}

impl Place<'_> {
    fn child(&self, key: impl std::fmt::Display) -> String {
        format!("{}{}{key}", self.path, if self.path.is_empty() { "" } else { "." })
    }

    fn reading_name(&self) -> &str {
        if self.path.is_empty() { "value" } else { self.path }
    }

    fn label(&self) -> Option<Name> {
        let label = self.name.or_else(|| self.path.get(self.in_record?..))?.trim();
        (1..=limits::NAME_BYTES).contains(&label.len()).then(|| label.into())
    }

    fn add_state(&self, word: &str, found: &mut Found) {
        let state =
            State::new(self.reading_name(), word).filter(|_| found.states.len() < limits::MEASUREMENTS);
        found.states.extend(state.map(|state| State { label: self.label(), ..state }));
    }
}

/// A probe's serial number may happen to look like a number, as `031612794011` and `000012794E11` do.
fn is_serial_number(path: &str, text: &str) -> bool {
    let is_key = || is_among("id serial address rom", path.rsplit('.').next().unwrap_or(path));
    matches!(text.len(), 12 | 16) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) && is_key()
}

/// The key of an entry's value, if the object is one.
pub(super) fn value_key(fields: &Map<String, Value>) -> Option<&String> {
    let mut keys = fields.keys().filter(|key| ends_in(key, VALUE_ENDINGS));
    let only = keys.next().filter(|_| keys.next().is_none());
    fields.get_key_value("value").map(|(key, _)| key).or(only)
}

fn holds_numbers(value: &Value) -> bool {
    match value {
        Value::Number(_) | Value::Null => true,
        Value::String(text) => Number::of(text.trim()) != Number::Text,
        Value::Array(items) => items.first().is_some_and(Value::is_number),
        Value::Bool(_) | Value::Object(_) => false,
    }
}

/// Adds the units of an object such as `{"wind": "mph"}`.
fn with_table<'a>(mut units: StatedUnits<'a>, table: &'a Value) -> StatedUnits<'a> {
    for (reading, unit) in table.as_object().into_iter().flatten() {
        units.add_named(reading, unit.as_str().unwrap_or_default());
    }
    units
}

fn ends_in(key: &str, endings: &str) -> bool {
    let tail = |ending: &str| key.as_bytes().get(key.len().checked_sub(ending.len())?..);
    endings
        .split(' ')
        .any(|ending| tail(ending).is_some_and(|tail| tail.eq_ignore_ascii_case(ending.as_bytes())))
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}
