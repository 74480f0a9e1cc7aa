//! What happens next: the simulated time, and the threads and timers that wait for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use swale_events::Timestamp;

use super::process::ProcessState;

/// When every simulation begins: 2026-06-01, 08:00 UTC.
const START: Timestamp = Timestamp(1_780_300_800_000);

/// Microseconds since the simulation began.
pub(super) type Micros = u64;
pub(super) type Work = Box<dyn FnOnce() + Send>;
/// Drop no [`Work`] while it is locked, since what that holds may use it.
pub(super) type SharedSchedule = Arc<Mutex<Schedule>>;

pub(super) fn micros(duration: Duration) -> Micros {
    // Some wait for ever, and sums must not overflow.
    duration.as_micros().min(1 << 56) as Micros
}

/// An event's time, and a number that tells it from others of that time.
type Turn = (Micros, u64);

pub(super) enum Event {
    Resume(ThreadId),
    Call(Work),
}

/// Threads are numbered as they start.
pub(super) type ThreadId = usize;

pub(super) struct Thread {
    pub(super) process: usize,
    /// None while it runs, is frozen, or has ended.
    turn: Option<Turn>,
    pub(super) is_parked: bool,
    pub(super) is_woken: bool,
    /// Until it first runs.
    pub(super) work: Option<Work>,
}

pub(super) struct Schedule {
    pub(super) now: Micros,
    /// The simulation hands control back to the test at this time.
    pub(super) horizon: Micros,
    /// What the monotonic clocks show at the start.
    pub(super) origin: Instant,
    pub(super) random: Rng,
    pub(super) processes: Vec<ProcessState>,
    pub(super) threads: Vec<Thread>,
    pub(super) running: Option<ThreadId>,
    /// How often the running thread has read a clock since it last waited.
    pub(super) clock_readings: u32,
    pub(super) events: BTreeMap<Turn, Event>,
    events_added: u64,
}

impl Schedule {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            now: 0,
            horizon: 0,
            origin: Instant::now(),
            random: Rng::with_seed(seed),
            processes: Vec::new(),
            threads: Vec::new(),
            running: None,
            clock_readings: 0,
            events: BTreeMap::new(),
            events_added: 0,
        }
    }

    pub(super) fn true_time(&self) -> Timestamp {
        START + (self.now / 1_000) as i64
    }

    /// Up to `usual` as a rule, and now and then a hundred times that. Such delays decide the order of threads.
    pub(super) fn delay(&mut self, usual: Micros) -> Micros {
        let most = if self.random.u8(..64) == 0 { 100 * usual } else { usual };
        self.random.u64(1..=most)
    }

    pub(super) fn add(&mut self, delay: Micros, event: Event) -> Turn {
        self.events_added += 1;
        let turn = (self.now + delay, self.events_added);
        self.events.insert(turn, event);
        turn
    }

    pub(super) fn spawn(&mut self, process: usize, work: Work) -> ThreadId {
        let thread = self.threads.len();
        self.threads.push(Thread {
            process,
            turn: None,
            is_parked: false,
            is_woken: false,
            work: Some(work),
        });
        self.processes[process].threads.push(thread);
        self.resume_soon(thread);
        thread
    }

    /// Replaces the thread's turn, if it has one.
    pub(super) fn resume_after(&mut self, thread: ThreadId, delay: Micros) {
        if let Some(turn) = self.threads[thread].turn {
            self.events.remove(&turn);
        }
        self.threads[thread].turn = Some(self.add(delay, Event::Resume(thread)));
    }

    pub(super) fn resume_soon(&mut self, thread: ThreadId) {
        let delay = self.delay(500);
        self.resume_after(thread, delay);
    }

    pub(super) fn wake(&mut self, thread: ThreadId) {
        self.threads[thread].is_woken = true;
        if std::mem::take(&mut self.threads[thread].is_parked) {
            self.resume_soon(thread);
        }
    }

    /// Whether nothing else is to happen for so long.
    pub(super) fn is_idle_for(&self, delay: Micros) -> bool {
        let next = self.events.first_key_value().map_or(Micros::MAX, |((time, _), _)| *time);
        self.now + delay < next.min(self.horizon)
    }

    /// Moves time on to the next event, or to the horizon.
    pub(super) fn next_event(&mut self) -> Option<Event> {
        while let Some(first) = self.events.first_entry().filter(|first| first.key().0 <= self.horizon) {
            self.now = self.now.max(first.key().0);
            let event = first.remove();
            let Event::Resume(id) = event else { return Some(event) };
            let thread = &mut self.threads[id];
            thread.turn = None;
            thread.is_parked = false;
            match &mut self.processes[thread.process].frozen {
                Some(held) => held.push(id),
                None => return Some(event),
            }
        }
        self.now = self.now.max(self.horizon);
        None
    }

    pub(super) fn end_thread(&mut self, thread: ThreadId) {
        let process = self.threads[thread].process;
        self.processes[process].threads.retain(|other| *other != thread);
    }

    /// Each of the process's threads unwinds at its next turn.
    pub(super) fn kill(&mut self, process: usize) {
        let state = &mut self.processes[process];
        state.is_dead = true;
        state.frozen = None;
        for thread in state.threads.clone() {
            if Some(thread) != self.running {
                self.resume_after(thread, 0);
            }
        }
    }
}
