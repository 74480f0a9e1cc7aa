use serde::{Deserialize, Serialize};

use crate::{Name, Timestamp};

/// How far back a topic of readings or results goes. An embedded site tells its operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    /// The receive time from which it has every record. None if retention has deleted nothing.
    pub kept_from: Option<Timestamp>,
    /// The earliest of its first values. One that was imported from before the site's start counts from when it came.
    pub first: Option<FirstValue>,
    /// The receive time of the first imported value, if that is among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FirstValue {
    /// The start of its window, or else its timestamp.
    pub time: Timestamp,
    /// Empty for a reading.
    pub microservice_id: Name,
}
