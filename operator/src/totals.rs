//! Holds back an edit that would lose part of a running total, because the readings of its season are gone.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use swale_crds::{Stage, Topic};
use swale_events::{Reach, Timestamp};
use swale_log::kafka::{Kafka, KafkaTransactionalLog};
use swale_log::{LogError, TransactionalLog};
use swale_service::Service;

use crate::status::{Phase, Readiness};

pub(crate) const REASON: &str = "LosesTotal";
/// How long Kafka's answer holds. An edit may be held back for days, and passes come often.
const GOOD_FOR: Duration = Duration::from_secs(60);

/// How far back each topic goes, or why that isn't known. A topic that is left out is new.
pub(crate) type Reaches = Result<BTreeMap<Topic, Reach>, String>;

/// What keeps an edit from starting the running `total` anew.
pub(crate) fn obstacle(total: &Stage, reaches: &Reaches, now: Timestamp) -> Option<Readiness> {
    match reaches {
        Ok(reaches) => Some(Readiness::new(Phase::Stalled, REASON, total.lost_total(reaches, now)?)),
        Err(cause) => {
            // A user who accepts the loss of everything needs no answer.
            let gone = Reach { kept_from: Some(now), ..Reach::default() };
            total.lost_total(
                &total.lineage_topics().map(|topic| (topic.clone(), gone.clone())).collect(),
                now,
            )?;
            let message =
                format!("can't tell yet whether {} would keep its season's total: {cause}", total.id);
            Some(Readiness::new(Phase::Reconciling, REASON, message))
        }
    }
}

/// Asks Kafka how far back topics go.
pub(crate) struct ReachFinder {
    kafka: Kafka,
    service: Service,
    found: BTreeMap<Topic, Reach>,
    expires: Instant,
}

impl ReachFinder {
    pub(crate) fn new(kafka: &Kafka, service: &Service) -> Self {
        Self {
            kafka: kafka.clone(),
            service: service.clone(),
            found: BTreeMap::new(),
            expires: Instant::now(),
        }
    }

    /// For the lineages of these totals, whose topics must exist.
    pub(crate) async fn find(&mut self, totals: &[&Stage], now: Timestamp) -> Reaches {
        if Instant::now() >= self.expires {
            self.found.clear();
        }
        let mut topics = Vec::from_iter(totals.iter().flat_map(|total| total.lineage_topics()).cloned());
        topics.retain(|topic| !self.found.contains_key(topic));
        let Some(total) = totals.first().filter(|_| !topics.is_empty()) else {
            return Ok(self.found.clone());
        };
        let (kafka, service, total) = (self.kafka.clone(), self.service.clone(), (*total).clone());
        let scan = move || {
            let log = KafkaTransactionalLog::new(&kafka, total.topic_prefix(), &total.group, &service)?;
            let scanner = log.scanner()?;
            let reach_of = |topic: Topic| {
                let partitions = 0..log.partitions(&topic)?;
                let reach = swale_log::reach(&*scanner, &topic, partitions, total.site_start, now)?;
                Ok((topic, reach))
            };
            topics.into_iter().map(reach_of).collect::<Result<Vec<_>, LogError>>()
        };
        let scanned = tokio::task::spawn_blocking(scan).await.map_err(|error| error.to_string())?;
        if self.found.is_empty() {
            self.expires = Instant::now() + GOOD_FOR;
        }
        self.found.extend(scanned.map_err(|error| error.to_string())?);
        Ok(self.found.clone())
    }
}

#[cfg(test)]
mod tests;
