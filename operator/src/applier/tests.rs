//! Passes against a stand-in for the Kubernetes API, which keeps what it is sent and lists the requests.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::Value;
use swale_events::Timestamp;

use super::*;
use crate::desired::desired_states;
use crate::fixtures::{Namespace, engine_pod};

#[derive(Default)]
struct ApiServer {
    /// By their paths within the namespace.
    objects: BTreeMap<String, Value>,
    requests: Vec<String>,
    /// Requests whose paths start so get this status.
    refusal: Option<(&'static str, StatusCode)>,
}

async fn answer(
    State(server): State<Arc<Mutex<ApiServer>>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> (StatusCode, Json<Value>) {
    let mut object: Value = serde_json::from_slice(&body).unwrap();
    if uri.path().contains("/events") {
        return (StatusCode::OK, Json(object));
    }
    let (mut server, path) = (server.lock(), uri.path().split_once("/namespaces/farm/").unwrap().1);
    server.requests.push(format!("{method} {path}"));
    if let Some((_, code)) = server.refusal.filter(|(start, _)| path.starts_with(start)) {
        let reason = code.canonical_reason();
        return (
            code,
            Json(
                json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": "over quota"}),
            ),
        );
    }
    if method == Method::DELETE {
        return (StatusCode::OK, Json(server.objects.remove(path).expect(path)));
    }
    object["metadata"]["generation"] = server.requests.len().into();
    server.objects.insert(path.into(), object.clone());
    (StatusCode::OK, Json(object))
}

struct Cluster {
    namespace: Namespace,
    server: Arc<Mutex<ApiServer>>,
    applier: Applier,
    failures: u64,
}

impl Cluster {
    fn new() -> Self {
        let server = Arc::<Mutex<ApiServer>>::default();
        let client = Client::new(Router::new().fallback(answer).with_state(server.clone()), "farm");
        let applier = Applier::new(client, "farm".into(), engine_pod());
        Self { namespace: Namespace::with_average(), server, applier, failures: 0 }
    }

    async fn running() -> Self {
        let mut cluster = Self::new();
        cluster.pass().await;
        cluster
    }

    fn list<K: DeserializeOwned>(&self, plural: &str) -> Vec<Arc<K>> {
        let server = self.server.lock();
        let objects = server.objects.iter().filter(|(path, _)| path.starts_with(plural));
        objects.map(|(_, object)| Arc::new(serde_json::from_value(object.clone()).unwrap())).collect()
    }

    /// Gives the requests about the WindowedAverage, each as its method and its objects' plural.
    async fn pass(&mut self) -> Vec<String> {
        let deployments = self.list::<Deployment>("deployments").into_iter().map(|one| (one.name_any(), one));
        let snapshot = Snapshot {
            sink_secrets: Default::default(),
            resources: self.namespace.objects.clone(),
            deployments: deployments.collect(),
            config_maps: self.list("configmaps"),
            pods: Vec::new(),
        };
        let obstacle = |stage: &Stage| self.namespace.obstacle(stage);
        let desired = desired_states(&snapshot.resources, "", &obstacle, &Default::default(), Timestamp(0));
        let earlier = self.server.lock().requests.len();
        self.failures = self.applier.apply_all(&snapshot, &desired, "", obstacle).await;
        let server = self.server.lock();
        for (path, object) in server.objects.iter().filter(|(path, _)| path.ends_with("/status")) {
            self.namespace.object(path.split('/').nth(1).unwrap()).data["status"] = object["status"].clone();
        }
        let ours = server.requests[earlier..]
            .iter()
            .filter(|request| request.replace('-', "").contains("windowedaverage"));
        ours.map(|request| request.split('/').next().unwrap().to_owned()).collect()
    }

    fn ready(&mut self) -> &Value {
        &self.namespace.object("a").data["status"]["conditions"][0]
    }
}

const STATUS: &str = "PATCH windowedaverages";

#[tokio::test]
async fn the_start_time_is_stored_before_any_pod_has_it_and_a_second_pass_writes_nothing() {
    let mut cluster = Cluster::new();
    assert_eq!(cluster.pass().await[..3], [STATUS, "PATCH configmaps", "PATCH deployments"]);
    assert_eq!(cluster.list::<Deployment>("deployments").len(), 3);
    assert_eq!(cluster.pass().await, [""; 0]);
}

#[tokio::test]
async fn an_edit_deletes_the_old_configuration_last() {
    let mut cluster = Cluster::running().await;
    cluster.namespace.spec("a")["minimumNodes"] = json!(2);
    let mut requests = cluster.pass().await;
    requests.retain(|request| request != STATUS);
    assert_eq!(requests, ["PATCH configmaps", "PATCH deployments", "DELETE configmaps"]);
    assert_eq!(cluster.list::<ConfigMap>("configmaps").len(), 3);
}

#[tokio::test]
async fn a_deployment_that_somebody_changed_or_deleted_is_put_back() {
    let mut cluster = Cluster::running().await;
    cluster
        .server
        .lock()
        .objects
        .values_mut()
        .for_each(|object| object["metadata"]["generation"] = json!(999));
    assert_eq!(cluster.pass().await, ["PATCH deployments"]);
    cluster.server.lock().objects.retain(|path, _| !path.starts_with("deployments"));
    assert_eq!(cluster.pass().await, ["PATCH deployments"]);
}

#[tokio::test]
async fn a_bad_edit_or_an_absent_kafka_changes_only_the_status() {
    let mut cluster = Cluster::running().await;
    cluster.namespace.is_kafka_away = true;
    assert_eq!(cluster.pass().await, [STATUS]);
    assert_eq!(cluster.ready()["reason"], "KafkaUnreachable");
    cluster.namespace.is_kafka_away = false;
    cluster.namespace.spec("a")["window"]["size"] = json!("0s");
    assert_eq!(cluster.pass().await, [STATUS]);
    assert_eq!(cluster.ready()["reason"], "InvalidSpec");
}

#[tokio::test]
async fn a_resource_whose_topic_is_gone_loses_its_pods() {
    let mut cluster = Cluster::running().await;
    cluster.namespace.missing_topic =
        Some("windowed_average_temperature_measurement_value_event_w_avg_temperature_300_60_1");
    assert_eq!(cluster.pass().await, [STATUS, "DELETE deployments", "DELETE configmaps"]);
    assert_eq!(cluster.ready()["reason"], "TopicMissing");
}

#[tokio::test]
async fn a_refused_deployment_is_reported_and_tried_again() {
    let mut cluster = Cluster::new();
    cluster.server.lock().refusal = Some(("deployments", StatusCode::FORBIDDEN));
    cluster.pass().await;
    assert_eq!(cluster.failures, 3);
    assert_eq!(
        [cluster.ready()["reason"].clone(), cluster.ready()["message"].clone()],
        ["ApplyFailed", "over quota"]
    );
    cluster.server.lock().refusal = None;
    assert_eq!(cluster.pass().await, ["PATCH deployments", STATUS]);
}

#[tokio::test]
async fn a_resource_that_changed_during_the_pass_gets_no_pods_and_is_no_failure() {
    let mut cluster = Cluster::new();
    cluster.server.lock().refusal = Some(("windowedaverages", StatusCode::CONFLICT));
    assert_eq!(cluster.pass().await, [STATUS]);
    assert_eq!(cluster.failures, 0);
}
