//! The bus between Swale's parts: Kafka, or a channel when everything runs in one process.

mod follower;
mod inventory;
mod kafka;
mod publisher;
mod reports;
mod topics;

pub use follower::{Heard, follow, hearing};
pub use inventory::Inventory;
pub use kafka::{ConfigError, Kafka, KafkaOptions};
pub use publisher::{PublishError, Publisher, Record};
pub use reports::Reports;
pub use topics::{TopicContent, TopicLayout, TopicProblem, Topics};
