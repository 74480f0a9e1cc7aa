//! A task's connection to Kafka, from one fencing to the next. Members come and go without ending it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use swale_crds::Stage;
use swale_events::Timestamp;
use swale_stages::{Graph, Record};

use super::claims::Claimer;
use super::context::TaskContext;
use super::feeds::{Feeds, Filler};
use super::member::{Member, Route};
use super::resource::{Condition, Resource};
use super::roster::Roster;
use super::scanner::Scanners;
use super::transaction::{GroupOffsets, Transactions};
use super::wiring::{connect, request_watermarks};
use crate::commit_loop::{BACKLOG_RECORDS, Session};
use crate::error::Failure;
use crate::metrics::{Lag, Metrics};

/// A member alone commits at most so often. Members that feed each other save a commit for each hop, so they can afford more.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
const CHAIN_COMMIT_INTERVAL: Duration = Duration::from_millis(25);
/// Publishing offsets takes two round trips for each member, so in a pool each member adds so much to the time between.
const PUBLISH_INTERVAL_A_MEMBER: Duration = Duration::from_millis(100);
/// Members are opened for so long at a time, while the others wait. Those then work for at least [`TIME_TO_WORK`].
const TIME_TO_OPEN: Duration = Duration::from_secs(1);
const TIME_TO_WORK: Duration = Duration::from_millis(250);
const RETRY_FAILED_AFTER: Duration = Duration::from_secs(30);
const RETRY_INTERRUPTED_AFTER: Duration = Duration::from_secs(3);
/// With so many records to read, partitions that share a consumer fetch as for a backlog, until [`BACKLOG_LASTS`] after.
const FETCH_BACKLOG_RECORDS: i64 = 3_000;
const BACKLOG_LASTS: Duration = Duration::from_secs(60);

pub(crate) struct TaskSession<'a> {
    context: &'a TaskContext,
    roster: &'a mut Roster,
    transactions: Transactions<'a>,
    /// In the order of the roster, as are their graphs.
    members: Vec<Member>,
    feeds: Feeds,
    /// When it next tries to open the resources that are not members yet.
    next_update: Option<Instant>,
    /// When it last had a backlog, and whether its feeds were made for one.
    backlog_seen: Option<Instant>,
    fetches_backlog: bool,
}

impl<'a> TaskSession<'a> {
    /// It fences first: only then is the state topic sure to hold the last commit of whoever had the task.
    pub(crate) fn open(context: &'a TaskContext, roster: &'a mut Roster) -> Result<Self, Failure> {
        roster.refresh(context.task);
        let stages: Vec<_> =
            roster.resources.iter().map(|resource| (&resource.stage, context.task)).collect();
        let scanners = Scanners::new(context)?;
        let transactions = Transactions::fence(context, &context.transactional_id, &stages, &scanners)?;
        scanners.close();
        let (members, feeds) = (Vec::new(), Feeds::new(&context.engine));
        let (next_update, backlog_seen) = (None, None);
        Ok(Self {
            context,
            roster,
            transactions,
            members,
            feeds,
            next_update,
            backlog_seen,
            fetches_backlog: false,
        })
    }

    /// Brings the members, and their `graphs`, nearer to the roster. Call it between two commits. False once the roster is empty.
    pub(crate) fn update(&mut self, graphs: &mut Vec<Graph>) -> Result<bool, Failure> {
        self.roster.refresh(self.context.task);
        let mut has_changed = self.close_members(graphs)? || self.has_backlog() != self.fetches_backlog;
        let is_due =
            |session: &Self, resource: &Resource| session.roster.next_attempt(resource) <= Instant::now();
        if has_changed || self.unopened().iter().any(|resource| is_due(self, resource)) {
            let (began, scanners) = (Instant::now(), Scanners::new(self.context)?);
            for resource in self.unopened() {
                if began.elapsed() < TIME_TO_OPEN && is_due(self, &resource) {
                    has_changed |= self.open_member(&resource, &scanners, graphs)?;
                }
            }
            if has_changed {
                self.fetches_backlog = self.has_backlog();
                self.feeds = connect(self.context, &mut self.members, &scanners, self.fetches_backlog)?;
                let routes = self.members.iter().flat_map(|member| &member.outputs);
                self.transactions.set_routes(routes.map(|route| route.topic.clone()));
            }
            scanners.close();
        }
        let attempts = self.unopened().into_iter().map(|resource| self.roster.next_attempt(&resource));
        self.next_update = attempts.min().map(|time| time.max(Instant::now() + TIME_TO_WORK));
        Ok(!self.roster.resources.is_empty())
    }

    fn unopened(&self) -> Vec<Arc<Resource>> {
        let is_member = |resource| self.members.iter().any(|member| Arc::ptr_eq(&member.resource, resource));
        self.roster.resources.iter().filter(|resource| !is_member(resource)).cloned().collect()
    }

    /// Gives up the members that have left the roster, and says whether there were any.
    fn close_members(&mut self, graphs: &mut Vec<Graph>) -> Result<bool, Failure> {
        let (before, mut offsets) = (self.members.len(), Vec::new());
        for nth in (0..before).rev() {
            if self.roster.index_of(&self.members[nth].resource).is_none() {
                let (mut member, mut graph) = (self.members.remove(nth), graphs.remove(nth));
                member.save(&mut graph, &mut self.transactions)?;
                offsets.push(member.publish(&graph)?);
                member.release(self.context, &mut self.transactions)?;
                tracing::info!(resource = %member.stage().id, task = self.context.task, "gave up the resource");
            }
        }
        if self.members.len() < before {
            // Their watermarks may rest on those of the members that stay.
            self.save_and_commit(graphs, offsets)?;
        }
        Ok(self.members.len() < before)
    }

    /// Says whether the resource is a member now. In a pool, one that can't run is left out.
    fn open_member(
        &mut self,
        resource: &Arc<Resource>,
        scanners: &Scanners<'_>,
        graphs: &mut Vec<Graph>,
    ) -> Result<bool, Failure> {
        let (context, stage, may_fence_pools) =
            (self.context, &resource.stage, self.roster.may_fence_pools(resource));
        let claimer =
            Claimer { context, stage, scanners, transactions: &mut self.transactions, may_fence_pools };
        let guard = self.roster.guards.get(&stage.group).cloned().unwrap_or_default();
        let (condition, pause) = match Member::open(resource, claimer, guard) {
            Ok(Some((member, graph))) => {
                let place = self.roster.index_of(resource);
                let nth = self.members.partition_point(|other| self.roster.index_of(&other.resource) < place);
                self.members.insert(nth, member);
                graphs.insert(nth, graph);
                return Ok(true);
            }
            Ok(None) => (Condition::Starting("another pool has yet to give it up".into()), TIME_TO_WORK),
            Err(Failure::Fatal(error)) if context.engine.is_pool => {
                tracing::error!(resource = %stage.id, task = context.task, %error, "can't run the resource");
                (Condition::Failed(error.to_string()), RETRY_FAILED_AFTER)
            }
            Err(cause) => {
                // In case this resource is the cause, the others start without it.
                if self.roster.resources.len() > 1 {
                    self.roster.retry_after(resource, RETRY_INTERRUPTED_AFTER);
                }
                return Err(cause);
            }
        };
        resource.set_condition(context.task, condition);
        self.roster.retry_after(resource, pause);
        Ok(false)
    }

    fn has_backlog(&self) -> bool {
        self.backlog_seen.is_some_and(|seen| seen.elapsed() < BACKLOG_LASTS)
    }

    pub(crate) fn metrics(&self) -> Vec<Arc<Metrics>> {
        self.members.iter().map(|member| member.resource.metrics.clone()).collect()
    }

    /// That of its first member.
    pub(crate) fn stage(&self) -> Option<&Stage> {
        self.members.first().map(Member::stage)
    }

    pub(crate) fn keep_clock_guards(&mut self, graphs: &mut [Graph]) {
        for (member, graph) in self.members.iter().zip(graphs) {
            self.roster.guards.insert(member.stage().group.clone(), graph.clock_guard(0).clone());
        }
    }

    fn should_publish(&self, member: &Member, graph: &Graph) -> bool {
        let others = if self.context.control.stop.is_cancelled() { 0 } else { self.members.len() - 1 };
        member.should_publish(self.context, graph, PUBLISH_INTERVAL_A_MEMBER * others as u32)
    }

    /// Gives the feeds and the inputs the offsets of all that the members have written.
    fn settle(&mut self) -> Result<(), Failure> {
        let (delivered, mut of_feeds) = (self.transactions.take_delivered()?, BTreeMap::new());
        for member in &mut self.members {
            member.note_delivered(|route| delivered.get(&route));
            for Route { topic, number, feed } in &member.outputs {
                let (Some(feed), offsets) = (*feed, delivered.get(number).map(|one| &one.offsets)) else {
                    continue;
                };
                if !self.feeds.leading[feed].feed.settle(offsets.unwrap_or(&Default::default())) {
                    return Err(Failure::Passing(format!(
                        "Kafka has refused records for {topic}, or has lost its end"
                    )));
                }
                of_feeds.extend(offsets.map(|offsets| (feed, offsets)));
            }
            for input in &mut member.inputs {
                of_feeds.get(&input.feed).inspect(|offsets| input.settle(offsets));
            }
        }
        Ok(())
    }

    fn save_and_commit(
        &mut self,
        graphs: &mut [Graph],
        mut offsets: Vec<GroupOffsets>,
    ) -> Result<Duration, Failure> {
        for (nth, graph) in graphs.iter_mut().enumerate() {
            let (publishes, member) =
                (self.should_publish(&self.members[nth], graph), &mut self.members[nth]);
            if member.should_save(graph, publishes) {
                member.save(graph, &mut self.transactions)?;
            }
            offsets.extend(publishes.then(|| member.publish(graph)).transpose()?);
        }
        self.transactions.commit(offsets)
    }
}

impl Session for TaskSession<'_> {
    const LOGGED_REFUSALS: usize = 1;
    /// Records, watermarks and requests all wake the thread.
    const IDLE_INTERVAL: Duration = Duration::from_millis(500);

    fn commit_interval(&self) -> Duration {
        if self.feeds.fetched() < self.feeds.leading.len() { CHAIN_COMMIT_INTERVAL } else { COMMIT_INTERVAL }
    }

    fn read(&mut self, nth: usize, graph: &mut Graph) -> Result<u64, Failure> {
        let (member, mut count) = (&mut self.members[nth], 0);
        for (number, input) in member.inputs.iter_mut().enumerate() {
            if graph.has_consumed(number)
                && let Some(entry) = input.read(&mut self.feeds)?
            {
                graph.push(number, entry.timestamp, entry.event.clone());
                count += 1;
            }
        }
        member.has_worked |= count > 0;
        Ok(count)
    }

    fn has_queued(&self, nth: usize) -> bool {
        self.members[nth].inputs.iter().any(|input| {
            let feed = &self.feeds.leading[input.feed].feed;
            input.next >= feed.start && feed.first_from(input.next).is_some()
        })
    }

    fn advance_watermarks(&mut self, nth: usize, graph: &mut Graph) -> Result<(), Failure> {
        for (number, input) in self.members[nth].inputs.iter_mut().enumerate() {
            if let Some(time) = input.watermark(&mut self.feeds, graph.has_consumed(number))? {
                graph.advance_watermark(number, time);
            }
        }
        Ok(())
    }

    fn upstream_watermark(&self, nth: usize, input: usize) -> Option<Timestamp> {
        self.members[nth].inputs[input].latest(&self.feeds)?.watermark
    }

    fn lag(&self, nth: usize) -> Lag {
        self.members[nth].lag(&self.feeds)
    }

    /// A member that catches up must not slow the commits of one that is live.
    fn is_behind(&self) -> bool {
        let is_behind = |member: &Member| member.lag(&self.feeds).records > BACKLOG_RECORDS;
        let is_live = |member: &Member| {
            member.has_worked
                && member.inputs.iter().all(|input| input.watched.is_some())
                && !is_behind(member)
        };
        self.members.iter().any(is_behind) && !self.members.iter().any(is_live)
    }

    fn take_losses(&mut self, nth: usize) -> Vec<String> {
        std::mem::take(&mut self.members[nth].losses)
    }

    fn write(&mut self, nth: usize, graph: &Graph, records: Vec<Record<'_>>) -> Result<(), Failure> {
        self.members[nth].write(graph, &records, &mut self.transactions, &mut self.feeds)?;
        for leading in &mut self.feeds.leading {
            if let Filler::Member(writer, watermark, _) = &mut leading.filler
                && *writer == nth
            {
                *watermark = graph.watermark();
            }
        }
        Ok(())
    }

    fn report(&mut self, rejections: &[swale_events::Rejection]) {
        let engine = &self.context.engine;
        rejections
            .iter()
            .for_each(|one| engine.best_effort.send(&engine.kafka, &swale_log::Record::of_rejection(one)));
    }

    fn end_pass(&mut self, graphs: &[Graph]) -> Result<bool, Failure> {
        let inputs = || self.members.iter().flat_map(|member| &member.inputs);
        self.feeds.check_consumers()?;
        self.feeds.trim(inputs().map(|input| (input.feed, input.next)));
        request_watermarks(&self.members, graphs, &self.feeds);
        if self.feeds.fetched() > 1
            && inputs().any(|input| {
                input.watched.is_some() && input.lag(&self.feeds).records > FETCH_BACKLOG_RECORDS
            })
        {
            self.backlog_seen = Some(Instant::now());
        }
        Ok(!self.roster.has_changed()
            && self.next_update.is_none_or(|time| Instant::now() < time)
            && self.has_backlog() == self.fetches_backlog)
    }

    fn has_uncommitted(&self, graphs: &[Graph]) -> bool {
        let mut members = self.members.iter().zip(graphs);
        members.any(|(member, graph)| member.has_unsaved_work(graph) || self.should_publish(member, graph))
    }

    fn commit(&mut self, graphs: &mut [Graph]) -> Result<Duration, Failure> {
        self.settle()?;
        let open_for = self.save_and_commit(graphs, Vec::new())?;
        self.members
            .iter()
            .for_each(|member| member.resource.set_condition(self.context.task, Condition::Running));
        Ok(open_for)
    }

    fn wait(&self, timeout: Duration) -> bool {
        thread::park_timeout(timeout);
        true
    }
}
