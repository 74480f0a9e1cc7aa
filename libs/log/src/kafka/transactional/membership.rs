//! The consumer group, used only to spread tasks over replicas.
//!
//! This consumer reads and commits nothing, so a rebalance can't abort a transaction, nor a commit cause a
//! rebalance. What keeps two replicas off one task is the task's transactional ID.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};

use super::{Background, Kafka, Reports, STALLED_AFTER, no_client};
use crate::{LogError, Membership};

/// No result depends on leaving the group, so a stop waits only so long for it.
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);
/// How long a rebalance waits for a member that doesn't rejoin. The default would hold every task up for five minutes
/// if a restarted broker failed to expire the members that it had before.
const REBALANCE_MILLIS: u32 = 15_000;
const REBALANCE_TIMEOUT: &str = "max.poll.interval.ms";

pub(super) struct KafkaMembership {
    config: ClientConfig,
    topic: String,
    consumer: Background<BaseConsumer<Reports<Member>>>,
    /// When it was last in the group, or else was made.
    last_joined: Instant,
}

#[derive(Default)]
struct Member {
    joined: AtomicBool,
}

impl ConsumerContext for Reports<Member> {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        if consumer.assignment_lost() {
            tracing::warn!("lost touch with the consumer group");
            self.0.joined.store(false, Ordering::Relaxed);
        }
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(partitions) = rebalance {
            self.0.joined.store(true, Ordering::Relaxed);
            if let Err(cause) = consumer.pause(partitions) {
                tracing::warn!(%cause, "can't pause the group's consumer, so it fetches records for nothing");
            }
        }
    }
}

impl KafkaMembership {
    pub(super) fn join(kafka: &Kafka, group: &str, topic: &str) -> Result<Self, LogError> {
        let defaults = [("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "1000")];
        let required = [
            ("group.id", group),
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
            ("isolation.level", "read_uncommitted"),
        ];
        let mut config = kafka.client(&defaults, &required);
        if config.get(REBALANCE_TIMEOUT).is_none() {
            // librdkafka refuses one that is shorter than the session's.
            let session = config.get("session.timeout.ms").and_then(|millis| millis.trim().parse().ok());
            config.set(REBALANCE_TIMEOUT, REBALANCE_MILLIS.max(session.unwrap_or(0)).to_string());
        }
        let consumer = subscribe(&config, topic)?;
        Ok(Self { config, topic: topic.into(), consumer, last_joined: Instant::now() })
    }
}

fn subscribe(
    config: &ClientConfig,
    topic: &str,
) -> Result<Background<BaseConsumer<Reports<Member>>>, LogError> {
    let consumer: BaseConsumer<_> = config.create_with_context(Reports::default()).map_err(no_client)?;
    consumer.subscribe(&[topic]).map_err(no_client)?;
    Ok(Background(Some(consumer)))
}

impl Membership for KafkaMembership {
    fn poll(&mut self) -> Result<Option<Vec<i32>>, LogError> {
        if let Some(Err(cause)) = self.consumer.poll(Duration::from_millis(250)) {
            tracing::debug!(%cause, "the group's consumer reports");
        }
        if self.consumer.context().0.joined.load(Ordering::Relaxed)
            && let Ok(assignment) = self.consumer.assignment()
        {
            self.last_joined = Instant::now();
            return Ok(Some(assignment.elements().iter().map(|assigned| assigned.partition()).collect()));
        }
        // A consumer whose session times out just after a broker's restart can stay out of the group, and report nothing.
        if self.last_joined.elapsed() > STALLED_AFTER {
            tracing::warn!("not in the consumer group for {STALLED_AFTER:?}; joining with a new consumer");
            self.consumer = subscribe(&self.config, &self.topic)?;
            self.last_joined = Instant::now();
        }
        Ok(None)
    }
}

impl Drop for KafkaMembership {
    fn drop(&mut self) {
        let (on_left, left) = mpsc::channel::<()>();
        let consumer = self.consumer.0.take();
        let _ = thread::Builder::new().spawn(move || drop((consumer, on_left)));
        let _ = left.recv_timeout(TIME_TO_LEAVE);
    }
}
