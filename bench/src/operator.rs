use std::time::Instant;

use serde_json::{Value, json};
use swale_tests::{Release, resource};

use crate::figures::Figures;

const RESOURCES: usize = 100;
const ROUNDS: usize = 5;

struct Round {
    seconds: f64,
    seconds_applying: f64,
    operator_mib: f64,
    kafka_mib: f64,
}

pub(crate) fn run(figures: &mut Figures) {
    let rounds = [(); ROUNDS].map(|()| round());
    figures.add("until all have topics and Deployments", "s", rounds.iter().map(|round| round.seconds));
    figures.add("of which kubectl apply", "s", rounds.iter().map(|round| round.seconds_applying));
    figures.add("the operator's peak memory", "MiB", rounds.iter().map(|round| round.operator_mib));
    figures.add("Kafka's peak memory", "MiB", rounds.iter().map(|round| round.kafka_mib));
}

/// With a new operator and a new broker.
fn round() -> Round {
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
    let seconds_applying = began.elapsed().as_secs_f64();
    let deployments =
        || release.kubectl("get deployments --selector=swale.dev/kind --no-headers").lines().count();
    release.wait_until("the Deployments", || deployments() == RESOURCES);
    let seconds = began.elapsed().as_secs_f64();

    let reasons = || release.each("swale", ".status.conditions[0].reason");
    release.wait_until("the pods", || reasons().iter().all(|reason| reason == "Unschedulable"));
    let [operator_mib, kafka_mib] = ["deployment/swale-operator", "pod/swale-kafka-0"]
        .map(|pod| swale_tests::peak_memory(&release.kubectl(&format!("exec {pod} -- cat /proc/1/status"))));
    release.kubectl(&format!("delete namespace {}", release.namespace));
    Round { seconds, seconds_applying, operator_mib, kafka_mib }
}
