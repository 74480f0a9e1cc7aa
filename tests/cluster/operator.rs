//! What the operator does about edits, conflicts and drift, in a second release on the first one's Kafka.

use serde_json::{Value, json};

use crate::release::{PATIENCE, Release};

const FIVE_MINUTES: &str = "w_avg_level_300_300_1";
const TEN_MINUTES: &str = "w_avg_level_600_600_1";

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "swale.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn average(name: &str, size: &str, runtime: Value) -> Value {
    resource(
        "WindowedAverage",
        name,
        json!({"quantity": "level", "window": {"size": size}, "runtime": runtime}),
    )
}

/// Waits until an average's Ready condition has `reason` for its present spec, and gives its status.
fn status_when(release: &Release, name: &str, reason: &str) -> Value {
    release.wait_for(&format!("{name} to be {reason}"), PATIENCE, || {
        let average = release.get(&format!("windowedaverage {name}"));
        let status = &average["status"];
        let is_current = status["observedGeneration"] == average["metadata"]["generation"];
        (is_current && status["conditions"][0]["reason"] == reason).then(|| status.clone())
    })
}

fn pod_names(release: &Release, id: &str) -> Vec<Value> {
    release.pods_of(id).iter().map(|pod| pod["metadata"]["name"].clone()).collect()
}

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn the_operator_follows_edits_and_repairs_drift() {
    let release = Release::beside_the_first("second");
    let first = a_resource_waits_for_its_source(&release);
    a_conflict_ends_with_an_edit_of_the_older(&release, &first);
    drift_is_repaired(&release);
    a_refused_deployment_is_reported_and_a_suspended_resource_has_no_pods(&release);
    release.kubectl("delete namespace second --timeout=3m");
}

fn a_resource_waits_for_its_source(release: &Release) -> Value {
    release.apply(&average("a", "5m", json!({})));
    assert_eq!(status_when(release, "a", "QuantityMissing")["conditions"][1]["type"], "Stalled");
    release.apply(&resource("Ingestion", "tank", json!({"quantities": [{"name": "level", "unit": "m"}]})));
    release.apply(&resource("Splitter", "tank", json!({"quantities": ["level"]})));
    let status = status_when(release, "a", "Running");
    assert_eq!(status["microserviceId"], FIVE_MINUTES);
    assert_eq!(status["inputs"], json!(["second.sensor_telemetry_level_measurement_event"]));
    assert_eq!(
        status["outputs"][0],
        format!("second.windowed_average_level_measurement_value_event_{FIVE_MINUTES}")
    );
    status
}

fn a_conflict_ends_with_an_edit_of_the_older(release: &Release, first: &Value) {
    release.apply(&average("b", "300s", json!({})));
    let stalled = status_when(release, "b", "Conflict");
    assert!(stalled["conditions"][0]["message"].as_str().unwrap().contains("WindowedAverage/a"), "{stalled}");
    assert_eq!(release.pods_of(FIVE_MINUTES).len(), 1);

    let splitters = pod_names(release, "split_level");
    release.apply(&average("a", "10m", json!({})));
    let start =
        |status: &Value| status["startTime"].as_str().unwrap().parse::<swale_events::Timestamp>().unwrap();
    for (name, id) in [("a", TEN_MINUTES), ("b", FIVE_MINUTES)] {
        let status = status_when(release, name, "Running");
        assert_eq!(status["microserviceId"], id);
        assert!(start(&status) > start(first));
    }
    assert_eq!((splitters.len(), pod_names(release, "split_level")), (1, splitters));
    assert_eq!(
        release.kubectl("get configmaps --selector=swale.dev/name=a --output=name").lines().count(),
        1
    );
}

fn drift_is_repaired(release: &Release) {
    let replicas = || {
        release
            .kubectl("get deployment windowedaverage-b --ignore-not-found --output=jsonpath={.spec.replicas}")
    };
    for damage in ["scale deployment windowedaverage-b --replicas=0", "delete deployment windowedaverage-b"] {
        release.kubectl(damage);
        release
            .wait_for(&format!("the repair of `{damage}`"), PATIENCE, || (replicas() == "1").then_some(()));
    }
}

fn a_refused_deployment_is_reported_and_a_suspended_resource_has_no_pods(release: &Release) {
    let running = status_when(release, "a", "Running");
    release.apply(&average("a", "10m", json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}})));
    let refused = status_when(release, "a", "ApplyFailed");
    assert!(refused["conditions"][0]["message"].as_str().unwrap().contains("cpu limit"), "{refused}");

    release.apply(&average("a", "10m", json!({"suspend": true})));
    assert_eq!(status_when(release, "a", "Suspended")["startTime"], running["startTime"]);
    release.wait_for("the pods to go", PATIENCE, || release.pods_of(TEN_MINUTES).is_empty().then_some(()));
}
