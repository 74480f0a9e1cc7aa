//! One resource's part in a task: its graph, its position, and what of it is still to be committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use swale_crds::sink::Destination;
use swale_crds::{Kind, RunState, RunStatus, Stage, Topic};
use swale_events::{Timestamp, Window};
use swale_log::{Caveats, Delivered, GroupCommit, Producer, Settling};
use swale_stages::{Graph, Job, Output, Source};

use super::feed::Address;
use super::feeds::{Feeds, Filler};
use super::inputs::InputPartition;
use super::jobs::{Jobs, Partitions};
use super::pasts::PastWatch;
use crate::environment::Environment;
use crate::error::Failure;
use crate::metrics::PendingMetrics;
use crate::resource::Resource;
use crate::restore::{self, Position, Restored, Survivors};
use crate::task::TaskContext;

/// Offsets that have moved only past markers and other stages' records are published after so long.
const PUBLISH_MOVES_AFTER: Duration = Duration::from_secs(10);
/// The progress of computing results again is published so often.
const PUBLISH_SETTLING_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Member {
    pub(crate) resource: Arc<Resource>,
    /// It has the one stage.
    pub(crate) graph: Graph,
    /// Describes the losses of records that are still to be reported.
    pub(crate) losses: Vec<String>,
    pub(crate) pending: PendingMetrics,
    pub(crate) jobs: Jobs,
    pub(super) inputs: Vec<InputPartition>,
    pub(super) outputs: Vec<Route>,
    pub(super) pasts: PastWatch,
    /// Whether it has read or written anything since its state was saved.
    pub(super) has_worked: bool,
    /// Whether a Sink has delivered anything since the last commit.
    has_delivered: bool,
    partition: i32,
    /// The partitions of its state topic that hold its claim.
    claimed: Vec<i32>,
    survivors: Survivors,
    has_reported_lost_state: bool,
    saved_position: Position,
    saved_steps: u64,
    saved_watermark: Timestamp,
    /// What its group was last given. None before its first commit.
    published: Option<Published>,
}

/// A member's way to one of its output topics.
pub(super) struct Route {
    pub(super) topic: Topic,
    /// Its number among the transaction's routes.
    pub(super) number: usize,
    /// The feed from which other members read it.
    pub(super) feed: Option<usize>,
}

struct Published {
    watermark: Timestamp,
    settling: Option<Settling>,
    at: Instant,
    /// Whether work has been committed since.
    is_outdated: bool,
}

impl Member {
    pub(super) fn new(
        task: &TaskContext,
        resource: &Arc<Resource>,
        restored: Restored,
    ) -> Result<Self, Failure> {
        let Restored { mut graph, position, claimed, starts, survivors, losses, has_lost_state } = restored;
        let now = task.environment.clock.now();
        let inputs: Vec<_> = starts.into_iter().map(|start| InputPartition::new(start, now)).collect();
        graph.task_mut(0).serve_jobs(&resource.stage);
        let mut member = Self {
            resource: resource.clone(),
            pasts: PastWatch::new(&task.environment, &resource.stage, &position, &inputs, &mut graph)?,
            graph,
            losses,
            pending: PendingMetrics::default(),
            jobs: Jobs::new(),
            inputs,
            outputs: Vec::new(),
            has_worked: true,
            has_delivered: false,
            partition: task.number,
            claimed,
            survivors,
            has_reported_lost_state: false,
            saved_position: position,
            saved_steps: 0,
            saved_watermark: Timestamp::MIN,
            published: None,
        };
        if has_lost_state {
            member.report_lost_state(member.graph.task(0).receive_time());
        }
        Ok(member)
    }

    pub(crate) fn stage(&self) -> &Stage {
        &self.resource.stage
    }

    /// How it is doing, given that it can commit.
    pub(crate) fn condition(&mut self) -> RunStatus {
        let outage = self.graph.task_mut(0).as_sink().and_then(|sink| sink.trouble());
        outage.map_or_else(RunStatus::default, |cause| RunState::StoreUnavailable.because(cause))
    }

    fn report_lost_state(&mut self, since: Timestamp) {
        if !std::mem::replace(&mut self.has_reported_lost_state, true) {
            self.losses.push(format!(
                "{}, partition {}: Kafka has lost the records at its end, as after a power cut. The state since \
                 {since} is computed again from the input",
                self.stage().state_topic,
                self.partition,
            ));
        }
    }

    pub(super) fn read(&mut self, feeds: &mut Feeds) -> Result<Option<Timestamp>, Failure> {
        let mut latest = None;
        for (number, input) in self.inputs.iter_mut().enumerate() {
            if self.graph.has_consumed(number)
                && let Some(entry) = input.read(feeds)?
            {
                self.graph.push(number, entry.timestamp, entry.event.clone());
                self.pending.read += 1;
                latest = latest.max(Some(entry.timestamp));
            }
        }
        self.has_worked |= latest.is_some();
        Ok(latest)
    }

    /// Its job, with how far it has got in each partition. Its inputs must be settled.
    pub(super) fn take_job(&mut self) -> Option<(Job, Partitions)> {
        let job = self.graph.task_mut(0).take_job()?;
        let inputs = self.inputs.iter().enumerate().map(|(number, input)| {
            let end = input.resume_at(!self.graph.has_consumed(number)).offset();
            (Source::Input(number), (input.topic.clone(), input.partition, end))
        });
        let output = (Source::Output, (Source::Output.topic(self.stage()).clone(), self.partition, None));
        Some((job, inputs.chain([output]).collect()))
    }

    /// Hands its output to the transaction, and to the members that read it.
    pub(super) fn write(
        &mut self,
        output: &Output,
        producer: &mut dyn Producer,
        feeds: &mut Feeds,
    ) -> Result<(), Failure> {
        for record in output.records() {
            self.has_worked = true;
            // What a Sink has delivered has no route, since it doesn't go to the log.
            let Some(Route { topic, number, feed }) =
                self.outputs.iter().find(|route| route.topic == *record.topic)
            else {
                self.has_delivered = true;
                continue;
            };
            if let Some(survivor) = self.survivors.take(&record) {
                self.saved_position.written.get_or_insert_default().insert(topic.to_string(), survivor);
                self.report_lost_state(self.saved_watermark);
                continue;
            }
            // Kafka has no earlier timestamp.
            let time = record.received_at.max(Timestamp(1));
            if let Some(feed) = *feed {
                feeds.leading[feed].feed.push(None, time, record.event.clone());
            }
            let route = swale_log::Route { number: *number, topic, partition: self.partition };
            producer.write(route, record.key, time, record.event.json())?;
        }
        let watermark = self.graph.watermark();
        self.survivors.expire(watermark);
        for leading in &mut feeds.leading {
            if let Filler::Member { writer, watermark: known, .. } = &mut leading.filler
                && Arc::ptr_eq(writer, &self.resource)
            {
                *known = watermark;
            }
        }
        Ok(())
    }

    /// Notes the last event that the log has taken on each route.
    pub(super) fn note_delivered(&mut self, delivered: &BTreeMap<usize, Delivered>) {
        let written = self.saved_position.written.get_or_insert_default();
        // The next restore looks for survivors after `written`, so a new record must not move it past those still to come.
        if self.survivors.is_empty() {
            let last = |route: &Route| Some((route.topic.to_string(), delivered.get(&route.number)?.last?));
            written.extend(self.outputs.iter().filter_map(last));
        }
    }

    /// Whether somebody would notice if a crash took the coming commit, and what it has delivered were sent again.
    pub(super) fn take_urgency(&mut self) -> bool {
        let destination = self.resource.stage.parameters.sink().map(|sink| &sink.destination);
        std::mem::take(&mut self.has_delivered)
            && destination.is_some_and(|to| to.notifies() && !matches!(to, Destination::Heartbeat { .. }))
    }

    pub(super) fn has_unsaved_work(&self) -> bool {
        self.has_worked
            || self.graph.steps() != self.saved_steps
            || self.graph.watermark() < self.saved_watermark
    }

    fn has_moved(&self) -> bool {
        self.inputs.iter().enumerate().any(|(number, input)| {
            let stored = self.saved_position.offset(&input.topic, input.partition).map(Address::Offset);
            stored != Some(input.resume_at(!self.graph.has_consumed(number)))
        })
    }

    /// Whether its group should get its offsets and watermark now. After work they wait up to `interval`.
    pub(super) fn should_publish(&self, environment: &Environment, interval: Duration) -> bool {
        let Some(Published { watermark, settling, at, is_outdated }) = self.published else { return true };
        let present = self.graph.watermark();
        let since = environment.clock.since(at);
        let last_tick = present - present.0 % environment.log.properties().tick_millis;
        let is_requested =
            || environment.log.requested(&self.stage().group, watermark).is_some_and(|time| time <= present);
        present < watermark
            || watermark < last_tick && present > Timestamp::MIN
            || is_requested()
            || since >= interval && (is_outdated || self.has_unsaved_work())
            || since >= PUBLISH_MOVES_AFTER && self.has_moved()
            || since >= interval.max(PUBLISH_SETTLING_AFTER) && self.settling() != settling
    }

    fn settling(&self) -> Option<Settling> {
        let settling = self.graph.task(0).settling()?;
        // JSON has no NaN, and metadata that can't be read would hide the watermark too.
        let share = if settling.share.is_finite() { settling.share.clamp(0.0, 1.0) } else { 0.0 };
        Some(Settling { since: settling.since, share })
    }

    /// Whether a commit must save its state. A watermark that has only followed another stage's is saved every few
    /// minutes, since it would follow again. One that comes from the wall clock is, once anything relies on it.
    pub(super) fn should_save(&self, publishes: bool) -> bool {
        let watermark = self.graph.watermark();
        let follows_wall_clock = self.stage().inputs.iter().any(|input| input.upstream.is_none());
        let is_relied_on = publishes || self.outputs.iter().any(|route| route.feed.is_some());
        self.has_unsaved_work()
            || follows_wall_clock && is_relied_on && watermark != self.saved_watermark
            || publishes && (self.has_moved() || watermark.is_far_ahead_of(self.saved_watermark))
    }

    /// Writes its changed state and its position. Its inputs must be settled.
    pub(super) fn save(&mut self, producer: &mut dyn Producer) -> Result<(), Failure> {
        let has_worked = self.has_unsaved_work();
        if let Some(published) = &mut self.published {
            published.is_outdated |= has_worked;
        }
        let position = &mut self.saved_position;
        position.clear_inputs();
        for (number, input) in self.inputs.iter_mut().enumerate() {
            input.save(position, !self.graph.has_consumed(number));
        }
        position.discard_before = position.discard_before.map(|_| self.graph.task(0).discards_before());
        if matches!(self.resource.stage.id.kind, Kind::Ingestion | Kind::Schedule) {
            position.clock_leaps = Some(self.graph.clock_guard(0).leaps().to_vec());
        }
        self.has_worked = false;
        self.saved_steps = self.graph.steps();
        self.saved_watermark = self.graph.watermark();
        restore::write_checkpoint(&self.resource.stage, self.partition, &mut self.graph, position, producer)
    }

    /// Its saved offsets, with its present watermark.
    pub(super) fn publish(&mut self, now: Instant) -> GroupCommit {
        let watermark = self.graph.watermark();
        let settling = self.settling();
        let present =
            Window { start: self.stage().season_start(watermark).unwrap_or(watermark), end: watermark };
        let incomplete_before = self.graph.task(0).incomplete_before(present);
        self.published = Some(Published { watermark, settling, at: now, is_outdated: false });
        let offset = |InputPartition { topic, partition, .. }: &InputPartition| {
            (topic.to_string(), *partition, self.saved_position.offset(topic, *partition).unwrap_or_default())
        };
        GroupCommit {
            group: self.stage().group.clone(),
            offsets: self.inputs.iter().map(offset).collect(),
            watermark,
            caveats: Caveats { settling, incomplete_before },
        }
    }

    /// Says in the state topic that the task has made its last commit of this member.
    pub(super) fn release(&self, task: &TaskContext, producer: &mut dyn Producer) -> Result<(), Failure> {
        self.claimed
            .iter()
            .try_for_each(|partition| restore::release(task, self.stage(), *partition, producer))
    }
}
