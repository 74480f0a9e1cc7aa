//! `onSilence`, `maxOn`, `confirmWithin` and overrides, as a device experiences them.

use fastrand::Rng;
use serde_json::{Value, json};
use swale_crds::Stage;
use swale_events::{Command, Orders, Timestamp};

use crate::harness::{self, Harness, T0, column, measurement};
use crate::restart_fuzz::pick;

const MAX_AGE: i64 = 5_000;
const STEP: i64 = 500;

/// A rule, its Actuator, and a Sink of the commands.
struct Site {
    rule: Harness,
    actuator: Harness,
    sink: Harness,
}

fn stages(rule: &str, more: &str) -> Vec<Stage> {
    let actuator =
        format!("{{from: Threshold/a, device: d, onFiring: a, onResolved: z, maxAge: {MAX_AGE}ms, {more}}}");
    harness::pipeline(&[
        ("Threshold/a", &format!("{{quantity: t, above: 6, {rule}}}")),
        ("Actuator/a", &actuator),
        ("Sink/a", "{inputs: [{from: Actuator/a}], mqtt: {topic: d}}"),
    ])
    .split_off(2)
}

fn manual(command: &str, now: i64, length: i64) -> Value {
    json!({"id": format!("override-{now}"), "source": "override", "nodeGroupId": "h", "device": "d", "command": command,
           "by": "night", "timestamp": T0 + now, "receivedAt": T0 + now, "expiresAt": T0 + now + length})
}

impl Site {
    fn new(stages: &[Stage]) -> Self {
        let [rule, actuator, sink] = [0, 1, 2].map(|nth| Harness::of_all_inputs(&stages[nth]));
        Self { rule, actuator, sink }
    }

    fn read(&mut self, node: &str, value: f64, timestamp: i64, now: i64) {
        let reading = measurement("h", node, value, timestamp, now);
        self.rule.feed(&reading);
        self.rule.take().iter().for_each(|alert| self.actuator.offer(0, alert));
        self.actuator.offer(1, &reading);
    }

    /// The Actuator's commands and alerts up to and with `now`.
    fn until(&mut self, now: i64) -> Vec<Value> {
        self.actuator.advance_watermark(Timestamp(T0 + now + 1));
        self.actuator.take()
    }
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    after: i64,
    max_on: i64,
    min_interval: i64,
    ttl: i64,
    /// Whether silence makes the device active, as for a vent.
    fails_active: bool,
}

impl Limits {
    fn random(rng: &mut Rng) -> Self {
        Self {
            after: pick(rng, &[4_000, 9_000, 30_000]),
            max_on: pick(rng, &[3_000, 12_000, 600_000]),
            min_interval: pick(rng, &[0, 0, 7_000, 60_000]),
            ttl: pick(rng, &[2_000, 20_000, 600_000]),
            fails_active: rng.u8(..4) == 0,
        }
    }

    /// Until when a device may be active.
    fn end(self, active_since: i64, last_live: i64) -> i64 {
        (active_since + self.max_on).min(if self.fails_active { i64::MAX } else { last_live + self.after })
    }

    fn stages(self, rule: &str) -> Vec<Stage> {
        let Self { after, max_on, min_interval, ttl, fails_active } = self;
        let silent = if fails_active { "a" } else { "z" };
        stages(
            rule,
            &format!(
                "onSilence: {{after: {after}ms, command: {silent}}}, maxOn: {max_on}ms, minInterval: {min_interval}ms, ttl: {ttl}ms"
            ),
        )
    }
}

fn is_active(orders: &Orders, now: i64) -> bool {
    orders.present(Timestamp(T0 + now)).is_some_and(|command| command.command == "a")
}

/// One device gets its commands from the gateway, and one through the Sink. Each heeds only a command's expiry, and so
/// the limits must also hold for the last command before Swale dies.
#[test]
fn no_device_is_active_beyond_max_on_or_without_a_value_unless_a_person_holds_it() {
    let (mut starts, mut ended_by_silence, mut ended_by_max_on) = (0, 0, 0);
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let (mut limits, rule) = (Limits::random(rng), pick(rng, &["", "", "notify: Always"]));
        let mut site = Site::new(&limits.stages(rule));
        // Of each sensor: whether it is alive, its value, and how far behind it is.
        let mut sensors = [(true, 0.0, 0); 2];
        let (mut direct, mut through_sink) = (Orders::default(), Orders::default());
        let (mut last_live, mut active_since, mut held) = (None, None, (String::new(), 0));
        for now in (0..300_000).step_by(STEP as usize) {
            let context = format!("seed {seed}, at {now}, {limits:?}");
            let (nth, mut commands) = (rng.usize(..2), Vec::new());
            let (is_alive, value, behind) = &mut sensors[nth];
            match rng.u8(..120) {
                0..4 => *is_alive ^= true,
                4..12 => *value = pick(rng, &[1.0, 9.0, 9.0]),
                12..15 => *behind = pick(rng, &[0, 0, 2_000, 60_000]),
                15..18 => [&mut site.rule, &mut site.actuator, &mut site.sink][rng.usize(..3)].restart(),
                18 => {
                    limits = Limits::random(rng);
                    let stages = limits.stages(rule);
                    site.actuator.edit(&stages[1]);
                    site.sink.edit(&stages[2]);
                }
                19 => commands.push(manual(pick(rng, &["a", "z"]), now, pick(rng, &[0, 5_000, 20_000]))),
                20..60 if *is_alive => {
                    site.read(["a", "b"][nth], *value, now - *behind, now);
                    last_live = last_live.max(Some(now).filter(|_| *behind <= MAX_AGE));
                }
                _ => {}
            }
            let automatic = site.until(now).into_iter().filter(|event| event["command"].is_string());
            for event in automatic.chain(commands) {
                let command: Command = serde_json::from_value(event.clone()).unwrap();
                let (sent, expiry) = (command.timestamp.0 - T0, command.expires_at.0 - T0);
                match (&*command.source, &*command.command) {
                    ("override", word) => held = (word.into(), expiry),
                    (_, "a") => {
                        starts += usize::from(active_since.is_none());
                        let since = *active_since.get_or_insert(sent);
                        assert!(expiry <= limits.end(since, last_live.unwrap()), "{context}: {event}");
                    }
                    _ => {
                        let since = active_since.take();
                        ended_by_max_on += usize::from(since == Some(sent - limits.max_on));
                        ended_by_silence +=
                            usize::from(since.is_some() && last_live == Some(sent - limits.after));
                    }
                }
                direct.take(command);
                site.sink.deliver("command_event", &event);
            }
            site.sink.advance_watermark(Timestamp(T0 + now));
            for event in site.sink.take() {
                through_sink.automatic = serde_json::from_value(event).unwrap();
            }
            assert_eq!(is_active(&through_sink, now), is_active(&direct, now), "{context}");
            assert!(direct.automatic.iter().all(|last| T0 + now < last.expires_at.0), "{context}");
            if now < held.1 {
                assert_eq!(is_active(&direct, now), held.0 == "a", "{context}");
            } else if is_active(&direct, now) {
                assert!(now < limits.end(active_since.unwrap(), last_live.unwrap()), "{context}");
            } else {
                // A device that knows no expiry has been told as well.
                assert_eq!(active_since, None, "{context}");
            }
        }
    }
    assert!(
        starts > 500 && ended_by_silence > 50 && ended_by_max_on > 50,
        "{starts} {ended_by_silence} {ended_by_max_on}"
    );
}

/// Each event as its second, and its command or the check and state of its alert.
fn story(events: &[Value]) -> Vec<String> {
    let line = |event: &Value| {
        let words = ["command", "check", "state"].iter().filter_map(|field| event[field].as_str());
        format!("{} {}", (event["timestamp"].as_i64().unwrap() - T0) / 1_000, Vec::from_iter(words).join(" "))
    };
    events.iter().map(line).collect()
}

fn run(rule: &str, more: &str, readings: &[(i64, f64)], end: i64) -> Vec<String> {
    let (mut site, mut events) = (Site::new(&stages(rule, more)), Vec::new());
    for (second, value) in readings {
        site.read("a", *value, second * 1_000, second * 1_000);
        events.extend(site.until(second * 1_000));
        site.actuator.restart();
    }
    story(&[events, site.until(end * 1_000)].concat())
}

#[test]
fn silence_gives_its_command_and_an_alert_in_spite_of_min_interval_and_values_that_return_end_both() {
    assert_eq!(
        run("", "onSilence: {after: 10s, command: safe}, minInterval: 15s", &[(0, 9.0), (30, 9.0)], 35),
        ["0 a", "10 safe", "10 Silence Firing", "30 a", "30 Silence Resolved"]
    );
}

#[test]
fn after_max_on_a_device_waits_until_its_rule_has_resolved_and_fired_again() {
    let readings = [(0, 9.0), (5, 9.0), (6, 1.0), (7, 9.0), (8, 1.0)];
    assert_eq!(run("", "maxOn: 4s", &readings, 20), ["0 a", "4 z", "7 a", "8 z"]);
}

#[test]
fn max_on_ends_a_silence_that_makes_the_device_active_and_a_later_firing_has_its_own() {
    assert_eq!(
        run("", "maxOn: 3s, onSilence: {after: 4s, command: a}", &[(0, 1.0), (20, 9.0)], 23),
        ["0 z", "4 a", "4 Silence Firing", "7 z", "20 a", "20 Silence Resolved", "23 z"]
    );
}

#[test]
fn a_firing_sensor_that_pauses_gets_no_second_max_on_and_one_that_is_dead_blocks_no_other() {
    let mut site = Site::new(&stages("", "maxOn: 3s, onSilence: {after: 4s, command: z}"));
    let readings =
        [(0, "a", 9.0), (3, "b", 1.0), (6, "b", 1.0), (7, "a", 9.0), (9, "b", 1.0), (12, "b", 9.0)];
    let events = readings.map(|(second, node, value)| {
        site.read(node, value, second * 1_000, second * 1_000);
        site.until(second * 1_000)
    });
    assert_eq!(story(&events.concat()), ["0 a", "3 z", "12 a"]);
}

#[test]
fn each_occurred_alert_is_a_pulse_that_a_further_one_does_not_lengthen() {
    let readings = [(0, 9.0), (2, 9.0), (3, 1.0), (10, 9.0)];
    assert_eq!(run("notify: Always", "maxOn: 4s", &readings, 20), ["0 a", "4 z", "10 a", "14 z"]);
}

#[test]
fn a_device_that_does_not_confirm_its_command_or_a_persons_gives_an_alert_until_it_does() {
    let mut site = Site::new(&stages("", "confirmWithin: 3s"));
    let report =
        |state, now| json!({"nodeGroupId": "h", "device": "d", "state": state, "receivedAt": T0 + now});
    site.read("a", 9.0, 0, 0);
    let mut events = site.until(0);
    for (input, event) in
        [(2, report("A", 2_000)), (3, manual("z", 10_000, 60_000)), (2, report("z", 20_000))]
    {
        site.actuator.offer(input, &event);
        events.extend(site.until(event["receivedAt"].as_i64().unwrap() - T0));
        site.actuator.restart();
    }
    assert_eq!(story(&events), ["0 a", "13 Unconfirmed Firing", "20 Unconfirmed Resolved"]);
    assert_eq!(
        column(&events[1..2], "message"),
        json!(["h: the d was told `z`, and after 3s has reported `A`"])
    );
}

/// In the fixtures the device is active, has not confirmed it, and is held by a person.
#[test]
fn the_state_of_format_1_of_a_guarded_actuator_and_of_its_sink_opens() {
    let stages = stages("", "onSilence: {after: 20s, command: safe}, maxOn: 9s, confirmWithin: 1s");
    let mut site = Site::new(&stages);
    site.read("a", 9.0, 0, 0);
    let commands = [site.until(2_000).remove(0), manual("z", 2_000, 4_000)];
    commands.iter().for_each(|command| site.sink.deliver("command_event", command));
    for (name, stage, harness) in
        [("guarded", &stages[1], &mut site.actuator), ("overridden", &stages[2], &mut site.sink)]
    {
        harness.save();
        let (stored, state) = crate::state::stored(name, stage, &harness.store);
        *harness = Harness::restored(&stored, stored.inputs.len(), state);
    }
    site.actuator
        .offer(2, &json!({"nodeGroupId": "h", "device": "d", "state": "a", "receivedAt": T0 + 3_000}));
    assert_eq!(
        story(&site.until(25_000)),
        ["3 Unconfirmed Resolved", "9 z", "10 Unconfirmed Firing", "20 safe", "20 Silence Firing"]
    );
    site.sink.advance_watermark(Timestamp(T0 + 7_000));
    assert_eq!(story(&site.sink.take()), ["6 a"]);
}
