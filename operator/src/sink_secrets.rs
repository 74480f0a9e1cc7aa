//! Which Secrets a Sink or a Report may mount.

use std::collections::BTreeSet;

use swale_crds::Stage;

use crate::desired::DesiredState;
use crate::status::{Phase, Readiness};

/// Marks a Secret as meant for Sinks.
pub(crate) const LABEL: &str = "swale.dev/sink=true";

#[derive(Default)]
pub(crate) struct SinkSecrets {
    pub(crate) namespace: String,
    /// The names of the labelled Secrets. None if a Sink may mount any.
    pub(crate) labelled: Option<BTreeSet<String>>,
}

impl SinkSecrets {
    pub(crate) fn obstacle(&self, stage: &Stage) -> Option<Readiness> {
        let labelled = self.labelled.as_ref()?;
        let names =
            Vec::from_iter(stage.parameters.secrets().into_keys().filter(|name| !labelled.contains(*name)));
        if names.is_empty() {
            return None;
        }
        let message = format!(
            "a {} may use only Secrets that exist and are labelled for Sinks; run `kubectl -n {} label secret {} {LABEL}`",
            stage.id.kind,
            self.namespace,
            names.join(" ")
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
