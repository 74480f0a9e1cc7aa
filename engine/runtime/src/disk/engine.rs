//! The stages' thread: one session after another, each from a restore until an edit, a failure or the stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use swale_crds::SitePlan;
use swale_events::Timestamp;
use swale_log::disk::{StateChanges, Writer};

use super::clock::ClockWatch;
use super::recovery::recover;
use super::restore::forget_the_present;
use super::session::DiskSession;
use super::sinks::Sinks;
use crate::commit_loop::CommitLoop;
use crate::control::{STUCK_AFTER, TaskControl, wait_until};
use crate::error::{Error, Failure};
use crate::metrics::Metrics;

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// What other threads see of the engine.
pub(super) struct Shared {
    pub(super) wanted: Mutex<Option<SitePlan>>,
    pub(super) running: Mutex<Arc<SitePlan>>,
    /// Whether the session is to end, for another plan.
    pub(super) is_interrupted: AtomicBool,
    pub(super) is_stopping: AtomicBool,
    pub(super) sinks: Mutex<Sinks>,
}

impl Shared {
    pub(super) fn new(wanted: Option<SitePlan>, sinks: Sinks) -> Self {
        Self {
            wanted: wanted.into(),
            running: Mutex::default(),
            is_interrupted: false.into(),
            is_stopping: false.into(),
            sinks: sinks.into(),
        }
    }

    pub(super) fn is_session_over(&self) -> bool {
        self.is_interrupted.load(Ordering::SeqCst) || self.is_stopping.load(Ordering::SeqCst)
    }
}

pub(super) struct Engine {
    writer: Writer,
    shared: Arc<Shared>,
    control: TaskControl,
    metrics: Arc<Metrics>,
    /// None until the first recovery has shown what time it was.
    clock: Option<ClockWatch>,
}

impl Engine {
    pub(super) fn new(
        writer: Writer,
        shared: Arc<Shared>,
        control: TaskControl,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { writer, shared, control, metrics, clock: None }
    }

    pub(super) fn run(mut self, on_start: &mpsc::Sender<()>) -> Result<(), Error> {
        let shared = self.shared.clone();
        let is_stopping = || shared.is_stopping.load(Ordering::SeqCst);
        loop {
            match self.session(on_start) {
                Ok(()) if is_stopping() => return Ok(self.writer.close()?),
                Ok(()) => {}
                Err(Failure::Fatal(error)) => {
                    self.writer.fail(&error.to_string());
                    return Err(error);
                }
                Err(failure) => {
                    if self.writer.log().failure().is_none() {
                        tracing::error!("{failure}; readings are refused until it can");
                    }
                    self.writer.fail(&failure.to_string());
                    self.writer.mark_start();
                    self.metrics.restarts.inc();
                    // A 503 that names the cause tells a device more than a refused connection does.
                    self.control.probe.set_ready(true);
                    self.control.probe.beat(STUCK_AFTER);
                    let _ = on_start.send(());
                    wait_until(RETRY_AFTER, is_stopping);
                    if is_stopping() {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn session(&mut self, on_start: &mpsc::Sender<()>) -> Result<(), Failure> {
        let (writer, shared) = (&mut self.writer, &*self.shared);
        let had_failed = writer.log().failure().is_some();
        // The journal belongs to the plan that wrote it, so that plan finishes it before any edit.
        let (mut site, recovered) = recover(writer)?;
        let clock = self.clock.get_or_insert_with(|| ClockWatch::start(&site, writer));
        clock.resume(&mut site);
        *shared.running.lock() = Arc::new(site.plan.clone());
        // Before any write, since the gateway starts even if that fails.
        if writer.is_backup() {
            writer.void_commands();
        }
        if let Some(mut graph) = recovered {
            site.checkpoint(&mut graph, writer, &[], StateChanges::default())?;
        }
        if writer.is_backup() {
            forget_the_present(&site, writer)?;
        }
        writer.mark_start();

        shared.is_interrupted.store(false, Ordering::SeqCst);
        let plan = shared.wanted.lock().clone().unwrap_or_else(|| site.plan.clone());
        let cleared = site.adopt(plan, writer)?;
        let mut graph = site.restore(writer, &cleared)?;
        graph.note_stop(Timestamp::now());
        let mut session = DiskSession::open(writer, &mut site, &mut graph, cleared, clock, shared)?;
        if had_failed {
            tracing::warn!("the disk can be used again");
        }
        let _ = on_start.send(());
        CommitLoop::new(&mut [graph], [self.metrics.clone()], &mut session, &self.control, None).run()
    }
}
