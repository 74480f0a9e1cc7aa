//! The consumer group, used only to spread tasks over replicas.
//!
//! This consumer reads and commits nothing, so a rebalance can't abort a transaction, nor a commit cause a
//! rebalance. What keeps two replicas off one task is the task's transactional ID.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use swale_log::kafka::Reports;

use super::context::{Engine, STALLED_AFTER};
use crate::error::Error;

/// How long a rebalance waits for a member that doesn't rejoin. The default would hold every task up for five minutes
/// if a restarted broker failed to expire the members that it had before.
const REBALANCE_MILLIS: u32 = 15_000;
const REBALANCE_TIMEOUT: &str = "max.poll.interval.ms";

pub(crate) struct Membership {
    consumer: BaseConsumer<Member>,
    /// When it was last in the group, or else was made.
    last_joined: Instant,
}

#[derive(Default)]
struct Member {
    joined: AtomicBool,
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Reports.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        Reports.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        if consumer.assignment_lost() {
            tracing::warn!("lost touch with the consumer group");
            self.joined.store(false, Ordering::Relaxed);
        }
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(partitions) = rebalance {
            self.joined.store(true, Ordering::Relaxed);
            if let Err(cause) = consumer.pause(partitions) {
                tracing::warn!(%cause, "can't pause the group's consumer, so it fetches records for nothing");
            }
        }
    }
}

impl Membership {
    pub(crate) fn join(engine: &Engine, topic: &str) -> Result<Self, Error> {
        let defaults = [("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "1000")];
        let required = [
            ("group.id", engine.group.as_str()),
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
            ("isolation.level", "read_uncommitted"),
        ];
        let mut config = engine.kafka.client(&defaults, &required);
        if config.get(REBALANCE_TIMEOUT).is_none() {
            // librdkafka refuses one that is shorter than the session's.
            let session = config.get("session.timeout.ms").and_then(|millis| millis.trim().parse().ok());
            config.set(REBALANCE_TIMEOUT, REBALANCE_MILLIS.max(session.unwrap_or(0)).to_string());
        }
        let consumer: BaseConsumer<Member> =
            config.create_with_context(Member::default()).map_err(Error::Client)?;
        consumer.subscribe(&[topic]).map_err(Error::Client)?;
        Ok(Self { consumer, last_joined: Instant::now() })
    }

    /// Waits a moment for news, and gives this replica's partitions; none while it is not in the group.
    pub(crate) fn poll(&mut self) -> Option<Vec<i32>> {
        if let Some(Err(cause)) = self.consumer.poll(Duration::from_millis(250)) {
            tracing::debug!(%cause, "the group's consumer reports");
        }
        let assignment = self
            .consumer
            .assignment()
            .ok()
            .filter(|_| self.consumer.context().joined.load(Ordering::Relaxed))?;
        self.last_joined = Instant::now();
        Some(assignment.elements().iter().map(|assigned| assigned.partition()).collect())
    }

    /// A consumer whose session times out just after a broker's restart can stay out of the group, and report nothing.
    pub(crate) fn is_stalled(&self) -> bool {
        self.last_joined.elapsed() > STALLED_AFTER
    }

    /// On another thread, since it blocks while Kafka is away.
    pub(crate) fn leave(self) -> io::Result<JoinHandle<()>> {
        thread::Builder::new().spawn(move || drop(self))
    }
}
