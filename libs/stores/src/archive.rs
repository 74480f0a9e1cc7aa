//! Reading series back from what a Sink has written to MongoDB.

use serde::Deserialize;
use swale_events::{Name, Summary, Timestamp};

/// Which documents, and how finely. Each value is matched as text.
pub struct Query<'a> {
    pub fields: Vec<(&'static str, &'a str)>,
    /// Only these groups' nodes, unless it is empty.
    pub keys: Vec<(Option<Name>, Option<Name>)>,
    /// Whether each microservice ID has buckets of its own.
    pub by_computation: bool,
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
    /// The microservice ID, if the query tells them apart.
    pub computation: Option<String>,
    /// Whether it stands for results that were withdrawn. Only its time counts then.
    pub is_withdrawn: bool,
    /// The latest of its values'.
    pub received_at: Timestamp,
    #[serde(flatten)]
    pub summary: Summary,
}
