use swale_crds::Topic;
use swale_events::Timestamp;
use swale_log::LogError;
use swale_stages::StateError;

/// Why a resource can't run. Trying again at once would not help; whatever might pass is retried instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] LogError),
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
    #[error("can't start a thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error("task {0} panicked")]
    Panicked(i32),
}

/// Why a task's session has ended early.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The log has failed in a way that may pass.
    #[error(transparent)]
    Log(LogError),
    /// Something else outside the engine, which may pass as well.
    #[error("{0}")]
    Passing(String),
    #[error(transparent)]
    Fatal(#[from] Error),
}

impl From<LogError> for Failure {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Unusable(_) => Self::Fatal(error.into()),
            _ => Self::Log(error),
        }
    }
}
