//! The gateway's configuration file. docs/gateway.md describes it.

use serde::Deserialize;
use swale_events::Name;
use swale_mqtt::Broker;
use wildmatch::WildMatchPattern;

use crate::subscription::Subscription;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub(crate) groups: Groups,
    pub(crate) mqtt: Option<MqttSettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MqttSettings {
    pub(crate) broker: Broker,
    /// Gateways with the same one share the messages between them.
    pub(crate) share: Option<String>,
    /// The client ID of the one gateway that publishes commands, so that they keep their order. By default any.
    pub(crate) commander: Option<String>,
    #[serde(default)]
    pub(crate) subscriptions: Vec<Subscription>,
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
    pub(crate) fn of(&self, node: &str) -> Option<&Name> {
        self.0
            .iter()
            .find(|row| row.nodes.iter().any(|pattern| pattern.0.matches(node)))
            .map(|row| &row.group)
    }
}

impl Settings {
    /// Finds now what would make every connection to the broker fail.
    pub fn check(&self) -> Result<(), String> {
        self.mqtt.iter().try_for_each(|mqtt| mqtt.broker.options("check").map(drop))
    }
}
