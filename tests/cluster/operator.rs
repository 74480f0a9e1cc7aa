//! What the operator does about conflicts, drift and failures, in a second release on the first one's Kafka.

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{CHART, PATIENCE, Release, resource};

use crate::{FIRST, apply_ingestion_and_splitter, release};

const A: &str = "windowedaverage/a";
const B: &str = "windowedaverage/b";
const FIVE_MINUTES: &str = "w_avg_t_300_300_1";
const TEN_MINUTES: &str = "w_avg_t_600_600_1";

fn average(name: &str, size: &str, runtime: Value) -> Value {
    resource("WindowedAverage", name, json!({"quantity": "t", "window": {"size": size}, "runtime": runtime}))
}

fn message(status: &Value) -> &str {
    status["conditions"][0]["message"].as_str().unwrap()
}

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn the_operator_follows_edits_and_repairs_drift() {
    let kafka = json!({"bootstrapServers": format!("swale-kafka.{}.svc:9092", FIRST.namespace)});
    let release =
        release("second", json!({"kafka": kafka, "topicPrefix": "second.", "operator": {"replicas": 2}}));
    let first = a_resource_waits_for_its_source(&release);
    a_conflict_ends_with_an_edit_of_the_older(&release, &first);
    let model =
        json!({"microserviceId": "x", "expectedReadings": 1, "tree": [{"errors": [0, 0, 0, 0, 1, 1, 1.5]}]});
    release.apply(&resource("ErrorModel", "m", model));
    assert_eq!(release.status_when("errormodel/m", "Stored")["conditions"][0]["status"], "True");
    kubectl_shows_and_scales_resources(&release);
    at_rest_nothing_is_written(&release);
    drift_is_repaired_though_the_leader_is_killed(&release);
    what_keeps_pods_from_running_is_reported(&release);
    prune_deletes_leftovers_only_when_told(&release);
    release.kubectl("delete namespace second --timeout=3m");
}

fn a_resource_waits_for_its_source(release: &Release) -> Value {
    release.apply(&average("a", "5m", json!({})));
    assert_eq!(release.status_when(A, "QuantityMissing")["conditions"][1]["type"], "Stalled");
    apply_ingestion_and_splitter(release);
    let status = release.status_when(A, "Running");
    assert_eq!(status["microserviceId"], FIVE_MINUTES);
    assert_eq!(status["inputs"], json!(["second.sensor_telemetry_t_measurement_event"]));
    assert_eq!(
        status["outputs"][0],
        format!("second.windowed_average_t_measurement_value_event_{FIVE_MINUTES}")
    );
    let reasons = || release.each("events --field-selector=involvedObject.name=a", ".reason");
    release.wait_until("the events", || reasons() == ["QuantityMissing", "RollingOut", "Running"]);
    status
}

fn a_conflict_ends_with_an_edit_of_the_older(release: &Release, first: &Value) {
    release.apply(&average("b", "300s", json!({})));
    let stalled = release.status_when(B, "Conflict");
    assert!(message(&stalled).contains("WindowedAverage/a"), "{stalled}");
    assert_eq!(release.pods_of(FIVE_MINUTES).len(), 1);

    let splitters = release.pods_of("split_t");
    release.apply(&average("a", "10m", json!({})));
    let start = |status: &Value| status["startTime"].as_str().unwrap().parse::<Timestamp>().unwrap();
    for (name, id) in [(A, TEN_MINUTES), (B, FIVE_MINUTES)] {
        let status = release.status_when(name, "Running");
        assert_eq!(status["microserviceId"], id);
        assert!(start(&status) > start(first));
    }
    assert_eq!((splitters.len(), release.pods_of("split_t")), (1, splitters));
    assert_eq!(release.each("configmaps --selector=swale.dev/name=a", ".metadata.name").len(), 1);
}

fn kubectl_shows_and_scales_resources(release: &Release) {
    let table = release.kubectl("get swale --output=wide");
    let header: Vec<_> = table.lines().next().unwrap().split_whitespace().collect();
    assert!(["READY", "ID", "MESSAGE", "TOPIC"].iter().all(|column| header.contains(column)), "{table}");
    assert!(table.contains("second.sensor_telemetry_measurement_event") && table.contains(TEN_MINUTES));
    release.kubectl("scale splitter/site --replicas=2");
    assert_eq!(release.status_when("splitter/site", "Running")["replicas"], 2);
}

fn leader(release: &Release) -> String {
    release.kubectl("get lease swale-operator --output=jsonpath={.spec.holderIdentity}")
}

fn at_rest_nothing_is_written(release: &Release) {
    let metrics = format!("get --raw=/api/v1/namespaces/second/pods/{}:9090/proxy/metrics", leader(release));
    let passes = || {
        let text = release.kubectl(&metrics);
        text.lines()
            .find_map(|line| line.strip_prefix("swale_operator_passes_total ")?.parse::<u32>().ok())
            .unwrap()
    };
    let versions = || release.each("swale,deployments,configmaps", ".metadata.resourceVersion");
    release.status_when("ingestion/site", "Running");
    let (before, start) = (versions(), passes());
    release.wait_until("three more passes", || passes() >= start + 3);
    assert_eq!(versions(), before);
}

fn drift_is_repaired_though_the_leader_is_killed(release: &Release) {
    let repair = |damage| {
        release.kubectl(damage);
        let replicas =
            "get deployment windowedaverage-b --ignore-not-found --output=jsonpath={.spec.replicas}";
        release.wait_until(&format!("the repair of `{damage}`"), || release.kubectl(replicas) == "1");
    };
    repair("scale deployment windowedaverage-b --replicas=0");

    // Frozen first, so that it dies of SIGKILL without handing the Lease over.
    let (killed, node) = (leader(release), release.each("nodes", ".metadata.name").remove(0));
    let id = release.get(&format!("pod {killed}"))["status"]["containerStatuses"][0]["containerID"].take();
    let kill = ["exec", &node, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGSTOP"];
    let container = id.as_str().unwrap().trim_start_matches("containerd://");
    assert!(std::process::Command::new("docker").args(kill).arg(container).status().unwrap().success());
    release.kubectl(&format!("delete pod {killed} --grace-period=1"));
    repair("delete deployment windowedaverage-b");
    assert_ne!(leader(release), killed);
}

fn what_keeps_pods_from_running_is_reported(release: &Release) {
    let running = release.status_when(A, "Running");
    release.apply(&average("a", "10m", json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}})));
    assert!(message(&release.status_when(A, "ApplyFailed")).contains("cpu limit"));
    release.apply(&average("a", "10m", json!({"resources": {"requests": {"cpu": 9_000}}})));
    release.status_when(A, "Unschedulable");
    release.apply(&average("a", "10m", json!({"suspend": true})));
    assert_eq!(release.status_when(A, "Suspended")["startTime"], running["startTime"]);
    release.wait_until("the pods to go", || release.pods_of(TEN_MINUTES).is_empty());

    // A field that the operator doesn't set is not drift.
    release.kubectl("set env deployment/windowedaverage-b TOKIO_WORKER_THREADS=0");
    assert!(message(&release.status_when(B, "PodCrashing")).contains("keeps exiting"));
    release.kubectl("delete windowedaverage/b");
}

fn prune_deletes_leftovers_only_when_told(release: &Release) {
    let prune = |flag| release.kubectl(&format!("exec deployment/swale-operator -- swale prune {flag}"));
    let left = [
        format!("topic second.swale_{FIVE_MINUTES}_state"),
        format!("topic second.windowed_average_t_measurement_value_event_{FIVE_MINUTES}"),
        format!("group second.swale_{FIVE_MINUTES}"),
    ];
    let listed = release
        .wait_for("the group to be idle", PATIENCE, || Some(prune("")).filter(|all| all.contains("group")));
    assert_eq!(listed.lines().collect::<Vec<_>>(), left);
    assert_eq!(prune("--delete"), listed);
    release.wait_until("the leftovers to go", || prune("").is_empty());

    release.upgrade(CHART, "--set=topics.partitions=5,operator.replicas=1");
    assert!(message(&release.status_when("ingestion/site", "WrongPartitionCount")).contains("4 partitions"));
}
