//! A Forecast's results, its state, and what it does when things go wrong.

use serde_json::{Value, json};
use swale_events::{Reason, Timestamp, topics};
use swale_stages::ClockGuard;

use crate::forecast_accuracy::{DAY, feed, forecaster, score, weather};
use crate::harness::{self, Harness, T0, column, measurement};
use crate::state::stored;
use crate::whole_site::{HOUR, MINUTE, SECOND, WholeSite};

const LEARNED: i64 = 6 * DAY;

/// It has had hourly readings until [`LEARNED`].
fn learned() -> Harness {
    let mut harness = forecaster("ahead: 2h");
    feed(&mut harness, &weather(6, HOUR));
    harness.output.clear();
    harness
}

fn go_on(harness: &mut Harness, days: i64) -> Vec<Value> {
    feed(harness, weather(6 + days, HOUR).range(LEARNED..));
    harness.results()
}

#[test]
fn a_result_has_its_readings_timestamp_the_time_that_it_is_for_and_bounds() {
    let result = go_on(&mut learned(), 1).remove(0);
    let fields = ["name", "unit", "nodeGroupId", "nodeId", "source", "timestamp", "forecastFor", "revision"];
    assert_eq!(
        json!(fields.map(|field| &result[field])),
        json!(["t", "celsius", "h", "a", "Forecast/a", T0 + LEARNED, T0 + LEARNED + 2 * HOUR, 0])
    );
    let Value::Object(bounds) = &result["bounds"] else { panic!("{result}") };
    assert!([&bounds["lower"], &result["value"], &bounds["upper"]].map(Value::as_f64).is_sorted());
    assert_eq!(bounds["confidence"], 0.8);
}

#[test]
fn while_it_learns_it_says_so_once_a_day_and_why_if_it_never_will() {
    let mut harness = forecaster("ahead: 2h");
    (0..60).for_each(|hour| harness.feed(&measurement("h", "a", 4.0, hour * HOUR, hour * HOUR)));
    let notices = harness.everything();
    assert_eq!(column(&notices, "reason"), json!(["Learning", "Learning", "Learning"]));
    let messages = column(&notices, "message").to_string();
    assert!(messages.contains("takes some days") && messages.contains("never changes"), "{messages}");
}

#[test]
fn late_readings_corrections_and_bad_values_change_nothing() {
    let mut harness = learned();
    let now = LEARNED - MINUTE;
    harness.feed(&measurement("h", "a", 12.0, LEARNED - 90 * MINUTE, now));
    for more in [json!({"revision": 1}), json!({"revision": 1, "quality": "Bad"}), json!({"quality": "Bad"})]
    {
        let mut reading = measurement("h", "a", 12.0, now, now);
        reading.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        harness.feed(&reading);
    }
    assert_eq!(go_on(&mut harness, 2), go_on(&mut learned(), 2));
    assert_eq!(harness.rejected(), [(Reason::Late, 1)]);
}

#[test]
fn a_backlog_that_comes_in_order_teaches_as_live_readings_do() {
    let mut harness = forecaster("ahead: 2h");
    for (time, value) in weather(7, HOUR) {
        harness.feed(&measurement("h", "a", value, time, 7 * DAY));
    }
    let results = harness.results();
    assert_eq!(column(&results[results.len() - 24..], "value"), column(&go_on(&mut learned(), 1), "value"));
}

#[test]
fn restarts_change_no_result_and_a_key_takes_under_three_kib() {
    let series = weather(6, 10 * MINUTE);
    let (mut unbroken, mut broken) = (forecaster("ahead: 2h"), forecaster("ahead: 2h"));
    feed(&mut unbroken, &series);
    for (nth, reading) in series.iter().enumerate() {
        feed(&mut broken, [reading]);
        if nth % 7 == 0 {
            broken.save();
            let mut restored = Harness::restored(&broken.stage, 1, broken.store.clone());
            restored.output.append(&mut broken.output);
            broken = restored;
        }
    }
    assert!(!unbroken.results().is_empty() && broken.everything() == unbroken.everything());
    let bytes: usize = broken.store.values().map(Vec::len).sum();
    assert!(bytes < 3 << 10, "{bytes}");
}

#[test]
fn the_model_is_written_once_a_step_however_many_readings_come() {
    let (mut harness, mut writes) = (learned(), 0);
    harness.save();
    let value = weather(6, HOUR)[&(LEARNED - HOUR)];
    for time in (LEARNED..LEARNED + HOUR).step_by(10 * SECOND as usize) {
        harness.feed(&measurement("h", "a", value, time, time));
        harness.task.save(|_, entry| writes += usize::from(entry.is_some_and(|bytes| bytes.len() > 100)));
    }
    assert_eq!(writes, 2);
}

#[test]
fn a_forecasts_state_of_format_1_opens() {
    let mut unbroken = learned();
    unbroken.save();
    let (stage, state) = stored("forecast", &unbroken.stage, &unbroken.store);
    assert_eq!(go_on(&mut Harness::restored(&stage, 1, state), 1), go_on(&mut unbroken, 1));
}

#[test]
fn an_edit_of_confidence_holds_at_once_and_one_of_ahead_is_learned_first() {
    let edited = |spec: &str| {
        let mut harness = learned();
        harness.edit(&harness::stage("Forecast/a", spec));
        go_on(&mut harness, 20)
    };
    let surer = edited("{quantity: t, ahead: 2h, confidence: 0.99}");
    assert!(surer.len() == 20 * 24 && score(&surer, &weather(26, HOUR)).1 > 0.97);

    let further = edited("{quantity: t, ahead: 4h}");
    let first = further[0]["timestamp"].as_i64().unwrap();
    assert!((LEARNED + 2 * DAY..LEARNED + 4 * DAY).contains(&(first - T0)));
    assert_eq!(further[0]["forecastFor"], first + 4 * HOUR);
}

#[test]
fn another_unit_is_learned_afresh() {
    let (mut harness, mut reading) = (learned(), measurement("h", "a", 50.0, LEARNED, LEARNED));
    reading["unit"] = json!("fahrenheit");
    harness.feed(&reading);
    assert_eq!(column(&harness.everything(), "reason"), json!(["Learning"]));
}

#[test]
fn it_goes_on_after_a_clock_that_was_a_year_ahead_is_set_back() {
    let mut harness = learned();
    harness.feed(&measurement("h", "a", 10.0, 365 * DAY, 365 * DAY));
    let now = Timestamp(T0 + LEARNED - MINUTE);
    assert!(ClockGuard::check_upstream(&mut harness.task, now, [Some(now)], &mut harness.output));
    ClockGuard::check_upstream(&mut harness.task, now + 10 * DAY, [Some(now)], &mut harness.output);
    harness.output.clear();
    let results = go_on(&mut harness, 10);
    let errors = [&results, &go_on(&mut learned(), 10)].map(|all| score(all, &weather(16, HOUR)).0);
    assert!(results.len() == 10 * 24 && errors[0] < 1.05 * errors[1], "{}, {errors:?}", results.len());
}

#[test]
fn a_rule_warns_before_the_cold_and_its_device_fails_safe_when_the_sensor_dies() {
    let mut site = WholeSite::new(&[
        ("Forecast/a", "{quantity: t, ahead: 2h}"),
        ("Threshold/frost", "{from: Forecast/a, below: 2, hysteresis: 1, when: Possibly}"),
        ("Actuator/heater", "{from: Threshold/frost, device: heater, onFiring: heat, onResolved: rest}"),
    ]);
    // The last night is colder than any before, and the sensor dies before the value is below the limit.
    let cycle = |time: i64| 11.0 + 6.0 * (std::f64::consts::TAU * time as f64 / DAY as f64).sin();
    let value = |time: i64| cycle(time) - (time - 5 * DAY).max(0) as f64 / (3 * HOUR) as f64;
    let times = (0..).step_by(10 * MINUTE as usize).take_while(|time| value(*time) > 2.0);
    let last = times.inspect(|time| site.read("h/a", value(*time), *time)).last().unwrap();
    site.until(last + 4 * HOUR);

    let events = site.take(&[topics::ALERTS, topics::HEALTH_ALERTS, topics::COMMANDS]);
    let time = |event: &Value| event["receivedAt"].as_i64().unwrap() - T0;
    let warning = events.iter().find(|event| event["source"] == "Threshold/frost").unwrap();
    assert!((HOUR..3 * HOUR).contains(&(last - time(warning))), "{warning}");
    let message = warning["message"].as_str().unwrap();
    assert!(
        message.starts_with("h/a: t is forecast at ") && message.ends_with("possibly below 2"),
        "{message}"
    );
    let first_after = |from: i64, field: &str, word: &str| {
        events.iter().filter(|event| event[field] == word).map(time).find(|time| *time >= from)
    };
    assert_eq!(first_after(0, "command", "heat"), Some(time(warning)));
    let silence = last..last + 3 * HOUR;
    assert!(silence.contains(&first_after(time(warning) + 1, "command", "rest").unwrap()));
    assert!(silence.contains(&first_after(0, "check", "Silence").unwrap()));
}
