//! Swale's own JSON, and the ways in which JSON values come one after another.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};
use swale_events::{Name, Telemetry};

use super::{Decoded, Decoder, Entries, as_null};
use crate::number::{Number, is_word};
use crate::text::Lines;
use crate::{Entry, Refusal};

/// A request or a line is nearly always one good event, and then needn't be searched for more.
pub(super) fn single(text: &str) -> Option<Telemetry> {
    text.starts_with('{').then(|| Telemetry::from_json(text).ok())?
}

/// Likewise for a batch that has a good event on each line, as `swale feed` sends. Only a small one is held in memory at once.
pub(super) fn one_a_line(text: &str) -> Option<Vec<Entry>> {
    const MAX_LINES: usize = 4_096;
    let entry = |(line, json)| Some(Entry { line, event: Ok(single(json).filter(|_| line <= MAX_LINES)?) });
    (1..).zip(text.lines()).map(entry).collect::<Option<Vec<_>>>().filter(|entries| !entries.is_empty())
}

/// Whether `text` is meant as Swale's own JSON: an event in it has one of its keys at the top, or the first is broken.
pub(super) fn is_own(text: &str) -> bool {
    has_own_keys(text)
        && (text.starts_with("{\"nodeId\"") || values(text).is_ok() || has_own_keys(&as_null(text)))
}

fn has_own_keys(text: &str) -> bool {
    let has_own_key = |json: &str| {
        let fields: BTreeMap<Name, &RawValue> = Deserializer::from_str(json).into_iter().next()?.ok()?;
        let mut lists = fields.iter().filter(|(_, value)| value.get().starts_with('['));
        Some(fields.contains_key("nodeId") || lists.any(|(key, _)| key.starts_with("measure")))
    };
    let first = text.trim_start_matches(|sign: char| sign == '[' || sign.is_whitespace());
    let all = || values(text).unwrap_or_else(|_| text.lines().collect());
    first.starts_with("{\"nodeId\"")
        || has_own_key(first) != Some(false)
        || all().into_iter().any(|json| has_own_key(json) == Some(true))
}

/// Reads one object, an array of them, or JSON Lines, of which a broken line spoils no other.
pub(super) fn each<'a, E: IntoIterator<Item = Decoded> + 'a>(
    text: &'a str,
    read: impl Fn(&str) -> E + 'a,
) -> Result<Entries<'a>, Refusal> {
    let (text, places) = match values(text) {
        Ok(values) => (Cow::from(text), places(text, values)),
        Err(_) => {
            let text = as_null(text);
            let places = places(&text, values_or_lines(&text)?);
            (text, places)
        }
    };
    Ok(Box::new(places.into_iter().flat_map(move |(line, bytes)| {
        read(&text[bytes]).into_iter().map(move |event| Entry { line, event })
    })))
}

fn values_or_lines(text: &str) -> Result<Vec<&str>, Refusal> {
    match values(text) {
        Ok(values) => Ok(values),
        Err(_) if has_an_object_a_line(text) => {
            Ok(text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).collect())
        }
        Err(error) => Err(Refusal::of_json(&error, &error)),
    }
}

/// The line and the bytes of each of these slices of `text`.
fn places(text: &str, slices: Vec<&str>) -> Vec<(usize, std::ops::Range<usize>)> {
    let mut lines = Lines::new(text.as_bytes());
    let place = |slice: &str| {
        let start = slice.as_ptr().addr() - text.as_ptr().addr();
        (lines.at(start), start..start + slice.len())
    };
    slices.into_iter().map(place).collect()
}

/// At least as many as the objects and arrays in `text`. Brackets in strings count, since a broken line hides where those are.
pub(super) fn containers(text: &str) -> usize {
    text.bytes().filter(|byte| matches!(byte, b'{' | b'[')).count()
}

/// The values in `text`, as slices of it, with each array opened.
fn values(text: &str) -> serde_json::Result<Vec<&str>> {
    // A batch is nearly always one array, which then needn't be read twice.
    if let Ok(array) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return Ok(array.into_iter().map(RawValue::get).collect());
    }
    let mut values = Vec::new();
    for value in Deserializer::from_str(text).into_iter::<&RawValue>() {
        let json = value?.get();
        if json.starts_with('[') {
            values.extend(serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(RawValue::get));
        } else {
            values.push(json);
        }
    }
    Ok(values)
}

/// Tells damaged JSON Lines from a damaged array or an indented object, of which no part can be trusted.
fn has_an_object_a_line(text: &str) -> bool {
    let is_object = |line: &str| line.starts_with('{') && serde_json::from_str::<&RawValue>(line).is_ok();
    !text.trim_start().starts_with('[') && text.split(['\r', '\n']).any(is_object)
}

/// If it `is_stamped` on arrival, its own `receivedAt` doesn't matter.
pub(super) fn event(json: &str, decoder: &Decoder, is_stamped: bool) -> Decoded {
    if !json.starts_with('{') {
        return Err(Refusal::new("not an event; write a JSON object with `nodeId` and `measurements`"));
    }
    Telemetry::from_json(json).or_else(|error| {
        let refusal = explain(json, &error);
        let Ok(mut fields) = serde_json::from_str::<Map<String, Value>>(json) else { return Err(refusal) };
        match (refusal.field.as_deref(), &decoder.node) {
            (Some("receivedAt"), _) if is_stamped => fields.remove("receivedAt"),
            (Some("nodeId"), Some(node)) if is_stamped && !fields.contains_key("nodeId") => {
                fields.insert("nodeId".into(), node.as_str().into())
            }
            (Some(field), _) if field.ends_with("].value") => match take_states(&mut fields) {
                Some(states) => fields.insert("states".into(), states.into()),
                None if drop_missing(&mut fields) => None,
                None => return Err(refusal),
            },
            _ => return Err(refusal),
        };
        let mended = Value::Object(fields).to_string();
        event(&mended, decoder, is_stamped)
    })
}

/// Takes out the measurements whose value is a word or a boolean, and gives all the event's states. None if there are none.
fn take_states(fields: &mut Map<String, Value>) -> Option<Vec<Value>> {
    let word = |measurement: &Value| match &measurement["value"] {
        Value::Bool(value) => Some(value.to_string()),
        Value::String(text) if is_word(text) && Number::of(text) == Number::Text => Some(text.trim().into()),
        _ => None,
    };
    let moved = fields.get_mut("measurements")?.as_array_mut()?.extract_if(.., |one| word(one).is_some());
    let mut states: Vec<_> = moved.collect();
    for state in &mut states {
        state["word"] = word(state).into();
    }
    let given = fields.get("states").and_then(Value::as_array).into_iter().flatten().cloned();
    (!states.is_empty()).then(|| given.chain(states).collect())
}

/// Takes out the measurements whose value is `null`, as a bare `nan` has become. Says whether there were any.
fn drop_missing(fields: &mut Map<String, Value>) -> bool {
    let is_missing = |measurement: &mut Value| measurement.get("value").is_some_and(Value::is_null);
    let measurements = fields.get_mut("measurements").and_then(Value::as_array_mut);
    measurements.is_some_and(|all| all.extract_if(.., is_missing).count() > 0)
}

/// Reads a bad event again to find the field: keeping track of the path would slow the good ones.
fn explain(json: &str, error: &serde_json::Error) -> Refusal {
    let message = error.to_string();
    // The position counts from the event's start, so it would mislead.
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let traced = serde_path_to_error::deserialize::<_, Telemetry>(&mut Deserializer::from_str(json));
    let path = traced.err().filter(|e| e.path().iter().next().is_some()).map(|e| e.path().to_string());
    let missing = message.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
    match (path, missing) {
        _ if !error.is_data() => Refusal::of_json(error, message),
        (Some(path), Some(field)) => Refusal::of(&format!("{path}.{field}"), "is missing"),
        (None, Some(field)) => Refusal::of(field, "is missing"),
        (Some(path), None) => Refusal::of(&path, swale_events::in_plain_words(message)),
        (None, None) => Refusal::new(swale_events::in_plain_words(message)),
    }
}

#[cfg(test)]
mod tests {
    use swale_events::Timestamp;

    use super::*;
    use crate::Format;

    fn read_json(text: &str, at: Option<Timestamp>) -> Result<impl Iterator<Item = Entry>, Refusal> {
        Decoder::default().decode_text(Format::Json, text, at).map(Vec::into_iter)
    }

    const A: &str = r#"{"nodeId": "a", "measurements": [{"name": "t", "value": 1}]}"#;
    const B: &str = r#"{"nodeId": "b", "measurements": []}"#;

    /// Each entry's line, with its node or its refusal.
    fn read(text: &str) -> Vec<String> {
        let show = |Entry { line, event }| match event {
            Ok(Telemetry { node_id, .. }) => format!("{line} {node_id}"),
            Err(refusal) => format!("{line} {refusal}"),
        };
        read_json(text, None).unwrap().map(show).collect()
    }

    #[test]
    fn an_object_an_array_and_lines_are_read_alike() {
        assert_eq!(read(&A.replace(", ", ",\n  ")), ["1 a"]);
        assert_eq!(read(&format!("[\n{A},\n{B}\n]")), ["2 a", "3 b"]);
        assert_eq!(read(&format!("{A}\r\n\r\n{B}\r\n")), ["1 a", "3 b"]);
    }

    #[test]
    fn a_broken_line_spoils_no_other() {
        assert_eq!(
            read(&format!("{}\n{B}\n{A}", &A[..14])),
            [
                "1 not valid JSON: it is cut off; check the size of the device's buffer, and its link",
                "2 b",
                "3 a"
            ]
        );
    }

    #[test]
    fn no_part_of_a_broken_array_is_taken() {
        let refusal = read_json(&format!("[\n{A},\n{B}\n"), None).err().unwrap();
        assert!(refusal.message.starts_with("not valid JSON"), "{refusal}");
    }

    #[test]
    fn a_refusal_names_the_field() {
        for (from, to, refusal) in [
            (
                "1}",
                r#""1"}"#,
                r#"1 measurements[0].value: is the text "1", and must be a number; write it like 21.5, with no quotes, comma or unit"#,
            ),
            (r#", "value": 1"#, "", "1 measurements[0].value: is missing"),
            ("nodeId", "node", "1 nodeId: is missing"),
            (r#""a""#, r#""""#, "1 nodeId: is empty"),
        ] {
            assert_eq!(read(&A.replace(from, to)), [refusal]);
        }
    }

    #[test]
    fn a_refusal_stays_short_whatever_it_quotes() {
        let refusals = read(&A.replace("1}", &format!("\"{}\"}}", "é".repeat(100_000))));
        assert!(refusals[0].len() < 500 && refusals[0].contains("must be a number"));
    }

    #[test]
    fn the_readers_receive_time_replaces_anything_the_device_says() {
        for said in ["5", "\"yesterday\"", "9223372036854775807"] {
            let json = B.replacen('{', &format!("{{\"receivedAt\": {said}, "), 1);
            let entry = read_json(&json, Some(Timestamp(7))).unwrap().next().unwrap();
            assert_eq!(entry.event.unwrap().received_at, Some(Timestamp(7)));
        }
    }
}
