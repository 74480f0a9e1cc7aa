//! The rules of edits: which stored state and offsets a task may carry on from.
//!
//! An edit, such as one of `groupBy` to or from `All`, can replace a task for each partition by a single task, or
//! the reverse. The new tasks then read on from the old ones' offsets. The old tasks' keys can't be moved, so those
//! tasks are *retired*: their alerts are resolved and their state is deleted, before the new task starts.
//! What a Sink's tasks have yet to deliver goes to the new task.

use swale_crds::{Identity, Stage};
use swale_events::Timestamp;
use swale_log::GroupOffset;
use swale_stages::{Handover, Output, Sink, Task};

use super::checkpoint::{Checkpoint, StateRecord};
use super::position::Position;
use super::{MARKER_TIMEOUT, Restorer};
use crate::error::{Error, Failure};

pub(super) struct Takeover {
    pub(super) restored: Task,
    pub(super) position: Position,
    /// Whether the group has committed more than the state topic has.
    pub(super) has_lost_state: bool,
    pub(super) cleanups: Vec<Cleanup>,
    /// What the tasks that it has retired had yet to deliver, and their receive times.
    handovers: Vec<Handover>,
    receive_times: Vec<Timestamp>,
}

/// What must be written to one partition number before a restored task's own records.
pub(super) struct Cleanup {
    pub(super) partition: i32,
    pub(super) output: Output,
    pub(super) state: Vec<StateRecord>,
}

impl Cleanup {
    pub(super) fn of_state(partition: i32, state: Vec<StateRecord>) -> Self {
        Self { partition, output: Output::default(), state }
    }
}

impl Takeover {
    /// Call it with checkpoints that have been claimed: the task's `own` and, for a single task whose stage carries on through
    /// edits, those of the `others`. `committed` has the group's offset on each input partition.
    pub(super) fn run(
        restorer: &Restorer<'_>,
        own: Checkpoint,
        others: Vec<Checkpoint>,
        committed: &[GroupOffset],
    ) -> Result<Self, Failure> {
        let Restorer { task, stage, .. } = *restorer;
        let partitions = task.input_partitions(stage);
        let mut takeover = Self {
            restored: Task::new(stage, partitions.len()),
            position: Position::new(stage),
            has_lost_state: false,
            cleanups: Vec::new(),
            handovers: Vec::new(),
            receive_times: Vec::new(),
        };
        let mut own = match own.position.clone() {
            Some(position) if position.belongs_to(stage) => {
                takeover.restored = own.task(stage, partitions.len())?;
                takeover.position = position;
                Some(own)
            }
            Some(Position { start_time: Some(start), .. })
                if Some(start) > stage.start_time && restorer.is_shared() =>
            {
                return Err(Error::Superseded { topic: stage.state_topic.clone(), start }.into());
            }
            _ => {
                takeover.cleanups.push(Cleanup::of_state(task.number, own.delete()));
                None
            }
        };
        let is_regrouped = takeover.position.spans_partitions() != (stage.single_task && task.partitions > 1);
        if stage.single_task {
            takeover.position.take_back_offsets();
        }
        for other in others {
            if let Some(position) = &other.position {
                takeover.position.adopt_offsets(position, other.partition);
                takeover.retire(stage, other)?;
            }
        }
        // Only now, since the group has the offsets of the tasks that ran last, which may be those others.
        takeover.has_lost_state = own.is_some()
            && partitions.iter().zip(committed).any(|((topic, partition), group)| {
                takeover.position.offset(topic, *partition).is_some_and(|stored| group.offset > Some(stored))
            });
        if stage.identity == Identity::Name {
            own = takeover.take_over(restorer, own, task.number == 0 && is_regrouped)?;
        }
        if let Some(sink) = takeover.restored.as_sink() {
            takeover.handovers.drain(..).for_each(|handover| sink.take_over(handover));
        }
        takeover.cleanups.extend(own.map(|own| Cleanup::of_state(task.number, own.repair())));
        Ok(takeover)
    }

    /// Starts afresh if an edit has replaced the task. Gives its `own` checkpoint back if that still holds.
    fn take_over(
        &mut self,
        restorer: &Restorer<'_>,
        own: Option<Checkpoint>,
        is_regrouped: bool,
    ) -> Result<Option<Checkpoint>, Failure> {
        let Restorer { task, stage, .. } = *restorer;
        let mut time_of_single = None;
        if task.number == 0 && !stage.single_task {
            self.position.hand_over_offsets();
        } else if task.number > 0 && (own.is_none() || self.has_lost_state) {
            let mut single = Checkpoint::new(0);
            restorer.wait_for_markers(&stage.state_topic, 0, MARKER_TIMEOUT)?;
            single.read_on(restorer)?;
            if single.position.as_ref().is_some_and(|other| self.position.adopt_offsets(other, task.number)) {
                time_of_single = Some(single.task(stage, 1)?.receive_time());
            }
        }
        match own {
            Some(own) if is_regrouped || time_of_single.is_some() => self.retire(stage, own)?,
            Some(own) => return Ok(Some(own)),
            None => {}
        }
        (self.has_lost_state, self.position.written) = (false, None);
        let partitions = task.input_partitions(stage).len();
        self.restored = Task::new(stage, partitions);
        // Receive time carries on, so that what is old is still known to be old.
        let time = time_of_single.or(self.receive_times.iter().copied().min()).unwrap_or(Timestamp::MIN);
        (0..partitions).for_each(|partition| self.restored.advance_watermark(partition, time));
        self.restored.step(&mut Output::default());
        Ok(None)
    }

    fn retire(&mut self, stage: &Stage, checkpoint: Checkpoint) -> Result<(), Error> {
        let (mut task, mut output) = (checkpoint.task(stage, 1)?, Output::default());
        self.receive_times.push(task.receive_time());
        self.handovers.extend(task.as_sink().map(Sink::hand_over));
        task.retire(&mut output);
        tracing::info!(task = checkpoint.partition, "an edit has replaced the task; deleting its state");
        self.cleanups.push(Cleanup { partition: checkpoint.partition, output, state: checkpoint.delete() });
        Ok(())
    }
}
