//! A whole site in one process, on a log in a data folder: the gateway, the console, and a pool of all resources.

mod clock;
mod format_1;
mod plans;
mod recompute;
mod record;
mod snapshot;
mod supervisor;
#[cfg(test)]
mod tests;
mod totals;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sd_notify::NotifyState;
use swale_console::Console;
use swale_crds::{ResourceSummary, SiteFacts, SitePlan, Stage};
use swale_events::Timestamp;
use swale_log::disk::{DiskError, DiskLog, Retention, Store};
use swale_log::{Clock, Log, SystemClock};
use swale_reporter::Reporters;
use swale_runtime::{Backup, Downtime, Environment, SinkOptions};
use swale_service::{Service, Stop};
use tokio::sync::watch;
use tokio::task::{block_in_place, spawn_blocking};

use self::clock::ClockWatch;
pub use self::plans::PlanSource;
use self::plans::{Plans, log_deletions};
use self::record::SiteRecord;
pub use self::snapshot::{planned_stages, snapshot};
use self::supervisor::{Supervisor, refuse};
use crate::simulator::{Greenhouse, simulated_past};
use crate::{Invalid, site_alerts};

/// How long a stop, or a reading after a step of the clock, waits for stages to read what has come. The rest stays in the log.
const TIME_TO_READ: Duration = Duration::from_secs(2);
/// The most that a trial's folder takes, since it may well be in RAM.
const TRIAL_QUOTA: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    /// And there is no earlier plan to run.
    #[error(transparent)]
    Plan(Invalid),
    #[error("{}: {cause}", folder.display())]
    Folder { folder: PathBuf, cause: DiskError },
    #[error(transparent)]
    Log(#[from] swale_log::LogError),
    #[error(transparent)]
    Runtime(#[from] swale_runtime::Error),
    #[error(transparent)]
    Panic(#[from] tokio::task::JoinError),
    #[error("can't listen for SIGHUP: {0}")]
    Signal(#[from] std::io::Error),
}

/// A site whose folder is open.
pub struct Site {
    supervisor: Supervisor,
    environment: Environment,
    /// The folder of Secrets.
    secrets: PathBuf,
}

fn load(mut store: Store) -> Result<Store, DiskError> {
    if let Some(journal) = store.load()? {
        format_1::migrate(&mut store, &journal)?;
    }
    Ok(store)
}

/// Waits up to `timeout` for the stages, each after those that it reads, to have read all that there is. Says whether they have.
pub fn wait_until_read(log: &DiskLog, stages: &[Stage], timeout: Duration) -> bool {
    let has_read = |stage: &Stage| {
        let progress = log.progress(&stage.group, &ResourceSummary::of(stage).inputs);
        progress.is_ok_and(|progress| progress.lag == Some(0))
    };
    SystemClock.wait_until(timeout, Duration::from_millis(5), &mut || stages.iter().all(has_read))
}

impl Site {
    /// It blocks.
    pub fn open(
        folder: PathBuf,
        retention: Retention,
        source: PlanSource,
        sink_options: SinkOptions,
        service: &Service,
    ) -> Result<Self, SiteError> {
        let mut plans = Plans::new(source);
        let must_reload = Arc::<AtomicBool>::default();
        // A trial has nothing to reload, and must end with its terminal.
        if !plans.is_trial() {
            signal_hook::flag::register(signal_hook::consts::SIGHUP, must_reload.clone())?;
        }
        // What is wrong with a folder shows when it is opened.
        let stored =
            Store::snapshot(&folder).and_then(|store| store.document::<SiteRecord>(record::DOCUMENT));
        let is_new = matches!(stored, Err(DiskError::Absent));
        let last_plan = stored.unwrap_or_default().plan;
        let (plan, bad_edit) = match plans.load(&last_plan) {
            Ok(plan) => (plan, None),
            Err(invalid) if is_new => return Err(SiteError::Plan(invalid)),
            // An unattended machine must start, even if somebody has left a bad edit behind.
            Err(invalid) => (None, Some(refuse(&invalid))),
        };
        // Only the open log can tell whether an edit of a running total may take effect, so the supervisor loads that.
        let edits_a_total = |plan: &SitePlan| plan.edited_totals(&last_plan).next().is_some();
        let must_check_edit = !plans.is_from_operator() && plan.as_ref().is_some_and(edits_a_total);
        must_reload.fetch_or(must_check_edit, Ordering::Relaxed);
        let plan = plan.filter(|_| !must_check_edit);
        let unusable = |cause| SiteError::Folder { folder: folder.clone(), cause };
        let (log, record, clock, downtime) =
            open_folder(&folder, retention, plans.is_trial(), plan).map_err(unusable)?;
        log_deletions(&last_plan, &record.plan);
        let clock = Arc::new(Mutex::new(clock));
        let watch = clock.clone();
        log.before_publishing(move |log| watch.lock().check(log, TIME_TO_READ));

        let secrets = sink_options.secrets.clone();
        // The pool stops after the gateway, so that it can deal with all that was accepted.
        let mut of_pool = service.clone();
        of_pool.stop = Stop::new();
        let environment = Environment {
            log: Arc::new(log.clone()),
            clock: Arc::new(SystemClock),
            stores: sink_options.into_opener(),
            service: of_pool,
            downtime,
        };
        let supervisor = Supervisor {
            folder,
            log,
            service: service.clone(),
            plans,
            running: watch::Sender::new(record.plan.clone().into()),
            record,
            clock,
            facts: watch::Sender::new(SiteFacts::default()),
            must_reload,
            probe: service.health.liveness_probe("the data folder"),
            bad_edit,
            has_new_stages: true,
            is_editing: false,
            reaches: Default::default(),
            checked: Instant::now(),
            statuses: Default::default(),
        };
        supervisor.report();
        Ok(Self { supervisor, environment, secrets })
    }

    pub fn log(&self) -> &DiskLog {
        &self.supervisor.log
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
        let (log, plan) = (Arc::new(self.log().clone()), self.plan());
        let Self { mut supervisor, environment, secrets } = self;
        let (folder, facts) = (supervisor.folder.clone(), supervisor.facts.subscribe());
        let followed = swale_gateway::Followed::start(&*log)?;
        console.iter().try_for_each(|(console, _)| console.listen(log.clone(), &service))?;
        console.iter().for_each(|(console, _)| console.watch_site(facts.clone()));
        let of_reports = swale_reporter::Environment { log: log.clone(), scratch: folder.clone() };
        console.iter().for_each(|(console, _)| console.serve_reports(of_reports.clone()));
        if simulate {
            // A folder that is kept would get another past at each start.
            let past = if supervisor.plans.is_trial() { simulated_past(&plan.borrow().stages) } else { 0 };
            Greenhouse::new(Timestamp::now(), past).start(log.clone(), &service.stop).await?;
        }
        let pool_stop = environment.service.stop.clone();
        let stops_site = service.stop.clone().drop_guard();
        let pool = spawn_blocking(move || {
            let _stops_site = stops_site;
            let mut reporters = Reporters::new(of_reports, secrets);
            swale_runtime::run_pool("", "site", environment, |pool| {
                supervisor.tend(pool);
                reporters.tend(pool.led_stages());
            })
        });
        // Without systemd this does nothing.
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        let console = async {
            if let Some((console, listeners)) = console {
                swale_console::serve(console, listeners, Some(log.clone()), service.stop.clone()).await;
            }
        };
        let (served, ..) = tokio::join!(
            swale_gateway::serve(gateway, log.clone(), followed, service.clone()),
            console,
            service.stop.run_until_cancelled(site_alerts::write(&*log, facts)),
        );
        let plan = plan.borrow().clone();
        block_in_place(|| wait_until_read(&log, &plan.stages, TIME_TO_READ));
        pool_stop.cancel();
        let ran = pool.await;
        block_in_place(|| log.close()).map_err(|cause| SiteError::Folder { folder, cause })?;
        ran??;
        Ok(served?)
    }
}

/// Without a `plan`, the site runs the one that it ran last.
fn open_folder(
    folder: &Path,
    retention: Retention,
    is_trial: bool,
    plan: Option<SitePlan>,
) -> Result<(DiskLog, SiteRecord, ClockWatch, Downtime), DiskError> {
    let mut store = load(Store::open(folder)?)?;
    if is_trial {
        store.quota = TRIAL_QUOTA;
    }
    let mut record: SiteRecord = store.document(record::DOCUMENT)?;
    let site_time = store.contents.receive_time(record.plan.stages.iter().map(|stage| stage.group.as_str()));
    let mut clock = ClockWatch::start(&mut store, &record.plan, site_time)?;
    let now = Timestamp::now();
    if store.is_backup()? {
        tracing::warn!(
            "this folder is a backup, so its overrides are ended, and devices rest until fresh readings come"
        );
        record.backup =
            Some(Backup { restored_at: now, first_valid_command: store.contents.void_commands() });
    }
    record.adopt(plan.unwrap_or_else(|| record.plan.clone()), now.max(site_time));
    record.store(&mut store.contents);
    clock.set_plan(&record.plan);
    let downtime = Downtime { stop: Some(site_time.min(now)..now), backup: record.backup };
    Ok((DiskLog::start(store, retention)?, record, clock, downtime))
}
