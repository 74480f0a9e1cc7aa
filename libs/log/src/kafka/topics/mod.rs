//! Creating topics, and checking those that exist.

mod volume;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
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

use self::volume::{Limits, Usage};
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

const NO_AGE_LIMIT: (&str, &str) = ("retention.ms", "-1");

/// What all the topics of one release have in common.
#[derive(Clone, Copy, Debug)]
pub struct TopicLayout {
    /// Whether to create a missing topic, or only report it.
    pub create: bool,
    /// A stage writes to the partition number that it read from, so every topic needs the same count.
    pub partitions: u16,
    /// `None` leaves it to the brokers.
    pub replicas: Option<u16>,
    /// How long a new topic keeps events. Commands are kept for as long as one can last, if that is longer. With None,
    /// no topic of events has a limit of age, not even one that exists.
    pub retention: Option<Duration>,
    /// The bytes that a lone broker has for its topics, within which it is then kept.
    pub volume: Option<u64>,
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
    /// The topics of events that are known to have the settings which the layout gives to all.
    configured: BTreeSet<String>,
    /// Those that the broker was last given.
    limits: Option<Limits>,
}

impl Topics {
    pub fn new(kafka: &Kafka, layout: TopicLayout) -> Result<Self, KafkaError> {
        let config = kafka.client(&[], &[]);
        Ok(Self {
            observer: Arc::new(config.create_with_context(Reports(()))?),
            config,
            layout,
            configured: BTreeSet::new(),
            limits: None,
        })
    }

    /// Creates those of `wanted` that are missing, and returns the ones that can't be used. A topic that exists
    /// is changed only to turn `sync` on, or to lift its limit of age. An error means that Kafka didn't answer.
    pub async fn ensure(
        &mut self,
        wanted: &BTreeMap<String, TopicContent>,
    ) -> Result<BTreeMap<String, TopicProblem>, KafkaError> {
        let existing = self.partition_counts().await?;
        let partitions = self.layout.partitions;
        let at_least = |millis: u128| match self.layout.retention {
            Some(retention) => retention.as_millis().max(millis).to_string(),
            None => NO_AGE_LIMIT.1.into(),
        };
        let retention = at_least(0);
        // A gateway that starts learns of overrides from the topic alone.
        let command_retention = at_least(Command::MAX_TTL as u128);
        let (mut problems, mut missing, mut created) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (name, &content) in wanted {
            let problem = match existing.get(name) {
                Some(&found) if found == usize::from(partitions) => continue,
                Some(&found) => TopicProblem::WrongPartitionCount { found, wanted: partitions },
                None if self.layout.create => {
                    let retention = match name {
                        _ if topics::is_of_schedules(name) => NO_AGE_LIMIT.1,
                        _ if name.ends_with(topics::REPORTS_PAGES) => NO_AGE_LIMIT.1,
                        _ if name.ends_with(topics::REPORTS_WORKBOOKS) => NO_AGE_LIMIT.1,
                        _ if name.ends_with(topics::COMMANDS) => &command_retention,
                        _ => &retention,
                    };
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
        self.configured.extend(created);
        let mut settings = Vec::from_iter(self.layout.sync.then_some(SYNC_CONFIG));
        settings.extend(self.layout.retention.is_none().then_some(NO_AGE_LIMIT));
        let events = wanted.iter().filter(|(_, content)| **content == TopicContent::Events);
        for (name, _) in events.filter(|(name, _)| existing.contains_key(*name)) {
            if !settings.is_empty() && !self.configured.contains(name) {
                self.configure(ResourceSpecifier::Topic(name), &settings).await?;
                self.configured.insert(name.clone());
            }
        }
        if let Some(volume) = self.layout.volume
            && let Err(error) = self.keep_within(volume, wanted).await
        {
            tracing::warn!(%error, "can't fit Kafka's retention to its volume; trying again");
        }
        Ok(problems)
    }

    async fn keep_within(
        &mut self,
        volume: u64,
        wanted: &BTreeMap<String, TopicContent>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let (observer, wanted) = (self.observer.clone(), wanted.clone());
        let is_compacted = move |topic: &str| match wanted.get(topic) {
            Some(content) => *content == TopicContent::State,
            // Kafka's own, or a deleted resource's.
            None => topic.starts_with("__") || topic.ends_with("_state"),
        };
        let measure = move || {
            let metadata = observer.client().fetch_metadata(None, TIMEOUT).map_err(io::Error::other)?;
            let [broker] = metadata.brokers() else {
                return Err(io::Error::other("--topics-volume is only for a cluster of one broker"));
            };
            Ok((broker.id(), Usage::of((broker.host(), broker.port() as u16), is_compacted)?))
        };
        let (broker, usage) = tokio::task::spawn_blocking(measure).await??;
        let limits = usage.limits(volume);
        let (partition, segment) = (limits.partition.to_string(), limits.segment.to_string());
        // Also when they are as before, since a broker on a new volume has none.
        let settings = [("log.retention.bytes", &*partition), ("log.segment.bytes", &*segment)];
        self.configure(ResourceSpecifier::Broker(broker), &settings).await?;
        if self.limits.replace(limits) != Some(limits) {
            tracing::info!("each partition of events now keeps {} MiB", limits.partition >> 20);
        }
        Ok(())
    }

    /// The client can only replace a whole configuration, so what the topic or the broker has is read first.
    async fn configure(
        &self,
        resource: ResourceSpecifier<'_>,
        settings: &[(&str, &str)],
    ) -> Result<(), KafkaError> {
        let admin: AdminClient<DefaultClientContext> = self.config.create()?;
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        for described in admin.describe_configs([&resource], &options).await? {
            let ConfigResource { entries, .. } = described.map_err(KafkaError::AdminOp)?;
            // No entries at all means that it could not be described.
            if entries.is_empty() {
                return Err(KafkaError::AdminOp(RDKafkaErrorCode::UnknownTopicOrPartition));
            }
            let own_source = match resource {
                ResourceSpecifier::Broker(_) => ConfigSource::DynamicBroker,
                _ => ConfigSource::DynamicTopic,
            };
            let own = entries.iter().filter(|entry| entry.source == own_source);
            let mut config = AlterConfig::new(resource);
            config
                .entries
                .extend(own.filter_map(|entry| Some((entry.name.as_str(), entry.value.as_deref()?))));
            if settings.iter().any(|(name, value)| config.entries.get(name) != Some(value)) {
                config.entries.extend(settings.iter().copied());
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
