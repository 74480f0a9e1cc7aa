//! The loop that runs any graph on any log.

use std::time::{Duration, Instant};

use swale_events::{Reason, Timestamp};
use swale_stages::{Graph, Output, Record};

use crate::commit_policy::CommitPolicy;
use crate::control::TaskControl;
use crate::error::Failure;
use crate::metrics::PendingMetrics;
use crate::sink_writer::{SinkWriter, Undelivered};

/// The most steps between two looks at the time.
const STEPS_A_ROUND: usize = 1_024;
/// So much output goes to the log at once, within a Kafka producer's `batch.size`.
const BATCH_BYTES: usize = 192 << 10;
/// A graph that is so many records behind is not live, so a commit can wait.
const BACKLOG_RECORDS: i64 = 20_000;
/// After a rewind a task waits so long, for the next stage to see its watermark before it sees a new record.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(1);
/// Alarms that have waited so long for their store may have resolved, so the Sink goes back, and reads on before it sends.
const MAX_ALARM_WAIT: Duration = Duration::from_secs(60);

/// One graph's connection to a log, from a restore until a failure or a stop.
pub(crate) trait Session {
    /// The least time from one commit to the next.
    const COMMIT_INTERVAL: Duration;
    /// Of the events in a batch that a Sink can't deliver, so many are logged.
    const LOGGED_REFUSALS: usize;
    /// Whether a task that fails can go back to its last commit.
    const CAN_RESTART: bool = true;

    /// Pushes waiting records on the inputs that the graph has consumed, and says how many.
    fn read(&mut self, graph: &mut Graph) -> Result<u64, Failure>;

    /// Advances the watermark of each input that has been read as far as its writer's watermark covers.
    fn advance_watermarks(&mut self, graph: &mut Graph) -> Result<(), Failure>;

    /// The latest watermark of an input's writer, whether or not the input has been read that far.
    fn upstream_watermark(&self, input: usize) -> Option<Timestamp>;

    /// How many records are still to be read.
    fn lag(&self) -> i64;

    /// Describes each loss of records that it has found since the last call.
    fn take_losses(&mut self) -> Vec<String>;

    /// Writes records as part of the next commit.
    fn write(&mut self, graph: &Graph, records: Vec<Record<'_>>) -> Result<(), Failure>;

    /// Whether anything has been read or written, or time has passed, that a commit should record.
    fn has_uncommitted(&self, graph: &Graph) -> bool;

    /// Commits what was written, with the graph's state and position. Says how long the transaction was open.
    fn commit(&mut self, graph: &mut Graph) -> Result<Duration, Failure>;

    /// Waits up to `timeout` for a record. False if none will ever come.
    fn wait(&self, timeout: Duration) -> bool;
}

pub(crate) struct CommitLoop<'a, S> {
    graph: &'a mut Graph,
    session: S,
    control: &'a TaskControl,
    sink_writer: Option<SinkWriter>,
    /// What the last step has written.
    latest: Output,
    /// What has not gone to the session yet, and its size.
    unwritten: Output,
    unwritten_bytes: usize,
    pending: PendingMetrics,
    policy: CommitPolicy,
}

impl<'a, S: Session> CommitLoop<'a, S> {
    pub(crate) fn new(
        graph: &'a mut Graph,
        session: S,
        control: &'a TaskControl,
        sink_writer: Option<SinkWriter>,
    ) -> Self {
        Self {
            graph,
            session,
            control,
            sink_writer,
            latest: Output::default(),
            unwritten: Output::default(),
            unwritten_bytes: 0,
            pending: PendingMetrics::default(),
            policy: CommitPolicy::new(S::COMMIT_INTERVAL),
        }
    }

    /// Works until the task is told to stop, or its input ends.
    pub(crate) fn run(mut self) -> Result<(), Failure> {
        // A commit at once puts the starting point on record, and the task is ready only if it can write.
        self.check_clock_and_losses()?;
        self.commit()?;
        while self.control.check_cancelled().is_ok() {
            self.check_clock_and_losses()?;
            let is_busy = self.round()?;
            self.session.advance_watermarks(self.graph)?;
            let is_busy = is_busy || self.round()?;
            if self.is_full()
                || self.policy.is_due(|| self.session.lag() > BACKLOG_RECORDS) && self.has_uncommitted()
            {
                self.commit()?;
            } else if !is_busy {
                self.observe();
                if !self.session.wait(self.policy.idle_time()) {
                    break;
                }
            }
        }
        if self.has_uncommitted() { self.commit() } else { Ok(()) }
    }

    fn check_clock_and_losses(&mut self) -> Result<(), Failure> {
        let (now, before) = (Timestamp::now(), self.graph.watermark());
        for loss in self.session.take_losses() {
            tracing::error!("{loss}");
            self.graph.reject(Reason::InputLost, &loss, b"", now, &mut self.latest);
        }
        if self.graph.check_clock(now, |input| self.session.upstream_watermark(input), &mut self.latest) {
            let (task, to) = (self.control.number, self.graph.watermark());
            tracing::warn!(task, from = %before, %to, "a server's clock was far ahead; receive time goes back");
            self.commit()?;
            self.control.sleep(TIME_TO_FOLLOW);
        }
        Ok(())
    }

    /// Takes some steps, and says whether there is more to do right away.
    fn round(&mut self) -> Result<bool, Failure> {
        for _ in 0..STEPS_A_ROUND {
            if self.is_full() {
                break;
            }
            let read = self.session.read(self.graph)?;
            self.pending.read += read;
            let has_stepped = self.graph.step(&mut self.latest);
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
        self.sink_writer.iter_mut().for_each(|writer| writer.take(&self.latest));
        self.pending.add(&self.latest);
        self.unwritten_bytes += self.unwritten.append(&mut self.latest);
    }

    fn write_output(&mut self) -> Result<(), Failure> {
        self.session.write(self.graph, self.unwritten.records().collect())?;
        self.unwritten.clear();
        self.unwritten_bytes = 0;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.policy.is_spent() || self.sink_writer.as_ref().is_some_and(SinkWriter::is_full)
    }

    fn has_uncommitted(&self) -> bool {
        !self.unwritten.is_empty() || !self.latest.is_empty() || self.session.has_uncommitted(self.graph)
    }

    /// As a rule no transaction is open yet, so an outage of any length holds up nobody else.
    fn deliver(&mut self) -> Result<(), Failure> {
        let Some(writer) = &mut self.sink_writer else { return Ok(()) };
        let (began, may_give_up) = (Instant::now(), S::CAN_RESTART && writer.sends_alarms);
        let undelivered = writer.deliver(|outage, pause| {
            self.control.back_off(outage, pause)?;
            match outage.filter(|_| may_give_up && began.elapsed() > MAX_ALARM_WAIT) {
                Some(_) => {
                    Err(Failure::Passing("the alarms that wait for the store may be out of date".into()))
                }
                None => Ok(()),
            }
        })?;
        for Undelivered { reason, message, .. } in undelivered.iter().take(S::LOGGED_REFUSALS) {
            tracing::warn!("{reason}: {}", message.replace(char::is_control, " "));
        }
        for Undelivered { reason, message, original } in undelivered {
            match original {
                Some(event) => {
                    self.graph.reject(reason, &message, &event, Timestamp::now(), &mut self.latest)
                }
                None => self.pending.reject(reason, 1),
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.deliver()?;
        let began = Instant::now();
        self.collect_output();
        self.write_output()?;
        self.policy.committed(self.session.commit(self.graph)?);
        self.control.probe.set_ready(true);
        self.control.metrics.committed(std::mem::take(&mut self.pending), began.elapsed());
        self.observe();
        Ok(())
    }

    fn observe(&mut self) {
        self.control.metrics.observe(self.control.number, self.graph, self.session.lag());
    }
}
