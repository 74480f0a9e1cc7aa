//! One message, in any of the formats that devices send.

mod influx;
mod json;
mod lines;
mod object;
mod protobuf;
mod senml;

use serde::Deserialize;
use swale_events::{Name, Reading, Telemetry, Timestamp};

use crate::time::{Stamp, Zone};
use crate::{Entry, Refusal, read_text};

type Decoded = Result<Telemetry, Refusal>;

/// docs/formats.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Json,
    Protobuf,
    Senml,
    Lines,
    Influx,
    Number,
    Object,
}

impl Format {
    /// The format that `text` starts like.
    pub(crate) fn of(text: &str) -> Option<Self> {
        let text = text.trim_start();
        let has_key = |key: &str| text.contains(key);
        let first = text.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'))?.trim();
        let inside = text.strip_prefix('[').map(str::trim_start);
        if text.starts_with('{') || inside.is_some_and(|rest| rest.starts_with(['{', ']'])) {
            let is_senml = inside.is_some() && ["\"v\"", "\"bn\""].into_iter().any(has_key);
            Some(match () {
                () if has_key("\"measurements\"") => Self::Json,
                () if is_senml => Self::Senml,
                () => Self::Object,
            })
        } else if influx::is_line(first) {
            Some(Self::Influx)
        } else if lines::is_line(first) {
            Some(Self::Lines)
        } else {
            None
        }
    }
}

/// How to read a message, and what to assume where it is silent.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Decoder {
    /// Without it, the text shows which it is.
    pub format: Option<Format>,
    pub node: Option<Name>,
    pub group: Option<Name>,
    /// The quantity of a bare number.
    pub name: Option<Name>,
    pub(crate) unit: Option<Name>,
    /// A JSON pointer, or the name of a tag in the line protocol.
    pub(crate) node_pointer: Option<String>,
    pub(crate) time_pointer: Option<String>,
    pub(crate) values_pointer: Option<String>,
    /// For times that name none.
    pub(crate) timezone: Option<Zone>,
}

impl Decoder {
    /// Reads a whole message, in which a bad event spoils no other. Each gets `received_at`, whatever it says.
    pub fn decode(&self, message: &[u8], received_at: Timestamp) -> Result<Vec<Entry>, Refusal> {
        if self.format == Some(Format::Protobuf) {
            return Ok(self.finish(protobuf::read(message, self)?, Some(received_at)));
        }
        let text = read_text(message)?;
        if text.trim().is_empty() {
            return Err(Refusal::new("the message is empty"));
        }
        let format = self.format.unwrap_or_else(|| match Format::of(&text) {
            // A mistake in our own JSON deserves its message, and must not pass for some other object.
            Some(Format::Object) if ["\"nodeId\"", "\"measure"].iter().any(|key| text.contains(key)) => {
                Format::Json
            }
            Some(format) => format,
            None if text.trim_start().starts_with('[') => Format::Json,
            None if text.contains(',') && self.name.is_none() => Format::Lines,
            None if text.trim().contains('\n') => Format::Lines,
            None => Format::Number,
        });
        self.decode_text(format, &text, Some(received_at))
    }

    pub(crate) fn decode_text(
        &self,
        format: Format,
        text: &str,
        received_at: Option<Timestamp>,
    ) -> Result<Vec<Entry>, Refusal> {
        let entries = match format {
            Format::Json => match json::single(text) {
                Some(event) => vec![Entry { line: 1, event: Ok(event) }],
                None => json::each(text, |json| json::event(json, self, received_at.is_some()))?,
            },
            Format::Object => json::each(text, |json| object::event(json, self))?,
            Format::Senml => senml::read(text, self, received_at)?,
            Format::Lines => each_line(text, |line| lines::event(line, self)),
            Format::Influx => each_line(text, |line| influx::event(line, self)),
            Format::Number => vec![Entry { line: 1, event: lines::bare_number(text.trim(), self) }],
            Format::Protobuf => return Err(Refusal::new("Protobuf is for messages; post it to a gateway")),
        };
        Ok(self.finish(entries, received_at))
    }

    fn finish(&self, mut entries: Vec<Entry>, received_at: Option<Timestamp>) -> Vec<Entry> {
        for entry in &mut entries {
            let Ok(event) = &mut entry.event else { continue };
            event.received_at = received_at.or(event.received_at);
            event.node_group_id = event.node_group_id.take().or_else(|| self.group.clone());
            if let Err(invalid) = event.validate() {
                entry.event = Err(invalid.into());
            }
        }
        entries
    }

    /// An event of the node that the message names, or else of ours.
    fn event(&self, node: Option<&str>, measurements: Vec<Reading>) -> Decoded {
        let unnamed = || Refusal::of("nodeId", "is missing; name the node in the message, or with `?node=`");
        Ok(Telemetry::new(node.or(self.node.as_deref()).ok_or_else(unnamed)?, measurements))
    }

    fn time(&self, text: &str) -> Result<Timestamp, Refusal> {
        let zone = self.timezone.as_ref().unwrap_or(Zone::UTC);
        let time = Stamp::read_sure(text).and_then(|stamp| stamp.in_zone(zone));
        let advice = "write 2026-06-01T10:00:00Z, or a number since the Unix epoch";
        time.ok_or_else(|| Refusal::of("timestamp", format!("`{text}` is not surely a time; {advice}")))
    }
}

fn each_line(text: &str, event: impl Fn(&str) -> Decoded) -> Vec<Entry> {
    let lines = (1..)
        .zip(text.lines())
        .flat_map(|(line, text)| text.split('\r').map(move |text| (line, text.trim())));
    let lines = lines.filter(|(_, text)| !text.is_empty() && !text.starts_with('#'));
    lines.map(|(line, text)| Entry { line, event: event(text) }).collect()
}
