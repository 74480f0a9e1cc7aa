//! Writes the health alerts `Site` of a run in one process.

use swale_crds::{SiteAlerts, SiteFacts};
use swale_events::{Timestamp, topics};
use swale_log::{FollowEvent, Log, LogError, Record, follow};
use tokio::sync::watch;

/// Judges the `facts` each time they are sent. It is apart from whoever gathers them, who must not wait for a disk.
pub(crate) async fn write(log: &dyn Log, mut facts: watch::Receiver<SiteFacts>) {
    let mut alerts = recall(log).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "can't read the earlier health alerts");
        SiteAlerts::default()
    });
    let mut is_failing = false;
    while facts.changed().await.is_ok() {
        let now = Timestamp::now();
        alerts.update(&facts.borrow_and_update(), now);
        let records = Vec::from_iter(alerts.unsent(now).iter().map(Record::of_health_alert));
        if records.is_empty() {
            continue;
        }
        let outcome = log.publish(records).await;
        match &outcome {
            Ok(()) => alerts.mark_sent(),
            Err(error) if !is_failing => tracing::warn!(%error, "can't store a health alert; trying again"),
            Err(_) => {}
        }
        is_failing = outcome.is_err();
    }
}

async fn recall(log: &dyn Log) -> Result<SiteAlerts, LogError> {
    let mut alerts = SiteAlerts::default();
    let mut earlier = follow(log, topics::HEALTH_ALERTS, Timestamp::MIN)?;
    while let Some(FollowEvent::Record(payload)) = earlier.recv().await {
        if let Ok(alert) = serde_json::from_slice(&payload) {
            alerts.recall(alert);
        }
    }
    Ok(alerts)
}
