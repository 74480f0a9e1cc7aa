//! Seeded nights of frosts, loggers' uploads, failing receivers, stops and crashes.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;
use swale_events::{Timestamp, topics};

use super::site::{Mood, Site, second};
use super::{ALERTMANAGER, CHAT, MAIL, PROGRAM};

const SINKS: [&str; 4] = [PROGRAM, MAIL, CHAT, ALERTMANAGER];
const STEP: i64 = 5;
const NIGHT: i64 = 2_400;
const MOODS: [Mood; 9] = [
    Mood::Well,
    Mood::Well,
    Mood::Away,
    Mood::Away,
    Mood::Hangs,
    Mood::OneAMinute { says_when: true },
    Mood::OneAMinute { says_when: false },
    Mood::Answers500,
    Mood::Answers400,
];

struct Night {
    site: Site,
    /// For each Sink: the seconds at which it was stopped.
    stops: [Vec<i64>; 4],
    /// For each Sink: whether its receiver ever blamed a message that was not about the node `odd-one`.
    was_unfair: [bool; 4],
}

fn night(seed: u64) -> Night {
    let (mut random, site) = (Rng::with_seed(seed), Site::new("Critical", &SINKS));
    let mut night = Night { site, stops: Default::default(), was_unfair: [false; 4] };
    let (site, moods) = (&mut night.site, &MOODS[..if seed.is_multiple_of(2) { 7 } else { 9 }]);
    for sink in 0..SINKS.len() {
        match random.u8(..4) {
            0 => site.receiver(sink).fails_on = Some("odd-one"),
            1 => site.receiver(sink).refuses = Some("odd-one"),
            _ => {}
        }
    }
    let nodes = ["odd-one", "n1", "n2", "n3", "n4", "n5", "n6", "n7"];
    while site.second < NIGHT {
        match random.u8(..100) {
            0..6 => site.post(nodes[random.usize(..nodes.len())], if random.bool() { -3.0 } else { 9.0 }, 0),
            6 if random.bool() => nodes.iter().for_each(|node| site.post(node, -3.0, 0)),
            7 => {
                let logger = format!("logger{}x", site.second);
                (0..random.i64(1..6)).for_each(|nth| {
                    site.post(&logger, if nth % 2 == 0 { -3.0 } else { 9.0 }, 3_600 - nth * 600)
                });
            }
            _ => {}
        }
        for (nth, sink) in site.sinks.iter_mut().enumerate() {
            match random.u16(..300) {
                0..4 => {
                    let mood = moods[random.usize(..moods.len())];
                    night.was_unfair[nth] |= matches!(mood, Mood::Answers400 | Mood::Answers500);
                    sink.receiver.lock().mood = mood;
                }
                4..7 => sink.restart(),
                7..10 => sink.crashes = true,
                10 => sink.is_stopped = true,
                11..17 => sink.is_stopped = false,
                _ => {}
            }
            night.stops[nth].extend(sink.is_stopped.then_some(site.second));
        }
        site.run(STEP, STEP);
    }
    for sink in &mut site.sinks {
        (sink.is_stopped, sink.receiver.lock().mood) = (false, Mood::Well);
    }
    site.run(900, STEP);
    site.run(4_200, 60);
    night
}

/// Whether a message tells of the alert, by itself or in a summary.
fn tells(message: &Value, alert: &Value) -> bool {
    let key = format!("h/{}", alert["nodeId"].as_str().unwrap());
    if let Some(lines) = message["missed"].as_array() {
        let since = format!("from {}", Timestamp(alert["since"].as_i64().unwrap()));
        return lines
            .iter()
            .filter_map(Value::as_str)
            .any(|line| line.starts_with(&format!("{key}:")) && line.contains(&since));
    }
    let is_listed = message["keys"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    message["state"] == alert["state"] && (message["id"] == alert["id"] || is_listed)
}

fn check(Night { site, stops, was_unfair }: &Night, sink: usize, context: &str) {
    let (receiver, health) = (site.receiver(sink), site.health(sink));
    let was_firing = |from: i64, until: i64| {
        let before = health.iter().rfind(|(time, _)| *time <= from);
        let during = health.iter().filter(|(time, _)| (from..=until).contains(time));
        before
            .into_iter()
            .chain(during)
            .any(|(_, alert)| alert["state"] == "Firing" && alert["severity"] == "Critical")
    };
    for alert in site.events(topics::ALERTS) {
        let arrived = second(&alert["receivedAt"]);
        let delivered = receiver.got.iter().find(|(time, message)| *time >= arrived && tells(message, alert));
        // In a storm, a person's messages are five minutes apart. A receiver may ask for a minute's pause.
        let mut deadline =
            arrived + 300 + 60 + 30 + if [MAIL, CHAT].contains(&SINKS[sink]) { 300 } else { 0 };
        stops[sink]
            .iter()
            .for_each(|stop| deadline += if (arrived..=deadline).contains(stop) { STEP } else { 0 });
        let is_in_time = delivered.is_some_and(|(time, _)| *time <= deadline);
        assert!(
            is_in_time || was_firing(arrived, deadline),
            "{context}: neither delivered nor reported: {alert}"
        );
        let is_blameless = alert["nodeId"] != "odd-one" || receiver.fails_on.or(receiver.refuses).is_none();
        assert!(
            delivered.is_some() || !is_blameless || was_unfair[sink],
            "{context}: never delivered: {alert}"
        );
    }
    let is_healed = receiver.fails_on.or(receiver.refuses).is_none();
    let has_resolved = health.last().is_none_or(|(_, alert)| alert["state"] == "Resolved");
    assert!(
        !is_healed || has_resolved && site.sinks[sink].trouble.is_none(),
        "{context}: {:?}",
        health.last()
    );
    assert!(health.len() < 30, "{context}: {} health alerts", health.len());
    if SINKS[sink] == PROGRAM {
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for (_, message) in receiver.got.iter().filter(|(_, message)| message["nodeId"].is_string()) {
            times.entry(message["nodeId"].as_str()).or_default().push(message["timestamp"].as_i64());
        }
        // A message that overtakes one that is set aside may arrive before it and after it, if its answer is lost.
        for (node, times) in times {
            assert_eq!(times.last(), times.iter().max(), "{context}: {node:?} is left with an old state");
            assert!(
                times.is_sorted() || !is_healed || was_unfair[sink],
                "{context}: {node:?} is out of order"
            );
        }
        assert!(receiver.got.iter().all(|(_, message)| message["count"].is_null()), "{context}");
    }
}

#[test]
fn no_alert_is_neither_delivered_nor_reported() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = number("SWALE_TEST_SEED", 0);
    let mut reports = 0;
    for seed in first..first + number("SWALE_TEST_SEEDS", 20) {
        let night = night(seed);
        assert!(night.site.events(topics::ALERTS).len() > 10);
        reports += night.site.events(topics::HEALTH_ALERTS).len();
        (0..SINKS.len()).for_each(|sink| check(&night, sink, &format!("seed {seed}, Sink/{sink}")));
    }
    assert!(reports > 0);
}
