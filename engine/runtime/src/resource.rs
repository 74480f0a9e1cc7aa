//! One version of a resource, as a pool's threads share it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use swale_crds::{RunState, RunStatus, Stage};

use crate::metrics::Metrics;

/// Each comes after those that it reads.
pub(crate) type Resources = Arc<[Arc<Resource>]>;

pub(crate) struct Resource {
    pub(crate) stage: Stage,
    pub(crate) metrics: Arc<Metrics>,
    revision: OnceLock<String>,
    /// By task. A task that has none is still to open the resource.
    conditions: Mutex<BTreeMap<i32, RunStatus>>,
}

impl Resource {
    pub(crate) fn new(stage: Stage, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { stage, metrics, revision: OnceLock::new(), conditions: Mutex::default() })
    }

    pub(crate) fn revision(&self) -> &str {
        self.revision.get_or_init(|| self.stage.revision())
    }

    pub(crate) fn condition(&self, task: i32) -> RunStatus {
        let unopened = || RunState::RollingOut.because(format!("task {task} is restoring it"));
        self.conditions.lock().get(&task).cloned().unwrap_or_else(unopened)
    }

    pub(crate) fn set_condition(&self, task: i32, condition: RunStatus) {
        self.conditions.lock().insert(task, condition);
    }

    pub(crate) fn drop_task(&self, task: i32) {
        self.conditions.lock().remove(&task);
        self.metrics.drop_task(task);
    }
}
