//! What is in force outlasts Kafka's retention.

use serde_json::{Value, json};
use swale_events::topics::{ACKNOWLEDGEMENTS, ALERTS, IN_FORCE};
use swale_tests::{Console, eventually, reading};

use crate::site;

fn field_of_each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_new_console_knows_the_firing_alerts_acknowledgements_and_silences_that_kafka_has_deleted() {
    let site = site("in-force", &[("Threshold/hot", "{quantity: t, above: 28}")]);
    let _servers = site.start();
    let start_console = || {
        let (server, console) = site.console(&[]);
        console.wait_until_caught_up();
        (server, Console { token: "command".into(), ..console })
    };
    let post = |console: &Console, path, body: Value| {
        assert_eq!(console.ask("POST", path, &body.to_string()).unwrap().0, 200, "{path}");
    };
    let wait_for_copies = |count| {
        eventually("the copies", || (site.read(&site.topic(IN_FORCE)).len() >= count).then_some(()));
    };
    let delete_the_events =
        || [ALERTS, ACKNOWLEDGEMENTS].map(|topic| site.delete_all_records(&site.topic(topic)));

    let (server, console) = start_console();
    site.post(&["acknowledged", "cooled", "unanswered"].map(|node| reading("g", node, 30.0, None)));
    console.get_when("alerts", |alerts| alerts["firingCount"] == 3);
    post(&console, "acknowledgements", json!({"nodeId": "acknowledged"}));
    post(&console, "silences", json!({"nodeGroupId": "south", "for": "24h"}));
    // Three alerts, the two responses, and those two in the log of what people have done.
    wait_for_copies(7);
    drop(server);
    delete_the_events();

    // It resolves while no console runs, so the next one finds it firing in the copy.
    site.post(&[reading("g", "cooled", 1.0, None)]);
    site.wait_for(&site.topic(ALERTS), 1);
    let (server, _) = start_console();
    wait_for_copies(9);
    drop(server);
    delete_the_events();

    let (_server, console) = start_console();
    let firing = console.get("alerts?order=severity")["firing"].take();
    assert_eq!(field_of_each(&firing, "nodeId"), json!(["acknowledged", "unanswered"]));
    assert_eq!(field_of_each(&firing, "acknowledgedBy"), json!(["token", null]));
    assert_eq!(field_of_each(&console.get("silences")["silences"], "nodeGroupId"), json!(["south"]));
    let acts = console.get("activity")["acts"].take();
    assert_eq!(field_of_each(&acts, "action"), json!(["Silenced", "Acknowledged"]));
    post(&console, "acknowledgements", json!({"nodeId": "unanswered"}));
}
