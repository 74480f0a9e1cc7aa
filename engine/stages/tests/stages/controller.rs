//! A Controller's output, given its values. `closed_loop.rs` has it heat a house.

use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use swale_stages::{Event, Graph, Interest, Output};

use crate::harness::{self, Harness, T0, column, measurement};
use crate::state::stored;
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite, timeline};

const RESULTS: &str = "controller_heat_event";
/// An error of 1 gives 25 at once, and 1 more each minute.
const HEAT: &str = "quantity: t, groupBy: Group, band: 4, integralTime: 25m";
const VALVE: &str = "from: Controller/heat, device: valve, command: '{{ value | round }}', onSilence: {after: 10m, command: shut}";
/// Each `u` is a set point.
const KNOB: (&str, &str) =
    ("Formula/knob", "{name: knob, inputs: {u: {quantity: u}}, groupBy: Group, expression: u}");

fn at_18(more: &str) -> String {
    format!("{{{HEAT}, setPoint: {{value: 18}}, {more}}}")
}

fn site(controller: &str, valve: &str) -> WholeSite {
    WholeSite::new(&[
        KNOB,
        ("Controller/heat", controller),
        ("Actuator/valve", &format!("{{{VALVE}, {valve}}}")),
    ])
}

fn rounded(results: &[Value]) -> Vec<f64> {
    results.iter().map(|result| (result["value"].as_f64().unwrap() * 1e6).round() / 1e6).collect()
}

/// Has `h/a` read `value` once a minute, and gives the last output.
fn hold(site: &mut WholeSite, value: f64, minutes: std::ops::RangeInclusive<i64>) -> f64 {
    let last = *minutes.end();
    minutes.for_each(|minute| site.read("h/a", value, minute * MINUTE));
    site.until(last * MINUTE + 1);
    *rounded(&site.take(&[RESULTS])).last().unwrap()
}

fn commands(site: &mut WholeSite, until: i64) -> Vec<String> {
    site.until(until);
    let mut commands = site.take(&[topics::COMMANDS]);
    commands.dedup_by_key(|command| command["id"].clone());
    timeline(&commands, &["command"])
}

#[test]
fn without_an_integral_time_the_band_takes_the_output_from_min_to_max() {
    for (more, wanted) in [
        ("", [100.0, 50.0, 0.0, 0.0, 0.0]),
        ("action: Lower, integralTime: none", [0.0, 0.0, 0.0, 25.0, 100.0]),
        ("output: {min: 2, max: 10, unit: V}", [10.0, 6.0, 2.0, 2.0, 2.0]),
    ] {
        let spec = format!("{{quantity: t, setPoint: {{value: 18}}, band: 4, {more}}}");
        let mut site = WholeSite::new(&[("Controller/heat", &spec)]);
        let mut minutes = 0..;
        let outputs = [-1e300, 16.0, 18.0, 19.0, 30.0].map(|value| {
            let minute = minutes.next().unwrap();
            hold(&mut site, value, minute..=minute)
        });
        assert_eq!(outputs, wanted, "{more}");
    }
}

#[test]
fn a_result_has_the_measured_value_and_the_set_point() {
    let mut site = site(&at_18(""), "");
    site.upload("h/a", ("t", 17.0), 0, SECOND);
    site.until(MINUTE);
    let mut result = site.take(&[RESULTS]).remove(0);
    result.as_object_mut().unwrap().remove("microserviceId");
    let wanted = json!({
        "name": "output", "value": 25.0, "unit": "percent", "nodeGroupId": "h", "timestamp": T0, "receivedAt": T0 + SECOND,
        "extraData": {"measured": 17.0, "setPoint": 18.0}, "revision": 0, "source": "Controller/heat",
    });
    assert_eq!(result, wanted);
}

#[test]
fn the_integral_stops_where_the_output_reaches_a_limit() {
    let mut site = site(&at_18(""), "");
    assert_eq!(hold(&mut site, 17.0, 0..=25), 50.0);
    assert_eq!(hold(&mut site, 17.0, 26..=600), 100.0);
    assert_eq!(hold(&mut site, 18.0, 601..=601), 75.0);
    assert_eq!(hold(&mut site, 20.0, 602..=1200), 0.0);
    assert_eq!(hold(&mut site, 18.0, 1201..=1201), 50.0);
}

#[test]
fn the_integral_stands_still_while_the_sensor_or_the_actuator_takes_it_for_silent() {
    // After 2 minutes the sensor still has its first hour, and only `onSilence.after` has passed.
    for (last, next) in [(20, 28), (2, 30)] {
        let mut site = site(&at_18(""), "");
        let before = hold(&mut site, 17.0, 0..=last);
        assert_eq!(hold(&mut site, 17.0, next..=next), before);
        assert_eq!(hold(&mut site, 17.0, next + 1..=next + 1), before + 1.0);
    }
}

#[test]
fn the_integral_stands_still_during_an_override_of_its_own_device() {
    let (heat, valve) = (at_18(""), format!("{{{}}}", VALVE.replace("Controller/heat", "Formula/half")));
    let through_formula = [
        ("Controller/heat", heat.as_str()),
        ("Formula/half", "{name: half, inputs: {x: {from: Controller/heat}}, expression: x / 2}"),
        ("Actuator/valve", valve.as_str()),
    ];
    for (group, device, source, wanted) in [
        ("h", "valve", "override", 40.0),
        ("other", "valve", "override", 60.0),
        ("h", "vent", "override", 60.0),
        ("h", "valve", "Actuator/override", 60.0),
    ] {
        for mut site in [site(&at_18(""), ""), WholeSite::new(&through_formula)] {
            assert_eq!(hold(&mut site, 17.0, 0..=10), 35.0);
            let command = json!({"id": "1", "source": source, "nodeGroupId": group, "device": device, "command": "0",
                                 "timestamp": T0 + 10 * MINUTE, "expiresAt": T0 + 30 * MINUTE});
            site.post(topics::COMMANDS, command, 10 * MINUTE + SECOND);
            hold(&mut site, 17.0, 11..=20);
            site.restart();
            assert_eq!(hold(&mut site, 17.0, 21..=35), wanted, "{group} {device} {source}");
        }
    }
}

#[test]
fn the_integral_outlasts_restarts_and_edits() {
    let mut site = site(&at_18(""), "");
    hold(&mut site, 17.0, 0..=29);
    assert_eq!(hold(&mut site, 18.0, 30..=30), 30.0);
    site.restart();
    assert_eq!(hold(&mut site, 18.0, 31..=31), 30.0);
    for (minute, spec, wanted) in [
        (
            32,
            "{quantity: t, groupBy: Group, setPoint: {value: 18}, band: 9, integralTime: 2h}".to_owned(),
            30.0,
        ),
        (33, at_18("output: {max: 60}, where: {nodes: [a]}"), 30.0),
        (34, at_18("output: {max: 20}"), 20.0),
    ] {
        site.edit(&[("Controller/heat", &spec)]);
        assert_eq!(hold(&mut site, 18.0, minute..=minute), wanted, "{spec}");
    }
}

#[test]
fn a_group_is_held_by_the_mean_of_its_sensors_that_are_not_silent() {
    let mut site = site(&at_18(""), "");
    for minute in 0..20 {
        site.read("h/a", 17.0, minute * MINUTE);
        if minute < 10 {
            site.read("h/b", if minute == 3 { 1e30 } else { 19.5 }, minute * MINUTE + SECOND);
        }
    }
    site.until(HOUR);
    let mut measured = Vec::from_iter(
        site.take(&[RESULTS]).iter().map(|result| result["extraData"]["measured"].as_f64().unwrap()),
    );
    measured.retain(|value| *value < 100.0);
    measured.dedup();
    assert_eq!(measured, [17.0, 18.25, 17.0]);
}

#[test]
fn a_backlog_a_late_reading_and_a_correction_give_no_output() {
    let mut controller = Harness::new(&harness::stage("Controller/heat", &at_18("")));
    controller.feed(&measurement("h", "a", 17.0, HOUR, HOUR));
    let mut corrected = measurement("h", "a", 0.0, HOUR + SECOND, HOUR + SECOND);
    corrected["revision"] = json!(1);
    let mut bad = measurement("h", "a", 0.0, HOUR + SECOND, HOUR + SECOND);
    bad["quality"] = json!("Bad");
    let late = measurement("h", "a", 0.0, HOUR - SECOND, HOUR + SECOND);
    for event in [corrected, bad, late, measurement("h", "b", 0.0, 0, HOUR + SECOND)] {
        controller.feed(&event);
    }
    controller.feed(&measurement("h", "a", 17.0, HOUR + MINUTE, HOUR + MINUTE));
    assert_eq!(rounded(&controller.results()), [25.0, 26.0]);
}

#[test]
fn max_age_lets_a_slow_sensor_through_to_the_device() {
    for (more, wanted) in [("", &[][..]), ("maxAge: 5m", &["3:00 25"])] {
        let mut site = site(&at_18(more), "");
        site.upload("h/a", ("t", 17.0), 0, 3 * MINUTE);
        assert_eq!(commands(&mut site, 4 * MINUTE), wanted);
    }
}

#[test]
fn a_change_of_the_set_point_is_judged_at_once_and_keeps_no_dead_sensor_alive() {
    let mut site = site("{quantity: t, groupBy: Group, band: 4, setPoint: {from: Formula/knob}}", "");
    site.upload("h/knob", ("u", 18.0), 0, 0);
    site.read("h/a", 17.0, 0);
    for (minute, set_point) in [(5, 19.0), (9, 20.0), (12, 21.0), (70, 22.0)] {
        site.upload("h/knob", ("u", set_point), minute * MINUTE, minute * MINUTE);
    }
    assert_eq!(commands(&mut site, 2 * HOUR), ["0:00 25", "5:00 50", "9:00 75", "10:00 shut"]);
}

#[test]
fn a_set_point_that_has_lapsed_gives_otherwise_or_the_safe_command() {
    for (more, wanted) in [("", "5:00 shut"), ("otherwise: 19", "5:00 50")] {
        let spec = format!(
            "{{quantity: t, groupBy: Group, band: 4, setPoint: {{from: Formula/knob, hold: 5m, {more}}}}}"
        );
        let mut site = site(&spec, "");
        site.upload("h/knob", ("u", 18.0), 0, 0);
        (0..20).for_each(|minute| site.read("h/a", 17.0, minute * MINUTE));
        assert_eq!(commands(&mut site, 20 * MINUTE), ["0:00 25", wanted]);
    }
}

/// A Controller that has had a set point of 68 in `unit`, and a value of 19 °C.
fn with_set_point_in(unit: &str) -> Harness {
    let knob = format!("{{name: knob, unit: {unit}, inputs: {{u: {{quantity: u}}}}, expression: u}}");
    let stage = &harness::pipeline(&[
        ("Formula/knob", &knob),
        ("Controller/heat", "{quantity: t, band: 4, setPoint: {from: Formula/knob}}"),
    ])[3];
    let mut controller = Harness::of_all_inputs(stage);
    let mut set_point = measurement("h", "a", 68.0, 0, 0);
    set_point["unit"] = json!(unit);
    controller.offer(1, &set_point);
    controller.offer(0, &measurement("h", "a", 19.0, 0, 0));
    controller.advance_watermark(Timestamp(T0 + SECOND));
    controller
}

#[test]
fn a_set_point_in_another_unit_is_converted() {
    assert_eq!(rounded(&with_set_point_in("fahrenheit").results()), [25.0]);
}

#[test]
fn a_set_point_in_a_unit_that_cannot_be_converted_gives_no_output_and_says_why() {
    for unit in ["farenheit", "percent"] {
        let controller = with_set_point_in(unit);
        assert_eq!(controller.results().len(), 0);
        let letters = controller.dead_letters();
        let wanted = format!("the set point is in `{unit}`, which can't be converted to `celsius`");
        assert!(letters[0]["message"].as_str().unwrap().starts_with(&wanted), "{letters:?}");
    }
}

#[test]
fn a_set_point_that_loses_its_value_gives_otherwise_or_the_safe_command_at_once() {
    for (more, wanted) in [("", "5:00 shut"), ("otherwise: 19", "5:00 50")] {
        let mut site = WholeSite::new(&[
            ("Schedule/s", "{groups: [h], periods: [{until: '08:05', value: 1}]}"),
            ("Formula/f", "{name: f, inputs: {s: {from: Schedule/s}}, expression: 18 / s}"),
            (
                "Controller/heat",
                &format!("{{quantity: t, groupBy: Group, band: 4, setPoint: {{from: Formula/f, {more}}}}}"),
            ),
            ("Actuator/valve", &format!("{{{VALVE}}}")),
        ]);
        (1..20).for_each(|minute| site.read("h/a", 17.0, minute * MINUTE + 30 * SECOND));
        assert_eq!(commands(&mut site, 20 * MINUTE), ["1:30 25", wanted]);
    }
}

#[test]
fn a_deadband_keeps_no_valve_from_shutting_or_opening_fully() {
    let mut site = site("{quantity: t, groupBy: Group, band: 10, setPoint: {value: 18}}", "deadband: 10");
    (0..)
        .zip([17.5, 17.25, 18.0, 8.5, 8.0])
        .for_each(|(minute, value)| site.read("h/a", value, minute * MINUTE));
    assert_eq!(commands(&mut site, 5 * MINUTE), ["0:00 5", "2:00 0", "3:00 95", "4:00 100"]);
}

#[test]
fn a_dead_sensor_gives_a_health_alert_that_names_the_controller() {
    let mut site = WholeSite::new(&[("Controller/heat", &at_18("severity: Critical"))]);
    hold(&mut site, 17.0, 0..=10);
    site.until(HOUR);
    let alerts = site.take(&[topics::HEALTH_ALERTS]);
    assert_eq!(timeline(&alerts, &["nodeId", "check", "severity"]), ["15:00 a Silence Critical"]);
    assert_eq!(column(&alerts, "affects"), json!([["Controller/heat"]]));
}

#[test]
fn behind_a_long_window_the_wait_for_a_result_is_no_silence() {
    let mut site = WholeSite::new(&[
        KNOB,
        ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 2h}}"),
        (
            "Controller/heat",
            "{from: WindowedAverage/house, band: 4, integralTime: 50h, setPoint: {from: Formula/knob, otherwise: 18}}",
        ),
        ("Actuator/relay", "{from: Controller/heat, device: relay, cycle: 10m, onFiring: a, onResolved: b}"),
    ]);
    (0..14).for_each(|nth| site.read("h/a", 17.0, nth * 30 * MINUTE));
    let events = site.take(&[RESULTS, topics::ALERTS]);
    assert_eq!(rounded(&events), [25.0, 26.0, 27.0]);
}

/// Random readings of two groups and their set points, with gaps.
fn stir(site: &mut WholeSite, seed: u64, mut between: impl FnMut(&mut WholeSite)) -> Vec<Value> {
    let (mut rng, mut now) = (Rng::with_seed(seed), 0);
    for _ in 0..200 {
        now += if rng.u8(..20) == 0 { 20 * MINUTE } else { rng.i64(0..MINUTE) };
        let node = ["h/a", "h/b", "g/a"][rng.usize(..3)];
        site.upload(
            node,
            (["t", "t", "u"][rng.usize(..3)], 16.0 + 4.0 * rng.f64()),
            now - rng.i64(-90 * SECOND..90 * SECOND).max(0),
            now,
        );
        between(site);
    }
    site.until(now + 4 * HOUR);
    site.take(&[RESULTS, topics::COMMANDS, topics::ALERTS])
}

#[test]
fn restarts_change_no_output_and_no_command() {
    let resources = [
        KNOB,
        ("Controller/heat", &format!("{{{HEAT}, setPoint: {{from: Formula/knob}}}}")),
        ("Actuator/valve", &format!("{{{VALVE}}}")),
        (
            "Actuator/relay",
            "{from: Controller/heat, device: relay, cycle: 5m, minInterval: 1m, onFiring: a, onResolved: b}",
        ),
    ];
    for seed in 0..4 {
        let by_source = |mut events: Vec<Value>| {
            events.sort_by_key(|event| event["source"].to_string());
            events
        };
        let unbroken = by_source(stir(&mut WholeSite::new(&resources), seed, |_| {}));
        let restarted = by_source(stir(&mut WholeSite::new(&resources), seed, WholeSite::restart));
        assert!(unbroken.len() > 200 && unbroken == restarted, "seed {seed}");
    }
}

#[test]
fn a_clock_that_is_set_back_keeps_the_integral_and_adds_nothing_to_it() {
    let stage = harness::stage("Controller/heat", &at_18(""));
    let mut graph = Graph::new(std::slice::from_ref(&stage), |_| Interest::Everything);
    let mut output = Output::default();
    let mut read = |graph: &mut Graph, time: i64| {
        let event = Event::from_json(measurement("h", "a", 17.0, time, time).to_string());
        graph.check_clock(Timestamp(T0 + time), |_| Some(Timestamp(T0 + time)), &mut output);
        graph.push(0, Timestamp(T0 + time), event);
        while graph.step(&mut output) {}
    };
    [0, MINUTE, 100 * HOUR, 2 * MINUTE, 3 * MINUTE].into_iter().for_each(|time| read(&mut graph, time));
    let results = output.records().filter(|record| record.topic.as_str() == RESULTS);
    let results = Vec::from_iter(results.map(|record| serde_json::from_slice(record.event.json()).unwrap()));
    assert_eq!(rounded(&results), [25.0, 26.0, 26.0, 26.0, 27.0]);
}

/// The fixture has an integral of 10, a set point of 18, and an override until minute 12.
#[test]
fn a_controllers_configuration_and_state_of_format_1_open() {
    let spec = format!("{{{HEAT}, setPoint: {{from: Formula/knob}}}}");
    let stage =
        &harness::pipeline(&[KNOB, ("Controller/heat", &spec), ("Actuator/valve", &format!("{{{VALVE}}}"))])
            [3];
    let read = |controller: &mut Harness, minutes: std::ops::RangeInclusive<i64>| {
        for time in minutes.map(|minute| minute * MINUTE) {
            controller.offer(0, &measurement("h", "a", 17.0, time, time));
            controller.advance_watermark(Timestamp(T0 + time + 1));
        }
    };
    let mut first = Harness::of_all_inputs(stage);
    first.offer(
        1,
        &json!({"name": "knob", "value": 18, "nodeGroupId": "h", "timestamp": T0, "receivedAt": T0}),
    );
    read(&mut first, 0..=10);
    let time = T0 + 10 * MINUTE + 1;
    let command = json!({"id": "1", "source": "override", "nodeGroupId": "h", "device": "valve", "command": "0",
                         "timestamp": time, "receivedAt": time, "expiresAt": T0 + 12 * MINUTE});
    first.offer(2, &command);
    first.advance_watermark(Timestamp(time + 1));
    first.save();
    let (stage, state) = stored("controller", stage, &first.store);
    let mut restored = Harness::restored(&stage, 3, state);
    read(&mut restored, 11..=13);
    assert_eq!(rounded(&restored.results()), [35.0, 35.0, 36.0]);
}

/// [`T0`] is 08:00.
const HEATING: (&str, &str) = (
    "Schedule/heating",
    "{groups: [h, quiet], default: 18, periods: [{from: '08:30', until: '09:00', value: 20}, {from: '20:00', for: 1h, value: 19}]}",
);
const BY_SCHEDULE: &str = "{from: WindowedAverage/house, band: 4, setPoint: {from: Schedule/heating}}";
const HOUSE: (&str, &str) = ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 4m}}");

fn commands_of_groups(site: &mut WholeSite, until: i64) -> Vec<String> {
    site.until(until);
    let mut commands = site.take(&[topics::COMMANDS]);
    commands.sort_by_key(|command| command["nodeGroupId"].to_string());
    commands.dedup_by_key(|command| command["id"].clone());
    timeline(&commands, &["nodeGroupId", "command"])
}

#[test]
fn a_schedule_needs_no_hold_and_each_change_moves_the_valve_at_that_moment() {
    let valve = format!("{{{VALVE}}}");
    let mut site =
        WholeSite::new(&[HEATING, HOUSE, ("Controller/heat", BY_SCHEDULE), ("Actuator/valve", &valve)]);
    for minute in 0..12 * 60 + 5 {
        site.read("h/a", 17.0, minute * MINUTE + SECOND);
        site.read("unscheduled/a", 17.0, minute * MINUTE + SECOND);
        if minute == 45 {
            site.restart();
        }
    }
    // The sensor is dead by the change at 21:00, and the group `quiet` never had one.
    let wanted =
        ["4:05 h 25", "30:00 h 75", "60:00 h 25", "720:00 h 50", "738:05 h shut", "10:00 quiet shut"];
    assert_eq!(commands_of_groups(&mut site, 14 * HOUR), wanted);
}

#[test]
fn the_past_of_a_set_point_that_an_edit_brings_moves_no_device() {
    let plan = |set_point: &str| {
        let spec = format!(
            "{{quantity: t, groupBy: Group, where: {{groups: [h]}}, band: 4, setPoint: {set_point}}}"
        );
        harness::pipeline(&[HEATING, ("Controller/heat", &spec)]).pop().unwrap()
    };
    let mut controller = Harness::new(&plan("{value: 18}"));
    controller.feed(&measurement("h", "a", 17.0, 2 * HOUR, 2 * HOUR));
    controller.edit(&plan("{from: Schedule/heating}"));
    controller.offer(0, &measurement("h", "a", 17.0, 2 * HOUR + MINUTE, 2 * HOUR + MINUTE));
    for (time, value) in [(0, 18), (30 * MINUTE, 30), (HOUR, 19)] {
        let result = json!({"name": "schedule", "value": value, "nodeGroupId": "h", "timestamp": T0 + time, "receivedAt": T0 + time});
        controller.offer(1, &result);
        controller.settle();
    }
    controller.advance_watermark(Timestamp(T0 + 3 * HOUR));
    assert_eq!(rounded(&controller.results()), [25.0, 50.0]);
}
