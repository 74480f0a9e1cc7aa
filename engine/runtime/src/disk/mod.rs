//! The commit loop on a log in a folder. One thread runs all the stages as one graph, and is the log's writer. Each Sink
//! has a thread of its own, and reads what is committed.
//!
//! Most commits store only the graph's input, and `recovery` computes the rest again. That gives the same records only
//! if the graph is given each thing while it is settled, and nothing else moves it. So while a `backfill` reads the
//! past, and after a step of the `clock`, every commit is a checkpoint.

mod backfill;
mod clock;
mod engine;
mod recovery;
mod restore;
mod session;
mod sink_session;
mod sinks;
mod site;

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use swale_crds::SitePlan;
use swale_log::disk::{DiskLog, Writer};
use swale_service::Service;

use self::engine::{Engine, Shared};
pub use self::recovery::{last_plan, snapshot};
pub use self::sinks::SinkTrouble;
use self::sinks::Sinks;
use crate::control::TaskControl;
use crate::error::Error;
use crate::metrics::Metrics;
use crate::sink_options::SinkOptions;

/// Stages that take no turn for this long make the site unhealthy, since its commands are then late or lapse.
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// A site's stages and Sinks at work.
pub struct DiskRuntime {
    log: DiskLog,
    shared: Arc<Shared>,
    thread: JoinHandle<Result<(), Error>>,
}

impl DiskRuntime {
    /// Returns once the site has recovered, or has found its disk full. Without a `plan` it runs the one that it ran last.
    pub fn start(
        writer: Writer,
        plan: Option<SitePlan>,
        options: SinkOptions,
        service: &Service,
    ) -> Result<Self, Error> {
        let (log, metrics) = (writer.log().clone(), Arc::new(Metrics::new(service)));
        let shared = Arc::new(Shared::new(plan, Sinks::new(&log, options, &metrics)));
        let control = TaskControl::new(0, service.health.probe("the stages"));
        control.probe.set_max_pause(MAX_PAUSE);
        let ((on_start, started), ours) = (mpsc::channel(), shared.clone());
        let work = move || Engine::new(writer, ours, control, metrics).run(&on_start);
        let runtime =
            Self { log, shared, thread: thread::Builder::new().name("the stages".into()).spawn(work)? };
        match started.recv() {
            Ok(()) => Ok(runtime),
            Err(_) => Err(runtime
                .finish(Duration::ZERO)
                .err()
                .unwrap_or_else(|| Error::Panicked("the stages".into()))),
        }
    }

    /// Changes to another plan, between two commits.
    pub fn apply(&self, plan: SitePlan) {
        *self.shared.wanted.lock() = Some(plan);
        self.shared.is_interrupted.store(true, Ordering::SeqCst);
        self.log.wake();
    }

    /// The plan that is running.
    pub fn plan(&self) -> Arc<SitePlan> {
        self.shared.running.lock().clone()
    }

    pub fn sink_troubles(&self) -> Vec<SinkTrouble> {
        self.shared.sinks.lock().troubles()
    }

    pub fn has_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// Gives the Sinks so long to finish their batches, and ends with a checkpoint.
    pub fn finish(self, time_for_sinks: Duration) -> Result<(), Error> {
        let threads = self.shared.sinks.lock().stop_for_good();
        crate::control::wait_until(time_for_sinks, || threads.iter().all(JoinHandle::is_finished));
        self.shared.is_stopping.store(true, Ordering::SeqCst);
        self.log.wake();
        self.thread.join().map_err(|_| Error::Panicked("the stages".into()))?
    }
}
