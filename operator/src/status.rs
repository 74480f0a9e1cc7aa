//! A resource's status, in the shape that kstatus reads: Ready, and Reconciling or Stalled only while true.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use swale_crds::{Cause, Condition, Problem, Status};

use crate::desired::DesiredState;
use crate::workload::{pool_selector, selector};

/// The most that an Event's note may have.
const MESSAGE_BYTES: usize = 1_024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Ready,
    /// It needs only time.
    Reconciling,
    /// It needs someone to act.
    Stalled,
    /// It runs no pods, as it was told.
    Suspended,
}

/// How a resource is doing, and why.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Readiness {
    pub(crate) phase: Phase,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Readiness {
    /// From what a pool's pod or an embedded site says of a resource.
    pub(crate) fn of_run(status: &swale_crds::RunStatus) -> Self {
        use swale_crds::RunState::{DiskUnavailable, EngineFailed, RollingOut, Running, StoreUnavailable};
        let phase = match status.reason {
            Running => Phase::Ready,
            RollingOut | StoreUnavailable => Phase::Reconciling,
            DiskUnavailable | EngineFailed => Phase::Stalled,
        };
        Self::new(phase, status.reason.into(), &status.message)
    }

    pub(crate) fn new(phase: Phase, reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
        Self { phase, reason, message }
    }

    pub(crate) fn stored() -> Self {
        Self::new(Phase::Ready, "Stored", "it is data, and runs no pods")
    }

    pub(crate) fn suspended() -> Self {
        Self::new(Phase::Suspended, "Suspended", "spec.runtime asks for no pods; the position is kept")
    }

    pub(crate) fn is(&self, cause: Cause) -> bool {
        self.reason == <&str>::from(cause)
    }

    /// The readiness of a last good spec, behind the `refusal` of the present one if there is one.
    pub(crate) fn behind(&self, refusal: Option<&Self>) -> Self {
        let Some(Self { phase, reason, message }) = refusal else { return self.clone() };
        let problem = &message[..message.floor_char_boundary(MESSAGE_BYTES * 3 / 4)];
        Self::new(*phase, reason, format!("{problem}. The last good spec stays in effect: {}", self.message))
    }

    pub(crate) fn of_problems(problems: &[Problem]) -> Self {
        let Some(Problem { cause, .. }) = problems.first() else { return Self::stored() };
        let messages: Vec<String> = problems.iter().map(Problem::to_string).collect();
        Self::new(Phase::Stalled, (*cause).into(), messages.join(". "))
    }

    pub(crate) fn starting(ready: i32, wanted: i32) -> Self {
        Self::new(Phase::Reconciling, "RollingOut", format!("{ready} of {wanted} pods ready"))
    }

    /// `deployment` must already have the resource's present configuration.
    pub(crate) fn of_rollout(deployment: &Deployment, pods: &[Arc<Pod>]) -> Self {
        let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        if wanted == 0 {
            return Self::suspended();
        }
        // Counts from before the last change, or of a mix of pods, say nothing about the present configuration.
        let status = deployment.status.as_ref().filter(|status| {
            status.observed_generation >= deployment.metadata.generation
                && status.updated_replicas == status.replicas
        });
        match status.and_then(|status| status.ready_replicas).unwrap_or(0) {
            ready if ready == wanted => {
                Self::new(Phase::Ready, "Running", format!("{ready} of {wanted} pods ready"))
            }
            ready => status
                .and_then(|_| crate::pods::trouble(deployment, pods.iter().map(Arc::as_ref)))
                .unwrap_or_else(|| Self::starting(ready, wanted)),
        }
    }
}

/// Equal to `previous` unless something has changed, so that nothing is written at rest.
pub(crate) fn status(
    desired: &DesiredState,
    previous: &Status,
    readiness: &Readiness,
    pods: Option<&Deployment>,
    now: jiff::Timestamp,
) -> Status {
    let now = jiff::Timestamp::from_second(now.as_second()).unwrap_or(now);
    let generation = desired.object.metadata.generation.unwrap_or_default();
    let warnings = desired.outcome.iter().flat_map(|work| work.stage.parameters.warnings());
    let message =
        warnings.fold(readiness.message.clone(), |message, warning| format!("{message}. Warning: {warning}"));
    let condition = |(type_, holds): (&str, bool)| {
        let status = if holds { "True" } else { "False" };
        let same = previous.conditions.iter().find(|old| old.type_ == type_ && old.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: readiness.reason.into(),
            message: message.clone(),
            observed_generation: generation,
            last_transition_time: same.map_or(now, |old| old.last_transition_time),
        }
    };
    let abnormal = match readiness.phase {
        Phase::Reconciling => Some(("Reconciling", true)),
        Phase::Stalled => Some(("Stalled", true)),
        Phase::Ready | Phase::Suspended => None,
    };
    let labels = desired.planned.pool.as_deref().map_or_else(|| selector(&desired.id), pool_selector);
    let labels: Vec<String> = labels.iter().map(|(label, value)| format!("{label}={value}")).collect();
    Status {
        conditions: [("Ready", readiness.phase == Phase::Ready)]
            .into_iter()
            .chain(abnormal)
            .map(condition)
            .collect(),
        observed_generation: generation,
        replicas: pods.and_then(|deployment| deployment.status.as_ref()?.replicas).unwrap_or(0),
        selector: Some(labels.join(",")),
        ..desired.planned.clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::Namespace;

    fn at(second: i64) -> jiff::Timestamp {
        jiff::Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_resource_is_ready_only_once_its_present_configuration_has_rolled_out() {
        let counts = |generation: i64, updated: i32, ready: i32| json!({"observedGeneration": generation, "replicas": 2, "updatedReplicas": updated, "readyReplicas": ready});
        for (replicas, status, phase) in [
            (2, Value::Null, Phase::Reconciling),
            (2, counts(6, 2, 2), Phase::Reconciling),
            (2, counts(7, 0, 2), Phase::Reconciling),
            (2, counts(7, 2, 1), Phase::Reconciling),
            (2, counts(7, 2, 2), Phase::Ready),
            (0, counts(7, 2, 2), Phase::Suspended),
        ] {
            let spec = json!({"replicas": replicas, "selector": {}, "template": {}});
            let deployment = json!({"metadata": {"generation": 7}, "spec": spec, "status": status});
            assert_eq!(
                Readiness::of_rollout(&serde_json::from_value(deployment).unwrap(), &[]).phase,
                phase,
                "{status}"
            );
        }
    }

    #[test]
    fn a_refusal_of_any_length_leaves_room_for_how_the_last_good_spec_is_doing() {
        let refusal = Readiness::new(Phase::Stalled, "InvalidSpec", "é".repeat(MESSAGE_BYTES));
        let Readiness { phase, reason, message } = Readiness::starting(0, 1).behind(Some(&refusal));
        assert_eq!((phase, reason), (Phase::Stalled, "InvalidSpec"));
        assert!(message.ends_with("é. The last good spec stays in effect: 0 of 1 pods ready"), "{message}");
    }

    #[test]
    fn a_status_changes_only_with_its_verdict() {
        let mut namespace = Namespace::with_average();
        let starting =
            status(&namespace.pass(0, "a"), &Status::default(), &Readiness::starting(0, 1), None, at(1));
        namespace.object("a").data["status"] = json!(starting);
        let desired = namespace.pass(2_000, "a");
        assert_eq!(
            status(&desired, &desired.recorded, &Readiness::starting(0, 1), None, at(2)),
            desired.recorded
        );

        let readiness = Readiness::new(Phase::Stalled, "Conflict", "");
        let stalled = status(&desired, &desired.recorded, &readiness, None, at(3)).conditions;
        let stalled: Vec<_> =
            stalled.iter().map(|one| (&*one.type_, &*one.status, one.last_transition_time)).collect();
        assert_eq!(stalled, [("Ready", "False", at(1)), ("Stalled", "True", at(3))]);
    }
}
