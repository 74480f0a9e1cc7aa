//! Gathers how a site on Kafka is doing, and writes its health alerts `Site`.
//!
//! What must ask Kafka runs in tasks of its own, so that no pass waits for it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use futures::FutureExt;
use swale_crds::{PlanSummary, ResourceSummary, SiteAlerts, SiteFacts, Stage};
use swale_events::{Alert, Timestamp, topics};
use swale_log::kafka::{Kafka, KafkaLog};
use swale_log::{FollowEvent, Log, LogError, Record, follow};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::desired::DesiredState;

/// Measuring takes a Kafka client for each stage, so it is seldom done. Two measurements still fit into the minute for which
/// a trouble must last.
const MEASURE_EVERY_MILLIS: i64 = 30_000;

/// By resource, how many milliseconds it is behind.
type Delays = BTreeMap<String, i64>;

pub(crate) struct SiteHealth {
    kafka: Kafka,
    prefix: String,
    /// None until it has read what earlier operators wrote.
    alerts: Option<SiteAlerts>,
    recalling: Option<JoinHandle<Result<SiteAlerts, LogError>>>,
    /// None until they have been measured once.
    delays: Option<Delays>,
    measuring: Option<JoinHandle<Result<Delays, LogError>>>,
    measured: Timestamp,
}

impl SiteHealth {
    pub(crate) fn new(kafka: &Kafka, prefix: &str) -> Self {
        Self {
            kafka: kafka.clone(),
            prefix: prefix.into(),
            alerts: None,
            recalling: None,
            delays: None,
            measuring: None,
            measured: Timestamp::MIN,
        }
    }

    /// Gives the records that are to be written, until [`mark_sent`](Self::mark_sent).
    pub(crate) fn judge(
        &mut self,
        desired_states: &[DesiredState],
        resources: &[ResourceSummary],
        now: Timestamp,
    ) -> Vec<Record> {
        self.keep_recalling();
        self.keep_measuring(desired_states, now);
        let (Some(alerts), Some(delays)) = (&mut self.alerts, &self.delays) else { return Vec::new() };
        let held_back = desired_states.iter().filter(|desired| desired.refusal.is_some());
        let facts = SiteFacts {
            resources: resources.to_vec(),
            held_back: held_back.map(|desired| desired.id.to_string()).collect(),
            delays: delays.clone(),
            ..SiteFacts::default()
        };
        alerts.update(&facts, now);
        alerts.unsent(now).iter().map(Record::of_health_alert).collect()
    }

    pub(crate) fn mark_sent(&mut self) {
        self.alerts.iter_mut().for_each(SiteAlerts::mark_sent);
    }

    pub(crate) fn firing(&self) -> Vec<Alert> {
        self.alerts.iter().flat_map(SiteAlerts::firing).cloned().collect()
    }

    fn keep_recalling(&mut self) {
        if let Some(alerts) = take_outcome(&mut self.recalling) {
            self.alerts = Some(alerts);
        }
        if self.alerts.is_none() && self.recalling.is_none() {
            self.recalling = Some(tokio::spawn(recall(self.kafka.clone(), self.prefix.clone())));
        }
    }

    fn keep_measuring(&mut self, desired_states: &[DesiredState], now: Timestamp) {
        if let Some(delays) = take_outcome(&mut self.measuring) {
            self.delays = Some(delays);
        }
        if self.measuring.is_none() && !(0..MEASURE_EVERY_MILLIS).contains(&(now - self.measured)) {
            let works = desired_states.iter().flat_map(|desired| &desired.outcome);
            // A Sink has no clock.
            let works = works.filter(|work| work.replicas() > 0 && work.stage.outlet().is_none());
            let stages: Vec<_> = works.map(|work| work.stage.clone()).collect();
            let (kafka, prefix) = (self.kafka.clone(), self.prefix.clone());
            let earlier = self.delays.clone().unwrap_or_default();
            self.measuring = Some(spawn_blocking(move || {
                Ok(measure(&KafkaLog::new(&kafka, &prefix)?, &stages, &earlier, now))
            }));
            self.measured = now;
        }
    }
}

/// None while the task is at work, and if it has failed.
fn take_outcome<T>(task: &mut Option<JoinHandle<Result<T, LogError>>>) -> Option<T> {
    let outcome = task.take_if(|task| task.is_finished())?.now_or_never()?.ok()?;
    outcome.inspect_err(|error| tracing::warn!(%error, "can't look at the site's health; trying again")).ok()
}

/// The plan has the alerts that have fired for longer than Kafka keeps events, and the topic all that came of them since.
async fn recall(kafka: Kafka, prefix: String) -> Result<SiteAlerts, LogError> {
    let log = KafkaLog::new(&kafka, &prefix)?;
    let mut alerts = SiteAlerts::default();
    let mut plans = follow(&log, topics::PLAN, Timestamp::MIN)?;
    while let Some(FollowEvent::Record(payload)) = plans.recv().await {
        let plan = serde_json::from_slice::<PlanSummary>(&payload);
        plan.into_iter().flat_map(|plan| plan.alerts).for_each(|alert| alerts.recall(alert));
    }
    let mut events = follow(&log, topics::HEALTH_ALERTS, Timestamp::MIN)?;
    while let Some(FollowEvent::Record(payload)) = events.recv().await {
        if let Ok(alert) = serde_json::from_slice(&payload) {
            alerts.recall(alert);
        }
    }
    Ok(alerts)
}

/// Blocks. A stage that Kafka says nothing about keeps its `earlier` delay.
fn measure(log: &KafkaLog, stages: &[Stage], earlier: &Delays, now: Timestamp) -> Delays {
    let delay = |stage: &Stage| {
        let id = stage.id.to_string();
        let inputs = Vec::from_iter(stage.input_topics().iter().map(ToString::to_string));
        let delay = match log.progress(&stage.group, &inputs) {
            // One that computes its past is behind only since it was made.
            Ok(progress) => now - progress.watermark?.max(stage.start_time.unwrap_or(Timestamp::MIN)),
            Err(error) => {
                tracing::debug!(%error, id, "can't tell how far a stage has got");
                *earlier.get(&id)?
            }
        };
        Some((id, delay))
    };
    stages.iter().filter_map(delay).collect()
}
