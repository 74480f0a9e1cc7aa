//! Gives each quantity a topic of its own.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ingestion::MAX_QUANTITIES;
use crate::input::in_words;
use crate::plan::{Draft, Upstreams};
use crate::problem::{Cause, Problems};
use crate::{Identity, Kind, MicroserviceId, Quantity, Runtime, Stage, schema};

/// Which quantities to forward.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Splitter",
        shortname = "split",
        namespaced,
        status = "crate::Status",
        doc = "Forwards the good readings of each quantity to a topic of its own."
    )
)]
pub(crate) struct Spec {
    /// The quantities to forward, all from one Ingestion. No other Splitter in the namespace may have any of them.
    #[schemars(with = "Vec<schema::Quantity>", length(min = 1, max = MAX_QUANTITIES))]
    quantities: Vec<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    /// Sorted, as the stage's routes are.
    pub quantities: Vec<Quantity>,
}

impl super::Spec for Spec {
    fn listed_quantities(&self) -> Vec<&str> {
        self.quantities.iter().map(String::as_str).collect()
    }

    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        if self.quantities.is_empty() {
            problems.invalid("spec.quantities", "is empty; name at least one");
        }
        problems.at_most("spec.quantities", self.quantities.len(), MAX_QUANTITIES);
        let mut quantities = BTreeSet::new();
        let mut ingestion: Option<&Stage> = None;
        for (index, name) in self.quantities.iter().enumerate() {
            let field = format!("spec.quantities[{index}]");
            let Some(quantity) = problems.check(&field, name.parse::<Quantity>()) else { continue };
            let giver = upstreams.running().find(|stage| {
                stage.id.kind == Kind::Ingestion
                    && stage.parameters.computation().claimed_quantities().contains(&*quantity)
            });
            match (giver, ingestion) {
                (None, _) => upstreams.lack_quantity(Kind::Ingestion, &quantity, &field, problems),
                (Some(giver), Some(first)) if giver.id != first.id => {
                    let message = format!(
                        "{quantity} comes from {}, and the others from {}; give it a Splitter of its own",
                        giver.id, first.id
                    );
                    problems.add(Cause::SourceUnusable, field, message);
                }
                _ => ingestion = giver,
            }
            quantities.insert(quantity);
        }
        let ingestion = ingestion?;
        let names: Vec<&str> = quantities.iter().map(Quantity::as_str).collect();
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("split_{}", names.join("_")), &[]),
            inputs: vec![ingestion.as_input(&ingestion.routes[0][0])],
            routes: names
                .iter()
                .map(|name| vec![format!("sensor_telemetry_{name}_measurement_event")])
                .collect(),
            parameters: super::Parameters::Splitter(Parameters {
                quantities: quantities.into_iter().collect(),
            }),
            gives_notices: false,
            single_task: false,
            identity: Identity::Name,
        })
    }
}

impl super::Computation for Parameters {
    fn claimed_quantities(&self) -> BTreeSet<&str> {
        self.quantities.iter().map(Quantity::as_str).collect()
    }

    fn describe(&self) -> String {
        let topics = if self.quantities.len() == 1 { "its own topic" } else { "a topic each" };
        format!("Forwards the good readings of {} to {topics}.", in_words(&self.quantities))
    }
}
