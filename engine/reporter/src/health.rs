//! The health alert `Undelivered` of a Report.

use std::ops::ControlFlow;

use swale_crds::Stage;
use swale_events::{Alert, AlertState, Timestamp, topics};
use swale_log::{Isolation, LogError, Scanner, TransactionalLog};

/// Work that fails, and is tried again after growing pauses.
#[derive(Clone)]
pub(crate) struct Trouble {
    /// What follows the Report's name in a sentence.
    pub(crate) words: String,
    pub(crate) since: Timestamp,
    pub(crate) failures: u32,
    pub(crate) last_tried: Timestamp,
}

impl Trouble {
    /// What an `earlier` trouble has become after a try that has failed for the reason in `words`, or has not.
    pub(crate) fn after(earlier: Option<Self>, words: Option<String>, now: Timestamp) -> Option<Self> {
        let words = words?.replace(char::is_control, " ");
        if earlier.as_ref().is_none_or(|earlier| earlier.words != words) {
            tracing::warn!("{words}; trying again");
        }
        let (since, failures) =
            earlier.map_or((now, 0), |earlier| (earlier.since.min(now), earlier.failures));
        Some(Self { words, since, failures: failures.saturating_add(1), last_tried: now })
    }

    /// `waiting` counts the reports that have yet to be mailed.
    pub(crate) fn firing(&self, stage: &Stage, waiting: usize, now: Timestamp) -> Alert {
        let owner = crc32fast::hash(stage.group.as_bytes());
        Alert {
            id: format!("{owner:08x}{:012x}", self.since.0).into(),
            source: stage.id.to_string(),
            microservice_id: stage.microservice_id.to_string(),
            state: AlertState::Firing,
            severity: "Warning".into(),
            name: "waiting".into(),
            value: waiting as f64,
            unit: None,
            node_id: None,
            node_group_id: None,
            message: format!("{} {}", stage.id, self.words),
            expected: None,
            score: None,
            peak: None,
            check: Some("Undelivered".into()),
            affects: Vec::new(),
            past: false,
            since: self.since,
            timestamp: now,
            received_at: now,
        }
    }
}

pub(crate) fn resolved(firing: Alert, now: Timestamp) -> Alert {
    Alert {
        state: AlertState::Resolved,
        value: 0.0,
        message: format!("{} has no report waiting any more", firing.source),
        timestamp: now,
        received_at: now,
        ..firing
    }
}

/// The Report's last alert on the topic, if that is firing. One that tells of a failure to write the index is only there.
pub(crate) fn recall(
    log: &dyn TransactionalLog,
    scanner: &dyn Scanner,
    stage: &Stage,
) -> Result<Option<Alert>, LogError> {
    let (topic, source) = ([stage.topic_prefix(), topics::HEALTH_ALERTS].concat(), stage.id.to_string());
    let mut last: Option<Alert> = None;
    for partition in 0..log.partitions(&topic)? {
        let extent = scanner.extent(&topic, partition, Isolation::Committed)?;
        scanner.read(&topic, partition, extent, Isolation::Committed, &mut |record| {
            if let Ok(alert) = serde_json::from_slice::<Alert>(record.payload)
                && alert.source == source
                && last.as_ref().is_none_or(|last| last.received_at <= alert.received_at)
            {
                last = Some(alert);
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(last.filter(|alert| alert.state == AlertState::Firing))
}
