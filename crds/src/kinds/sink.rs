//! Hands events to something outside: which events here, and to what in `destination`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_events::topics;

pub use super::destination::{Destination, SecretKey};
use super::destination::{Elasticsearch, MongoDb, Mqtt, Webhook};
use crate::input::in_words;
use crate::plan::{Draft, Upstreams};
use crate::problem::{Cause, Problems};
use crate::{Filter, Identity, Input, Kind, MicroserviceId, Quantity, ResourceId, Runtime, Topic, schema};

const MAX_INPUTS: usize = 50;
const ONE_DESTINATION: &str = "needs exactly one of `mongodb`, `elasticsearch`, `webhook` and `mqtt`";
const RULES: [(&str, &str); 1] = [(
    "[has(self.mongodb), has(self.elasticsearch), has(self.webhook), has(self.mqtt)].exists_one(x, x)",
    ONE_DESTINATION,
)];
const ONE_SOURCE: &str = "needs exactly one of `quantity`, `from` and `deadLetters: true`";
const INPUT_RULES: [(&str, &str); 1] = [(
    "[has(self.quantity), has(self.from), has(self.deadLetters) && self.deadLetters].exists_one(x, x)",
    ONE_SOURCE,
)];

/// What to write, and where.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "Sink",
        shortname = "snk",
        namespaced,
        status = "crate::Status",
        doc = "Writes events to MongoDB, Elasticsearch, a webhook or MQTT."
    )
)]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&RULES)))]
pub(crate) struct Spec {
    /// What it writes.
    #[schemars(length(min = 1, max = MAX_INPUTS))]
    inputs: Vec<Listed>,
    #[serde(rename = "where")]
    filter: Option<Filter>,
    mongodb: Option<MongoDb>,
    elasticsearch: Option<Elasticsearch>,
    webhook: Option<Webhook>,
    mqtt: Option<Mqtt>,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = schema::rules(&INPUT_RULES)))]
struct Listed {
    /// An Ingestion's quantity, with its readings of bad quality.
    #[schemars(with = "Option<schema::Quantity>")]
    quantity: Option<String>,
    /// A resource's results, alerts or commands, as Kind/name.
    #[schemars(with = "Option<schema::Origin>")]
    from: Option<String>,
    /// Every resource's dead letters.
    dead_letters: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    pub quantities: BTreeSet<Quantity>,
    pub sources: BTreeSet<ResourceId>,
    pub dead_letters: bool,
    #[serde(rename = "where")]
    pub filter: Filter,
    pub destination: Destination,
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        problems.require(!self.inputs.is_empty(), "spec.inputs", "is empty; name at least one");
        problems.at_most("spec.inputs", self.inputs.len(), MAX_INPUTS);
        let destination = match (&self.mongodb, &self.elasticsearch, &self.webhook, &self.mqtt) {
            (Some(given), None, None, None) => given.check(problems),
            (None, Some(given), None, None) => given.check(problems),
            (None, None, Some(given), None) => given.check(problems),
            (None, None, None, Some(given)) => given.check(problems),
            _ => return problems.check("spec", Err(ONE_DESTINATION.into())),
        };
        let mut parameters = Parameters {
            quantities: BTreeSet::new(),
            sources: BTreeSet::new(),
            dead_letters: false,
            filter: self.filter.clone().unwrap_or_default(),
            destination,
        };
        let listed = self.inputs.iter().enumerate();
        let mut inputs: Vec<_> = listed
            .filter_map(|(nth, listed)| {
                parameters.add(&format!("spec.inputs[{nth}]"), listed, upstreams, problems)
            })
            .collect();
        // The dead letters last, since they have no place in a drawing of the pipeline.
        inputs.sort_by_key(|input| (input.upstream.is_none(), input.topic.clone()));
        inputs.dedup_by(|one, other| one.topic == other.topic);
        let id = [
            (
                "inputs",
                json!([parameters.quantities, parameters.sources, parameters.dead_letters]),
                json!(null),
            ),
            ("where", json!(parameters.filter), json!({})),
            ("destination", json!(parameters.destination), json!(null)),
        ];
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("sink_{}", parameters.destination.word()), &id),
            parameters: super::Parameters::Sink(parameters),
            inputs,
            routes: Vec::new(),
            gives_notices: false,
            single_task: false,
            identity: Identity::Name,
        })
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
        let stage = match (&listed.quantity, &listed.from, listed.dead_letters.unwrap_or(false)) {
            (Some(name), None, false) => {
                let field = format!("{at}.quantity");
                self.quantities.insert(problems.check(&field, name.parse())?);
                let ingestions = upstreams.running().filter(|stage| stage.id.kind == Kind::Ingestion);
                let mut givers = ingestions
                    .filter(|stage| stage.parameters.computation().claimed_quantities().contains(&**name));
                let message =
                    format!("no Ingestion has {name}; add it to one that runs, or for a Formula use `from`");
                givers.next().ok_or_else(|| problems.add(Cause::QuantityMissing, field, message)).ok()?
            }
            (None, Some(id), false) => {
                let field = format!("{at}.from");
                let id: ResourceId = problems.check(&field, id.parse())?;
                if !id.kind.signs_its_events() {
                    return problems.check(
                        field,
                        Err(format!("{id} gives no results, alerts or commands; use `quantity`")),
                    );
                }
                self.sources.insert(id.clone());
                upstreams.stage(&id).map_err(|(cause, why)| problems.add(cause, field, why)).ok()?
            }
            (None, None, true) => {
                self.dead_letters = true;
                return Some(Input {
                    topic: Topic::new(upstreams.topic_prefix, topics::DEAD_LETTERS),
                    upstream: None,
                });
            }
            _ => return problems.check(at, Err(ONE_SOURCE.into())),
        };
        Some(stage.as_input(&stage.routes[0][0]))
    }
}

impl super::Computation for Parameters {
    fn warnings(&self) -> Vec<String> {
        self.destination.warnings()
    }

    fn filter(&self) -> Option<&Filter> {
        Some(&self.filter)
    }

    fn describe(&self) -> String {
        let named = self
            .quantities
            .iter()
            .map(Quantity::to_string)
            .chain(self.sources.iter().map(ResourceId::to_string));
        let inputs = in_words(named.chain(self.dead_letters.then(|| "the dead letters".into())));
        format!("Writes {inputs} to {}{}.", self.destination.describe(), self.filter.describe())
    }
}
