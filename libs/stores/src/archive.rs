//! Reading series back from what a Sink has written to MongoDB.

use serde::Deserialize;
use swale_events::{Name, Summary, Timestamp};

/// Which documents, and how finely. Each value is matched as text.
pub struct Query<'a> {
    pub fields: Vec<(&'static str, &'a str)>,
    /// Only these groups' nodes, unless it is empty.
    pub keys: Vec<(Option<Name>, Option<Name>)>,
    pub from: Timestamp,
    pub until: Timestamp,
    /// In milliseconds, counted from the epoch.
    pub step: i64,
    pub most_buckets: usize,
}

/// One key's values in one step.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub node_group_id: Option<Name>,
    pub node_id: Option<Name>,
    pub unit: Option<Name>,
    #[serde(flatten)]
    pub summary: Summary,
}
