//! A server's clock that leaps ahead, is set back, or starts in the past.

use serde_json::{Value, json};
use swale_events::{Reason, Timestamp};
use swale_stages::ClockGuard;

use crate::harness::{self, Harness, T0, column, measurement};

const HOUR: i64 = 3_600_000;
const YEAR: i64 = 8_760 * HOUR;

/// Gives a stage after Ingestion a reading, when every clock shows `time`.
fn feed(harness: &mut Harness, value: f64, time: i64) {
    let now = Timestamp(T0 + time);
    ClockGuard::check_upstream(&mut harness.task, now, [Some(now)], &mut harness.output);
    harness.feed(&measurement("g", "n", value, time, time));
}

/// A wave with a spike and a gap, a reading a second, for two minutes.
fn feed_series(harness: &mut Harness, start: i64) {
    for second in (0..120).filter(|second| !(100..110).contains(second)) {
        feed(harness, if second == 90 { 99.0 } else { (second % 8) as f64 }, start + second * 1_000);
    }
}

#[test]
fn after_a_leap_and_its_correction_every_kind_gives_what_a_new_task_would() {
    for (id, spec) in [
        ("WindowedAverage/a", "{quantity: t, window: {size: 10s, hop: 5s, lateness: 20s}}"),
        ("WindowedStatistic/a", "{quantity: t, statistic: Sum, window: {size: 10s}}"),
        ("WindowedStatistic/a", "{quantity: t, statistic: Sum, window: {size: 10s, sliding: true}}"),
        ("WindowedStatistic/a", "{quantity: t, statistic: Sum, window: {gap: 3s, grace: 1s}}"),
        ("Formula/a", "{name: twice, inputs: {t: {quantity: t}}, expression: 2 * t}"),
        ("Threshold/a", "{quantity: t, below: 3, for: 1s}"),
        ("Pattern/a", "{quantity: t, silentFor: 5s}"),
        (
            "Pattern/a",
            "{within: 3s, steps: [{name: a, quantity: t, condition: value == 1}, {name: b, quantity: t, condition: value == 2}]}",
        ),
        ("AnomalyDetector/a", "{quantity: t, interval: 1s, period: 8s, history: 80s, every: 8s}"),
        ("AnomalyDetector/a", "{quantity: t}"),
        ("SensorCheck/a", "{quantity: t, tolerance: 9}"),
    ] {
        let stage = harness::stage(id, spec);
        let (mut corrected, mut new) = (Harness::new(&stage), Harness::new(&stage));
        feed_series(&mut corrected, 0);
        feed_series(&mut corrected, YEAR);
        let now = Timestamp(T0 + HOUR - 1);
        corrected.output.clear();
        assert!(ClockGuard::check_upstream(&mut corrected.task, now, [Some(now)], &mut corrected.output));
        corrected.restart();
        let [corrected, new] = [&mut corrected, &mut new].map(|harness| {
            feed_series(harness, HOUR);
            let gist = |event: &Value| {
                ["state", "value", "timestamp", "receivedAt"].map(|field| event[field].clone())
            };
            harness.results().iter().map(gist).collect::<Vec<_>>()
        });
        assert!(!new.is_empty(), "{spec}");
        assert_eq!(corrected, new, "{spec}");
    }
}

#[test]
fn a_days_sum_outlasts_a_leap_of_two_hours() {
    let mut harness = Harness::new(&harness::stage(
        "WindowedStatistic/a",
        "{quantity: t, statistic: Sum, window: {size: 24h}}",
    ));
    for (value, time) in [(1.0, 0), (2.0, 2 * HOUR), (4.0, 60_000)] {
        feed(&mut harness, value, time);
    }
    feed(&mut harness, 0.0, 17 * HOUR);
    assert_eq!(column(&harness.results(), "value"), json!([7.0]));
    assert_eq!(harness.rejected(), [(Reason::ClockSetBack, 1)]);
}

#[test]
fn a_stage_that_reads_wrongly_dated_records_after_the_correction_keeps_them_as_dead_letters() {
    let mut harness = Harness::new(&harness::stage("Threshold/a", "{quantity: t, above: 6}"));
    feed(&mut harness, 1.0, 0);
    harness.feed(&measurement("g", "n", 8.0, YEAR, YEAR));
    feed(&mut harness, 9.0, 1_000);
    assert_eq!(column(&harness.results(), "value"), json!([9.0]));
    assert_eq!(column(&harness.dead_letters(), "reason"), json!(["FutureTimestamp"]));
}

#[test]
fn a_stage_whose_own_clock_is_in_the_past_or_whose_upstream_reads_history_keeps_its_time() {
    let mut harness = Harness::new(&harness::stage("Threshold/a", "{quantity: t, above: 6}"));
    feed(&mut harness, 1.0, 0);
    for (own, upstream) in [(T0 - YEAR, Some(T0)), (T0, Some(T0 - YEAR)), (T0 - YEAR, None)] {
        ClockGuard::check_upstream(
            &mut harness.task,
            Timestamp(own),
            [upstream.map(Timestamp)],
            &mut harness.output,
        );
        assert_eq!(harness.task.receive_time(), Timestamp(T0));
    }
}

#[test]
fn ingestion_goes_back_only_to_a_time_that_it_leapt_over_or_when_it_sees_the_clock_set_back() {
    // Each run of the process sees its clock show these hours.
    for (runs, last) in [
        (&[&[0, 100, 1][..]][..], 1),
        (&[&[0], &[100], &[1]], 1),
        (&[&[0], &[100], &[102], &[1]], 1),
        (&[&[0, 100, -5]], -5),
        (&[&[0], &[100], &[-5]], 100),
        (&[&[0, 100, -T0 / HOUR]], 100),
    ] {
        let (mut harness, mut leaps) = (Harness::new(&harness::pipeline(&[])[0]), Vec::new());
        for hours in runs {
            let mut guard = ClockGuard::default();
            guard.restore(leaps, harness.task.receive_time().max(Timestamp(T0)));
            for now in hours.iter().map(|hour| Timestamp(T0 + hour * HOUR)) {
                guard.check_wall_clock(&mut harness.task, now, &mut harness.output);
                harness.advance_watermark(now);
            }
            leaps = guard.leaps().to_vec();
            harness.restart();
        }
        assert_eq!(harness.task.receive_time(), Timestamp(T0 + last * HOUR), "{runs:?}");
    }
}

/// Runs an Actuator whose rule fires at `AHEAD` and has a value each second for `hot_for`. After 20 s the clock is set back by
/// `AHEAD`, and the stages before it stand still. Gives the last command, and how long after the first it is dated, in real time.
fn after_a_step_back(limits: &str, hot_for: i64) -> (Value, i64) {
    const AHEAD: i64 = 240_000;
    let spec =
        format!("{{from: Threshold/a, device: d, onFiring: 'on', onResolved: 'off', ttl: 1h, {limits}}}");
    let stages = harness::pipeline(&[("Threshold/a", "{quantity: t, above: 6}"), ("Actuator/a", &spec)]);
    let [mut rule, mut actuator] = [2, 3].map(|nth| Harness::of_all_inputs(&stages[nth]));
    let mut events = Vec::new();
    for real in (0..AHEAD).step_by(1_000) {
        let now = Timestamp(T0 + real + if real <= 20_000 { AHEAD } else { 0 });
        let upstream = Timestamp(T0 + AHEAD + real.min(20_000) + 1);
        ClockGuard::check_actuator(&mut actuator.task, now, [Some(upstream)], &mut actuator.output);
        if real <= hot_for {
            let reading = measurement("g", "n", 9.0, AHEAD + real, AHEAD + real);
            rule.feed(&reading);
            rule.take().iter().for_each(|alert| actuator.offer(0, alert));
            actuator.offer(1, &reading);
        }
        actuator.advance_watermark(upstream);
        events.extend(actuator.take());
        actuator.restart();
    }
    let last = events.iter().rfind(|event| event["command"].is_string()).unwrap();
    (last["command"].clone(), last["timestamp"].as_i64().unwrap() - T0)
}

#[test]
fn a_clock_that_is_set_back_by_minutes_keeps_no_device_on_beyond_its_limits() {
    for (limits, hot_for, limit) in
        [("onSilence: {after: 1m, command: 'off'}", 0, 60_000), ("maxOn: 90s", 20_000, 90_000)]
    {
        let (command, sent_after) = after_a_step_back(limits, hot_for);
        assert_eq!(command, "off", "{limits}");
        assert!((limit..=limit + 1_000).contains(&sent_after), "{limits}: {sent_after}");
    }
}

#[test]
fn an_actuator_dates_no_command_ahead_of_its_clock_unless_that_is_far_in_the_past() {
    let spec = "{from: Threshold/a, device: d, onFiring: 'on', onResolved: 'off'}";
    let stages = harness::pipeline(&[("Threshold/a", "{quantity: t, above: 6}"), ("Actuator/a", spec)]);
    for (behind, commands) in [(0, 1), (60_000, 0), (HOUR, 1)] {
        let (mut actuator, upstream) = (Harness::of_all_inputs(&stages[3]), Timestamp(T0 + HOUR + 1));
        ClockGuard::check_actuator(
            &mut actuator.task,
            upstream - behind,
            [Some(upstream)],
            &mut actuator.output,
        );
        actuator.offer(1, &measurement("g", "n", 1.0, HOUR, HOUR));
        actuator.advance_watermark(upstream);
        assert_eq!(actuator.results().len(), commands, "{behind}");
    }
}
