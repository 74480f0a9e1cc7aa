//! Reads telemetry and measurements in the layout that Swale writes, with less work than serde. Every stage does so
//! for every reading.
//!
//! Each reader gives none for any other layout, for escapes, and for numbers that serde might take differently.

use std::str::FromStr;

use crate::{Measurement, Name, Quality, Reading, Telemetry, Timestamp};

pub(crate) fn telemetry(json: &str) -> Option<Telemetry> {
    let mut rest = Rest(json);
    let (node_id, node_group_id) = (rest.text(r#"{"nodeId":""#)?, rest.text(r#","nodeGroupId":""#));
    let timestamp = rest.number::<i64>(r#","timestamp":"#);
    let timestamp = timestamp.map(|time| Timestamp::from_epoch_integer(time.into())).transpose().ok()?;
    let received_at = rest.number(r#","receivedAt":"#).map(Timestamp);
    let (mut measurements, mut before) = (Vec::with_capacity(1), r#","measurements":[{"name":""#);
    while let Some(name) = rest.text(before) {
        let (value, unit) = (rest.value()?, rest.text(r#","unit":""#));
        measurements.push(Reading { name, value, unit, quality: Quality::Good, label: None });
        before = r#"},{"name":""#;
    }
    rest.0 = rest.0.strip_prefix("}]").filter(|_| !measurements.is_empty())?;
    let (boot_id, sequence) = (rest.text(r#","bootId":""#), rest.number(r#","sequence":"#));
    (rest.0 == "}").then_some(Telemetry {
        node_id,
        node_group_id,
        timestamp,
        received_at,
        measurements,
        states: Vec::new(),
        extra_data: None,
        boot_id,
        sequence,
    })
}

pub(crate) fn measurement(json: &str) -> Option<Measurement> {
    let mut rest = Rest(json);
    let measurement = Measurement {
        name: rest.text(r#"{"name":""#)?,
        value: rest.value()?,
        unit: rest.text(r#","unit":""#),
        node_id: Some(rest.text(r#","nodeId":""#)?),
        node_group_id: Some(rest.text(r#","nodeGroupId":""#)?),
        timestamp: Timestamp(rest.number(r#","timestamp":"#)?),
        received_at: Timestamp(rest.number(r#","receivedAt":"#)?),
        ..Measurement::default()
    };
    (rest.0 == "}").then_some(measurement)
}

/// The text that is still to be read. A method that gives none has taken nothing from it.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline]
    fn text(&mut self, before: &str) -> Option<Name> {
        let (text, rest) = self.split(before, |byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        self.0 = rest.strip_prefix('"')?;
        Some(text.into())
    }

    #[inline]
    fn number<N: FromStr>(&mut self, before: &str) -> Option<N> {
        let (number, rest) = self.split(before, |byte| !matches!(byte, b'0'..=b'9' | b'.' | b'-'))?;
        let is_json = match number.strip_prefix('-').unwrap_or(number).as_bytes() {
            [b'0', b'.', .., last] | [b'1'..=b'9', .., last] => last.is_ascii_digit(),
            _ => number.len() == 1,
        };
        number.parse().ok().filter(|_| is_json).inspect(|_| self.0 = rest)
    }

    #[inline]
    fn value(&mut self) -> Option<f64> {
        self.number(r#","value":"#).filter(|value: &f64| value.is_finite())
    }

    #[inline]
    fn split(&self, before: &str, ends: impl Fn(u8) -> bool) -> Option<(&'a str, &'a str)> {
        let rest = self.0.strip_prefix(before)?;
        rest.split_at_checked(rest.bytes().position(ends)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_it_reads_of_a_damaged_measurement_serde_reads_too_and_alike() {
        let whole = r#"{"name":"t","value":-0.25,"unit":"°C","nodeId":"a","nodeGroupId":"g","timestamp":10,"receivedAt":12}"#;
        assert_agrees_with_serde(whole, measurement);
    }

    #[test]
    fn what_it_reads_of_damaged_telemetry_serde_reads_too_and_alike() {
        let whole = concat!(
            r#"{"nodeId":"a","nodeGroupId":"g","timestamp":178030080225,"receivedAt":12,"measurements":"#,
            r#"[{"name":"t","value":-0.25,"unit":"°C"},{"name":"u","value":7.5}],"bootId":"b","sequence":0}"#
        );
        assert_agrees_with_serde(whole, telemetry);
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
