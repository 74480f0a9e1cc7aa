//! One version of a resource, as a replica's threads share it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use swale_crds::Stage;

use super::requests::Requested;
use crate::metrics::Metrics;

pub(crate) struct Resource {
    pub(crate) stage: Stage,
    pub(crate) revision: String,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) requested: Arc<Requested>,
    /// By task. A task that has none is still to open the resource.
    conditions: Mutex<BTreeMap<i32, Condition>>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Condition {
    Running,
    /// It needs only time.
    Starting(String),
    /// It needs someone to act.
    Failed(String),
}

impl Resource {
    pub(crate) fn new(stage: Stage, metrics: Arc<Metrics>, requested: Arc<Requested>) -> Arc<Self> {
        Arc::new(Self { revision: stage.revision(), stage, metrics, requested, conditions: Mutex::default() })
    }

    pub(crate) fn condition(&self, task: i32) -> Condition {
        let unopened = || Condition::Starting(format!("task {task} is restoring it"));
        self.conditions.lock().get(&task).cloned().unwrap_or_else(unopened)
    }

    pub(crate) fn set_condition(&self, task: i32, condition: Condition) {
        self.conditions.lock().insert(task, condition);
    }

    pub(crate) fn drop_task(&self, task: i32) {
        self.conditions.lock().remove(&task);
        self.metrics.drop_task(task);
    }
}
