//! Publishes a summary of the plan, from which the console knows the resources, and the site's health alerts.

use std::time::{Duration, Instant};

use swale_crds::{Kind, PlanSummary, ResourceSummary};
use swale_events::{Timestamp, topics};
use swale_log::kafka::{Kafka, KafkaLog};
use swale_log::{Log, LogError, Record};

use crate::desired::DesiredState;
use crate::site_health::SiteHealth;
use crate::status::Phase;

/// In case the topic was lost.
const REPEAT_AFTER: Duration = Duration::from_secs(300);

pub(crate) struct PlanPublisher {
    kafka: Kafka,
    prefix: String,
    /// Kept while it works, since a new one holds up the pass until Kafka has given it a producer ID.
    publisher: Option<KafkaLog>,
    published: Option<(PlanSummary, Instant)>,
    health: SiteHealth,
}

impl PlanPublisher {
    pub(crate) fn new(kafka: &Kafka, prefix: &str) -> Self {
        let health = SiteHealth::new(kafka, prefix);
        Self { kafka: kafka.clone(), prefix: prefix.into(), publisher: None, published: None, health }
    }

    /// Forgets what it has written, since another operator may have written more.
    pub(crate) fn begin_term(&mut self) {
        *self = Self::new(&self.kafka, &self.prefix);
    }

    /// The conditions are those before this pass. Whatever it changes brings another.
    pub(crate) async fn publish(&mut self, desired_states: &[DesiredState], now: Timestamp) {
        let mut plan_summary =
            PlanSummary::new(desired_states.iter().filter(|desired| is_shown(desired)).map(part));
        let alerts = self.health.judge(desired_states, &plan_summary.parts, now);
        if !alerts.is_empty() {
            match self.send(alerts).await {
                Ok(()) => self.health.mark_sent(),
                Err(error) => tracing::warn!(%error, "can't publish the site's health alerts; trying again"),
            }
        }
        plan_summary.alerts = self.health.firing();
        if self
            .published
            .as_ref()
            .is_some_and(|(last, when)| *last == plan_summary && when.elapsed() < REPEAT_AFTER)
        {
            return;
        }
        let record = Record::of(topics::PLAN, topics::PLAN_KEY, now, &plan_summary);
        match self.send(vec![record]).await {
            Ok(()) => self.published = Some((plan_summary, Instant::now())),
            Err(error) => tracing::warn!(%error, "can't publish the plan for the console; trying again"),
        }
    }

    async fn send(&mut self, records: Vec<Record>) -> Result<(), LogError> {
        let publisher = self.publisher.take().map_or_else(|| KafkaLog::new(&self.kafka, &self.prefix), Ok)?;
        publisher.publish(records).await?;
        self.publisher = Some(publisher);
        Ok(())
    }
}

/// An Inventory is shown while something is wrong with it, since no other resource stalls to tell of that.
fn is_shown(desired: &DesiredState) -> bool {
    match desired.id.kind {
        Kind::Inventory => {
            desired.refusal.is_some()
                || desired.outcome.as_ref().is_err_and(|why| why.phase == Phase::Stalled)
        }
        kind => !kind.is_data(),
    }
}

fn part(desired: &DesiredState) -> ResourceSummary {
    let planned = desired.outcome.as_ref().map(|work| ResourceSummary::of(&work.stage)).unwrap_or_default();
    let ready = desired.recorded.conditions.iter().find(|condition| condition.type_ == "Ready");
    ResourceSummary {
        id: desired.id.to_string(),
        ready: ready.is_some_and(|ready| ready.status == "True"),
        reason: ready.map_or("RollingOut".into(), |ready| ready.reason.clone()),
        message: ready.map(|ready| ready.message.clone()).unwrap_or_default(),
        ..planned
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::Namespace;

    #[test]
    fn the_console_is_told_of_what_runs_while_an_edit_is_held_back() {
        let mut namespace = Namespace::with_average();
        let parts = |namespace: &mut Namespace| ["ingest", "a"].map(|name| part(&namespace.pass(0, name)));
        let before = parts(&mut namespace);
        namespace.spec("ingest")["quantities"] = json!([]);
        assert_eq!(parts(&mut namespace), before);
    }
}
