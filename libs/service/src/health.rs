use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
/// The state of a server's parts. It is ready when all of them are, and healthy while none is stuck.
#[derive(Clone, Debug, Default)]
pub struct Health(Arc<Mutex<Vec<Weak<Mutex<Part>>>>>);

/// One part's say in the server's [`Health`], for as long as it or a clone lives.
#[derive(Clone, Debug)]
pub struct Probe(Arc<Mutex<Part>>);

#[derive(Debug)]
struct Part {
    name: String,
    ready: bool,
    decides_readiness: bool,
    next_beat: Option<Instant>,
}

impl Health {
    /// Adds a part, which is not ready yet.
    pub fn probe(&self, name: impl Into<String>) -> Probe {
        self.add(name.into(), true)
    }

    /// Adds a part that can be stuck, but has no say in whether the server is ready.
    pub fn liveness_probe(&self, name: impl Into<String>) -> Probe {
        self.add(name.into(), false)
    }

    fn add(&self, name: String, decides_readiness: bool) -> Probe {
        let part = Arc::new(Mutex::new(Part { name, ready: false, decides_readiness, next_beat: None }));
        let mut parts = self.0.lock();
        parts.retain(|part| part.strong_count() > 0);
        parts.push(Arc::downgrade(&part));
        Probe(part)
    }

    /// The parts that are not ready. With no part at all, the server is still starting.
    pub fn waiting(&self) -> Vec<String> {
        if self.names(|_| true).is_empty() {
            vec!["start-up".into()]
        } else {
            self.names(|part| part.decides_readiness && !part.ready)
        }
    }

    /// The parts that had promised a beat before `now`, and gave none.
    pub fn stuck(&self, now: Instant) -> Vec<String> {
        self.names(|part| part.next_beat.is_some_and(|due| due < now))
    }

    fn names(&self, wanted: impl Fn(&Part) -> bool) -> Vec<String> {
        let name = |part: Arc<Mutex<Part>>| Some(part.lock()).filter(|p| wanted(p)).map(|p| p.name.clone());
        self.0.lock().iter().filter_map(Weak::upgrade).filter_map(name).collect()
    }
}

impl Probe {
    pub fn set_ready(&self, ready: bool) {
        self.0.lock().ready = ready;
    }

    /// Says that the part is alive, and is stuck unless it says so again `within` that time.
    pub fn beat(&self, within: Duration) {
        self.0.lock().next_beat = Some(Instant::now() + within);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_ready_when_all_its_living_parts_are() {
        let health = Health::default();
        assert_eq!(health.waiting(), ["start-up"]);
        let (group, task) = (health.probe("group"), health.probe("task 0"));
        group.set_ready(true);
        assert_eq!(health.waiting(), ["task 0"]);
        drop(task);
        assert!(health.waiting().is_empty());
    }

    #[test]
    fn a_part_that_misses_its_beat_is_stuck() {
        let health = Health::default();
        let task = health.probe("task 0");
        let before = Instant::now();
        task.beat(Duration::from_secs(60));
        assert!(health.stuck(before).is_empty());
        assert_eq!(health.stuck(Instant::now() + Duration::from_secs(61)), ["task 0"]);
    }
}
