//! What an alarm Sink sends: an alert, its repeat, or one summary of many.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::{Value, json};
use swale_crds::sink::Destination;
use swale_events::{Alert, AlertState, Name};

use super::picker::severity;
use crate::Event;
use crate::key::Key;
use crate::output::Outbox;

/// More messages of one rule than this, at one time, go into one summary for each state.
pub(super) const MAX_SINGLE: usize = 5;
const MAX_QUOTED: usize = 3;
/// A summary's `message` dates so many of the alerts that were missed, which keeps it within what chats take.
pub(super) const MAX_DATED: usize = 10;
pub(super) const MAX_KEYS: usize = 1_000;
/// A Firing that is older, and whose Resolved is known, would tell a person of a danger that is over.
const FRESH_MILLIS: i64 = 60_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Message {
    #[serde(flatten)]
    pub(super) alert: Alert,
    /// How often it has been sent before, unless never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) repeat: Option<u32>,
    /// For Alertmanager, which is to stop notifying: why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) withdrawn: Option<String>,
    /// The severity with which the alert was last sent, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) former_severity: Option<Name>,
}

/// How messages are put together for a Sink's receiver.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// For a program: each as it is.
    OneByOne,
    /// For Alertmanager, which groups by itself, but tells nobody of an alert that has ended.
    SummariesOfMissed,
    /// For a person.
    Summaries,
}

/// Stores a value as JSON text, to which later releases may add fields.
pub(super) struct AsJson<T>(pub(super) T);

impl<T: Serialize> Serialize for AsJson<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(&self.0).map_err(ser::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for AsJson<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map(Self).map_err(de::Error::custom)
    }
}

impl Message {
    pub(super) fn of(alert: Alert) -> Self {
        Self { alert, repeat: None, withdrawn: None, former_severity: None }
    }
}

impl Style {
    pub(super) fn of(destination: &Destination) -> Self {
        match destination {
            Destination::Alertmanager { .. } => Self::SummariesOfMissed,
            _ if destination.summarizes() => Self::Summaries,
            _ => Self::OneByOne,
        }
    }
}

/// The next event for one rule's `messages`, which are in order and not empty, with the indexes of those that it tells.
pub(super) fn compose(messages: &[&Message], style: Style, out: &Outbox<'_>) -> (Rc<Event>, Vec<usize>) {
    let is_crowd = style == Style::Summaries && messages.len() > MAX_SINGLE;
    let missed = if style == Style::OneByOne { Vec::new() } else { missed(messages) };
    let is_stale = |[firing, _]: &[usize; 2]| out.now - messages[*firing].alert.timestamp > FRESH_MILLIS;
    if missed.iter().any(|pair| is_crowd || is_stale(pair)) {
        let pairs = Vec::from_iter(missed.iter().map(|pair| pair.map(|nth| messages[nth])));
        return (summary_of_missed(&pairs, out), missed.concat());
    }
    if !is_crowd {
        return (Event::encoded(messages[0]), vec![0]);
    }
    // What is still firing comes last, so that it is what a person is left with.
    let is_present = |state| messages.iter().any(|one| one.alert.state == state);
    let (state, verb) = [(AlertState::Resolved, "have resolved"), (AlertState::Occurred, "have occurred")]
        .into_iter()
        .find(|(state, _)| is_present(*state))
        .unwrap_or((AlertState::Firing, "are firing"));
    let told = Vec::from_iter((0..messages.len()).filter(|nth| messages[*nth].alert.state == state));
    let event = match &Vec::from_iter(told.iter().map(|nth| messages[*nth]))[..] {
        [one] => Event::encoded(one),
        many => {
            let quoted = Vec::from_iter(many.iter().take(MAX_QUOTED).map(|one| one.alert.message.as_str()));
            let (count, rule) = (many.len(), &many[0].alert.source);
            let words = format!("{count} alerts of {rule} {verb}, such as {}", quoted.join("; "));
            Event::encoded(&summary(many, words, out))
        }
    };
    (event, told)
}

/// The indexes of each Firing that was never sent, and of its Resolved.
fn missed(messages: &[&Message]) -> Vec<[usize; 2]> {
    let (mut firing, mut pairs) = (BTreeMap::new(), Vec::new());
    for (nth, Message { alert, .. }) in messages.iter().enumerate() {
        match alert.state {
            AlertState::Firing => _ = firing.insert(&alert.id, nth),
            AlertState::Resolved => pairs.extend(firing.remove(&alert.id).map(|first| [first, nth])),
            AlertState::Occurred => {}
        }
    }
    pairs.sort_by_key(|[firing, _]| messages[*firing].alert.since);
    pairs
}

fn summary_of_missed(pairs: &[[&Message; 2]], out: &Outbox<'_>) -> Rc<Event> {
    let line = |[firing, resolved]: &[&Message; 2]| {
        format!("{}, from {} until {}", firing.alert.message, firing.alert.since, resolved.alert.timestamp)
    };
    let lines = Vec::from_iter(pairs.iter().take(MAX_KEYS).map(line));
    let ends = Vec::from_iter(pairs.iter().map(|[_, resolved]| *resolved));
    let (count, rule) = (pairs.len(), &ends[0].alert.source);
    let mut words = match count {
        1 => format!("An alert of {rule} fired and has ended: "),
        _ => format!("{count} alerts of {rule} fired and have ended: "),
    };
    words += &lines[..count.min(MAX_DATED)].join("; ");
    if count > MAX_DATED {
        let last = ends.iter().map(|one| one.alert.timestamp).max().unwrap_or_default();
        words += &format!("; and {} more, until {last}", count - MAX_DATED);
    }
    let mut event = summary(&ends, words, out);
    event["missed"] = json!(lines);
    Event::encoded(&event)
}

/// It is the first of the most severe alerts. Of several, it has no node, and a group or a check only if all have the same.
fn summary(many: &[&Message], words: String, out: &Outbox<'_>) -> Value {
    let alerts = || many.iter().map(|one| &one.alert);
    let worst = many.iter().rev().max_by_key(|one| severity(&one.alert)).unwrap_or(&many[0]);
    let mut message = Message { repeat: many.iter().filter_map(|one| one.repeat).max(), ..(*worst).clone() };
    let alert = &mut message.alert;
    alert.message = words;
    if many.len() > 1 {
        (alert.id, alert.node_id, alert.peak) =
            (out.id(&Vec::from_iter(alerts().map(|one| &one.id))), None, None);
        alert.node_group_id.take_if(|group| alerts().any(|one| one.node_group_id.as_ref() != Some(&*group)));
        alert.check.take_if(|check| alerts().any(|one| one.check.as_ref() != Some(&*check)));
        alert.since = alerts().map(|one| one.since).fold(alert.since, Ord::min);
    }
    let key = |alert: &Alert| Key { group: alert.node_group_id.clone(), node: alert.node_id.clone() };
    let mut event = json!(message);
    event["count"] = json!(many.len());
    event["keys"] = alerts().take(MAX_KEYS).map(|alert| key(alert).path()).collect();
    let labels: Value = alerts().take(MAX_KEYS).map(|alert| out.describe(&key(alert))).collect();
    if labels != event["keys"] {
        event["labels"] = labels;
    }
    event
}

/// All the events for one rule's `messages`.
pub(super) fn compose_all(messages: &[Message], style: Style, out: &Outbox<'_>) -> Vec<Rc<Event>> {
    let (mut left, mut events) = (Vec::from_iter(messages), Vec::new());
    while !left.is_empty() {
        let (event, mut told) = compose(&left, style, out);
        if style != Style::Summaries && told.len() == 1 {
            events.extend(left.iter().map(Event::encoded));
            break;
        }
        told.sort_unstable();
        let mut indexes = 0..;
        left.retain(|_| indexes.next().is_some_and(|nth| told.binary_search(&nth).is_err()));
        events.push(event);
    }
    events
}
