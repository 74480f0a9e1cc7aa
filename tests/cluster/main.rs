//! The chart, the operator and the built programs on a kind cluster, which `with-cluster` provides.
#![allow(clippy::unwrap_used)]

mod autoscaler;
mod crds;
mod credentials;
mod edits;
mod embedded;
mod greenhouse;
mod lifecycle;
mod operator;
mod pools;
mod upgrade;

use std::sync::LazyLock;

use serde_json::{Value, json};
use swale_tests::{CHART, Release, resource};

/// The release that runs the greenhouse. Its CRDs serve the others too.
static FIRST: LazyLock<Release> = LazyLock::new(|| {
    let groups = json!([
        {"name": "simulated", "nodeSelector": {"swale.dev/simulate": "true"}, "simulate": true, "interval": "2s",
         "relays": [{"device": "fan", "line": 17, "on": "run", "off": "stop"}]},
        {"name": "wired", "nodeSelector": {"swale.dev/simulate": "true"}, "sensors": [{"bus": 250}]},
    ]);
    let agent = json!({"namespace": "agents", "groups": groups});
    let reachable = json!({"service": {"type": "NodePort"}});
    let release = Release::new("swale", json!({"gateway": reachable, "console": reachable, "agent": agent}));
    release.make_namespace("agents", "privileged");
    crds::are_upgraded_and_kept_and_a_missing_one_stops_no_other_kind(&release);
    release.upgrade(CHART, "");
    release
});

/// A further release.
fn release(namespace: &'static str, mut values: Value) -> Release {
    LazyLock::force(&FIRST);
    if values["console"].is_null() {
        values["console"] = json!({"enabled": false});
    }
    values["crds"] = json!({"install": false});
    Release::installed(namespace, values)
}

fn apply_ingestion_and_splitter(release: &Release) {
    release.apply(&resource("Ingestion", "site", json!({"quantities": [{"name": "t"}, {"name": "u"}]})));
    release.apply(&resource("Splitter", "site", json!({"quantities": ["t"]})));
}
