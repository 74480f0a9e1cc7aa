//! One Actuator's `mqtt`: how its commands become a device's own messages, and those become reports.

use serde_json::{Value, json};
use swale_crds::device::Devices;
use swale_events::{Command, Timestamp};
use swale_templates::{Syntax, Template};

use crate::command_store::Device;

/// Zigbee's timer has 16 bits of tenths of a second, and a relay that is given more stays as it is.
const MAX_TIMER_MILLIS: i64 = 6_553_000;
/// A state that a bridge last heard longer ago comes from its cache. The rest is for the bridge's clock.
const MAX_STATE_AGE_MILLIS: i64 = 60_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Message {
    pub(super) topic: String,
    pub(super) payload: String,
}

pub(super) struct Dialect {
    pub(super) source: String,
    pub(super) devices: Devices,
    topic: Template,
    body: Template,
    state_topic: Option<Template>,
    state: Option<Template>,
    /// Its topic and its payload.
    query: Option<(Template, String)>,
}

impl Dialect {
    /// None for an Actuator without `mqtt`.
    pub(super) fn new(source: &str, devices: &Devices) -> Option<Self> {
        let mqtt = devices.mqtt.as_ref()?;
        let body = mqtt.body.as_deref().unwrap_or("{{ command }}");
        let optional = |source: &Option<String>, syntax| {
            source.as_ref().and_then(|source| Template::new(source, syntax).ok())
        };
        let query = mqtt.query.as_ref().and_then(|query| {
            Some((Template::new(&query.topic, Syntax::Topic).ok()?, query.body.clone().unwrap_or_default()))
        });
        Some(Self {
            source: source.into(),
            devices: devices.clone(),
            topic: Template::new(&mqtt.topic, Syntax::Topic).ok()?,
            body: Template::new(body, Syntax::of_body(body)).ok()?,
            state_topic: optional(&mqtt.state_topic, Syntax::Topic),
            state: optional(&mqtt.state, Syntax::Command),
            query,
        })
    }

    /// The most that a relay's timer is set to, in milliseconds. A command that holds for longer is sent again.
    pub(super) fn longest_timer(&self) -> i64 {
        self.devices.ttl.millis().min(MAX_TIMER_MILLIS)
    }

    /// The command for a device that has none in force. `was_automatic` says whether its Actuator has ever sent one.
    pub(super) fn fallback(&self, (group, device): &Device, was_automatic: bool, now: Timestamp) -> Command {
        Command {
            id: "lapsed".into(),
            source: self.source.as_str().into(),
            node_group_id: group.clone(),
            device: device.clone(),
            command: if was_automatic { &self.devices.safe } else { &self.devices.idle }.into(),
            timestamp: now,
            received_at: now,
            expires_at: now + self.devices.ttl.millis(),
            by: None,
        }
    }

    pub(super) fn message(&self, command: &Command, now: Timestamp) -> Result<Message, String> {
        let lasts = (command.expires_at - now).min(self.longest_timer());
        let mut variables = json!(command);
        variables["expiresAt"] = json!(now + lasts);
        // To a relay's timer, 0 often means for ever.
        variables["ttl"] = json!(((lasts + 999).min(self.longest_timer()) / 1_000).max(1));
        Ok(Message { topic: self.topic.render_topic(&variables)?, payload: self.body.render(&variables)? })
    }

    /// What tells one relay from another: the message that puts it at rest. A body may name the relay, as a topic may.
    pub(super) fn address(&self, device: &Device) -> Result<Message, String> {
        let time = Timestamp(0);
        self.message(&self.fallback(device, false, time), time)
    }

    pub(super) fn state_topic(&self, device: &Device) -> Option<String> {
        topic_of(self.state_topic.as_ref()?, device)
    }

    pub(super) fn query(&self, device: &Device) -> Option<Message> {
        let (topic, payload) = self.query.as_ref()?;
        Some(Message { topic: topic_of(topic, device)?, payload: payload.clone() })
    }

    /// None for a message that says nothing of the present state.
    pub(super) fn state(&self, payload: &[u8], now: Timestamp) -> Option<String> {
        let text = str::from_utf8(payload).ok()?.trim();
        let fields = serde_json::from_str::<Value>(text).ok().filter(Value::is_object);
        if fields
            .as_ref()
            .and_then(swale_formats::last_seen)
            .is_some_and(|seen| now - seen > MAX_STATE_AGE_MILLIS)
        {
            return None;
        }
        let state = match (&self.state, fields) {
            (Some(template), fields) => {
                let mut variables = fields.unwrap_or(json!({}));
                variables["payload"] = text.into();
                template.render(&variables).ok()?
            }
            (None, Some(fields)) => {
                fields.get("state").map(|state| state.as_str().map_or(state.to_string(), String::from))?
            }
            (None, None) => text.into(),
        };
        Some(state.trim().to_owned()).filter(|state| !state.is_empty())
    }
}

fn topic_of(template: &Template, (group, device): &Device) -> Option<String> {
    template.render_topic(&json!({"nodeGroupId": group, "device": device})).ok()
}
