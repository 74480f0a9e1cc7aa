//! How time moves through silence, without ever passing what the stages upstream have finished.
//!
//! A stage publishes its watermark in its offsets' metadata: all its outputs before that receive time are
//! written. A watcher reads that watermark, and *then* the end of the stage's output. A task that has read to that end
//! has therefore seen all that the watermark covers. For the gateway's topic, it is the wall clock less a margin.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use swale_events::{Timestamp, topics};

use super::{Reader, Shared, no_thread, requests};
use crate::kafka::reader::{REQUEST_TIMEOUT, count_partitions, group_offsets, list_of, number_of};
use crate::{Isolation, LogError, PartitionEnd, Watch};

/// A watcher that shows no life for this long is stuck. Every wait for Kafka is shorter, so an outage isn't.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// How long a reading may take from the gateway's stamp to Kafka and keep its `receivedAt`.
const GATEWAY_MARGIN: Duration = Duration::from_secs(2);
/// The same for a person's change of a Schedule. It is short, since every change of a Schedule comes so much late.
const CONSOLE_MARGIN: Duration = Duration::from_millis(500);
/// A watcher asks Kafka so often in any case, and repeats a request so often.
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// While something waits for a stage's watermark. These delays add up along a chain.
const AWAITED_INTERVAL: Duration = Duration::from_millis(200);

/// One task's hold on a topic that is watched.
pub(super) struct KafkaWatch {
    watched: Arc<Watched>,
    _waker: Arc<Waker>,
}

/// One topic, which is watched for as long as a task holds this.
struct Watched {
    topic: String,
    ends: Mutex<Vec<Option<PartitionEnd>>>,
    source: Arc<Source>,
}

/// The consumer group of a stage, and the topic on which its offsets carry its watermark.
type Upstream = (String, String);

/// The topics whose watermark is one stage's, or the wall clock's.
struct Source {
    upstream: Option<Upstream>,
    topics: Mutex<Vec<Weak<Watched>>>,
    /// The earliest and the latest time that tasks have asked for since the watcher last looked.
    awaited: Mutex<Option<[Timestamp; 2]>>,
    thread: OnceLock<Thread>,
}

/// An engine's sources. Each has a thread.
#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<Option<Upstream>, Arc<Source>>>);

impl KafkaWatch {
    pub(super) fn new(
        log: &Arc<Shared>,
        topic: &str,
        source: Option<crate::Source<'_>>,
        waker: Arc<Waker>,
    ) -> Result<Self, LogError> {
        let upstream = source.map(|source| (source.group.into(), source.topic.into()));
        let mut sources = log.watchers.0.lock();
        let source = match sources.get(&upstream) {
            Some(source) => source.clone(),
            None => Watcher::start(log, upstream.clone())?,
        };
        sources.insert(upstream, source.clone());
        let known = source.topics().into_iter().find(|watched| watched.topic == topic);
        let watched = known.unwrap_or_else(|| {
            let watched = Arc::new(Watched { topic: topic.into(), ends: Mutex::default(), source });
            watched.source.topics.lock().push(Arc::downgrade(&watched));
            watched
        });
        Ok(Self { watched, _waker: waker })
    }
}

impl Watch for KafkaWatch {
    fn end(&self, partition: i32) -> Option<PartitionEnd> {
        *self.watched.ends.lock().get(partition as usize)?
    }

    fn wait_for(&self, partition: i32, time: Timestamp) -> Option<Duration> {
        let Source { upstream, awaited, thread, .. } = &*self.watched.source;
        let is_urgent = upstream.is_some() || self.watched.has_schedule_changes();
        if is_urgent && self.end(partition).and_then(|known| known.watermark) < Some(time) {
            let mut awaited = awaited.lock();
            *awaited = Some(awaited.map_or([time; 2], |[first, last]| [first.min(time), last.max(time)]));
            thread.get().inspect(|thread| thread.unpark());
        }
        None
    }
}

impl Watched {
    fn has_schedule_changes(&self) -> bool {
        self.source.upstream.is_none() && self.topic.ends_with(topics::SCHEDULE_CHANGES)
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
    log: Arc<Shared>,
    source: Arc<Source>,
    client: Reader,
    /// Of each topic, once Kafka has told it.
    partitions: i32,
    /// As last read, for each partition.
    watermarks: Vec<Option<Timestamp>>,
    in_touch_since: Instant,
    is_in_touch: bool,
    last_request: Option<([Timestamp; 2], Instant)>,
}

impl Watcher {
    fn start(log: &Arc<Shared>, upstream: Option<Upstream>) -> Result<Arc<Source>, LogError> {
        let group = upstream.as_ref().map_or(&log.group, |(group, _)| group);
        let source = Arc::new(Source {
            upstream: upstream.clone(),
            topics: Mutex::default(),
            awaited: Mutex::default(),
            thread: OnceLock::new(),
        });
        let watcher = Self {
            // Read committed, the end would be that of the oldest open transaction, which may be another stage's.
            client: log.kafka.reader(group, Isolation::Uncommitted, &[], &[])?,
            log: log.clone(),
            partitions: 0,
            source: source.clone(),
            watermarks: Vec::new(),
            in_touch_since: Instant::now(),
            is_in_touch: true,
            last_request: None,
        };
        let thread =
            thread::Builder::new().name("watcher".into()).spawn(move || watcher.run()).map_err(no_thread)?;
        source.thread.get_or_init(|| thread.thread().clone());
        Ok(source)
    }

    fn run(mut self) {
        let probe = self.log.service.health.liveness_probe("a watcher of watermarks");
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
                self.log.wake_tasks();
            }
            awaited.into_iter().for_each(|times| self.request(times));
            // With no time at all, a poll would take one waiting log line, and leave the rest to pile up.
            while self.client.poll(Duration::from_millis(1)).is_some() {}
            thread::sleep(AWAITED_INTERVAL);
        }
    }

    /// None once no task needs it, or the service has stopped.
    fn topics(&self) -> Option<Vec<Arc<Watched>>> {
        let (mut sources, topics) = (self.log.watchers.0.lock(), self.source.topics());
        if topics.is_empty() || self.log.service.stop.is_cancelled() {
            sources.retain(|_, source| !Arc::ptr_eq(source, &self.source));
            return None;
        }
        Some(topics)
    }

    /// Whether the stage is about to publish a watermark unasked: for a tick, or since a clock has been set back.
    fn expects_news(&self) -> bool {
        let now = Timestamp::now();
        let watermark = now - GATEWAY_MARGIN.as_millis() as i64;
        let tick = watermark - watermark.0 % self.log.requests.tick_millis();
        self.source.upstream.is_some()
            && self
                .watermarks
                .iter()
                .any(|time| time.is_none_or(|time| time < tick || time.is_far_ahead_of(now)))
    }

    fn request(&mut self, times: [Timestamp; 2]) {
        let Some((group, _)) = &self.source.upstream else { return };
        let is_met = self.watermarks.iter().all(|watermark| *watermark >= Some(times[1]));
        let is_repeat =
            self.last_request.is_some_and(|(last, sent)| last == times && sent.elapsed() < USUAL_INTERVAL);
        if !is_met && !is_repeat {
            requests::send(&self.log, group, times.into());
            self.last_request = Some((times, Instant::now()));
        }
    }

    /// Says whether anything has changed.
    fn look(&mut self, topics: &[Arc<Watched>]) -> bool {
        let (asked, mut has_changed) = (Instant::now(), false);
        let found = self.read_watermarks(&topics[0].topic).and_then(|()| self.read_ends(topics));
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

    fn read_watermarks(&mut self, watched: &str) -> Result<(), LogError> {
        if self.partitions == 0 {
            self.partitions = count_partitions(self.client.client(), watched, REQUEST_TIMEOUT)?;
        }
        self.watermarks = match &self.source.upstream {
            Some((_, topic)) => {
                let committed = group_offsets(&self.client, &self.partitions_of(topic))?;
                committed.iter().map(|committed| committed.watermark).collect()
            }
            None => {
                // After an outage the gateways get the margin to deliver what they hold.
                let time = Timestamp::now() - GATEWAY_MARGIN.as_millis() as i64;
                let time = Some(time).filter(|_| self.in_touch_since.elapsed() >= GATEWAY_MARGIN);
                vec![time; self.partitions as usize]
            }
        };
        Ok(())
    }

    /// A partition that has no leader has no end, and holds no other up.
    fn read_ends(&self, topics: &[Arc<Watched>]) -> Result<Vec<Vec<Option<PartitionEnd>>>, LogError> {
        let partitions = Vec::from_iter(topics.iter().flat_map(|watched| self.partitions_of(&watched.topic)));
        let found = self.client.offsets_for_times(list_of(&partitions, Offset::End)?, REQUEST_TIMEOUT)?;
        let ends_of = |watched: &Arc<Watched>| {
            let lead =
                if watched.has_schedule_changes() { GATEWAY_MARGIN - CONSOLE_MARGIN } else { Duration::ZERO };
            let end_of = |(partition, watermark): (i32, &Option<Timestamp>)| {
                let watermark = watermark.map(|time| time + lead.as_millis() as i64);
                let end = number_of(found.find_partition(&watched.topic, partition)?.offset())?;
                Some(PartitionEnd { watermark, end })
            };
            (0..).zip(&self.watermarks).map(end_of).collect()
        };
        Ok(topics.iter().map(ends_of).collect())
    }

    fn partitions_of<'a>(&self, topic: &'a str) -> Vec<(&'a str, i32)> {
        (0..self.partitions).map(|partition| (topic, partition)).collect()
    }
}
