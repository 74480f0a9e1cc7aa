//! One Actuator's `mqtt`: how its commands become a device's own messages, and those become reports.

use serde_json::{Value, json};
use swale_crds::device::Devices;
use swale_events::{Command, Timestamp};
use swale_templates::{Syntax, Template};

use crate::command_store::Device;

pub(super) struct Dialect {
    pub(super) source: String,
    pub(super) devices: Devices,
    topic: Template,
    body: Template,
    state_topic: Option<Template>,
    state: Option<Template>,
}

impl Dialect {
    /// None for an Actuator without `mqtt`.
    pub(super) fn new(source: &str, devices: &Devices) -> Option<Self> {
        let mqtt = devices.mqtt.as_ref()?;
        let body = mqtt.body.as_deref().unwrap_or("{{ command }}");
        let optional = |source: &Option<String>, syntax| {
            source.as_ref().and_then(|source| Template::new(source, syntax).ok())
        };
        Some(Self {
            source: source.into(),
            devices: devices.clone(),
            topic: Template::new(&mqtt.topic, Syntax::Topic).ok()?,
            body: Template::new(body, Syntax::of_body(body)).ok()?,
            state_topic: optional(&mqtt.state_topic, Syntax::Topic),
            state: optional(&mqtt.state, Syntax::Command),
        })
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

    /// The topic and the payload.
    pub(super) fn message(&self, command: &Command, now: Timestamp) -> Result<(String, String), String> {
        let mut variables = json!(command);
        // To a relay's timer, 0 often means for ever.
        variables["ttl"] = json!(((command.expires_at - now + 999) / 1_000).max(1));
        Ok((self.topic.render_topic(&variables)?, self.body.render(&variables)?))
    }

    /// Whether the two send a device's safe command to the same topic.
    pub(super) fn reaches_same(&self, other: &Self, device: &Device, now: Timestamp) -> bool {
        let safe = other.fallback(device, true, now);
        let topic = |dialect: &Self| dialect.message(&safe, now).map(|(topic, _)| topic);
        topic(self) == topic(other)
    }

    pub(super) fn state_topic(&self, (group, device): &Device) -> Option<String> {
        self.state_topic.as_ref()?.render_topic(&json!({"nodeGroupId": group, "device": device})).ok()
    }

    /// None for a message that says nothing of the state.
    pub(super) fn state(&self, payload: &[u8]) -> Option<String> {
        let text = str::from_utf8(payload).ok()?.trim();
        let fields = serde_json::from_str::<Value>(text).ok().filter(Value::is_object);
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
