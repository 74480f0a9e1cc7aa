//! How a task's thread is told to stop, and how it shows its health.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use swale_service::{Probe, Stop};

use crate::error::Failure;

/// A thread that shows no life for this long is stuck. Every wait for a log is shorter, so an outage isn't.
pub(crate) const STUCK_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct TaskControl {
    /// The label of the task's metrics.
    pub(crate) number: i32,
    pub(crate) stop: Stop,
    pub(crate) probe: Probe,
    /// While a Sink can't write to its store: since when, and the latest cause.
    pub(crate) outage: Arc<Mutex<Option<(Instant, String)>>>,
    /// Why a data folder's Sink can't run at all.
    pub(crate) failure: Arc<Mutex<Option<String>>>,
}

impl TaskControl {
    pub(crate) fn new(number: i32, probe: Probe) -> Self {
        Self { number, stop: Stop::new(), probe, outage: Arc::default(), failure: Arc::default() }
    }

    /// For a long wait to call now and then: shows life, and fails once the task is told to stop.
    pub(crate) fn check_cancelled(&self) -> Result<(), Failure> {
        self.probe.beat(STUCK_AFTER);
        if self.stop.is_cancelled() { Err(Failure::Passing("told to stop".into())) } else { Ok(()) }
    }

    /// Shows why a Sink is not simply running, or that it is.
    pub(crate) fn set_outage(&self, cause: Option<&str>) {
        let mut outage = self.outage.lock();
        let since = outage.as_ref().map_or_else(Instant::now, |(since, _)| *since);
        *outage = cause.map(|cause| (since, cause.into()));
    }

    /// Ends early if the task is told to stop.
    pub(crate) fn sleep(&self, time: Duration) {
        wait_until(time, || self.stop.is_cancelled());
    }
}

pub(crate) fn wait_until(timeout: Duration, done: impl Fn() -> bool) {
    let deadline = Instant::now() + timeout;
    while !done() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(20));
    }
}
