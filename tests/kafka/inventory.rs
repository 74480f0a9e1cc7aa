//! Devices that name no group reach the partitions of their Inventories' groups.

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{column, eventually, reading};

use crate::{AVERAGE, site};

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_listed_device_joins_its_groups_window_on_whichever_partition_that_is() {
    let groups = ["a", "b", "c", "d"];
    let specs = groups.map(|group| {
        (
            format!("Inventory/{group}"),
            format!("{{nodes: [{{id: own}}, {{id: moved, devices: [{{id: x-{group}}}]}}]}}"),
        )
    });
    let mut resources = Vec::from_iter(specs.iter().map(|(id, spec)| (id.as_str(), spec.as_str())));
    resources.push((AVERAGE, "{quantity: t, groupBy: Group, window: {size: 1s, grace: 1s}}"));
    // With a second Ingestion the HealthCheck reads telemetry too.
    resources.push(("Ingestion/weather", "{quantities: [{name: wind}]}"));
    let mut site = site("inventory", &resources);
    site.pool_all("all");
    let (_console, console) = site.console(&[]);
    let _servers = site.start();

    // The gateway is ready before a slow broker has given it the plan.
    let telemetry = site.topic(swale_events::topics::TELEMETRY);
    eventually("the gateway to know the Inventories", || {
        site.post(&[json!({"nodeId": "x-a", "measurements": [{"name": "wind", "value": 1}]})]);
        site.read(&telemetry).iter().any(|record| record.event()["nodeGroupId"] == "a").then_some(())
    });
    let time = Some(Timestamp::now().0);
    let both = |group: &str| {
        [reading(group, "own", 1.0, time), reading("default", &format!("x-{group}"), 3.0, time)]
    };
    site.post(&groups.map(both).concat());
    let results = site.wait_for(site.output(AVERAGE), groups.len());
    assert_eq!(column(&results, "value"), json!([2.0, 2.0, 2.0, 2.0]));
    assert_eq!(column(&results, "expectedNodes"), json!([2, 2, 2, 2]));
    console.get_when("nodes", |nodes| nodes["total"] == 8 && nodes["unheard"] == 0);
    site.wait_until_complete("HealthCheck/site", Timestamp::now());
}
