//! A record of each day, week or month, which is kept and may be mailed.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_events::topics;

pub use super::calendar::Every;
use super::destination::Secret;
use super::ingestion::{Calibration, Exclusion};
use super::notification::{MAX_RECIPIENTS, check_addresses};
use crate::input::in_words;
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{
    Duration, Filter, GroupBy, Identity, Input, Kind, MicroserviceId, Quantity, ResourceId, ResourceSummary,
    Runtime, Stage, schema,
};

const MAX_INPUTS: usize = 50;
const DEFAULT_GRACE: Duration = Duration::from_seconds(600);
const ONE_SOURCE: &str = "needs either `quantity` or `from`, and not both";
const INPUT_RULES: [(&str, &str); 1] = [("has(self.quantity) != has(self.from)", ONE_SOURCE)];

/// What to report, how often, and to whom.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Report",
        shortname = "rpt",
        namespaced,
        status = "crate::Status",
        doc = "Keeps a record of each day, week or month, and mails it."
    )
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// The period that one report covers. A week starts on Monday.
    every: Every,
    /// The time zone of its days, such as Europe/Amsterdam. By default UTC.
    #[schemars(with = "Option<schema::Text>")]
    time_zone: Option<String>,
    /// What to report. Each entry has one of the two fields below.
    #[schemars(length(min = 1, max = MAX_INPUTS))]
    inputs: Vec<Listed>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    email: Option<EmailSpec>,
    /// How long a report waits after its period's end, and after the last late reading. By default 10m.
    #[schemars(with = "Option<schema::Length>")]
    grace: Option<String>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&INPUT_RULES)))]
struct Listed {
    /// The readings of an Ingestion's quantity.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// A resource's results, or a rule's alerts, as Kind/name.
    #[schemars(with = "Option<schema::Origin>")]
    from: Option<String>,
}

/// Who gets each report by e-mail. By default nobody.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EmailSpec {
    /// Plain addresses, such as quality@example.org.
    #[schemars(length(min = 1, max = MAX_RECIPIENTS))]
    to: Vec<String>,
    /// The sender's address. By default the Secret's `from`, or its `username`.
    #[schemars(with = "Option<schema::Text>")]
    from: Option<String>,
    /// A Secret with `host`, and perhaps `port`, `tls`, `username`, `password`, `from` and `ca.crt`.
    server_from: Secret,
}

/// It holds all that a report needs of other resources, since an engine is given no other stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub every: Every,
    pub time_zone: String,
    pub quantities: BTreeSet<Quantity>,
    pub sources: Vec<Source>,
    #[serde(rename = "where")]
    pub filter: Filter,
    /// Those of the quantities, and of all that the sources are computed from.
    pub calibrations: Vec<Calibration>,
    pub exclusions: Vec<Exclusion>,
    /// What a report is made from. A topic is here once for each stage that writes it. The Report's own stage doesn't
    /// read these, so that a reading costs no more for it.
    pub inputs: Vec<Input>,
    pub email: Option<Email>,
    pub grace: Duration,
    /// How long after its timestamp the slowest source's event goes out.
    pub delay: Duration,
}

/// A resource that is named in `from`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub id: ResourceId,
    pub topic: crate::Topic,
    pub microservice_id: String,
    pub description: String,
    pub quantity: Option<String>,
    pub group_by: GroupBy,
    pub hop: Option<Duration>,
    /// Of a Threshold with limits: those, and the quantity or the `Kind/name` that it holds against them.
    pub above: Option<f64>,
    pub below: Option<f64>,
    pub watches: Option<String>,
    /// Its own `where`.
    #[serde(rename = "where")]
    pub filter: Filter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Email {
    pub to: Vec<String>,
    pub from: Option<String>,
    /// The name of a Secret.
    pub server_from: String,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        problems.require(!self.inputs.is_empty(), "spec.inputs", "is empty; name at least one");
        problems.at_most("spec.inputs", self.inputs.len(), MAX_INPUTS);
        let time_zone = problems.time_zone("spec.timeZone", &self.time_zone);
        let mut parameters = Parameters {
            every: self.every,
            time_zone: time_zone.unwrap_or_default(),
            quantities: BTreeSet::new(),
            sources: Vec::new(),
            filter: self.filter.clone().unwrap_or_default(),
            calibrations: Vec::new(),
            exclusions: Vec::new(),
            inputs: Vec::new(),
            email: self.email.as_ref().map(|given| given.check(problems)),
            grace: problems.length("spec.grace", &self.grace).unwrap_or(DEFAULT_GRACE),
            delay: Duration::ZERO,
        };
        for (nth, listed) in self.inputs.iter().enumerate() {
            let input = parameters.add(&format!("spec.inputs[{nth}]"), listed, upstreams, problems);
            parameters.inputs.extend(input.filter(|input| !parameters.inputs.contains(input)));
        }
        parameters.add_calibrations(upstreams);
        let acknowledgements = upstreams.shared_input(topics::ACKNOWLEDGEMENTS);
        if parameters.sources.iter().any(|source| source.id.kind.is_rule()) {
            parameters.inputs.push(acknowledgements.clone());
        }

        let sources = BTreeSet::from_iter(parameters.sources.iter().map(|source| source.id.to_string()));
        let id = [
            ("inputs", json!([parameters.quantities, sources]), Value::Null),
            ("where", json!(parameters.filter), json!({})),
            ("timeZone", json!(parameters.time_zone), json!("UTC")),
        ];
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("report_{}", self.every).to_lowercase(), &id),
            parameters: super::Parameters::Report(parameters),
            // A stage needs an input, and this one is nearly empty.
            inputs: vec![acknowledgements],
            routes: vec![vec![topics::HEALTH_ALERTS.into()]],
            gives_notices: false,
            single_task: true,
            identity: Identity::Name,
        })
    }
}

impl EmailSpec {
    fn check(&self, problems: &mut Problems) -> Email {
        check_addresses(&self.to, self.from.as_deref(), problems);
        let server_from = self.server_from.check("spec.email.serverFrom", problems);
        Email { to: self.to.clone(), from: self.from.clone(), server_from }
    }
}

impl Parameters {
    fn add(
        &mut self,
        at: &str,
        listed: &Listed,
        upstreams: &Upstreams<'_>,
        problems: &mut Problems,
    ) -> Option<Input> {
        let stage = match (&listed.quantity, &listed.from) {
            (Some(name), None) => {
                let field = format!("{at}.quantity");
                self.quantities.insert(problems.check(&field, name.parse())?);
                let ingestion = upstreams.running().find(|stage| {
                    stage.id.kind == Kind::Ingestion
                        && stage.parameters.computation().claimed_quantities().contains(name.as_str())
                });
                if ingestion.is_none() {
                    upstreams.lack_quantity(Kind::Ingestion, name, &field, problems);
                }
                ingestion?
            }
            (None, Some(id)) => {
                let field = format!("{at}.from");
                let id: ResourceId = problems.check(&field, id.parse())?;
                if !id.kind.gives_results() && !id.kind.is_rule() {
                    let message =
                        format!("{id} gives no results and is no rule; use `quantity` for readings");
                    return problems.check(field, Err(message));
                }
                let stage = upstreams.source(&id, &field, problems)?;
                if self.sources.iter().all(|source| source.id != id) {
                    self.sources.push(Source::of(stage));
                }
                stage
            }
            _ => return problems.check(at, Err(ONE_SOURCE.into())),
        };
        self.delay = self.delay.max(upstreams.delay(stage).total);
        Some(stage.as_input(&stage.routes[0][0]))
    }

    fn add_calibrations(&mut self, upstreams: &Upstreams<'_>) {
        let mut quantities = BTreeSet::from_iter(self.quantities.iter().map(Quantity::as_str));
        let mut unvisited = Vec::from_iter(self.sources.iter().map(|source| &source.id));
        let mut visited = BTreeSet::new();
        while let Some(id) = unvisited.pop() {
            let Some(stage) = upstreams.stage(id).filter(|_| visited.insert(id)) else { continue };
            for input in &stage.inputs {
                match quantity_on(input) {
                    Some(quantity) => _ = quantities.insert(quantity),
                    None => unvisited.extend(input.upstream.as_ref().map(|upstream| &upstream.id)),
                }
            }
        }
        for stage in upstreams.running() {
            let super::Parameters::Ingestion(given) = &stage.parameters else { continue };
            let ours = &stage.parameters.computation().claimed_quantities() & &quantities;
            let calibrations = given.calibrations.iter().filter(|one| ours.contains(one.quantity.as_str()));
            self.calibrations.extend(calibrations.cloned());
            let is_ours = |one: &&Exclusion| {
                one.quantity.as_deref().map_or(!ours.is_empty(), |quantity| ours.contains(quantity))
            };
            self.exclusions.extend(given.exclusions.iter().filter(is_ours).cloned());
        }
    }
}

/// The quantity of an input that a Splitter writes.
fn quantity_on(input: &Input) -> Option<&str> {
    input.upstream.as_ref().filter(|upstream| upstream.id.kind == Kind::Splitter)?;
    input.topic.split_once("sensor_telemetry_")?.1.strip_suffix("_measurement_event")
}

impl Source {
    fn of(stage: &Stage) -> Self {
        let computation = stage.parameters.computation();
        let flow = computation.flow().or_else(|| Some(computation.rule()?.flow.clone()));
        let (above, below) = match &stage.parameters {
            super::Parameters::Threshold(given) => (given.above, given.below),
            _ => (None, None),
        };
        let watches = stage.inputs.first().filter(|_| above.or(below).is_some()).and_then(|input| {
            quantity_on(input).map(String::from).or_else(|| Some(input.upstream.as_ref()?.id.to_string()))
        });
        Self {
            id: stage.id.clone(),
            topic: stage.routes[0][0].clone(),
            microservice_id: stage.microservice_id.to_string(),
            description: stage.describe(),
            quantity: flow.as_ref().map(|flow| flow.quantity.to_string()),
            group_by: flow.map_or(GroupBy::Node, |flow| flow.group_by),
            hop: computation.hop(),
            above,
            below,
            watches,
            filter: computation.filter().cloned().unwrap_or_default(),
        }
    }
}

impl super::Computation for Parameters {
    fn describe(&self) -> String {
        let quantities = self.quantities.iter().map(Quantity::to_string);
        let inputs = in_words(quantities.chain(self.sources.iter().map(|source| source.id.to_string())));
        let mailed = self.email.as_ref().map(|email| format!(", and mails that to {}", in_words(&email.to)));
        format!(
            "Every {} in {}, reports {inputs}{}{}.",
            self.every.to_string().to_lowercase(),
            self.time_zone,
            self.filter.describe(),
            mailed.unwrap_or_default()
        )
    }

    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn summarize(&self, stage: &Stage, summary: &mut ResourceSummary) {
        summary
            .reads
            .extend(self.inputs.iter().filter_map(|input| Some(input.upstream.as_ref()?.id.to_string())));
        // The plan's summary has the Inventories once for all.
        summary.report =
            Some(Box::new(Stage { inventories: crate::Inventories::default(), ..stage.clone() }));
    }
}
