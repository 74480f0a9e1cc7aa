//! A pattern of MQTT topics, such as `farm/{group}/{node}/#`, and how its messages are read.

use serde::Deserialize;
use serde_json::{Map, Value};
use swale_events::Name;
use swale_events::in_plain_words;
use swale_formats::{Decoder, MAX_OPTION_BYTES, Pick};

use crate::settings::Groups;

const PLACEHOLDERS: [&str; 3] = ["{group}", "{node}", "{name}"];

#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct Subscription {
    pub(crate) topic: String,
    levels: Vec<String>,
    /// As the broker takes it.
    pub(crate) filter: String,
    /// From the filter, since a session outlives a change to the list. The protocol allows 1 to 2²⁸ − 1.
    pub(crate) id: usize,
    decoder: Decoder,
    /// For the nodes that nothing else places.
    pub(crate) default_group: Option<Name>,
}

/// Whose a topic is.
#[derive(Clone)]
pub(crate) struct Sender {
    pub(crate) group: Name,
    pub(crate) node: Name,
    /// Whether the topic has a level for the group. If not, the gateway's settings place the node.
    pub(crate) names_group: bool,
}

impl TryFrom<Map<String, Value>> for Subscription {
    type Error = String;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, String> {
        let Some(Value::String(topic)) = fields.remove("topic") else {
            return Err("needs a `topic`, in quotes if it starts with `{` or `#`".into());
        };
        let levels: Vec<_> = topic.split('/').map(String::from).collect();
        for (nth, level) in (1..).zip(&levels) {
            let is_wild =
                level == "+" || level == "#" && nth == levels.len() || PLACEHOLDERS.contains(&&**level);
            if !is_wild && level.contains(['+', '#', '{', '}', '\0']) || topic.is_empty() {
                return Err(format!(
                    "`{topic}`: a level is plain text, +, {{group}}, {{node}}, {{name}} or, at the end, #"
                ));
            }
        }
        let picks = fields.remove("readings").map(|list| picks(list, &fields)).transpose()?;
        let mut decoder: Decoder =
            serde_json::from_value(fields.into()).map_err(|error| in_plain_words(&error.to_string()))?;
        decoder.picks = picks.map(Into::into);
        let filter =
            PLACEHOLDERS.iter().fold(topic.clone(), |topic, placeholder| topic.replace(placeholder, "+"));
        let id = crc32fast::hash(filter.as_bytes()) as usize % ((1 << 28) - 1) + 1;
        Ok(Self { topic, levels, filter, id, default_group: decoder.group.take(), decoder })
    }
}

/// A subscription's `readings`. `options` are its other fields.
fn picks(list: Value, options: &Map<String, Value>) -> Result<Vec<Pick>, String> {
    let is_unused =
        |option: &&String| !["node", "group", "timePointer", "timezone"].contains(&option.as_str());
    if let Some(option) = options.keys().find(is_unused) {
        return Err(format!("`{option}` means nothing beside `readings`; leave it out"));
    }
    let picks: Vec<Pick> = serde_json::from_value(list)
        .map_err(|error| format!("readings: {}", in_plain_words(&error.to_string())))?;
    for (index, pick) in picks.iter().enumerate() {
        pick.check().map_err(|cause| format!("readings[{index}]: {cause}"))?;
    }
    Ok(picks)
}

impl Subscription {
    pub(crate) fn matches(&self, topic: &str) -> bool {
        let mut parts = topic.split('/');
        for level in self.filter.split('/') {
            if level == "#" {
                return true;
            }
            if parts.next().is_none_or(|part| level != "+" && level != part) {
                return false;
            }
        }
        parts.next().is_none()
    }

    /// If `topic` matches, and has a level for the node.
    pub(crate) fn sender(&self, topic: &str, groups: &Groups) -> Option<Sender> {
        let decoder = self.levels.iter().any(|level| level == "{node}").then(|| self.decoder(topic))??;
        let (node, names_group) = (decoder.node?, decoder.group.is_some());
        let group = decoder.group.unwrap_or_else(|| groups.place(&node, self.default_group.as_ref()).into());
        Some(Sender { group, node, names_group })
    }

    /// How to read a message on `topic`, if that matches.
    pub(crate) fn decoder(&self, topic: &str) -> Option<Decoder> {
        // A site may have a subscription for each of its devices, so only the one that matches is copied.
        if !self.matches(topic) {
            return None;
        }
        let (mut decoder, mut parts) = (self.decoder.clone(), topic.split('/'));
        // A topic too long for a node's name must not spoil a message that names its own node.
        if topic.len() <= MAX_OPTION_BYTES {
            decoder.node.get_or_insert_with(|| topic.into());
        }
        let mut is_past_node = false;
        for level in &self.levels {
            let part = parts.next();
            if is_past_node && (level == "+" || level == "#") {
                let rest = parts.clone().filter(|_| level == "#");
                decoder.subtopic.extend(part.into_iter().chain(rest).flat_map(|part| ["/", part]));
            }
            is_past_node |= level == "{node}";
            match (level.as_str(), part) {
                ("{group}", Some(part)) => decoder.group = Some(part.into()),
                ("{node}", Some(part)) => decoder.node = Some(part.into()),
                ("{name}", Some(part)) => decoder.name = Some(part.into()),
                _ => {}
            }
        }
        Some(decoder)
    }
}

#[test]
fn a_pattern_matches_as_its_filter_does_and_names_the_levels() {
    let parse = |topic: &str| serde_json::from_value::<Subscription>(serde_json::json!({"topic": topic}));
    let farm = parse("farm/{group}/{node}/#").unwrap();
    assert_eq!(farm.filter, "farm/+/+/#");
    for topic in ["farm/north/a", "farm/north/a/x/y"] {
        let decoder = farm.decoder(topic).unwrap();
        assert_eq!((decoder.group.unwrap(), decoder.node.unwrap()), ("north".into(), "a".into()));
    }
    assert_eq!(farm.decoder("farm/north/a/x/y").unwrap().subtopic, "/x/y");
    assert_eq!(parse("+/{node}/+/{name}").unwrap().decoder("hub/a/x/t").unwrap().subtopic, "/x");
    assert!(farm.decoder("farm/north").is_none() && parse("z/{node}").unwrap().decoder("z/a/set").is_none());
    assert!(["a/#/b", "a/{nodeId}", "a/x{node}", ""].iter().all(|topic| parse(topic).is_err()));
}

#[test]
fn readings_that_could_never_be_taken_are_refused_with_their_place() {
    let cause = |fields| serde_json::from_value::<Subscription>(fields).err().unwrap().to_string();
    let bare =
        cause(serde_json::json!({"topic": "a", "readings": [{"name": "t", "pointer": "temperature"}]}));
    assert!(bare.starts_with("readings[0]: `temperature` is no JSON pointer"), "{bare}");
    let unused = cause(serde_json::json!({"topic": "a", "unit": "°F", "readings": []}));
    assert!(unused.starts_with("`unit` means nothing beside `readings`"), "{unused}");
}
