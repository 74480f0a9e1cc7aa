//! Which resources a task is to run, and when it next tries those that it couldn't open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use swale_stages::ClockGuard;

use super::resource::Resource;

/// How long a pool gets to give a resource up, before the resource's new task fences it.
const TIME_TO_RELEASE: Duration = Duration::from_secs(8);

/// Each comes after those that it reads. The replica replaces the whole list when it changes.
pub(crate) type Resources = Arc<[Arc<Resource>]>;

/// It outlives the task's sessions.
pub(crate) struct Roster {
    assigned: Arc<Mutex<Resources>>,
    /// What was assigned when it last looked.
    pub(crate) resources: Resources,
    /// By revision.
    attempts: HashMap<String, Attempts>,
    /// By consumer group. A clock that is set back makes Kafka refuse the next commit, so these must outlast a failure.
    pub(crate) guards: HashMap<String, ClockGuard>,
}

struct Attempts {
    first: Instant,
    next: Instant,
}

impl Roster {
    pub(crate) fn new(assigned: Arc<Mutex<Resources>>) -> Self {
        Self { assigned, resources: Resources::default(), attempts: HashMap::new(), guards: HashMap::new() }
    }

    pub(crate) fn has_changed(&self) -> bool {
        !Arc::ptr_eq(&self.assigned.lock(), &self.resources)
    }

    /// Takes the replica's latest list.
    pub(crate) fn refresh(&mut self, task: i32) {
        let before = std::mem::replace(&mut self.resources, self.assigned.lock().clone());
        for gone in before.iter().filter(|resource| self.index_of(resource).is_none()).collect::<Vec<_>>() {
            self.attempts.remove(&gone.revision);
            self.guards.remove(&gone.stage.group);
            gone.drop_task(task);
        }
    }

    pub(crate) fn index_of(&self, resource: &Arc<Resource>) -> Option<usize> {
        self.resources.iter().position(|listed| Arc::ptr_eq(listed, resource))
    }

    /// When the task may next try to open the resource.
    pub(crate) fn next_attempt(&self, resource: &Resource) -> Instant {
        self.attempts.get(&resource.revision).map_or_else(Instant::now, |attempts| attempts.next)
    }

    pub(crate) fn may_fence_pools(&self, resource: &Resource) -> bool {
        self.attempts
            .get(&resource.revision)
            .is_some_and(|attempts| attempts.first.elapsed() > TIME_TO_RELEASE)
    }

    pub(crate) fn retry_after(&mut self, resource: &Resource, pause: Duration) {
        let now = Instant::now();
        self.attempts.entry(resource.revision.clone()).or_insert(Attempts { first: now, next: now }).next =
            now + pause;
    }
}
