use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use swale_events::{Alert, Name, Rejection, Timestamp, topics};

use crate::{History, Lookback};

/// Topics that can be written and followed.
pub trait Log: Send + Sync {
    /// What goes before the name of every topic.
    fn prefix(&self) -> &str;

    /// Writes records, outside any transaction, and returns once the log has them all. Records with one key keep
    /// their order.
    fn publish(&self, records: Vec<Record>) -> BoxFuture<'_, Result<(), LogError>>;

    /// Fails unless the log answers, and has the topic, which is named without the prefix. Blocks.
    fn find_topic(&self, topic: &str) -> Result<(), LogError>;

    /// The error after which nothing more can be published, if there has been one.
    fn fatal_error(&self) -> Option<LogError>;

    fn follower(&self) -> Result<Box<dyn Follower>, LogError>;

    /// How far the stage with this consumer group has read its inputs. Blocks.
    fn progress(&self, group: &str, inputs: &[String]) -> Result<Progress, LogError>;

    /// Whether it deletes old records even if they are in force, as the Firing of an alert that still fires is.
    fn deletes_what_is_in_force(&self) -> bool {
        false
    }

    /// Blocks, and so does dropping what it gives.
    fn lookback(&self) -> Result<Arc<dyn Lookback>, LogError> {
        Err(LogError::Unusable("this log can only be followed".into()))
    }

    /// None unless the log keeps its values as series.
    fn history(&self) -> Option<Arc<dyn History>> {
        None
    }
}

/// Reads the committed records of some topics as they grow, and keeps no position. Topics have their whole names.
pub trait Follower: Send {
    /// Starts on a topic, as far back as `since` if the log has kept that, unless it has the topic already.
    fn add(&mut self, topic: &str, since: Timestamp) -> Result<(), LogError>;

    /// Stops reading the topics that are not `wanted`.
    fn retain(&mut self, wanted: &dyn Fn(&str) -> bool) -> Result<(), LogError>;

    /// Hands `on_record` some records' topics and payloads, and waits a moment for the first.
    fn poll(&mut self, on_record: &mut dyn FnMut(&str, &[u8]));

    /// Whether all that each topic held when it was added has been handed over.
    fn has_caught_up(&self) -> bool;
}

/// One event on its way to a topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Without the prefix.
    pub topic: Name,
    pub key: Name,
    pub received_at: Timestamp,
    /// On a compacted topic, an empty one deletes the key.
    pub payload: Vec<u8>,
}

impl Record {
    pub fn of(topic: &str, key: &str, received_at: Timestamp, event: &impl serde::Serialize) -> Self {
        let payload = serde_json::to_vec(event).expect("events have text keys");
        Self { topic: topic.into(), key: key.into(), received_at, payload }
    }

    /// Those of one source share a partition, and so keep their order.
    pub fn of_health_alert(alert: &Alert) -> Self {
        Self::of(topics::HEALTH_ALERTS, &alert.source, alert.received_at, alert)
    }

    pub fn of_rejection(rejection: &Rejection) -> Self {
        Self::of(topics::REJECTIONS, &rejection.cause.source, rejection.received_at, rejection)
    }
}

/// Each field is none until the stage has committed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Offsets still to be read.
    pub lag: Option<i64>,
    pub watermark: Option<Timestamp>,
    pub caveats: Caveats,
}

/// Why a stage's results can't be taken at their word just now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caveats {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settling: Option<Settling>,
    /// Its present results are of a running total that lacks readings from before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete_before: Option<Timestamp>,
}

/// Some of a stage's results are being computed again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settling {
    /// The receive time of the oldest cause.
    pub since: Timestamp,
    /// How much is done, from 0 to 1.
    pub share: f64,
}

impl Caveats {
    /// Of two tasks together. The slower one decides how much is done.
    pub fn and(self, other: Self) -> Self {
        let both = |one: Settling, other: Settling| Settling {
            since: one.since.min(other.since),
            share: one.share.min(other.share),
        };
        Self {
            settling: self.settling.into_iter().chain(other.settling).reduce(both),
            incomplete_before: self.incomplete_before.max(other.incomplete_before),
        }
    }
}

/// After a failure to publish, the log may have a part of the batch.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("too many events are waiting to be stored")]
    Full,
    #[error("the pipeline has stopped")]
    Closed,
    #[error("{0}")]
    Disk(String),
    #[error("Kafka: {0}")]
    Kafka(String),
    #[error("Kafka has no usable topic {topic}: {cause}")]
    NoTopic { topic: String, cause: String },
    #[error("{0}")]
    Forbidden(String),
    /// Trying again won't help, as with settings that Kafka's client refuses, or a damaged file.
    #[error("{0}")]
    Unusable(String),
    #[error("the Kafka producer has failed for good: {0}")]
    Fatal(String),
}
