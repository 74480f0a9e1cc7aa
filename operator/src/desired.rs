//! What each resource should be doing: its part in the plan, and since when.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::inventory::{pack, unpack};
use swale_crds::{API_VERSION, Cause, Earlier, Kind, Planned, ResourceId, Runtime, Stage, Status, Topic};
use swale_events::Timestamp;

use crate::edits::{Edits, Versions};
use crate::status::Readiness;
use crate::totals::{self, Reaches};

pub(crate) struct DesiredState {
    pub(crate) id: ResourceId,
    pub(crate) object: Arc<DynamicObject>,
    /// The status that the resource has now.
    pub(crate) recorded: Status,
    /// `recorded`, with the ID, topics and start time of the present plan. A resource that can't run keeps those
    /// of its last run, so that it carries on once it is mended.
    pub(crate) planned: Status,
    /// What it is to run, or why nothing: it can't, or it is only data.
    pub(crate) outcome: Result<Work, Readiness>,
    /// Why its present spec is held back. `outcome` is then that of its last good spec.
    pub(crate) refusal: Option<Readiness>,
    /// Of an Ingestion: whether the plan has added a HealthCheck for it, which is not in the cluster yet.
    pub(crate) lacks_health_check: bool,
}

impl DesiredState {
    /// Whether this pass has chosen a time that the status doesn't have yet.
    pub(crate) fn has_new_times(&self) -> bool {
        let Self { planned, recorded, .. } = self;
        (planned.start_time, planned.move_time) != (recorded.start_time, recorded.move_time)
    }

    /// Its stage, if that is a running total which this pass starts anew after an edit.
    pub(crate) fn edited_total(&self) -> Option<&Stage> {
        let stage = &self.outcome.as_ref().ok()?.stage;
        (stage.is_running_total() && earlier(&self.recorded)?.is_edited_into(stage)).then_some(stage)
    }
}

pub(crate) struct Work {
    /// With its start time.
    pub(crate) stage: Stage,
    pub(crate) runtime: Runtime,
}

impl Work {
    pub(crate) fn replicas(&self) -> i32 {
        match &self.runtime {
            Runtime { suspend: true, .. } => 0,
            runtime if self.stage.single_task => runtime.replicas.min(1),
            runtime => runtime.replicas,
        }
    }
}

/// What the operator knows of the site's past, beside the resources' statuses.
pub(crate) struct SitePast {
    /// It is remembered, so that it outlasts the deletion of every resource.
    pub(crate) start: Option<Timestamp>,
    pub(crate) reaches: Reaches,
}

impl Default for SitePast {
    fn default() -> Self {
        Self { start: None, reaches: Ok(BTreeMap::new()) }
    }
}

/// The desired state of each resource that isn't being deleted. `obstacle` says what keeps a stage from using its topics.
pub(crate) fn desired_states(
    objects: &[(Kind, Arc<DynamicObject>)],
    topic_prefix: &str,
    obstacle: &dyn Fn(&Stage) -> Option<Readiness>,
    past: &SitePast,
    now: Timestamp,
) -> Vec<DesiredState> {
    let (mut resources, mut found) = (Vec::new(), BTreeMap::new());
    for (kind, object) in objects.iter().filter(|(_, object)| object.metadata.deletion_timestamp.is_none()) {
        let (metadata, spec) = (&object.metadata, &object.data["spec"]);
        let manifest = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
        let id = ResourceId { kind: *kind, name: object.name_any() };
        let recorded = Status::deserialize(&object.data["status"]).unwrap_or_default();
        let last_good = recorded.last_good_spec.as_ref().map(from_status);
        resources.push(Versions::new(id.clone(), manifest, last_good.as_ref()));
        found.insert(id, (object.clone(), recorded));
    }
    let starts = found.values().flat_map(|(_, recorded)| [recorded.site_start, recorded.start_time]);
    let site_start = starts.flatten().map(Timestamp::from).chain(past.start).min();
    let earlier_of = |id: &ResourceId| earlier(&found.get(id)?.1);
    let loss = |stage: &Stage| {
        if !stage.is_running_total() || !earlier_of(&stage.id)?.is_edited_into(stage) {
            return None;
        }
        let mut total = stage.clone();
        total.site_start = site_start;
        totals::obstacle(&total, &past.reaches, now)
    };
    let any_obstacle = |stage: &Stage| obstacle(stage).or_else(|| loss(stage));
    let (mut trial, mut refusals) =
        Edits { resources: &resources, topic_prefix, obstacle: &any_obstacle }.settle();
    let work = |Planned { id, runtime, outcome }| Some((id, Work { stage: outcome.ok()?, runtime }));
    let mut works: BTreeMap<_, _> = trial.plan.drain(..).filter_map(work).collect();
    // Where no spec can be held back, as when a source is deleted and comes back changed, the total waits with its state.
    let waiting: BTreeMap<_, _> =
        works.iter().filter_map(|(id, work)| Some((id.clone(), loss(&work.stage)?))).collect();
    works.retain(|id, _| !waiting.contains_key(id));
    swale_crds::fill_in_times(works.values_mut().map(|work| &mut work.stage), earlier_of, site_start, now);
    let running: BTreeSet<_> = works.values().map(|work| work.stage.microservice_id.to_string()).collect();

    let added: BTreeSet<_> =
        works.keys().filter(|id| !found.contains_key(id)).map(|id| id.name.clone()).collect();

    let desired = |(id, (object, recorded)): (ResourceId, (Arc<DynamicObject>, Status))| {
        let (mut planned, refusal) = (recorded.clone(), refusals.remove(&id));
        let stalled = waiting.get(&id).or(trial.readiness(&id));
        let outcome = works.remove(&id).ok_or_else(|| stalled.cloned().unwrap_or_else(Readiness::stored));
        match &outcome {
            Ok(Work { stage, .. }) => {
                planned.microservice_id = Some(stage.microservice_id.to_string());
                planned.inputs = names(stage.input_topics());
                planned.outputs = names(stage.output_topics());
                planned.start_time = stage.start_time.and_then(Timestamp::civil);
                planned.history_from = stage.history_from.and_then(Timestamp::civil);
                planned.site_start = stage.site_start.and_then(Timestamp::civil);
            }
            // Once another resource does its work, carrying on would repeat that one's events.
            Err(readiness)
                if readiness.is(Cause::Conflict)
                    || recorded.microservice_id.as_ref().is_some_and(|id| running.contains(id)) =>
            {
                planned = Status { conditions: planned.conditions, ..Status::default() };
            }
            Err(_) => {}
        }
        let is_good = outcome.as_ref().map_or(stalled.is_none(), |work| obstacle(&work.stage).is_none());
        if is_good && refusal.is_none() {
            planned.last_good_spec = Some(for_status(id.kind, &object.data["spec"]));
        }
        let lacks_health_check = id.kind == Kind::Ingestion && added.contains(&id.name);
        DesiredState { id, object, recorded, planned, outcome, refusal, lacks_health_check }
    };
    found.into_iter().map(desired).collect()
}

/// An Inventory's spec is packed, since a plain copy would take a large one past the limit on an object's size.
fn for_status(kind: Kind, spec: &Value) -> Value {
    if kind == Kind::Inventory { json!({"packed": pack(spec)}) } else { spec.clone() }
}

fn from_status(last_good: &Value) -> Value {
    last_good["packed"].as_str().and_then(|packed| unpack(packed).ok()).unwrap_or_else(|| last_good.clone())
}

fn earlier(recorded: &Status) -> Option<Earlier> {
    Some(Earlier {
        microservice_id: recorded.microservice_id.clone().unwrap_or_default(),
        inputs: recorded.inputs.clone(),
        start_time: recorded.start_time?.into(),
        history_from: recorded.history_from.map(Timestamp::from),
    })
}

fn names(topics: Vec<&Topic>) -> Vec<String> {
    topics.into_iter().map(Topic::to_string).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::fixtures::Namespace;

    use super::*;

    #[test]
    fn a_start_time_is_set_once() {
        let mut namespace = Namespace::with_average();
        let first = namespace.pass(1_000, "a").planned;
        assert_eq!(first.microservice_id.as_deref(), Some("w_avg_temperature_300_60_1"));
        assert_eq!(first.inputs, ["sensor_telemetry_temperature_measurement_event"]);
        namespace.spec("a")["runtime"] = json!({"suspend": true});
        let last_good_spec = Some(namespace.spec("a").clone());
        assert_eq!(namespace.pass(2_000, "a").planned, Status { last_good_spec, ..first });
    }

    #[test]
    fn an_edit_of_a_window_and_its_revert_each_start_anew_and_later() {
        let mut namespace = Namespace::with_average();
        assert_eq!(namespace.start(1_000, "a"), Some(1_000));
        namespace.spec("a")["window"]["size"] = json!("10m");
        assert_eq!(namespace.start(2_000, "a"), Some(2_000));
        namespace.spec("a")["window"]["size"] = json!("300s");
        assert_eq!(namespace.start(1_500, "a"), Some(2_001));
    }

    #[test]
    fn an_edit_of_a_splitter_carries_on() {
        let mut namespace = Namespace::with_average();
        namespace.start(1_000, "split");
        namespace.spec("split")["quantities"] = json!(["temperature", "humidity"]);
        let edited = namespace.pass(2_000, "split").planned;
        assert_eq!(edited.microservice_id.as_deref(), Some("split_humidity_temperature"));
        assert_eq!(namespace.start(3_000, "split"), Some(1_000));
        assert_eq!(namespace.start(3_000, "a"), Some(1_000));
    }

    #[test]
    fn a_resource_carries_on_when_its_source_is_back() {
        let mut namespace = Namespace::with_average();
        namespace.start(1_000, "a");
        namespace.delete("split");
        assert!(namespace.pass(2_000, "a").outcome.is_err());
        namespace.add(Kind::Splitter, "split", json!({"quantities": ["temperature"]}));
        assert_eq!(namespace.start(3_000, "a"), Some(1_000));
    }

    #[test]
    fn whoever_takes_a_computation_over_starts_anew() {
        let mut namespace = Namespace::with_average();
        namespace.add_average("b");
        assert_eq!(namespace.start(1_000, "b"), None);
        namespace.spec("a")["window"]["hop"] = json!("30s");
        assert_eq!(namespace.start(2_000, "b"), Some(2_000));
        namespace.add_average("0");
        assert_eq!(namespace.start(3_000, "0"), Some(3_000));
        namespace.delete("0");
        assert_eq!(namespace.start(4_000, "b"), Some(4_000));
    }

    #[test]
    fn an_ingestion_lacks_a_health_check_from_its_first_rule_until_it_has_one() {
        let mut namespace = Namespace::with_average();
        assert!(!namespace.pass(1_000, "ingest").lacks_health_check);
        namespace.add(Kind::Threshold, "hot", json!({"from": "WindowedAverage/a", "above": 30}));
        assert!(namespace.pass(1_000, "ingest").lacks_health_check);
        namespace.add(Kind::HealthCheck, "own", json!({"from": "Ingestion/ingest"}));
        assert!(!namespace.pass(1_000, "ingest").lacks_health_check);
        assert!(namespace.pass(1_000, "own").outcome.is_ok());
    }

    #[test]
    fn an_inventory_has_no_pod_its_edit_starts_nothing_anew_and_a_bad_one_is_held_back() {
        let mut namespace = Namespace::with_average();
        let stage = |namespace: &mut Namespace, now| namespace.pass(now, "a").outcome.ok().unwrap().stage;
        let label = |stage: &Stage| stage.inventories.label(Some("house"), Some("n0"));
        let before = stage(&mut namespace, 1_000);
        let nodes = Vec::from_iter((0..500).map(|nth| json!({"id": format!("n{nth}"), "label": "North"})));
        namespace.add(Kind::Inventory, "house", json!({"nodes": nodes}));
        let stored = namespace.pass(2_000, "house");
        assert_eq!(stored.outcome.err(), Some(Readiness::stored()));
        assert!(json!(stored.planned.last_good_spec).to_string().len() < json!(nodes).to_string().len() / 4);
        assert!(namespace.pass(2_000, "ingest").lacks_health_check);

        namespace.spec("house")["nodes"][0]["label"] = json!("South");
        let edited = stage(&mut namespace, 3_000);
        assert_eq!((&edited.group, edited.start_time), (&before.group, before.start_time));
        assert_eq!(label(&edited).as_deref(), Some("South"));
        assert_ne!(edited.revision(), before.revision());

        namespace.spec("house")["nodes"][1]["id"] = json!("n0");
        assert!(namespace.pass(4_000, "house").refusal.unwrap().message.contains("already has n0"));
        assert_eq!(stage(&mut namespace, 4_000), edited);
    }

    #[test]
    fn a_resource_that_does_not_decode_stops_no_other() {
        let mut namespace = Namespace::with_average();
        namespace.add_average("b");
        namespace.spec("a")["window"] = json!(7);
        assert!(namespace.pass(1_000, "a").outcome.err().unwrap().message.starts_with("spec.window: "));
        assert!(namespace.pass(1_000, "b").outcome.is_ok());
    }

    #[test]
    fn a_single_task_gets_one_pod_and_a_suspended_resource_none() {
        for (group_by, runtime, replicas) in [
            ("All", json!({"replicas": 3}), 1),
            ("All", json!({"replicas": 0}), 0),
            ("Group", json!({"replicas": 3}), 3),
            ("Group", json!({"replicas": 3, "suspend": true}), 0),
        ] {
            let mut namespace = Namespace::with_average();
            namespace.spec("a")["groupBy"] = json!(group_by);
            namespace.spec("a")["runtime"] = runtime;
            assert_eq!(namespace.pass(0, "a").outcome.as_ref().map(Work::replicas), Ok(replicas));
        }
    }
}
