//! A whole site in one process, on a log in a data folder: the gateway, the stages, the Sinks and the console.

mod plans;
mod supervisor;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use swale_console::Console;
use swale_crds::{SiteFacts, SitePlan};
use swale_events::Timestamp;
use swale_log::disk::{DiskError, DiskLog, Retention, Writer};
use swale_runtime::SinkOptions;
use swale_runtime::disk::{DiskRuntime, last_plan};
use swale_service::Service;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::block_in_place;

pub use self::plans::PlanSource;
use self::plans::{Plans, log_deletions};
use self::supervisor::Supervisor;
use crate::simulator::{Greenhouse, past};
use crate::{Invalid, site_alerts};

/// How long the Sinks get to finish their batches, once the site is told to stop. The rest waits in the log.
const TIME_FOR_SINKS: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    /// And there is no earlier plan to run.
    #[error(transparent)]
    Plan(Invalid),
    #[error("{}: {cause}", folder.display())]
    Folder { folder: PathBuf, cause: swale_runtime::Error },
    #[error(transparent)]
    Log(#[from] swale_log::LogError),
    #[error("can't listen for SIGHUP: {0}")]
    Signal(#[from] std::io::Error),
}

/// A site that has recovered, and whose stages are running.
pub struct Site {
    folder: PathBuf,
    log: DiskLog,
    supervisor: Supervisor,
}

impl Site {
    /// Call it inside a tokio runtime. It blocks.
    pub fn open(
        folder: PathBuf,
        retention: Retention,
        source: PlanSource,
        sink_options: SinkOptions,
        service: &Service,
    ) -> Result<Self, SiteError> {
        let mut plans = Plans::new(source);
        // A trial has nothing to reload, and must end with its terminal.
        let hangups = if plans.is_trial() { None } else { Some(signal(SignalKind::hangup())?) };
        // What is wrong with a folder shows when it is opened.
        let last_plan = last_plan(&folder).unwrap_or_default();
        let loaded = plans.load(&last_plan);
        // An unattended machine must start, even if somebody has left a bad edit behind.
        if matches!(swale_log::disk::Store::snapshot(&folder), Err(DiskError::Absent))
            && let Err(invalid) = loaded
        {
            return Err(SiteError::Plan(invalid));
        }
        let (plan, problem) = loaded.map_or_else(|invalid| (None, Some(invalid)), |plan| (plan, None));
        let start = || {
            let writer = Writer::open(&folder, retention)?;
            Ok((writer.log().clone(), DiskRuntime::start(writer, plan, sink_options, service)?))
        };
        let (log, runtime) = start().map_err(|cause| SiteError::Folder { folder: folder.clone(), cause })?;
        let supervisor = Supervisor::new(runtime, &folder, &log, plans, problem, hangups, service);
        log_deletions(&last_plan, &supervisor.running.borrow());
        Ok(Self { folder, log, supervisor })
    }

    pub fn log(&self) -> &DiskLog {
        &self.log
    }

    /// The plan that is running, as it changes.
    pub fn plan(&self) -> watch::Receiver<Arc<SitePlan>> {
        self.supervisor.running.subscribe()
    }

    /// Serves until `service` is told to stop, and ends with a checkpoint.
    pub async fn serve(
        self,
        gateway: swale_gateway::Listeners,
        console: Option<(Console, swale_console::Listeners)>,
        simulate: bool,
        service: Service,
    ) -> Result<(), SiteError> {
        let Self { folder, log, mut supervisor } = self;
        let log = Arc::new(log);
        let followed = swale_gateway::Followed::start(&*log)?;
        console.iter().try_for_each(|(console, _)| console.listen(log.clone(), &service))?;
        if simulate {
            // A folder that is kept would get another past at each start.
            let past =
                if supervisor.plans.is_trial() { past(&supervisor.running.borrow().stages) } else { 0 };
            Greenhouse::new(Timestamp::now(), past).start(log.clone(), &service.stop)?;
        }
        let console = async {
            if let Some((console, listeners)) = console {
                swale_console::serve(console, listeners, Some(log.clone()), service.stop.clone()).await;
            }
        };
        let (facts, watched_facts) = watch::channel(SiteFacts::default());
        let (served, ..) = tokio::join!(
            swale_gateway::serve(gateway, log.clone(), followed, service.clone()),
            console,
            supervisor.run(facts),
            service.stop.run_until_cancelled(site_alerts::write(&*log, watched_facts)),
        );
        block_in_place(|| supervisor.runtime.finish(TIME_FOR_SINKS))
            .map_err(|cause| SiteError::Folder { folder, cause })?;
        Ok(served?)
    }
}
