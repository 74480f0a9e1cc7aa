//! Takes edits to the pool, and tells the console, the operator, systemd and the health alerts how the site is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sd_notify::NotifyState;
use swale_crds::{DiskSpace, PlanSummary, RunState, SiteFacts, SitePlan, SiteStatus, Stage};
use swale_events::{Timestamp, topics};
use swale_log::disk::{DiskLog, disk_space};
use swale_log::{Log, Record};
use swale_runtime::Pool;
use swale_service::{Probe, Service};
use tokio::sync::watch;

use super::clock::ClockWatch;
use super::plans::{Plans, log_deletions};
use super::record::{self, SiteRecord};
use super::totals::{self, ReachReport};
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
    /// Whether the pool has yet to get the record's plan, and whether an edit has yet to be shown as running.
    pub(super) has_new_stages: bool,
    pub(super) is_editing: bool,
    pub(super) checked: Instant,
    /// What the pool has last said.
    pub(super) statuses: BTreeMap<String, SiteStatus>,
    pub(super) reaches: ReachReport,
}

/// Logs why an edit can't take effect, and gives that in a few sentences, which also go out as an alert.
pub(super) fn refuse(invalid: &Invalid) -> String {
    const MAX_TOLD: usize = 5;
    let sentence = |line: &String| {
        let line = line.replace(char::is_control, " ");
        if line.ends_with(['.', '?']) { line } else { line + "." }
    };
    let in_full =
        |all: &[String]| format!("An edit is held back: {} The last good plan keeps running.", all.join(" "));
    let mut sentences = Vec::from_iter(invalid.0.iter().map(sentence));
    tracing::error!("{}", in_full(&sentences));
    if sentences.len() > MAX_TOLD {
        let rest = format!("`swale plan` lists {} more.", sentences.len() - MAX_TOLD);
        sentences.truncate(MAX_TOLD);
        sentences.push(rest);
    }
    in_full(&sentences)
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
        let is_due = self.checked.elapsed() >= CHECK_EVERY;
        if self.must_reload.swap(false, Ordering::Relaxed) || is_due && self.plans.has_changed() {
            self.reload();
        }
        if mem::take(&mut self.has_new_stages) {
            pool.set_stages(self.record.plan.stages.clone());
        }
        // An edit is in effect, and is shown so, only once the stages that it ends have stopped.
        if !pool.is_changing() {
            let is_edited = mem::take(&mut self.is_editing);
            if is_edited {
                let before = self.running.send_replace(self.record.plan.clone().into());
                log_deletions(&before, &self.record.plan);
            }
            let statuses = pool.statuses();
            if is_edited || statuses != self.statuses || self.has_new_problems() {
                self.statuses = statuses;
                self.report();
            }
        }
        if is_due {
            self.checked = Instant::now();
            self.measure();
            self.delete_old_state();
            if self.plans.is_from_operator()
                && !self.is_editing
                && self.reaches.update(&self.log, &self.record.plan)
            {
                self.report();
            }
            if self.service.health.stuck(Instant::now()).is_empty() {
                // Without systemd this does nothing.
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
            }
        }
    }

    fn reload(&mut self) {
        let before = self.record.plan.clone();
        let mut loaded = self.plans.load(&before);
        // The operator has checked its own plans.
        if let Ok(Some(plan)) = &loaded
            && !self.plans.is_from_operator()
            && let Err(loss) = totals::check_edit(&self.log, plan, &before)
        {
            loaded = Err(loss);
        }
        self.bad_edit = loaded.as_ref().err().map(refuse);
        if let Ok(Some(plan)) = loaded {
            self.record.adopt(plan, Timestamp::now());
        }
        if self.record.plan != before {
            self.log.edit(|contents| self.record.store(contents));
            self.clock.lock().set_plan(&self.record.plan);
            self.has_new_stages = true;
            self.is_editing = true;
        }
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

    fn has_new_problems(&self) -> bool {
        let reported = self.facts.borrow();
        reported.bad_edit != self.bad_edit || reported.disk_failure != self.log.failure()
    }

    /// Gives the health alerts the facts that change all the time.
    fn measure(&self) {
        let delay = |stage: &Stage| {
            let watermark = self.log.progress(&stage.group, &[]).ok()?.watermark?;
            Some((
                stage.id.to_string(),
                Timestamp::now() - watermark.max(stage.start_time.unwrap_or(watermark)),
            ))
        };
        let delays = self.running.borrow().stages.iter().filter_map(delay).collect();
        let disk_space = disk_space(&self.folder).map(|(available, total)| DiskSpace { available, total });
        self.facts.send_modify(|facts| (facts.delays, facts.disk_space) = (delays, disk_space));
    }

    /// Tells everybody of each resource's condition. One with no status yet counts as running.
    pub(super) fn report(&self) {
        let (plan, disk_failure) = (&self.record.plan, self.log.failure());
        let (mut resources, mut held_back) = (plan.resources(), BTreeSet::new());
        let mut has_failed_rule = false;
        for (stage, resource) in plan.stages.iter().zip(&mut resources) {
            let condition =
                self.statuses.get(&resource.id).map(|status| status.condition.clone()).unwrap_or_default();
            has_failed_rule |= condition.reason == RunState::EngineFailed && stage.outlet().is_none();
            if !resource.ready {
                held_back.insert(resource.id.clone());
            } else if !condition.is_running() {
                resource.set_not_ready(condition.reason.into(), &condition.message);
            }
        }
        self.probe.set_failing(has_failed_rule || disk_failure.is_some());

        let (mut summary, mut statuses) = (PlanSummary::new(resources.clone()), self.statuses.clone());
        if let Some(cause) = &disk_failure {
            let reason = RunState::DiskUnavailable;
            for part in summary.parts.iter_mut().take(plan.stages.len()) {
                part.set_not_ready(reason.into(), cause);
            }
            statuses.values_mut().for_each(|status| status.condition = reason.because(cause));
            summary.problems.push(format!("No reading is taken, because {cause}."));
        }
        summary.problems.extend(self.bad_edit.clone());
        self.log.announce(&Record::of(topics::PLAN, topics::PLAN_KEY, Timestamp::now(), &summary));
        if self.plans.is_from_operator() {
            self.reaches.add_to(&mut statuses);
            self.service.set_status(serde_json::json!(statuses).to_string());
        }
        let bad_edit = self.bad_edit.clone();
        self.facts.send_modify(|facts| {
            *facts = SiteFacts { resources, held_back, bad_edit, disk_failure, ..mem::take(facts) }
        });
    }
}
