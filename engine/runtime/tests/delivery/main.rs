//! Delivery through the real Sink and writer, on a clock that is stepped.
#![allow(clippy::unwrap_used)]

mod model;
mod site;

use serde_json::{Value, json};
use swale_events::{EventType, topics};

use self::site::{Mood, Site, T0};

const PROGRAM: &str = "{inputs: [{alerts: Warning}], webhook: {url: 'http://program'}}";
const CHAT: &str =
    "{inputs: [{from: Threshold/frost}], webhook: {url: 'http://chat', body: '{{ message }}'}}";
const MAIL: &str =
    "{inputs: [{from: Threshold/frost}], email: {to: [a@example.org], serverFrom: {name: smtp}}}";
const ALERTMANAGER: &str = "{inputs: [{alerts: Warning}], alertmanager: {url: 'http://alertmanager'}}";
const DATABASE: &str = "{inputs: [{quantity: t}], influxdb: {url: 'http://influxdb'}}";

fn words(event: &Value, fields: &[&str]) -> String {
    let given = fields.iter().map(|field| &event[field]).filter(|value| !value.is_null());
    Vec::from_iter(given.map(|value| value.to_string().replace('"', ""))).join(" ")
}

/// What a receiver has got of the rule's alerts.
fn story(site: &Site, sink: usize) -> Vec<String> {
    let got = site.receiver(sink).got.clone();
    let of_rule = got.iter().filter(|(_, event)| event["source"] == "Threshold/frost");
    of_rule.map(|(_, event)| words(event, &["nodeId", "count", "state"])).collect()
}

fn health(site: &Site, sink: usize) -> Vec<String> {
    site.health(sink).iter().map(|(_, alert)| words(alert, &["state", "severity"])).collect()
}

#[test]
fn frosts_that_end_during_an_outage_are_sent_in_one_summary_that_says_when_they_were() {
    let mut site = Site::new("Warning", &[CHAT]);
    site.receiver(0).mood = Mood::Away;
    for (node, value) in [("a", -3.0), ("a", 9.0), ("b", -1.0), ("b", 9.0), ("c", 0.0)] {
        site.post(node, value, 0);
        site.run(20, 1);
    }
    site.run(200, 1);
    site.sinks[0].restart();
    site.run(160, 1);
    site.receiver(0).mood = Mood::Well;
    site.run(60, 1);
    assert_eq!(story(&site, 0), ["2 Resolved", "c Firing"]);
    assert_eq!(
        site.receiver(0).got[0].1["message"],
        "2 alerts of Threshold/frost fired and have ended: \
         h/a: t is -3, below 2, from 2026-06-01T08:00:00Z until 2026-06-01T08:00:20Z; \
         h/b: t is -1, below 2, from 2026-06-01T08:00:40Z until 2026-06-01T08:01:00Z"
    );
}

#[test]
fn a_command_that_expires_during_an_outage_is_sent_only_if_it_is_the_safe_one() {
    let mut site =
        Site::new("Warning", &["{inputs: [{from: Actuator/heater}], webhook: {url: 'http://relay'}}"]);
    site.receiver(0).mood = Mood::Away;
    for word in ["on", "off", "on"] {
        site.command(word);
        site.run(700, 1);
    }
    site.receiver(0).mood = Mood::Well;
    site.run(60, 1);
    site.command("on");
    site.run(60, 1);
    let got = Vec::from_iter(site.receiver(0).got.iter().map(|(_, event)| words(event, &["command"])));
    assert_eq!(got, ["off", "on"]);
    let letters = site.events(topics::DEAD_LETTERS);
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| words(letter, &["reason"]))), ["TooOld"; 2]);
}

#[test]
fn a_receiver_that_takes_one_post_a_minute_gets_each_alarm_once_and_in_order() {
    for says_when in [true, false] {
        let mut site = Site::new("Warning", &[PROGRAM]);
        site.receiver(0).mood = Mood::OneAMinute { says_when };
        ["a", "b", "c"].iter().for_each(|node| site.post(node, -3.0, 0));
        for _ in 0..6 {
            site.run(30, 1);
            site.sinks[0].restart();
        }
        assert_eq!(story(&site, 0), ["a Firing", "b Firing", "c Firing"]);
    }
}

#[test]
fn a_500_on_one_alarm_holds_up_no_other_and_that_one_is_reported_and_arrives_once_it_can() {
    for (spec, mood) in
        [(PROGRAM, Mood::Well), (CHAT, Mood::Well), (PROGRAM, Mood::OneAMinute { says_when: true })]
    {
        let mut site = Site::new("Warning", &[spec]);
        site.receiver(0).fails_on = Some("odd-one");
        site.receiver(0).mood = mood;
        ["odd-one", "b", "c"].iter().for_each(|node| site.post(node, -3.0, 0));
        site.run(if mood == Mood::Well { 10 } else { 420 }, 1);
        assert_eq!(story(&site, 0), ["b Firing", "c Firing"]);
        site.run(300, 1);
        assert_eq!(
            (health(&site, 0), site.sinks[0].trouble.as_deref()),
            (vec!["Firing Warning".into()], Some("500"))
        );
        site.receiver(0).fails_on = None;
        site.run(400, 1);
        assert_eq!(story(&site, 0)[2..], ["odd-one Firing"]);
        assert_eq!(health(&site, 0), ["Firing Warning", "Resolved Warning"]);
    }
}

#[test]
fn one_alarm_that_spoils_a_summary_keeps_no_other_from_arriving() {
    for is_refused in [true, false] {
        let mut site = Site::new("Warning", &[CHAT]);
        site.receiver(0).refuses = is_refused.then_some("odd-one");
        site.receiver(0).fails_on = (!is_refused).then_some("odd-one");
        (0..200).for_each(|nth| {
            site.post(&if nth == 77 { "odd-one".into() } else { format!("n{nth}") }, -3.0, 0)
        });
        site.run(120, 1);
        let got = site.receiver(0).got.clone();
        assert_eq!(got.iter().map(|(_, message)| message["count"].as_u64().unwrap_or(1)).sum::<u64>(), 199);
        assert!(got.len() < 40, "{}", got.len());
    }
}

#[test]
fn a_summary_of_two_whose_second_is_to_blame_lets_the_first_through() {
    let mut site = Site::new("Warning", &[CHAT]);
    site.receiver(0).fails_on = Some("odd-one");
    for node in ["a", "odd-one"] {
        site.post(node, -3.0, 900);
        site.post(node, 9.0, 600);
    }
    site.run(30, 1);
    assert_eq!(story(&site, 0), ["a 1 Resolved"]);
}

#[test]
fn a_refused_alarm_is_reported_at_once_to_the_rules_mail_and_is_sent_when_an_edit_has_mended_it() {
    let mut site = Site::new("Critical", &[CHAT, MAIL]);
    site.receiver(0).mood = Mood::Answers400;
    site.post("a", -3.0, 0);
    site.run(10, 1);
    assert_eq!(
        (health(&site, 0), site.sinks[0].trouble.as_deref()),
        (vec!["Firing Critical".into()], Some("400"))
    );
    let told = site.receiver(1).got[1].1.clone();
    assert_eq!(words(&told, &["check", "source", "affects"]), "Undelivered Sink/0 [Threshold/frost]");
    site.run(7_200, 10);
    site.receiver(0).mood = Mood::Well;
    site.sinks[0].restart();
    site.run(1, 1);
    assert_eq!((story(&site, 0), &site.sinks[0].trouble), (vec!["a Firing".into()], &None));
    assert_eq!(health(&site, 0), ["Firing Critical", "Resolved Critical"]);
    assert_eq!(site.events(topics::DEAD_LETTERS).len(), 1);
}

#[test]
fn a_firing_that_its_resolved_has_overtaken_is_never_sent_and_is_reported_for_an_hour() {
    let mut site = Site::new("Warning", &[PROGRAM]);
    site.receiver(0).fails_on = Some("below");
    site.post("a", -3.0, 0);
    site.post("a", 9.0, 0);
    site.run(90, 1);
    site.receiver(0).fails_on = None;
    site.run(3_500, 10);
    assert_eq!(
        (story(&site, 0), health(&site, 0)),
        (vec!["a Resolved".into()], vec!["Firing Warning".into()])
    );
    site.run(100, 10);
    assert_eq!(health(&site, 0), ["Firing Warning", "Resolved Warning"]);
}

#[test]
fn a_database_that_is_away_for_five_minutes_is_reported_while_its_sink_is_full_and_trying_writes_nothing() {
    let mut site = Site::new("Warning", &[DATABASE, PROGRAM]);
    site.receiver(0).mood = Mood::Away;
    (0..1_200).for_each(|nth| site.post(&format!("n{nth}"), 9.0, 0));
    site.run(10, 1);
    let writes = site.sinks[0].state_writes;
    site.run(280, 10);
    assert_eq!((health(&site, 0).len(), site.sinks[0].state_writes), (0, writes));
    site.run(30, 10);
    assert_eq!(
        words(&site.receiver(1).got[0].1, &["check", "state", "severity"]),
        "Undelivered Firing Warning"
    );
    site.sinks[0].restart();
    site.run(30, 10);
    assert_eq!(health(&site, 0), ["Firing Warning"]);
    site.receiver(0).mood = Mood::Well;
    site.sinks[0].restart();
    site.run(1, 1);
    assert_eq!(health(&site, 0), ["Firing Warning", "Resolved Warning"]);
    assert_eq!((site.receiver(0).got.len(), site.sinks[0].state.len()), (1_200, 1));
}

#[test]
fn sinks_that_cannot_take_each_others_health_alerts_come_to_rest() {
    for text in ["Undelivered", "Resolved", "Sink/"] {
        let mut site = Site::new("Warning", &[PROGRAM, PROGRAM, PROGRAM]);
        site.receiver(0).refuses = Some(text);
        site.receiver(1).fails_on = Some(text);
        site.receiver(2).refuses = Some(text);
        site.receiver(0).mood = Mood::Away;
        site.post("a", -3.0, 0);
        site.run(400, 10);
        site.receiver(0).mood = Mood::Well;
        site.run(4 * 3_600, 30);
        let count = site.events(topics::HEALTH_ALERTS).len();
        site.run(4 * 3_600, 30);
        assert!(
            (2..=6).contains(&count) && site.events(topics::HEALTH_ALERTS).len() == count,
            "{text}: {count}"
        );
    }
}

#[test]
fn an_alarm_past_max_age_is_reported() {
    let mut site = Site::new(
        "Warning",
        &["{inputs: [{from: Threshold/frost}], webhook: {url: 'http://siren', maxAge: 1m}}"],
    );
    site.post("a", -3.0, 90);
    site.run(1, 1);
    assert_eq!((health(&site, 0), site.receiver(0).requests), (vec!["Firing Warning".into()], 0));
}

#[test]
fn a_sink_with_damaged_state_says_so_and_goes_on_sending() {
    let mut site = Site::new("Warning", &[CHAT]);
    site.post("a", -3.0, 0);
    site.run(10, 1);
    site.sinks[0].state.values_mut().for_each(|value| value.truncate(3));
    site.sinks[0].restart();
    site.run(1, 1);
    assert!(site.sinks[0].trouble.as_ref().is_some_and(|cause| cause.contains("damaged")));
    site.sinks[0].restart();
    site.post("a", 9.0, 0);
    site.post("b", -3.0, 0);
    site.run(10, 1);
    assert_eq!(story(&site, 0), ["a Firing", "a Resolved", "b Firing"]);
    assert_eq!(
        (health(&site, 0), site.events(topics::DEAD_LETTERS).len()),
        (vec!["Firing Warning".into()], 1)
    );
}

#[test]
fn an_event_has_its_topics_type_whatever_other_fields_it_has() {
    let mut site = Site::new("Warning", &[DATABASE]);
    for field in ["original", "command", "device", "severity", "source"] {
        let reading = json!({"name": "t", "value": 1, "timestamp": T0, "receivedAt": T0, field: "x"});
        site.publish(topics::MEASUREMENTS, reading);
        site.run(1, 1);
    }
    assert_eq!(site.receiver(0).types, [EventType::Measurement; 5]);
}

#[test]
fn events_that_wait_through_a_restart_keep_their_types() {
    let inputs = "[{quantity: t}, {from: Threshold/frost}, {from: Actuator/heater}, {deadLetters: true}]";
    let mut site = Site::new("Warning", &[&format!("{{inputs: {inputs}, influxdb: {{url: 'http://db'}}}}")]);
    site.receiver(0).mood = Mood::Away;
    site.post("a", -3.0, 0);
    site.command("on");
    site.publish(topics::DEAD_LETTERS, json!({"source": "gateway", "original": "x", "receivedAt": T0}));
    site.run(5, 1);
    site.sinks[0].restart();
    site.receiver(0).mood = Mood::Well;
    site.run(5, 1);
    let types = [EventType::Measurement, EventType::Alert, EventType::Command, EventType::DeadLetter];
    assert_eq!(site.receiver(0).types, types);
}

/// The fixture has an alarm that was refused, one that waits out an outage, and the health alert about them.
#[test]
fn a_queue_and_a_health_alert_of_format_1_open() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/delivery/queue-v1.json");
    if std::env::var_os("SWALE_UPDATE").is_some() && !std::fs::exists(file).unwrap() {
        let mut site = Site::new("Warning", &[CHAT]);
        for (node, mood) in [("a", Mood::Answers400), ("b", Mood::Away)] {
            site.receiver(0).mood = mood;
            site.post(node, -3.0, 0);
            site.run(5, 1);
        }
        std::fs::write(file, format!("{}\n", json!(Vec::from_iter(&site.sinks[0].state)))).unwrap();
    }
    let entries: Vec<(Vec<u8>, Vec<u8>)> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let mut site = Site::new("Warning", &[CHAT]);
    (site.second, site.sinks[0].state) = (10, entries.into_iter().collect());
    site.run(5, 1);
    assert_eq!(story(&site, 0), ["a Firing", "b Firing"]);
    assert_eq!(health(&site, 0), ["Resolved Warning"]);
}
