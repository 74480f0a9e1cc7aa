//! Passes on the readings that it trusts, and alerts at the sensors that it doesn't.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_events::topics;

use super::rule::{Rule, Severity};
use crate::input::{Source, route};
use crate::plan::{Draft, OWN_TOPIC, Upstreams};
use crate::problem::Problems;
use crate::{Duration, Filter, Flow, Identity, Runtime, schema};

const TOLERANCE: &str = "tolerance is above 0, in the quantity's unit";
const RULES: [(&str, &str); 1] = [("self.tolerance > 0.0", TOLERANCE)];

/// Which sensors to check, and how far they may stray.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "SensorCheck",
        shortname = "check",
        namespaced,
        status = "crate::Status",
        doc = "Passes on the readings that it trusts, and alerts at the sensors that it doesn't."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// The quantity to read, which a Splitter must give.
    #[schemars(with = "schema::Quantity")]
    quantity: String,
    /// How far a sensor may stray from the others of its group, in the quantity's unit.
    tolerance: f64,
    /// A sensor whose value has not changed for this long is stuck, whatever the others read. Outages don't count. By
    /// default never.
    #[schemars(with = "Option<schema::Duration>")]
    stuck_for: Option<String>,
    /// The severity of its alerts. By default Warning.
    severity: Option<Severity>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the trusted readings.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub rule: Rule,
    pub tolerance: f64,
    pub stuck_for: Option<Duration>,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        problems.require(self.tolerance > 0.0, "spec.tolerance", TOLERANCE);
        let stuck_for = problems.length("spec.stuckFor", &self.stuck_for);
        let mut routes = route(&[OWN_TOPIC], &self.copy_to, problems);
        routes.push(vec!["{owner}_alert_event".into(), topics::ALERTS.into()]);
        let source = Source::find("spec", (&Some(self.quantity.clone()), &None), upstreams, problems)?;
        let rule = Rule::new(&source.flow, (None, &self.filter, self.severity), problems);
        let own =
            [("tolerance", json!(self.tolerance), json!(null)), ("stuckFor", json!(stuck_for), json!(null))];
        Some(Draft {
            microservice_id: rule.id("check", &own),
            parameters: super::Parameters::SensorCheck(Parameters {
                rule,
                tolerance: self.tolerance,
                stuck_for,
            }),
            inputs: vec![source.input],
            routes,
            gives_notices: true,
            single_task: false,
            identity: Identity::Name,
        })
    }
}

impl super::Computation for Parameters {
    fn severity(&self) -> Option<Severity> {
        Some(self.rule.severity)
    }

    fn filter(&self) -> Option<&Filter> {
        Some(&self.rule.filter)
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.rule.flow.clone())
    }

    fn describe(&self) -> String {
        let Self { rule: Rule { flow, filter, .. }, tolerance, stuck_for } = self;
        let stuck = stuck_for.map(|length| format!(", and has changed within {length}")).unwrap_or_default();
        format!(
            "Passes on each node's {} while it keeps within {tolerance} of its group's{stuck}{}, and otherwise alerts.",
            flow.quantity,
            filter.describe()
        )
    }
}
