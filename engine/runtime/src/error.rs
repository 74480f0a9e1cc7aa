use swale_crds::Topic;
use swale_events::Timestamp;
use swale_log::disk::DiskError;
use swale_stages::StateError;

/// Why an engine has stopped. Trying again would not help; whatever might pass is retried instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[cfg(feature = "kafka")]
    #[error("can't make a Kafka client: {0}")]
    Client(rdkafka::error::KafkaError),
    #[error("{topic} has {found} partitions, and {first} has {expected}; every topic needs the same number")]
    Partitions { topic: Topic, found: i32, first: Topic, expected: i32 },
    #[error("{0} has gained partitions since this engine started; start it again")]
    Repartitioned(Topic),
    #[error("{topic}, partition {partition}: {cause}")]
    State { topic: Topic, partition: i32, cause: StateError },
    #[error(
        "{topic} holds a later computation, begun at {start}, so this engine's configuration is out of date"
    )]
    Superseded { topic: Topic, start: Timestamp },
    #[error(
        "{topic} has been claimed by {writer}, at {epoch}, so this engine's configuration is out of date"
    )]
    Moved { topic: Topic, writer: String, epoch: Timestamp },
    #[error("{path}: {cause}")]
    Plan { path: std::path::PathBuf, cause: String },
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}; it is left as it is")]
    Restore(StateError),
    #[error("can't start a thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error("{0} panicked")]
    Panicked(String),
}

/// Why a task's session has ended early.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[cfg(feature = "kafka")]
    #[error("{0}")]
    Kafka(#[from] rdkafka::error::KafkaError),
    /// Something else outside the engine, which may pass as well.
    #[error("{0}")]
    Passing(String),
    #[error(transparent)]
    Fatal(#[from] Error),
}

impl From<DiskError> for Failure {
    fn from(error: DiskError) -> Self {
        match error {
            DiskError::Unavailable(_) => Self::Passing(error.to_string()),
            _ => Self::Fatal(error.into()),
        }
    }
}
