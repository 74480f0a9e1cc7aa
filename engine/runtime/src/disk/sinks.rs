//! The Sinks of a site. Each has its own commit loop and offsets, so an outage delays only that Sink.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::RwLock;
use swale_crds::{Kind, Stage};
use swale_log::disk::DiskLog;
use swale_service::Health;
use swale_stages::Pasts;

use super::sink_session::SinkSession;
use super::site::Site;
use crate::control::TaskControl;
use crate::error::Error;
use crate::metrics::Metrics;
use crate::sink_options::SinkOptions;

/// Why a Sink is not simply running.
#[derive(PartialEq)]
pub struct SinkTrouble {
    pub id: String,
    /// As in a resource's status.
    pub reason: &'static str,
    pub cause: String,
}

pub(super) struct Sinks {
    log: DiskLog,
    options: SinkOptions,
    metrics: Arc<Metrics>,
    pasts: Arc<RwLock<Pasts>>,
    running: Vec<(Stage, TaskControl)>,
    /// By group, also of those that are ending.
    threads: BTreeMap<String, JoinHandle<()>>,
    started: i32,
    is_stopped: bool,
}

impl Sinks {
    pub(super) fn new(log: &DiskLog, options: SinkOptions, metrics: &Arc<Metrics>) -> Self {
        let (log, metrics, pasts) = (log.clone(), metrics.clone(), Arc::default());
        Self {
            log,
            options,
            metrics,
            pasts,
            running: Vec::new(),
            threads: BTreeMap::new(),
            started: 0,
            is_stopped: false,
        }
    }

    /// Call it before a past is committed, and with `is_unfinished` false only after all of it is.
    pub(super) fn set_pasts(&self, site: &Site, is_unfinished: bool) {
        let kept = site.positions.values().filter(|position| !position.discards_past);
        let ends = kept.map(|position| (position.id.to_string(), position.live_from)).collect();
        *self.pasts.write() = Pasts { ends, is_unfinished };
    }

    /// Starts and stops Sinks to match the site's plan. It waits for none.
    pub(super) fn update(&mut self, site: &Site) -> Result<(), Error> {
        let wanted: Vec<_> =
            site.plan.stages.iter().filter(|stage| stage.id.kind == Kind::Sink && !self.is_stopped).collect();
        self.running
            .extract_if(.., |(stage, _)| !wanted.contains(&&*stage))
            .for_each(|(_, control)| control.stop.cancel());
        self.log.wake();
        self.threads.retain(|_, thread| !thread.is_finished());
        for stage in wanted {
            if self.running.iter().any(|(running, _)| running == stage) {
                continue;
            }
            self.started += 1;
            // A Sink has no say in the service's health, so that an outage of its store harms nothing else.
            let control = TaskControl::new(self.started, Health::default().probe(""));
            self.running.push((stage.clone(), control.clone()));
            let (before, discard_before) =
                (self.threads.remove(&stage.group), site.positions[&stage.group].discard_before());
            let (ours, log, options, pasts, metrics) = (
                stage.clone(),
                self.log.clone(),
                self.options.clone(),
                self.pasts.clone(),
                self.metrics.clone(),
            );
            let work = move || {
                let _entered = tracing::error_span!("", "{}", ours.id).entered();
                // The Sink's earlier version may still be in a request, and would then move the offsets.
                before.map(JoinHandle::join);
                SinkSession::run(&ours, discard_before, &log, &options, &pasts, &control, &metrics);
                metrics.drop_task(control.number);
            };
            self.threads
                .insert(stage.group.clone(), thread::Builder::new().name(stage.id.to_string()).spawn(work)?);
        }
        Ok(())
    }

    pub(super) fn troubles(&self) -> Vec<SinkTrouble> {
        let trouble = |(stage, control): &(Stage, TaskControl)| {
            let has_ended = self.threads.get(&stage.group).is_none_or(JoinHandle::is_finished);
            let failure =
                has_ended.then(|| "it has stopped; see the log".into()).or(control.failure.lock().clone());
            let outage = || Some(("StoreUnavailable", control.outage.lock().clone()?.1));
            let (reason, cause) = failure.map(|cause| ("EngineFailed", cause)).or_else(outage)?;
            Some(SinkTrouble { id: stage.id.to_string(), reason, cause })
        };
        self.running.iter().filter_map(trouble).collect()
    }

    pub(super) fn stop_for_good(&mut self) -> Vec<JoinHandle<()>> {
        self.is_stopped = true;
        self.running.drain(..).for_each(|(_, control)| control.stop.cancel());
        self.log.wake();
        std::mem::take(&mut self.threads).into_values().collect()
    }
}
