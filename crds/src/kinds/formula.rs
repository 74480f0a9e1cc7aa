//! A new quantity, computed from others.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_expressions::{Compiled, Names};

use crate::input::{Source, in_words, route};
use crate::plan::{Draft, OWN_TOPIC, Upstreams};
use crate::problem::{Problems, check_text};
use crate::{Duration, Filter, Flow, GroupBy, Identity, MicroserviceId, Quantity, Runtime, schema};

const MAX_INPUTS: usize = 8;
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
        doc = "A new quantity, computed from one key's latest inputs."
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// The name of the new quantity.
    #[schemars(with = "schema::Quantity")]
    name: String,
    /// Its unit.
    #[schemars(with = "Option<schema::Text>")]
    unit: Option<String>,
    /// The expression's variables, each with what it stands for.
    #[schemars(extend("minProperties" = 1, "maxProperties" = MAX_INPUTS))]
    inputs: BTreeMap<String, InputSpec>,
    /// How far apart the inputs' timestamps may lie. By default 0s.
    #[schemars(with = "Option<schema::Duration>")]
    tolerance: Option<String>,
    /// In CEL, with exp, ln, sqrt and pow. Every number is a double.
    #[schemars(with = "schema::Expression")]
    expression: String,
    /// Joins the inputs of All nodes, of each Group, or of each Node. By default as the finest input.
    group_by: Option<GroupBy>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    /// A topic of your naming that also gets the results.
    #[schemars(with = "Option<schema::UsersTopic>")]
    copy_to: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&[schema::QUANTITY_OR_FROM])))]
struct InputSpec {
    /// The quantity to read, which a Splitter must give. Use this or `from`.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// Another resource whose results to read, as Kind/name. Use this or `quantity`.
    #[schemars(with = "Option<schema::Results>")]
    from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub flow: Flow,
    pub unit: Option<String>,
    pub variables: Vec<Variable>,
    pub tolerance: Duration,
    pub expression: String,
    #[serde(rename = "where")]
    pub filter: Filter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    /// Its place among the stage's inputs.
    pub input: usize,
    /// If coarser than the formula's, each value serves every key that it covers.
    pub group_by: GroupBy,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let quantity = problems.check("spec.name", self.name.parse::<Quantity>());
        check_text("spec.unit".into(), self.unit.as_deref(), problems);
        problems.require((1..=MAX_INPUTS).contains(&self.inputs.len()), "spec.inputs", "give 1 to 8");
        let tolerance = problems.duration("spec.tolerance", &self.tolerance, Duration::ZERO);
        let names = Names { numbers: self.inputs.keys().cloned().collect(), texts: Vec::new() };
        problems.check("spec.expression", names.number(&self.expression));
        let routes = route(&[OWN_TOPIC], &self.copy_to, problems);
        let sources = self.inputs.iter().map(|(name, InputSpec { quantity, from })| {
            problems.require(schema::is_variable(name), "spec.inputs", schema::VARIABLE);
            Source::find(&format!("spec.inputs.{name}"), (quantity, from), upstreams, problems)
        });
        let sources: Vec<_> = sources.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;

        let finest = &sources.iter().max_by_key(|source| source.flow.group_by)?.flow;
        let filter = self.filter.clone().unwrap_or_default();
        let delay = sources.iter().map(|source| source.flow.delay).max()?;
        let flow = Flow {
            quantity: quantity?,
            delay,
            has_bounds: false,
            ..finest.narrowed(self.group_by, &filter, problems)
        };
        let mut inputs = Vec::new();
        let variables = names.numbers.iter().zip(&sources).map(|(name, source)| Variable {
            name: name.clone(),
            input: source.place_in(&mut inputs),
            group_by: source.flow.group_by.min(flow.group_by),
        });
        let variables = variables.collect();
        let ids: BTreeMap<_, _> = names.numbers.iter().zip(sources.iter().map(Source::id)).collect();
        let others = [
            ("unit", json!(self.unit), json!(null)),
            ("inputs", json!(ids), json!(null)),
            ("tolerance", json!(tolerance.millis()), json!(0)),
            ("expression", json!(self.expression.trim()), json!(null)),
            ("groupBy", json!(flow.group_by), json!(finest.group_by)),
            ("where", json!(filter), json!({})),
        ];
        let (unit, expression) = (self.unit.clone(), self.expression.trim().into());
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("formula_{}", flow.quantity), &others),
            single_task: flow.group_by == GroupBy::All,
            parameters: super::Parameters::Formula(Parameters {
                flow,
                unit,
                variables,
                tolerance,
                expression,
                filter,
            }),
            inputs,
            routes,
            gives_notices: false,
            identity: Identity::Name,
        })
    }

    fn sources(&self) -> Vec<&String> {
        self.inputs.values().flat_map(|input| &input.from).collect()
    }
}

impl Parameters {
    /// Its numbers are the variables, in their order.
    pub fn compile(&self) -> Result<Compiled<f64>, String> {
        let numbers = self.variables.iter().map(|variable| variable.name.clone()).collect();
        Names { numbers, texts: Vec::new() }.number(&self.expression)
    }
}

impl super::Computation for Parameters {
    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn history(&self, _: usize) -> i64 {
        self.tolerance.millis() + self.flow.delay.millis()
    }

    fn flow(&self) -> Option<Flow> {
        Some(self.flow.clone())
    }

    fn describe(&self) -> String {
        let Flow { quantity, group_by, .. } = &self.flow;
        let variables = in_words(self.variables.iter().map(|variable| &variable.name));
        format!("Computes {quantity} from {variables}{}{}.", group_by.describe(), self.filter.describe())
    }
}
