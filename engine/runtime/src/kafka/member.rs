//! One resource's part in a task: its position, and what of it is still to be committed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::{Offset, TopicPartitionList};
use swale_crds::{Identity, Kind, Stage, Topic};
use swale_events::Timestamp;
use swale_log::kafka::Watermark;
use swale_stages::{ClockGuard, Graph, Interest, Record};

use super::claims::{self, Claimer};
use super::context::TaskContext;
use super::feed::Address;
use super::feeds::Feeds;
use super::input_start::{InputStart, StartFinder};
use super::inputs::InputPartition;
use super::outputs::{OutputCheck, Survivors};
use super::position::{self, Position};
use super::resource::Resource;
use super::restore::{Cleanup, Restored, restore};
use super::scanner::look_up_group;
use super::transaction::{Delivered, GroupOffsets, Transactions};
use crate::error::Failure;
use crate::metrics::Lag;

/// Offsets that have moved only past markers and other stages' records are published after so long.
const PUBLISH_MOVES_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Member {
    pub(crate) resource: Arc<Resource>,
    pub(crate) inputs: Vec<InputPartition>,
    pub(crate) outputs: Vec<Route>,
    pub(crate) losses: Vec<String>,
    /// Whether it has read or written anything since its state was saved.
    pub(crate) has_worked: bool,
    task: i32,
    claimed: Vec<i32>,
    group: Arc<ConsumerGroupMetadata>,
    survivors: Survivors,
    has_reported_lost_state: bool,
    /// As last saved, as are the next two.
    position: Position,
    saved_steps: u64,
    saved_watermark: Timestamp,
    /// What its group was last given. None before its first commit.
    published: Option<Published>,
}

/// A member's way to one of its output topics.
pub(crate) struct Route {
    pub(crate) topic: Topic,
    /// Its number among the transaction's routes.
    pub(crate) number: usize,
    /// The feed from which other members read it.
    pub(crate) feed: Option<usize>,
}

struct Published {
    watermark: Timestamp,
    at: Instant,
    /// Whether work has been committed since.
    is_outdated: bool,
}

impl Member {
    /// Claims and restores a resource. None if it must wait for a pool to give the resource up.
    pub(crate) fn open(
        resource: &Arc<Resource>,
        mut claimer: Claimer<'_, '_>,
        mut guard: ClockGuard,
    ) -> Result<Option<(Self, Graph)>, Failure> {
        let (began, Claimer { context: task, stage, scanners, .. }) = (Instant::now(), &claimer);
        let (task, stage, scanners, context) = (*task, *stage, *scanners, task.of(stage));
        // An edit may have made it the single task, in place of one for each partition.
        let claims_all = stage.single_task && stage.identity == Identity::Name;
        let claimed =
            Vec::from_iter(if claims_all { 0..context.partitions } else { task.task..task.task + 1 });
        let mut checkpoints = Vec::new();
        for &partition in &claimed {
            let Some(checkpoint) = claimer.claim(partition)? else { return Ok(None) };
            checkpoints.push(checkpoint);
        }
        let old_claims: Vec<_> = checkpoints.iter().map(|one| claims::others_deleted(task, one)).collect();
        let ((group, committed), own) = (look_up_group(task, context)?, checkpoints.remove(0));
        let Restored { task: mut restored, mut position, has_lost_state, cleanups, .. } =
            restore(context, scanners, (own, checkpoints), &committed)?;
        restored.discard_before(position.discard_before.unwrap_or(Timestamp::MIN));
        if !stage.single_task {
            restored.set_partition(task.task.unsigned_abs(), context.partitions.unsigned_abs());
        }
        let receive_time = restored.receive_time();
        tracing::info!(resource = %stage.id, task = task.task, entries = restored.state_entries(), took = ?began.elapsed(), "restored");
        let mut graph = Graph::of_tasks([(stage, restored)], |_| Interest::Everything);

        let transactions = claimer.transactions;
        for (partition, records) in claimed.iter().zip(old_claims) {
            transactions.write_states(&stage.state_topic, *partition, &records)?;
        }
        if write_cleanups(stage, cleanups, transactions)? {
            write_checkpoint((stage, task.task), &mut graph, &position, transactions)?;
        }
        transactions.commit(Vec::new())?;

        let watermark = committed.iter().filter_map(|group| group.watermark).min().unwrap_or(Timestamp::MIN);
        let check = OutputCheck { context, scanners, receive_time, watermark, has_lost_state };
        let (mut losses, mut inputs) = (Vec::new(), Vec::new());
        let survivors =
            position.written.as_mut().map(|written| check.run(written, &mut losses)).transpose()?;
        for (topic, partition) in context.input_partitions() {
            let finder = StartFinder { stage, scanners, topic: &topic, partition };
            let InputStart { offset, truncation, loss } = finder.start(&position, receive_time)?;
            losses.extend(loss);
            let history = position.history(&topic, partition);
            inputs.push(InputPartition::new((topic, partition), offset, history, truncation));
        }
        // A position without leaps can't tell which of the time since its start was passed over, so all may have been.
        let start = position.start_time.unwrap_or(Timestamp::EARLIEST_PLAUSIBLE);
        let until = receive_time.max(start);
        let all_the_time = || Vec::from_iter((start < until).then_some((start, until)));
        guard.restore(position.clock_leaps.clone().unwrap_or_else(all_the_time), until);
        *graph.clock_guard(0) = guard;

        let mut member = Self {
            resource: resource.clone(),
            inputs,
            outputs: Vec::new(),
            losses,
            has_worked: true,
            task: task.task,
            claimed,
            group: group.into(),
            survivors: survivors.unwrap_or_default(),
            has_reported_lost_state: false,
            position,
            saved_steps: 0,
            saved_watermark: Timestamp::MIN,
            published: None,
        };
        if has_lost_state {
            member.report_lost_state(receive_time);
        }
        Ok(Some((member, graph)))
    }

    pub(crate) fn stage(&self) -> &Stage {
        &self.resource.stage
    }

    fn report_lost_state(&mut self, since: Timestamp) {
        if !std::mem::replace(&mut self.has_reported_lost_state, true) {
            self.losses.push(format!(
                "{}, partition {}: Kafka has lost the records at its end, as after a power cut. The state since \
                 {since} is computed again from the input",
                self.stage().state_topic,
                self.task,
            ));
        }
    }

    /// Hands its `records` to the transaction, and to the members that read them.
    pub(crate) fn write(
        &mut self,
        graph: &Graph,
        records: &[Record<'_>],
        transactions: &mut Transactions<'_>,
        feeds: &mut Feeds,
    ) -> Result<(), Failure> {
        for record in records {
            self.has_worked = true;
            // A Sink's events have no route, since they don't go to Kafka.
            let Some(route) = self.outputs.iter().find(|route| route.topic == *record.topic) else {
                continue;
            };
            if let Some(survivor) = self.survivors.take(record) {
                self.position.written.get_or_insert_default().insert(record.topic.to_string(), survivor);
                self.report_lost_state(self.saved_watermark);
                continue;
            }
            if let Some(feed) = route.feed {
                feeds.leading[feed].feed.push(
                    None,
                    record.received_at.max(Timestamp(1)),
                    record.event.clone(),
                );
            }
            transactions.write_event(route.number, record)?;
        }
        self.survivors.expire(graph.watermark());
        Ok(())
    }

    /// Notes the last event that Kafka has taken on each route.
    pub(crate) fn note_delivered<'a>(&mut self, delivered: impl Fn(usize) -> Option<&'a Delivered>) {
        let written = self.position.written.get_or_insert_default();
        // The next restore looks for survivors after `written`, so a new record must not move it past those still to come.
        if self.survivors.is_empty() {
            let last = |route: &Route| Some((route.topic.to_string(), delivered(route.number)?.last?));
            written.extend(self.outputs.iter().filter_map(last));
        }
    }

    pub(crate) fn has_unsaved_work(&self, graph: &Graph) -> bool {
        self.has_worked || graph.steps() != self.saved_steps || graph.watermark() < self.saved_watermark
    }

    fn has_moved(&self, graph: &Graph) -> bool {
        self.inputs.iter().enumerate().any(|(number, input)| {
            let stored = self.position.offset(&input.topic, input.partition).map(Address::Offset);
            stored != Some(input.resume_at(!graph.has_consumed(number)))
        })
    }

    /// Whether its group should get its offsets and watermark now. After work they wait up to `interval`.
    pub(crate) fn should_publish(&self, context: &TaskContext, graph: &Graph, interval: Duration) -> bool {
        let Some(Published { watermark, at, is_outdated }) = self.published else { return true };
        let (present, since) = (graph.watermark(), at.elapsed());
        present < watermark
            || watermark < context.engine.requests.tick(present) && present > Timestamp::MIN
            || self.resource.requested.first_after(watermark).is_some_and(|time| time <= present)
            || since >= interval && (is_outdated || self.has_unsaved_work(graph))
            || since >= PUBLISH_MOVES_AFTER && self.has_moved(graph)
    }

    /// Whether a commit must save its state. A watermark that has only followed another stage's is saved every few
    /// minutes, since it would follow again. One that comes from the wall clock does, once anything relies on it.
    pub(crate) fn should_save(&self, graph: &Graph, publishes: bool) -> bool {
        let follows_wall_clock = self.stage().inputs.iter().any(|input| input.upstream.is_none());
        let is_relied_on = publishes || self.outputs.iter().any(|route| route.feed.is_some());
        self.has_unsaved_work(graph)
            || follows_wall_clock && is_relied_on && graph.watermark() != self.saved_watermark
            || publishes && (self.has_moved(graph) || graph.watermark().is_far_ahead_of(self.saved_watermark))
    }

    /// Writes its changed state and its position. Its inputs must be settled.
    pub(crate) fn save(
        &mut self,
        graph: &mut Graph,
        transactions: &mut Transactions<'_>,
    ) -> Result<(), Failure> {
        let has_worked = self.has_unsaved_work(graph);
        self.published.iter_mut().for_each(|published| published.is_outdated |= has_worked);
        self.position.clear_inputs();
        for (number, input) in self.inputs.iter_mut().enumerate() {
            let (is_held, topic, partition) =
                (!graph.has_consumed(number), input.topic.clone(), input.partition);
            let offset = input.resume_at(is_held).offset().expect("a commit settles every input first");
            self.position.set_input(topic, partition, offset, input.history(is_held));
        }
        self.position.discard_before = self.position.discard_before.map(|_| graph.task(0).discards_before());
        if self.stage().id.kind == Kind::Ingestion {
            self.position.clock_leaps = Some(graph.clock_guard(0).leaps().to_vec());
        }
        (self.has_worked, self.saved_steps, self.saved_watermark) = (false, graph.steps(), graph.watermark());
        write_checkpoint((self.stage(), self.task), graph, &self.position, transactions)
    }

    /// Its saved offsets, with its present watermark.
    pub(crate) fn publish(&mut self, graph: &Graph) -> Result<GroupOffsets, Failure> {
        let (watermark, mut offsets) = (graph.watermark(), TopicPartitionList::new());
        for InputPartition { topic, partition, .. } in &self.inputs {
            let mut entry = offsets.add_partition(topic, *partition);
            entry.set_offset(Offset::Offset(self.position.offset(topic, *partition).unwrap_or_default()))?;
            entry.set_metadata(Watermark::write(watermark));
        }
        self.published = Some(Published { watermark, at: Instant::now(), is_outdated: false });
        Ok((self.group.clone(), offsets))
    }

    /// Says in the state topic that the task has made its last commit of this member.
    pub(crate) fn release(
        &self,
        context: &TaskContext,
        transactions: &mut Transactions<'_>,
    ) -> Result<(), Failure> {
        let (stage, record) = (self.stage(), [claims::release(context, self.stage())]);
        self.claimed
            .iter()
            .try_for_each(|partition| transactions.write_states(&stage.state_topic, *partition, &record))
    }

    pub(crate) fn lag(&self, feeds: &Feeds) -> Lag {
        let lags = self.inputs.iter().map(|input| input.lag(feeds));
        lags.fold(Lag::default(), |sum, lag| Lag {
            records: sum.records + lag.records,
            time: sum.time.max(lag.time),
        })
    }
}

/// Says whether there was anything to write.
fn write_cleanups(
    stage: &Stage,
    cleanups: Vec<Cleanup>,
    transactions: &mut Transactions<'_>,
) -> Result<bool, Failure> {
    for Cleanup { partition, output, state } in &cleanups {
        output.records().try_for_each(|record| transactions.write_to(*partition, &record))?;
        transactions.write_states(&stage.state_topic, *partition, state)?;
    }
    Ok(cleanups.iter().any(|cleanup| !cleanup.state.is_empty()))
}

fn write_checkpoint(
    (stage, task): (&Stage, i32),
    graph: &mut Graph,
    position: &Position,
    transactions: &mut Transactions<'_>,
) -> Result<(), Failure> {
    let mut saved = Ok(());
    graph.save_tasks(|_, key, value| {
        if saved.is_ok() {
            saved = transactions.write_state(&stage.state_topic, task, key, value);
        }
    });
    saved?;
    // The position goes last, which is how a restore knows that a commit is whole.
    transactions.write_state(&stage.state_topic, task, position::KEY, Some(&position.encode()))
}
