//! A Schedule's groups lie on different partitions, and no reading ever comes.

use serde_json::json;
use swale_events::topics;
use swale_tests::{Console, column};

use crate::site;

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_persons_change_and_its_end_reach_the_device_of_that_group_on_an_idle_site() {
    let rule =
        "{inputs: {s: {from: Schedule/s}, rain: {quantity: t, hold: 6h, otherwise: 0}}, condition: s > rain}";
    let resources = [
        ("Schedule/s", "{groups: [a, b, c, d]}"),
        ("Threshold/due", rule),
        ("Actuator/valve", "{from: Threshold/due, device: valve, onFiring: open, onResolved: shut}"),
    ];
    let mut site = site("schedules", &resources);
    site.pool_all("all");
    let (_servers, (_console, reader)) = (site.start(), site.console(&[]));
    reader.wait_until_caught_up();
    let commands = site.topic(topics::COMMANDS);
    assert_eq!(column(&site.wait_for(&commands, 4), "command"), json!(["shut", "shut", "shut", "shut"]));

    let body = r#"{"value": 1, "for": "3s"}"#;
    assert_eq!(reader.ask("PUT", "schedules/s/c", body).unwrap().0, 403);
    let commander = Console { url: reader.url.clone(), token: "command".into() };
    let (_, _, change) = commander.ask("PUT", "schedules/s/c", body).unwrap();
    assert_eq!(change["by"], "token");

    let mut of_group = site.wait_for(&commands, 6);
    of_group.retain(|command| command.event()["nodeGroupId"] == "c");
    assert_eq!(column(&of_group, "command"), json!(["shut", "open", "shut"]));
    let mut results = site.read(site.output("Schedule/s"));
    results.retain(|result| result.event()["nodeGroupId"] == "c");
    assert_eq!(column(&results, "value"), json!([0.0, 1.0, 0.0]));
    assert_eq!(results[2].event()["timestamp"], change["until"]);
}
