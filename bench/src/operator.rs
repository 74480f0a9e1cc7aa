use std::time::Instant;

use serde_json::{Value, json};
use swale_tests::{Release, resource};

const RESOURCES: usize = 100;

pub(crate) fn run() {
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
    let seconds = began.elapsed().as_secs_f64();
    println!(
        "{RESOURCES} resources have topics and Deployments after {seconds:.1} s, {applied:.1} s of them kubectl's"
    );
    println!("that is {:.2} of the target, 10 s", seconds / 10.0);

    let reasons = || release.each("swale", ".status.conditions[0].reason");
    release.wait_until("the pods", || reasons().iter().all(|reason| reason == "Unschedulable"));
    for pod in ["deployment/swale-operator", "pod/swale-kafka-0"] {
        let status = release.kubectl(&format!("exec {pod} -- cat /proc/1/status"));
        println!("{pod}: {:.1} MiB resident at most", swale_tests::peak_memory(&status));
    }
}
