//! A trial of a limit reads every partition, and knows what Kafka has deleted.

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{eventually, reading};

use crate::site;

const HOT: &str = "Threshold/hot";

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_trial_gives_the_sites_alerts_and_says_when_kafka_no_longer_has_the_values() {
    let mut site = site("trial", &[(HOT, "{quantity: t, above: 28, for: 1m}")]);
    site.pool_all("site");
    let (_servers, (_server, console)) = (site.start(), site.console(&[]));
    let start = Timestamp::now().0 - 3_600_000;
    let trial = |settings: Value| {
        let request = json!({"from": start, "settings": settings}).to_string();
        console.ask("POST", "thresholds/hot/trial", &request).map_or(Value::Null, |answer| answer.2)
    };
    let post = |first_minute: i64| {
        let of_group = |group| {
            let values = (first_minute..).zip([20.0, 29.0, 30.0, 20.0]);
            values.map(move |(minute, value)| reading(group, "a", value, Some(start + minute * 60_000)))
        };
        site.post(&Vec::from_iter(["g", "h", "i", "j"].into_iter().flat_map(of_group)));
    };
    let agrees = |count: u64| {
        let is_agreed =
            |outcome: &Value| outcome["given"]["count"] == count && outcome["given"] == outcome["tried"];
        eventually("the trial to agree", || Some(trial(json!({}))).filter(is_agreed))
    };

    post(30);
    agrees(4);
    post(10);
    assert_eq!(agrees(8)["valuesHeldFrom"], Value::Null);
    assert_eq!(trial(json!({"above": 29}))["tried"]["count"], 0);

    site.delete_all_records(&site.stage(HOT).inputs[0].topic);
    let outcome = trial(json!({}));
    assert!(outcome["valuesHeldFrom"].as_i64() > Some(start), "{outcome}");
    assert_eq!((&outcome["given"]["count"], &outcome["tried"]["count"]), (&json!(8), &json!(0)));
}
