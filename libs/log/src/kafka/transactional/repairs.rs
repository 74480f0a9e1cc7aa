//! When an engine writes the [markers](crate::kafka::markers) that a lone broker has skipped: before a task writes, and
//! after each restart of the broker, since the writer may be gone.

use std::sync::Arc;
use std::{io, thread};

use rdkafka::producer::Producer as _;

use super::{METADATA_TIMEOUT, Shared, no_thread};
use crate::LogError;
use crate::kafka::markers::{LoneBroker, WATCH_INTERVAL};

impl Shared {
    /// Call it between fencing and the first transaction, whose abort would take the unmarked records with it.
    pub(super) fn repair_markers(&self, written: &[(&str, i32)]) -> Result<(), LogError> {
        let Some((topic, _)) = written.first() else { return Ok(()) };
        let repair =
            |broker: Option<LoneBroker>| broker.map_or(Ok(()), |broker| broker.repair_markers(written));
        self.lone_broker(topic)
            .and_then(repair)
            .map_err(|cause| LogError::Kafka(format!("can't look for unmarked commits: {cause}")))
    }

    /// None unless the cluster has one broker, whose markers can be repaired. The `topic` must exist.
    fn lone_broker(&self, topic: &str) -> io::Result<Option<LoneBroker>> {
        if !self.kafka.is_plaintext() {
            return Ok(None);
        }
        let client = self.plain_producer.client();
        let metadata = client.fetch_metadata(Some(topic), METADATA_TIMEOUT).map_err(io::Error::other)?;
        match metadata.brokers() {
            [] => Err(io::Error::other("no broker has started yet")),
            [broker] => LoneBroker::connect((broker.host(), broker.port() as u16), &self.topic_prefix),
            _ => Ok(None),
        }
    }
}

/// Starts a thread that ends with the service, or at once if there is no lone broker. The `topic` must exist.
pub(super) fn watch(log: &Arc<Shared>, topic: &str) -> Result<(), LogError> {
    let (log, topic) = (log.clone(), topic.to_owned());
    let work = move || {
        let stop = &log.service.stop;
        let watch = |broker: Option<LoneBroker>| broker.map_or(Ok(()), |broker| broker.watch(stop));
        while !stop.is_cancelled()
            && let Err(cause) = log.lone_broker(&topic).and_then(watch)
        {
            tracing::debug!(%cause, "can't look for unmarked commits");
            thread::sleep(WATCH_INTERVAL);
        }
    };
    thread::Builder::new().name("markers".into()).spawn(work).map(drop).map_err(no_thread)
}
