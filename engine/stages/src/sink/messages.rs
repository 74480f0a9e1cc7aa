//! The events that an alarm Sink sends: an alert, its repeat, or one message about many.

use serde_json::{Value, json};
use swale_events::{Alert, AlertState, Name};

use crate::Event;
use crate::key::Key;
use crate::output::{Outbox, Port};

/// More alerts of one rule than this, at one time, go into one message for each state.
pub(super) const MAX_SINGLE: usize = 5;
const MAX_QUOTED: usize = 3;
const MAX_KEYS: usize = 1_000;

pub(super) struct Message {
    pub(super) alert: Alert,
    /// How often it has been sent before.
    pub(super) repeat: u32,
    /// For Alertmanager, which is to stop notifying: why.
    pub(super) withdrawn: Option<String>,
}

/// Sends one rule's messages in the order of their alerts.
pub(super) fn send(mut messages: Vec<Message>, may_group: bool, out: &mut Outbox<'_>) {
    messages.sort_by_key(|Message { alert, .. }| (alert.received_at, alert.since));
    if !may_group || messages.len() <= MAX_SINGLE {
        return messages.iter().for_each(|message| emit(&message.alert, message.fields(), out));
    }
    // What is still firing comes last, so that it is what a person is left with.
    let resolved: Vec<Name> = messages
        .iter()
        .filter(|one| one.alert.state == AlertState::Resolved)
        .map(|one| one.alert.id.clone())
        .collect();
    let resolved = std::collections::BTreeSet::from_iter(resolved);
    messages.retain(|one| one.alert.state != AlertState::Firing || !resolved.contains(&one.alert.id));
    for (state, verb) in [
        (AlertState::Resolved, "have resolved"),
        (AlertState::Occurred, "have occurred"),
        (AlertState::Firing, "are firing"),
    ] {
        match &Vec::from_iter(messages.iter().filter(|one| one.alert.state == state))[..] {
            [] => {}
            [one] => emit(&one.alert, one.fields(), out),
            many => send_as_one(many, verb, out),
        }
    }
}

/// It is the first alert, with no node, and a group only if all have the same.
fn send_as_one(many: &[&Message], verb: &str, out: &mut Outbox<'_>) {
    let (first, alerts) = (&many[0].alert, || many.iter().map(|one| &one.alert));
    let quoted = Vec::from_iter(alerts().take(MAX_QUOTED).map(|alert| alert.message.as_str())).join("; ");
    let path = |alert: &Alert| Key { group: alert.node_group_id.clone(), node: alert.node_id.clone() }.path();
    let alert = Alert {
        id: out.id(&Vec::from_iter(alerts().map(|alert| &alert.id))),
        node_id: None,
        node_group_id: first
            .node_group_id
            .clone()
            .filter(|_| alerts().all(|alert| alert.node_group_id == first.node_group_id)),
        message: format!("{} alerts of {} {verb}, such as {quoted}", many.len(), first.source),
        peak: None,
        ..first.clone()
    };
    let repeat = many.iter().map(|one| one.repeat).max().filter(|count| *count > 0);
    let keys = Vec::from_iter(alerts().take(MAX_KEYS).map(path));
    emit(&alert, json!({"count": many.len(), "keys": keys, "repeat": repeat}), out);
}

impl Message {
    fn fields(&self) -> Value {
        json!({"repeat": Some(self.repeat).filter(|count| *count > 0), "withdrawn": self.withdrawn})
    }
}

/// Adds those of `fields` that are not null.
fn emit(alert: &Alert, fields: Value, out: &mut Outbox<'_>) {
    let mut event = json!(alert);
    for (name, value) in fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        event[name] = value.clone();
    }
    out.emit(Port::Main, alert.node_group_id.as_deref(), Event::encoded(&event));
}
