//! The log on Kafka, and what else Swale asks of Kafka: its topics, its groups and their offsets.

mod config;
mod follower;
mod inventory;
mod log;
mod lookback;
mod markers;
mod reader;
mod reports;
mod topics;
mod transactional;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};

pub use self::config::{ConfigError, Kafka, KafkaOptions};
pub use self::inventory::Inventory;
pub use self::log::KafkaLog;
use self::reports::Reports;
pub use self::topics::{TopicContent, TopicLayout, TopicProblem, Topics};
pub use self::transactional::KafkaTransactionalLog;
use crate::LogError;

impl From<KafkaError> for LogError {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) => Self::Full,
            _ if error.rdkafka_error_code() == Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                Self::Forbidden(format!("Kafka: {error}"))
            }
            other => Self::Kafka(other.to_string()),
        }
    }
}

fn no_client(error: KafkaError) -> LogError {
    LogError::Unusable(format!("can't make a Kafka client: {error}"))
}
