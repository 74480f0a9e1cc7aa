//! Schedules on a data folder: a person's changes, exports, and stops.

use std::fs;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, eventually};

use crate::{MINUTE, column, now, post, wait_for_command};

const HEATING: (&str, &str) =
    ("Schedule/heating", "{groups: [g, other], default: 12, range: {min: -5, max: 30}}");
const COLD: (&str, &str) =
    ("Threshold/cold", "{inputs: {t: {quantity: t}, s: {from: Schedule/heating}}, condition: t < s}");
const HEATER: (&str, &str) =
    ("Actuator/vent", "{from: Threshold/cold, device: vent, onFiring: 'on', onResolved: 'off'}");

fn set(site: &DataSite, arguments: &str) -> (bool, String) {
    let output = site.run(format!("set --from={} {arguments}", site.console.url).trim_end());
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn of_group(events: Vec<Value>) -> Vec<Value> {
    events.into_iter().filter(|event| event["nodeGroupId"] == "g").collect()
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_persons_change_and_its_end_outlast_a_crash_and_a_replay_of_the_export_has_them() {
    let site = DataSite::new("site-schedule-changes", &[HEATING, COLD, HEATER]);
    let server = site.start();
    site.console.wait_until_caught_up();
    post(&site, 14.0, None);
    wait_for_command(&site, "off");
    for (arguments, refusal) in [
        ("Schedule/heating 31 --group g", "may be set from -5 to 30"),
        ("Schedule/heating 16", "name one of the groups of Schedule/heating: g, other"),
        ("Schedule/heating 16 --group g --for 721h", "at most 720h"),
        ("Schedule/cooling 16 --group g", "there is no such Schedule"),
    ] {
        let (is_done, said) = set(&site, arguments);
        assert!(!is_done && said.contains(refusal), "{arguments}: {said}");
    }
    assert!(set(&site, "Schedule/heating 16 --group g --for 12h").0);
    drop(server);

    let server = site.start();
    wait_for_command(&site, "on");
    site.console.get_when("schedules", |all| all["schedules"][0]["change"]["by"] == "local");
    assert!(set(&site, "").1.starts_with("Schedule/heating in g is 16, set by local until"));
    assert!(set(&site, "Schedule/heating --group g --for 0s").0);
    drop(server);

    let server = site.start();
    wait_for_command(&site, "off");
    site.console.wait_until_caught_up();
    assert!(set(&site, "Schedule/heating -2.5 --group g --for 300ms").0);
    let live = of_group(site.wait_for("schedule_heating_event", 6));
    assert_eq!(column(&live, "value"), json!([12.0, 16.0, 12.0, -2.5, 12.0]));
    post(&site, 14.0, None);
    server.stop();

    for (format, file) in [("json", "all.jsonl"), ("csv", "all.csv")] {
        fs::write(site.folder.join(file), site.printed(&format!("export --data=data --output={format}")))
            .unwrap();
        let lines = site.printed(&format!("run site.yaml --input={file} --output=json --topic=schedule_*"));
        let replayed = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
        // The first result is at the start, which for a replay is its first row.
        assert_eq!(of_group(replayed.collect())[1..], live[1..], "{format}");
    }
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_period_that_passes_during_a_stop_is_on_record_and_moves_no_device() {
    // Periods begin on whole minutes, so a later one covers the start of this one.
    let (minute, opens) = (now() / MINUTE * MINUTE, now() + 6_000);
    let from = &Timestamp(minute).to_string()[11..16];
    let period =
        |end: i64, value: u8| json!({"from": from, "for": format!("{}ms", end - minute), "value": value});
    let spec = json!({"groups": ["g"], "periods": [period(opens + 500, 1), period(opens, 0)]}).to_string();
    let resources = [("Schedule/s", &*spec), ("Threshold/cold", "{from: Schedule/s, above: 0}"), HEATER];
    let site = DataSite::new("site-schedule-stop", &resources);
    let server = site.start();
    wait_for_command(&site, "off");
    drop(server);
    let stopped = now();
    eventually("the period to pass", || (now() > opens + 500).then_some(()));

    let _server = site.start();
    let restarted = eventually("the period's end to be on record", || {
        let results = site.events("schedule_s_event");
        (results.last()?["timestamp"].as_i64() >= Some(opens + 500)).then(now)
    });
    assert!(site.events("schedule_s_event").iter().any(|result| result["value"] == 1.0) || stopped > opens);
    eventually("the Actuator to catch up", || {
        let pipeline = site.console.get("pipeline");
        let actuator = pipeline["resources"].as_array()?.iter().find(|one| one["id"] == HEATER.0)?.clone();
        (actuator["completeThrough"].as_i64() > Some(restarted)).then_some(())
    });
    let commands = site.events("command_event");
    let is_late_start = |one: &&Value| one["command"] == "on" && one["timestamp"].as_i64() > Some(stopped);
    assert_eq!(commands.iter().find(is_late_start), None);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_rule_that_is_pointed_at_another_schedule_takes_its_present_value_and_none_of_its_past() {
    let rules =
        ["{from: Schedule/SEASON, above: 0}", "{inputs: {s: {from: Schedule/SEASON}}, condition: s > 0}"];
    for (nth, rule) in rules.into_iter().enumerate() {
        let site = DataSite::new(&format!("site-other-schedule-{nth}"), &[]);
        let follow = |season| {
            site.write_manifests(&[
                ("Schedule/summer", "{groups: [g], default: 1}"),
                ("Schedule/winter", "{groups: [g], default: 0}"),
                ("Schedule/elsewhere", "{groups: [other], default: 1}"),
                ("Threshold/cold", &rule.replace("SEASON", season)),
                HEATER,
            ]);
        };
        follow("summer");
        let _server = site.start();
        site.console.wait_until_caught_up();
        assert!(set(&site, "Schedule/winter 1 --for 200ms").0);
        site.wait_for("schedule_winter_event", 3);
        wait_for_command(&site, "on");
        for (season, command) in [("winter", "off"), ("summer", "on"), ("elsewhere", "off")] {
            follow(season);
            wait_for_command(&site, command);
        }
        let mut alerts = of_group(site.events("threshold_cold_event"));
        alerts.retain(|event| event["state"].is_string());
        assert_eq!(column(&alerts, "state"), json!(["Firing", "Resolved", "Firing", "Resolved"]), "{rule}");
    }
}
