//! The health alerts about nodes.

use serde_json::json;
use swale_crds::Kind;
use swale_events::topics;

use crate::harness::{self, Harness, T0, column, measurement};
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite, timeline};

const FROST: (&str, &str) = ("Threshold/frost", "{quantity: t, below: 2}");
const HEATER: (&str, &str) =
    ("Actuator/heater", "{from: Threshold/frost, device: heater, onFiring: a, onResolved: z}");

fn alerts(site: &mut WholeSite, until: i64) -> Vec<String> {
    site.until(until);
    timeline(&site.take(&[topics::HEALTH_ALERTS]), &["check", "state", "nodeId", "severity"])
}

#[test]
fn a_silent_node_gives_one_alert_that_names_it_and_all_that_depends_on_it_and_resolves_when_it_is_heard() {
    let mut site = WholeSite::new(&[
        ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 1m}}"),
        (
            "Threshold/hot",
            "{from: WindowedAverage/house, above: 30, severity: Critical, where: {groups: [h]}}",
        ),
        ("Threshold/mild", "{quantity: t, above: 20, severity: Info}"),
    ]);
    for now in (0..=2 * MINUTE).step_by(10_000) {
        site.read("h/a", 9.0, now);
        site.read("other/b", 9.0, now);
        site.restart();
    }
    site.read("h/a", 9.0, HOUR);
    site.until(HOUR + 1);
    let events = site.take(&[topics::HEALTH_ALERTS, topics::ALERTS]);
    assert_eq!(
        timeline(&events, &["check", "state", "nodeId", "severity"]),
        [
            "7:00 Silence Firing a Critical",
            "7:00 Silence Firing b Warning",
            "60:00 Silence Resolved a Critical"
        ]
    );
    assert_eq!(
        column(&events[..2], "affects"),
        json!([["Threshold/hot", "Threshold/mild"], ["Threshold/mild"]])
    );
    assert_eq!(
        events[0]["message"],
        "h/a: no t since 2026-06-01T08:02:00Z; this affects Threshold/hot, Threshold/mild"
    );
    assert_eq!(events[0]["id"], events[2]["id"]);
}

#[test]
fn a_node_that_nothing_depends_on_or_that_a_pattern_covers_gives_no_silence() {
    let mut site = WholeSite::new(&[
        ("Threshold/frost", "{quantity: t, below: 2, where: {excludeNodes: [spare]}}"),
        ("Pattern/quiet", "{quantity: t, silentFor: 2h, where: {groups: [covered]}}"),
    ]);
    ["h/spare", "covered/a", "h/b"].iter().for_each(|node| site.read(node, 9.0, 0));
    site.upload("h/other-quantity", ("u", 1.0), 0, 0);
    assert_eq!(alerts(&mut site, 9 * HOUR), ["60:00 Silence Firing b Warning"]);
}

#[test]
fn manifests_with_no_rule_and_no_named_node_get_no_health_check() {
    let start = [("Ingestion/site", "quantities: [{name: t}]"), ("Splitter/site", "quantities: [t]")];
    let has_check = |spec| {
        let stages = harness::planned(&[start[0], start[1], ("WindowedAverage/a", spec)]);
        stages.iter().any(|stage| stage.id.kind == Kind::HealthCheck)
    };
    assert!(!has_check("{quantity: t, window: {size: 1m}, where: {nodes: [bench-*]}}"));
    assert!(has_check("{quantity: t, window: {size: 1m}, where: {nodes: [bench-1]}}"));
}

#[test]
fn a_dead_probe_on_a_live_node_is_silent_and_a_state_that_does_not_change_is_not() {
    let mut site = WholeSite::new(&[FROST, ("Threshold/open", "{quantity: door, above: 0}")]);
    let shut = json!({"nodeGroupId": "h", "nodeId": "contact", "measurements": [], "states": [{"name": "door", "word": "shut"}]});
    site.post(topics::TELEMETRY, shut, 0);
    site.read("h/probe", 9.0, 0);
    for now in (MINUTE..=3 * HOUR).step_by(60_000) {
        ["h/contact", "h/probe"].iter().for_each(|node| site.upload(node, ("u", 3.0), now, now));
    }
    assert_eq!(
        alerts(&mut site, 4 * HOUR),
        ["60:00 Silence Firing probe Warning", "185:00 Silence Firing contact Warning"]
    );
}

#[test]
fn an_input_from_another_group_is_watched_whatever_the_rules_where_says() {
    let rule = "{inputs: {inside: {quantity: t}, outside: {quantity: u, group: yard, node: mast, hold: 1h}}, \
                condition: inside < outside, where: {groups: [h]}}";
    let mut site = WholeSite::new(&[("Threshold/cold", rule)]);
    ["yard/mast", "yard/other"].iter().for_each(|node| site.upload(node, ("u", 3.0), 0, 0));
    assert_eq!(alerts(&mut site, 2 * HOUR), ["60:00 Silence Firing mast Warning"]);
}

#[test]
fn a_named_node_that_is_unheard_for_an_hour_or_heard_only_in_another_group_is_never_heard() {
    let rule =
        "{quantity: t, silentFor: 10h, severity: Critical, where: {groups: [h], nodes: [a, b, c, d*]}}";
    let mut site = WholeSite::new(&[("Pattern/quiet", rule)]);
    site.read("h/a", 9.0, 59 * MINUTE);
    site.read("default/c", 9.0, 59 * MINUTE);
    site.restart();
    site.read("h/b", 9.0, 2 * HOUR);
    assert_eq!(
        alerts(&mut site, 3 * HOUR),
        [
            "60:00 NeverHeard Firing b Critical",
            "60:00 NeverHeard Firing c Critical",
            "120:00 NeverHeard Resolved b Critical"
        ]
    );
    site.edit(&[("Pattern/quiet", &rule.replace("c, d*", "e"))]);
    assert_eq!(
        alerts(&mut site, 5 * HOUR),
        ["180:00 NeverHeard Resolved c Critical", "240:00 NeverHeard Firing e Critical"]
    );
}

#[test]
fn a_pattern_on_another_quantity_tells_of_a_dead_node_and_not_of_a_dead_probe() {
    let mut site = WholeSite::new(&[FROST, ("Pattern/quiet", "{quantity: u, silentFor: 10m}")]);
    for now in (0..HOUR).step_by(60_000) {
        for node in ["h/whole", "h/probe"] {
            if now <= 10 * MINUTE {
                site.read(node, 9.0, now);
            }
            if now <= 10 * MINUTE || node == "h/probe" {
                site.upload(node, ("u", 1.0), now, now);
            }
        }
    }
    assert_eq!(alerts(&mut site, HOUR), ["15:00 Silence Firing probe Warning"]);
}

#[test]
fn a_probe_that_has_never_worked_is_told_of_though_its_node_is_heard() {
    let named = ("Threshold/named", "{quantity: t, below: 2, where: {nodes: [lacking]}}");
    let mut site = WholeSite::new(&[FROST, named]);
    for now in (0..2 * HOUR).step_by(600_000) {
        site.upload("h/lacking", ("u", 1.0), now, now);
        let bad = json!([{"name": "t", "value": -127, "quality": "Bad"}]);
        site.post(
            topics::TELEMETRY,
            json!({"nodeGroupId": "h", "nodeId": "broken", "measurements": bad}),
            now,
        );
    }
    assert_eq!(
        alerts(&mut site, 2 * HOUR),
        ["60:00 NeverHeard Firing lacking Warning", "60:00 Silence Firing broken Warning"]
    );
}

#[test]
fn nodes_with_one_id_in_two_groups_are_each_expected() {
    let rule = |group| format!("{{quantity: t, below: 2, where: {{groups: [{group}], nodes: [a]}}}}");
    let mut site = WholeSite::new(&[("Threshold/h", &rule("h")), ("Threshold/k", &rule("k"))]);
    site.read("h/a", 9.0, 30 * MINUTE);
    site.until(70 * MINUTE);
    assert_eq!(
        timeline(&site.take(&[topics::HEALTH_ALERTS]), &["check", "nodeGroupId"]),
        ["60:00 NeverHeard k"]
    );
}

#[test]
fn the_time_while_a_site_is_stopped_is_blamed_on_no_node() {
    let mut site = WholeSite::new(&[FROST]);
    for now in (0..=MINUTE).step_by(10_000) {
        ["h/alive", "h/dead"].iter().for_each(|node| site.read(node, 9.0, now));
    }
    site.restart();
    site.graph.note_stop(swale_events::Timestamp::MIN..swale_events::Timestamp(T0 + HOUR));
    (61..70).for_each(|minute| site.read("h/alive", 9.0, minute * MINUTE));
    assert_eq!(alerts(&mut site, 70 * MINUTE), ["65:00 Silence Firing dead Warning"]);
}

#[test]
fn a_slow_clock_shows_in_uploads_of_several_readings() {
    let mut site = WholeSite::new(&[FROST, HEATER]);
    for (minute, age) in (0..10).flat_map(|minute| [(minute, 30 * SECOND), (minute, 0)]) {
        site.upload("h/a", ("t", 0.0), minute * MINUTE - 2 * HOUR - age, minute * MINUTE);
    }
    assert_eq!(alerts(&mut site, 10 * MINUTE), ["2:00 Clock Firing a Warning"]);
}

#[test]
fn an_edit_raises_an_alerts_severity_or_resolves_it() {
    let mut site = WholeSite::new(&[FROST]);
    site.read("h/a", 9.0, 0);
    assert_eq!(alerts(&mut site, 2 * HOUR), ["60:00 Silence Firing a Warning"]);
    site.edit(&[("Threshold/frost", "{quantity: t, below: 2, severity: Critical}")]);
    assert_eq!(alerts(&mut site, 3 * HOUR), ["120:00 Silence Firing a Critical"]);
    site.edit(&[("Threshold/frost", "{quantity: t, below: 2, where: {excludeNodes: [a]}}")]);
    assert_eq!(alerts(&mut site, 4 * HOUR), ["180:00 Silence Resolved a Critical"]);
}

#[test]
fn a_clock_that_is_behind_ahead_or_not_set_gives_an_alert_until_it_is_set() {
    for (offset, words) in [(-HOUR, "is 1h behind"), (2 * HOUR, "is 2h ahead"), (-T0, "is not set")] {
        let mut site = WholeSite::new(&[FROST, HEATER]);
        for now in (0..10 * MINUTE).step_by(60_000) {
            site.upload("h/a", ("t", 0.0), now + offset + SECOND * i64::from(offset == -T0), now);
            site.restart();
        }
        site.read("h/a", 0.0, 10 * MINUTE);
        site.until(11 * MINUTE);
        let events = site.take(&[topics::HEALTH_ALERTS]);
        assert_eq!(
            timeline(&events, &["check", "state"]),
            ["2:00 Clock Firing", "10:00 Clock Resolved"],
            "{words}"
        );
        assert!(events[0]["message"].as_str().unwrap().contains(words), "{}", events[0]);
        assert_eq!(events[0]["affects"], json!(["Actuator/heater", "Threshold/frost"]));
    }
}

#[test]
fn a_backlog_an_hourly_logger_and_a_lag_that_nothing_minds_are_no_wrong_clock() {
    let mut site = WholeSite::new(&[FROST, HEATER]);
    for minute in 0..600 {
        site.upload("h/spool", ("t", 9.0), (minute - 590) * MINUTE, minute * SECOND);
    }
    for (hour, minute) in (1..9).flat_map(|hour| (0..6).map(move |nth| (hour, nth * 10))) {
        site.upload("h/logger", ("t", 9.0), (hour - 1) * HOUR + minute * MINUTE, hour * HOUR + minute);
    }
    assert!(alerts(&mut site, 9 * HOUR).iter().all(|alert| alert.contains("Silence Firing spool")));

    let mut site = WholeSite::new(&[FROST]);
    (0..20).for_each(|minute| site.upload("h/a", ("t", 9.0), minute * MINUTE - HOUR, minute * MINUTE));
    assert_eq!(alerts(&mut site, 20 * MINUTE), [""; 0]);
}

/// In the fixture one node is silent, one has a slow clock, and one has never been heard.
#[test]
fn the_state_of_format_1_of_a_health_check_opens() {
    let rule = ("Threshold/frost", "{quantity: t, below: 2, where: {nodes: [a, b, c]}}");
    let start = [("Ingestion/site", "quantities: [{name: t}]"), ("Splitter/site", "quantities: [t]")];
    let stage = harness::planned(&[start[0], start[1], rule, HEATER]).pop().unwrap();
    let mut check = Harness::of_all_inputs(&stage);
    let read = |check: &mut Harness, node, lag, now| {
        check.offer(0, &measurement("h", node, 9.0, now - lag, now));
        check.advance_watermark(swale_events::Timestamp(T0 + now + 1));
    };
    read(&mut check, "a", 0, 0);
    (61..64).for_each(|minute| read(&mut check, "b", HOUR, minute * MINUTE));
    check.save();
    let (stored, state) = crate::state::stored("health", &stage, &check.store);
    let mut check = Harness::restored(&stored, 2, state);
    ["a", "b", "c"].iter().zip(64..).for_each(|(node, minute)| read(&mut check, node, 0, minute * MINUTE));
    assert_eq!(
        timeline(&check.take(), &["check", "state", "nodeId"]),
        ["64:00 Silence Resolved a", "65:00 Clock Resolved b", "66:00 NeverHeard Resolved c"]
    );
}

const YEAR: i64 = 365 * 24 * HOUR;

#[test]
fn an_old_file_or_a_correction_is_no_sign_of_life_no_wrong_clock_and_no_new_node() {
    let mut site = WholeSite::new(&[FROST, HEATER]);
    (0..=2 * MINUTE).step_by(10_000).for_each(|now| site.read("h/a", 9.0, now));
    assert_eq!(alerts(&mut site, HOUR), ["7:00 Silence Firing a Warning"]);
    for row in 0..500 {
        let now = HOUR + row / 50 * 20 * SECOND;
        site.upload("h/a", ("t", 5.0), row * 10 * MINUTE - YEAR, now);
        site.upload("h/retired", ("t", 5.0), row * 10 * MINUTE - YEAR, now);
        site.restart();
    }
    site.upload("h/a", ("t", 5.0), -48 * HOUR, 2 * HOUR);
    let mut correction = measurement("h", "a", 8.0, MINUTE, 3 * HOUR);
    correction["revision"] = json!(1);
    site.post(topics::MEASUREMENTS, correction, 3 * HOUR);
    assert_eq!(alerts(&mut site, 200 * HOUR), [""; 0]);
}

#[test]
fn a_live_node_whose_clock_is_a_year_behind_is_not_taken_for_an_old_file() {
    let mut site = WholeSite::new(&[FROST, HEATER]);
    (0..10).for_each(|nth| site.read("h/a", 9.0, nth * MINUTE));
    (10..60).for_each(|nth| site.upload("h/a", ("t", 9.0), nth * MINUTE - YEAR, nth * MINUTE));
    assert_eq!(alerts(&mut site, HOUR), ["13:00 Clock Firing a Warning"]);
}

/// In the fixture a node has made one upload with a clock that is a year behind.
#[test]
fn the_old_readings_of_format_1_open() {
    let start = [("Ingestion/site", "quantities: [{name: t}]"), ("Splitter/site", "quantities: [t]")];
    let mut stages = harness::planned(&[start[0], start[1], FROST, HEATER]).into_iter();
    let mut harness =
        Harness::of_all_inputs(&stages.find(|stage| stage.id.kind == Kind::HealthCheck).unwrap());
    let upload = |harness: &mut Harness, minute: i64| {
        harness.offer(0, &measurement("h", "a", 9.0, minute * MINUTE - YEAR, minute * MINUTE));
        harness.advance_watermark(swale_events::Timestamp(T0 + minute * MINUTE + 1));
    };
    upload(&mut harness, 0);
    harness.save();
    let (stage, store) = crate::state::stored("old-readings", &harness.stage, &harness.store);
    let mut harness = Harness::restored(&stage, 2, store);
    (1..=3).for_each(|minute| upload(&mut harness, minute));
    assert_eq!(column(&harness.results(), "check"), json!(["Clock"]));
}
