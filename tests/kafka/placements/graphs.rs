//! Random graphs that have every kind of stage.

use fastrand::Rng;
use serde_json::{Value, json};
use swale_crds::Resource;
use swale_tests::resource;

/// A resource's `Kind/name` and spec.
pub(crate) type Manifest = (String, Value);

const COMPUTING: [&str; 3] = ["WindowedAverage", "WindowedStatistic", "Formula"];

pub(crate) fn random_graph(random: &mut Rng) -> Vec<Manifest> {
    let mut graph = vec![
        ("Ingestion/site".into(), json!({"quantities": [{"name": "t"}, {"name": "rh"}]})),
        ("Splitter/site".into(), json!({"quantities": ["t", "rh"]})),
    ];
    let mut computing = [&COMPUTING[..], &[pick(random, &COMPUTING)]].concat();
    random.shuffle(&mut computing);
    for kind in computing.into_iter().chain([
        "Threshold",
        "Pattern",
        "Pattern",
        "AnomalyDetector",
        "SensorCheck",
        "Actuator",
        "Sink",
    ]) {
        let id = format!("{kind}/r{}", graph.len());
        // The plan refuses some choices, such as a grouping that is finer than its source's.
        let attempt = |_| {
            let grown = [&graph[..], &[(id.clone(), random_spec(kind, &graph, random))]].concat();
            let resources: Vec<_> = documents(&grown).map(|one| Resource::decode(&one).unwrap()).collect();
            swale_crds::plan(&resources, "").iter().all(|planned| planned.outcome.is_ok()).then_some(grown)
        };
        graph = (0..100).find_map(attempt).expect(&id);
    }
    graph
}

/// Adds a Controller and a relay that follows it.
pub(crate) fn add_control(graph: &mut Vec<Manifest>) {
    let controller = json!({
        "quantity": "t", "groupBy": "Group", "setPoint": {"value": 22}, "band": 8, "integralTime": "5s", "maxAge": "1h",
    });
    let relay = json!({"from": "Controller/heat", "device": "heater", "onFiring": "on", "onResolved": "off", "cycle": "1s"});
    // The Sink stays last.
    let before_sink = graph.len() - 1;
    graph.insert(before_sink, ("Actuator/heater".into(), relay));
    graph.insert(before_sink, ("Controller/heat".into(), controller));
}

pub(crate) fn documents(graph: &[Manifest]) -> impl Iterator<Item = Value> {
    graph
        .iter()
        .map(|(id, spec)| id.split_once('/').map(|(kind, name)| resource(kind, name, spec.clone())).unwrap())
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    random.choice(choices).unwrap().clone()
}

fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn random_spec(kind: &str, graph: &[Manifest], random: &mut Rng) -> Value {
    let from = |kinds: &[&str]| -> Vec<_> {
        let earlier = graph.iter().filter(|(id, _)| kinds.iter().any(|kind| id.starts_with(kind)));
        earlier.map(|(id, _)| json!({"from": id})).collect()
    };
    let sources = [vec![json!({"quantity": "t"}), json!({"quantity": "rh"})], from(&COMPUTING)].concat();
    let (first, second) = (pick(random, &sources), pick(random, &sources));
    let grouped = merged(first.clone(), json!({"groupBy": pick(random, &["All", "Group", "Node"])}));
    let windows = [
        json!({"size": "1m", "hop": "20s", "grace": "1s", "lateness": "2m"}),
        json!({"size": "30s", "grace": "0s"}),
        json!({"size": "1s", "grace": "0s", "time": "Ingestion"}),
        json!({"size": "40s", "sliding": true}),
        json!({"gap": "10s", "grace": "1s"}),
    ];
    let window = pick(random, &windows);
    let held = pick(random, &[json!({}), json!({"hold": "1m"}), json!({"hold": "5m", "group": "g0"})]);
    match kind {
        "WindowedAverage" => merged(grouped, json!({"window": window, "minimumNodes": random.u8(1..3)})),
        "WindowedStatistic" => {
            let statistics = [
                json!({"statistic": pick(random, &["Median", "Max", "CircularMean", "Last"])}),
                json!({"statistic": "TimeMean", "hold": "2s"}),
                json!({"statistic": "Increase", "of": "value * 2"}),
            ];
            merged(merged(grouped, json!({"window": window})), pick(random, &statistics))
        }
        "Formula" => {
            let name = format!("f{}", graph.len());
            json!({"name": name, "inputs": {"a": first, "b": merged(second, held)}, "tolerance": "2m", "expression": "(a + b) / 2"})
        }
        "Threshold" if random.bool() => {
            let inputs = json!({"a": merged(first, json!({"hold": "5m"})), "b": merged(second, held)});
            json!({"inputs": inputs, "condition": "a + b > 2 * previous(a)", "tolerance": "2m", "for": "1s"})
        }
        "Threshold" => {
            // Several groups' results may tie in both times, and no order is promised among those.
            let mixes_groups = grouped["groupBy"] == "All" && grouped["from"].is_string();
            merged(
                if mixes_groups { first } else { grouped },
                json!({"above": 20, "hysteresis": random.u8(0..2), "for": "1s", "hold": "1m"}),
            )
        }
        "Pattern" if random.bool() => merged(first, json!({"silentFor": pick(random, &["1s", "20s"])})),
        "Pattern" => {
            let high = merged(first, json!({"name": "a", "condition": "value > 20"}));
            let lower =
                merged(second, json!({"name": "b", "condition": "value < a.value", "absent": random.bool()}));
            json!({"steps": [high, lower], "within": "1m"})
        }
        "SensorCheck" => json!({"quantity": pick(random, &["t", "rh"]), "tolerance": 2}),
        "AnomalyDetector" => {
            merged(grouped, json!({"interval": "10s", "period": "40s", "history": "3m", "every": "20s"}))
        }
        "Actuator" => {
            let device = json!({"device": "vent", "onFiring": "open", "onResolved": "close", "ttl": "2s", "maxAge": "1h"});
            let group = pick(random, &[json!({}), json!({"group": "g0"})]);
            merged(merged(device, group), pick(random, &from(&["Threshold"])))
        }
        // On Kafka the Sink starts when the commands have expired, and so would not send them.
        _ => {
            json!({"inputs": from(&["Threshold"]), "webhook": {"urlFrom": {"name": "hook", "key": "url"}}})
        }
    }
}
