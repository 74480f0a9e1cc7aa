use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, Timestamp};

/// What a rule has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    /// The same in a Firing and its Resolved, as is `since`.
    pub id: Name,
    pub source: String,
    pub microservice_id: String,
    pub state: AlertState,
    pub severity: Name,
    pub name: Name,
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<Name>,
    pub message: String,
    /// Of an anomaly: the value that the season suggested.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<f64>,
    /// Of an anomaly: how many robust standard deviations the value is from `expected`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// Of a Threshold's Resolved: the value that went furthest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<f64>,
    /// Which of its checks has failed, for a source that has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Name>,
    /// Of a health alert: the rules and Actuators that can't do their job meanwhile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affects: Vec<String>,
    /// Whether its episode was over before late readings brought it to light. It moves no device.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub past: bool,
    pub since: Timestamp,
    pub timestamp: Timestamp,
    pub received_at: Timestamp,
}

/// What an alert is about. Only one alert fires at a time for each. It is stored, as a key in JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct AlertSubject {
    pub source: Name,
    group: Option<Name>,
    node: Option<Name>,
    check: Option<Name>,
    /// Only of a health alert, since an edit may change a rule's `name` between a Firing and its Resolved.
    pub health: Option<Name>,
}

impl Alert {
    /// The `source` of the health alerts about the site as a whole. It is no resource.
    pub const SITE: &str = "Health/site";

    /// Whether the alerts of this source are health alerts.
    pub fn is_health_source(source: &str) -> bool {
        source == Self::SITE
            || ["HealthCheck/", "Sink/", "Report/"].iter().any(|kind| source.starts_with(kind))
    }

    pub fn subject(&self, is_health: bool) -> AlertSubject {
        AlertSubject {
            source: Name::from(&self.source),
            group: self.node_group_id.clone(),
            node: self.node_id.clone(),
            check: self.check.clone(),
            health: is_health.then(|| self.name.clone()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AlertState {
    Firing,
    Resolved,
    /// Something that has no end.
    Occurred,
}
