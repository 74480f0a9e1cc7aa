//! Takes edits to the pool, and tells the console, the operator, systemd and the health alerts how the site is doing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sd_notify::NotifyState;
use swale_crds::{DiskSpace, PlanSummary, RunState, SiteFacts, SitePlan, SiteStatus};
use swale_events::{Timestamp, topics};
use swale_log::disk::{DiskLog, disk_space};
use swale_log::{Log, Record};
use swale_runtime::Pool;
use swale_service::{Probe, Service};
use tokio::sync::watch;

use super::clock::ClockWatch;
use super::plans::{Plans, log_deletions};
use super::record::{self, SiteRecord};
use crate::Invalid;

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Supervisor {
    pub(super) folder: PathBuf,
    pub(super) log: DiskLog,
    pub(super) service: Service,
    pub(super) plans: Plans,
    pub(super) record: SiteRecord,
    pub(super) clock: Arc<Mutex<ClockWatch>>,
    pub(super) running: watch::Sender<Arc<SitePlan>>,
    pub(super) facts: watch::Sender<SiteFacts>,
    /// Set by SIGHUP.
    pub(super) must_reload: Arc<AtomicBool>,
    /// Fails while the rules can't run.
    pub(super) probe: Probe,
    /// Why the present manifests are not running.
    pub(super) bad_edit: Option<String>,
    /// None until the pool has the plan.
    pub(super) checked: Option<Instant>,
    /// What the pool has last said, and what the console was last told.
    pub(super) statuses: BTreeMap<String, SiteStatus>,
    pub(super) announced: Vec<u8>,
}

/// Logs why an edit can't take effect, and gives that as a sentence.
pub(super) fn refuse(problem: &Invalid) -> String {
    let problem = problem.to_string().replace('\n', "; ").replace(char::is_control, " ");
    let problem = format!("The last good plan keeps running, because of {problem}.");
    tracing::error!("{problem}");
    problem
}

impl Supervisor {
    /// The pool calls it a few times a second.
    pub(super) fn tend(&mut self, pool: &mut Pool) {
        if self.log.has_stopped() {
            self.service.stop.cancel();
        }
        // Whoever holds it is looking at the clock already.
        if let Some(mut clock) = self.clock.try_lock() {
            clock.check(&self.log, Duration::ZERO);
        }
        let is_due = self.checked.is_none_or(|time| time.elapsed() >= CHECK_EVERY);
        let is_edited = (self.must_reload.swap(false, Ordering::Relaxed)
            || is_due && self.plans.has_changed())
            && self.reload();
        if is_edited || self.checked.is_none() {
            pool.set_stages(self.record.plan.stages.clone());
        }
        // An edit is in effect, and is shown so, only once the stages that it ends have stopped.
        if !pool.is_changing() {
            let before = self.running.borrow().clone();
            let is_new = *before != self.record.plan;
            if is_new {
                log_deletions(&before, &self.record.plan);
                self.running.send_replace(self.record.plan.clone().into());
            }
            let statuses = pool.statuses();
            if is_due || is_new || statuses != self.statuses {
                self.statuses = statuses;
                self.report();
            }
        }
        if is_due {
            self.checked = Some(Instant::now());
            self.delete_old_state();
            if self.service.health.stuck(Instant::now()).is_empty() {
                // Without systemd this does nothing.
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            }
        }
    }

    /// Says whether the plan has changed.
    fn reload(&mut self) -> bool {
        let before = self.record.plan.clone();
        let loaded = self.plans.load(&before);
        self.bad_edit = loaded.as_ref().err().map(refuse);
        if let Ok(Some(plan)) = loaded {
            self.record.adopt(plan, Timestamp::now());
        }
        if self.record.plan == before {
            return false;
        }
        self.log.edit(|contents| self.record.store(contents));
        self.clock.lock().set_plan(&self.record.plan);
        true
    }

    fn delete_old_state(&mut self) {
        let expired = self.record.take_expired(Timestamp::now());
        if !expired.is_empty() {
            self.log.edit(|contents| {
                expired.iter().for_each(|group| contents.forget(group));
                contents.set_document(record::DOCUMENT, &self.record);
            });
        }
    }

    /// A resource with no status yet counts as running.
    pub(super) fn report(&mut self) {
        let mut statuses = self.statuses.clone();
        let plan = &self.record.plan;
        let disk_failure = self.log.failure();
        let mut facts = SiteFacts {
            resources: plan.resources(),
            bad_edit: self.bad_edit.clone(),
            ..SiteFacts::default()
        };
        let mut has_failed_rule = false;
        for (stage, resource) in plan.stages.iter().zip(&mut facts.resources) {
            let condition =
                statuses.get(&resource.id).map(|status| status.condition.clone()).unwrap_or_default();
            has_failed_rule |= condition.reason == RunState::EngineFailed && stage.outlet().is_none();
            if !resource.ready {
                facts.held_back.insert(resource.id.clone());
            } else if !condition.is_running() {
                resource.set_not_ready(condition.reason.into(), &condition.message);
            }
            if let Some(watermark) =
                self.log.progress(&stage.group, &[]).ok().and_then(|progress| progress.watermark)
            {
                facts.delays.insert(
                    resource.id.clone(),
                    Timestamp::now() - watermark.max(stage.start_time.unwrap_or(watermark)),
                );
            }
        }
        self.probe.set_failing(has_failed_rule || disk_failure.is_some());

        let mut summary = PlanSummary::new(facts.resources.clone());
        if let Some(cause) = &disk_failure {
            let reason = RunState::DiskUnavailable;
            summary
                .parts
                .iter_mut()
                .take(plan.stages.len())
                .for_each(|part| part.set_not_ready(reason.into(), cause));
            statuses.values_mut().for_each(|status| status.condition = reason.because(cause));
            summary.problems.push(format!("No reading is taken, because {cause}."));
        }
        summary.problems.extend(self.bad_edit.clone());
        let announcement = Record::of(topics::PLAN, topics::PLAN_KEY, Timestamp::now(), &summary);
        if announcement.payload != self.announced {
            self.log.announce(&announcement);
            self.announced = announcement.payload;
        }
        if self.plans.is_from_operator() {
            self.service.set_status(serde_json::json!(statuses).to_string());
        }
        let disk_space = disk_space(&self.folder).map(|(available, total)| DiskSpace { available, total });
        self.facts.send_replace(SiteFacts { disk_space, disk_failure, ..facts });
    }
}
