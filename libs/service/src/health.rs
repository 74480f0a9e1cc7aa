use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The state of a server's parts. It is ready when all of them are, alive while none is stuck, and healthy while all work.
#[derive(Clone, Debug, Default)]
pub struct Health(Arc<Mutex<Vec<Weak<Mutex<Part>>>>>);

/// One part's say in the server's [`Health`], for as long as it or a clone lives.
#[derive(Clone, Debug)]
pub struct Probe(Arc<Mutex<Part>>);

#[derive(Debug, Default)]
struct Part {
    name: String,
    ready: bool,
    decides_readiness: bool,
    last_beat: Option<Instant>,
    next_beat: Option<Instant>,
    /// How long it may go without a beat, and still count as working.
    max_pause: Option<Duration>,
    is_failing: bool,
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
        let part = Arc::new(Mutex::new(Part { name, decides_readiness, ..Part::default() }));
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

    /// The parts that don't do their work, whether or not a restart would help.
    pub fn failing(&self, now: Instant) -> Vec<String> {
        self.names(|part| {
            let pause_ends = part.last_beat.zip(part.max_pause).map(|(beat, pause)| beat + pause);
            part.is_failing || [part.next_beat, pause_ends].into_iter().flatten().any(|due| due < now)
        })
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
        let (mut part, now) = (self.0.lock(), Instant::now());
        part.last_beat = Some(now);
        part.next_beat = Some(now + within);
    }

    /// Makes the server unhealthy after such a pause between beats, well before the part counts as stuck.
    pub fn set_max_pause(&self, pause: Duration) {
        self.0.lock().max_pause = Some(pause);
    }

    /// For a part that can't work, and that a restart wouldn't help.
    pub fn set_failing(&self, is_failing: bool) {
        self.0.lock().is_failing = is_failing;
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
    fn a_part_that_pauses_for_too_long_fails_before_it_is_stuck() {
        let health = Health::default();
        let (stages, before) = (health.probe("the stages"), Instant::now());
        stages.set_max_pause(Duration::from_secs(10));
        stages.beat(Duration::from_secs(3_600));
        assert!(health.failing(before).is_empty());
        let later = Instant::now() + Duration::from_secs(11);
        assert_eq!(health.failing(later), ["the stages"]);
        assert!(health.stuck(later).is_empty());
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
