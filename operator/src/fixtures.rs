//! A namespace in memory, for tests that need no cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use swale_crds::{Kind, Stage};
use swale_events::Timestamp;

use crate::desired::{DesiredState, SitePast, desired_states};
use crate::status::{Phase, Readiness};
use crate::workload::{EnginePod, Workload};

pub(crate) fn engine_pod() -> EnginePod {
    r#"{"spec": {"containers": [{"name": "engine"}]}}"#.parse().unwrap()
}

#[derive(Default)]
pub(crate) struct Namespace {
    pub(crate) objects: Vec<(Kind, Arc<DynamicObject>)>,
    pub(crate) missing_topic: Option<&'static str>,
    pub(crate) is_kafka_away: bool,
    pub(crate) default_pool: &'static str,
    pub(crate) past: SitePast,
}

impl Namespace {
    /// The Ingestion `ingest`, the Splitter `split` and the WindowedAverage `a`.
    pub(crate) fn with_average() -> Self {
        let mut namespace = Self::default();
        let quantities =
            json!([{"name": "temperature", "unit": "celsius"}, {"name": "humidity", "unit": "percent"}]);
        namespace.add(Kind::Ingestion, "ingest", json!({"quantities": quantities}));
        namespace.add(Kind::Splitter, "split", json!({"quantities": ["temperature"]}));
        namespace.add_average("a");
        namespace
    }

    pub(crate) fn add_average(&mut self, name: &str) {
        let spec = json!({"quantity": "temperature", "window": {"size": "5m", "hop": "1m"}});
        self.add(Kind::WindowedAverage, name, spec);
    }

    pub(crate) fn add(&mut self, kind: Kind, name: &str, spec: Value) {
        let mut object = DynamicObject::new(name, &kind.api_resource()).data(json!({"spec": spec}));
        object.metadata.uid = Some(format!("uid-of-{name}"));
        self.objects.push((kind, Arc::new(object)));
    }

    pub(crate) fn object(&mut self, name: &str) -> &mut DynamicObject {
        Arc::make_mut(&mut self.objects.iter_mut().find(|(_, object)| object.name_any() == name).unwrap().1)
    }

    pub(crate) fn spec(&mut self, name: &str) -> &mut Value {
        &mut self.object(name).data["spec"]
    }

    pub(crate) fn delete(&mut self, name: &str) {
        self.object(name).metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH.into());
    }

    pub(crate) fn obstacle(&self, stage: &Stage) -> Option<Readiness> {
        let lacks = stage.output_topics().iter().any(|topic| Some(topic.as_str()) == self.missing_topic);
        let away = self.is_kafka_away.then(|| Readiness::new(Phase::Reconciling, "KafkaUnreachable", ""));
        away.or_else(|| lacks.then(|| Readiness::new(Phase::Stalled, "TopicMissing", "")))
    }

    /// Records what is planned at `now` in every status.
    pub(crate) fn desired_states(&mut self, now: i64) -> Vec<DesiredState> {
        let mut desired_states =
            desired_states(&self.objects, "", &|stage| self.obstacle(stage), &self.past, Timestamp(now));
        crate::pools::place(&mut desired_states, self.default_pool, Timestamp(now));
        self.objects.retain(|(_, object)| object.metadata.deletion_timestamp.is_none());
        for desired in &desired_states {
            self.object(&desired.id.name).data["status"] = json!(desired.planned);
        }
        desired_states
    }

    /// The desired state of `name` after a pass at `now`.
    pub(crate) fn pass(&mut self, now: i64, name: &str) -> DesiredState {
        self.desired_states(now).into_iter().find(|desired| desired.id.name == name).unwrap()
    }

    /// What runs after a pass at `now`, by the resource's name.
    pub(crate) fn workloads(&mut self, now: i64) -> BTreeMap<String, Workload> {
        let pod = engine_pod();
        let workload = |desired: &DesiredState| {
            Some((desired.id.name.clone(), Workload::new(desired, desired.outcome.as_ref().ok()?, &pod)))
        };
        self.desired_states(now).iter().filter_map(workload).collect()
    }

    /// The resources whose edits a pass at `now` holds back, each with its reason.
    pub(crate) fn held(&mut self, now: i64) -> Vec<(String, &'static str)> {
        self.desired_states(now)
            .into_iter()
            .filter_map(|desired| Some((desired.id.name, desired.refusal?.reason)))
            .collect()
    }

    /// The start time of `name` after a pass at `now`.
    pub(crate) fn start(&mut self, now: i64, name: &str) -> Option<i64> {
        self.pass(now, name).planned.start_time.map(jiff::Timestamp::as_millisecond)
    }
}
