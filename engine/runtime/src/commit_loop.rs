//! The loop that runs any graphs on any log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use swale_events::{Reason, Rejection, Tally, Timestamp};
use swale_stages::{Graph, Output, Record, Sink};

use crate::commit_policy::CommitPolicy;
use crate::control::{STUCK_AFTER, TaskControl};
use crate::error::Failure;
use crate::metrics::{Lag, Metrics, PendingMetrics};
use crate::sink_writer::SinkWriter;

/// The most steps between two looks at the time. So many events stay in the processor's cache until the next graph reads them.
const STEPS_A_ROUND: usize = 256;
/// So much output goes to the log at once, within a Kafka producer's `batch.size`.
pub(crate) const BATCH_BYTES: usize = 192 << 10;
/// A graph that is so many records behind is not live, so a commit can wait.
pub(crate) const BACKLOG_RECORDS: i64 = 20_000;
/// After a rewind a task waits so long, for the next stage to see its watermark before it sees a new record.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(1);
/// How often a Sink that waits for its store looks at the time and at its input.
const STORE_WAIT: Duration = Duration::from_millis(100);
/// Each graph after the first adds so much to the time between two updates of the gauges.
const GAUGE_INTERVAL_A_GRAPH: Duration = Duration::from_millis(2);

/// Some graphs' connection to a log, from a restore until a failure or a stop. `nth` is a graph's index among them.
/// Only a pool's session has more than one.
pub(crate) trait Session {
    /// Of the events in a batch that a Sink can't deliver, so many are logged.
    const LOGGED_REFUSALS: usize;
    /// How often a task with nothing to do looks at the time.
    const IDLE_INTERVAL: Duration = Duration::from_millis(100);

    /// The least time from one commit to the next.
    fn commit_interval(&self) -> Duration {
        Duration::ZERO
    }

    /// Pushes waiting records on the inputs that the graph has consumed, and says how many.
    fn read(&mut self, nth: usize, graph: &mut Graph) -> Result<u64, Failure>;

    /// Whether records that other graphs have written or read wait in memory for this one.
    fn has_queued(&self, _nth: usize) -> bool {
        false
    }

    /// Advances the watermark of each input that has been read as far as its writer's watermark covers.
    fn advance_watermarks(&mut self, nth: usize, graph: &mut Graph) -> Result<(), Failure>;

    /// The latest watermark of an input's writer, whether or not the input has been read that far.
    fn upstream_watermark(&self, _nth: usize, _input: usize) -> Option<Timestamp> {
        None
    }

    /// What is still to be read.
    fn lag(&self, nth: usize) -> Lag;

    /// Whether all that it is reading is a backlog.
    fn is_behind(&self) -> bool {
        self.lag(0).records > BACKLOG_RECORDS
    }

    /// Describes each loss of records that it has found since the last call.
    fn take_losses(&mut self, nth: usize) -> Vec<String>;

    /// Writes records as part of the next commit.
    fn write(&mut self, nth: usize, graph: &Graph, records: Vec<Record<'_>>) -> Result<(), Failure>;

    /// Writes counts of discarded readings, if it can. They are no part of any commit.
    fn report(&mut self, _rejections: &[Rejection]) {}

    /// Comes after each graph has had its turn. False ends the loop, so that the session can change its graphs.
    fn end_pass(&mut self, _graphs: &[Graph]) -> Result<bool, Failure> {
        Ok(true)
    }

    /// Whether anything has been read or written, or time has passed, that a commit should record.
    fn has_uncommitted(&self, graphs: &[Graph]) -> bool;

    /// Commits what was written, with the graphs' state and positions. Says how long the transaction was open.
    fn commit(&mut self, graphs: &mut [Graph]) -> Result<Duration, Failure>;

    /// Waits up to `timeout` for a record. False if none will ever come.
    fn wait(&self, timeout: Duration) -> bool;
}

pub(crate) struct CommitLoop<'a, S> {
    graphs: &'a mut [Graph],
    /// For each graph.
    metrics: Vec<(Arc<Metrics>, PendingMetrics)>,
    /// The graph that is at work.
    current: usize,
    session: &'a mut S,
    control: &'a TaskControl,
    /// A Sink is the only graph of its loop.
    sink_writer: Option<SinkWriter>,
    /// What the last step has written.
    latest: Output,
    /// What has not gone to the session yet, and its size.
    unwritten: Output,
    unwritten_bytes: usize,
    tally: Tally,
    policy: CommitPolicy,
    next_observation: Instant,
}

impl<'a, S: Session> CommitLoop<'a, S> {
    /// Each graph comes after those that it reads, and has its `metrics`.
    pub(crate) fn new(
        graphs: &'a mut [Graph],
        metrics: impl IntoIterator<Item = Arc<Metrics>>,
        session: &'a mut S,
        control: &'a TaskControl,
        sink_writer: Option<SinkWriter>,
    ) -> Self {
        Self {
            graphs,
            metrics: metrics.into_iter().map(|metrics| (metrics, PendingMetrics::default())).collect(),
            current: 0,
            policy: CommitPolicy::new(session.commit_interval()),
            session,
            control,
            sink_writer,
            latest: Output::default(),
            unwritten: Output::default(),
            unwritten_bytes: 0,
            tally: Tally::default(),
            next_observation: Instant::now(),
        }
    }

    /// Works until the task is told to stop, its input ends, or its session ends the loop.
    pub(crate) fn run(mut self) -> Result<(), Failure> {
        if let Some((_, sink)) = self.sink() {
            sink.attach_store();
        }
        // A commit at once puts the starting point on record, and the task is ready only if it can write.
        self.check_clocks_and_losses()?;
        self.commit()?;
        while self.control.check_cancelled().is_ok() {
            self.check_clocks_and_losses()?;
            let mut is_busy = false;
            for nth in 0..self.graphs.len() {
                self.switch_to(nth)?;
                is_busy |= !self.is_sink_full() && self.take_turn()?;
            }
            self.session.report(&self.tally.take_due(Timestamp::now()));
            if !self.session.end_pass(self.graphs)? {
                break;
            }
            let can_deliver = self.sink().is_some_and(|(writer, sink)| writer.is_due(sink, Timestamp::now()));
            let is_due =
                self.policy.is_due(|| self.session.is_behind()) || can_deliver && self.is_sink_full();
            if is_due && (can_deliver || self.has_uncommitted()) {
                self.commit()?;
            } else if !is_busy {
                self.observe();
                let timeout = self.policy.time_to_commit();
                if self.sink().is_some_and(|(writer, sink)| writer.is_unfinished(sink)) {
                    self.control.sleep(timeout.unwrap_or(STORE_WAIT));
                } else if !self.session.wait(timeout.unwrap_or(S::IDLE_INTERVAL)) {
                    break;
                }
            }
        }
        self.session.report(&self.tally.take_all());
        if self.has_uncommitted() { self.commit() } else { Ok(()) }
    }

    /// None unless it runs a Sink that has a store.
    fn sink(&mut self) -> Option<(&SinkWriter, &mut Sink)> {
        Some((self.sink_writer.as_ref()?, self.graphs[0].task_mut(0).as_sink()?))
    }

    fn is_sink_full(&mut self) -> bool {
        self.sink().is_some_and(|(_, sink)| sink.is_full())
    }

    /// The session gets all that the previous graph has written, since the next one may read it.
    fn switch_to(&mut self, nth: usize) -> Result<(), Failure> {
        if nth != self.current {
            self.write_output()?;
            self.current = nth;
        }
        Ok(())
    }

    fn check_clocks_and_losses(&mut self) -> Result<(), Failure> {
        let (now, mut has_rewound) = (Timestamp::now(), false);
        for nth in 0..self.graphs.len() {
            self.switch_to(nth)?;
            // A backlog goes on overflowing while its Sink is full, and one dead letter can tell of all that.
            let losses = if self.is_sink_full() { Vec::new() } else { self.session.take_losses(nth) };
            let (graph, session) = (&mut self.graphs[nth], &*self.session);
            for loss in losses {
                tracing::error!("{loss}");
                graph.reject(Reason::InputLost, &loss, b"", now, &mut self.latest);
                graph.with_sink(&mut self.latest, |sink, _| sink.on_input_lost(&loss, now));
            }
            let before = graph.watermark();
            if graph.check_clock(now, |input| session.upstream_watermark(nth, input), &mut self.latest) {
                let (task, to) = (self.control.number, graph.watermark());
                tracing::warn!(task, from = %before, %to, "a server's clock was far ahead; receive time goes back");
                has_rewound = true;
            }
        }
        if has_rewound {
            self.commit()?;
            self.control.sleep(TIME_TO_FOLLOW);
        }
        Ok(())
    }

    /// Has the current graph take a round of steps, and all that waits in memory. Says whether it has more to do.
    fn take_turn(&mut self) -> Result<bool, Failure> {
        loop {
            let is_busy = self.round()?;
            self.session.advance_watermarks(self.current, &mut self.graphs[self.current])?;
            let is_busy = is_busy || self.round()?;
            if self.is_full() {
                self.commit()?;
            }
            if !is_busy || !self.session.has_queued(self.current) {
                return Ok(is_busy);
            }
        }
    }

    /// Takes some steps, and says whether there is more to do right away.
    fn round(&mut self) -> Result<bool, Failure> {
        for _ in 0..STEPS_A_ROUND {
            if self.is_full() {
                break;
            }
            let graph = &mut self.graphs[self.current];
            let read = self.session.read(self.current, graph)?;
            self.metrics[self.current].1.read += read;
            let has_stepped = graph.step(&mut self.latest);
            self.collect_output();
            if self.unwritten_bytes >= BATCH_BYTES {
                self.write_output()?;
            }
            if read == 0 && !has_stepped {
                return Ok(false);
            }
            self.policy.count_step();
        }
        Ok(true)
    }

    fn collect_output(&mut self) {
        if self.latest.is_blank() {
            return;
        }
        self.metrics[self.current].1.add(&self.latest);
        self.latest.take_discarded().for_each(|rejection| self.tally.add(rejection));
        self.unwritten_bytes += self.unwritten.append(&mut self.latest);
    }

    fn write_output(&mut self) -> Result<(), Failure> {
        self.collect_output();
        self.session.write(self.current, &self.graphs[self.current], self.unwritten.records().collect())?;
        self.unwritten.clear();
        self.unwritten_bytes = 0;
        Ok(())
    }

    fn is_full(&mut self) -> bool {
        self.policy.is_spent() || self.is_sink_full()
    }

    fn has_uncommitted(&self) -> bool {
        !self.unwritten.is_empty() || !self.latest.is_empty() || self.session.has_uncommitted(self.graphs)
    }

    /// As a rule no transaction is open yet, so a slow store holds up nobody else.
    fn deliver(&mut self) {
        let Some(writer) = &mut self.sink_writer else { return };
        let (control, metrics) = (self.control, &self.metrics[0].0);
        let clock = || {
            control.probe.beat(STUCK_AFTER);
            Timestamp::now()
        };
        self.graphs[0].with_sink(&mut self.latest, |sink, output| {
            for cause in writer.deliver(sink, &clock, output) {
                metrics.store_failures.inc();
                tracing::warn!("can't write to the store: {cause}; trying again");
            }
            for (reason, cause) in sink.take_rejections().iter().take(S::LOGGED_REFUSALS) {
                tracing::warn!("{reason}: {}", cause.replace(char::is_control, " "));
            }
            control.set_outage(sink.trouble());
        });
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.deliver();
        let began = Instant::now();
        self.write_output()?;
        self.policy.committed(self.session.commit(self.graphs)?);
        self.control.probe.set_ready(self.control.outage.lock().is_none());
        let is_alone = self.graphs.len() == 1;
        for (metrics, pending) in &mut self.metrics {
            if is_alone || *pending != PendingMetrics::default() {
                metrics.committed(std::mem::take(pending), began.elapsed());
            }
        }
        self.observe();
        Ok(())
    }

    fn observe(&mut self) {
        if Instant::now() < self.next_observation {
            return;
        }
        let waiting = self.sink().map_or(0, |(_, sink)| sink.waiting() as i64);
        for (nth, (graph, (metrics, _))) in self.graphs.iter_mut().zip(&self.metrics).enumerate() {
            let lag = self.session.lag(nth);
            metrics.observe(self.control.number, graph, Lag { records: lag.records + waiting, ..lag });
        }
        self.next_observation = Instant::now() + GAUGE_INTERVAL_A_GRAPH * (self.graphs.len() as u32 - 1);
    }
}
