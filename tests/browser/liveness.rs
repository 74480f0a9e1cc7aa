//! What is shown as the present must be the present.

use serde_json::{Value, json};
use swale_tests::reading;

use crate::{HOSTILE, HOT, Run, WIDTHS, go_to, sign_in};

const STATUS: &str = "header [role=status]";
/// 1 June 2026, 00:00 UTC.
pub(crate) const START: i64 = 1_780_272_000_000;
pub(crate) const MINUTE: i64 = 60_000;

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn updates_go_on_after_back_and_only_fresh_answers_count_as_live() {
    for width in WIDTHS {
        let run = Run::live("live", width, &[HOT], &["--read-tokens=read"]);
        let Run { browser, gateway, swale, .. } = &run;
        sign_in(browser, "wrong");
        browser.sees("[role=alert]", "not accepted");
        sign_in(browser, "read");
        browser.sees("main", "Nothing in this time");
        gateway.post(&[reading("house", HOSTILE, 31.5, None)]);
        gateway.post(&[json!({"nodeId": "a", "measurements": [{"name": HOSTILE, "value": 1}]})]);
        for view in ["overview", "alerts", "rejected", "sensors"] {
            go_to(browser, view);
            browser.sees("main", HOSTILE);
            assert_eq!(browser.texts("main img").len(), 0, "{view}");
        }

        browser.tap("a.name");
        browser.tap(".plot");
        browser.waits_until("document.activeElement.matches('.plot')");
        browser.evaluate("history.back()");
        browser.sees("h1", "1 sensor");
        gateway.post(&[reading("house", HOSTILE, 20.5, None)]);
        browser.sees(".values", "20.5");
        browser.sees(STATUS, "Live");

        swale.signal("STOP");
        // Before any request has timed out, which would show as Disconnected.
        browser.sees(STATUS, "No answer");
        browser.sees("footer", "What you see is from");
        swale.signal("CONT");
        browser.sees(STATUS, "Live");
        swale.signal("KILL");
        browser.sees(STATUS, "Disconnected");
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_value_that_has_stopped_says_since_when_and_a_logger_is_not_silent_between_uploads() {
    let event = |node: &str, minute: i64, received: i64, t: Option<f64>| {
        let readings = t
            .map(|t| json!({"name": "t", "value": t}))
            .into_iter()
            .chain([json!({"name": "h", "value": 50})]);
        let [timestamp, received_at] = [minute, received].map(|minute| START + minute * MINUTE);
        json!({"nodeGroupId": "g", "nodeId": node, "timestamp": timestamp, "receivedAt": received_at, "measurements": Value::from_iter(readings)})
    };
    let mut events = Vec::new();
    for minute in 1..=170 {
        let now = |node, t| event(node, minute, minute, t);
        events.extend([
            now("bed-10", Some(20.0)),
            now("bed-2", Some(21.0)),
            now("probe", Some(22.0).filter(|_| minute <= 100)),
        ]);
        events.push(now("unplugged", Some(if minute < 170 { 23.0 } else { -127.0 })));
        events.extend((minute <= 30).then(|| now("dead", Some(24.0))));
        events.extend(
            (minute - 59..=minute)
                .filter(|_| minute % 60 == 0)
                .map(|taken| event("logger", taken, minute, Some(25.0))),
        );
    }
    let ingestion = ("Ingestion/site", "quantities: [{name: t, missingValues: [-127]}, {name: h}]");
    for width in WIDTHS {
        let run = Run::replay("stopped", width, &[ingestion], &events, &[]);
        let browser = &run.browser;
        browser.sees(".tile", "3of 6 sensors");
        browser.sees("[data-key=t] .readout tr", "g / dead nothing since 00:30");
        go_to(browser, "sensors");
        assert_eq!(browser.texts(".name bdi"), ["dead", "probe", "unplugged", "bed-2", "bed-10", "logger"]);
        assert_eq!(browser.texts(".rows .pill"), ["Silent", "Faulty", "Faulty", "Heard", "Heard", "Heard"]);
        browser.sees("[data-key='g / probe']", "t, nothing since 01:40");
        browser.sees("[data-key='g / unplugged']", "t, missing values since 02:49");
        assert_eq!(browser.texts(".doubtful"), ["24", "50", "22", "23"]);
        crate::looks::check(&run.browser, "sensors");
        browser.tap("a.name");
        browser.sees(".headline", "24nothing since 00:30");
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_distrusted_sensor_comes_first_with_the_reason_until_it_agrees_again() {
    let check = ("SensorCheck/a", "{quantity: t, tolerance: 1.5}");
    let run = Run::live("distrust", WIDTHS[1], &[check], &[]);
    let Run { browser, gateway, .. } = &run;
    let start = swale_events::Timestamp::now().0 - 5 * MINUTE;
    let round = |minute: i64, sunlit: f64| {
        let at = |node, value: f64| {
            reading("house", node, value + minute as f64 / 100.0, Some(start + minute * MINUTE))
        };
        gateway.post(&[at("a", 20.0), at("b", 20.2), at("c", 20.4), at(HOSTILE, sunlit)]);
    };
    [20.0, 26.0, 26.0, 26.0].into_iter().zip(0..).for_each(|(sunlit, minute)| round(minute, sunlit));
    go_to(browser, "sensors");
    browser.sees("h1", "4 sensors, 1 faulty");
    browser.sees(".rows > li:first-child", "Distrusted");
    browser.sees(".rows > li:first-child", "unlike its neighbours since");
    crate::looks::check(browser, "distrusted");
    browser.tap("a.name");
    browser.sees("main", "t is 26.03 celsius, while its neighbours read about 20.33");
    assert_eq!(browser.texts("main img").len(), 0);
    round(4, 20.0);
    go_to(browser, "sensors");
    browser.waits_until("document.querySelector('h1').textContent === '4 sensors'");
}
