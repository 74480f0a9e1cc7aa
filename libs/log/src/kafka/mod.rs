//! The log on Kafka, and what else Swale asks of Kafka: its topics, its groups and their offsets.

mod config;
mod follower;
mod inventory;
mod log;
mod markers;
mod progress;
mod reports;
mod topics;
mod transactional;

pub use config::{ConfigError, Kafka, KafkaOptions};
pub use inventory::Inventory;
pub use log::KafkaLog;
pub use progress::Watermark;
pub use reports::Reports;
pub use topics::{TopicContent, TopicLayout, TopicProblem, Topics};
pub use transactional::KafkaTransactionalLog;
