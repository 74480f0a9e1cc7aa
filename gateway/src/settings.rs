//! The gateway's configuration file. docs/reference/gateway.md describes it.

use std::collections::HashMap;

use serde::Deserialize;
use swale_events::{DEFAULT_GROUP, Name};
use swale_formats::Decoder;
use swale_mqtt::Broker;
use wildmatch::WildMatchPattern;

use crate::subscription::Subscription;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub(crate) groups: Groups,
    pub(crate) influx: Databases,
    /// How many nodes that have been heard only once each sender may have.
    pub(crate) max_new_nodes: Option<usize>,
    pub(crate) mqtt: Option<MqttSettings>,
}

/// How to read what InfluxDB's clients write, by the name of their database or bucket.
pub(crate) type Databases = HashMap<String, Decoder>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct MqttSettings {
    pub(crate) broker: Broker,
    /// Gateways with the same one share the messages between them.
    pub(crate) share: Option<String>,
    /// How many gateways there are. With 1, the session leaves the share. By default several, if there is a share.
    replicas: Option<u32>,
    /// The client ID of the one gateway that publishes commands, so that they keep their order. By default any.
    commander: Option<String>,
    /// The broker repeats each message at QoS 1 with this before its topic, and a lone gateway reads those copies.
    pub(crate) copy_prefix: Option<String>,
    #[serde(default)]
    pub(crate) subscriptions: Vec<Subscription>,
}

impl MqttSettings {
    pub(crate) fn is_commander(&self, client_id: &str) -> bool {
        self.commander.as_ref().is_none_or(|commander| commander == client_id)
    }

    /// A lone gateway doesn't share, because Mosquitto forgets shared subscriptions when it restarts.
    pub(crate) fn share_in_use(&self) -> Option<&str> {
        self.share.as_deref().filter(|_| self.replicas != Some(1))
    }

    /// The share, if the number of replicas can change: the others then join it after the commander, and leave as they stop.
    pub(crate) fn coordinated_share(&self) -> Option<&str> {
        self.share_in_use().filter(|_| self.replicas.is_some() && self.commander.is_some())
    }
}

/// Places the nodes that name no group: the first row that matches counts.
#[derive(Default, Deserialize)]
pub(crate) struct Groups(Vec<Placement>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Placement {
    nodes: Vec<NodePattern>,
    group: Name,
}

#[derive(Deserialize)]
#[serde(from = "String")]
struct NodePattern(WildMatchPattern<'*', '\0'>);

impl From<String> for NodePattern {
    fn from(text: String) -> Self {
        Self(WildMatchPattern::new(&text))
    }
}

impl Groups {
    pub(crate) fn place<'a>(&'a self, node: &str, otherwise: Option<&'a Name>) -> &'a str {
        self.of(node).or(otherwise).map_or(DEFAULT_GROUP, Name::as_str)
    }

    pub(crate) fn of(&self, node: &str) -> Option<&Name> {
        self.0
            .iter()
            .find(|row| row.nodes.iter().any(|pattern| pattern.0.matches(node)))
            .map(|row| &row.group)
    }
}

impl Settings {
    /// Whether a subscription takes the messages of `topic`.
    pub fn subscribes_to(&self, topic: &str) -> bool {
        self.mqtt.iter().flat_map(|mqtt| &mqtt.subscriptions).any(|subscription| subscription.matches(topic))
    }

    /// The group that `groups` gives a node.
    pub fn group_of(&self, node: &str) -> Option<&str> {
        self.groups.of(node).map(Name::as_str)
    }

    /// Finds now what would make every connection to the broker fail.
    pub fn check(&self) -> Result<(), String> {
        let Some(mqtt) = &self.mqtt else { return Ok(()) };
        if mqtt.replicas > Some(1) && mqtt.share.is_none() {
            return Err("mqtt.replicas: each of several would get every message; give them a `share`".into());
        }
        if mqtt.copy_prefix.as_ref().is_some_and(|prefix| prefix.contains(['+', '#', '\0'])) {
            return Err("mqtt.copyPrefix: is the start of a topic, so leave out + and #".into());
        }
        mqtt.broker.options("check").map(drop)
    }

    pub fn broker(&self) -> Option<&Broker> {
        self.mqtt.as_ref().map(|mqtt| &mqtt.broker)
    }
}
