//! The commit loop on a log in memory, where a commit stores nothing.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use swale_crds::{Input, Stage};
use swale_events::{Timestamp, topics};
use swale_log::{Backlog, MemoryLog, Overflow, Subscription};
use swale_service::{Health, Service};
use swale_stages::{Event, Graph, Interest, Record, StageCounts};

use crate::commit_loop::{CommitLoop, Session};
use crate::control::TaskControl;
use crate::error::{Error, Failure};
use crate::metrics::{Lag, Metrics};
use crate::sink_options::SinkOptions;
use crate::sink_writer::SinkWriter;

/// How many milliseconds a reading may take from the gateway's stamp to the log, and keep its `receivedAt`.
pub(crate) const GATEWAY_MARGIN_MILLIS: i64 = 500;
const TELEMETRY_BACKLOG_BYTES: usize = 4 << 20;
const SINK_BACKLOG_BYTES: usize = 16 << 20;
const READ_RECORDS: usize = 64;

/// Starts graphs on a log in memory, each on a thread of its own.
pub struct MemoryRuntime {
    log: MemoryLog,
    service: Service,
    metrics: Arc<Metrics>,
    started: Cell<i32>,
}

/// A graph at work.
pub struct MemoryTask {
    control: TaskControl,
    backlog: Backlog,
    thread: JoinHandle<Result<Vec<StageCounts>, Error>>,
}

impl MemoryRuntime {
    pub fn new(log: &MemoryLog, service: &Service) -> Self {
        let metrics = Arc::new(Metrics::new(service));
        Self { log: log.clone(), service: service.clone(), metrics, started: Cell::new(0) }
    }

    /// Runs the stages, none of which may be a Sink, as one graph. `history` is telemetry from before the start.
    /// Start their readers first: a topic that has none by now is not written.
    pub fn start_stages(
        &self,
        stages: Vec<Stage>,
        history: Vec<swale_log::Record>,
    ) -> Result<MemoryTask, Error> {
        let outer = stages.iter().flat_map(|stage| &stage.inputs).filter(|input| input.upstream.is_none());
        let outer: BTreeSet<_> = outer.map(|input| input.topic.as_str()).chain([topics::TELEMETRY]).collect();
        let input = self.log.subscribe(outer, TELEMETRY_BACKLOG_BYTES, Overflow::BackPressure);
        self.log.append(history);
        self.start(stages, input, &self.service.health, None, false)
    }

    /// Without `options` it only selects its events. A Sink has no say in the service's health, so that an outage of its
    /// store harms nothing else.
    pub fn start_sink(
        &self,
        stage: &Stage,
        options: Option<&SinkOptions>,
        overflow: Overflow,
    ) -> Result<MemoryTask, Error> {
        let input =
            self.log.subscribe(stage.inputs.iter().map(|input| &*input.topic), SINK_BACKLOG_BYTES, overflow);
        let has_alarms = |input: &&Input| {
            [topics::ALERTS, topics::HEALTH_ALERTS, topics::ACKNOWLEDGEMENTS].contains(&input.topic.as_str())
                || input.upstream.as_ref().is_some_and(|upstream| upstream.id.kind.is_rule())
        };
        input.spare(stage.inputs.iter().filter(has_alarms).map(|input| &*input.topic));
        let writer = options.and_then(|options| SinkWriter::new(stage, 0, options));
        // Only a replay can wait for its Sinks.
        let is_recording = matches!(overflow, Overflow::BackPressure);
        self.start(vec![stage.clone()], input, &Health::default(), writer, is_recording)
    }

    fn start(
        &self,
        stages: Vec<Stage>,
        input: Subscription,
        health: &Health,
        sink_writer: Option<SinkWriter>,
        is_recording: bool,
    ) -> Result<MemoryTask, Error> {
        let number = self.started.replace(self.started.get() + 1);
        let outlet = stages.first().and_then(Stage::outlet);
        let name = outlet.as_ref().map_or("the stages".into(), ToString::to_string);
        let control = TaskControl::new(number, health.probe(&name));
        let (log, backlog, ours, metrics) =
            (self.log.clone(), input.backlog(), control.clone(), self.metrics.clone());
        let span = tracing::error_span!("", "{name}");
        let work = move || {
            let _entered = span.enter();
            let is_read = |topic: &str| outlet.is_some() || log.has_subscribers(topic);
            let mut graph =
                Graph::new(
                    &stages,
                    |topic| if is_read(topic) { Interest::Everything } else { Interest::None },
                );
            if is_recording {
                graph.task_mut(0).set_recording();
            }
            let mut session = MemorySession {
                last_recorded: is_recording.then_some(Timestamp::MIN),
                has_ended: false,
                log: log.clone(),
                backlog: input.backlog(),
                input,
                is_sink: outlet.is_some(),
                reported_drops: 0,
                has_read: false,
            };
            match CommitLoop::new(slice::from_mut(&mut graph), [metrics], &mut session, &ours, sink_writer)
                .run()
            {
                Err(Failure::Fatal(error)) => Err(error),
                // Only a stop can interrupt it, since the log never fails.
                _ => Ok(graph.counts().cloned().collect()),
            }
        };
        Ok(MemoryTask { control, backlog, thread: thread::Builder::new().name(name).spawn(work)? })
    }
}

impl MemoryTask {
    /// Of its input.
    pub fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    /// While a Sink can't write to its store: for how long, and the latest cause.
    pub fn outage(&self) -> Option<(Duration, String)> {
        self.control.outage.lock().as_ref().map(|(since, cause)| (since.elapsed(), cause.clone()))
    }

    /// Tells it to end without reading the rest of its backlog.
    pub fn stop(&self) {
        self.control.stop.cancel();
    }

    pub fn is_stopped(&self) -> bool {
        self.control.stop.is_cancelled()
    }

    pub fn has_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// Waits until it has dealt with all that has been written to its input, or has been stopped.
    pub fn finish(self) -> Result<Vec<StageCounts>, Error> {
        self.backlog.close();
        self.thread.join().map_err(|_| Error::Panicked(format!("task {}", self.control.number)))?
    }
}

struct MemorySession {
    log: MemoryLog,
    input: Subscription,
    backlog: Backlog,
    is_sink: bool,
    /// For a replay's Sink: the receive time of its last record.
    last_recorded: Option<Timestamp>,
    /// Whether a Sink has been told that its input has ended, so that it sends the alarms that it is gathering.
    has_ended: bool,
    reported_drops: u64,
    has_read: bool,
}

impl Session for MemorySession {
    /// This log keeps no dead letters, so standard error may be their only record.
    const LOGGED_REFUSALS: usize = usize::MAX;

    fn read(&mut self, _: usize, graph: &mut Graph) -> Result<u64, Failure> {
        // A device's report waits in the graph for the telemetry that came after it.
        let may_wait = |topic: &str| !self.is_sink && topic != topics::TELEMETRY;
        if !(0..).zip(graph.inputs()).all(|(nth, input)| graph.has_consumed(nth) || may_wait(&input.topic)) {
            return Ok(0);
        }
        let records = self.input.take(READ_RECORDS);
        for record in &records {
            graph.push_to_topic(&record.topic, record.received_at, &Event::from_json(&record.payload[..]));
        }
        self.last_recorded = self
            .last_recorded
            .map(|last| records.iter().map(|record| record.received_at).fold(last, Timestamp::max));
        self.has_read |= !records.is_empty();
        Ok(records.len() as u64)
    }

    fn advance_watermarks(&mut self, _: usize, graph: &mut Graph) -> Result<(), Failure> {
        let time = Timestamp::now() - GATEWAY_MARGIN_MILLIS;
        // Only when nothing waits, or time would pass readings that are still in the backlog.
        if self.is_sink && self.backlog.is_exhausted() {
            self.has_ended = true;
            graph.end_at(self.last_recorded.unwrap_or_else(Timestamp::now));
        } else if self.backlog.waiting() == 0 && self.last_recorded.is_none() {
            (0..graph.inputs().len()).for_each(|input| graph.advance_watermark(input, time));
        }
        Ok(())
    }

    fn lag(&self, _: usize) -> Lag {
        Lag { records: self.backlog.waiting() as i64, time: None }
    }

    fn take_losses(&mut self, _: usize) -> Vec<String> {
        let dropped = self.backlog.dropped();
        let count = dropped - std::mem::replace(&mut self.reported_drops, dropped);
        Vec::from_iter(
            (count > 0).then(|| format!("the backlog was full, so its {count} oldest events were dropped")),
        )
    }

    fn write(&mut self, _: usize, graph: &Graph, records: Vec<Record<'_>>) -> Result<(), Failure> {
        // Waiting for room in its own backlog would never end, and a Sink may read another's dead letters.
        let mut topics: BTreeSet<_> =
            records.iter().filter(|_| !self.is_sink).map(|record| record.topic).collect();
        topics.retain(|topic| graph.inputs().iter().all(|input| input.topic != **topic));
        for topic in topics {
            self.log.wait_for_room(topic, Duration::MAX);
        }
        self.log.append(records.into_iter().map(MemoryRuntime::to_log).collect());
        Ok(())
    }

    fn report(&mut self, rejections: &[swale_events::Rejection]) {
        if !rejections.is_empty() {
            self.log.append(rejections.iter().map(swale_log::Record::of_rejection).collect());
        }
    }

    fn has_uncommitted(&self, _: &[Graph]) -> bool {
        self.has_read
    }

    fn commit(&mut self, _: &mut [Graph]) -> Result<Duration, Failure> {
        self.has_read = false;
        Ok(Duration::ZERO)
    }

    fn wait(&self, timeout: Duration) -> bool {
        self.input.wait(timeout);
        !self.backlog.is_exhausted() || self.is_sink && !self.has_ended
    }
}

impl MemoryRuntime {
    /// A graph's output as a log holds it.
    pub fn to_log(Record { topic, key, received_at, event }: Record<'_>) -> swale_log::Record {
        let (topic, key) = (topic.as_str().into(), key.unwrap_or_default().into());
        swale_log::Record { topic, key, received_at, payload: event.json().into() }
    }
}
