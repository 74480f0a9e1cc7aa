//! Which resources a task is to run, and when it next tries those that it couldn't open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use swale_stages::ClockGuard;

use crate::resource::{Resource, Resources};
use crate::task::TaskContext;

/// How long a pool gets to give a resource up, before the resource's new task fences it.
const TIME_TO_RELEASE: Duration = Duration::from_secs(8);

/// It outlives the task's sessions.
#[derive(Default)]
pub(crate) struct Roster {
    /// What was assigned when the task last looked.
    pub(crate) resources: Resources,
    /// By consumer group.
    attempts: HashMap<String, Attempts>,
    /// By consumer group. A clock that is set back makes Kafka refuse the next commit, so these must outlast a failure.
    pub(crate) guards: HashMap<String, ClockGuard>,
}

struct Attempts {
    first: Instant,
    next: Instant,
}

impl Roster {
    pub(crate) fn has_changed(&self, task: &TaskContext) -> bool {
        !Arc::ptr_eq(&task.assigned.lock(), &self.resources)
    }

    /// Takes the pool's latest list.
    pub(crate) fn refresh(&mut self, task: &TaskContext) {
        let before = std::mem::replace(&mut self.resources, task.assigned.lock().clone());
        for resource in before.iter() {
            if self.index_of(resource).is_none() {
                self.attempts.remove(&resource.stage.group);
                self.guards.remove(&resource.stage.group);
                resource.drop_task(task.number);
            }
        }
    }

    pub(crate) fn index_of(&self, resource: &Arc<Resource>) -> Option<usize> {
        self.resources.iter().position(|listed| Arc::ptr_eq(listed, resource))
    }

    /// When the task may next try to open the resource. None if it has not tried yet.
    pub(crate) fn next_attempt(&self, resource: &Resource) -> Option<Instant> {
        self.attempts.get(&resource.stage.group).map(|attempts| attempts.next)
    }

    pub(crate) fn may_fence_pools(&self, resource: &Resource, now: Instant) -> bool {
        self.attempts
            .get(&resource.stage.group)
            .is_some_and(|attempts| now > attempts.first + TIME_TO_RELEASE)
    }

    pub(crate) fn retry_after(&mut self, resource: &Resource, now: Instant, pause: Duration) {
        let attempts = self.attempts.entry(resource.stage.group.clone());
        attempts.or_insert(Attempts { first: now, next: now }).next = now + pause;
    }
}
