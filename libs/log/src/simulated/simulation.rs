//! Runs simulated threads as coroutines, one at a time.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use generator::{Generator, Gn};
use parking_lot::Mutex;
use swale_events::Timestamp;

use super::process::Process;
use super::schedule::{Event, Schedule, SharedSchedule, ThreadId, Work, micros};

const STACK_WORDS: usize = 1 << 17;

/// It gives the cause of its panic, if it ends with one.
type Coroutine = Generator<'static, (), Outcome>;
type Outcome = Option<Box<dyn Any + Send>>;

/// What unwinds the threads of a process that was killed.
struct Killed;

/// Hands control back to the [`Simulation`], until the calling thread's next turn.
pub(super) fn suspend() {
    generator::co_yield_with::<Outcome>(None);
}

pub(super) fn unwind() -> ! {
    panic::resume_unwind(Box::new(Killed))
}

/// Time passes only while the test lets it run. A panic of any simulated thread comes out there.
pub struct Simulation {
    pub(super) schedule: SharedSchedule,
    /// By thread.
    coroutines: Vec<Option<Coroutine>>,
    /// Those that have ended. A new stack costs more than all that a short thread does.
    spare: Vec<Coroutine>,
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        Self {
            schedule: Arc::new(Mutex::new(Schedule::new(seed))),
            coroutines: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// A new one, with a true clock and no thread yet.
    pub fn process(&self) -> Process {
        Process::new(self.schedule.clone())
    }

    /// The true time.
    pub fn now(&self) -> Timestamp {
        self.schedule.lock().true_time()
    }

    pub fn run_for(&mut self, duration: Duration) {
        let mut schedule = self.schedule.lock();
        schedule.horizon = schedule.now + micros(duration);
        drop(schedule);
        loop {
            let next = self.schedule.lock().next_event();
            match next {
                Some(Event::Resume(thread)) => self.resume(thread),
                Some(Event::Call(work)) => work(),
                None => return,
            }
        }
    }

    fn resume(&mut self, thread: ThreadId) {
        let mut schedule = self.schedule.lock();
        let work = schedule.threads[thread].work.take();
        if work.is_some() && schedule.processes[schedule.threads[thread].process].is_dead {
            schedule.end_thread(thread);
            drop(schedule);
            return;
        }
        schedule.running = Some(thread);
        schedule.clock_readings = 0;
        self.coroutines.resize_with(schedule.threads.len(), || None);
        drop(schedule);

        let mut coroutine = match work {
            Some(work) => self.start(work),
            None => self.coroutines[thread].take().expect("only a thread that waits has a turn"),
        };
        let outcome = coroutine.resume().flatten();
        self.schedule.lock().running = None;
        if let Some(cause) = coroutine.get_panic_data().or(outcome).filter(|cause| !cause.is::<Killed>()) {
            panic::resume_unwind(cause);
        }
        if coroutine.is_done() {
            self.schedule.lock().end_thread(thread);
            self.spare.push(coroutine);
        } else {
            self.coroutines[thread] = Some(coroutine);
        }
    }

    fn start(&mut self, work: Work) -> Coroutine {
        let body = move || panic::catch_unwind(AssertUnwindSafe(work)).err();
        if let Some(mut coroutine) = self.spare.pop() {
            coroutine.init_code(body);
            return coroutine;
        }
        let mut coroutine = Gn::new_opt(STACK_WORDS, body);
        // `co_yield_with` takes a generator for a coroutine only if that has local data, which nothing reads.
        coroutine.set_local_data(NonNull::dangling().as_ptr());
        coroutine
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if thread::panicking() {
            // A second panic would abort the tests.
            std::mem::forget(std::mem::take(&mut self.coroutines));
            return;
        }
        let mut schedule = self.schedule.lock();
        (0..schedule.processes.len()).for_each(|process| schedule.kill(process));
        drop(schedule);
        while self.schedule.lock().processes.iter().any(|process| !process.threads.is_empty()) {
            self.run_for(Duration::from_millis(1));
        }
        let timers = std::mem::take(&mut self.schedule.lock().events);
        drop(timers);
    }
}
