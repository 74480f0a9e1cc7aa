//! Reads a good measurement in the layout that Ingestion writes, with less work than serde. Every stage after
//! Ingestion does so for every reading.

use super::Measurement;
use crate::{Name, Timestamp};

/// None for any other layout, for escapes, and for numbers that serde might take differently.
pub(super) fn read(json: &str) -> Option<Measurement> {
    let mut rest = Rest(json);
    let measurement = Measurement {
        name: rest.text(r#"{"name":""#)?,
        value: rest.number(r#","value":"#)?.parse().ok().filter(|value: &f64| value.is_finite())?,
        unit: rest.text(r#","unit":""#),
        node_id: Some(rest.text(r#","nodeId":""#)?),
        node_group_id: Some(rest.text(r#","nodeGroupId":""#)?),
        timestamp: Timestamp(rest.number(r#","timestamp":"#)?.parse().ok()?),
        received_at: Timestamp(rest.number(r#","receivedAt":"#)?.parse().ok()?),
        ..Measurement::default()
    };
    (rest.0 == "}").then_some(measurement)
}

struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline]
    fn text(&mut self, before: &str) -> Option<Name> {
        let (text, rest) = self.split(before, |byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        self.0 = rest.strip_prefix('"')?;
        Some(text.into())
    }

    #[inline]
    fn number(&mut self, before: &str) -> Option<&'a str> {
        let (number, rest) = self.split(before, |byte| !matches!(byte, b'0'..=b'9' | b'.' | b'-'))?;
        self.0 = rest;
        let is_json = match number.strip_prefix('-').unwrap_or(number).as_bytes() {
            [b'0', b'.', .., last] | [b'1'..=b'9', .., last] => last.is_ascii_digit(),
            _ => false,
        };
        is_json.then_some(number)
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
        assert_eq!(serde_json::to_string(&read(whole).unwrap()).unwrap(), whole);
        let mut agreed = 0;
        for (at, cut) in (0..whole.len()).flat_map(|at| (0..3).map(move |cut| (at, cut))) {
            let Some((before, after)) = whole.get(..at).zip(whole.get(at + cut..)) else { continue };
            for put in ["", "0", "7", "-", ".", "e9", "+", "\"", "\\", "\\n", "\n", " ", ",", "}", "é"] {
                let json = [before, put, after].concat();
                if let Some(ours) = read(&json) {
                    assert_eq!(serde_json::from_str::<Measurement>(&json).ok(), Some(ours), "{json}");
                    agreed += 1;
                }
            }
        }
        assert!(agreed > 100);
    }
}
