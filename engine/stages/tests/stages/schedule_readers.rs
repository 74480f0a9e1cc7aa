//! What reads a Schedule, and inputs with `otherwise`. The times start at 08:00 UTC.

use swale_events::{Timestamp, topics};
use swale_stages::Output;

use crate::harness::T0;
use crate::schedule::{by_minute, change};
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite, timeline};

const DAY: i64 = 24 * HOUR;
const SET_POINT: (&str, &str) =
    ("Schedule/s", "{groups: [h], default: 12, periods: [{from: '09:00', until: '10:00', value: 18}]}");
const WATERING: (&str, &str) = ("Schedule/s", "{groups: [h], periods: [{from: '09:00', for: 4m, value: 1}]}");
const UNLESS_RAIN: (&str, &str) = (
    "Threshold/r",
    "{inputs: {s: {from: Schedule/s}, rain: {quantity: u, hold: 6h, otherwise: 0}}, condition: s > 0 && rain < 1}",
);
const COLD: (&str, &str) =
    ("Threshold/r", "{inputs: {t: {quantity: t}, s: {from: Schedule/s}}, condition: t < s}");
const RELAY: (&str, &str) =
    ("Actuator/a", "{from: Threshold/r, device: relay, onFiring: 'on', onResolved: 'off'}");
const ABOVE_ZERO: (&str, &str) = ("Threshold/r", "{from: Schedule/s, above: 0}");
const ERROR: (&str, &str) =
    ("Formula/f", "{name: f, inputs: {t: {quantity: t}, s: {from: Schedule/s}}, expression: s - t}");

/// The changes of command, and the alerts about health and devices.
fn changes(site: &mut WholeSite, until: i64) -> Vec<String> {
    site.until(until);
    let mut events = site.take(&[topics::COMMANDS, "actuator_a_event", topics::HEALTH_ALERTS]);
    let mut seen = std::collections::BTreeSet::new();
    events.retain(|event| !event["command"].is_string() || seen.insert(event["id"].to_string()));
    timeline(&events, &["command", "check"])
}

fn results(site: &mut WholeSite, until: i64) -> Vec<(i64, f64)> {
    site.until(until);
    let mut results = site.take(&["formula_f_event"]);
    results.retain(|result| result["quality"] != "Bad");
    by_minute(&results)
}

fn see_clock(site: &mut WholeSite, time: i64) {
    site.graph.check_clock(Timestamp(T0 + time), |_| None, &mut Output::default());
}

/// The changes of a site that finds the wall clock at `back`, and from then keeps up with it until minute 66.
fn changes_from(site: &mut WholeSite, back: i64) -> Vec<String> {
    for time in (back..=66 * MINUTE).step_by(SECOND as usize) {
        see_clock(site, time);
        site.until(time);
    }
    changes(site, 66 * MINUTE)
}

#[test]
fn a_change_is_judged_at_its_moment_with_the_last_reading_unless_that_is_silent() {
    let mut site = WholeSite::new(&[SET_POINT, ERROR]);
    (0..8).for_each(|nth| site.read("h/a", 10.0, nth * 7 * MINUTE));
    site.take(&[]);
    site.restart();
    assert_eq!(results(&mut site, DAY), [(49, 2.0), (60, 8.0)]);
}

#[test]
fn a_change_and_a_reading_of_one_moment_give_one_result() {
    let mut site = WholeSite::new(&[SET_POINT, ERROR]);
    site.read("h/a", 10.0, 50 * MINUTE);
    site.read("h/a", 11.0, HOUR);
    assert_eq!(results(&mut site, 61 * MINUTE), [(50, 2.0), (60, 7.0)]);
}

#[test]
fn a_formula_waits_for_the_window_that_ends_at_a_change() {
    let formula = ERROR.1.replace("quantity: t", "from: WindowedAverage/w");
    let window = ("WindowedAverage/w", "{quantity: t, window: {size: 30m}}");
    let mut site = WholeSite::new(&[SET_POINT, window, ("Formula/f", &formula)]);
    site.read("h/a", 10.0, 20 * MINUTE);
    site.read("h/a", 11.0, 50 * MINUTE);
    assert_eq!(results(&mut site, 61 * MINUTE), [(30, 2.0), (60, 7.0)]);
}

#[test]
fn a_heater_follows_its_set_point_at_once_and_a_persons_change_too() {
    let mut site = WholeSite::new(&[SET_POINT, COLD, RELAY]);
    (0..9).for_each(|nth| site.read("h/a", 15.0, nth * 11 * MINUTE));
    site.post(topics::SCHEDULE_CHANGES, change("h", 14.0, 0, 95 * MINUTE), 90 * MINUTE);
    assert_eq!(changes(&mut site, 100 * MINUTE), ["0:00 off", "60:00 on", "90:00 off", "95:00 on"]);
}

#[test]
fn the_steps_of_a_ramp_keep_no_device_on_behind_a_dead_sensor() {
    let ramp = "{groups: [h], default: 16, periods: [{from: '08:01', until: '20:00', value: 20, ramp: 2h}]}";
    let mut site = WholeSite::new(&[("Schedule/s", ramp), COLD, RELAY]);
    (0..=60).for_each(|nth| site.read("h/a", 15.0, nth * 10 * SECOND));
    assert_eq!(changes(&mut site, HOUR), ["0:00 on", "15:00 off", "15:00 Silence", "15:00 Silence"]);
}

#[test]
fn the_steps_of_a_ramp_keep_no_vent_open_behind_a_formula_of_a_dead_sensor() {
    let ramp = "{groups: [h], default: 16, periods: [{from: '08:01', until: '20:00', value: 20, ramp: 2h}]}";
    let formula = ERROR.1.replace("expression: s - t", "groupBy: Group, expression: 'min(s - t, 1)'");
    let vent =
        "{from: Formula/f, device: vent, command: '{{ value | int }}', onSilence: {after: 5m, command: '0'}}";
    let mut site = WholeSite::new(&[("Schedule/s", ramp), ("Formula/f", &formula), ("Actuator/a", vent)]);
    (0..=60).for_each(|nth| site.read("h/a", 15.0, nth * 10 * SECOND));
    assert_eq!(changes(&mut site, HOUR)[..2], ["0:00 1", "15:00 0"]);
}

#[test]
fn windows_that_end_at_each_step_of_a_ramp_are_all_judged() {
    let ramp = "{groups: [h], default: 16, periods: [{from: '08:01', until: '20:00', value: 20, ramp: 2h}]}";
    let cold = COLD.1.replace("quantity: t", "from: WindowedAverage/w");
    let window = ("WindowedAverage/w", "{quantity: t, window: {size: 1m}}");
    let mut site = WholeSite::new(&[("Schedule/s", ramp), window, ("Threshold/r", &cold), RELAY]);
    (0..240).for_each(|nth| site.read("h/a", if nth < 180 { 15.0 } else { 25.0 }, nth * 10 * SECOND));
    assert_eq!(changes(&mut site, 40 * MINUTE), ["1:05 on", "31:05 off"]);
}

#[test]
fn watering_goes_on_for_days_with_a_gauge_that_is_never_heard_and_nothing_is_silent() {
    let mut site = WholeSite::new(&[WATERING, UNLESS_RAIN, RELAY]);
    let expected = ["0:00 off", "60:00 on", "64:00 off", "1500:00 on", "1504:00 off"];
    assert_eq!(changes(&mut site, 2 * DAY), expected);
}

#[test]
fn rain_skips_one_watering_and_the_quiet_gauge_stops_no_later_one() {
    let mut site = WholeSite::new(&[WATERING, UNLESS_RAIN, RELAY]);
    site.upload("h/gauge", ("u", 3.0), 10 * MINUTE, 10 * MINUTE);
    site.restart();
    assert_eq!(changes(&mut site, 2 * DAY), ["0:00 off", "1500:00 on", "1504:00 off"]);
}

#[test]
fn an_input_falls_back_on_its_otherwise_with_no_reading_after_its_hold_or_once_it_is_silent() {
    for (hold, lapse) in [("hold: 20m, ", 26), ("", 11)] {
        let spec = format!("{{name: f, inputs: {{t: {{quantity: t, {hold}otherwise: -1}}}}, expression: t}}");
        let mut site = WholeSite::new(&[("Formula/f", &spec)]);
        (0..=6).for_each(|minute| site.read("h/a", 5.0, minute * MINUTE));
        site.restart();
        assert_eq!(results(&mut site, DAY)[6..], [(6, 5.0), (lapse, -1.0)]);
    }
}

#[test]
fn a_reading_takes_the_otherwise_of_a_group_that_the_schedule_lacks() {
    let formula = ERROR.1.replace("Schedule/s", "Schedule/s, otherwise: 5");
    let mut site = WholeSite::new(&[SET_POINT, ("Formula/f", &formula)]);
    site.read("other/a", 1.0, MINUTE);
    assert_eq!(results(&mut site, 2 * MINUTE), [(1, 4.0)]);
}

#[test]
fn a_limit_on_a_schedule_needs_no_hold_for_its_for() {
    let mut site =
        WholeSite::new(&[WATERING, ("Threshold/r", "{from: Schedule/s, above: 0, for: 3m}"), RELAY]);
    assert_eq!(changes(&mut site, DAY), ["0:00 off", "63:00 on", "64:00 off"]);
}

#[test]
fn behind_a_schedule_alone_a_device_is_never_silent_and_its_commands_still_expire() {
    let vent = "{from: Schedule/s, device: vent, command: '{{ value | int }}', onSilence: {after: 5m, command: '0'}}";
    let mut site = WholeSite::new(&[SET_POINT, ("Actuator/a", vent)]);
    assert_eq!(changes(&mut site, 23 * HOUR), ["0:00 12", "60:00 18", "120:00 12"]);
    site.until(DAY);
    let renewals = site.take(&[topics::COMMANDS]);
    assert_eq!(renewals.len(), 20);
    let ttl = |command: &serde_json::Value| {
        command["expiresAt"].as_i64().unwrap() - command["timestamp"].as_i64().unwrap()
    };
    // A tenth of the Schedule's period.
    assert!(renewals.iter().all(|command| ttl(command) == 6 * MINUTE));
}

#[test]
fn a_short_period_is_overrun_by_a_minute_at_most_wherever_swale_stops() {
    let by_the_clock = ("Schedule/s", "{groups: [h], periods: [{from: '09:00', until: '09:04', value: 1}]}");
    for resources in [[WATERING, UNLESS_RAIN, RELAY], [by_the_clock, ABOVE_ZERO, RELAY]] {
        let mut site = WholeSite::new(&resources);
        site.until(2 * HOUR);
        let commands = site.take(&[topics::COMMANDS]);
        let expiries = |word: &str| {
            let of_word = commands.iter().filter(|command| command["command"] == word);
            Vec::from_iter(
                of_word.map(|command| (command["expiresAt"].as_i64().unwrap() - T0) / SECOND * SECOND),
            )
        };
        assert_eq!(expiries("on").first(), Some(&(61 * MINUTE)));
        assert!((64 * MINUTE..=65 * MINUTE).contains(expiries("on").last().unwrap()));
        assert!(expiries("off").contains(&(74 * MINUTE)));
    }
}

#[test]
fn an_edit_of_a_formula_of_schedules_gives_a_result_without_waiting_for_a_change() {
    let formula =
        |offset: i32| format!("{{name: f, inputs: {{s: {{from: Schedule/s}}}}, expression: s + {offset}}}");
    let mut site = WholeSite::new(&[SET_POINT, ("Formula/f", &formula(1))]);
    assert_eq!(results(&mut site, 10 * MINUTE), [(0, 13.0)]);
    site.restart();
    site.until(20 * MINUTE);
    site.edit(&[SET_POINT, ("Formula/f", &formula(2))]);
    assert_eq!(results(&mut site, 30 * MINUTE), [(20, 14.0)]);
}

#[test]
fn a_group_that_an_edit_takes_out_of_a_schedule_has_its_device_put_to_rest() {
    for rule in [ABOVE_ZERO, COLD, ("Threshold/r", "{inputs: {s: {from: Schedule/s}}, condition: s > 0}")] {
        let mut site = WholeSite::new(&[("Schedule/s", "{groups: [h, other], default: 12}"), rule, RELAY]);
        (0..10).for_each(|minute| site.read("h/a", 5.0, minute * MINUTE));
        site.until(10 * MINUTE - 1);
        site.take(&[]);
        site.edit(&[("Schedule/s", "{groups: [other], default: 12}"), rule, RELAY]);
        site.until(10 * MINUTE + 2 * SECOND);
        let mut commands = site.take(&[topics::COMMANDS]);
        commands.retain(|command| command["nodeGroupId"] == "h");
        assert_eq!(commands.last().unwrap()["command"], "off", "{rule:?}");
    }
}

#[test]
fn a_group_that_an_edit_takes_out_of_a_formula_or_a_controller_has_its_device_put_to_rest() {
    let schedule = ("Schedule/s", "{groups: [h, other], default: 18}");
    for (id, spec) in [
        ("Formula/x", "name: f, inputs: {s: {from: Schedule/s}}, expression: s"),
        ("Controller/x", "quantity: t, groupBy: Group, setPoint: {from: Schedule/s}, band: 4"),
    ] {
        let rule = format!("{{from: {id}, above: 0}}");
        let [before, after] =
            ["h, other", "other"].map(|groups| format!("{{{spec}, where: {{groups: [{groups}]}}}}"));
        let mut site = WholeSite::new(&[schedule, (id, &before), ("Threshold/r", &rule), RELAY]);
        (0..10).for_each(|minute| site.read("h/a", 5.0, minute * MINUTE));
        site.until(10 * MINUTE - 1);
        let last_command = |site: &mut WholeSite| {
            let commands = site.take(&[topics::COMMANDS]);
            commands.into_iter().rfind(|command| command["nodeGroupId"] == "h").unwrap()["command"].take()
        };
        assert_eq!(last_command(&mut site), "on", "{id}");
        site.edit(&[schedule, (id, &after), ("Threshold/r", &rule), RELAY]);
        site.until(10 * MINUTE + 2 * SECOND);
        assert_eq!(last_command(&mut site), "off", "{id}");
    }
}

#[test]
fn an_edit_of_a_schedules_unit_alone_reaches_its_readers() {
    let schedule = |unit| format!("{{groups: [h], default: 64, unit: {unit}}}");
    let mut site = WholeSite::new(&[("Schedule/s", &schedule("celsius"))]);
    site.until(10 * MINUTE);
    site.restart();
    site.until(20 * MINUTE);
    site.edit(&[("Schedule/s", &schedule("fahrenheit"))]);
    site.until(30 * MINUTE);
    assert_eq!(timeline(&site.take(&["schedule_s_event"]), &["unit"]), ["0:00 celsius", "20:00 fahrenheit"]);
}

#[test]
fn an_edit_of_a_limit_or_of_a_command_takes_effect_without_waiting_for_a_change() {
    let mut site = WholeSite::new(&[SET_POINT, ABOVE_ZERO, RELAY]);
    assert_eq!(changes(&mut site, 10 * MINUTE), ["0:00 on"]);
    site.edit(&[SET_POINT, ("Threshold/r", "{from: Schedule/s, above: 15}"), RELAY]);
    assert_eq!(changes(&mut site, 20 * MINUTE), ["10:00 off"]);

    let mut site = WholeSite::new(&[SET_POINT, ("Actuator/a", &vent("Schedule/s", "{{ value | int }}"))]);
    assert_eq!(changes(&mut site, 11 * MINUTE), ["0:00 12"]);
    site.edit(&[SET_POINT, ("Actuator/a", &vent("Schedule/s", "pos={{ value | int }}"))]);
    assert_eq!(changes(&mut site, 20 * MINUTE), ["11:00 pos=12"]);
}

fn vent(from: &str, command: &str) -> String {
    format!("{{from: {from}, device: vent, command: '{command}', onSilence: {{after: 5m, command: shut}}}}")
}

#[test]
fn a_formula_of_a_schedule_that_loses_its_value_leaves_no_device_on() {
    let inverse = ("Formula/f", "{name: f, inputs: {s: {from: Schedule/s}}, expression: 7 / s}");
    let further = ("Formula/g", "{name: g, inputs: {f: {from: Formula/f}}, expression: 'f < 0 ? 0 : 7'}");
    let vent = vent("Formula/g", "{{ value | int }}");
    let mut site = WholeSite::new(&[WATERING, inverse, further, ("Actuator/a", &vent)]);
    assert_eq!(changes(&mut site, 2 * HOUR), ["0:00 shut", "60:00 7", "64:00 shut"]);
    for rule in [
        "{from: Formula/f, above: 1}",
        "{inputs: {f: {from: Formula/f}}, condition: f > 1}",
        "{inputs: {s: {from: Schedule/s}}, condition: sqrt(s - 1) >= 0}",
    ] {
        let mut site = WholeSite::new(&[WATERING, inverse, ("Threshold/r", rule), RELAY]);
        let changes = changes(&mut site, 2 * HOUR);
        assert_eq!(changes[changes.len() - 2..], ["60:00 on", "64:00 off"], "{rule}");
    }
}

#[test]
fn a_period_ends_on_time_though_another_input_has_lapsed_meanwhile() {
    let patient = "onSilence: {after: 26h, command: 'off'}";
    let relay = format!("{{from: Threshold/r, device: relay, onFiring: 'on', onResolved: 'off', {patient}}}");
    let valve = format!(
        "{{from: Formula/f, device: valve, command: \"{{{{ 'on' if value else 'off' }}}}\", {patient}}}"
    );
    // Each is in force at 09:00, and no longer at 09:04.
    for (input, last) in [("{from: WindowedAverage/w, hold: 30m}", 31), ("{from: WindowedAverage/w}", 56)] {
        let inputs = format!("inputs: {{s: {{from: Schedule/s}}, t: {input}}}");
        let condition = format!("{{{inputs}, condition: s > 0 && t < 30}}");
        let formula = format!("{{name: f, {inputs}, expression: 't < 30 ? s : 0'}}");
        let limit = "{from: Formula/f, above: 0}";
        for readers in [
            &[("Threshold/r", &*condition), ("Actuator/a", &relay)][..],
            &[("Formula/f", &formula), ("Actuator/a", &valve)],
            &[("Formula/f", &formula), ("Threshold/r", limit), ("Actuator/a", &relay)],
        ] {
            let window = ("WindowedAverage/w", "{quantity: t, groupBy: Group, window: {size: 1m}}");
            let mut site = WholeSite::new(&[&[WATERING, window], readers].concat());
            (0..=last).for_each(|minute| site.read("h/a", 10.0, minute * MINUTE));
            let changes = changes(&mut site, 3 * HOUR);
            let minutes_of = |command| {
                let changes = changes.iter().filter(|change| change.ends_with(command));
                Vec::from_iter(changes.map(|change| &change[..2]))
            };
            assert_eq!(minutes_of(" on"), ["60"], "{readers:?}: {changes:?}");
            assert_eq!(minutes_of(" off").last(), Some(&"64"), "{readers:?}: {changes:?}");
        }
    }
}

#[test]
fn a_formula_says_once_that_a_change_has_left_it_without_a_value() {
    let mut site = WholeSite::new(&[SET_POINT, ERROR]);
    (0..8).for_each(|nth| site.read("h/a", 10.0, nth * 7 * MINUTE));
    site.until(3 * DAY);
    let mut results = site.take(&["formula_f_event"]);
    results.retain(|result| result["quality"] == "Bad");
    assert_eq!(by_minute(&results), [(120, 0.0)]);
}

#[test]
fn a_sink_gets_no_figure_for_a_formula_that_has_lost_its_value() {
    let inverse = ("Formula/f", "{name: f, inputs: {s: {from: Schedule/s}}, expression: 7 / s}");
    let mut site =
        WholeSite::new(&[WATERING, inverse, ("Sink/k", "{inputs: [{from: Formula/f}], mqtt: {topic: f}}")]);
    site.until(2 * HOUR);
    assert_eq!(by_minute(&site.take(&["Sink/k"])), [(60, 7.0)]);
}

#[test]
fn a_period_that_passed_during_a_stop_moves_no_device_and_one_under_way_does() {
    let pulse = ("Threshold/r", "{from: Schedule/s, above: 0, notify: Always}");
    let pulsed = RELAY.1.replace("device", "maxOn: 10m, device");
    for (rule, relay, back, expected) in [
        (ABOVE_ZERO, RELAY.1, 64 * MINUTE + SECOND, &["64:01 off"][..]),
        (UNLESS_RAIN, RELAY.1, 65 * MINUTE, &["65:00 off"]),
        (pulse, &pulsed, 65 * MINUTE, &["65:00 off"]),
        (ABOVE_ZERO, RELAY.1, 62 * MINUTE, &["62:00 on", "64:00 off"]),
    ] {
        let mut site = WholeSite::new(&[WATERING, rule, ("Actuator/a", relay)]);
        changes(&mut site, 59 * MINUTE);
        site.restart();
        assert_eq!(changes_from(&mut site, back), expected, "{rule:?}");
    }
}

#[test]
fn a_period_that_passed_while_only_the_schedule_was_away_moves_no_device() {
    let mut site = WholeSite::new(&[WATERING, ABOVE_ZERO, RELAY]);
    changes(&mut site, 59 * MINUTE);
    see_clock(&mut site, 59 * MINUTE);
    assert_eq!(changes_from(&mut site, 65 * MINUTE), ["65:00 off"]);
}

#[test]
fn a_backup_leaves_no_device_at_rest_that_a_schedule_has_on() {
    let mut site = WholeSite::new(&[WATERING, ABOVE_ZERO, RELAY]);
    changes(&mut site, 61 * MINUTE);
    site.restart();
    site.graph.forget_live_values(Timestamp(T0 + 62 * MINUTE));
    assert_eq!(changes_from(&mut site, 62 * MINUTE), ["62:00 on", "64:00 off"]);
}
