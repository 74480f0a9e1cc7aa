//! The devices that an Actuator drives, and how a stock relay is reached.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::template;
use crate::Duration;
use crate::Glob;
use crate::problem::Problems;

const COMMAND_VARIABLES: &str = "command ttl nodeGroupId device id source timestamp expiresAt";

/// The MQTT topics and the payload of a device that has its own, such as a Tasmota relay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mqtt {
    /// The topic for commands, as a template such as `cmnd/{{ nodeGroupId }}-valve/POWER`. They are never retained.
    #[schemars(length(min = 1, max = 1_024))]
    pub topic: String,
    /// A template of the payload, in which `ttl` is the seconds for which the command holds. By default `{{ command
    /// }}`.
    #[schemars(length(max = 8_192))]
    pub body: Option<String>,
    /// The topic on which the device reports its state, as a template.
    #[schemars(length(min = 1, max = 1_024))]
    pub state_topic: Option<String>,
    /// A template that gives the state, from a report's JSON fields or from its text, `payload`. By default the field
    /// `state`, or the text.
    #[schemars(length(max = 1_024))]
    pub state: Option<String>,
    // Left out when absent, since an Actuator's ID is made from this JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<Query>,
}

/// A message that follows each command, for a device that reports only when its state changes or when it is asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Query {
    /// Where that message goes, as a template of `nodeGroupId` and `device`.
    #[schemars(length(min = 1, max = 1_024))]
    pub topic: String,
    /// The payload, which is sent as it is. By default an empty one.
    #[schemars(length(max = 1_024))]
    pub body: Option<String>,
}

/// What the gateway, the console and Sinks need to know of one Actuator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Devices {
    pub name: String,
    /// The patterns of the groups that have one.
    pub groups: BTreeSet<String>,
    /// The command for a device whose override ends before its rule has ever fired.
    pub idle: String,
    /// The command for a device whose last one has lapsed.
    pub safe: String,
    pub ttl: Duration,
    pub mqtt: Option<Mqtt>,
}

impl Mqtt {
    pub(super) fn check(&self, problems: &mut Problems) {
        template::check_topic("spec.mqtt.topic", &self.topic, problems);
        template::require_known("spec.mqtt.topic", &self.topic, COMMAND_VARIABLES, problems);
        if let Some(body) = &self.body {
            template::check("spec.mqtt.body", body, problems);
            template::require_known("spec.mqtt.body", body, COMMAND_VARIABLES, problems);
        }
        if let Some(topic) = &self.state_topic {
            template::check_topic("spec.mqtt.stateTopic", topic, problems);
            template::require_known("spec.mqtt.stateTopic", topic, "nodeGroupId device", problems);
            let echo = "each command would confirm itself; name the topic on which the device reports";
            problems.require(*topic != self.topic, "spec.mqtt.stateTopic", echo);
        }
        if let Some(state) = &self.state {
            problems.require(self.state_topic.is_some(), "spec.mqtt.state", "goes with stateTopic");
            template::check("spec.mqtt.state", state, problems);
        }
        if let Some(Query { topic, .. }) = &self.query {
            problems.require(self.state_topic.is_some(), "spec.mqtt.query", "goes with stateTopic");
            template::check_topic("spec.mqtt.query.topic", topic, problems);
            template::require_known("spec.mqtt.query.topic", topic, "nodeGroupId device", problems);
            let echo = "the query would be taken for a report; name the topic on which the device is asked";
            problems.require(self.state_topic.as_ref() != Some(topic), "spec.mqtt.query.topic", echo);
        }
    }
}

impl Devices {
    pub fn has(&self, group: &str, name: &str) -> bool {
        self.name == name && self.groups.iter().any(|pattern| Glob::new(pattern).matches(group))
    }

    /// Whether the two could have a device in common.
    pub(crate) fn could_meet(&self, other: &Self) -> bool {
        let overlap = |one: &str, other: &str| match (one.split_once('*'), other.split_once('*')) {
            (Some((start, _)), Some((other_start, _))) => {
                let [end, other_end] =
                    [one, other].map(|pattern| pattern.rsplit('*').next().unwrap_or_default());
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
            (Some(_), None) => Glob::new(one).matches(other),
            (None, _) => Glob::new(other).matches(one),
        };
        self.name == other.name
            && self.groups.iter().any(|one| other.groups.iter().any(|other| overlap(one, other)))
    }
}
