//! Tells from the console's answers when every stage has dealt with what was fed.
//!
//! A stage is done once its watermark has passed its *target*, and nothing from before that is stale. The target is the
//! end of the feed, or else the watermark at which the stage's sources were seen done, since they may have written
//! corrections until then.

use std::collections::BTreeMap;

use serde::Deserialize;
use swale_crds::Gives;
use swale_events::Timestamp;
use swale_log::Settling;

/// The part of the console's `pipeline` that a feed needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pipeline {
    pub(super) now: Timestamp,
    pub(super) catching_up: bool,
    pub(super) resources: Vec<Resource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resource {
    id: String,
    microservice_id: String,
    reason: String,
    reads: Vec<String>,
    pub(super) gives: Option<Gives>,
    lag: Option<i64>,
    complete_through: Option<Timestamp>,
    settling: Option<Settling>,
}

pub(super) struct Countdown {
    fed_until: Timestamp,
    /// The resources that are done, each with the target of those that read it.
    done: BTreeMap<String, Timestamp>,
    /// The resources that won't read the feed until somebody acts, each with the cause.
    pub(super) stopped: BTreeMap<String, String>,
}

impl Resource {
    /// A Sink delivers at its store's pace, and a HealthCheck gives no figures.
    fn is_awaited(&self) -> bool {
        !["Sink/", "HealthCheck/", "ErrorModel/"].iter().any(|kind| self.id.starts_with(kind))
    }

    fn is_stopped(&self) -> bool {
        self.microservice_id.is_empty()
            || ["Suspended", "SourceSuspended", "EngineFailed", "TopicMissing"].contains(&&*self.reason)
    }

    fn describe_wait(&self) -> String {
        match (self.settling, self.lag) {
            (_, Some(lag @ 1..)) => format!("{} has {lag} records to read", self.id),
            (Some(Settling { share, .. }), _) => {
                format!("{} is computing again, {:.0}% done", self.id, (share * 100.0).floor())
            }
            _ => format!("waiting for {}", self.id),
        }
    }
}

impl Countdown {
    pub(super) fn new(fed_until: Timestamp) -> Self {
        Self { fed_until, done: BTreeMap::new(), stopped: BTreeMap::new() }
    }

    /// Says what is still awaited; nothing once all are done or stopped.
    pub(super) fn update(&mut self, resources: &[Resource]) -> Option<String> {
        let awaited = Vec::from_iter(resources.iter().filter(|resource| resource.is_awaited()));
        self.stopped.clear();
        // The resources come in any order.
        while awaited.iter().filter(|resource| self.advance(resource)).count() > 0 {}
        let left = Vec::from_iter(awaited.iter().filter(|resource| !self.has_ended(&resource.id)));
        let is_next = |resource: &&&&Resource| resource.reads.iter().all(|source| self.has_ended(source));
        let next = left.iter().find(is_next).or(left.first())?;
        Some(format!(
            "{} of {} stages settled; {}",
            awaited.len() - left.len(),
            awaited.len(),
            next.describe_wait()
        ))
    }

    fn has_ended(&self, id: &str) -> bool {
        self.done.contains_key(id) || self.stopped.contains_key(id)
    }

    /// Says whether the resource has ended just now.
    fn advance(&mut self, resource: &Resource) -> bool {
        if self.has_ended(&resource.id) {
            return false;
        }
        let stopped_source = resource.reads.iter().find(|source| self.stopped.contains_key(*source));
        let own_cause = resource.is_stopped().then(|| resource.reason.clone());
        if let Some(cause) = own_cause.or(stopped_source.map(|source| format!("it reads {source}"))) {
            self.stopped.insert(resource.id.clone(), cause);
            return true;
        }
        let mut targets = resource.reads.iter().map(|source| self.done.get(source));
        let Some(target) = targets.try_fold(self.fed_until, |latest, target| Some(latest.max(*target?)))
        else {
            return false;
        };
        let Some(watermark) = resource.complete_through.filter(|time| *time > target) else { return false };
        // Other devices' late readings may never end.
        if resource.settling.is_some_and(|settling| settling.since <= target) {
            return false;
        }
        let may_have_corrected = matches!(resource.gives, Some(Gives::Results));
        self.done.insert(resource.id.clone(), if may_have_corrected { watermark } else { target });
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A chain of two windows, the second first. Each has its watermark, and since when it has something stale.
    fn chain(first: (i64, Option<i64>), second: (i64, Option<i64>), reason: &str) -> Vec<Resource> {
        let resource = |id: &str, reads: &[&str], (watermark, stale): (i64, Option<i64>), reason: &str| {
            let settling = stale.map(|since| json!({"since": since, "share": 0.5}));
            json!({"id": id, "microserviceId": id, "reason": reason, "reads": reads, "gives": "results", "lag": 0,
                "completeThrough": watermark, "settling": settling})
        };
        let both = json!([resource("W/b", &["W/a"], second, "Running"), resource("W/a", &[], first, reason)]);
        serde_json::from_value(both).unwrap()
    }

    #[test]
    fn a_stage_is_done_only_once_it_has_read_the_corrections_of_its_source() {
        let mut countdown = Countdown::new(Timestamp(100));
        let mut update = |first, second| countdown.update(&chain(first, second, "Running"));
        assert_eq!(update((100, None), (100, None)).unwrap(), "0 of 2 stages settled; waiting for W/a");
        assert!(update((110, Some(90)), (110, None)).unwrap().ends_with("W/a is computing again, 50% done"));
        assert_eq!(update((120, None), (115, None)).unwrap(), "1 of 2 stages settled; waiting for W/b");
        assert!(update((130, None), (130, Some(120))).is_some());
        assert_eq!(update((140, Some(135)), (140, Some(135))), None);
    }

    #[test]
    fn a_suspended_stage_and_those_behind_it_are_named_and_not_waited_for() {
        let mut countdown = Countdown::new(Timestamp(100));
        assert_eq!(countdown.update(&chain((50, None), (50, None), "Suspended")), None);
        assert_eq!(json!(countdown.stopped), json!({"W/a": "Suspended", "W/b": "it reads W/a"}));
    }
}
