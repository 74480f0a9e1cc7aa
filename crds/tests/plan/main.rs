//! The plan, through the crate's public face.
#![allow(clippy::unwrap_used)]

mod delays;
mod generated;
mod ids;
mod inventories;
mod mistakes;
mod problems;
mod trials;

use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::{API_VERSION, Problem, Resource, Stage};

fn manifest(id: &str, spec: &str) -> Value {
    let (kind, name) = id.split_once('/').unwrap();
    let spec = Value::deserialize(serde_yaml::Deserializer::from_str(spec)).unwrap();
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// An Ingestion and a Splitter of temperature, and an average of it for each group.
fn site() -> Vec<Value> {
    vec![
        manifest("Ingestion/site", "quantities: [{name: temperature, unit: celsius}, {name: humidity}]"),
        manifest("Splitter/site", "quantities: [temperature]"),
        manifest("WindowedAverage/house", "{quantity: temperature, window: {size: 1m}, groupBy: Group}"),
    ]
}

/// What the plan makes of the last of `manifests`.
fn outcome(manifests: &[Value], prefix: &str) -> Result<Stage, Vec<Problem>> {
    let resources = manifests.iter().map(Resource::decode).collect::<Result<Vec<_>, _>>()?;
    let last = &resources.last().unwrap().id;
    swale_crds::plan(&resources, prefix).into_iter().find(|planned| planned.id == *last).unwrap().outcome
}

/// Those of all of `manifests`.
fn problems_of(manifests: &[Value]) -> Vec<Problem> {
    match manifests.iter().map(Resource::decode).collect::<Result<Vec<_>, _>>() {
        Ok(resources) => {
            swale_crds::plan(&resources, "").into_iter().flat_map(|one| one.outcome.err()).flatten().collect()
        }
        Err(problems) => problems,
    }
}

fn beside_site(id: &str, spec: &str) -> Result<Stage, Vec<Problem>> {
    outcome(&[site(), vec![manifest(id, spec)]].concat(), "")
}
