//! Watches the nodes on which rules and Actuators depend. Nobody need write one: the plan adds one for each Ingestion
//! that has such nodes, and works out from the other resources what it is to watch.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use swale_events::{limits, topics};

use super::ingestion;
use super::inputs::Variable;
use super::rule::Severity;
use super::window::Time;
use crate::plan::{Draft, Upstreams};
use crate::problem::Problems;
use crate::{
    API_VERSION, Duration, Filter, GroupBy, Identity, Kind, MicroserviceId, Resource, ResourceId, Runtime,
    Stage,
};

/// Where nodes share a key, the readings of one whose clock is this slow are late beside those of the others.
const SHARED_KEY_LAG: Duration = Duration::from_millis(limits::CLOCK_TOLERANCE_MILLIS);
const MIN_LAG: Duration = Duration::from_seconds(1);

/// Whose nodes to watch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "kubernetes", derive(kube::CustomResource))]
#[cfg_attr(
    feature = "kubernetes",
    kube(
        group = "swale.dev",
        version = "v1alpha1",
        kind = "HealthCheck",
        shortname = "health",
        namespaced,
        status = "crate::Status",
        doc = "Alerts when a node that a rule depends on is silent, never heard, or has a wrong clock. Swale adds it by itself."
    )
)]
pub(crate) struct Spec {
    /// The Ingestion that takes the nodes' readings, as Ingestion/name.
    #[schemars(with = "crate::schema::Text")]
    from: String,
    #[serde(default)]
    runtime: Runtime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub from: String,
    /// What the names in a refused upload mean.
    pub ingestion: ingestion::Parameters,
    pub watches: Vec<Watch>,
    /// Whether it waits for the nodes that Inventories list. Only that of the oldest Ingestion does.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub expects_listed_nodes: bool,
}

impl Parameters {
    pub(crate) fn has_work(&self) -> bool {
        !self.watches.is_empty() || self.expects_listed_nodes
    }
}

/// One way in which readings reach a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    pub resource: String,
    pub need: Need,
    pub severity: Severity,
    pub quantity: String,
    /// Each `where` on the way. A node must pass them all.
    pub filters: BTreeSet<Filter>,
    /// The resource passes over readings whose timestamps are further behind.
    pub max_lag: Option<Duration>,
}

/// What a resource needs of the nodes that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    /// A rule or an Actuator is blind without their readings.
    Readings,
    /// A Pattern with `silentFor` tells of each node's silence by itself.
    FirstReading,
    /// Any other resource needs only the nodes that it names in full to exist.
    NamedNodes,
}

impl Watch {
    /// The group, if just one is allowed.
    pub fn only_group(&self) -> Option<&str> {
        let mut lone = self.filters.iter().filter(|filter| filter.groups.len() == 1);
        lone.find_map(|filter| Filter::in_full(&filter.groups).next())
    }

    /// The nodes that are named in full.
    pub fn named_nodes(&self) -> impl Iterator<Item = &str> {
        self.filters.iter().flat_map(|filter| Filter::in_full(&filter.nodes))
    }
}

/// The spec of the HealthCheck that Swale adds for an `ingestion`. It has the Ingestion's name.
pub fn spec_for(ingestion: &ResourceId) -> serde_json::Value {
    json!({"from": ingestion.to_string()})
}

/// A HealthCheck for each Ingestion among `resources` that has none.
pub(crate) fn missing(resources: &[Resource]) -> Vec<Resource> {
    let checks = || resources.iter().filter(|resource| resource.id.kind == Kind::HealthCheck);
    let has_check = |ingestion: &ResourceId| {
        checks()
            .any(|check| check.id.name == ingestion.name || *check.spec.sources()[0] == ingestion.to_string())
    };
    let manifest = |id: &ResourceId| json!({"apiVersion": API_VERSION, "kind": Kind::HealthCheck, "metadata": {"name": id.name}, "spec": spec_for(id)});
    let ingestions = resources.iter().map(|resource| &resource.id).filter(|id| id.kind == Kind::Ingestion);
    ingestions.filter(|id| !has_check(id)).flat_map(|id| Resource::decode(&manifest(id))).collect()
}

impl super::Spec for Spec {
    fn draft(&self, upstreams: &Upstreams<'_>, problems: &mut Problems) -> Option<Draft> {
        let id: ResourceId = problems.check("spec.from", self.from.parse())?;
        let ingestion = upstreams.source(&id, "spec.from", problems)?;
        let super::Parameters::Ingestion(given) = &ingestion.parameters else {
            return problems.check("spec.from", Err("name an Ingestion".into()));
        };
        let quantities = ingestion.parameters.computation().claimed_quantities();
        let all = upstreams.running().flat_map(|stage| watches_of(stage, upstreams));
        let watches = Vec::from_iter(all.filter(|watch| quantities.contains(watch.quantity.as_str())));
        // A node that has never been heard belongs to no known group, and so to no partition.
        let single_task = watches.iter().any(|watch| watch.named_nodes().next().is_some());
        let mut ingestions = upstreams.running().filter(|stage| stage.id.kind == Kind::Ingestion);
        let is_oldest = ingestions.next().is_some_and(|oldest| oldest.id == id);
        let expects_listed_nodes = is_oldest && !upstreams.inventories.is_empty();
        // Readings from a clock that is ahead, or not set, get no further than a dead letter.
        let mut inputs = Vec::from(
            [&ingestion.routes[0][0], &ingestion.dead_letter_topic].map(|topic| ingestion.as_input(topic)),
        );
        // A listed node may have only the quantities of another Ingestion.
        if expects_listed_nodes && ingestions.next().is_some() {
            inputs.push(upstreams.shared_input(topics::TELEMETRY));
        }
        Some(Draft {
            microservice_id: MicroserviceId::new(format!("health_check_{}", id.name), &[]),
            parameters: super::Parameters::HealthCheck(Parameters {
                from: self.from.clone(),
                ingestion: ingestion::Parameters {
                    calibrations: Vec::new(),
                    exclusions: Vec::new(),
                    ..given.clone()
                },
                watches,
                expects_listed_nodes,
            }),
            inputs,
            routes: vec![vec![topics::HEALTH_ALERTS.into()]],
            gives_notices: false,
            single_task,
            identity: Identity::Name,
        })
    }

    fn sources(&self) -> Vec<&String> {
        vec![&self.from]
    }
}

/// Follows a stage's inputs back to the Splitters, and gives a watch for each quantity that it reaches.
fn watches_of(stage: &Stage, upstreams: &Upstreams<'_>) -> BTreeSet<Watch> {
    let Some(start) = first_watch(stage, upstreams) else { return BTreeSet::new() };
    let (mut found, mut visited, mut unvisited) = (BTreeSet::new(), BTreeSet::new(), vec![(stage, start)]);
    while let Some((stage, watch)) = unvisited.pop() {
        for (input, watch) in pass_through(stage, watch) {
            let input = &stage.inputs[input];
            let Some(source) = input.upstream.as_ref().and_then(|up| upstreams.stage(&up.id)) else {
                continue;
            };
            if let super::Parameters::Splitter(splitter) = &source.parameters {
                let routes = splitter.quantities.iter().zip(&source.routes);
                let given = routes.filter(|(_, route)| route[0] == input.topic);
                found.extend(given.map(|(name, _)| Watch { quantity: name.to_string(), ..watch.clone() }));
            } else if visited.insert((&source.id, watch.clone())) {
                unvisited.push((source, watch));
            }
        }
    }
    found.retain(|watch| watch.need != Need::NamedNodes || watch.named_nodes().next().is_some());
    found
}

/// What the stage itself needs, with no quantity yet. None if it reads nothing from a Splitter.
fn first_watch(stage: &Stage, upstreams: &Upstreams<'_>) -> Option<Watch> {
    let computation = stage.parameters.computation();
    let is_by_node = computation.flow().is_some_and(|flow| flow.group_by == GroupBy::Node);
    let (need, severity, max_lag) = match (&stage.parameters, computation.needs_readings()) {
        (super::Parameters::Actuator(given), _) => {
            let source = upstreams.stage(&stage.inputs[0].upstream.as_ref()?.id)?;
            let lag = Duration::from_millis(given.max_age.millis() - upstreams.delay(source).total.millis());
            (Need::Readings, given.severity, Some(lag.max(MIN_LAG)))
        }
        (_, Some(severity)) if stage.parameters.is_about_silence() && is_by_node => {
            (Need::FirstReading, severity, None)
        }
        (_, Some(severity)) => (Need::Readings, severity, computation.max_lag().map(|lag| lag.max(MIN_LAG))),
        _ if stage.id.kind.gives_results() => (Need::NamedNodes, Severity::Warning, None),
        _ => return None,
    };
    Some(Watch {
        resource: stage.id.to_string(),
        need,
        severity: severity.max(Severity::Warning),
        quantity: String::new(),
        filters: BTreeSet::new(),
        max_lag,
    })
}

/// What a `watch` on a stage's output asks of each of its inputs, by the input's index.
fn pass_through(stage: &Stage, mut watch: Watch) -> Vec<(usize, Watch)> {
    let computation = stage.parameters.computation();
    let group_by = computation.flow().map_or(GroupBy::Node, |flow| flow.group_by);
    // A later `where` can't tell apart the nodes that this stage has taken together.
    watch.filters = watch.filters.iter().map(|filter| filter.under(group_by)).collect();
    watch.filters.extend(computation.filter().cloned());
    watch.filters.retain(|filter| !filter.is_empty());
    if group_by != GroupBy::Node {
        watch.max_lag = Some(watch.max_lag.map_or(SHARED_KEY_LAG, |lag| lag.min(SHARED_KEY_LAG)));
    }
    if let Some(variables) = computation.variables() {
        let of_one = |Variable { input, group, node, otherwise, .. }: &Variable| {
            let mut watch = watch.clone();
            // With `otherwise` the user has said what silence means.
            if otherwise.is_some() {
                watch.need = Need::NamedNodes;
            }
            if let Some(group) = group {
                let (groups, nodes) = ([group.clone()].into(), node.iter().cloned().collect());
                watch.filters = [Filter { groups, nodes, ..Filter::default() }].into();
            }
            (*input, watch)
        };
        return variables.iter().map(of_one).collect();
    }
    match &stage.parameters {
        super::Parameters::WindowedAverage(given) | super::Parameters::WindowedStatistic(given)
            if given.window.time == Time::Ingestion =>
        {
            vec![(0, Watch { max_lag: None, ..watch })]
        }
        // Its second input is its rule's own.
        super::Parameters::Actuator(_) => vec![(0, watch)],
        _ => (0..stage.inputs.len()).map(|input| (input, watch.clone())).collect(),
    }
}

impl super::Computation for Parameters {
    fn describe(&self) -> String {
        "Alerts when a node that a rule or a device depends on is silent, is never heard, or has a wrong clock."
            .into()
    }
}
