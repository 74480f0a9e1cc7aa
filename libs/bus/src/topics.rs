//! Creating topics, and checking those that exist.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, Producer};

use crate::{Kafka, Reports};

const TIMEOUT: Duration = Duration::from_secs(5);

/// A restore reads a whole state topic, and Kafka compacts only closed segments, so these are kept small.
const STATE_CONFIG: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "600000"),
    ("segment.bytes", "16777216"),
    ("delete.retention.ms", "3600000"),
];

/// What all the topics of one bus have in common.
#[derive(Clone, Copy, Debug)]
pub struct TopicLayout {
    /// Whether to create a missing topic, or only report it.
    pub create: bool,
    /// A stage writes to the partition number that it read from, so every topic needs the same count.
    pub partitions: u16,
    /// `None` leaves it to the brokers.
    pub replicas: Option<u16>,
    /// How long events are kept.
    pub retention: Duration,
}

/// What a topic holds, which decides how Kafka cleans it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicContent {
    Events,
    State,
}

/// Why one topic can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicProblem {
    #[error("doesn't exist; create it with {wanted} partitions, or let Swale create topics")]
    Missing { wanted: u16 },
    #[error("has {found} partitions, not {wanted}; set topics.partitions to {found}, or use other topics")]
    WrongPartitionCount { found: usize, wanted: u16 },
    #[error("can't be created: {0}")]
    Refused(RDKafkaErrorCode),
}

/// A connection over which topics are looked at and created.
pub struct Topics {
    config: ClientConfig,
    /// Asks for metadata. An admin client could too, but has no way to log why a broker can't be reached.
    observer: Arc<BaseProducer<Reports>>,
    layout: TopicLayout,
}

impl Topics {
    pub fn new(kafka: &Kafka, layout: TopicLayout) -> Result<Self, KafkaError> {
        let config = kafka.client(&[], &[]);
        Ok(Self { observer: Arc::new(config.create_with_context(Reports)?), config, layout })
    }

    /// Creates those of `wanted` that are missing, and returns the ones that can't be used. A topic that exists
    /// is never changed. An error means that Kafka didn't answer.
    pub async fn ensure(
        &self,
        wanted: &BTreeMap<String, TopicContent>,
    ) -> Result<BTreeMap<String, TopicProblem>, KafkaError> {
        let existing = self.partition_counts().await?;
        let partitions = self.layout.partitions;
        let retention = self.layout.retention.as_millis().to_string();
        let (mut problems, mut missing) = (BTreeMap::new(), Vec::new());
        for (name, &content) in wanted {
            let problem = match existing.get(name) {
                Some(&found) if found == usize::from(partitions) => continue,
                Some(&found) => TopicProblem::WrongPartitionCount { found, wanted: partitions },
                None if self.layout.create => {
                    missing.push(self.new_topic(name, content, &retention));
                    continue;
                }
                None => TopicProblem::Missing { wanted: partitions },
            };
            problems.insert(name.clone(), problem);
        }
        if !missing.is_empty() {
            let options =
                AdminOptions::new().request_timeout(Some(TIMEOUT * 3)).operation_timeout(Some(TIMEOUT * 2));
            let admin: AdminClient<DefaultClientContext> = self.config.create()?;
            for result in admin.create_topics(&missing, &options).await? {
                match result {
                    Ok(topic) => tracing::info!(topic, "created"),
                    // Metadata lags behind a creation. The next call counts its partitions.
                    Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                    Err((topic, code)) => drop(problems.insert(topic, TopicProblem::Refused(code))),
                }
            }
        }
        Ok(problems)
    }

    fn new_topic<'a>(&self, name: &'a str, content: TopicContent, retention: &'a str) -> NewTopic<'a> {
        let replicas = TopicReplication::Fixed(self.layout.replicas.map_or(-1, i32::from));
        // A record's timestamp is its `receivedAt`, which a broker's own clock must not replace.
        let mut topic = NewTopic::new(name, self.layout.partitions.into(), replicas)
            .set("message.timestamp.type", "CreateTime");
        match content {
            TopicContent::Events => {
                topic.config.extend([("cleanup.policy", "delete"), ("retention.ms", retention)])
            }
            TopicContent::State => topic.config.extend(STATE_CONFIG),
        }
        topic
    }

    async fn partition_counts(&self) -> Result<BTreeMap<String, usize>, KafkaError> {
        let observer = self.observer.clone();
        let fetch = move || {
            let metadata = observer.client().fetch_metadata(None, TIMEOUT);
            observer.poll(Duration::from_millis(10));
            Ok(metadata?
                .topics()
                .iter()
                .map(|topic| (topic.name().into(), topic.partitions().len()))
                .collect())
        };
        tokio::task::spawn_blocking(fetch).await.unwrap_or(Err(KafkaError::Canceled))
    }
}
