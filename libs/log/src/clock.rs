//! Time and threads, which a simulation replaces.

use std::io;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use swale_events::Timestamp;

/// All the ways in which code that runs on a [`TransactionalLog`](crate::TransactionalLog) tells the time or waits.
///
/// A simulation runs every "thread" on one real thread. So hold no lock during a call that may wait, here or in the log.
pub trait Clock: Send + Sync {
    /// The wall clock, which may step either way.
    fn now(&self) -> Timestamp;

    /// The monotonic clock.
    fn instant(&self) -> Instant;

    /// Waits until `timeout` has passed or the calling thread is woken. A wake that came earlier ends the wait at once.
    fn park(&self, timeout: Duration);

    /// What wakes the calling thread.
    fn waker(&self) -> Waker;

    /// Starts a thread, and gives what wakes it.
    fn spawn(&self, name: String, work: Box<dyn FnOnce() + Send>) -> io::Result<Waker>;

    fn since(&self, earlier: Instant) -> Duration {
        self.instant().saturating_duration_since(earlier)
    }

    /// Looks at `is_done` at each wake and each `interval`, for up to `timeout`. Says whether it became true.
    fn wait_until(&self, timeout: Duration, interval: Duration, is_done: &mut dyn FnMut() -> bool) -> bool {
        let began = self.instant();
        while !is_done() {
            let left = timeout.saturating_sub(self.since(began));
            if left.is_zero() {
                return false;
            }
            self.park(left.min(interval));
        }
        true
    }
}

/// The machine's own time and threads.
pub struct SystemClock;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn park(&self, timeout: Duration) {
        thread::park_timeout(timeout);
    }

    fn waker(&self) -> Waker {
        Arc::new(Unpark(thread::current())).into()
    }

    fn spawn(&self, name: String, work: Box<dyn FnOnce() + Send>) -> io::Result<Waker> {
        let started = thread::Builder::new().name(name).spawn(work)?;
        Ok(Arc::new(Unpark(started.thread().clone())).into())
    }
}
