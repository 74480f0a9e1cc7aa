//! Reading a chart, and choosing what it shows.

use std::fs;

use serde_json::Value;
use swale_tests::{Browser, eventually, reading};

use crate::liveness::{MINUTE, START};
use crate::month::figures;
use crate::{Run, WIDTHS, looks};

const HOUR: i64 = 60 * MINUTE;
const LOADED: &str = "document.querySelector('.chart[aria-busy=false]') !== null";

/// From the address, in hours from the start.
fn range(browser: &Browser) -> [f64; 2] {
    ["from", "to"].map(|name| {
        let time = browser
            .evaluate(&format!("Number(new URLSearchParams(location.hash.split('?')[1]).get('{name}'))"));
        (time.as_f64().unwrap() - START as f64) / HOUR as f64
    })
}

#[track_caller]
fn comes_to(browser: &Browser, hours: [f64; 2]) {
    let is_near = |(one, other): (f64, f64)| (one - other).abs() < 0.2;
    eventually(&format!("the hours {hours:?}"), || {
        range(browser).into_iter().zip(hours).all(is_near).then_some(())
    });
    browser.sees(".notes", &format!("{:02}:", range(browser)[0] as i64));
    browser.waits_until(LOADED);
}

/// Waits for the latest, the least and the greatest value of the node `=z`.
#[track_caller]
fn reads(browser: &Browser, wanted: [&str; 3]) {
    browser.sees(".large .readout", "g / =z");
    eventually(&format!("the figures {wanted:?}"), || {
        let shown = figures(browser, "=z");
        ([&shown["value"], &shown["min"][0], &shown["max"][0]] == wanted).then_some(())
    });
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn the_hottest_of_many_sensors_is_drawn_its_peak_is_read_and_any_range_is_chosen() {
    // Twelve sensors, of which the first nine by name have stopped. `=z` has one peak, at noon.
    let mut events = Vec::new();
    for minute in 0..=1_440 {
        let at = |node: &str, value| reading("g", node, value, Some(START + minute * MINUTE));
        events.extend((1..=9).filter(|_| minute < 60).map(|nth| at(&format!("0{nth}"), 20.0)));
        events.extend([at("x", 18.0), at("y", 19.0), at("=z", if minute == 720 { 35.0 } else { 26.5 })]);
    }
    let rule = ("Threshold/hot", "{quantity: t, above: 30, where: {nodes: [y]}}");
    for width in WIDTHS {
        let run = Run::replay("charts", width, &[rule], &events, &[]);
        let browser = &run.browser;
        browser.tap(".chart h3 a");
        reads(browser, ["26.5", "26.5", "35"]);
        browser.sees(".large .readout tr", "all 12");
        browser.sees("text.limit", "limit 30, only for y");
        looks::check(browser, "chart");
        browser.tap("a[href*='range=1h']");
        browser.waits_until("document.querySelectorAll('.readout tbody tr')[0].textContent.startsWith('all') && document.querySelector('.chart[aria-busy=false]') !== null");
        reads(browser, ["26.5", "26.5", "26.5"]);

        browser.tap(".chooser summary");
        browser.tap("button[data-key*='=z']");
        browser.sees(".headline .figure", "26.5 °C");
        assert_eq!(browser.texts("text.limit").len(), 0);
        browser.tap("a[href*='range=all']");
        reads(browser, ["26.5", "26.5", "35"]);
        browser.sees(".headline .figure", "26.5 °C");
        for (key, shown) in [("\u{e011}", "1 Jun 2026, 00:0"), ("\u{e010}", "2 Jun 2026, 00:00")] {
            browser.type_into(".plot", key);
            browser.sees(".readout caption", shown);
        }
        browser.type_into(".plot", "\u{e013}");
        browser.sees(".readout caption", "–12:0");
        assert_eq!(figures(browser, "=z")["max"][2], "2026-06-01T12:00:00+00:00");
        browser.type_into(".plot", "\u{e00c}");

        browser.tap(".ranges summary");
        browser.evaluate("document.querySelectorAll('.ranges input').forEach((field, nth) => field.value = `2026-06-01T${['04', '20'][nth]}:00`)");
        browser.tap(".ranges button");
        comes_to(browser, [4.0, 20.0]);
        browser.stroke(".plot", &[(0.25, 0.75)]);
        comes_to(browser, [8.0, 16.0]);
        if width < 500 {
            browser.stroke(".plot", &[(0.375, 0.25), (0.625, 0.75)]);
        } else {
            browser.type_into(".plot", "+");
        }
        comes_to(browser, [10.0, 14.0]);
        browser.evaluate("location.reload()");
        comes_to(browser, [10.0, 14.0]);
        browser.tap(".plot");
        browser.sees(".readout caption", "1 Jun 2026, 1");
        let held = browser.texts(".readout");
        browser.tap("h1");
        browser.evaluate("new Promise((done) => setTimeout(done, 300))");
        assert_eq!(browser.texts(".readout"), held);

        browser.tap("button[name=csv]");
        let csv = eventually("the file", || fs::read_to_string(run.folder.join("t.csv")).ok());
        let rows = Vec::from_iter(csv.lines().skip(1).map(|row| Vec::from_iter(row.split(','))));
        let peak = rows.iter().find(|row| row[6] == "35").unwrap();
        assert!(peak[0].starts_with("2026-06-01T12:0") && (200..=242).contains(&rows.len()), "{csv}");
        assert_eq!(peak[1..4], [r#""g""#, r#""'=z""#, r#""celsius""#]);
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_long_replay_is_shown_from_its_first_result_to_its_last_and_a_day_under_its_own_date() {
    let hours = 0..=400 * 24 + 5;
    let at = |hour: i64| reading("g", "a", 101_325.0 + (hour / 24) as f64 / 1e4, Some(START + hour * HOUR));
    let events: Vec<Value> = hours.map(at).collect();
    let resources = [
        ("WindowedAverage/daily", "{quantity: t, window: {size: 24h}}"),
        ("WindowedAverage/fine", "{quantity: t, window: {size: 1h, hop: 15m}}"),
    ];
    for width in WIDTHS {
        let run = Run::replay("long", width, &resources, &events, &["--history-mib=1"]);
        let browser = &run.browser;
        browser.sees("[data-key$=daily] .headline", "6 Jul 2027");
        let drawn = browser.evaluate("document.querySelector('[data-key$=fine] .line').getBBox().width");
        assert!(drawn.as_f64() > Some(97.0), "{drawn}");
        browser.sees("[data-key$=fine] .tick", "2027");

        run.open(&format!("chart?source=WindowedAverage/daily&from={START}&to={}", START + 72 * HOUR));
        browser.sees(".large .tick", "Jun");
        browser.type_into(".plot", "\u{e011}");
        browser.waits_until("document.querySelector('.readout caption').textContent === '1 Jun 2026'");
        for length in [MINUTE / 4, 3 * MINUTE, 30 * HOUR, 240 * HOUR, 9_000 * HOUR] {
            run.open(&format!("chart?quantity=t&from={}&to={}", START - 1, START + length));
            browser.evaluate("location.reload()");
            browser.sees(".large .tick", "");
            for labels in [".tick", ".level"].map(|axis| browser.texts(axis)) {
                let distinct = std::collections::BTreeSet::from_iter(&labels);
                assert!(labels.len() >= 2 && distinct.len() == labels.len(), "{labels:?}");
            }
        }
    }
}

/// Has the console's answers say that a line's first hour is from before an edit, and that every alert is past.
const AS_AFTER_AN_EDIT: &str = "(() => {
  const ask = window.fetch;
  window.fetch = async (...request) => {
    const answer = await (await ask(...request)).json();
    for (const line of answer.series ?? []) line.former = line.points.splice(0, 60);
    for (const alert of answer.past ?? []) alert.past = true;
    return Response.json(answer);
  };
})()";

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn former_results_are_dotted_and_a_past_alert_is_marked() {
    let at = |minute: i64| {
        reading("g", "a", 27.0 + (minute as f64 / 20.0).sin() * 2.0, Some(START + minute * MINUTE))
    };
    let resources = [("WindowedAverage/a", "{quantity: t, window: {size: 1m}}"), crate::HOT];
    let run = Run::replay("former", WIDTHS[0], &resources, &Vec::from_iter((0..180).map(at)), &[]);
    let browser = &run.browser;
    browser.evaluate(AS_AFTER_AN_EDIT);
    browser.evaluate("location.hash = 'chart?source=WindowedAverage/a&range=all'");
    browser.sees(".large .notes", "dotted: results from before an edit");
    browser.waits_until("document.querySelector('.large .former').getTotalLength() > 0");
    browser.type_into(".plot", "\u{e011}");
    browser.sees(".readout tr", "before an edit");
    looks::check(browser, "former");
    browser.evaluate("location.hash = 'alerts?history=1'");
    browser.sees(".alert .past", "over before late readings showed it");
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_forecast_is_drawn_ahead_of_the_present_and_a_controller_with_its_value_and_set_point() {
    let value =
        |minute: i64| 17.0 + 3.0 * (minute as f64 / 229.18).sin() + (minute as f64 / 37.0).sin() / 4.0;
    let at = |minute: i64| reading("g", "a", value(minute), Some(START + minute * MINUTE));
    let events: Vec<Value> = (0..=5 * 1_440).step_by(10).map(at).collect();
    let resources = [
        ("Forecast/soon", "{quantity: t, ahead: 2h}"),
        ("Threshold/cold", "{from: Forecast/soon, below: 14, when: Possibly}"),
        ("Controller/heat", "{quantity: t, groupBy: Group, setPoint: {value: 18}, band: 8}"),
    ];
    let run = Run::replay("forecast", WIDTHS[0], &resources, &events, &[]);
    let browser = &run.browser;
    let end_of = |path: &str| {
        let script = format!("(({{ x, width }}) => x + width)(document.querySelector('{path}').getBBox())");
        browser.evaluate(&script).as_f64().unwrap()
    };
    for width in WIDTHS {
        browser.resize(width);
        run.open("chart?source=Forecast/soon&range=6h");
        browser.sees(".headline small", "for 02:00");
        looks::check(browser, &format!("forecast-{width}"));
        // Six hours are past, and two to come.
        let ends = [".measured", ".line", ".band"].map(end_of);
        assert!((ends[0] - 75.0).abs() < 2.0 && ends[1] > 97.0 && ends[2] > 97.0, "{ends:?}");
        browser.type_into(".plot", "\u{e010}");
        browser.sees(".readout caption", "6 Jun 2026, 02:00");
        browser.sees(".readout tbody", "bounds");

        run.open("chart?source=Controller/heat&range=1d");
        browser.sees(".readout thead", "ValueSet pointOutput, %");
        looks::check(browser, &format!("controller-{width}"));
        let ends = [".set-point", ".frame:first-of-type .line", ".frame:last-child .line"].map(end_of);
        assert!(ends.iter().all(|end| *end > 97.0), "{ends:?}");
        browser.type_into(".plot", "\u{e010}");
        browser.sees(".readout caption", "6 Jun 2026, 00:00");
        let cells = browser.texts(".readout tbody td");
        let last = value(5 * 1_440);
        for (cell, wanted) in cells.iter().zip([last, 18.0, (18.0 - last) / 8.0 * 100.0]) {
            assert!((cell.parse::<f64>().unwrap() - wanted).abs() < 0.1, "{cells:?}");
        }
    }
}
