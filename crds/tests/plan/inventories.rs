use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use swale_crds::{
    API_VERSION, Cause, Inventories, PlanSummary, PoolPlan, Resource, ResourceSummary, SitePlan, Stage,
};
use swale_events::{Timestamp, limits};

use crate::{manifest, problems_of, site};

fn stages(inventories: &[Value]) -> Vec<Stage> {
    let rule = manifest("Threshold/frost", "{quantity: temperature, below: 2}");
    let manifests = site().into_iter().chain([rule]).chain(inventories.iter().cloned());
    let resources = Vec::from_iter(manifests.map(|one| Resource::decode(&one).unwrap()));
    swale_crds::plan(&resources, "").into_iter().map(|planned| planned.outcome.unwrap()).collect()
}

/// Each node has a label, a limit, and a device whose ID doesn't compress.
fn large(name: &str, count: usize) -> Value {
    let node = |nth| {
        let device = format!("0x{}", hex::encode(&Sha256::digest(format!("{name}{nth}"))[..8]));
        json!({"id": format!("bench-{nth}"), "label": format!("Row {}, bench {nth}", nth / 40), "silentAfter": "5m", "devices": [{"id": device}]})
    };
    let spec = json!({"nodes": Vec::from_iter((0..count).map(node))});
    json!({"apiVersion": API_VERSION, "kind": "Inventory", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn an_inventory_changes_no_id_topic_or_group() {
    let names = |stage: Stage| {
        json!([stage.microservice_id, stage.routes, stage.inputs, stage.group, stage.single_task])
    };
    let inventory = manifest("Inventory/house-1", "nodes: [{id: a, label: North}]");
    let [without, with] =
        [&[][..], &[inventory]].map(|more| Vec::from_iter(stages(more).into_iter().map(names)));
    assert_eq!(without, with);
}

#[test]
fn a_clash_names_both_sides_and_the_younger_inventory_loses() {
    use Cause::{Conflict, InvalidSpec};
    let first =
        "nodes: [{id: a, devices: [{id: x}]}, {id: plain}, {id: f, devices: [{probe: 0b22c3d4e5f6}]}]";
    for (second, cause, words) in [
        ("nodes: [{id: b}, {id: b}]", InvalidSpec, "Inventory/two already has b"),
        ("nodes: [{id: b, devices: [{id: y}, {id: z}]}]", InvalidSpec, "b has both y and z at once"),
        ("nodes: [{id: y}, {id: b, devices: [{id: y}]}]", InvalidSpec, "y would speak for b and for y of"),
        (
            "nodes: [{id: b, devices: [{id: y, from: 2026-06-02, until: 2026-06-01}]}]",
            InvalidSpec,
            "later than",
        ),
        ("nodes: [{id: shed/0B22C3D4E5F6}]", Conflict, "shed/0B22C3D4E5F6 and for f of Inventory/one"),
        ("{group: one, nodes: [{id: a}]}", Conflict, "Inventory/one already has a"),
        ("nodes: [{id: b, devices: [{id: x}]}]", Conflict, "x would speak for b and for a of Inventory/one"),
        ("nodes: [{id: b, devices: [{probe: 28-0B22C3D4E5F6}]}]", Conflict, "0B22C3D4E5F6 would speak for b"),
    ] {
        let problems = problems_of(&[manifest("Inventory/one", first), manifest("Inventory/two", second)]);
        assert!(
            matches!(&problems[..], [one] if one.cause == cause && one.message.contains(words)),
            "{problems:?}"
        );
    }
    assert_eq!(
        problems_of(&[manifest("Inventory/one", first), manifest("Inventory/two", "nodes: [{id: plain}]")]),
        []
    );
}

#[test]
fn ten_thousand_nodes_fit_every_plan_once_and_more_are_refused() {
    let stages = stages(&[large("a", 10_000)]);
    let (pool, site) =
        (PoolPlan::new("site", "", stages.clone()), SitePlan::new(stages.clone(), &[stages[2].id.clone()]));
    let summary = PlanSummary::new(stages.iter().map(ResourceSummary::of));
    let written = [json!(pool), json!(site), json!(summary)].map(|plan| plan.to_string());
    assert!(written.iter().all(|json| json.len() < limits::RECORD_BYTES / 3));
    assert_eq!(PoolPlan::from_json(&written[0]).unwrap(), pool);
    assert_eq!(SitePlan::from_json(&written[1]).unwrap(), site);
    let read: PlanSummary = serde_json::from_str(&written[2]).unwrap();
    assert_eq!(read.inventories.label(Some("a"), Some("bench-9999/t")).unwrap(), "Row 249, bench 9999/t");

    let too_many = problems_of(&[large("a", 10_001)]);
    assert_eq!(
        too_many[0].to_string(),
        "spec.nodes: has 10001 entries, and the limit is 10000; use a second resource"
    );
}

#[test]
fn inventories_too_large_for_a_config_map_together_are_refused() {
    let mut inventory = large("a", 5_000);
    for node in inventory["spec"]["nodes"].as_array_mut().unwrap() {
        let noise = |salt: u8| hex::encode(Sha256::digest(format!("{salt}{node}")));
        let [label, device] = [0, 2].map(|salt| noise(salt) + &noise(salt + 1));
        *node = json!({"id": node["id"], "label": label, "devices": [{"id": device}]});
    }
    assert!(problems_of(&[inventory])[0].message.contains("the limit is 600 kB"));
}

#[test]
fn inventories_of_format_1_open() {
    let read: Inventories = serde_json::from_str(include_str!("../fixtures/inventories-v1.json")).unwrap();
    let node = read.node(Some("house-1"), Some("a")).unwrap();
    assert_eq!(
        (node.label.as_deref(), read.silent_after(Some("house-1"), Some("a"))),
        (Some("North"), Some(300_000))
    );
    assert_eq!((node.devices[0].until, node.retired), (Some(Timestamp(1_000)), Some(Timestamp(2_000))));
    assert!(node.devices[1].is_probe && node.changes_device(Timestamp(999), Timestamp(1_000)));
}
