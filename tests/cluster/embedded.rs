//! A release with no Kafka, through install, edits, the loss of its pod and an upgrade, while readings flow.

use std::sync::LazyLock;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{CHART, Fleet, Release, resource, self_signed, trusting};

use crate::{FIRST, apply_ingestion_and_splitter};

const WAIT_FOR_ALL: &str = "wait --for=condition=Ready --timeout=4m swale --all";
const SITE_PODS: &str = "pods --selector=app.kubernetes.io/component=site";

fn events(release: &Release, topic: &str) -> Vec<Value> {
    let lines = release
        .kubectl(&format!("exec deployment/swale-site -- swale export --data=/data/swale --topic={topic}"));
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take()).collect()
}

fn hot(above: f64) -> Value {
    resource("Threshold", "hot", json!({"quantity": "t", "above": above, "groupBy": "All"}))
}

/// Makes the Secret `https`, and gives a client that trusts its certificate.
fn apply_certificate(release: &Release) -> ureq::Agent {
    let [certificate, key] = self_signed(&release.node_address());
    let pair = json!({"tls.crt": certificate, "tls.key": key});
    release.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "https"}, "stringData": pair}),
    );
    trusting(&certificate)
}

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn an_embedded_release_loses_nothing_through_edits_the_loss_of_its_pod_and_an_upgrade() {
    LazyLock::force(&FIRST);
    let (on, reachable) = (json!({"enabled": true}), json!({"service": {"type": "NodePort"}}));
    let values = json!({"embedded": on, "mosquitto": on, "gateway": reachable, "console": reachable, "crds": {"install": false}});
    let release = Release::installed("embedded", values);
    release.helm("test");
    apply_ingestion_and_splitter(&release);
    release.apply(&hot(20.0));
    release.apply(&resource("Report", "daily", json!({"every": "Day", "inputs": [{"quantity": "t"}]})));
    release.kubectl(WAIT_FOR_ALL);
    assert_eq!(
        release.each("deployments,statefulsets", ".metadata.name"),
        ["swale-operator", "swale-site", "swale-mosquitto"]
    );

    let (fleet, console, pod) = (
        Fleet::start(release.gateway(), 40, 1),
        release.console("read"),
        release.each(SITE_PODS, ".metadata.uid"),
    );
    console.get_when("alerts", |alerts| alerts["firingCount"] == 1);
    release.wait_until("today's workbook", || {
        let today = &Timestamp::now().to_string()[..10];
        console.report(&format!("daily?date={today}&format=xlsx")).1.starts_with(b"PK")
    });
    release.apply(&hot(1e9));
    release.status_when("threshold/hot", "Running");
    console.get_when("alerts", |alerts| alerts["firingCount"] == 0);
    release.apply(&resource("Splitter", "site", json!({"quantities": ["u"]})));
    release.status_when("splitter/site", "InUse");
    console.get_when("pipeline", |pipeline| {
        pipeline["resources"].as_array().unwrap().iter().any(|one| one["reason"] == "InUse")
    });
    apply_ingestion_and_splitter(&release);
    assert_eq!(release.each(SITE_PODS, ".metadata.uid"), pod, "an edit has restarted the site");

    release.kubectl("create secret generic hook --from-literal=url=http://127.0.0.1:1");
    release.kubectl("label secret hook swale.dev/sink=true");
    let webhook = json!({"urlFrom": {"name": "hook", "key": "url"}});
    release.apply(&resource("Sink", "hook", json!({"inputs": [{"quantity": "t"}], "webhook": webhook})));
    let is_refused = || {
        release.status_when("sink/hook", "StoreUnavailable").to_string().to_lowercase().contains("refused")
    };
    release.wait_until("the Sink to have its Secret", is_refused);

    release.kubectl(&format!("delete {SITE_PODS} --grace-period=1"));
    fleet.wait_for_more(40);
    let pod = release.each(SITE_PODS, ".metadata.uid");
    let client = apply_certificate(&release);
    release.upgrade(CHART, "--wait --set=log.format=json,tls.secret=https,tls.serviceType=NodePort");
    release.wait_until("a new pod", || release.each(SITE_PODS, ".metadata.uid") != pod);
    fleet.wait_for_more(40);
    for (server, route, token) in
        [("gateway", "commands/north/vent", release.gateway().token), ("console", "nodes", console.token)]
    {
        let url = format!("https://{}/api/v1/{route}", release.node_port(&format!("swale-{server}-https")));
        let get = || client.get(&url).header("Authorization", format!("Bearer {token}")).call();
        release.wait_until(&format!("the {server} to serve HTTPS"), || get().is_ok());
    }
    release.wait_until("the Sink to have kept its Secret", is_refused);
    release.kubectl("delete sinks --all");
    release.wait_until("the Secret to be unmounted", || {
        !release.kubectl("get deployment swale-site --output=json").contains("sink-secret")
    });
    release.kubectl("rollout status deployment swale-site");
    release.kubectl(WAIT_FOR_ALL);

    let acknowledged = fleet.stop();
    let values: Vec<_> = events(&release, "sensor_telemetry_t_measurement_event")
        .iter()
        .map(|event| event["value"].as_f64().unwrap() as usize)
        .collect();
    assert_eq!(values, Vec::from_iter(0..acknowledged));
    // One of the fleet's late readings may lie before its first cool ones, and so make an episode of the past.
    let live_alerts = events(&release, "alert_event").into_iter().filter(|alert| alert["past"].is_null());
    assert_eq!(Vec::from_iter(live_alerts.map(|mut alert| alert["state"].take())), ["Firing", "Resolved"]);
    release.helm("uninstall --wait");
    assert!(release.each("persistentvolumeclaims", ".metadata.name").contains(&"swale-site".into()));
    release.kubectl("delete namespace embedded --timeout=3m");
}
