//! Finds the readings in a JSON value, and names them by their paths.

use serde_json::{Map, Value};
use swale_events::{Name, Reading, State, Timestamp, limits};
use swale_units::split_label;

use super::form::station_unit;
use super::object::unasked_time;
use super::{Decoder, Found};
use crate::Refusal;
use crate::number::{Decimal, Number};

/// Readings in all the records of one object in a message.
const MAX_RECORDED: usize = 20_000;
/// How the keys of an entry such as `{"type": "Air Temperature", "value": 21.5}` end, in lower case.
const NAME_ENDINGS: &str = "name type label variable quantity parameter measurement";
const VALUE_ENDINGS: &str = "value";
const UNIT_ENDINGS: &str = "unit units uom";
const TIME_ENDINGS: &str = "time timestamp date _at";

/// An array's element that has a time of its own.
pub(super) struct Record<'a> {
    pub(super) object: &'a Value,
    pub(super) time: Timestamp,
    pub(super) found: Found,
}

pub(super) struct Walk<'a> {
    root: &'a Value,
    decoder: &'a Decoder,
    records: Vec<Record<'a>>,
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
            room: Some(if is_limited { MAX_RECORDED } else { usize::MAX }),
        }
    }

    /// The readings that are in no record, and the records.
    pub(super) fn through(mut self, value: &'a Value) -> Result<(Found, Vec<Record<'a>>), Refusal> {
        let mut found = Found::default();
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
        let mut values = fields.keys().filter(|key| ends_in(key, VALUE_ENDINGS));
        let value_key = fields
            .get_key_value("value")
            .map(|(key, _)| key)
            .or(values.next().filter(|_| values.next().is_none()));
        let entry = value_key.map(|_| Place { name: word(NAME_ENDINGS), unit: word(UNIT_ENDINGS), ..place });
        if let (Some(entry), Some(Value::Number(number)), Some(Value::String(unit))) =
            (entry, fields.get("value"), fields.get("unit"))
            && !place.path.is_empty()
        {
            return self.add(number.as_f64(), Place { unit: Some(unit), ..entry }, found);
        }
        for (key, value) in fields {
            let own =
                entry.filter(|_| Some(key) == value_key).unwrap_or(Place { name: None, unit: None, ..place });
            let describes_others = value.is_string()
                && (ends_in(key, UNIT_ENDINGS) || entry.is_some() && ends_in(key, NAME_ENDINGS))
                && Number::of(value.as_str().unwrap_or_default()) == Number::Text;
            if !describes_others {
                self.gather(value, Place { path: &place.child(key), ..own }, found);
            }
        }
    }

    fn gather_items(&mut self, items: &'a [Value], place: Place<'_>, found: &mut Found) {
        for (index, item) in items.iter().enumerate() {
            let path = &place.child(index);
            let place = Place { path, name: None, ..place };
            let Some((key, time)) = self.time_of(item).filter(|_| self.room.is_some()) else {
                self.gather(item, place, found);
                continue;
            };
            let (mut own, time_path) = (Found::default(), place.child(key));
            self.gather(item, Place { in_record: Some(path.len() + 1), ..place }, &mut own);
            own.measurements.retain(|reading| reading.name != time_path);
            own.states.retain(|state| state.name != time_path);
            self.room =
                self.room.and_then(|room| room.checked_sub(own.measurements.len() + own.states.len()));
            self.records.extend((!own.is_empty()).then_some(Record { object: item, time, found: own }));
        }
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
        // Tasmota says its units once, at the top.
        let stated = match key {
            "Temperature" | "DewPoint" => self.root["TempUnit"].as_str(),
            "Pressure" | "SeaPressure" => self.root["PressureUnit"].as_str(),
            _ => self.root.get("dateutc").and_then(|_| station_unit(key)),
        };
        let unit = place.unit.or(stated).or_else(|| Some(split_label(key)?.1));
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

fn ends_in(key: &str, endings: &str) -> bool {
    let tail = |ending: &str| key.as_bytes().get(key.len().checked_sub(ending.len())?..);
    endings
        .split(' ')
        .any(|ending| tail(ending).is_some_and(|tail| tail.eq_ignore_ascii_case(ending.as_bytes())))
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}
