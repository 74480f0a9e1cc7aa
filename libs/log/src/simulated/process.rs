//! A simulated process: its threads, its clocks, and what can befall it.

use std::io;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use swale_events::Timestamp;

use super::schedule::{Micros, Schedule, SharedSchedule, ThreadId, micros};
use super::simulation::{suspend, unwind};
use crate::Clock;

/// A thread that reads the clock so often without a wait would keep a real processor busy for good.
const MAX_CLOCK_READINGS: u32 = 3_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Kill,
    Freeze,
}

#[derive(Default)]
pub(super) struct ProcessState {
    pub(super) threads: Vec<ThreadId>,
    pub(super) is_dead: bool,
    /// While it is frozen: the threads whose turns have come.
    pub(super) frozen: Option<Vec<ThreadId>>,
    /// What befalls it after so many more steps.
    planned: Option<(u32, Mishap)>,
    clock_error_millis: i64,
    drift_per_million: i64,
    /// A thread that unwinds can't wait, so its monotonic clock skips the time instead.
    skipped: Micros,
}

/// It is the [`Clock`] of the code that runs in it.
#[derive(Clone)]
pub struct Process {
    pub(super) schedule: SharedSchedule,
    number: usize,
}

impl Process {
    pub(super) fn new(schedule: SharedSchedule) -> Self {
        let number = schedule.lock().processes.len();
        schedule.lock().processes.push(ProcessState::default());
        Self { schedule, number }
    }

    /// What its threads do while they unwind doesn't reach the log.
    pub fn kill(&self) {
        self.schedule.lock().kill(self.number);
    }

    pub fn is_dead(&self) -> bool {
        self.schedule.lock().processes[self.number].is_dead
    }

    /// Unlike a reading of its own clocks, this takes no time.
    pub fn true_time(&self) -> Timestamp {
        self.schedule.lock().true_time()
    }

    pub fn is_frozen(&self) -> bool {
        self.schedule.lock().processes[self.number].frozen.is_some()
    }

    pub fn freeze(&self) {
        let state = &mut self.schedule.lock().processes[self.number];
        if !state.is_dead {
            state.frozen.get_or_insert_default();
        }
    }

    /// Also calls off a mishap that is still to come.
    pub fn thaw(&self) {
        let mut schedule = self.schedule.lock();
        let state = &mut schedule.processes[self.number];
        state.planned = None;
        for thread in state.frozen.take().unwrap_or_default() {
            schedule.resume_soon(thread);
        }
    }

    /// Kills or freezes it after so many more steps. Each [`sleep`](Self::sleep) is a step, and so is each request to
    /// the log, and each answer. Nobody can tell the moments between two steps apart.
    pub fn after_steps(&self, steps: u32, mishap: Mishap) {
        self.schedule.lock().processes[self.number].planned = Some((steps, mishap));
    }

    /// Steps its wall clock to so far ahead of the true time, apart from its drift.
    pub fn set_clock_error(&self, millis: i64) {
        self.schedule.lock().processes[self.number].clock_error_millis = millis;
    }

    /// Has its wall clock gain so many parts in a million, since the simulation began.
    pub fn set_drift(&self, per_million: i64) {
        self.schedule.lock().processes[self.number].drift_per_million = per_million;
    }

    /// Takes so long, as a request does, whether or not the calling thread is woken.
    pub fn sleep(&self, duration: Duration) {
        let delay = micros(duration);
        let Some((mut schedule, thread)) = self.before_wait(delay) else { return };
        let state = &mut schedule.processes[self.number];
        match state.planned.take() {
            Some((0, Mishap::Kill)) => schedule.kill(self.number),
            Some((0, Mishap::Freeze)) => state.frozen = Some(Vec::new()),
            later => {
                state.planned = later.map(|(steps, mishap)| (steps - 1, mishap));
                if schedule.is_idle_for(delay) {
                    schedule.now += delay;
                    return;
                }
            }
        }
        schedule.resume_after(thread, delay);
        self.wait(schedule);
    }

    /// The calling thread, unless that is unwinding and so must not wait.
    fn before_wait(&self, delay: Micros) -> Option<(MutexGuard<'_, Schedule>, ThreadId)> {
        let mut schedule = self.schedule.lock();
        if thread::panicking() || schedule.running.is_none() && schedule.processes[self.number].is_dead {
            schedule.processes[self.number].skipped += delay;
            return None;
        }
        if schedule.processes[self.number].is_dead {
            unwind();
        }
        let thread = schedule.running.expect("only a simulated thread can wait");
        Some((schedule, thread))
    }

    fn wait(&self, schedule: MutexGuard<'_, Schedule>) {
        drop(schedule);
        suspend();
        if self.is_dead() {
            unwind();
        }
    }

    /// Each reading takes a microsecond, so that work takes time.
    fn read_clock(&self) -> MutexGuard<'_, Schedule> {
        let mut schedule = self.schedule.lock();
        schedule.now += 1;
        schedule.clock_readings += u32::from(schedule.running.is_some());
        assert!(schedule.clock_readings != MAX_CLOCK_READINGS, "a thread spins, and never waits");
        schedule
    }

    fn waker_of(&self, thread: ThreadId) -> Waker {
        Arc::new(ThreadWaker { schedule: self.schedule.clone(), thread }).into()
    }
}

impl Clock for Process {
    fn now(&self) -> Timestamp {
        let schedule = self.read_clock();
        let state = &schedule.processes[self.number];
        let elapsed = (schedule.now / 1_000) as i64;
        schedule.true_time() + elapsed * state.drift_per_million / 1_000_000 + state.clock_error_millis
    }

    fn instant(&self) -> Instant {
        let schedule = self.read_clock();
        schedule.origin + Duration::from_micros(schedule.now + schedule.processes[self.number].skipped)
    }

    fn park(&self, timeout: Duration) {
        let Some((mut schedule, thread)) = self.before_wait(micros(timeout)) else { return };
        if std::mem::take(&mut schedule.threads[thread].is_woken) {
            return;
        }
        schedule.threads[thread].is_parked = true;
        let lateness = schedule.delay(500);
        schedule.resume_after(thread, micros(timeout) + lateness);
        self.wait(schedule);
        self.schedule.lock().threads[thread].is_woken = false;
    }

    fn waker(&self) -> Waker {
        let thread = self.schedule.lock().running.expect("only a simulated thread can be woken");
        self.waker_of(thread)
    }

    fn spawn(&self, _name: String, work: Box<dyn FnOnce() + Send>) -> io::Result<Waker> {
        let thread = self.schedule.lock().spawn(self.number, work);
        Ok(self.waker_of(thread))
    }
}

struct ThreadWaker {
    schedule: SharedSchedule,
    thread: ThreadId,
}

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.schedule.lock().wake(self.thread);
    }
}
