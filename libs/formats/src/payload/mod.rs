//! One message, in any of the formats that devices send.

mod form;
mod influx;
mod json;
mod last_seen;
mod lines;
mod lorawan;
mod non_finite;
mod object;
mod object_keys;
mod picks;
mod protobuf;
mod second_pass;
mod senml;
mod spread_time;
mod units;
mod walk;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use swale_events::{Evidence, Name, Reading, SensorKey, State, Telemetry, Timestamp, limits};

pub use self::last_seen::last_seen;
pub(crate) use self::non_finite::as_null;
pub use self::picks::Pick;
use self::second_pass::SecondPass;
pub(crate) use self::units::tells_of_a_quantity;
use crate::sensors::is_among;
use crate::time::{Stamp, Zone};
use crate::{Entry, Refusal, read_text};

/// Events in one message, good or bad, and JSON objects and arrays in it. Each costs hundreds of bytes to read,
/// though it may take two to write. A message of the greatest size has no more of Swale's own JSON than this.
pub const MAX_EVENTS: usize = 1 << 16;
/// Bytes in one of a [`Decoder`]'s options, which each event or its refusal may repeat.
pub const MAX_OPTION_BYTES: usize = 2 * limits::NAME_BYTES;

/// Of one event's [`SensorKey`]s, so that a message of nothing but keys costs little to compare with others.
const MAX_KEYS: usize = 32;

type Decoded = Result<Telemetry, Refusal>;
/// Each is read only when it is asked for, so that a limit can stop the work.
type Entries<'a> = Box<dyn Iterator<Item = Entry> + 'a>;

/// The readings of one event.
#[derive(Default)]
struct Found {
    measurements: Vec<Reading>,
    states: Vec<State>,
}

impl Found {
    fn is_empty(&self) -> bool {
        self.measurements.is_empty() && self.states.is_empty()
    }
}

/// Why nothing of a message is taken.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    /// In parts, it might be.
    #[error("{0}")]
    TooLarge(String),
    #[error(transparent)]
    Unreadable(#[from] Refusal),
}

impl DecodeError {
    fn too_many(things: &str) -> Self {
        Self::TooLarge(format!("the message has over {MAX_EVENTS} {things}; send smaller batches"))
    }
}

/// docs/reference/formats.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::EnumString, JsonSchema)]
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
    Form,
}

impl Format {
    /// The format that `text` starts like.
    pub(crate) fn of(text: &str) -> Option<Self> {
        let text = text.trim_start();
        let has_key = |key: &str| text.contains(key);
        let first = text.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'))?.trim();
        let inside = text.strip_prefix('[').map(str::trim_start);
        if text.starts_with('{') || inside.is_some_and(|rest| rest.starts_with(['{', ']'])) {
            let is_senml =
                inside.is_some() && ["\"v\"", "\"vb\"", "\"vs\"", "\"bn\""].into_iter().any(has_key);
            Some(match () {
                () if has_key("\"measurements\"") && json::is_own(text) => Self::Json,
                () if is_senml => Self::Senml,
                () => Self::Object,
            })
        } else if form::is_line(first) {
            Some(Self::Form)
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
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Decoder {
    /// Without it, the media type or the text shows the format.
    pub format: Option<Format>,
    /// The node of events that name none.
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub node: Option<Name>,
    /// The group of events that name none.
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub group: Option<Name>,
    /// The quantity of a bare number.
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub name: Option<Name>,
    /// The unit of a bare number, or of lines.
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    pub(crate) unit: Option<Name>,
    /// Where an object has its node, as a JSON pointer, or which tag of the line protocol does.
    pub(crate) node_pointer: Option<String>,
    /// Where an object has its time.
    pub(crate) time_pointer: Option<String>,
    /// Where an object has its readings.
    pub(crate) values_pointer: Option<String>,
    /// The zone of times that name none, such as `Europe/Athens`.
    #[schemars(with = "Option<String>")]
    pub(crate) timezone: Option<Zone>,
    /// Keys and tags that tell no sensors apart, with commas between them.
    pub(crate) ignore_keys: Option<String>,
    /// The levels of an MQTT topic that follow the node's, and that its pattern leaves open.
    #[serde(skip)]
    pub subtopic: Name,
    /// If given, only these values are taken.
    #[serde(skip)]
    pub picks: Option<Arc<[Pick]>>,
}

impl Decoder {
    /// Reads a whole message, in which a bad event spoils no other. Each gets `received_at`, whatever it says.
    pub fn decode(&self, message: &[u8], received_at: Timestamp) -> Result<Vec<Entry>, Refusal> {
        let mut entries = Vec::new();
        let keep = |_, entry| {
            entries.push(entry);
            Ok(())
        };
        match self.decode_each(message, received_at, keep) {
            Ok(()) => Ok(entries),
            Err(DecodeError::TooLarge(message)) => Err(Refusal::new(message)),
            Err(DecodeError::Unreadable(refusal)) => Err(refusal),
        }
    }

    /// As [`Self::decode`], without holding all the entries at once. After an error, those that `take` had are void.
    pub fn decode_each(
        &self,
        message: &[u8],
        received_at: Timestamp,
        mut take: impl FnMut(Format, Entry) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        self.check_options()?;
        if self.format == Some(Format::Protobuf) {
            return protobuf::read(message, self, |event| {
                take(Format::Protobuf, self.finish(Entry { line: 1, event }, Some(received_at)))
            });
        }
        let text = read_text(message).map_err(Refusal::from)?;
        if text.trim().is_empty() {
            return Err(Refusal::new("the message is empty").into());
        }
        if text.trim_start().starts_with('<') && text.trim_end().ends_with('>') {
            return Err(Refusal::new("it is XML, which Swale doesn't read; have the device send JSON").into());
        }
        if let Some(picks) = &self.picks {
            if json::containers(&text) > MAX_EVENTS {
                return Err(DecodeError::too_many("JSON objects and arrays"));
            }
            // Each value has been given its node, as in Swale's own JSON, so no sensors are left to tell apart.
            return picks::events(&text, picks, self)?.into_iter().try_for_each(|event| {
                take(Format::Json, self.finish(Entry { line: 1, event }, Some(received_at)))
            });
        }
        let format = self.format.unwrap_or_else(|| match Format::of(&text) {
            // A mistake in our own JSON deserves its message, and must not pass for some other object.
            Some(Format::Object)
                if ["\"nodeId\"", "\"measure"].iter().any(|key| text.contains(key))
                    && json::is_own(&text) =>
            {
                Format::Json
            }
            Some(format) => format,
            None if text.trim_start().starts_with('[') => Format::Json,
            None if text.contains(',') && self.name.is_none() => Format::Lines,
            None if text.trim().contains('\n') => Format::Lines,
            None => Format::Number,
        });
        if matches!(format, Format::Json | Format::Object | Format::Senml)
            && json::containers(&text) > MAX_EVENTS
        {
            return Err(DecodeError::too_many("JSON objects and arrays"));
        }
        let mut entries = self.entries(format, &text, Some(received_at))?;
        match self.timezone.as_ref().and_then(|zone| SecondPass::at(received_at, zone)) {
            None => entries.by_ref().take(MAX_EVENTS).try_for_each(|entry| take(format, entry))?,
            Some(pass) => {
                let decoder = Self { timezone: Some(pass.zone.clone()), ..self.clone() };
                let both = entries.by_ref().take(MAX_EVENTS).zip(decoder.entries(
                    format,
                    &text,
                    Some(received_at),
                )?);
                both.map(|(usual, second)| pass.choose(usual, second))
                    .try_for_each(|entry| take(format, entry))?;
            }
        }
        if entries.next().is_some() { Err(DecodeError::too_many("events")) } else { Ok(()) }
    }

    fn check_options(&self) -> Result<(), Refusal> {
        let options = [
            ("node", self.node.as_deref()),
            ("group", self.group.as_deref()),
            ("name", self.name.as_deref()),
            ("unit", self.unit.as_deref()),
            ("nodePointer", self.node_pointer.as_deref()),
            ("timePointer", self.time_pointer.as_deref()),
            ("valuesPointer", self.values_pointer.as_deref()),
            ("ignoreKeys", self.ignore_keys.as_deref()),
        ];
        match options.into_iter().find(|(_, text)| text.is_some_and(|text| text.len() > MAX_OPTION_BYTES)) {
            Some((option, _)) => {
                Err(Refusal::of(option, format!("is over {MAX_OPTION_BYTES} bytes; shorten it")))
            }
            None => Ok(()),
        }
    }

    /// Reads the text of a file, which may hold any number of events.
    pub(crate) fn decode_text(
        &self,
        format: Format,
        text: &str,
        received_at: Option<Timestamp>,
    ) -> Result<Vec<Entry>, Refusal> {
        Ok(self.entries(format, text, received_at)?.collect())
    }

    /// As [`Self::decode_text`], for a file's `line`, whose entries it hands to `take`.
    pub(crate) fn decode_line(&self, format: Format, text: &str, line: usize, mut take: impl FnMut(Entry)) {
        if format == Format::Json
            && let Some(event) = json::single(text)
        {
            return take(self.finish(Entry { line, event: Ok(event) }, None));
        }
        match self.entries(format, text, None) {
            Ok(found) => found.for_each(|entry| take(Entry { line, ..entry })),
            Err(refusal) => take(Entry { line, event: Err(refusal) }),
        }
    }

    fn entries<'a>(
        &'a self,
        format: Format,
        text: &'a str,
        received_at: Option<Timestamp>,
    ) -> Result<impl Iterator<Item = Entry>, Refusal> {
        let one = |event| -> Entries<'a> { Box::new(std::iter::once(Entry { line: 1, event })) };
        let entries = match format {
            Format::Json => match json::single(text) {
                Some(event) => one(Ok(event)),
                None => match json::one_a_line(text) {
                    Some(entries) => Box::new(entries.into_iter()),
                    None => json::each(text, move |json| [json::event(json, self, received_at.is_some())])?,
                },
            },
            Format::Object => json::each(text, move |json| {
                object::events(json, self, received_at.is_some()).unwrap_or_else(|refusal| vec![Err(refusal)])
            })?,
            Format::Form => each_line(text, move |line| form::event(line, self)),
            Format::Senml => Box::new(senml::read(text, self, received_at)?.into_iter()),
            Format::Lines => each_line(text, move |line| lines::event(line, self)),
            Format::Influx => each_line(text, move |line| influx::event(line, self)),
            Format::Number => one(lines::bare_number(text.trim(), self)),
            Format::Protobuf => return Err(Refusal::new("Protobuf is for messages; post it to a gateway")),
        };
        Ok(entries.map(move |mut entry| {
            if let Ok(event) = &mut entry.event
                && format != Format::Json
            {
                self.settle_keys(event);
            }
            self.finish(entry, received_at)
        }))
    }

    fn settle_keys(&self, event: &mut Telemetry) {
        /// Levels of a topic that say what sort of message it is, and nothing of its sensor.
        const GENERIC_LEVELS: &str = "state status sensor sensors telemetry data json event events up uplink result \
            set get cmd command config info availability rpc value values reading readings";
        let mut levels =
            self.subtopic.split('/').filter(|level| !level.is_empty() && !is_among(GENERIC_LEVELS, level));
        if let Some(first) = levels.next().filter(|_| self.node.as_ref() == Some(&event.node_id)) {
            let value = levels.fold(Name::from(first), |path, level| path + "/" + level);
            event.sensor_keys.push(SensorKey { name: "_topic".into(), value, evidence: Evidence::Change });
        }
        for ignored in self.ignore_keys.iter().flat_map(|keys| keys.split(',')).map(str::trim) {
            // An empty value is no part of a node's name, even if the key has been taken up already.
            event.sensor_keys.retain(|key| key.name != ignored);
            event.sensor_keys.push(SensorKey {
                name: ignored.into(),
                value: Name::default(),
                evidence: Evidence::Change,
            });
        }
    }

    fn finish(&self, Entry { line, event }: Entry, received_at: Option<Timestamp>) -> Entry {
        let event = event.and_then(|mut event| {
            event.received_at = received_at.or(event.received_at);
            event.node_group_id = event.node_group_id.take().or_else(|| self.group.clone());
            event.validate()?;
            Ok(event)
        });
        Entry { line, event }
    }

    /// An event of the node that the message names, or else of ours.
    fn event(&self, node: Option<&str>, Found { measurements, mut states }: Found) -> Decoded {
        let unnamed = || Refusal::of("nodeId", "is missing; name the node in the message, or with `?node=`");
        // Most text in a message is no reading, so too much of it is no reason to refuse the numbers.
        states.retain(|state| !is_secret(&state.name));
        states.truncate(limits::MEASUREMENTS);
        Ok(Telemetry {
            states,
            ..Telemetry::new(node.or(self.node.as_deref()).ok_or_else(unnamed)?, measurements)
        })
    }

    fn time(&self, text: &str) -> Result<Timestamp, Refusal> {
        let zone = self.timezone.as_ref().unwrap_or(Zone::UTC);
        let time = Stamp::read_sure(text).and_then(|stamp| stamp.in_zone(zone));
        let advice = "write 2026-06-01T10:00:00Z, or a number since the Unix epoch";
        time.ok_or_else(|| Refusal::of("timestamp", format!("`{text}` is not surely a time; {advice}")))
    }
}

/// Whether a key's text may be a credential, which must not be stored as a state.
fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["key", "password", "token", "secret"].iter().any(|ending| key.ends_with(ending))
}

fn each_line<'a>(text: &'a str, event: impl Fn(&str) -> Decoded + 'a) -> Entries<'a> {
    let lines = (1..)
        .zip(text.lines())
        .flat_map(|(line, text)| text.split('\r').map(move |text| (line, text.trim())));
    let lines = lines.filter(|(_, text)| !text.is_empty() && !text.starts_with('#'));
    Box::new(lines.map(move |(line, text)| Entry { line, event: event(text) }))
}
