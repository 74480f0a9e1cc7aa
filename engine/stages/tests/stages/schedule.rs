//! A Schedule by itself. Its times start at 08:00 UTC on a Monday.

use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::{Timestamp, topics};

use crate::harness::{Harness, T0, column, stages};
use crate::whole_site::{HOUR, MINUTE, WholeSite};

const DAY: i64 = 24 * HOUR;
const HEATING: &str = "{groups: [h], default: 12, range: {min: 5, max: 30}, periods: [{from: '09:00', until: '10:00', value: 18}]}";

fn schedule(spec: &str) -> Stage {
    stages(&[("Schedule/s", spec)]).remove(0)
}

fn started(spec: &str) -> Harness {
    let mut harness = Harness::new(&schedule(spec));
    harness.advance_watermark(Timestamp(T0));
    harness
}

pub(crate) fn change(group: &str, value: f64, from: i64, until: i64) -> Value {
    json!({"schedule": "Schedule/s", "nodeGroupId": group, "value": value, "by": "anna",
           "receivedAt": T0 + from, "until": T0 + until})
}

/// Each result's minute and value.
pub(crate) fn by_minute(results: &[Value]) -> Vec<(i64, f64)> {
    let of_one =
        |one: &Value| ((one["timestamp"].as_i64().unwrap() - T0) / MINUTE, one["value"].as_f64().unwrap());
    results.iter().map(of_one).collect()
}

fn until(harness: &mut Harness, time: i64) -> Vec<(i64, f64)> {
    harness.advance_watermark(Timestamp(T0 + time));
    by_minute(&harness.take())
}

#[test]
fn between_two_changes_a_schedule_takes_no_step() {
    let mut harness = started(HEATING);
    assert_eq!(until(&mut harness, 2 * HOUR), [(0, 12.0), (60, 18.0), (120, 12.0)]);
    assert_eq!(harness.task.awaited(), Some(Timestamp(T0 + 25 * HOUR)));
}

#[test]
fn a_persons_change_holds_through_periods_until_it_ends_or_is_ended() {
    let mut harness = started(HEATING);
    harness.feed(&change("h", 16.0, 30 * MINUTE, 90 * MINUTE));
    harness.restart();
    harness.feed(&change("h", 99.0, 3 * HOUR, 90 * DAY));
    harness.feed(&change("h", 0.0, 4 * HOUR, 4 * HOUR));
    let expected = [(0, 12.0), (30, 16.0), (90, 18.0), (120, 12.0), (180, 30.0), (240, 12.0)];
    assert_eq!(until(&mut harness, 5 * HOUR), expected);
}

#[test]
fn a_change_lasts_thirty_days_at_most_and_one_for_an_unknown_group_is_refused() {
    let mut harness = started("{groups: [h], default: 12}");
    harness.feed(&change("elsewhere", 16.0, MINUTE, HOUR));
    assert_eq!(column(&harness.dead_letters(), "message"), json!(["Schedule/s has no group `elsewhere`"]));
    harness.take();
    harness.feed(&change("h", 16.0, HOUR, 90 * DAY));
    assert_eq!(until(&mut harness, 100 * DAY), [(60, 16.0), (60 + 30 * 1_440, 12.0)]);
}

#[test]
fn an_edit_takes_effect_at_once_and_leaves_a_group_that_it_removes_with_no_value() {
    let mut harness = started(HEATING);
    until(&mut harness, 70 * MINUTE);
    harness.edit(&schedule(&HEATING.replace("18", "19")));
    assert_eq!(until(&mut harness, 80 * MINUTE), [(70, 19.0)]);
    harness.edit(&schedule("{groups: [other], default: 3}"));
    harness.advance_watermark(Timestamp(T0 + DAY));
    let results = harness.results();
    assert_eq!(column(&results, "nodeGroupId"), json!(["h", "other"]));
    assert_eq!(column(&results, "quality"), json!(["Bad", null]));
    assert_eq!(by_minute(&results[1..]), [(80, 3.0)]);
}

#[test]
fn a_period_between_the_clock_and_the_sun_is_empty_in_the_season_that_swaps_them() {
    let lamps = |period: &str| {
        let place = "timeZone: Europe/Amsterdam, location: {latitude: 52, longitude: 4.3}";
        until(&mut started(&format!("{{{place}, periods: [{{{period}, value: 1}}]}}")), DAY)
    };
    // On 1 June the sun sets there at 21:53, and rises at 05:28. The test starts at 10:00.
    assert_eq!(lamps("from: '06:00', until: sunrise"), [(0, 0.0)]);
    assert_eq!(lamps("from: sunset, until: '21:00'"), [(0, 0.0)]);
    assert_eq!(lamps("from: sunset, until: '02:00'"), [(0, 0.0), (713, 1.0), (960, 0.0)]);
    assert_eq!(lamps("from: '23:00', until: sunrise"), [(0, 0.0), (780, 1.0), (1_168, 0.0)]);
    assert_eq!(lamps("from: sunrise, until: '00:00'"), [(0, 1.0), (840, 0.0), (1_168, 1.0)]);
}

#[test]
fn of_several_tasks_each_gives_only_its_own_groups() {
    let stage = schedule("{groups: [a, b, c, d, e, f], default: 1}");
    let mut groups = Vec::new();
    for partition in 0..3 {
        let mut harness = Harness::new(&stage);
        harness.task.set_partition(partition, 3);
        harness.advance_watermark(Timestamp(T0));
        groups.extend(
            harness.results().iter().map(|result| result["nodeGroupId"].as_str().unwrap().to_owned()),
        );
    }
    groups.sort();
    assert_eq!(groups, ["a", "b", "c", "d", "e", "f"]);
}

#[test]
fn after_a_clock_that_was_ahead_each_value_is_given_again_and_a_change_of_that_time_is_void() {
    let formula = ("Formula/f", "{name: f, inputs: {s: {from: Schedule/s}}, expression: s + 100}");
    let mut site = WholeSite::new(&[("Schedule/s", HEATING), formula]);
    let mut output = swale_stages::Output::default();
    site.graph.check_clock(Timestamp(T0 + 30 * DAY), |_| None, &mut output);
    site.post(topics::SCHEDULE_CHANGES, change("h", 25.0, 0, 40 * DAY), 30 * DAY);
    site.take(&[]);
    site.graph.check_clock(Timestamp(T0 + 70 * MINUTE), |_| None, &mut output);
    site.until(71 * MINUTE);
    site.graph.check_clock(Timestamp(T0 + 3 * HOUR), |_| None, &mut output);
    site.until(3 * HOUR);
    assert_eq!(by_minute(&site.take(&["formula_f_event"])), [(70, 118.0), (120, 112.0)]);
}

/// In the fixture a person has set the group to 16, until minute 90.
#[test]
fn a_schedules_state_of_format_1_opens() {
    let mut harness = started(HEATING);
    harness.feed(&change("h", 16.0, 30 * MINUTE, 90 * MINUTE));
    harness.save();
    let (stage, state) = crate::state::stored("schedule", &harness.stage, &harness.store);
    assert_eq!(until(&mut Harness::restored(&stage, 1, state), 3 * HOUR), [(90, 18.0), (120, 12.0)]);
}

/// The fixture has given its result for the Schedule's 12.
#[test]
fn the_state_of_format_1_of_a_formula_that_is_always_in_force_opens() {
    let formula = ("Formula/f", "{name: f, inputs: {s: {from: Schedule/s}}, expression: s + 1}");
    let result = |value, time| json!({"name": "schedule", "value": value, "nodeGroupId": "h", "timestamp": T0 + time, "receivedAt": T0 + time});
    let mut harness = Harness::new(&stages(&[("Schedule/s", HEATING), formula])[1]);
    harness.feed(&result(12, 0));
    harness.save();
    let (stage, state) = crate::state::stored("lasting", &harness.stage, &harness.store);
    let mut harness = Harness::restored(&stage, 1, state);
    harness.feed(&result(18, HOUR));
    assert_eq!(until(&mut harness, DAY), [(60, 19.0)]);
}

/// Both fixtures have had the Schedule's 12, which the edits then act on.
#[test]
fn the_last_values_of_format_1_of_a_limit_and_an_actuator_open() {
    let vent =
        "{from: Schedule/s, device: v, command: 'a{{ value | int }}', onSilence: {after: 5m, command: shut}}";
    for (name, id, spec, edited, (field, expected)) in [
        ("lasting-limit", "Threshold/r", "{from: Schedule/s, above: 15}", ("15", "10"), ("state", "Firing")),
        ("lasting-actuator", "Actuator/a", vent, ("'a", "'b"), ("command", "b12")),
    ] {
        let reader = |spec: &str| stages(&[("Schedule/s", HEATING), (id, spec)]).remove(1);
        let mut harness = Harness::new(&reader(spec));
        harness.feed(
            &json!({"name": "schedule", "value": 12, "nodeGroupId": "h", "timestamp": T0, "receivedAt": T0}),
        );
        harness.save();
        let (_, state) = crate::state::stored(name, &harness.stage, &harness.store);
        let mut harness = Harness::restored(&reader(&spec.replace(edited.0, edited.1)), 1, state);
        harness.advance_watermark(Timestamp(T0 + 1));
        assert_eq!(column(&harness.results(), field), json!([expected]));
    }
}
