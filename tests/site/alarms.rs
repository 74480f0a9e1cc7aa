//! Alarms that a Sink can't simply send.

use serde_json::{Value, json};
use swale_events::topics::HEALTH_ALERTS;
use swale_tests::{DataSite, FakeClock, reading};

use crate::webhook::Webhook;
use crate::{HOT, HOUR, column, now, post};

fn wait_for_reason(site: &DataSite, reason: &str) -> Value {
    let is_it = |one: &&Value| one["id"] == "Sink/pager" && one["reason"] == reason;
    let sink = |pipeline: &Value| pipeline["resources"].as_array().unwrap().iter().find(is_it).cloned();
    sink(&site.console.get_when("pipeline", |pipeline| sink(pipeline).is_some())).unwrap()
}

fn with_check(events: &[Value], check: &str) -> Vec<Value> {
    events.iter().filter(|event| event["check"] == check).cloned().collect()
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_alert_that_began_in_a_backfill_and_still_fires_is_sent_and_those_that_ended_there_are_not() {
    let (site, webhook) = (DataSite::new("site-backfilled-alarm", &[]), Webhook::start());
    let _server = site.start();
    let value = |nth: i64| if nth / 1_000 % 2 == 0 { 30.0 } else { 20.0 };
    let past =
        Vec::from_iter((0..9_000).map(|nth| reading("g", "a", value(nth), Some(now() - HOUR + nth * 100))));
    past.chunks(3_000).for_each(|batch| site.gateway.post(batch));
    let hot = "{quantity: t, above: 28, runtime: {startFrom: Earliest}}";
    site.write_manifests(&[(HOT.0, hot), ("Sink/pager", &webhook.sink("inputs: [{from: Threshold/hot}]"))]);
    let sent = webhook.events_when(|events| !events.is_empty());
    assert_eq!(sent, site.wait_for("alert_event", 9)[8..]);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_edit_that_raises_a_rules_severity_sends_what_is_firing_to_those_who_take_that_severity() {
    let (night, owner) = (Webhook::start(), Webhook::start());
    let sinks = [night.sink("inputs: [{alerts: Warning}]"), owner.sink("inputs: [{alerts: Critical}]")];
    let resources = |rule| [(HOT.0, rule), ("Sink/night", &*sinks[0]), ("Sink/owner", &*sinks[1])];
    let site = DataSite::new("site-raised", &resources(HOT.1));
    let _server = site.start();
    post(&site, 30.0, None);
    night.events_when(|events| events.len() == 1);
    site.write_manifests(&resources("{quantity: t, above: 28, severity: Critical}"));
    assert_eq!(column(&owner.events_when(|events| !events.is_empty()), "severity"), json!(["Critical"]));
    assert_eq!(
        column(&night.events_when(|events| events.len() > 1), "severity"),
        json!(["Warning", "Critical"])
    );
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_store_that_is_away_for_five_minutes_is_a_health_alert_that_resolves_after_a_restart() {
    let (pager, other, clock) = (Webhook::start(), Webhook::start(), FakeClock::new("site-undelivered"));
    let sinks = [pager.sink("inputs: [{quantity: t}]"), other.sink("inputs: [{alerts: Warning}]")];
    let site = DataSite::new("site-undelivered", &[("Sink/pager", &sinks[0]), ("Sink/other", &sinks[1])]);
    pager.set_down(true);
    let server = site.start_with(|command| clock.give_to(command));
    site.gateway.post(&Vec::from_iter((0..1_100).map(|nth| reading("g", "a", nth.into(), None))));
    wait_for_reason(&site, "StoreUnavailable");
    assert_eq!(site.events(HEALTH_ALERTS), [Value::Null; 0]);
    clock.set_ahead(301);
    let told = other.events_when(|events| !events.is_empty()).remove(0);
    assert_eq!(
        json!([told["check"], told["source"], told["severity"]]),
        json!(["Undelivered", "Sink/pager", "Warning"])
    );
    assert!(told["message"].as_str().unwrap().contains("503"), "{told}");
    let late_for = told["timestamp"].as_i64().unwrap() - told["since"].as_i64().unwrap();
    assert!(late_for >= 300_000, "it dates from the start of the outage: {told}");

    drop(server);
    pager.set_down(false);
    let _server = site.start_with(|command| clock.give_to(command));
    let end =
        other.events_when(|events| events.iter().any(|event| event["state"] == "Resolved")).pop().unwrap();
    assert_eq!(end["id"], told["id"]);
    let values = column(&pager.events_when(|events| events.len() >= 1_100), "value");
    assert_eq!(values, json!(Vec::from_iter((0..1_100).map(f64::from))));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_sink_with_damaged_state_tells_a_person_and_goes_on_sending() {
    let (pager, other) = (Webhook::start(), Webhook::start());
    let sinks = [pager.sink("inputs: [{from: Threshold/hot}]"), other.sink("inputs: [{alerts: Warning}]")];
    let site =
        DataSite::new("site-sink-damage", &[HOT, ("Sink/pager", &sinks[0]), ("Sink/other", &sinks[1])]);
    let server = site.start();
    post(&site, 30.0, None);
    pager.events_when(|events| events.len() == 1);
    server.stop();
    let database = rusqlite::Connection::open(site.data().join("swale.db")).unwrap();
    assert!(
        database.execute("UPDATE state SET data = x'0102030405' WHERE owner LIKE '%pager%'", []).unwrap() > 0
    );
    drop(database);

    let _server = site.start();
    assert!(wait_for_reason(&site, "StoreUnavailable")["message"].as_str().unwrap().contains("damaged"));
    other.events_when(|events| !with_check(events, "Undelivered").is_empty());
    post(&site, 20.0, None);
    assert_eq!(column(&pager.events_when(|events| events.len() > 1), "state"), json!(["Firing", "Resolved"]));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn without_data_an_outage_drops_no_alarm_and_a_refusal_is_a_health_alert() {
    let (pager, other) = (Webhook::start(), Webhook::start());
    let inputs = "inputs: [{quantity: t}, {from: Threshold/hot}], where: {groups: [g]}";
    let sinks = [pager.sink(inputs), other.sink("inputs: [{alerts: Warning}]")];
    let site =
        DataSite::new("site-without-data", &[HOT, ("Sink/pager", &sinks[0]), ("Sink/other", &sinks[1])]);
    pager.set_down(true);
    let _server = site.start_without_data();
    site.gateway.post(&Vec::from_iter((0..1_100).map(|_| reading("g", "a", 20.0, None))));
    post(&site, 30.0, None);
    let mut bulky = reading("elsewhere", "a", 20.0, None);
    bulky["extraData"] = json!({"note": "x".repeat(4_000)});
    (0..30).for_each(|_| site.gateway.post(&vec![bulky.clone(); 200]));
    pager.set_down(false);
    pager.events_when(|events| events.iter().any(|event| event["state"] == "Firing"));

    pager.fail_with(400);
    post(&site, 20.0, None);
    let affects_the_rule = |event: &Value| event["affects"] == json!([HOT.0]);
    other.events_when(|events| with_check(events, "Undelivered").iter().any(affects_the_rule));
    assert!(wait_for_reason(&site, "StoreUnavailable")["message"].as_str().unwrap().contains("400"));
}
