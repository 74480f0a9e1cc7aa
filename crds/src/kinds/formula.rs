//! A new quantity, computed from others.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inputs::{
    Constants, Fields, InputSpec, Inputs, Location, MAX_CONSTANTS, MAX_INPUTS, Steps, Variable,
};
use crate::input::{on_one_line, route};
use crate::plan::{Draft, OWN_TOPIC, Upstreams};
use crate::problem::{Problems, check_text};
use crate::{Duration, Filter, Flow, GroupBy, Identity, MicroserviceId, Quantity, Runtime, schema};

const RULES: [(&str, &str); 1] =
    [("self.inputs.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$'))", schema::VARIABLE)];

/// What to compute, and from what.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Formula",
        namespaced,
        status = "crate::Status",
        doc = "A new quantity, computed from the latest values of others."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// The name of the new quantity.
    #[schemars(with = "schema::Quantity")]
    name: String,
    /// The unit of the new quantity.
    #[schemars(with = "Option<schema::Text>")]
    unit: Option<String>,
    /// The expression's variables, each with what it stands for.
    #[schemars(extend("minProperties" = 1, "maxProperties" = MAX_INPUTS))]
    inputs: BTreeMap<String, InputSpec>,
    /// How far apart the timestamps of the inputs without `hold` may lie. By default 0s.
    #[schemars(with = "Option<schema::Duration>")]
    tolerance: Option<String>,
    /// Named numbers that may differ by place. Each has values by `group/node`, by `group`, or for `*`.
    #[schemars(extend("maxProperties" = MAX_CONSTANTS))]
    constants: Option<Constants>,
    /// Named steps, each an expression that the others and the expression may use.
    #[serde(rename = "let")]
    #[schemars(extend("maxProperties" = swale_expressions::MAX_STEPS))]
    steps: Option<Steps>,
    /// The time zone of `hour`, `weekday` and `dayOfYear`, such as Europe/Athens. By default UTC.
    #[schemars(with = "Option<schema::Text>")]
    time_zone: Option<String>,
    location: Option<Location>,
    /// What to compute, such as `t * 1.8 + 32`.
    #[schemars(with = "schema::Expression")]
    expression: String,
    /// Whether to join the inputs of `All` nodes, of each `Group`, or of each `Node`. By default as the finest input
    /// that has no `group`.
    group_by: Option<GroupBy>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the results.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub flow: Flow,
    pub unit: Option<String>,
    #[serde(flatten)]
    pub inputs: Inputs,
    pub expression: String,
    #[serde(rename = "where")]
    pub filter: Filter,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let quantity = problems.check("spec.name", self.name.parse::<Quantity>());
        check_text("spec.unit".into(), self.unit.as_deref(), problems);
        let Self { inputs, tolerance, constants, steps, time_zone, location, .. } = self;
        let fields = Fields { inputs, tolerance, constants, steps, time_zone, location: *location };
        let (mut inputs, expression) = (fields.resolve(problems), self.expression.trim().to_owned());
        if inputs.check_steps(problems) {
            problems.check("spec.expression", inputs.names().number(&self.expression));
        }
        inputs.check_location(&inputs.terms_in([&expression]), problems);
        let routes = route(&[OWN_TOPIC], &self.copy_to, problems);
        let found = fields.find(upstreams, problems)?;

        let filter = self.filter.clone().unwrap_or_default();
        let group_by = self.group_by.unwrap_or(found.default_grouping);
        let flow = Flow { quantity: quantity?, ..found.flow.narrowed(Some(group_by), &filter, problems) };
        let others = [
            ("unit", json!(self.unit), json!(null)),
            ("expression", json!(expression), json!(null)),
            ("groupBy", json!(flow.group_by), json!(found.default_grouping)),
            ("where", json!(filter), json!({})),
        ];
        let others = [&others[..], &inputs.others(&found)].concat();
        let unit = self.unit.clone();
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("formula_{}", flow.quantity), &others),
            single_task: flow.group_by == GroupBy::All || inputs.needs_single_task(),
            inputs: inputs.connect(&found, flow.group_by),
            parameters: super::Parameters::Formula(Parameters { flow, unit, inputs, expression, filter }),
            routes,
            gives_notices: true,
            identity: Identity::Name,
        })
    }

    fn sources(&self) -> Vec<&String> {
        self.inputs.values().flat_map(|input| &input.from).collect()
    }
}

impl super::Computation for Parameters {
    fn variables(&self) -> Option<&[Variable]> {
        Some(&self.inputs.variables)
    }

    fn warnings(&self) -> Vec<String> {
        self.inputs.warnings(&self.inputs.terms_in([&self.expression]), self.flow.group_by)
    }

    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn least_delay(&self, _: Duration) -> Duration {
        let deciding = self.inputs.variables.iter().filter(|variable| !variable.is_held());
        deciding.map(|variable| variable.least_delay).max().unwrap_or_default()
    }

    fn history(&self, input: usize) -> i64 {
        self.inputs.tolerance.millis() + self.flow.delay.millis() + self.inputs.longest_hold(input)
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.flow.clone())
    }

    fn describe(&self) -> String {
        let Flow { quantity, group_by, .. } = &self.flow;
        let (expression, inputs) = (on_one_line(&self.expression), self.inputs.describe());
        format!(
            "Computes {quantity} as `{expression}` from {inputs}{}{}.",
            group_by.describe(),
            self.filter.describe()
        )
    }
}
