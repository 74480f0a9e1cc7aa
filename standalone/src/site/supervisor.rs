//! Takes edits to the stages, and tells the console, the operator, systemd and the health alerts how the site is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::statvfs::statvfs;
use sd_notify::NotifyState;
use swale_crds::{DiskSpace, PlanSummary, SiteFacts, SitePlan, SiteStatus};
use swale_events::{Timestamp, topics};
use swale_log::disk::DiskLog;
use swale_log::{Log, Record};
use swale_runtime::disk::{DiskRuntime, SinkTrouble};
use swale_service::{Probe, Service};
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::time::timeout;

use super::plans::{Plans, log_deletions};
use crate::Invalid;

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Supervisor {
    pub(super) runtime: DiskRuntime,
    pub(super) running: watch::Sender<Arc<SitePlan>>,
    folder: PathBuf,
    log: DiskLog,
    pub(super) plans: Plans,
    hangups: Option<Signal>,
    service: Service,
    folder_probe: Probe,
    /// Why the present manifests are not running.
    bad_edit: Option<String>,
    reported: Option<Troubles>,
}

#[derive(PartialEq)]
struct Troubles {
    bad_edit: Option<String>,
    disk: Option<String>,
    sinks: Vec<SinkTrouble>,
}

impl Supervisor {
    pub(super) fn new(
        runtime: DiskRuntime,
        folder: &Path,
        log: &DiskLog,
        plans: Plans,
        problem: Option<Invalid>,
        hangups: Option<Signal>,
        service: &Service,
    ) -> Self {
        let (running, log, service) = (watch::Sender::new(runtime.plan()), log.clone(), service.clone());
        let mut supervisor = Self {
            runtime,
            running,
            folder: folder.into(),
            log,
            plans,
            hangups,
            folder_probe: service.health.liveness_probe("the data folder"),
            service,
            bad_edit: None,
            reported: None,
        };
        problem.into_iter().for_each(|problem| supervisor.refuse(&problem));
        supervisor.report();
        supervisor
    }

    /// Returns when the site is told to stop, or has failed for good.
    pub(super) async fn run(&mut self, facts: watch::Sender<SiteFacts>) {
        let stop = self.service.stop.clone();
        // Without systemd these do nothing.
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        while !self.runtime.has_finished()
            && let Some(hangup) = stop.run_until_cancelled(timeout(CHECK_EVERY, self.hangup())).await
        {
            if hangup.is_ok() || self.plans.has_changed() {
                self.reload();
            }
            self.report();
            facts.send_replace(self.facts());
            if self.service.health.stuck(Instant::now()).is_empty() {
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            }
        }
        stop.cancel();
    }

    async fn hangup(&mut self) {
        match &mut self.hangups {
            Some(hangups) => _ = hangups.recv().await,
            None => std::future::pending().await,
        }
    }

    fn reload(&mut self) {
        match self.plans.load(&self.runtime.plan()) {
            Ok(plan) => {
                self.bad_edit = None;
                plan.into_iter().for_each(|plan| self.runtime.apply(plan));
            }
            Err(problem) => self.refuse(&problem),
        }
    }

    fn refuse(&mut self, problem: &Invalid) {
        let problem = problem.to_string().replace('\n', "; ").replace(char::is_control, " ");
        let problem = format!("The last good plan keeps running, because of {problem}.");
        tracing::error!("{problem}");
        self.bad_edit = Some(problem);
    }

    fn facts(&self) -> SiteFacts {
        let plan = self.runtime.plan();
        let mut resources = plan.resources();
        let (mut held_back, sinks) = (BTreeSet::new(), self.runtime.sink_troubles());
        for (stage, resource) in plan.stages.iter().zip(&mut resources) {
            if !resource.ready {
                held_back.insert(resource.id.clone());
            } else if let Some(sink) = sinks.iter().find(|sink| sink.id == resource.id) {
                resource.set_not_ready(sink.reason, &sink.cause);
            } else if stage.outlet().is_none()
                && self
                    .log
                    .progress(&resource.group, &resource.inputs)
                    .is_ok_and(|progress| progress.lag > Some(0))
            {
                resource.set_not_ready("CatchingUp", "it is still reading the folder's history");
            }
        }
        let disk_space = statvfs(&self.folder).map(|disk| {
            let block = disk.fragment_size();
            DiskSpace { available: disk.blocks_available() * block, total: disk.blocks() * block }
        });
        SiteFacts {
            resources,
            held_back,
            delays: BTreeMap::new(),
            bad_edit: self.bad_edit.clone(),
            // Some network file systems give no size.
            disk_space: disk_space.ok().filter(|space| space.total > 0),
            disk_failure: self.log.failure(),
        }
    }

    fn report(&mut self) {
        let troubles = Troubles {
            bad_edit: self.bad_edit.clone(),
            disk: self.log.failure(),
            sinks: self.runtime.sink_troubles(),
        };
        self.folder_probe.set_failing(troubles.disk.is_some());
        let plan = self.runtime.plan();
        let is_new = self.running.send_if_modified(|running| {
            let before = std::mem::replace(running, plan.clone());
            let is_new = !Arc::ptr_eq(&before, &plan) && before != plan;
            if is_new {
                log_deletions(&before, &plan);
            }
            is_new
        });
        if !is_new && self.reported.as_ref() == Some(&troubles) {
            return;
        }
        let mut summary = PlanSummary::new(plan.resources());
        let mut statuses = BTreeMap::new();
        for (stage, part) in plan.stages.iter().zip(&mut summary.parts) {
            let outage =
                troubles.sinks.iter().find(|sink| sink.id == part.id).map(|sink| (sink.reason, &sink.cause));
            let trouble = troubles.disk.as_ref().map(|cause| ("DiskUnavailable", cause)).or(outage);
            trouble.into_iter().for_each(|(reason, cause)| part.set_not_ready(reason, cause));
            let (reason, message) = trouble.map_or(("Running", ""), |(reason, cause)| (reason, cause));
            let status = SiteStatus {
                revision: stage.revision(),
                is_ready: trouble.is_none(),
                reason: reason.into(),
                message: message.into(),
            };
            statuses.insert(part.id.clone(), status);
        }
        let disk = troubles
            .disk
            .iter()
            .map(|cause| format!("No reading is taken and no rule runs, because {cause}."));
        summary.problems = disk.chain(troubles.bad_edit.clone()).collect();
        self.log.announce(&Record::of(topics::PLAN, topics::PLAN_KEY, Timestamp::now(), &summary));
        if self.plans.is_from_operator() {
            self.service.set_status(serde_json::json!(statuses).to_string());
        }
        self.reported = Some(troubles);
    }
}
