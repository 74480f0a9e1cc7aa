use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use swale_events::topics;

use crate::delay::Delay;
use crate::kinds::{controller, error_model, health_check, ingestion, inventory, schedule, windowed};
use crate::problem::{Cause, Problems};
use crate::stage::FORMAT_VERSION;
use crate::{
    GroupBy, Identity, Input, Inventories, Kind, Lineage, MicroserviceId, Parameters, Problem, Resource,
    ResourceId, Runtime, Stage, Topic, group_and_state_topic,
};

/// One resource's part in the plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub id: ResourceId,
    pub runtime: Runtime,
    /// Its configuration, or every reason why it can't run.
    pub outcome: Result<Stage, Vec<Problem>>,
}

/// In a topic of a [`Draft`], this stands for `<kind>_<resource name>`.
const OWNER: &str = "{owner}";
pub(crate) const OWN_TOPIC: &str = "{owner}_event";

/// What a kind makes of its spec. The plan derives the rest, the same way for all kinds.
pub(crate) struct Draft {
    pub(crate) microservice_id: MicroserviceId,
    pub(crate) parameters: Parameters,
    pub(crate) inputs: Vec<Input>,
    /// Without the topic prefix.
    pub(crate) routes: Vec<Vec<String>>,
    pub(crate) gives_notices: bool,
    pub(crate) single_task: bool,
    pub(crate) identity: Identity,
}

/// What a resource can see while it is planned: those that it may read, and its elders.
pub(crate) struct Upstreams<'a> {
    pub(crate) topic_prefix: &'a str,
    pub(crate) inventories: Inventories,
    pub(crate) resources: &'a [Resource],
    pub(crate) planned: Vec<Planned>,
    /// Of the events of each stage that can run.
    delays: BTreeMap<ResourceId, Delay>,
}

/// Plans a namespace's resources, whose IDs must differ. Each comes after those that it reads. One that is
/// only data is left out, unless it has problems. A HealthCheck is added for each Ingestion that has nodes to watch.
pub fn plan(resources: &[Resource], topic_prefix: &str) -> Vec<Planned> {
    let added = health_check::missing(resources);
    let resources = &[resources, &added].concat();
    let (inventories, mut refused) = inventory::gather(resources);
    let mut upstreams =
        Upstreams { topic_prefix, inventories, resources, planned: Vec::new(), delays: BTreeMap::new() };
    let mut in_order: Vec<&Resource> = resources.iter().collect();
    in_order.sort_by_cached_key(|resource| {
        (resource.id.kind.rank(sources(resources, &resource.id).len()), resource.created, resource.id.clone())
    });
    for resource in in_order {
        let runtime = upstreams.runtime_of(resource);
        let outcome =
            refused.remove(&resource.id).map_or_else(|| upstreams.plan_one(resource, &runtime), Err);
        let has_work = matches!(&outcome, Ok(Stage { parameters: Parameters::HealthCheck(given), .. }) if given.has_work());
        if added.contains(resource) && !has_work {
            continue;
        }
        if let Ok(stage) = &outcome {
            upstreams.delays.insert(resource.id.clone(), upstreams.delay(stage));
        }
        upstreams.planned.push(Planned { id: resource.id.clone(), runtime, outcome });
    }
    let mut planned = upstreams.planned;
    planned.retain(|one| {
        !one.id.kind.is_data() || one.outcome.as_ref().is_err_and(|problems| !problems.is_empty())
    });
    ingestion::share_refusals(planned.iter_mut().filter_map(|one| one.outcome.as_mut().ok()));
    windowed::mark_awaited(planned.iter_mut().filter_map(|one| one.outcome.as_mut().ok()));
    controller::note_actuators(planned.iter_mut().filter_map(|one| one.outcome.as_mut().ok()));
    planned
}

impl Upstreams<'_> {
    /// A HealthCheck that names no pool joins its Ingestion's, since the user may not know that it is there.
    fn runtime_of(&self, resource: &Resource) -> Runtime {
        let mut runtime = resource.runtime.clone();
        if resource.id.kind == Kind::HealthCheck && runtime.pool.is_none() {
            let ingestion = self.planned.iter().find(|one| one.id.to_string() == *resource.spec.sources()[0]);
            runtime.pool = ingestion.and_then(|ingestion| ingestion.runtime.pool.clone());
        }
        runtime
    }

    fn plan_one(&self, resource: &Resource, runtime: &Runtime) -> Result<Stage, Vec<Problem>> {
        let mut problems = Problems::default();
        runtime.check(&mut problems);
        let draft = resource.spec.draft(self, &mut problems);
        let mut stage = draft.map(|draft| self.complete(resource, runtime, draft));
        if let Some(stage) =
            stage.as_mut().filter(|one| one.is_running_total() || one.id.kind == Kind::Formula)
        {
            let planned = Vec::from_iter(self.running());
            stage.lineage = Some(Lineage::of(stage, &planned, runtime.accepted_loss()));
        }
        // The loser of a conflict is told so only once it is otherwise fit to run.
        if let Some(stage) = stage.as_ref().filter(|_| problems.0.is_empty()) {
            self.check_conflicts(stage, &mut problems);
        }
        problems.or(stage)
    }

    fn complete(&self, resource: &Resource, runtime: &Runtime, draft: Draft) -> Stage {
        let own = resource.id.as_owner();
        let topic = |name: &str| Topic::new(self.topic_prefix, &name.replace(OWNER, &own));
        // A single task writes to partition 0, where a task for each partition would find no other input to go with it.
        let is_single = |input: &Input| {
            self.running()
                .any(|stage| stage.single_task && input.upstream.as_ref().is_some_and(|up| up.id == stage.id))
        };
        let owner = match draft.identity {
            Identity::Parameters => draft.microservice_id.to_string(),
            Identity::Name => resource.id.as_owner(),
        };
        let (group, state_topic) = group_and_state_topic(self.topic_prefix, &owner);
        Stage {
            inventories: self.inventories_for(resource.id.kind, &draft.inputs),
            single_task: draft.single_task || draft.inputs.iter().any(is_single),
            version: FORMAT_VERSION,
            id: resource.id.clone(),
            microservice_id: draft.microservice_id,
            parameters: draft.parameters,
            inputs: draft.inputs,
            routes: draft.routes.iter().map(|route| route.iter().map(|name| topic(name)).collect()).collect(),
            notice_topic: draft.gives_notices.then(|| topic(topics::NOTICES)),
            dead_letter_topic: topic(topics::DEAD_LETTERS),
            group,
            state_topic,
            identity: draft.identity,
            start_from: runtime.start_from,
            start_time: None,
            pool: runtime.pool.clone().filter(|name| !name.is_empty()),
            move_time: None,
            site_start: None,
            history_from: None,
            lineage: None,
            pasts: Vec::new(),
        }
    }

    /// A stage that has no use for the Inventories isn't given them, so that their edits don't restart it.
    fn inventories_for(&self, kind: Kind, inputs: &[Input]) -> Inventories {
        let source = || self.stage(&inputs.first()?.upstream.as_ref()?.id);
        let is_of_nodes = || {
            let flow = source().and_then(|source| source.parameters.computation().flow());
            flow.is_none_or(|flow| flow.group_by == GroupBy::Node)
        };
        match kind {
            Kind::Splitter | Kind::Schedule | Kind::Formula | Kind::Forecast => Inventories::default(),
            Kind::WindowedAverage | Kind::WindowedStatistic if !is_of_nodes() => Inventories::default(),
            _ => self.inventories.clone(),
        }
    }

    fn check_conflicts(&self, stage: &Stage, problems: &mut Problems) {
        for elder in self.running().filter(|elder| elder.id.kind == stage.id.kind) {
            if elder.group == stage.group {
                let message = format!(
                    "{} already computes {}; read that one, or change a parameter",
                    elder.id, elder.microservice_id
                );
                problems.add(Cause::Conflict, "spec", message);
            }
            if let (Parameters::Actuator(ours), Parameters::Actuator(theirs)) =
                (&stage.parameters, &elder.parameters)
                && ours.devices().could_meet(&theirs.devices())
            {
                let message = format!(
                    "{} could drive the same {}; give each other `where.groups`, or another device",
                    elder.id, ours.device
                );
                problems.add(Cause::Conflict, "spec.device", message);
            }
            let theirs = elder.parameters.computation().claimed_quantities();
            for quantity in stage.parameters.computation().claimed_quantities().intersection(&theirs) {
                let message = format!("{} already has {quantity}; keep it in only one of the two", elder.id);
                problems.add(Cause::Conflict, "spec.quantities", message);
            }
        }
    }

    /// How late the events of `stage` are, through all the windows up to its own.
    pub(crate) fn delay(&self, stage: &Stage) -> Delay {
        let computation = stage.parameters.computation();
        let inputs = stage.inputs.iter().enumerate().filter(|(nth, _)| computation.is_paced_by(*nth));
        let delays = inputs.filter_map(|(_, input)| self.delays.get(&input.upstream.as_ref()?.id));
        let before = Delay::longest(delays.copied());
        let delay = computation.grace().map_or(before, |grace| before.after_window(grace, computation.hop()));
        Delay { least: computation.least_delay(before.least), ..delay }
    }

    /// Every resource, whether or not it can run.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &ResourceId> {
        self.resources.iter().map(|resource| &resource.id)
    }

    /// The Schedules that the resource is or reads, directly or not.
    pub(crate) fn schedules_behind(&self, id: &ResourceId) -> Vec<&schedule::Parameters> {
        let sources = sources(self.resources, id);
        let stages = self.running().filter(|stage| stage.id == *id || sources.contains(&stage.id));
        let schedules = stages.filter_map(|stage| match &stage.parameters {
            Parameters::Schedule(given) => Some(given),
            _ => None,
        });
        schedules.collect()
    }

    /// A topic that people or devices write to, and no one stage.
    pub(crate) fn shared_input(&self, name: &str) -> Input {
        Input { topic: Topic::new(self.topic_prefix, name), upstream: None }
    }

    /// The stages planned so far that can run.
    pub(crate) fn running(&self) -> impl Iterator<Item = &Stage> {
        self.planned.iter().filter_map(|planned| planned.outcome.as_ref().ok())
    }

    /// The stage of the resource `id`, if it can run.
    pub(crate) fn stage(&self, id: &ResourceId) -> Option<&Stage> {
        self.running().find(|stage| stage.id == *id)
    }

    pub(crate) fn error_model(&self, name: &str) -> Result<&error_model::Spec, (Cause, String)> {
        let id = ResourceId { kind: Kind::ErrorModel, name: name.into() };
        let is_sound =
            self.planned.iter().any(|one| one.id == id && one.outcome.as_ref().is_err_and(Vec::is_empty));
        match self
            .resources
            .iter()
            .find(|resource| resource.id == id)
            .and_then(|found| (&*found.spec as &dyn Any).downcast_ref())
        {
            Some(model) if is_sound => Ok(model),
            Some(_) => Err((Cause::SourceUnusable, format!("{id} is damaged; run `swale learn` again"))),
            None => Err((
                Cause::SourceMissing,
                format!("there is no {id}; make it with `swale learn`, and apply it"),
            )),
        }
    }
}

/// Every resource that `id` reads through `from`, directly or not.
pub fn sources(resources: &[Resource], id: &ResourceId) -> BTreeSet<ResourceId> {
    let mut found = BTreeSet::new();
    let mut unvisited = vec![id.clone()];
    while let Some(id) = unvisited.pop() {
        let resource = resources.iter().find(|resource| resource.id == id);
        let sources = resource.into_iter().flat_map(|resource| resource.spec.sources());
        let sources = sources.filter_map(|source| source.parse::<ResourceId>().ok());
        unvisited.extend(sources.filter(|source| found.insert(source.clone())));
    }
    found
}
