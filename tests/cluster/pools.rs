//! A running release is pooled, edited, scaled and unpooled again, while readings flow.

use serde_json::{Value, json};
use swale_tests::{CHART, Fleet, Release, resource};

use crate::{apply_ingestion_and_splitter, autoscaler, release};

const WAIT_FOR_ALL: &str = "wait --for=condition=Ready --timeout=4m swale --all";
const ENGINES: &str = "deployments,configmaps --selector=app.kubernetes.io/component=engine";
const POOL_PODS: &str = "pods --selector=swale.dev/pool=site";

fn count(runtime: Value) -> Value {
    let window = json!({"size": "2s", "grace": "20s"});
    let spec = json!({"quantity": "t", "statistic": "Count", "groupBy": "Group", "window": window, "runtime": runtime});
    resource("WindowedStatistic", "count", spec)
}

fn wait_for_engines(release: &Release, deployments: &[&str]) {
    release.wait_until(&format!("only {deployments:?}"), || {
        let names = release.each(ENGINES, ".metadata.name");
        names.len() == 2 * deployments.len() && names[..deployments.len()] == *deployments
    });
    release.kubectl(WAIT_FOR_ALL);
}

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn a_running_release_is_pooled_and_unpooled_and_counts_every_reading_once() {
    let gateway = json!({"service": {"type": "NodePort"}});
    let release = release("pools", json!({"gateway": gateway}));
    apply_ingestion_and_splitter(&release);
    release.apply(&count(json!({})));
    let unpooled = ["ingestion-site", "splitter-site", "windowedstatistic-count"];
    wait_for_engines(&release, &unpooled);
    let before = release.status_when("windowedstatistic/count", "Running");
    let fleet = Fleet::start(release.gateway(), 20, 1);
    fleet.wait_for_more(100);

    release.upgrade(CHART, "--wait --set=engine.pool=site");
    wait_for_engines(&release, &["pool-site"]);
    let pooled = release.status_when("windowedstatistic/count", "Running");
    assert_eq!((&pooled["pool"], &pooled["selector"]), (&json!("site"), &json!("swale.dev/pool=site")));
    assert!(["microserviceId", "startTime", "outputs"].iter().all(|field| pooled[field] == before[field]));

    let pods = release.each(POOL_PODS, ".metadata.uid");
    let inputs = json!({"t": {"quantity": "t"}, "n": {"from": "WindowedStatistic/count", "hold": "1m"}});
    release.apply(&resource(
        "Formula",
        "share",
        json!({"name": "share", "inputs": inputs, "expression": "t / n"}),
    ));
    release.status_when("formula/share", "Running");
    release.apply(&count(json!({"suspend": true})));
    release.status_when("windowedstatistic/count", "Suspended");
    assert_eq!(release.each(POOL_PODS, ".metadata.uid"), pods, "an edit has restarted the pool");

    // The Formula now waits for its source, and so lags.
    autoscaler::scales_the_pool_to_two(&release, POOL_PODS);
    release.apply(&count(json!({"pool": "other"})));
    wait_for_engines(&release, &["pool-other", "pool-site"]);
    release.kubectl("delete formula share");
    release.apply(&count(json!({})));
    release.upgrade(CHART, "--wait");
    wait_for_engines(&release, &unpooled);
    fleet.wait_for_more(100);

    let (acknowledged, forward) = (fleet.stop() as f64, release.kafka());
    let mut results = forward.reader(before["outputs"][0].as_str().unwrap());
    let mut counted = || results.events().iter().map(|result| result["value"].as_f64().unwrap()).sum::<f64>();
    release.wait_until("every reading to be counted", || counted() >= acknowledged);
    assert_eq!(counted(), acknowledged);
    release.kubectl("delete namespace pools --timeout=3m");
}
