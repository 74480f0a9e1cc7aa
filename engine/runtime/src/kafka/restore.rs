//! Rebuilds a task from the state topic.
//!
//! An edit, such as one of `groupBy` to or from `All`, can replace a task for each partition by a single task, or
//! the reverse. The new tasks then read on from the old ones' offsets. The old tasks' keys can't be moved, so those
//! tasks are *retired*: their alerts are resolved and their state is deleted, before the new task starts.
//! What a Sink's tasks have yet to deliver goes to the new task.

use swale_crds::Identity;
use swale_events::Timestamp;
use swale_stages::{Handover, Output, Sink, Task};

use super::checkpoint::{Checkpoint, StateRecord};
use super::context::StageContext;
use super::position::Position;
use super::scanner::{GroupOffset, MARKER_TIMEOUT, Scanners};
use crate::error::{Error, Failure};

pub(crate) struct Restored {
    pub(crate) task: Task,
    pub(crate) position: Position,
    /// Whether the group has committed more than the state topic has.
    pub(crate) has_lost_state: bool,
    pub(crate) cleanups: Vec<Cleanup>,
    /// Of the tasks that it has retired.
    handovers: Vec<Handover>,
}

/// What must be written to one partition number before a restored task's own records.
pub(crate) struct Cleanup {
    pub(crate) partition: i32,
    pub(crate) output: Output,
    pub(crate) state: Vec<StateRecord>,
}

/// Call it with checkpoints that have been claimed: the task's `own` and, for a single task whose stage carries on through
/// edits, those of the `other` partitions. `committed` has the group's offset on each input partition.
pub(crate) fn restore(
    context: StageContext<'_>,
    scanners: &Scanners<'_>,
    (own, others): (Checkpoint, Vec<Checkpoint>),
    committed: &[GroupOffset],
) -> Result<Restored, Failure> {
    let stage = context.stage;
    let mut restored = match own.position.clone() {
        Some(position) if stage.identity == Identity::Name || position.start_time == stage.start_time => {
            let has_lost_state =
                context.input_partitions().iter().zip(committed).any(|((topic, partition), group)| {
                    position.offset(topic, *partition).is_some_and(|stored| group.offset > Some(stored))
                });
            Restored {
                task: own.task(context.stage, context.input_partitions().len())?,
                position,
                has_lost_state,
                cleanups: Vec::new(),
                handovers: Vec::new(),
            }
        }
        Some(Position { start_time: Some(start), .. }) if Some(start) > stage.start_time => {
            return Err(Error::Superseded { topic: stage.state_topic.clone(), start }.into());
        }
        _ => {
            let (task, position) = (Task::new(stage, context.input_partitions().len()), Position::new(stage));
            let cleanups =
                vec![Cleanup { partition: context.task, output: Output::default(), state: own.delete() }];
            let mut restored =
                Restored { task, position, has_lost_state: false, cleanups, handovers: Vec::new() };
            if stage.identity == Identity::Name {
                restored.take_over(context, scanners, None, others)?;
            }
            return Ok(restored);
        }
    };
    let own = if stage.identity == Identity::Name {
        restored.take_over(context, scanners, Some(own), others)?
    } else {
        Some(own)
    };
    restored.cleanups.extend(own.map(|own| Cleanup {
        partition: context.task,
        output: Output::default(),
        state: own.repair(),
    }));
    Ok(restored)
}

impl Restored {
    /// Takes over from the tasks that an edit has replaced. Gives the task's `own` checkpoint back if it still holds.
    fn take_over(
        &mut self,
        context: StageContext<'_>,
        scanners: &Scanners<'_>,
        own: Option<Checkpoint>,
        others: Vec<Checkpoint>,
    ) -> Result<Option<Checkpoint>, Failure> {
        let is_single = context.stage.single_task;
        let mut is_replaced = own.is_none()
            || context.task == 0 && self.position.spans_partitions() != (is_single && context.partitions > 1);
        let mut receive_times = Vec::from_iter(own.as_ref().map(|_| self.task.receive_time()));
        if is_single {
            self.position.take_back_offsets();
            for other in others {
                if let Some(position) = &other.position {
                    self.position.adopt_offsets(position, other.partition);
                    receive_times.push(self.retire(context, other)?);
                }
            }
        } else if context.task == 0 {
            self.position.hand_over_offsets();
        } else if own.is_none() || self.has_lost_state {
            let mut single = Checkpoint::new(0);
            scanners.wait_for_markers(&context.stage.state_topic, 0, MARKER_TIMEOUT)?;
            single.read_on(context.stage, &scanners.committed)?;
            if single
                .position
                .as_ref()
                .is_some_and(|position| self.position.adopt_offsets(position, context.task))
            {
                (is_replaced, receive_times) = (true, vec![single.task(context.stage, 1)?.receive_time()]);
            }
        }
        if !is_replaced {
            self.take_handovers();
            return Ok(own);
        }
        if let Some(own) = own {
            self.retire(context, own)?;
        }
        (self.has_lost_state, self.position.written) = (false, None);
        self.task = Task::new(context.stage, context.input_partitions().len());
        // Receive time carries on, so that what is old is still known to be old.
        let time = receive_times.into_iter().min().unwrap_or(Timestamp::MIN);
        (0..context.input_partitions().len())
            .for_each(|partition| self.task.advance_watermark(partition, time));
        self.task.step(&mut Output::default());
        self.take_handovers();
        Ok(None)
    }

    fn take_handovers(&mut self) {
        if let Some(sink) = self.task.as_sink() {
            self.handovers.drain(..).for_each(|handover| sink.take_over(handover));
        }
    }

    /// Gives the retired task's receive time.
    fn retire(&mut self, context: StageContext<'_>, checkpoint: Checkpoint) -> Result<Timestamp, Error> {
        let (mut task, mut output) = (checkpoint.task(context.stage, 1)?, Output::default());
        let receive_time = task.receive_time();
        self.handovers.extend(task.as_sink().map(Sink::hand_over));
        task.retire(&mut output);
        tracing::info!(task = checkpoint.partition, "an edit has replaced the task; deleting its state");
        self.cleanups.push(Cleanup { partition: checkpoint.partition, output, state: checkpoint.delete() });
        Ok(receive_time)
    }
}
