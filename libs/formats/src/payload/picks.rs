//! A subscription's `readings`: exactly which values to take from a message, and what each one is.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use swale_events::{Name, Reading, State, Telemetry, limits};

use super::last_seen::last_seen_in;
use super::walk::text;
use super::{Decoded, Decoder, as_null};
use crate::Refusal;
use crate::number::{Decimal, Number};

/// What Home Assistant's devices send for a value that they don't have, besides the usual marks.
const NO_VALUE: [&str; 3] = ["unavailable", "unknown", "none"];

/// One value of a message. docs/guides/finding-sensors.md describes the fields.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pick {
    name: Name,
    /// Without it, the value is the whole message.
    pointer: Option<String>,
    /// The pointer starts at the object that has this `Id`. Tasmota renumbers its probes when one is missing.
    probe: Option<String>,
    node: Option<Name>,
    unit: Option<Name>,
    unit_pointer: Option<String>,
    scale: Option<f64>,
    offset: Option<f64>,
    /// The state that each of the device's words stands for.
    #[serde(default)]
    words: BTreeMap<String, String>,
}

impl Pick {
    /// Finds what would make it miss or spoil every message.
    pub fn check(&self) -> Result<(), String> {
        let mut names = [&self.name].into_iter().chain(&self.node).chain(&self.unit);
        if names.any(|name| !(1..=limits::NAME_BYTES).contains(&name.len())) {
            return Err(format!("a name, a node and a unit have 1 to {} bytes", limits::NAME_BYTES));
        }
        let mut pointers = self.pointer.iter().chain(&self.unit_pointer);
        if let Some(pointer) = pointers.find(|pointer| !pointer.starts_with('/')) {
            return Err(format!("`{pointer}` is no JSON pointer; start it with /, as in /temperature"));
        }
        if self.probe.is_some() && self.pointer.is_none() {
            return Err("a `probe` needs a `pointer`, such as /Temperature".into());
        }
        if self.words.values().any(|word| State::new(&self.name, word).is_none()) {
            return Err(format!("a state in `words` has 1 to {} bytes", limits::WORD_BYTES));
        }
        Ok(())
    }

    /// None if the message lacks the value.
    fn text_in(&self, message: &str, root: &Value) -> Option<String> {
        let Some(pointer) = &self.pointer else { return Some(message.trim().into()) };
        let start = match &self.probe {
            Some(probe) => root.as_object()?.values().find(|sensor| {
                sensor["Id"].as_str().is_some_and(|serial| serial.eq_ignore_ascii_case(probe))
            })?,
            None => root,
        };
        match start.pointer(pointer)? {
            Value::Null => None,
            Value::String(text) => Some(text.trim().into()),
            other => Some(other.to_string()),
        }
    }

    fn add_to(&self, event: &mut Telemetry, value: &str, root: &Value) -> Result<(), Refusal> {
        if let Some((_, state)) = self.words.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)) {
            event.states.extend(State::new(&self.name, state));
            return Ok(());
        }
        if value.is_empty() || NO_VALUE.iter().any(|mark| mark.eq_ignore_ascii_case(value)) {
            return Ok(());
        }
        if !self.words.is_empty() {
            return Err(Refusal::of(&self.name, format!("`{value}` is not among its `words`; add it there")));
        }
        let (number, own_unit) = Number::with_unit(value);
        if matches!(number, Number::Text | Number::Doubtful { mark: Decimal::Comma, .. }) {
            let message = format!("`{value}` is not a number such as 21.5; for a state, give it `words`");
            return Err(Refusal::of(&self.name, message));
        }
        let stated_unit = self.unit_pointer.as_ref().and_then(|pointer| root.pointer(pointer)?.as_str());
        let unit = own_unit.or(stated_unit).or(self.unit.as_deref());
        if let Some(number) = number.value(Decimal::Point) {
            event.measurements.push(Reading::new(&self.name, self.scaled(number), unit));
        }
        Ok(())
    }

    fn scaled(&self, number: f64) -> f64 {
        if self.scale.is_none() && self.offset.is_none() {
            return number;
        }
        let value = number * self.scale.unwrap_or(1.0) + self.offset.unwrap_or(0.0);
        // 3 × 0.1 is not 0.3 in binary, and the difference could cross a limit.
        format!("{value:.14e}").parse().unwrap_or(value)
    }
}

/// An event for each node that the message has a value of, and a refusal for each value that can't be read.
pub(super) fn events(message: &str, picks: &[Pick], decoder: &Decoder) -> Result<Vec<Decoded>, Refusal> {
    let mut root = Value::Null;
    if picks.iter().any(|pick| pick.pointer.is_some()) {
        root = serde_json::from_str(message)
            .or_else(|_| serde_json::from_str(&as_null(message)))
            .map_err(|error| Refusal::of_json(&error, &error))?;
    }
    let timestamp = match &decoder.time_pointer {
        Some(pointer) => {
            let missing = || Refusal::of(pointer, "the message has nothing at this pointer");
            Some(decoder.time(&root.pointer(pointer).and_then(text).ok_or_else(missing)?)?)
        }
        None => last_seen_in(&root, decoder).map(|(_, time)| time),
    };
    let mut events = BTreeMap::new();
    let mut refusals = Vec::new();
    for pick in picks {
        let Some(value) = pick.text_in(message, &root) else { continue };
        let node = pick.node.as_ref().or(decoder.node.as_ref());
        let node = node.ok_or_else(|| Refusal::of("nodeId", "is missing; give the subscription a `node`"))?;
        let event =
            events.entry(node).or_insert_with(|| Telemetry { timestamp, ..Telemetry::new(node, Vec::new()) });
        refusals.extend(pick.add_to(event, &value, &root).err());
    }
    let good = events.into_values().filter(Telemetry::has_readings).map(Ok);
    Ok(good.chain(refusals.into_iter().map(Err)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use swale_events::Timestamp;

    use super::*;

    /// A line for each reading, state and refusal.
    fn read(picks: Value, message: &str) -> Vec<String> {
        let picks: Vec<Pick> = serde_json::from_value(picks).unwrap();
        let decoder = Decoder { node: Some("shed".into()), picks: Some(picks.into()), ..Decoder::default() };
        let mut lines = Vec::new();
        for entry in decoder.decode(message.as_bytes(), Timestamp(1_800_000_000_000)).unwrap() {
            let Ok(Telemetry { node_id, measurements, states, .. }) = entry.event else {
                lines.push("refused".into());
                continue;
            };
            for Reading { name, value, unit, .. } in measurements {
                lines.push(format!("{node_id} {name} {value} {}", unit.unwrap_or_default()));
            }
            lines.extend(states.iter().map(|state| format!("{node_id} {} {}", state.name, state.word)));
        }
        lines
    }

    #[test]
    fn only_the_listed_values_are_taken_and_the_message_names_no_other_node() {
        let picks = json!([
            {"name": "level", "pointer": "/tank/0", "scale": 0.1, "unit": "m"},
            {"name": "door", "pointer": "/contact", "words": {"true": "closed", "false": "open"}},
            {"name": "humidity", "pointer": "/absent"},
        ]);
        let message = r#"{"node": "other", "tank": [3], "contact": false, "temperature": 48}"#;
        assert_eq!(read(picks, message), ["shed level 0.3 m", "shed door open"]);
    }

    #[test]
    fn a_probe_is_found_wherever_its_device_lists_it_and_in_the_unit_that_the_message_states() {
        let probe = |serial, node| {
            json!({"name": "t", "probe": serial, "pointer": "/Temperature", "node": node, "unit": "C",
                "unitPointer": "/TempUnit"})
        };
        let message = r#"{"DS18B20": {"Id": "0B", "Temperature": 41}, "TempUnit": "F"}"#;
        assert_eq!(read(json!([probe("0A", "first"), probe("0b", "second")]), message), ["second t 41 F"]);
    }

    #[test]
    fn a_missing_value_is_no_reading_and_a_bad_one_spoils_no_other() {
        for mark in ["nan", "unavailable", "None"] {
            assert_eq!(read(json!([{"name": "t"}]), mark), [""; 0], "{mark}");
        }
        let picks = json!([
            {"name": "a", "pointer": "/a"},
            {"name": "b", "pointer": "/b", "words": {"ON": "off", "OFF": "on"}},
            {"name": "c", "pointer": "/c"},
            {"name": "d", "pointer": "/d"},
        ]);
        let message = r#"{"a": "warm", "b": true, "c": nan, "d": "4"}"#;
        assert_eq!(read(picks, message), ["shed d 4 ", "refused", "refused"]);
    }
}
