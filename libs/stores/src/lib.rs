//! Where Sinks write. Each store takes a batch of [`Document`]s, and sorts its failures in two: an [`Outage`], after
//! which the same documents are tried again, and a refusal of one document, which trying again would not change.

mod alertmanager;
mod archive;
mod document;
mod elasticsearch;
mod email;
mod halving;
mod heartbeat;
pub mod home_assistant;
mod http;
mod influxdb;
#[cfg_attr(not(feature = "mongodb"), path = "no_mongodb.rs")]
mod mongodb;
mod mqtt;
mod parcel;
mod postgresql;
mod revisions;
mod smtp;
mod webhook;

use std::time::Duration;

pub use alertmanager::Alertmanager;
pub use archive::{Bucket, Query};
pub use document::Document;
pub use elasticsearch::Elasticsearch;
pub use email::{Email, Letter};
pub use heartbeat::Heartbeat;
pub use http::Login;
pub use influxdb::InfluxDb;
pub use mqtt::Mqtt;
pub use parcel::{Attachment, Parcel, Receipt, post};
pub use postgresql::PostgreSql;
pub use webhook::Webhook;

pub use self::mongodb::MongoDb;

/// The longest wait for one answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The store is away, busy, or wrongly set up. The message holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Outage {
    pub message: String,
    /// What the store has asked for. It is zero for one that only says that it is busy.
    pub retry_after: Option<Duration>,
}

impl Outage {
    /// A store's message may quote a device's text, which must not steer the terminal that shows the log.
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string().replace(char::is_control, " "), retry_after: None }
    }
}

/// What became of one document.
#[derive(Debug)]
pub enum WriteOutcome {
    Written,
    Refused(String),
    /// Some of its receivers have it, and the others have refused it.
    PartlyWritten(String),
    /// It failed, for a cause that may be its own or the store's.
    Postponed(Outage),
}

pub trait Store: Send {
    /// Tries the first of `documents`, and as many more as fit one request. Gives the fate of those, in order.
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage>;
}
