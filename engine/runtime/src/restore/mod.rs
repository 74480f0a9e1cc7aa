//! Rebuilds a task's part of a stage from the log.
//!
//! It `claims` the stage's state, reads its `checkpoint`, and has a `takeover` apply the rules of edits. It then compares
//! the `position` with what the log still has, of its inputs (`input_start`) and of its `outputs`.

mod checkpoint;
mod claims;
mod history;
mod input_start;
mod outputs;
mod position;
mod takeover;

use std::collections::BTreeMap;
use std::time::Duration;

use swale_crds::{Identity, Stage};
use swale_events::{Timestamp, topics};
use swale_log::{Isolation, Producer, Route, Scanner, reach};
use swale_stages::{ClockGuard, Graph, Interest};

pub(crate) use self::checkpoint::write_checkpoint;
use self::checkpoint::{Checkpoint, write_states};
pub(crate) use self::claims::{fence, release};
pub(crate) use self::history::{RECENT, ReadHistory};
pub(crate) use self::input_start::{InputStart, Truncation};
use self::outputs::OutputCheck;
pub(crate) use self::outputs::Survivors;
pub use self::position::Position;
use self::takeover::{Cleanup, Takeover};
use crate::environment::Backup;
use crate::error::Failure;
use crate::task::TaskContext;

/// Longer than the transaction of a pod that has died stays open.
const MARKER_TIMEOUT: Duration = Duration::from_secs(25);

/// No transaction of the producer may be open.
pub(crate) struct Restorer<'a> {
    pub(crate) task: &'a TaskContext,
    pub(crate) stage: &'a Stage,
    pub(crate) scanner: &'a dyn Scanner,
    pub(crate) producer: &'a mut dyn Producer,
    /// Fencing a pool's task restarts all its members, so it first gets time to give the stage up.
    pub(crate) may_fence_pools: bool,
}

pub(crate) struct Restored {
    pub(crate) graph: Graph,
    pub(crate) position: Position,
    /// The partitions of the state topic that hold the task's claim.
    pub(crate) claimed: Vec<i32>,
    /// For each input partition.
    pub(crate) starts: Vec<InputStart>,
    pub(crate) survivors: Survivors,
    /// Describes the records that the log has lost.
    pub(crate) losses: Vec<String>,
    /// Whether the group has committed more than the state topic has.
    pub(crate) has_lost_state: bool,
}

impl Restorer<'_> {
    /// None if it must wait for a pool to give the stage up. `guard` is what an earlier session knew of the clock.
    pub(crate) fn restore(mut self, mut guard: ClockGuard) -> Result<Option<Restored>, Failure> {
        let Self { task, stage, scanner, .. } = self;
        let began = task.environment.clock.instant();
        let Some(mut checkpoints) = self.checkpoints()? else { return Ok(None) };
        let claimed =
            checkpoints.iter().filter(|_| self.is_shared()).map(|checkpoint| checkpoint.partition).collect();
        let mut cleanups: Vec<_> =
            checkpoints.iter().map(|checkpoint| claims::others_deleted(task, checkpoint)).collect();
        let partitions = task.input_partitions(stage);
        let committed = scanner.group_offsets(
            &stage.group,
            &Vec::from_iter(partitions.iter().map(|(topic, number)| (topic.as_str(), *number))),
        )?;
        let own = checkpoints.remove(0);
        let Takeover { restored, mut position, has_lost_state, cleanups: of_edits, .. } =
            Takeover::run(&self, own, checkpoints, &committed)?;

        let receive_time = restored.receive_time();
        let mut graph = Graph::of_tasks([(stage, restored)], |_| Interest::Everything);
        let restored = graph.task_mut(0);
        restored.discard_before(position.discard_before.unwrap_or(Timestamp::MIN));
        if !stage.single_task {
            restored.set_partition(task.number.unsigned_abs(), task.partitions.unsigned_abs());
        }
        let took = task.environment.clock.since(began);
        tracing::info!(resource = %stage.id, task = task.number, entries = restored.state_entries(), ?took, "restored");
        let has_changed_state = of_edits.iter().any(|cleanup| !cleanup.state.is_empty());
        cleanups.extend(of_edits);
        self.write_cleanups(cleanups)?;
        if has_changed_state {
            write_checkpoint(stage, task.number, &mut graph, &position, self.producer)?;
        }
        self.producer.commit(Vec::new(), false)?;

        // A local log has a Sink's offsets even without its position, as for one that was suspended from the start.
        if !self.is_shared() && stage.outlet().is_some() {
            for ((topic, partition), group) in partitions.iter().zip(&committed) {
                if let Some(offset) = group.offset.filter(|_| position.offset(topic, *partition).is_none()) {
                    position.set_offset(topic, *partition, offset);
                }
            }
        }
        self.apply_downtime(&mut graph, &mut position);
        let watermark = committed.iter().filter_map(|group| group.watermark).min().unwrap_or(Timestamp::MIN);
        let mut losses = Vec::new();
        // A task that seems new may have lost its first commits.
        if receive_time == Timestamp::MIN {
            position.written.get_or_insert_default();
        }
        let since = receive_time.max(position.discard_before.unwrap_or(Timestamp::MIN));
        let check = OutputCheck { restorer: &self, receive_time: since, watermark, has_lost_state };
        let survivors = match &mut position.written {
            Some(written) if self.is_shared() => check.run(written, &mut losses)?,
            _ => Survivors::default(),
        };
        let start = |(topic, partition)| {
            InputStart::find(&self, topic, partition, &position, receive_time, &mut losses)
        };
        let starts: Vec<_> = partitions.into_iter().map(start).collect::<Result<_, _>>()?;
        self.find_gap(&mut position, &starts)?;
        graph.task_mut(0).set_gap(position.gap(stage));
        if stage.identity == Identity::Name && stage.history_from.is_some() {
            graph.task_mut(0).set_whole_from(self.incomplete_before()?.unwrap_or(Timestamp::MIN));
        }

        // A position without leaps can't tell which of the time since its start was passed over, so all may have been.
        let start = position.start_time.unwrap_or(Timestamp::EARLIEST_PLAUSIBLE);
        let until = receive_time.max(start);
        let all_the_time = || Vec::from_iter((start < until).then_some((start, until)));
        guard.restore(position.clock_leaps.clone().unwrap_or_else(all_the_time), until);
        *graph.clock_guard(0) = guard;
        Ok(Some(Restored { graph, position, claimed, starts, survivors, losses, has_lost_state }))
    }

    /// Whether others may write the log too, and a crash may take any part of its end. Only then are there claims, torn commits
    /// and lost tails.
    fn is_shared(&self) -> bool {
        !self.task.environment.log.properties().is_local
    }

    /// Notes what a running total lacks: if it is new, or retention has deleted input that it had yet to read.
    fn find_gap(&self, position: &mut Position, starts: &[InputStart]) -> Result<(), Failure> {
        let has_skipped = |start: &InputStart| {
            position.offset(&start.topic, start.partition).is_none_or(|stored| stored < start.offset)
        };
        if self.stage.is_running_total() && starts.iter().any(has_skipped) {
            position.incomplete_before = position.incomplete_before.max(self.incomplete_before()?);
        }
        Ok(())
    }

    /// The time before which some of the site's readings can no longer reach the stage.
    fn incomplete_before(&self) -> Result<Option<Timestamp>, Failure> {
        let Self { task, stage, scanner, .. } = *self;
        let partitions = if stage.single_task { 0..task.partitions } else { task.number..task.number + 1 };
        let now = task.environment.clock.now();
        let mut reaches = BTreeMap::new();
        for topic in stage.lineage_topics() {
            reaches.insert(topic.clone(), reach(scanner, topic, partitions.clone(), stage.site_start, now)?);
        }
        Ok(stage.incomplete_before(&reaches, now))
    }

    /// The task's own checkpoint, and then those of the tasks that an edit may have replaced by this single one.
    fn checkpoints(&mut self) -> Result<Option<Vec<Checkpoint>>, Failure> {
        let Self { task, stage, .. } = *self;
        let replaces_others = stage.single_task && stage.identity == Identity::Name;
        let partitions = if replaces_others { 0..task.partitions } else { task.number..task.number + 1 };
        partitions.map(|partition| self.claim(partition)).collect()
    }

    fn write_cleanups(&mut self, cleanups: Vec<Cleanup>) -> Result<(), Failure> {
        for Cleanup { partition, output, state } in cleanups {
            for record in output.records() {
                let route = Route { number: 0, topic: record.topic, partition };
                self.producer.write(route, record.key, record.received_at, record.event.json())?;
            }
            write_states(self.producer, self.stage, partition, &state)?;
        }
        Ok(())
    }

    /// The first commit stores what this changes, so each downtime counts once.
    fn apply_downtime(&self, graph: &mut Graph, position: &mut Position) {
        let downtime = &self.task.environment.downtime;
        if let Some(Backup { restored_at, first_valid_command }) = downtime.backup
            && position.restored_at.replace(restored_at) != Some(restored_at)
            && position.has_read()
        {
            graph.forget_live_values(restored_at);
            let commands =
                self.stage.input_topics().into_iter().find(|topic| topic.as_str() == topics::COMMANDS);
            let drives_devices = self
                .stage
                .parameters
                .sink()
                .is_some_and(|sink| sink.destination.notifies() && !sink.devices.is_empty());
            if let Some(commands) = commands.filter(|_| drives_devices) {
                position.advance(commands, self.task.number, first_valid_command);
            }
        }
        if let Some(stop) = downtime.stop.clone().filter(|stop| graph.task(0).receive_time() < stop.end) {
            graph.note_stop(stop);
        }
    }

    /// Waits up to `timeout` for the transactions that are open on the partition to end, and says whether they have.
    fn wait_for_markers(&self, topic: &str, partition: i32, timeout: Duration) -> Result<bool, Failure> {
        let clock = &self.task.environment.clock;
        let began = clock.instant();
        let end = self.scanner.extent(topic, partition, Isolation::Uncommitted)?.end;
        // Markers usually take a few milliseconds.
        let mut pause = Duration::from_millis(5);
        while self.scanner.extent(topic, partition, Isolation::Committed)?.end < end {
            self.task.check_cancelled()?;
            if clock.since(began) > timeout {
                return Ok(false);
            }
            self.task.sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(200));
        }
        Ok(true)
    }
}
