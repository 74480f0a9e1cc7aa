//! An Actuator with nothing but the fields that it must have.

use fastrand::Rng;
use serde_json::{Value, json};
use swale_events::{Command, Timestamp, topics};

use crate::harness::{self, Harness, T0, column};
use crate::restart_fuzz::pick;
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite, timeline};

const FROST: (&str, &str) = ("Threshold/frost", "{quantity: t, below: 2}");
const RELAY: &str = "mqtt: {topic: 'cmnd/{{ nodeGroupId }}', stateTopic: 'stat/{{ nodeGroupId }}'}";

fn heater(more: &str) -> String {
    format!("{{from: Threshold/frost, device: heater, onFiring: 'on', onResolved: 'off', {more}}}")
}

fn site(rule: &str, more: &str) -> WholeSite {
    WholeSite::new(&[("Threshold/frost", rule), ("Actuator/heater", &heater(more))])
}

/// The changes of command, and the Actuator's alerts.
fn changes(site: &mut WholeSite, until: i64) -> Vec<String> {
    site.until(until);
    let mut events = site.take(&[topics::COMMANDS, "actuator_heater_event"]);
    let mut seen = Vec::new();
    events.retain(|event| {
        let is_renewal = event["command"].is_string() && seen.contains(&event["id"]);
        seen.push(event["id"].clone());
        !is_renewal
    });
    timeline(&events, &["nodeGroupId", "command", "check", "state"])
}

fn report(site: &mut WholeSite, state: &str, now: i64) {
    site.post(topics::REPORTS, json!({"nodeGroupId": "h", "device": "heater", "state": state}), now);
}

#[test]
fn a_dead_sensor_holds_no_device_on_though_its_replacement_is_heard() {
    let mut site = site(FROST.1, "");
    site.read("h/old", 0.5, 0);
    (1..10).for_each(|nth| site.read("h/new", 25.0, nth * 25 * MINUTE));
    assert_eq!(changes(&mut site, 4 * HOUR), ["0:00 h on", "60:00 h off"]);
}

#[test]
fn a_key_counts_for_its_limit_of_silence_or_the_rules_hold_and_three_hours_at_most() {
    for (rule, pause, limit) in [
        (FROST.1, 10 * SECOND, 5 * MINUTE),
        (FROST.1, 10 * MINUTE, 30 * MINUTE),
        (FROST.1, 50 * MINUTE, 150 * MINUTE),
        ("{quantity: t, below: 2, hold: 20m}", 10 * SECOND, 20 * MINUTE),
        ("{quantity: t, below: 2, hold: 24h}", 2 * HOUR, 3 * HOUR),
    ] {
        let (mut site, last) = (site(rule, ""), 6 * pause);
        (0..=6).for_each(|nth| site.read("h/a", 0.5, nth * pause));
        let end = format!("{}:00 h", (last + limit) / MINUTE);
        let expected = ["0:00 h on".into(), format!("{end} off"), format!("{end} Silence Firing")];
        assert_eq!(changes(&mut site, 48 * HOUR), expected, "{rule} {pause}");
    }
}

#[test]
fn the_wait_for_a_long_windows_next_result_is_no_silence() {
    let mut site = WholeSite::new(&[
        ("WindowedAverage/long", "{quantity: t, groupBy: Group, window: {size: 4h, grace: 0s}}"),
        ("Threshold/frost", "{from: WindowedAverage/long, below: 2}"),
        ("Actuator/heater", &heater("")),
    ]);
    (0..12).for_each(|hour| site.read("h/a", 0.5, hour * HOUR));
    assert_eq!(changes(&mut site, 48 * HOUR), ["240:00 h on", "1020:00 h off", "1020:00 h Silence Firing"]);
}

#[test]
fn silence_does_not_end_what_a_rule_about_silence_has_begun() {
    let beacon = "{from: Pattern/quiet, device: heater, onFiring: 'on', onResolved: 'off'}";
    let mut site =
        WholeSite::new(&[("Pattern/quiet", "{quantity: t, silentFor: 10m}"), ("Actuator/heater", beacon)]);
    site.read("h/a", 9.0, 0);
    assert_eq!(changes(&mut site, 48 * HOUR), ["0:00 h off", "10:00 h on"]);
}

#[test]
fn a_device_gets_its_resting_command_at_the_first_live_value_and_min_interval_starts_after_that() {
    let mut site = site(FROST.1, "minInterval: 2m");
    site.upload("h/a", ("t", 25.0), -HOUR, 0);
    [(25.0, 10), (0.5, 20), (25.0, 30)]
        .iter()
        .for_each(|(value, second)| site.read("h/a", *value, second * SECOND));
    assert_eq!(changes(&mut site, 3 * MINUTE), ["0:10 h off", "0:20 h on", "2:20 h off"]);
}

#[test]
fn a_value_that_is_older_than_the_limit_of_silence_switches_nothing_on() {
    let mut site = site(FROST.1, "onSilence: {after: 4s, command: 'off'}");
    site.upload("h/a", ("t", 0.5), 0, 10 * SECOND);
    assert_eq!(changes(&mut site, MINUTE), ["0:14 h off", "0:14 h Silence Firing"]);
}

#[test]
fn a_named_group_that_is_never_heard_and_one_with_no_live_value_fall_silent() {
    let mut named =
        site(FROST.1, "where: {groups: [h, never, 'other-*']}, onSilence: {after: 10m, command: 'on'}");
    (0..4).for_each(|nth| named.read("h/a", 8.0, nth * 5 * MINUTE));
    assert_eq!(
        changes(&mut named, 16 * MINUTE),
        ["0:00 h off", "10:00 never on", "10:00 never Silence Firing"]
    );

    let mut slow = site(FROST.1, "");
    (0..9).for_each(|nth| slow.upload("h/a", ("t", 0.5), nth * 10 * MINUTE - HOUR, nth * 10 * MINUTE));
    assert_eq!(changes(&mut slow, 90 * MINUTE), ["60:00 h off", "60:00 h Silence Firing"]);
}

#[test]
fn a_named_group_is_expected_only_by_the_task_of_its_partition() {
    let stages = harness::pipeline(&[FROST, ("Actuator/heater", &heater("where: {groups: [foobar]}"))]);
    let commands = |partition| {
        let mut actuator = Harness::of_all_inputs(&stages[3]);
        actuator.task.set_partition(partition, 4);
        [0, HOUR].iter().for_each(|now| actuator.advance_watermark(Timestamp(T0 + now)));
        actuator.results().len()
    };
    // Kafka puts the key `foobar` on partition 2 of 4.
    assert_eq!([0, 1, 2, 3].map(commands), [0, 0, 1, 0]);
}

#[test]
fn a_device_that_reports_another_state_is_told_again_at_once_and_a_stuck_one_ever_less_often() {
    let mut site = site(FROST.1, RELAY);
    site.read("h/a", 25.0, 0);
    report(&mut site, "OFF", 100);
    report(&mut site, "ON", 10 * SECOND);
    let mut events = Vec::new();
    for now in (10 * SECOND + 100..100 * SECOND).step_by(100) {
        site.until(now);
        let new = site.take(&[topics::COMMANDS, topics::ALERTS]);
        if new.iter().any(|event| event["command"].is_string()) {
            report(&mut site, "ON", now);
            site.restart();
        }
        events.extend(new);
    }
    assert_eq!(
        timeline(&events, &["command", "check"]),
        [
            "0:00 off",
            "0:10 off",
            "0:11 off",
            "0:12 off",
            "0:14 off",
            "0:18 off",
            "0:26 off",
            "0:40 Unconfirmed",
            "0:42 off",
            "1:14 off"
        ]
    );
    assert_eq!(events[0]["id"], events[1]["id"]);
}

#[test]
fn after_a_restore_nothing_is_switched_on_until_a_fresh_reading_says_so() {
    let mut site = site(FROST.1, "");
    site.read("h/a", 0.5, 0);
    // This reading has yet to reach the Actuator when the backup is made.
    site.read("h/a", 0.4, MINUTE);
    site.take(&[]);
    site.restart();
    site.graph.forget_live_values(Timestamp(T0 + 2 * MINUTE));
    site.read("h/a", 0.3, 3 * MINUTE);
    assert_eq!(changes(&mut site, 4 * MINUTE), ["1:00 h off", "3:00 h on"]);
}

#[test]
fn silence_during_a_stop_makes_no_device_active_and_silence_after_it_does() {
    let mut site = site(FROST.1, "onSilence: {after: 10m, command: 'on'}");
    site.read("h/a", 25.0, 0);
    site.until(MINUTE);
    site.take(&[]);
    site.restart();
    site.graph.note_stop(Timestamp(T0 + MINUTE)..Timestamp(T0 + HOUR));
    assert_eq!(changes(&mut site, 2 * HOUR), ["1:00 h off", "70:00 h on", "70:00 h Silence Firing"]);
}

/// In the fixture the heater is on, its sensor's pace has shown, a repeat is due, and the site has been restored.
#[test]
fn the_state_of_format_1_of_an_actuator_with_paces_opens() {
    let mut site = site(FROST.1, RELAY);
    site.graph.forget_live_values(Timestamp(T0));
    (0..=6).for_each(|nth| site.read("h/a", 0.5, nth * 10 * SECOND));
    [0, 1_100, 1_200].iter().for_each(|after| report(&mut site, "OFF", MINUTE + after));
    site.until(MINUTE + 1_300);
    let own = site.backup().into_iter().filter(|((id, key), _)| id == "Actuator/heater" && key != b"waiting");
    let stage = harness::pipeline(&[FROST, ("Actuator/heater", &heater(RELAY))]).remove(3);
    let (stored, state) =
        crate::state::stored("paced", &stage, &own.map(|((_, key), value)| (key, value)).collect());
    let mut actuator = Harness::restored(&stored, stored.inputs.len(), state);
    actuator.advance_watermark(Timestamp(T0 + 7 * MINUTE));
    let commands = actuator.results();
    assert_eq!(column(&commands, "command"), json!(["on", "off"]));
    assert_eq!(commands[1]["timestamp"], T0 + 6 * MINUTE);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sort {
    Steady,
    OnChange,
    Hourly,
    SlowClock,
    FastClock,
    NeverComes,
}

/// The one sensor of a house, and its heater, which heeds only a command's word and its expiry.
struct House {
    name: String,
    sort: Sort,
    value: f64,
    dies_at: i64,
    next: i64,
    /// The receive time and value of the last reading that had a true timestamp.
    last: Option<(i64, f64)>,
    command: Option<Command>,
}

impl House {
    /// The longest limit of silence that the docs allow for it, once it has been heard for an hour.
    fn limit(&self) -> i64 {
        if self.sort == Sort::Steady { 10 * MINUTE } else { 3 * HOUR }
    }

    fn is_on(&self, now: i64) -> bool {
        self.command
            .as_ref()
            .is_some_and(|command| command.command == "on" && T0 + now < command.expires_at.0)
    }

    fn upload(&mut self, site: &mut WholeSite, rng: &mut Rng, now: i64) {
        let (pause, offset) = match self.sort {
            Sort::Steady => (STEP, 0),
            Sort::OnChange => (rng.i64(1..=50 * MINUTE / STEP) * STEP, 0),
            Sort::Hourly => (HOUR, 0),
            Sort::SlowClock => (5 * MINUTE, -HOUR),
            Sort::FastClock => (5 * MINUTE, HOUR),
            Sort::NeverComes => return,
        };
        if rng.i64(0..2 * HOUR) < pause {
            self.value = pick(rng, &[0.5, 0.5, 25.0]);
        }
        site.upload(&format!("{0}/{0}", self.name), ("t", self.value), now + offset, now);
        self.next = now + pause;
        if offset == 0 {
            self.last = Some((now, self.value));
        }
    }
}

const STEP: i64 = 30 * SECOND;

/// Sensors die, never come, report on change or have wrong clocks, while Swale restarts, stops, and is restored.
#[test]
fn no_device_is_active_beyond_its_limit_of_silence_and_every_failed_sensor_is_told_of() {
    const SORTS: [Sort; 6] =
        [Sort::Steady, Sort::OnChange, Sort::Hourly, Sort::SlowClock, Sort::FastClock, Sort::NeverComes];
    let (end, mut died_cold, mut restored_cold) = (16 * HOUR, 0, 0);
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed);
        let house = |(nth, sort)| {
            let dies_at = pick(rng, &[2 * HOUR, 7 * HOUR, i64::MAX, i64::MAX]);
            House { name: format!("h{nth}"), sort, value: 0.5, dies_at, next: 0, last: None, command: None }
        };
        let mut houses = Vec::from_iter(SORTS.into_iter().enumerate().map(house));
        let mut site = site("{quantity: t, below: 2, where: {nodes: [h0, h1, h2, h3, h4, h5]}}", "");
        let (mut backup, mut firing) = (None, Vec::<Value>::new());
        // Nothing may be switched on by a reading from before the last restore.
        let (mut restored_at, mut stopped_until) = (0, 0);
        for now in (0..end).step_by(STEP as usize) {
            let is_running = now >= stopped_until;
            // Faults begin when the paces have shown, and end early enough for every alert to fall due.
            match rng.u16(..600) {
                _ if !is_running || !(HOUR..9 * HOUR).contains(&now) => {}
                0..8 => site.restart(),
                8..12 => backup = Some((site.backup(), firing.clone())),
                12 => stopped_until = now + pick(rng, &[2 * MINUTE, 4 * HOUR]),
                13..15 if let Some((state, then)) = backup.clone() => {
                    restored_cold += houses.iter().filter(|house| house.is_on(now)).count();
                    site.open(state);
                    site.graph.forget_live_values(Timestamp(T0 + now));
                    (restored_at, firing) = (now, then);
                }
                _ => {}
            }
            if now >= stopped_until {
                for house in houses.iter_mut().filter(|house| (house.next..house.dies_at).contains(&now)) {
                    house.upload(&mut site, rng, now);
                }
                site.until(now + 1);
            }
            for event in site.take(&[topics::COMMANDS, topics::HEALTH_ALERTS]) {
                if let Ok(command) = serde_json::from_value::<Command>(event.clone()) {
                    let house = houses.iter_mut().find(|house| house.name == command.node_group_id).unwrap();
                    house.command = Some(command);
                } else {
                    firing.retain(|alert| alert["id"] != event["id"]);
                    firing.extend((event["state"] == "Firing").then_some(event));
                }
            }
            for house in &houses {
                let context = format!("seed {seed}, at {now}, {:?}", house.sort);
                let (heard, value) = house.last.unwrap_or((-1, 25.0));
                let may_be_on = value < 2.0 && heard >= restored_at && now < heard + house.limit();
                assert!(may_be_on || !house.is_on(now), "{context}");
                assert!(house.is_on(now) || value > 2.0 || heard != now, "{context}");
                died_cold += usize::from(now == house.dies_at && house.is_on(now));
            }
        }
        for house in &houses {
            let has =
                |check| firing.iter().any(|alert| alert["nodeId"] == house.name && alert["check"] == check);
            let context = format!("seed {seed}, {:?}, {firing:?}", house.sort);
            let (is_dead, has_wrong_clock) =
                (house.dies_at < end, matches!(house.sort, Sort::SlowClock | Sort::FastClock));
            assert_eq!(has("NeverHeard"), house.sort == Sort::NeverComes, "{context}");
            assert_eq!(has("Clock"), has_wrong_clock && !is_dead, "{context}");
            assert_eq!(has("Silence"), is_dead && house.sort != Sort::NeverComes, "{context}");
        }
    }
    assert!(died_cold > 10 && restored_cold > 20, "{died_cold} {restored_cold}");
}
