//! Gives a session's members turns at reading and stepping, and commits what they have done.

use std::time::{Duration, Instant};

use swale_events::{Reason, Tally, Timestamp};
use swale_log::{Clock, Record};
use swale_stages::{Output, Sink};

use crate::commit_policy::CommitPolicy;
use crate::error::Failure;
use crate::metrics::{Lag, PendingMetrics};
use crate::session::Session;
use crate::sink_writer::SinkWriter;
use crate::task::{STUCK_AFTER, TaskContext};

/// The most steps in one member's round. Their outputs are still in the processor's cache when the next member reads them.
const STEPS_A_ROUND: usize = 256;
/// A member's output goes to the session once there is so much of it, even in mid-round.
const MAX_UNWRITTEN_BYTES: usize = 192 << 10;
/// After a rewind a task waits so long, for the next stage to see its watermark before it sees a new record.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(1);
/// How often a task with nothing to do looks at the time. Records wake it sooner.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);
/// How often a Sink that waits for its store looks at the time and at its input.
const STORE_WAIT: Duration = Duration::from_millis(100);
/// Each member after the first adds so much to the time between two updates of the gauges.
const GAUGE_INTERVAL_A_MEMBER: Duration = Duration::from_millis(2);

pub(crate) struct CommitLoop<'a, 'b> {
    task: &'a TaskContext,
    clock: &'a dyn Clock,
    session: &'a mut Session<'b>,
    /// The index of the member that is at work.
    current: usize,
    /// A Sink is the only member of its session.
    sink_writer: Option<SinkWriter>,
    /// What the last step has written.
    latest: Output,
    /// What has not gone to the session yet, and its size.
    unwritten: Output,
    unwritten_bytes: usize,
    /// The discarded readings that are still to be reported.
    tally: Tally,
    policy: CommitPolicy,
    next_observation: Instant,
    /// What the wall clock showed when the members were last told.
    told_time: Timestamp,
}

impl<'a, 'b> CommitLoop<'a, 'b> {
    /// The session must have a member.
    pub(crate) fn new(task: &'a TaskContext, session: &'a mut Session<'b>) -> Self {
        let clock = &*task.environment.clock;
        Self {
            task,
            clock,
            current: 0,
            sink_writer: SinkWriter::new(session.members[0].stage(), task.number, &task.environment.stores),
            latest: Output::default(),
            unwritten: Output::default(),
            unwritten_bytes: 0,
            tally: Tally::default(),
            policy: CommitPolicy::new(session.commit_interval(), clock.instant()),
            next_observation: clock.instant(),
            told_time: Timestamp::MIN,
            session,
        }
    }

    /// Works until the task is told to stop, or its session must change its members.
    pub(crate) fn run(mut self) -> Result<(), Failure> {
        if let Some((_, sink)) = self.sink() {
            sink.attach_store();
        }
        // A commit at once puts the starting point on record, and the task is ready only if it can write.
        self.check_clocks_and_losses()?;
        self.commit()?;
        while self.task.check_cancelled().is_ok() {
            self.check_clocks_and_losses()?;
            let mut is_busy = false;
            for nth in 0..self.session.members.len() {
                self.switch_to(nth)?;
                is_busy |= !self.is_sink_full() && self.take_turn()?;
            }
            let now = self.clock.now();
            self.report_rejections(now);
            let look_again_in = self.session.end_pass()?.into_iter().chain(self.session.tend_jobs()).min();
            if self.session.needs_update() {
                break;
            }
            let can_deliver = self.sink().is_some_and(|(writer, sink)| writer.is_due(sink, now));
            let is_due = self.policy.is_due(self.clock.instant(), || self.session.is_behind());
            let must_deliver = can_deliver && (is_due || self.is_sink_full());
            if self.session.members.iter().any(|member| member.jobs.is_wanted) {
                self.commit()?;
                self.session.start_jobs()?;
            } else if must_deliver || is_due && self.has_uncommitted() {
                self.commit()?;
            } else if !is_busy {
                self.observe();
                self.wait(look_again_in);
            }
        }
        self.report_rejections(Timestamp::MAX);
        if self.has_uncommitted() { self.commit() } else { Ok(()) }
    }

    fn wait(&mut self, look_again_in: Option<Duration>) {
        let time_to_commit = self.policy.time_to_commit(self.clock.instant());
        if self.sink().is_some_and(|(writer, sink)| writer.is_unfinished(sink)) {
            self.task.sleep(time_to_commit.unwrap_or(STORE_WAIT));
        } else {
            self.clock.park(
                [time_to_commit, look_again_in].into_iter().flatten().fold(IDLE_INTERVAL, Duration::min),
            );
        }
    }

    /// Writes the counts of discarded readings that are due by `time`. They are no part of any commit.
    fn report_rejections(&mut self, time: Timestamp) {
        let due = if time == Timestamp::MAX { self.tally.take_all() } else { self.tally.take_due(time) };
        due.iter().for_each(|rejection| self.task.environment.log.send(Record::of_rejection(rejection)));
    }

    /// None unless it runs a Sink.
    fn sink(&mut self) -> Option<(&SinkWriter, &mut Sink)> {
        Some((self.sink_writer.as_ref()?, self.session.members[0].graph.task_mut(0).as_sink()?))
    }

    fn is_sink_full(&mut self) -> bool {
        self.sink().is_some_and(|(_, sink)| sink.is_full())
    }

    /// The session gets all that the previous member has written, since the next one may read it.
    fn switch_to(&mut self, nth: usize) -> Result<(), Failure> {
        if nth != self.current {
            self.write_output()?;
            self.current = nth;
        }
        Ok(())
    }

    fn check_clocks_and_losses(&mut self) -> Result<(), Failure> {
        let now = self.clock.now();
        self.told_time = now;
        let mut has_rewound = false;
        for nth in 0..self.session.members.len() {
            self.switch_to(nth)?;
            // Retention goes on deleting while a Sink is full, and one dead letter can tell of all that.
            if !self.is_sink_full() {
                let member = &mut self.session.members[nth];
                for loss in std::mem::take(&mut member.losses) {
                    tracing::error!(resource = %member.stage().id, "{loss}");
                    member.graph.reject(Reason::InputLost, &loss, b"", now, &mut self.latest);
                    member.graph.with_sink(&mut self.latest, |sink, _| sink.on_input_lost(&loss, now));
                }
            }
            has_rewound |= self.session.check_clock(nth, now, &mut self.latest);
        }
        if has_rewound {
            self.commit()?;
            self.task.sleep(TIME_TO_FOLLOW);
        }
        Ok(())
    }

    /// Has the current member take a round of steps, and all that waits in memory. Says whether it has more to do.
    fn take_turn(&mut self) -> Result<bool, Failure> {
        self.session.begin_turn(self.current);
        loop {
            let is_busy = self.round()?;
            self.session.advance_watermarks(self.current)?;
            let is_busy = is_busy || self.round()?;
            if self.policy.is_spent() || self.is_sink_full() || self.session.is_full() {
                self.commit()?;
            }
            // A Sink that is still full must wait for its store.
            if !is_busy || self.is_sink_full() || !self.session.has_queued(self.current) {
                return Ok(is_busy);
            }
        }
    }

    /// Takes some steps, and says whether there is more to do right away.
    fn round(&mut self) -> Result<bool, Failure> {
        for _ in 0..STEPS_A_ROUND {
            if self.policy.is_spent() || self.is_sink_full() {
                break;
            }
            let read = self.session.read(self.current)?;
            // The clock may have been set since, and then the record is not from the future.
            if read.is_some_and(|time| time.is_far_ahead_of(self.told_time)) {
                let nth = self.current;
                self.check_clocks_and_losses()?;
                self.switch_to(nth)?;
            }
            let has_stepped = self.session.members[self.current].graph.step(&mut self.latest);
            self.collect_output();
            if self.unwritten_bytes >= MAX_UNWRITTEN_BYTES {
                self.write_output()?;
            }
            if read.is_none() && !has_stepped {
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
        let member = &mut self.session.members[self.current];
        member.pending.add(&self.latest);
        member.jobs.is_wanted |= self.latest.wants_job();
        self.latest.take_discarded().for_each(|rejection| self.tally.add(rejection));
        self.unwritten_bytes += self.unwritten.append(&mut self.latest);
    }

    fn write_output(&mut self) -> Result<(), Failure> {
        self.collect_output();
        self.session.write(self.current, &self.unwritten)?;
        self.unwritten.clear();
        self.unwritten_bytes = 0;
        Ok(())
    }

    fn has_uncommitted(&self) -> bool {
        !self.unwritten.is_empty() || !self.latest.is_empty() || self.session.has_uncommitted()
    }

    /// As a rule no transaction is open yet, so a slow store holds up nobody else.
    fn deliver(&mut self) {
        let Some(writer) = &mut self.sink_writer else { return };
        let member = &mut self.session.members[0];
        let resource = &member.resource;
        let clock = || {
            self.task.probe.beat(STUCK_AFTER);
            self.clock.now()
        };
        member.graph.with_sink(&mut self.latest, |sink, output| {
            for cause in writer.deliver(sink, &clock, output) {
                resource.metrics.store_failures.inc();
                tracing::warn!("{}: can't write to the store: {cause}; trying again", resource.stage.id);
            }
            if let Some((reason, cause)) = sink.take_rejections().first() {
                tracing::warn!("{}: {reason}: {}", resource.stage.id, cause.replace(char::is_control, " "));
            }
        });
    }

    fn commit(&mut self) -> Result<(), Failure> {
        self.deliver();
        let began = self.clock.instant();
        self.write_output()?;
        let open_for = self.session.commit()?;
        self.policy.committed(open_for, self.clock.instant());
        let is_alone = self.session.members.len() == 1;
        for member in &mut self.session.members {
            let condition = member.condition();
            self.task.probe.set_ready(condition.is_running());
            member.resource.set_condition(self.task.number, condition);
            if is_alone || member.pending != PendingMetrics::default() {
                member
                    .resource
                    .metrics
                    .committed(std::mem::take(&mut member.pending), self.clock.since(began));
            }
        }
        self.observe();
        Ok(())
    }

    fn observe(&mut self) {
        if self.clock.instant() < self.next_observation {
            return;
        }
        let now = self.clock.now();
        let undelivered = self.sink().map_or(0, |(_, sink)| sink.waiting() as i64);
        let count = self.session.members.len();
        for nth in 0..count {
            let lag = self.session.lag(nth, now);
            let member = &mut self.session.members[nth];
            let lag = Lag { records: lag.records + undelivered, ..lag };
            member.resource.metrics.observe(self.task.number, &mut member.graph, lag, now);
        }
        self.next_observation = self.clock.instant() + GAUGE_INTERVAL_A_MEMBER * (count as u32 - 1);
    }
}
