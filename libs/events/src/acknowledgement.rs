//! What a person does about alerts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Alert, Name, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
pub enum Response {
    Acknowledgement(Acknowledgement),
    Silence(Silence),
}

/// Says that somebody has taken one alert in hand, so that it needn't be repeated or escalated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Acknowledgement {
    /// The ID of the alert.
    pub id: Name,
    pub source: String,
    /// The alert's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<Name>,
    /// The alert's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<Name>,
    /// The name of the token.
    pub by: Name,
    pub received_at: Timestamp,
}

/// Stops the notifications of some alerts for a time. It replaces any earlier silence with the same scope and `from`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Silence {
    #[serde(flatten)]
    pub scope: Scope,
    /// When it begins, if it was planned ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Timestamp>,
    pub until: Timestamp,
    pub by: Name,
    pub received_at: Timestamp,
}

/// The alerts of a rule, a group or a node. Each field that is given narrows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<Name>,
}

impl Scope {
    pub fn of(alert: &Alert) -> Self {
        let Alert { source, node_group_id, node_id, .. } = alert;
        Self { source: Some(source.into()), node_group_id: node_group_id.clone(), node_id: node_id.clone() }
    }

    pub fn covers(&self, other: &Self) -> bool {
        let fits = |wanted: &Option<Name>, found: &Option<Name>| wanted.is_none() || wanted == found;
        fits(&self.source, &other.source)
            && fits(&self.node_group_id, &other.node_group_id)
            && fits(&self.node_id, &other.node_id)
    }
}

impl Silence {
    /// No silence lasts longer, in milliseconds, so that a forgotten one ends.
    pub const MAX_MILLIS: i64 = 30 * 86_400_000;

    pub fn start(&self) -> Timestamp {
        self.from.unwrap_or(self.received_at)
    }

    /// One from a clock that was far ahead would last until that date, so it doesn't count.
    pub fn is_over_at(&self, time: Timestamp) -> bool {
        self.until <= time || self.received_at.is_far_ahead_of(time)
    }

    pub fn holds_at(&self, time: Timestamp) -> bool {
        !self.is_over_at(time) && self.from.is_none_or(|from| from <= time)
    }
}
