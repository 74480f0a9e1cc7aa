//! Reads telemetry, measurements and windows' results in the layout that Swale writes, and writes the first two in it. Every
//! stage does so for every reading.
//!
//! It takes about half of serde_json's time. For one reading, on x86-64 in a release build: 220 ns against 500 to read
//! telemetry, 170 against 360 to read a measurement, and 130 against 230 to write one. The first alone is a sixth of what
//! a replay of JSON Lines spends on a reading.
//!
//! Each reader gives none for any other layout, for escapes, and for numbers that serde might take differently.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::{Measurement, Name, Quality, Reading, Telemetry, Timestamp, Window};

/// A reading or a window's result that was read quickly.
pub struct Plain<'a> {
    pub measurement: Measurement,
    /// Of a result: its `source` and its `microserviceId`.
    pub writer: Option<(&'a str, &'a str)>,
}

pub(crate) fn telemetry(json: &str) -> Option<Telemetry> {
    let mut rest = Rest(json);
    let (node_id, node_group_id) = (rest.text(r#"{"nodeId":""#)?, rest.text(r#","nodeGroupId":""#));
    let timestamp = rest.integer(r#","timestamp":"#);
    let timestamp = timestamp.map(|time| Timestamp::from_epoch_integer(time.into())).transpose().ok()?;
    let received_at = rest.integer(r#","receivedAt":"#).map(Timestamp);
    let (mut measurements, mut before) = (Vec::with_capacity(1), r#","measurements":[{"name":""#);
    while let Some(name) = rest.text(before) {
        let (value, unit) = (rest.value()?, rest.text(r#","unit":""#));
        measurements.push(Reading { name, value, unit, quality: Quality::Good, label: None });
        before = r#"},{"name":""#;
    }
    rest.0 = rest.0.strip_prefix("}]").filter(|_| !measurements.is_empty())?;
    let (boot_id, sequence) =
        (rest.text(r#","bootId":""#), rest.integer(r#","sequence":"#).map(i64::unsigned_abs));
    (rest.0 == "}").then_some(Telemetry {
        node_id,
        node_group_id,
        timestamp,
        received_at,
        measurements,
        states: Vec::new(),
        extra_data: None,
        boot_id,
        sensor_keys: Vec::new(),
        sequence,
    })
}

impl<'a> Plain<'a> {
    /// A result's `readings` and `parameters` are most of it. They are passed over, so they may not even be JSON.
    #[inline]
    pub fn read(json: &'a [u8]) -> Option<Self> {
        let mut rest = Rest(str::from_utf8(json).ok()?);
        let mut measurement = Measurement {
            name: rest.text(r#"{"name":""#)?,
            value: rest.value()?,
            unit: rest.text(r#","unit":""#),
            node_id: rest.text(r#","nodeId":""#),
            node_group_id: rest.text(r#","nodeGroupId":""#),
            timestamp: Timestamp(rest.integer(r#","timestamp":"#)?),
            received_at: Timestamp(rest.integer(r#","receivedAt":"#)?),
            ..Measurement::default()
        };
        if rest.0 == "}" {
            return Some(Self { measurement, writer: None });
        }
        let writer = Some((rest.slice(r#","source":""#)?, rest.slice(r#","microserviceId":""#)?));
        let (start, end) = (rest.integer(r#","window":{"start":"#)?, rest.integer(r#","end":"#)?);
        measurement.window = Some(Window { start: Timestamp(start), end: Timestamp(end) });
        rest.integer(r#"},"contributingNodes":"#)?;
        rest.integer(r#","expectedNodes":"#);
        rest.number(r#","coverage":"#);
        measurement.revision = Some(rest.integer(r#","revision":"#)?.try_into().ok()?);
        has_only_readings_and_parameters(rest.0).then_some(Self { measurement, writer })
    }
}

/// Whether the end of a result has neither `bounds` nor `incompleteBefore`, which come between those two.
fn has_only_readings_and_parameters(end: &str) -> bool {
    static PARAMETERS: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#","parameters":{"#));
    let Some(readings) = PARAMETERS.find(end.as_bytes()).map(|at| &end[..at]) else { return false };
    end.ends_with("}}")
        && (readings.is_empty() || readings.starts_with(r#","readings":["#) && readings.ends_with("}]"))
}

/// None for a measurement with any further field, or with text that needs escapes.
pub(crate) fn measurement_json(measurement: &Measurement) -> Option<Vec<u8>> {
    let Measurement {
        name,
        value,
        unit,
        state: None,
        node_id: Some(node),
        node_group_id: Some(group),
        timestamp,
        received_at,
        quality: Quality::Good,
        extra_data: None,
        window: None,
        revision: None,
        forecast_for: None,
        bounds: None,
        incomplete_before: None,
    } = measurement
    else {
        return None;
    };
    let mut json = Vec::with_capacity(192);
    write_text(&mut json, r#"{"name":""#, name)?;
    write_number(&mut json, r#","value":"#, value)?;
    if let Some(unit) = unit {
        write_text(&mut json, r#","unit":""#, unit)?;
    }
    write_text(&mut json, r#","nodeId":""#, node)?;
    write_text(&mut json, r#","nodeGroupId":""#, group)?;
    write_number(&mut json, r#","timestamp":"#, timestamp)?;
    write_number(&mut json, r#","receivedAt":"#, received_at)?;
    json.push(b'}');
    Some(json)
}

/// None for telemetry with any field that [`telemetry`] doesn't read, or with text that needs escapes.
pub(crate) fn telemetry_json(event: &Telemetry) -> Option<Vec<u8>> {
    let Telemetry {
        node_id,
        node_group_id: Some(group),
        timestamp: Some(timestamp),
        received_at: Some(received_at),
        measurements,
        states,
        extra_data: None,
        boot_id: Some(boot_id),
        sequence: Some(sequence),
        sensor_keys: _,
    } = event
    else {
        return None;
    };
    let is_in_millis = Timestamp::from_epoch_integer(timestamp.0.into()) == Ok(*timestamp);
    if !states.is_empty() || measurements.is_empty() || !is_in_millis {
        return None;
    }
    let mut json = Vec::with_capacity(256);
    write_text(&mut json, r#"{"nodeId":""#, node_id)?;
    write_text(&mut json, r#","nodeGroupId":""#, group)?;
    write_number(&mut json, r#","timestamp":"#, timestamp)?;
    write_number(&mut json, r#","receivedAt":"#, received_at)?;
    let mut before = r#","measurements":[{"name":""#;
    for reading in measurements {
        let Reading { name, value, unit, quality: Quality::Good, label: None } = reading else { return None };
        write_text(&mut json, before, name)?;
        write_number(&mut json, r#","value":"#, value)?;
        if let Some(unit) = unit {
            write_text(&mut json, r#","unit":""#, unit)?;
        }
        before = r#"},{"name":""#;
    }
    write_text(&mut json, r#"}],"bootId":""#, boot_id)?;
    write_number(&mut json, r#","sequence":"#, sequence)?;
    json.push(b'}');
    Some(json)
}

#[inline(always)]
fn write_text(json: &mut Vec<u8>, before: &str, text: &str) -> Option<()> {
    json.extend_from_slice(before.as_bytes());
    json.extend_from_slice(text.as_bytes());
    json.push(b'"');
    (!text.bytes().any(needs_escape)).then_some(())
}

#[inline(always)]
fn write_number(json: &mut Vec<u8>, before: &str, number: &impl serde::Serialize) -> Option<()> {
    json.extend_from_slice(before.as_bytes());
    serde_json::to_writer(json, number).ok()
}

fn needs_escape(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\' | ..b' ')
}

/// The text that is still to be read. A method that gives none has taken nothing from it.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn text(&mut self, before: &str) -> Option<Name> {
        self.slice(before).map(Name::from)
    }

    #[inline(always)]
    fn slice(&mut self, before: &str) -> Option<&'a str> {
        let (text, rest) = self.split(before, needs_escape)?;
        self.0 = rest.strip_prefix('"')?;
        Some(text)
    }

    /// One that is not negative, and has at most 18 digits.
    #[inline(always)]
    fn integer(&mut self, before: &str) -> Option<i64> {
        let (digits, rest) = self.split(before, |byte| !byte.is_ascii_digit())?;
        if !(1..=18).contains(&digits.len()) || digits.len() > 1 && digits.starts_with('0') {
            return None;
        }
        self.0 = rest;
        Some(digits.bytes().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
    }

    #[inline(always)]
    fn value(&mut self) -> Option<f64> {
        self.number(r#","value":"#)
    }

    #[inline(always)]
    fn number(&mut self, before: &str) -> Option<f64> {
        let (number, rest) = self.split(before, |byte| !matches!(byte, b'0'..=b'9' | b'.' | b'-'))?;
        let is_json = match number.strip_prefix('-').unwrap_or(number).as_bytes() {
            [b'0', b'.', .., last] | [b'1'..=b'9', .., last] => last.is_ascii_digit(),
            _ => number.len() == 1,
        };
        number.parse().ok().filter(|value: &f64| is_json && value.is_finite()).inspect(|_| self.0 = rest)
    }

    #[inline(always)]
    fn split(&self, before: &str, ends: impl Fn(u8) -> bool) -> Option<(&'a str, &'a str)> {
        let rest = self.0.strip_prefix(before)?;
        rest.split_at_checked(rest.bytes().position(ends)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measurement(json: &str) -> Option<Measurement> {
        Plain::read(json.as_bytes()).map(|plain| plain.measurement)
    }

    #[test]
    fn what_it_reads_of_a_result_serde_reads_alike() {
        let head = concat!(
            r#"{"name":"t","value":2.5,"nodeGroupId":"g","timestamp":20,"receivedAt":21,"source":"W/a","#,
            r#""microserviceId":"m","window":{"start":10,"end":20},"contributingNodes":2"#
        );
        let readings = r#","readings":[{"nodeId":"],\"parameters\":{","value":1.0,"timestamp":11}]"#;
        let bounds = r#","bounds":{"lower":1.0,"upper":3.0,"confidence":0.9}"#;
        for counts in ["", r#","expectedNodes":3"#, r#","coverage":0.5"#] {
            for readings in ["", readings] {
                for more in ["", bounds, r#","incompleteBefore":12"#] {
                    let json =
                        format!(r#"{head}{counts},"revision":3{readings}{more},"parameters":{{"a":1}}}}"#);
                    let by_serde: Measurement = serde_json::from_str(&json).unwrap();
                    assert_eq!(measurement(&json), more.is_empty().then_some(by_serde), "{json}");
                }
            }
        }
    }

    #[test]
    fn what_it_reads_of_a_damaged_measurement_serde_reads_too_and_alike() {
        let whole = r#"{"name":"t","value":-0.25,"unit":"°C","nodeId":"a","nodeGroupId":"g","timestamp":10,"receivedAt":12}"#;
        assert_agrees_with_serde(whole, measurement);
    }

    #[test]
    fn a_measurement_is_written_as_serde_writes_it() {
        for text in ["a", "°C", "a\"b", "a\\", "\n", "\u{7f}"] {
            for (value, unit) in [(-0.25, None), (1e300, Some(text.into())), (7.0, Some("m".into()))] {
                let (node_id, node_group_id) = (Some(text.into()), Some("g".into()));
                let one = Measurement {
                    name: "t".into(),
                    value,
                    unit,
                    node_id,
                    node_group_id,
                    ..Default::default()
                };
                assert_eq!(one.to_json(), serde_json::to_vec(&one).unwrap());
                assert_eq!(measurement_json(&one).is_some(), !text.contains(['"', '\\', '\n']));
            }
        }
    }

    #[test]
    fn what_it_reads_of_damaged_telemetry_serde_reads_too_and_alike() {
        let whole = concat!(
            r#"{"nodeId":"a","nodeGroupId":"g","timestamp":178030080225,"receivedAt":12,"measurements":"#,
            r#"[{"name":"t","value":-0.25,"unit":"°C"},{"name":"u","value":7.5}],"bootId":"b","sequence":0}"#
        );
        assert_agrees_with_serde(whole, telemetry);
    }

    #[test]
    fn telemetry_is_written_as_serde_writes_it() {
        let json = concat!(
            r#"{"nodeId":"a","nodeGroupId":"g","timestamp":1780300802250,"receivedAt":1780300802251,"measurements":"#,
            r#"[{"name":"t","value":-0.25,"unit":"°C"},{"name":"u","value":7.0}],"bootId":"b","sequence":0}"#
        );
        let plain = Telemetry::from_json(json).unwrap();
        assert_eq!(telemetry_json(&plain).unwrap(), json.as_bytes());
        let from_1970 = Telemetry { timestamp: Some(Timestamp(5)), ..plain.clone() };
        for event in [from_1970, Telemetry { node_id: "a\"b".into(), ..plain }] {
            assert_eq!(event.to_json(), serde_json::to_vec(&event).unwrap());
        }
    }

    fn assert_agrees_with_serde<E>(whole: &str, read: fn(&str) -> Option<E>)
    where
        E: serde::Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug,
    {
        assert_eq!(serde_json::to_string(&read(whole).unwrap()).unwrap(), whole);
        let mut agreed = 0;
        for (at, cut) in (0..whole.len()).flat_map(|at| (0..3).map(move |cut| (at, cut))) {
            let Some((before, after)) = whole.get(..at).zip(whole.get(at + cut..)) else { continue };
            for put in ["", "0", "7", "-", ".", "e9", "+", "\"", "\\", "\\n", "\n", " ", ",", "}", "é"] {
                let json = [before, put, after].concat();
                if let Some(ours) = read(&json) {
                    assert_eq!(serde_json::from_str::<E>(&json).ok(), Some(ours), "{json}");
                    agreed += 1;
                }
            }
        }
        assert!(agreed > 100);
    }
}
