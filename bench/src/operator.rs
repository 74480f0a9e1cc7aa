use std::time::Instant;

use serde_json::{Value, json};
use swale_tests::{Release, resource};

use crate::figures::Figures;

const RESOURCES: usize = 100;

pub(crate) fn run(figures: &mut Figures) {
    // No node has this label, so no engine starts.
    let release =
        Release::installed("bench", json!({"engine": {"nodeSelector": {"swale.dev/none": "true"}}}));
    let average = |nth| json!({"quantity": "t", "window": {"size": format!("{nth}m")}});
    let averages = (2..RESOURCES).map(|nth| resource("WindowedAverage", &format!("a{nth}"), average(nth)));
    let mut items: Vec<Value> = averages.collect();
    items.push(resource("Ingestion", "site", json!({"quantities": [{"name": "t"}]})));
    items.push(resource("Splitter", "site", json!({"quantities": ["t"]})));
    items.rotate_right(2);

    let began = Instant::now();
    release.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
    let applied = began.elapsed().as_secs_f64();
    let deployments =
        || release.kubectl("get deployments --selector=swale.dev/kind --no-headers").lines().count();
    release.wait_until("the Deployments", || deployments() == RESOURCES);
    figures.add("until all have topics and Deployments", "s", [began.elapsed().as_secs_f64()]);
    figures.add("of which kubectl apply", "s", [applied]);

    let reasons = || release.each("swale", ".status.conditions[0].reason");
    release.wait_until("the pods", || reasons().iter().all(|reason| reason == "Unschedulable"));
    for pod in ["deployment/swale-operator", "pod/swale-kafka-0"] {
        let status = release.kubectl(&format!("exec {pod} -- cat /proc/1/status"));
        figures.add(&format!("{pod}: peak memory"), "MiB", [swale_tests::peak_memory(&status)]);
    }
}
