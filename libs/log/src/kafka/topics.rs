//! Creating topics, and checking those that exist.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigResource, ConfigSource, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, Producer};
use swale_events::{Command, topics};

use super::config::Kafka;
use super::reports::Reports;

const TIMEOUT: Duration = Duration::from_secs(5);

/// A restore reads a whole state topic, and Kafka compacts only closed segments, so these are kept small.
const STATE_CONFIG: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "600000"),
    ("segment.bytes", "16777216"),
    ("delete.retention.ms", "3600000"),
];

/// With this, a broker has a record on its disk before it acknowledges it.
const SYNC_CONFIG: (&str, &str) = ("flush.messages", "1");

/// What all the topics of one release have in common.
#[derive(Clone, Copy, Debug)]
pub struct TopicLayout {
    /// Whether to create a missing topic, or only report it.
    pub create: bool,
    /// A stage writes to the partition number that it read from, so every topic needs the same count.
    pub partitions: u16,
    /// `None` leaves it to the brokers.
    pub replicas: Option<u16>,
    /// How long events are kept. Commands are kept for as long as one can last, if that is longer.
    pub retention: Duration,
    /// Whether brokers sync each write of events. State is left out, since it can be computed again.
    pub sync: bool,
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
    /// The topics that are known to have [`SYNC_CONFIG`].
    synced: BTreeSet<String>,
}

impl Topics {
    pub fn new(kafka: &Kafka, layout: TopicLayout) -> Result<Self, KafkaError> {
        let config = kafka.client(&[], &[]);
        Ok(Self {
            observer: Arc::new(config.create_with_context(Reports)?),
            config,
            layout,
            synced: BTreeSet::new(),
        })
    }

    /// Creates those of `wanted` that are missing, and returns the ones that can't be used. A topic that exists
    /// is changed only to turn `sync` on. An error means that Kafka didn't answer.
    pub async fn ensure(
        &mut self,
        wanted: &BTreeMap<String, TopicContent>,
    ) -> Result<BTreeMap<String, TopicProblem>, KafkaError> {
        let existing = self.partition_counts().await?;
        let partitions = self.layout.partitions;
        let retention = self.layout.retention.as_millis().to_string();
        // A gateway that starts learns of overrides from the topic alone.
        let command_retention = self.layout.retention.as_millis().max(Command::MAX_TTL as u128).to_string();
        let (mut problems, mut missing, mut created) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (name, &content) in wanted {
            let problem = match existing.get(name) {
                Some(&found) if found == usize::from(partitions) => continue,
                Some(&found) => TopicProblem::WrongPartitionCount { found, wanted: partitions },
                None if self.layout.create => {
                    let retention =
                        if name.ends_with(topics::COMMANDS) { &command_retention } else { &retention };
                    missing.push(self.new_topic(name, content, retention));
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
                    Ok(topic) => {
                        tracing::info!(topic, "created");
                        created.push(topic);
                    }
                    // Metadata lags behind a creation. The next call counts its partitions.
                    Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                    Err((topic, code)) => drop(problems.insert(topic, TopicProblem::Refused(code))),
                }
            }
        }
        if self.layout.sync {
            self.synced.extend(created);
            let events = wanted.iter().filter(|(_, content)| **content == TopicContent::Events);
            for (name, _) in events.filter(|(name, _)| existing.contains_key(*name)) {
                if !self.synced.contains(name) {
                    self.turn_sync_on(name).await?;
                    self.synced.insert(name.clone());
                }
            }
        }
        Ok(problems)
    }

    /// The client can only replace a topic's whole configuration, so what it has is read first.
    async fn turn_sync_on(&self, topic: &str) -> Result<(), KafkaError> {
        let admin: AdminClient<DefaultClientContext> = self.config.create()?;
        let (options, topic) =
            (AdminOptions::new().request_timeout(Some(TIMEOUT)), ResourceSpecifier::Topic(topic));
        for described in admin.describe_configs([&topic], &options).await? {
            let ConfigResource { entries, .. } = described.map_err(KafkaError::AdminOp)?;
            let mut config = AlterConfig::new(topic);
            let own = entries.iter().filter(|entry| entry.source == ConfigSource::DynamicTopic);
            config
                .entries
                .extend(own.filter_map(|entry| Some((entry.name.as_str(), entry.value.as_deref()?))));
            // No entries at all means that the topic could not be described.
            if entries.is_empty() {
                return Err(KafkaError::AdminOp(RDKafkaErrorCode::UnknownTopicOrPartition));
            }
            if config.entries.insert(SYNC_CONFIG.0, SYNC_CONFIG.1).is_none() {
                for altered in admin.alter_configs([&config], &options).await? {
                    altered.map_err(|(_, code)| KafkaError::AdminOp(code))?;
                }
            }
        }
        Ok(())
    }

    fn new_topic<'a>(&self, name: &'a str, content: TopicContent, retention: &'a str) -> NewTopic<'a> {
        let replicas = TopicReplication::Fixed(self.layout.replicas.map_or(-1, i32::from));
        // A record's timestamp is its `receivedAt`, which a broker's own clock must not replace.
        let mut topic = NewTopic::new(name, self.layout.partitions.into(), replicas)
            .set("message.timestamp.type", "CreateTime");
        match content {
            TopicContent::Events => {
                topic.config.extend([("cleanup.policy", "delete"), ("retention.ms", retention)]);
                topic.config.extend(self.layout.sync.then_some(SYNC_CONFIG));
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
