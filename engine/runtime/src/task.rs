//! What a task's thread shares with its pool.

use std::time::Duration;

use parking_lot::Mutex;
use swale_crds::{Stage, Topic};
use swale_service::{Probe, Stop};

use crate::environment::Environment;
use crate::error::Failure;
use crate::resource::Resources;

/// A thread that shows no life for this long is stuck. Every wait for a log is shorter, so an outage isn't.
pub(crate) const STUCK_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct TaskContext {
    pub(crate) environment: Environment,
    /// Whether a resource that can't run is left out. Otherwise it ends the process.
    pub(crate) is_pooled: bool,
    /// Of each topic.
    pub(crate) partitions: i32,
    /// Also the partition that it writes to.
    pub(crate) number: i32,
    pub(crate) transactional_id: String,
    pub(crate) stop: Stop,
    pub(crate) probe: Probe,
    /// What it is to run. The pool replaces the whole list when that changes.
    pub(crate) assigned: Mutex<Resources>,
}

impl TaskContext {
    /// For a long wait to call now and then: shows life, and fails once the task is told to stop.
    pub(crate) fn check_cancelled(&self) -> Result<(), Failure> {
        self.probe.beat(STUCK_AFTER);
        if self.stop.is_cancelled() { Err(Failure::Passing("told to stop".into())) } else { Ok(()) }
    }

    /// Ends early only if the task is told to stop.
    pub(crate) fn sleep(&self, time: Duration) {
        self.environment.clock.wait_until(time, time, &mut || self.stop.is_cancelled());
    }

    /// The topics and partitions that the task reads for a stage, in the order that settles ties.
    pub(crate) fn input_partitions<'a>(&self, stage: &'a Stage) -> Vec<(&'a Topic, i32)> {
        let partitions = if stage.single_task { 0..self.partitions } else { self.number..self.number + 1 };
        partitions
            .flat_map(|partition| stage.inputs.iter().map(move |input| (&input.topic, partition)))
            .collect()
    }
}
