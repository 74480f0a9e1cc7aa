//! What each resource should be doing: its part in the plan, and since when.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::json;
use swale_crds::{
    API_VERSION, Cause, Identity, Kind, Problem, Resource, ResourceId, Runtime, Stage, Status, Topic,
};
use swale_events::Timestamp;

pub(crate) struct Intent {
    pub(crate) id: ResourceId,
    pub(crate) object: Arc<DynamicObject>,
    /// The status that the resource has now.
    pub(crate) recorded: Status,
    /// `recorded`, with the ID, topics and start time of the present plan. A resource that can't run keeps those
    /// of its last run, so that it carries on once it is mended.
    pub(crate) planned: Status,
    /// A resource that is only data has neither work nor problems.
    pub(crate) outcome: Result<Work, Vec<Problem>>,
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

/// One intent for each resource that isn't being deleted.
pub(crate) fn intents(
    objects: &[(Kind, Arc<DynamicObject>)],
    topic_prefix: &str,
    now: Timestamp,
) -> Vec<Intent> {
    let mut resources = Vec::new();
    let mut intents = Vec::new();
    for (kind, object) in objects.iter().filter(|(_, object)| object.metadata.deletion_timestamp.is_none()) {
        let (metadata, spec) = (&object.metadata, &object.data["spec"]);
        let manifest = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
        let problems = Resource::decode(&manifest).map(|resource| resources.push(resource)).err();
        let recorded = Status::deserialize(&object.data["status"]).unwrap_or_default();
        intents.push(Intent {
            id: ResourceId { kind: *kind, name: object.name_any() },
            object: object.clone(),
            planned: recorded.clone(),
            recorded,
            outcome: Err(problems.unwrap_or_default()),
        });
    }
    intents.sort_by(|a, b| a.id.cmp(&b.id));

    let mut running = BTreeSet::new();
    for planned in swale_crds::plan(&resources, topic_prefix) {
        let Ok(index) = intents.binary_search_by(|intent| intent.id.cmp(&planned.id)) else { continue };
        let intent = &mut intents[index];
        intent.outcome = planned.outcome.map(|mut stage| {
            running.insert(stage.microservice_id.to_string());
            stage.start_time = Some(start_time(&intent.recorded, &stage, now));
            intent.planned.microservice_id = Some(stage.microservice_id.to_string());
            intent.planned.inputs = names(stage.input_topics());
            intent.planned.outputs = names(stage.output_topics());
            intent.planned.start_time = stage.start_time.and_then(Timestamp::civil);
            Work { stage, runtime: planned.runtime }
        });
    }

    // Once another resource does its work, carrying on would repeat that one's events.
    for Intent { planned, outcome, .. } in &mut intents {
        let Err(problems) = outcome else { continue };
        if problems.iter().any(|problem| problem.cause == Cause::Conflict)
            || planned.microservice_id.as_ref().is_some_and(|id| running.contains(id))
        {
            *planned = Status { conditions: planned.conditions.clone(), ..Status::default() };
        }
    }
    intents
}

fn start_time(recorded: &Status, stage: &Stage, now: Timestamp) -> Timestamp {
    let same_parameters = recorded.microservice_id.as_deref() == Some(&stage.microservice_id);
    let carries_on = (same_parameters || stage.identity == Identity::Name)
        && recorded.inputs == names(stage.input_topics());
    match recorded.start_time.map(Timestamp::from) {
        Some(start) if carries_on => start,
        // Engines take the later start for the newer computation, even if this machine's clock went back.
        Some(start) => now.max(start + 1),
        None => now,
    }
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
        assert_eq!(namespace.pass(2_000, "a").planned, first);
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
        namespace.spec("split")["quantities"] = json!(["humidity"]);
        assert!(namespace.pass(2_000, "a").outcome.is_err());
        namespace.spec("split")["quantities"] = json!(["temperature"]);
        assert_eq!(namespace.start(3_000, "a"), Some(1_000));
    }

    #[test]
    fn whoever_takes_a_computation_over_starts_anew() {
        let mut namespace = Namespace::with_average();
        namespace.add_average("b");
        assert_eq!(namespace.start(1_000, "b"), None);
        namespace.spec("a")["window"]["hop"] = json!("1h");
        assert_eq!(namespace.start(2_000, "b"), Some(2_000));
        namespace.spec("a")["window"]["hop"] = json!("1m");
        assert_eq!(namespace.start(3_000, "a"), Some(3_000));
        namespace.object("a").metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH.into());
        assert_eq!(namespace.start(4_000, "b"), Some(4_000));
    }

    #[test]
    fn a_resource_that_does_not_decode_stops_no_other() {
        let mut namespace = Namespace::with_average();
        namespace.add_average("b");
        namespace.spec("a")["window"] = json!(7);
        assert_eq!(namespace.pass(1_000, "a").outcome.err().unwrap()[0].field, "spec.window");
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
