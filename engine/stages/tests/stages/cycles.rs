//! An Actuator with `cycle`, behind a Formula that hands on each `t` as the percentage.

use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::{Timestamp, topics};

use crate::harness::{self, Harness, T0};
use crate::state::stored;
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite, timeline};

const SHARE: (&str, &str) =
    ("Formula/share", "{name: share, inputs: {t: {quantity: t}}, groupBy: Group, expression: t}");

fn heater(more: &str) -> String {
    format!("{{from: Formula/share, device: heater, onFiring: 'on', onResolved: 'off', cycle: 10m, {more}}}")
}

fn site(more: &str) -> WholeSite {
    WholeSite::new(&[SHARE, ("Actuator/heater", &heater(more))])
}

fn hold(site: &mut WholeSite, percentage: f64, minutes: std::ops::Range<i64>) {
    minutes.for_each(|minute| site.read("h/a", percentage, minute * MINUTE));
}

/// Without the renewals.
fn commands(site: &mut WholeSite, until: i64) -> Vec<Value> {
    site.until(until);
    let mut commands = site.take(&[topics::COMMANDS]);
    commands.dedup_by_key(|command| command["id"].clone());
    commands
}

fn changes(site: &mut WholeSite, until_minute: i64) -> Vec<String> {
    timeline(&commands(site, until_minute * MINUTE - 1), &["command"])
}

#[test]
fn a_percentage_is_that_share_of_each_cycle() {
    for (percentage, wanted) in [
        (25.0, &["0:00 on", "2:30 off", "10:00 on", "12:30 off", "20:00 on", "22:30 off"][..]),
        (0.0, &["0:00 off"]),
        (-5.0, &["0:00 off"]),
        (100.0, &["0:00 on"]),
        (250.0, &["0:00 on"]),
    ] {
        let mut site = site("");
        hold(&mut site, percentage, 0..30);
        assert_eq!(changes(&mut site, 30), wanted);
    }
}

#[test]
fn a_pulse_is_overrun_by_a_tenth_of_its_cycle_at_most_wherever_swale_stops() {
    for (more, latest) in [("", 3 * MINUTE), ("ttl: 4m", 4 * MINUTE)] {
        let mut site = site(more);
        hold(&mut site, 20.0, 0..5);
        site.until(5 * MINUTE);
        let mut commands = site.take(&[topics::COMMANDS]);
        commands.retain(|command| command["command"] == "on");
        let expiry = commands.last().unwrap()["expiresAt"].as_i64().unwrap() - T0;
        assert!((latest - MINUTE..=latest).contains(&expiry), "{more}: {expiry}");
    }
}

#[test]
fn a_pulse_ends_by_the_latest_percentage_and_a_cycle_has_only_one() {
    let mut site = site("");
    hold(&mut site, 0.0, 0..3);
    hold(&mut site, 80.0, 3..7);
    hold(&mut site, 20.0, 7..8);
    hold(&mut site, 90.0, 8..14);
    hold(&mut site, 15.0, 14..17);
    hold(&mut site, 100.0, 17..40);
    assert_eq!(
        changes(&mut site, 40),
        ["0:00 off", "3:00 on", "7:00 off", "13:00 on", "14:30 off", "17:00 on"]
    );
}

#[test]
fn no_change_comes_within_min_interval_and_the_share_is_right_on_average() {
    let mut rng = Rng::with_seed(7);
    for percentage in [Some(3.0), Some(15.0), Some(50.0), Some(88.0), Some(97.0), None] {
        let mut site = site("minInterval: 2m");
        for minute in 0..600 {
            site.read("h/a", percentage.unwrap_or_else(|| 140.0 * rng.f64() - 20.0), minute * MINUTE);
        }
        let commands = commands(&mut site, 10 * HOUR);
        let times =
            Vec::from_iter(commands.iter().map(|command| command["timestamp"].as_i64().unwrap() - T0));
        let ends = times[1..].iter().copied().chain([10 * HOUR]);
        let lengths = Vec::from_iter(times.iter().zip(ends).map(|(start, end)| end - start));
        assert!(lengths[1..lengths.len() - 1].iter().all(|length| *length >= 2 * MINUTE), "{percentage:?}");
        let on: i64 = commands
            .iter()
            .zip(lengths)
            .filter(|(one, _)| one["command"] == "on")
            .map(|(_, length)| length)
            .sum();
        let share = 100.0 * on as f64 / (10 * HOUR) as f64;
        assert!(percentage.is_none_or(|wanted| (share - wanted).abs() < 0.4), "{share} for {percentage:?}");
    }
}

#[test]
fn silence_ends_a_pulse_at_once_and_no_command_outlives_it() {
    let mut site = site("minInterval: 5m, ttl: 1h");
    hold(&mut site, 50.0, 0..7);
    site.until(HOUR);
    let events = site.take(&[topics::COMMANDS, topics::ALERTS]);
    let is_on = |event: &&Value| event["command"] == "on";
    assert_eq!(events.iter().rfind(is_on).unwrap()["expiresAt"], T0 + 11 * MINUTE);
    let after = events.iter().rposition(|event| is_on(&event)).unwrap() + 1;
    assert_eq!(timeline(&events[after..after + 2], &["command", "check"]), ["11:00 off", "11:00 Silence"]);
    hold(&mut site, 50.0, 63..70);
    assert_eq!(changes(&mut site, 70), ["63:00 on", "68:00 off"]);
}

#[test]
fn silence_may_have_the_active_command() {
    let mut site = site("onSilence: {after: 3m, command: 'on'}");
    hold(&mut site, 10.0, 0..3);
    assert_eq!(changes(&mut site, 60), ["0:00 on", "1:00 off", "5:00 on"]);
}

#[test]
fn max_on_rests_the_device_until_a_pulse_has_ended() {
    let mut site = site("maxOn: 15m");
    hold(&mut site, 100.0, 0..30);
    hold(&mut site, 50.0, 30..50);
    assert_eq!(changes(&mut site, 50), ["0:00 on", "15:00 off", "40:00 on", "45:00 off"]);
}

#[test]
fn a_backlog_starts_no_pulse() {
    let mut site = site("");
    (0..10).for_each(|minute| site.upload("h/a", ("t", 100.0), minute * MINUTE, 20 * MINUTE));
    assert_eq!(changes(&mut site, 30), [""; 0]);
}

#[test]
fn after_a_restore_from_a_backup_no_pulse_starts_without_a_fresh_value() {
    let mut site = site("");
    hold(&mut site, 50.0, 0..2);
    assert_eq!(changes(&mut site, 2), ["0:00 on"]);
    site.restart();
    site.graph.forget_live_values(Timestamp(T0 + 2 * MINUTE));
    hold(&mut site, 50.0, 25..27);
    let changes = changes(&mut site, 27);
    assert!(changes.len() == 2 && changes[0].ends_with("off") && changes[1] == "25:00 on", "{changes:?}");
}

#[test]
fn an_edit_of_the_cycle_applies_to_the_pulse_under_way() {
    let mut site = site("");
    hold(&mut site, 50.0, 0..2);
    site.edit(&[SHARE, ("Actuator/heater", &heater("").replace("10m", "6m"))]);
    hold(&mut site, 50.0, 2..8);
    assert_eq!(changes(&mut site, 8), ["0:00 on", "3:00 off", "6:00 on"]);
}

/// The fixture is one second into a pulse of 30%.
#[test]
fn a_cycles_configuration_and_state_of_format_1_open() {
    let stage = &harness::pipeline(&[SHARE, ("Actuator/heater", &heater(""))])[3];
    let mut first = Harness::new(stage);
    first.feed(&json!({"name": "share", "value": 30, "nodeGroupId": "h", "timestamp": T0, "receivedAt": T0}));
    first.advance_watermark(Timestamp(T0 + SECOND));
    first.save();
    let (stage, state) = stored("cycle", stage, &first.store);
    let mut restored = Harness::restored(&stage, 1, state);
    restored.advance_watermark(Timestamp(T0 + 11 * MINUTE));
    assert_eq!(timeline(&restored.results(), &["command"]), ["3:00 off", "8:00 off", "10:00 on"]);
}

#[test]
fn behind_a_schedule_the_pulses_go_on_with_no_new_value_and_none_starts_as_the_share_falls_to_zero() {
    let schedule = "{groups: [h], default: 20, periods: [{from: '13:00', until: '23:00', value: 0}]}";
    let heater = heater("").replace("Formula/", "Schedule/");
    let mut site = WholeSite::new(&[("Schedule/share", schedule), ("Actuator/heater", &heater)]);
    assert_eq!(changes(&mut site, 280).len(), 2 * 28);
    site.restart();
    assert_eq!(changes(&mut site, 600), ["280:00 on", "282:00 off", "290:00 on", "292:00 off"]);
}
