//! How time moves through silence, without ever passing what the stages upstream have finished.
//!
//! With each commit a stage puts its watermark in its offsets' metadata: all its outputs before that receive time are
//! written. A watcher reads that watermark, and *then* the end of the stage's output. A task that has read to that end
//! has therefore seen all that the watermark covers. For the gateway's topic, it is the wall clock less a margin.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use swale_crds::sink::Destination;
use swale_crds::{Input, Topic, Upstream};
use swale_events::Timestamp;
use swale_log::kafka::{Reports, Watermark};

use super::context::{Engine, PartitionEnd, REQUEST_TIMEOUT, Reader};
use crate::control::STUCK_AFTER;
use crate::error::Error;

/// How long a reading may take from the gateway's stamp to Kafka and keep its `receivedAt`.
const GATEWAY_MARGIN: Duration = Duration::from_secs(2);
/// Each tick of the wall clock costs every idle task a transaction, so it ticks slowly. The stages after
/// Ingestion look more often, since their delays add up.
const WALL_CLOCK_INTERVAL: Duration = Duration::from_secs(1);
const STAGE_INTERVAL: Duration = Duration::from_millis(200);

/// Starts a watcher for each input, which runs until the service stops.
pub(crate) fn watch(engine: &Arc<Engine>) -> Result<(), Error> {
    for input in &engine.stage.inputs {
        let group = input.upstream.as_ref().map_or(&engine.stage.group, |upstream| &upstream.group);
        // Read committed, the end would be that of the oldest open transaction, which may be another stage's.
        let required = [
            ("group.id", group.as_str()),
            ("isolation.level", "read_uncommitted"),
            ("enable.auto.commit", "false"),
        ];
        let client =
            engine.kafka.client(&[], &required).create_with_context(Reports).map_err(Error::Client)?;
        let watcher = Watcher { engine: engine.clone(), input: input.clone(), client };
        thread::Builder::new().name("watcher".into()).spawn(move || watcher.run())?;
    }
    Ok(())
}

struct Watcher {
    engine: Arc<Engine>,
    input: Input,
    client: Reader,
}

impl Watcher {
    fn run(&self) {
        let (engine, topic) = (&self.engine, &self.input.topic);
        let probe = engine.service.health.probe(format!("the watcher of {topic}"));
        probe.set_ready(true);
        let (mut in_touch_since, mut was_in_touch) = (Instant::now(), true);
        while !engine.service.stop.is_cancelled() {
            probe.beat(STUCK_AFTER);
            let asked = Instant::now();
            let ends = self.ends(in_touch_since);
            if !ends.as_ref().is_ok_and(|ends| ends.iter().all(Option::is_some)) {
                // Left to itself, librdkafka 2.16 remembers a dead leader, or the lack of one, for minutes.
                drop(self.client.fetch_metadata(Some(topic), REQUEST_TIMEOUT));
            }
            if ends.is_err() || asked.elapsed() > GATEWAY_MARGIN {
                in_touch_since = Instant::now();
            }
            let is_news = std::mem::replace(&mut was_in_touch, ends.is_ok());
            match ends {
                Ok(ends) => engine.watermarks.set(topic, ends),
                Err(cause) if is_news => {
                    tracing::warn!(%topic, %cause, "time stands still until Kafka answers")
                }
                Err(_) => {}
            }
            // With no time at all, a poll would take one waiting log line, and leave the rest to pile up.
            while self.client.poll(Duration::from_millis(1)).is_some() {}
            thread::sleep(if self.upstream().is_some() { STAGE_INTERVAL } else { WALL_CLOCK_INTERVAL });
        }
    }

    /// The stage whose watermark counts. A Sink's alarms must go on while a source is stopped, so its watermark only
    /// says how far it has read. A heartbeat is there to notice just that stop.
    fn upstream(&self) -> Option<&Upstream> {
        let sink = self.engine.stage.parameters.sink();
        self.input
            .upstream
            .as_ref()
            .filter(|_| sink.is_none_or(|sink| matches!(sink.destination, Destination::Heartbeat { .. })))
    }

    fn ends(&self, in_touch_since: Instant) -> KafkaResult<Vec<Option<PartitionEnd>>> {
        let watermarks = match self.upstream() {
            Some(upstream) => self.watermarks(upstream)?,
            None => {
                // After an outage the gateways get the margin to deliver what they hold.
                let time = Timestamp::now() - GATEWAY_MARGIN.as_millis() as i64;
                vec![
                    Some(time).filter(|_| in_touch_since.elapsed() >= GATEWAY_MARGIN);
                    self.engine.partitions as usize
                ]
            }
        };
        let mut query = self.all_partitions(&self.input.topic);
        query.set_all_offsets(Offset::End)?;
        let found = self.client.offsets_for_times(query, REQUEST_TIMEOUT)?;
        let end_of =
            |(partition, watermark)| match found.find_partition(&self.input.topic, partition)?.offset() {
                Offset::Offset(end) => Some(PartitionEnd { watermark, end }),
                _ => None,
            };
        Ok((0..).zip(watermarks).map(end_of).collect())
    }

    fn watermarks(&self, upstream: &Upstream) -> KafkaResult<Vec<Option<Timestamp>>> {
        let committed =
            self.client.committed_offsets(self.all_partitions(&upstream.topic), REQUEST_TIMEOUT)?;
        let watermark =
            |partition| Watermark::read(committed.find_partition(&upstream.topic, partition)?.metadata());
        Ok((0..self.engine.partitions).map(watermark).collect())
    }

    fn all_partitions(&self, topic: &Topic) -> TopicPartitionList {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic, 0, self.engine.partitions - 1);
        partitions
    }
}
