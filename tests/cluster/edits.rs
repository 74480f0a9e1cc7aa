//! Bad edits, in a further release on the first one's Kafka, while readings flow.

use serde_json::{Value, json};
use swale_tests::{CHART, Fleet, PATIENCE, Release, resource};

use crate::{FIRST, apply_ingestion_and_splitter, release};

const INGESTION: &str = "ingestion/site";

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn the_last_good_spec_keeps_running_while_an_edit_is_bad() {
    let kafka = json!({"bootstrapServers": format!("swale-kafka.{}.svc:9092", FIRST.namespace)});
    let reachable = json!({"service": {"type": "NodePort"}});
    let release = release(
        "edits",
        json!({"kafka": kafka, "topicPrefix": "edits.", "gateway": reachable, "console": reachable}),
    );
    apply_ingestion_and_splitter(&release);
    release.status_when("splitter/site", "Running");
    let good = release.status_when(INGESTION, "Running");
    let fleet = Fleet::start(release.gateway(), 20, 1);

    no_pod_is_touched(&release, &good);
    wait_for_the_health_alert(&release, true);
    the_last_good_spec_is_repaired_upgraded_and_suspended(&release);
    an_edit_waits_for_its_topic(&release);
    assert_eq!(release.kubectl("exec deployment/swale-operator -- swale prune"), "");
    apply_ingestion_and_splitter(&release);
    let mended = release.status_when(INGESTION, "Running");
    assert_eq!(mended["startTime"], good["startTime"]);
    assert_eq!(mended["lastGoodSpec"], release.get(INGESTION)["spec"]);
    wait_for_the_health_alert(&release, false);

    let acknowledged = fleet.stop();
    let read = || {
        let pod = release.each("pods --selector=swale.dev/kind=Threshold", ".metadata.name").remove(0);
        let page =
            release.kubectl(&format!("get --raw=/api/v1/namespaces/edits/pods/{pod}:9090/proxy/metrics"));
        page.lines().find_map(|line| line.strip_prefix("swale_events_in_total ")?.parse::<usize>().ok())
    };
    release.wait_until("every reading to reach the Threshold once", || read() == Some(acknowledged));
    release.kubectl("delete namespace edits --timeout=3m");
}

fn ingestion(quantities: Value, runtime: Value) -> Value {
    resource("Ingestion", "site", json!({"quantities": quantities, "runtime": runtime}))
}

/// An alias of two quantities. The CRD's rules let it through, since they fold only ASCII's letter case.
fn invalid(runtime: Value) -> Value {
    ingestion(json!([{"name": "t", "aliases": ["É"]}, {"name": "u", "aliases": ["é"]}]), runtime)
}

/// Waits until the status gives `reason`, and says of the last good spec that it has `pods`.
fn held(release: &Release, id: &str, reason: &str, pods: &str) -> Value {
    release.wait_for(&format!("{id} to have {pods}"), PATIENCE, || {
        let status = release.status_when(id, reason);
        let message = status["conditions"][0]["message"].as_str().unwrap();
        message.split_once("The last good spec stays in effect: ")?.1.contains(pods).then_some(status.clone())
    })
}

fn wait_for_the_health_alert(release: &Release, is_firing: bool) {
    release.console("read").get_when("alerts?source=Health/site", |alerts| {
        alerts["firing"].as_array().unwrap().iter().any(|alert| alert["name"] == "Ingestion/site edit")
            == is_firing
    });
}

fn engines(release: &Release) -> Vec<String> {
    release.each("pods --selector=swale.dev/kind", ".metadata.uid")
}

fn no_pod_is_touched(release: &Release, good: &Value) {
    let before = engines(release);
    for (edit, reason, phrase) in [
        (ingestion(json!([{"name": "u"}]), json!({})), "InUse", "would stop Splitter/site"),
        (invalid(json!({})), "InvalidSpec", "spec.quantities[1].aliases"),
    ] {
        release.apply(&edit);
        let status = held(release, INGESTION, reason, "1 of 1 pods ready");
        assert_eq!(status["conditions"][1]["type"], "Stalled");
        assert!(status["conditions"][0]["message"].as_str().unwrap().contains(phrase), "{status}");
        assert_eq!(status["microserviceId"], good["microserviceId"]);
        release.status_when("splitter/site", "Running");
        assert_eq!(engines(release), before);
    }
}

fn the_last_good_spec_is_repaired_upgraded_and_suspended(release: &Release) {
    // The new operator has only the resources to go by.
    release.kubectl("scale deployment swale-operator --replicas=0");
    release.kubectl("wait --for=delete --timeout=3m pods --selector=app.kubernetes.io/component=operator");
    release.kubectl("delete deployments,configmaps --selector=swale.dev/kind=Ingestion --cascade=foreground");
    release.kubectl("scale deployment swale-operator --replicas=1");
    release.wait_until("the Ingestion's pod", || engines(release).len() == 2);

    let before = engines(release);
    release.upgrade(CHART, "--wait --set=log.format=json");
    release
        .wait_until("new pods", || engines(release).iter().filter(|pod| !before.contains(pod)).count() == 2);

    release.apply(&invalid(json!({"suspend": true})));
    held(release, INGESTION, "InvalidSpec", "no pods");
    release.wait_until("the pod to go", || engines(release).len() == 1);
    release.apply(&invalid(json!({"suspend": false})));
    held(release, INGESTION, "InvalidSpec", "1 of 1 pods ready");
}

/// Of a resource that is new since the Ingestion's edit.
fn an_edit_waits_for_its_topic(release: &Release) {
    let mut spec = json!({"quantity": "t", "below": 0, "runtime": {"startFrom": "Earliest"}});
    release.apply(&resource("Threshold", "cold", spec.clone()));
    release.status_when("threshold/cold", "Running");
    // The first rule brings a HealthCheck, which goes with its Ingestion.
    release.wait_until("the HealthCheck", || release.each("healthchecks", ".metadata.name") == ["site"]);
    release.status_when("healthcheck/site", "Running");
    assert_eq!(release.get("healthcheck/site")["metadata"]["ownerReferences"][0]["kind"], "Ingestion");
    release.upgrade(CHART, "--wait --set=log.format=json,topics.create=false");
    release.wait_until("the old operator to go", || {
        release.each("pods --selector=app.kubernetes.io/component=operator", ".metadata.name").len() == 1
    });
    let before = engines(release);
    spec["copyTo"] = json!("absent");
    release.apply(&resource("Threshold", "cold", spec));
    held(release, "threshold/cold", "TopicMissing", "1 of 1 pods ready");
    assert_eq!(engines(release), before);
}
