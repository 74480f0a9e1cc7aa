use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, Timestamp};

/// A person's value for one group of a Schedule, for a while. It replaces that group's last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleChange {
    /// As `Schedule/name`.
    pub schedule: Name,
    /// `*` for a Schedule that has no groups.
    pub node_group_id: Name,
    pub value: f64,
    /// When the Schedule's own value is back. A change that lasts no time ends the one before it.
    pub until: Timestamp,
    /// The name of the token.
    pub by: Name,
    pub received_at: Timestamp,
}

impl ScheduleChange {
    /// No change lasts longer, so whoever has read that far back knows every one that holds.
    pub const MAX_MILLIS: i64 = 30 * 24 * 3_600_000;
    /// Stands for the whole site.
    pub const NO_GROUP: &str = "*";
}
