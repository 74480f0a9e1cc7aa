//! How time moves through silence, without ever passing what the stages upstream have finished.
//!
//! A stage publishes its watermark in its offsets' metadata: all its outputs before that receive time are
//! written. A watcher reads that watermark, and *then* the end of the stage's output. A task that has read to that end
//! has therefore seen all that the watermark covers. For the gateway's topic, it is the wall clock less a margin.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use swale_crds::{Topic, Upstream};
use swale_events::Timestamp;
use swale_log::kafka::Watermark;

use super::context::{Engine, REQUEST_TIMEOUT, Reader};
use crate::control::STUCK_AFTER;
use crate::error::Error;

/// How long a reading may take from the gateway's stamp to Kafka and keep its `receivedAt`.
const GATEWAY_MARGIN: Duration = Duration::from_secs(2);
/// A watcher asks Kafka so often in any case, and repeats a request so often.
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// While something waits for a stage's watermark. These delays add up along a chain.
const AWAITED_INTERVAL: Duration = Duration::from_millis(200);

/// No record from offset `end` on was received before `watermark`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PartitionEnd {
    pub(crate) watermark: Option<Timestamp>,
    pub(crate) end: i64,
}

/// One topic, which is watched for as long as a task holds this.
pub(crate) struct Watched {
    topic: Topic,
    ends: Mutex<Vec<Option<PartitionEnd>>>,
    source: Arc<Source>,
}

/// The topics whose watermark is one stage's, or the wall clock's.
struct Source {
    upstream: Option<Upstream>,
    topics: Mutex<Vec<Weak<Watched>>>,
    /// The earliest and the latest time that tasks have asked for since the watcher last looked.
    awaited: Mutex<Option<[Timestamp; 2]>>,
    thread: OnceLock<Thread>,
}

/// A replica's sources, by their stages' groups. Each has a thread.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<Option<String>, Arc<Source>>>);

impl Watched {
    /// Without an `upstream`, the watermark is the wall clock's.
    pub(crate) fn new(
        engine: &Arc<Engine>,
        topic: &Topic,
        upstream: Option<&Upstream>,
    ) -> Result<Arc<Self>, Error> {
        let (mut sources, group) =
            (engine.watchers.0.lock(), upstream.map(|upstream| upstream.group.clone()));
        let source = match sources.get(&group).filter(|source| source.upstream.as_ref() == upstream) {
            Some(source) => source.clone(),
            None => Watcher::start(engine, upstream)?,
        };
        sources.insert(group, source.clone());
        if let Some(watched) = source.topics().into_iter().find(|watched| watched.topic == *topic) {
            return Ok(watched);
        }
        let watched = Arc::new(Self { topic: topic.clone(), ends: Mutex::default(), source });
        watched.source.topics.lock().push(Arc::downgrade(&watched));
        Ok(watched)
    }

    pub(crate) fn end(&self, partition: i32) -> Option<PartitionEnd> {
        *self.ends.lock().get(partition as usize)?
    }

    /// Says that a task waits for the partition's watermark to reach `time`. It must say so again for as long as it does.
    pub(crate) fn wait_for(&self, partition: i32, time: Timestamp) {
        let Source { upstream, awaited, thread, .. } = &*self.source;
        if upstream.is_some() && self.end(partition).and_then(|known| known.watermark) < Some(time) {
            let mut awaited = awaited.lock();
            *awaited = Some(awaited.map_or([time; 2], |[first, last]| [first.min(time), last.max(time)]));
            thread.get().inspect(|thread| thread.unpark());
        }
    }
}

impl Source {
    fn topics(&self) -> Vec<Arc<Watched>> {
        let mut topics = self.topics.lock();
        topics.retain(|watched| watched.strong_count() > 0);
        topics.iter().filter_map(Weak::upgrade).collect()
    }
}

struct Watcher {
    engine: Arc<Engine>,
    source: Arc<Source>,
    client: Reader,
    /// As last read, for each partition.
    watermarks: Vec<Option<Timestamp>>,
    in_touch_since: Instant,
    is_in_touch: bool,
    last_request: Option<([Timestamp; 2], Instant)>,
}

impl Watcher {
    fn start(engine: &Arc<Engine>, upstream: Option<&Upstream>) -> Result<Arc<Source>, Error> {
        let group = upstream.map_or(&engine.group, |upstream| &upstream.group);
        let source = Arc::new(Source {
            upstream: upstream.cloned(),
            topics: Mutex::default(),
            awaited: Mutex::default(),
            thread: OnceLock::new(),
        });
        let watcher = Self {
            // Read committed, the end would be that of the oldest open transaction, which may be another stage's.
            client: engine.reader(group, "read_uncommitted", &[], &[])?,
            engine: engine.clone(),
            source: source.clone(),
            watermarks: Vec::new(),
            in_touch_since: Instant::now(),
            is_in_touch: true,
            last_request: None,
        };
        let thread = thread::Builder::new().name("watcher".into()).spawn(move || watcher.run())?;
        source.thread.get_or_init(|| thread.thread().clone());
        Ok(source)
    }

    fn run(mut self) {
        let probe = self.engine.service.health.liveness_probe("a watcher of watermarks");
        let mut next_look = Instant::now();
        while let Some(topics) = self.topics() {
            probe.beat(STUCK_AFTER);
            let awaited = self.source.awaited.lock().take();
            let is_new = self.is_in_touch && topics.iter().any(|watched| watched.ends.lock().is_empty());
            if awaited.is_none() && !is_new && !self.expects_news() && Instant::now() < next_look {
                thread::park_timeout(AWAITED_INTERVAL);
                continue;
            }
            next_look = Instant::now() + USUAL_INTERVAL;
            if self.look(&topics) || awaited.is_some() {
                self.engine.wake_tasks();
            }
            awaited.into_iter().for_each(|times| self.request(times));
            // With no time at all, a poll would take one waiting log line, and leave the rest to pile up.
            while self.client.poll(Duration::from_millis(1)).is_some() {}
            thread::sleep(AWAITED_INTERVAL);
        }
    }

    /// None once no task needs it, or the service has stopped.
    fn topics(&self) -> Option<Vec<Arc<Watched>>> {
        let (mut sources, topics) = (self.engine.watchers.0.lock(), self.source.topics());
        if topics.is_empty() || self.engine.service.stop.is_cancelled() {
            sources.retain(|_, source| !Arc::ptr_eq(source, &self.source));
            return None;
        }
        Some(topics)
    }

    /// Whether the stage is about to publish a watermark unasked: for a tick, or since a clock has been set back.
    fn expects_news(&self) -> bool {
        let now = Timestamp::now();
        let tick = self.engine.requests.tick(now - GATEWAY_MARGIN.as_millis() as i64);
        self.source.upstream.is_some()
            && self
                .watermarks
                .iter()
                .any(|time| time.is_none_or(|time| time < tick || time.is_far_ahead_of(now)))
    }

    fn request(&mut self, times: [Timestamp; 2]) {
        let Some(upstream) = &self.source.upstream else { return };
        let is_met = self.watermarks.iter().all(|watermark| *watermark >= Some(times[1]));
        let is_repeat =
            self.last_request.is_some_and(|(last, sent)| last == times && sent.elapsed() < USUAL_INTERVAL);
        if !is_met && !is_repeat {
            self.engine.requests.send(&self.engine, &upstream.group, times.into());
            self.last_request = Some((times, Instant::now()));
        }
    }

    /// Says whether anything has changed.
    fn look(&mut self, topics: &[Arc<Watched>]) -> bool {
        let (asked, mut has_changed) = (Instant::now(), false);
        let found = self.read_watermarks().and_then(|()| self.read_ends(topics));
        if found.is_err() || asked.elapsed() > GATEWAY_MARGIN {
            self.in_touch_since = Instant::now();
        }
        let was_in_touch = std::mem::replace(&mut self.is_in_touch, found.is_ok());
        let mut unknown = Vec::new();
        match found {
            Ok(found) => {
                for (watched, ends) in topics.iter().zip(found) {
                    unknown.extend(ends.contains(&None).then_some(watched));
                    has_changed |= std::mem::replace(&mut *watched.ends.lock(), ends.clone()) != ends;
                }
            }
            Err(cause) => {
                if was_in_touch {
                    tracing::warn!(topic = %topics[0].topic, %cause, "time stands still until Kafka answers");
                }
                unknown.extend(topics);
            }
        }
        // Left to itself, librdkafka 2.16 remembers a dead leader, or the lack of one, for minutes.
        let _ = unknown.iter().try_for_each(|watched| {
            self.client.fetch_metadata(Some(&watched.topic), REQUEST_TIMEOUT).map(drop)
        });
        has_changed
    }

    fn read_watermarks(&mut self) -> KafkaResult<()> {
        self.watermarks = match &self.source.upstream {
            Some(Upstream { topic, .. }) => {
                let committed =
                    self.client.committed_offsets(self.all_partitions([topic]), REQUEST_TIMEOUT)?;
                let watermark =
                    |partition| Watermark::read(committed.find_partition(topic, partition)?.metadata());
                (0..self.engine.partitions).map(watermark).collect()
            }
            None => {
                // After an outage the gateways get the margin to deliver what they hold.
                let time = Timestamp::now() - GATEWAY_MARGIN.as_millis() as i64;
                let time = Some(time).filter(|_| self.in_touch_since.elapsed() >= GATEWAY_MARGIN);
                vec![time; self.engine.partitions as usize]
            }
        };
        Ok(())
    }

    fn read_ends(&self, topics: &[Arc<Watched>]) -> KafkaResult<Vec<Vec<Option<PartitionEnd>>>> {
        let mut query = self.all_partitions(topics.iter().map(|watched| &watched.topic));
        query.set_all_offsets(Offset::End)?;
        let found = self.client.offsets_for_times(query, REQUEST_TIMEOUT)?;
        let ends_of = |watched: &Arc<Watched>| {
            let end_of =
                |(partition, &watermark)| match found.find_partition(&watched.topic, partition)?.offset() {
                    Offset::Offset(end) => Some(PartitionEnd { watermark, end }),
                    _ => None,
                };
            (0..).zip(&self.watermarks).map(end_of).collect()
        };
        Ok(topics.iter().map(ends_of).collect())
    }

    fn all_partitions<'a>(&self, topics: impl IntoIterator<Item = &'a Topic>) -> TopicPartitionList {
        let mut partitions = TopicPartitionList::new();
        topics
            .into_iter()
            .for_each(|topic| partitions.add_partition_range(topic, 0, self.engine.partitions - 1));
        partitions
    }
}
