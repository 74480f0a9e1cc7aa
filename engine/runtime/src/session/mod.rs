//! A task's connection to the log, from one fencing to the next. Members come and go without ending it.
//!
//! Each `member` has `inputs`, which read from `feeds`. The log or another member fills those, as `wiring` decides.
//! A member's `jobs` read its topics back, to settle what came late.

mod feed;
mod feeds;
mod inputs;
mod jobs;
mod member;
mod pasts;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use swale_crds::RunState;
use swale_events::Timestamp;
use swale_log::{Delivered, GroupCommit, Producer, Scanner};
use swale_stages::Output;

use self::feeds::Feeds;
use self::jobs::Pace;
use self::member::Member;
use self::wiring::{connect, request_watermarks};
use crate::error::Failure;
use crate::metrics::Lag;
use crate::resource::Resource;
use crate::restore::{self, Restorer};
use crate::roster::Roster;
use crate::task::TaskContext;

/// Publishing offsets takes two round trips for each member, so in a pool each member adds so much to the time between.
const PUBLISH_INTERVAL_A_MEMBER: Duration = Duration::from_millis(100);
/// Members are opened for so long at a time, while the others wait. Those then work for at least [`TIME_TO_WORK`].
const TIME_TO_OPEN: Duration = Duration::from_secs(1);
const TIME_TO_WORK: Duration = Duration::from_millis(250);
const RETRY_FAILED_AFTER: Duration = Duration::from_secs(30);
const RETRY_INTERRUPTED_AFTER: Duration = Duration::from_secs(3);
/// A member that is so many records behind is not live, so a commit can wait.
const BACKLOG_RECORDS: i64 = 20_000;
/// With so many records to read, partitions that share a consumer fetch as for a backlog, until [`BACKLOG_LASTS`] after.
const FETCH_BACKLOG_RECORDS: i64 = 3_000;
const BACKLOG_LASTS: Duration = Duration::from_secs(60);

pub(crate) struct Session<'a> {
    task: &'a TaskContext,
    roster: &'a mut Roster,
    producer: Box<dyn Producer>,
    /// In the order of the roster.
    pub(crate) members: Vec<Member>,
    feeds: Feeds,
    /// When it next tries to open the resources that are not members yet.
    next_update: Option<Instant>,
    /// When it last had a backlog.
    backlog_seen: Option<Instant>,
    pace: Pace,
}

impl<'a> Session<'a> {
    /// It fences first: only then is the state topic sure to hold the last commit of whoever had the task.
    pub(crate) fn open(task: &'a TaskContext, roster: &'a mut Roster) -> Result<Self, Failure> {
        roster.refresh(task);
        let stages = roster.resources.iter().map(|resource| &resource.stage);
        let producer = restore::fence(task, &task.transactional_id, stages, task.number)?;
        let feeds = Feeds::new(&task.environment, false);
        let (members, pace) = (Vec::new(), Pace::default());
        Ok(Self { task, roster, producer, members, feeds, next_update: None, backlog_seen: None, pace })
    }

    fn instant(&self) -> Instant {
        self.task.environment.clock.instant()
    }

    /// Whether the commit loop should end, for an [`update`](Self::update).
    pub(crate) fn needs_update(&self) -> bool {
        self.roster.has_changed(self.task)
            || self.next_update.is_some_and(|time| time <= self.instant())
            || self.has_backlog() != self.feeds.is_backlog
    }

    /// Brings the members nearer to the roster. Call it between two commits. False once the roster is empty.
    pub(crate) fn update(&mut self) -> Result<bool, Failure> {
        self.roster.refresh(self.task);
        let mut has_changed = self.close_members()? || self.has_backlog() != self.feeds.is_backlog;
        let began = self.instant();
        let mut due = self.unopened();
        due.retain(|resource| self.roster.next_attempt(resource) <= Some(began));
        if has_changed || !due.is_empty() {
            let scanner = self.task.environment.log.scanner()?;
            for resource in due {
                if self.instant() < began + TIME_TO_OPEN {
                    has_changed |= self.open_member(&resource, &*scanner)?;
                }
            }
            if has_changed {
                let is_backlog = self.has_backlog();
                self.feeds = connect(self.task, &mut self.members, &*scanner, is_backlog)?;
            }
        }
        let earliest = self.instant() + TIME_TO_WORK;
        let attempts = self.unopened().into_iter().map(|resource| self.roster.next_attempt(&resource));
        self.next_update = attempts.map(|time| time.unwrap_or(earliest).max(earliest)).min();
        Ok(!self.roster.resources.is_empty())
    }

    fn unopened(&self) -> Vec<Arc<Resource>> {
        let is_member = |resource| self.members.iter().any(|member| Arc::ptr_eq(&member.resource, resource));
        self.roster.resources.iter().filter(|resource| !is_member(resource)).cloned().collect()
    }

    /// Gives up the members that have left the roster, and says whether there were any.
    fn close_members(&mut self) -> Result<bool, Failure> {
        let mut groups = Vec::new();
        for mut member in
            self.members.extract_if(.., |member| self.roster.index_of(&member.resource).is_none())
        {
            member.save(&mut *self.producer)?;
            groups.push(member.publish(self.task.environment.clock.instant()));
            member.release(self.task, &mut *self.producer)?;
            tracing::info!(resource = %member.stage().id, task = self.task.number, "gave up the resource");
        }
        let has_closed = !groups.is_empty();
        if has_closed {
            // Their watermarks may rest on those of the members that stay.
            self.save_and_commit(groups)?;
        }
        Ok(has_closed)
    }

    /// Says whether the resource is a member now. In a pool, one that can't run is left out.
    fn open_member(&mut self, resource: &Arc<Resource>, scanner: &dyn Scanner) -> Result<bool, Failure> {
        let (task, stage) = (self.task, &resource.stage);
        let may_fence_pools = self.roster.may_fence_pools(resource, self.instant());
        let guard = self.roster.guards.get(&stage.group).cloned().unwrap_or_default();
        let restorer = Restorer { task, stage, scanner, producer: &mut *self.producer, may_fence_pools };
        let (condition, pause) = match restorer.restore(guard) {
            Ok(Some(restored)) => {
                let place = self.roster.index_of(resource);
                let nth = self.members.partition_point(|other| self.roster.index_of(&other.resource) < place);
                self.members.insert(nth, Member::new(task, resource, restored)?);
                return Ok(true);
            }
            Ok(None) => (RunState::RollingOut.because("another pool has yet to give it up"), TIME_TO_WORK),
            Err(Failure::Fatal(error)) if task.is_pooled => {
                tracing::error!(resource = %stage.id, task = task.number, %error, "can't run the resource");
                (RunState::EngineFailed.because(error), RETRY_FAILED_AFTER)
            }
            Err(cause) => {
                // In case this resource is the cause, the others start without it.
                if self.roster.resources.len() > 1 {
                    self.roster.retry_after(resource, self.instant(), RETRY_INTERRUPTED_AFTER);
                }
                return Err(cause);
            }
        };
        resource.set_condition(task.number, condition);
        self.roster.retry_after(resource, self.instant(), pause);
        Ok(false)
    }

    fn has_backlog(&self) -> bool {
        self.backlog_seen.is_some_and(|seen| self.instant() < seen + BACKLOG_LASTS)
    }

    pub(crate) fn keep_clock_guards(&mut self) {
        for member in &mut self.members {
            self.roster.guards.insert(member.stage().group.clone(), member.graph.clock_guard(0).clone());
        }
    }

    /// The least time from one commit to the next.
    pub(crate) fn commit_interval(&self) -> Duration {
        let properties = self.task.environment.log.properties();
        let is_chain = self.feeds.fetched() < self.feeds.leading.len();
        if is_chain { properties.chain_commit_interval } else { properties.commit_interval }
    }

    /// Gives the `nth` member a record on each input that wants one and has one. Gives their latest receive time.
    pub(crate) fn read(&mut self, nth: usize) -> Result<Option<Timestamp>, Failure> {
        self.members[nth].read(&mut self.feeds)
    }

    pub(crate) fn begin_turn(&mut self, nth: usize) {
        self.members[nth].inputs.iter_mut().for_each(|input| input.begin_turn(&self.feeds));
    }

    /// Whether records that other members have written or read wait in memory for this one.
    pub(crate) fn has_queued(&self, nth: usize) -> bool {
        self.members[nth].inputs.iter().any(|input| input.has_queued(&self.feeds))
    }

    /// Advances the watermark of each input that has been read as far as its writer's watermark covers.
    pub(crate) fn advance_watermarks(&mut self, nth: usize) -> Result<(), Failure> {
        let Member { graph, inputs, pasts, .. } = &mut self.members[nth];
        for (number, input) in inputs.iter_mut().enumerate() {
            if let Some(time) = input.watermark(&mut self.feeds, graph.has_consumed(number))? {
                graph.advance_watermark(number, time);
            }
        }
        pasts.update(inputs, graph);
        Ok(())
    }

    /// Takes the member's receive time back if a clock that was far ahead has been corrected, and says whether it has.
    pub(crate) fn check_clock(&mut self, nth: usize, now: Timestamp, output: &mut Output) -> bool {
        let Member { graph, inputs, .. } = &mut self.members[nth];
        let before = graph.watermark();
        let has_rewound =
            graph.check_clock(now, |input| inputs[input].latest(&self.feeds)?.watermark, output);
        if has_rewound {
            let (task, to) = (self.task.number, graph.watermark());
            tracing::warn!(task, from = %before, %to, "a server's clock was far ahead; receive time goes back");
        }
        has_rewound
    }

    pub(crate) fn lag(&self, nth: usize, now: Timestamp) -> Lag {
        let mut lag = Lag::default();
        for input in &self.members[nth].inputs {
            let records = input.lag(&self.feeds);
            lag.records += records;
            lag.millis = lag.millis.max(if records > 0 { now - input.read_until } else { 0 });
        }
        lag
    }

    /// Whether all that it is reading is a backlog. A member that catches up must not slow the commits of one that is live.
    pub(crate) fn is_behind(&self) -> bool {
        let is_behind = |member: &Member| {
            member.inputs.iter().map(|input| input.lag(&self.feeds)).sum::<i64>() > BACKLOG_RECORDS
        };
        let is_live = |member: &Member| {
            member.has_worked && member.inputs.iter().all(|input| input.watch.is_some()) && !is_behind(member)
        };
        self.members.iter().any(is_behind) && !self.members.iter().any(is_live)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.producer.is_full()
    }

    /// Writes a member's output as part of the next commit.
    pub(crate) fn write(&mut self, nth: usize, output: &Output) -> Result<(), Failure> {
        self.members[nth].write(output, &mut *self.producer, &mut self.feeds)
    }

    /// Call it once each member has had its turn. It may say how soon a watermark that is awaited will come.
    pub(crate) fn end_pass(&mut self) -> Result<Option<Duration>, Failure> {
        let advice = self.task.environment.log.properties().retention_advice;
        let losses = BTreeSet::from_iter(
            self.feeds.check_consumers()?.into_iter().map(|(topic, lost)| (topic, lost.start, lost.end - 1)),
        );
        for (topic, first, last) in losses {
            let readers = self
                .members
                .iter_mut()
                .filter(|member| member.inputs.iter().any(|input| *input.topic == *topic));
            let loss = format!(
                "{topic}: offsets {first} to {last} were deleted or damaged before they were read; {advice}"
            );
            readers.for_each(|member| member.losses.push(loss.clone()));
        }
        let inputs = || self.members.iter().flat_map(|member| &member.inputs);
        self.feeds.trim(inputs().map(|input| (input.feed, input.next)));
        if self.feeds.fetched() > 1
            && inputs().any(|input| input.watch.is_some() && input.lag(&self.feeds) > FETCH_BACKLOG_RECORDS)
        {
            self.backlog_seen = Some(self.instant());
        }
        Ok(request_watermarks(&self.task.environment, &self.members, &self.feeds))
    }

    /// Starts the jobs that members want. Call it right after a commit, so that the log has all that they have read and written.
    pub(crate) fn start_jobs(&mut self) -> Result<(), Failure> {
        for member in self.members.iter_mut().filter(|member| member.jobs.is_wanted) {
            member.jobs.is_wanted = false;
            let Some(order) = member.take_job() else { continue };
            let started =
                member.jobs.start(order, &member.resource.stage.id, &self.task.environment, &self.pace);
            started.map_err(|cause| Failure::Passing(format!("can't start a thread: {cause}")))?;
        }
        Ok(())
    }

    /// Hands the members what their jobs have found. It may say how soon to look again.
    pub(crate) fn tend_jobs(&mut self) -> Option<Duration> {
        let now = self.instant();
        self.members.iter_mut().filter_map(|member| member.jobs.tend(member.graph.task_mut(0), now)).min()
    }

    fn should_publish(&self, member: &Member) -> bool {
        let is_prompt = self.task.stop.is_cancelled() || self.task.environment.log.properties().is_local;
        let others = if is_prompt { 0 } else { self.members.len() - 1 };
        member.should_publish(&self.task.environment, PUBLISH_INTERVAL_A_MEMBER * others as u32)
    }

    /// Whether anything has been read or written, or time has passed, that a commit should record.
    pub(crate) fn has_uncommitted(&self) -> bool {
        self.members.iter().any(|member| member.has_unsaved_work() || self.should_publish(member))
    }

    /// Commits what was written, with the members' state and positions. Says how long the transaction was open.
    pub(crate) fn commit(&mut self) -> Result<Duration, Failure> {
        self.settle()?;
        self.save_and_commit(Vec::new())
    }

    /// Gives the feeds and the inputs the offsets of all that the members have written.
    fn settle(&mut self) -> Result<(), Failure> {
        let delivered = self.producer.flush()?;
        let nothing = Delivered::default();
        let mut of_feeds = BTreeMap::new();
        for member in &mut self.members {
            member.note_delivered(&delivered);
            for route in &member.outputs {
                let Some(feed) = route.feed else { continue };
                let runs = &delivered.get(&route.number).unwrap_or(&nothing).runs;
                if !self.feeds.leading[feed].feed.settle(runs) {
                    let topic = &route.topic;
                    return Err(Failure::Passing(format!(
                        "the log has refused records for {topic}, or has lost its end"
                    )));
                }
                of_feeds.insert(feed, runs);
            }
            for input in &mut member.inputs {
                if let Some(runs) = of_feeds.get(&input.feed) {
                    input.settle(runs);
                }
            }
        }
        Ok(())
    }

    fn save_and_commit(&mut self, mut groups: Vec<GroupCommit>) -> Result<Duration, Failure> {
        let mut is_urgent = false;
        for nth in 0..self.members.len() {
            let (publishes, now) = (self.should_publish(&self.members[nth]), self.instant());
            let member = &mut self.members[nth];
            is_urgent |= member.take_urgency();
            if member.should_save(publishes) {
                member.save(&mut *self.producer)?;
            }
            if publishes {
                groups.push(member.publish(now));
            }
        }
        Ok(self.producer.commit(groups, is_urgent)?)
    }
}
