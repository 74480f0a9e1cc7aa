//! A trial of a Threshold's own settings gives the alerts that the site gave.

use std::fs;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Console, DataSite, Process, eventually, reading};

use crate::{DAY, HOUR, MINUTE, now};

const SOURCES: [(&str, &str); 2] = [
    ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 30m}}"),
    ("Schedule/heat", "{groups: [g, h], default: 29, range: {min: 0, max: 90}}"),
];
const RULES: [(&str, &str); 6] = [
    ("Threshold/hot", "{quantity: t, above: 28, for: 20m, hysteresis: 2}"),
    ("Threshold/cold", "{quantity: t, below: 12, for: 15m, hold: 1h, where: {groups: [h]}}"),
    ("Threshold/each", "{quantity: t, above: 29.5, notify: Always}"),
    ("Threshold/house", "{from: WindowedAverage/house, above: 27, below: 13}"),
    (
        "Threshold/places",
        "{inputs: {t: {quantity: t}}, constants: {limit: {'*': 28, h: 25}}, condition: t > limit, resolveWhen: t < limit - 3}",
    ),
    ("Threshold/set", "{inputs: {t: {quantity: t}, sp: {from: Schedule/heat}}, condition: t > sp + 20}"),
];

fn trial(console: &Console, name: &str, request: &Value) -> (u16, Value) {
    let answer = console.ask("POST", &format!("thresholds/{name}/trial"), &request.to_string()).unwrap();
    (answer.0, answer.2)
}

/// Waits until the site has given just the alerts of a trial that has more than `before`, and says how many those are.
#[track_caller]
fn agreed(console: &Console, name: &str, range: &Value, before: u64) -> u64 {
    let mut last = Value::Null;
    eventually(&format!("{name} to agree with its trial"), || {
        let (_, outcome) = trial(console, name, range);
        let count = outcome["tried"]["count"].as_u64().filter(|count| *count > before);
        let lists = json!([outcome["given"]["first"], outcome["tried"]["first"], outcome["message"]]);
        if last != lists {
            println!("{name}: {lists}");
            last = lists;
        }
        count.filter(|_| outcome["given"] == outcome["tried"])
    })
}

/// It goes from 10 to 30 and back every eight hours.
fn wave(minute: i64) -> f64 {
    10.0 + ((minute + 360) % 480 - 240).abs() as f64 / 12.0
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn unchanged_settings_give_the_alerts_that_the_site_gave_with_late_and_corrected_values_too() {
    let resources = [&SOURCES[..], &RULES].concat();
    let site = DataSite::new("site-trial", &resources);
    let _server = site.start();
    let (console, start) = (&site.console, now() / HOUR * HOUR - 3 * DAY);
    let at = |minute: i64| Some(start + minute * MINUTE);
    let waves = |minute: i64| {
        [("g", "a"), ("h", "b")].map(|(group, node)| reading(group, node, wave(minute), at(minute)))
    };
    let steady = |minute: i64| reading("k", "c", 20.0, at(minute));
    let minutes = || (0..24 * 60).step_by(10);
    let is_late = |minute: &i64| (480..960).contains(minute);
    // The range begins while alerts are firing.
    let range = json!({"from": at(150), "to": at(23 * 60)});
    let agree = |before: [u64; 5]| {
        [0, 1, 2, 3, 4].map(|nth| agreed(console, &RULES[nth].0["Threshold/".len()..], &range, before[nth]))
    };

    let on_time = minutes().filter(|minute| !is_late(minute)).flat_map(waves);
    site.gateway.post(&Vec::from_iter(on_time.chain(minutes().map(steady))));
    let counts = agree([0; 5]);

    // The second wave comes last, and some readings come twice.
    site.gateway.post(&Vec::from_iter(minutes().filter(is_late).chain([120, 130]).flat_map(waves)));
    let counts = agree(counts);

    let [from, until] = [300, 420].map(|minute| Timestamp(start + minute * MINUTE));
    let calibrated = format!(
        "{{quantities: [{{name: t}}], calibrations: [{{nodeId: c, quantity: t, offset: 15, from: '{from}', until: '{until}'}}]}}"
    );
    site.write_manifests(&[&resources[..], &[("Ingestion/site", &calibrated)]].concat());
    // `cold` doesn't watch the node that was calibrated.
    let [hot, ..] = agree([counts[0], 0, counts[2], counts[3], counts[4]]);
    assert_eq!(hot, 7);

    let with = |settings: Value| json!({"from": range["from"], "to": range["to"], "settings": settings});
    let (_, higher) = trial(console, "hot", &with(json!({"above": 31, "for": "1h"})));
    let calibrated = json!([{"nodeGroupId": "k", "nodeId": "c", "since": at(300), "firedAt": at(360), "resolvedAt": at(420), "value": 35.0, "unit": null}]);
    assert_eq!((&higher["tried"]["first"], &higher["given"]["count"]), (&calibrated, &json!(7)));
    assert_eq!(trial(console, "hot", &with(json!({"below": 40}))).0, 400);
    assert_eq!(trial(console, "none", &range).0, 404);

    // A Schedule has values only from its start, and its one change lies before the range.
    site.wait_for("schedule_heat_event", 2);
    let since = json!({"from": now()});
    site.gateway.post(&[48.0, 50.0].map(|value| reading("g", &format!("at-{value}"), value, None)));
    assert_eq!(agreed(console, "set", &since, 0), 1);
    let lower = json!({"from": since["from"], "settings": {"condition": "t > sp + 10"}});
    assert_eq!(trial(console, "set", &lower).1["tried"]["count"], 2);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn in_a_replay_every_form_of_threshold_agrees_with_its_trial_wherever_the_range_begins() {
    const START: i64 = 1_780_272_000_000;
    let sources = [
        ("Ingestion/site", "{quantities: [{name: t, unit: celsius}, {name: door}]}"),
        ("Splitter/site", "{quantities: [t, door]}"),
        (
            "Schedule/heat",
            "{groups: [g, h], default: 18, periods: [{from: '06:00', until: '20:00', value: 24, ramp: 30m}]}",
        ),
        ("Formula/higher", "{name: higher, inputs: {s: {from: Schedule/heat}}, expression: s + 1}"),
        ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 1h, hop: 10m}}"),
        ("WindowedStatistic/day", "{quantity: t, statistic: Max, window: {size: 24h}}"),
    ];
    let rules = [
        (
            "Threshold/group",
            "{quantity: t, above: 26, groupBy: Group, hysteresis: 3, where: {excludeNodes: [a]}}",
        ),
        ("Threshold/door", "{quantity: door, above: 0.5, for: 30m, hold: 6h}"),
        ("Threshold/daily", "{from: WindowedStatistic/day, above: 28}"),
        ("Threshold/schedule", "{from: Schedule/heat, above: 20, for: 1h}"),
        (
            "Threshold/set",
            "{inputs: {t: {quantity: t}, s: {from: Schedule/heat}}, condition: t > s + 2, resolveWhen: t < s, for: 10m}",
        ),
        (
            "Threshold/derived",
            "{inputs: {t: {from: WindowedAverage/house}, s: {from: Formula/higher}}, condition: t > s}",
        ),
        (
            "Threshold/held",
            "{inputs: {t: {quantity: t, hold: 30m}, d: {quantity: door, hold: 6h}}, condition: t < 20 && d > 0.5, for: 15m}",
        ),
        (
            "Threshold/other",
            "{inputs: {t: {quantity: t}, d: {quantity: door, group: h, hold: 1h, otherwise: 0}}, condition: t > 25 && d < 0.5}",
        ),
        ("Threshold/rise", "{inputs: {t: {quantity: t}}, condition: t - previous(t) > 1.5}"),
    ];
    let site = DataSite::new("site-trial-replay", &[&sources[..], &rules].concat());
    let (mut random, mut lines) = (fastrand::Rng::with_seed(1), String::new());
    for minute in (0..3 * 24 * 60).step_by(10) {
        for (second, (group, node)) in (0..).zip([("g", "a"), ("g", "b"), ("h", "c")]) {
            let mut event = reading(
                group,
                node,
                wave(minute) + random.f64(),
                Some(START + minute * MINUTE + second * 1_000),
            );
            if random.u8(..10) == 0 {
                event["measurements"] = json!([{"name": "door", "value": random.u8(..2)}]);
            }
            lines += &format!("{event}\n");
        }
    }
    fs::write(site.folder.join("in.jsonl"), lines).unwrap();
    let address = site.console.url.trim_start_matches("http://");
    let mut command =
        site.command(&format!("run site.yaml --input=in.jsonl --serve --console-listen={address}"));
    let _replay = Process::start(&mut command, site.folder.join("replay.log"));
    site.console.wait_until_caught_up();

    for range in [json!({"from": START}), json!({"from": START + 34 * HOUR + 7, "to": START + 60 * HOUR})] {
        for (id, _) in rules {
            let (_, outcome) = trial(&site.console, &id["Threshold/".len()..], &range);
            assert!(outcome["given"]["count"].as_u64() > Some(0), "{id}: {outcome}");
            assert_eq!(outcome["tried"], outcome["given"], "{id}, {range}");
        }
    }
}
