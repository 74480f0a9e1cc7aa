//! Which Secrets a Sink may mount.

use std::collections::BTreeSet;

use swale_crds::{Parameters, Stage};

use crate::desired::DesiredState;
use crate::status::{Phase, Readiness};

/// Marks a Secret as meant for Sinks.
pub(crate) const LABEL: &str = "swale.dev/sink=true";

/// The names of the labelled Secrets. None if a Sink may mount any.
#[derive(Default)]
pub(crate) struct SinkSecrets(pub(crate) Option<BTreeSet<String>>);

impl SinkSecrets {
    pub(crate) fn obstacle(&self, stage: &Stage) -> Option<Readiness> {
        let (Some(labelled), Parameters::Sink(sink)) = (&self.0, &stage.parameters) else { return None };
        let name = sink.destination.secrets().into_keys().find(|name| !labelled.contains(*name))?;
        let message = format!(
            "the Secret {name} is absent, or not for Sinks; `kubectl label secret {name} {LABEL}` allows it"
        );
        Some(Readiness::new(Phase::Stalled, "SecretNotAllowed", message))
    }

    /// Stops each Sink that has an obstacle, so that no pod mounts its Secrets. It carries on once they are labelled.
    pub(crate) fn enforce(&self, desired_states: &mut [DesiredState]) {
        for desired in desired_states {
            if let Some(obstacle) = desired.outcome.as_ref().ok().and_then(|work| self.obstacle(&work.stage))
            {
                desired.outcome = Err(obstacle);
            }
        }
    }
}
