//! A chart shows only what is in the data.

use serde_json::{Value, json};
use swale_tests::{Browser, reading};

use crate::liveness::{MINUTE, START};
use crate::month::{self, DAILY, LOW, PEAK, at, download, figures, local, open_chart, pieces};
use crate::{Run, WIDTHS, looks};

const ATHENS: &str = "Europe/Athens";
const UP: &str = "\u{e013}";
const HOME: &str = "\u{e011}";

fn month(name: &str, width: u32) -> Run {
    let events = Vec::from_iter(month::readings().iter().map(month::Sample::event));
    Run::replay(name, width, &month::RESOURCES, &events, &[])
}

fn tap_at(browser: &Browser, share: f64) {
    browser.stroke(".plot", &[(share, share)]);
}

fn column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_day_on_which_a_sensor_was_off_has_no_value_and_breaks_its_line() {
    let run = month("gap", WIDTHS[0]);
    let browser = &run.browser;
    let [from, to] = ["2025-03-15T00:00", "2025-04-14T00:00"].map(|time| local(browser, "UTC", time));
    for (subject, node) in
        [(format!("source={DAILY}"), ""), (format!("source={DAILY}"), "b"), ("quantity=t".into(), "b")]
    {
        open_chart(browser, "UTC", &format!("{subject}&node={node}&from={from}&to={to}"));
        assert_eq!(pieces(browser, usize::from(node.is_empty())), 2, "{subject}");
        for (day, date) in [(7.2, "22 Mar 2025"), (8.8, "23 Mar 2025")] {
            browser.type_into(".plot", "\u{e00c}");
            tap_at(browser, day / 30.0);
            browser.sees(".readout caption", date);
            assert_eq!(figures(browser, "b"), json!({"value": "no value", "min": null, "max": null}));
        }
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_high_and_a_low_have_their_own_times_on_a_month_and_a_year_and_each_day_has_its_own_row() {
    let run = month("extremes", WIDTHS[0]);
    let browser = &run.browser;
    for range in ["30d", "1y"] {
        open_chart(browser, ATHENS, &format!("quantity=t&node=a&range={range}"));
        let shown = figures(browser, "a");
        assert_eq!(json!([shown["max"][0], shown["max"][2]]), json!(["41.125", PEAK.0]));
        assert_eq!(json!([shown["min"][0], shown["min"][2]]), json!(["-3.5", LOW.0]));
        let text = shown["max"][1].as_str().unwrap();
        assert!(text.starts_with("30 Mar") && text.ends_with("23:47"), "{text}");
        let rows = download(browser, &run.folder, "t");
        assert_eq!(rows.iter().find(|row| row["max"] == "41.125").unwrap()["maxAt"], PEAK.0);

        browser.type_into(".plot", UP);
        browser.sees(".readout caption", "Mar");
        assert_eq!(figures(browser, "a")["max"], shown["max"]);
        browser.sees(".readout thead", "°C");
    }
    open_chart(browser, ATHENS, &format!("source={DAILY}&node=a&range=1y"));
    let rows = download(browser, &run.folder, "high");
    assert_eq!(column(&rows, "count"), ["1"; 32]);
    assert!(column(&rows, "date").is_sorted_by(|one, next| one < next));
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_daily_chart_from_the_18th_to_the_end_starts_with_the_18th() {
    let run = month("dates", WIDTHS[0]);
    let browser = &run.browser;
    for (zone, to) in
        [(ATHENS, "04-15T00:07"), ("Pacific/Honolulu", "04-30T00:00"), ("Pacific/Kiritimati", "04-16T00:00")]
    {
        open_chart(browser, zone, &format!("source={DAILY}&node=a&range=7d"));
        browser.tap(".ranges summary");
        let times = json!(["2025-03-18T00:00", format!("2025-{to}")]);
        browser.evaluate(&format!(
            "document.querySelectorAll('.ranges input').forEach((field, nth) => field.value = {times}[nth])"
        ));
        browser.tap(".ranges button");
        browser.waits_until("!document.querySelector('.ranges [aria-current]') && !document.querySelector('button[name=csv]').disabled");
        let dates = column(&download(browser, &run.folder, "high"), "date");
        assert_eq!([&dates[0], dates.last().unwrap()], ["2025-03-18", "2025-04-15"], "{zone}");
        browser.type_into(".plot", HOME);
        browser.sees(".readout caption", "18 Mar 2025");
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_daily_result_has_its_windows_date_in_every_browser_and_a_figure_on_a_short_range() {
    let run = month("zones", WIDTHS[0]);
    let browser = &run.browser;
    for zone in ["Pacific/Pago_Pago", "Pacific/Honolulu", "Pacific/Kiritimati"] {
        open_chart(browser, zone, &format!("source={DAILY}&node=a&range=all"));
        assert_eq!(figures(browser, "a")["max"], json!(["41.125", "30 Mar", "2025-03-30"]), "{zone}");
        browser.type_into(".plot", UP);
        browser.sees(".readout caption", "30 Mar 2025");
        browser.type_into(".plot", HOME);
        browser.sees(".readout caption", "15 Mar 2025");
    }
    looks::check(browser, "daily");
    open_chart(browser, "Pacific/Honolulu", &format!("source={DAILY}&node=a&range=15m"));
    let last = month::readings().into_iter().rfind(|sample| sample.node == "a").unwrap();
    assert_eq!(browser.texts(".headline > *"), [format!("{} °C", last.value), "15 Apr 2025".into()]);
    assert_eq!(pieces(browser, 0), 1);
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn weeks_months_and_days_that_start_late_have_the_dates_of_wide_output() {
    let cases = [
        ("weeks: 1", ["2025-03-24", "2025-03-30"]),
        ("months: 1", ["2025-03-01", "2025-03-31"]),
        ("days: 1, startsAt: '23:50'", ["2025-03-29", "2025-03-29"]),
    ];
    let ids = ["WindowedStatistic/week", "WindowedStatistic/month", "WindowedStatistic/late"];
    let specs = cases.map(|(length, _)| {
        format!("{{quantity: t, statistic: Max, window: {{{length}, timeZone: {ATHENS}}}}}")
    });
    let resources = Vec::from_iter(ids.into_iter().zip(specs.iter().map(String::as_str)));
    let events =
        Vec::from_iter(month::readings().iter().filter(|one| one.node == "a").map(month::Sample::event));
    let run = Run::replay("periods", WIDTHS[0], &resources, &events, &[]);
    let (browser, zone) = (&run.browser, "Pacific/Honolulu");
    for (id, (_, dates)) in ids.into_iter().zip(cases) {
        let [from, to] = ["00:00", "23:59"].map(|time| local(browser, zone, &format!("{}T{time}", dates[1])));
        open_chart(browser, zone, &format!("source={id}&from={from}&to={to}"));
        let rows = download(browser, &run.folder, id.split_once('/').unwrap().1);
        let shown =
            Value::from_iter(rows.iter().map(|row| json!([row["date"], row["lastDate"], row["max"]])));
        assert_eq!(shown, json!([[dates[0], dates[1], "41.125"]]), "{id}");
    }
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_counter_keeps_every_digit() {
    let counters = [("a", 123_493_434.0), ("b", 9_876_543_210_123.5)];
    let at_minute =
        |minute| counters.map(|(node, value)| reading("g", node, value, Some(START + minute * MINUTE)));
    let run = Run::replay("counter", WIDTHS[0], &[], &Vec::from_iter((0..3_000).flat_map(at_minute)), &[]);
    let browser = &run.browser;
    open_chart(browser, "UTC", "quantity=t&range=all");
    for (node, text) in [("a", "123,493,434"), ("b", "9,876,543,210,123.5")] {
        let shown = figures(browser, node);
        assert_eq!([&shown["value"], &shown["min"][0], &shown["max"][0]], [text; 3]);
    }
    for row in download(browser, &run.folder, "t") {
        let wanted = if row["node"] == "a" { "123493434" } else { "9876543210123.5" };
        assert_eq!([&row["mean"], &row["min"], &row["max"]], [wanted; 3]);
    }
    browser.resize(WIDTHS[1]);
    looks::check(browser, "counter");
}

/// Holds back the answers about series, until the page calls `release`.
const HOLD_SERIES: &str = "(() => {
  const [ask, held] = [window.fetch, new Promise((done) => { window.release = done; })];
  window.fetch = async (...request) => (String(request[0]).includes('series') && await held, ask(...request));
})()";

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn on_a_phone_a_tap_near_a_peak_reads_it_on_the_screen_and_a_download_waits_for_its_range() {
    let run = month("phone", WIDTHS[1]);
    let browser = &run.browser;
    let (from, to) = (at("2025-03-15"), at("2025-04-14"));
    open_chart(browser, ATHENS, &format!("quantity=t&from={from}&to={to}"));
    // So low a screen has no room for the figures under a plot in its middle.
    let screen =
        json!({"width": 360, "screenWidth": 360, "height": 420, "deviceScaleFactor": 1, "mobile": true});
    browser.devtools("Emulation.setDeviceMetricsOverride", screen);
    let share = (at(PEAK.0) - from) as f64 / (to - from) as f64;
    for miss in [-0.05, -0.02, 0.01, 0.05] {
        browser.type_into(".plot", "\u{e00c}");
        browser.sees(".readout caption", "In this range");
        tap_at(browser, share + miss);
        browser.sees(".readout caption", "Mar 2025");
        assert_eq!(figures(browser, "a")["max"][2], PEAK.0, "{miss}");
        browser
            .waits_until("document.querySelector('.readout').getBoundingClientRect().bottom <= innerHeight");
    }
    browser.resize(WIDTHS[1]);
    looks::check(browser, "peak");

    browser.evaluate(HOLD_SERIES);
    browser.evaluate("location.hash = 'chart?quantity=t&range=1h'");
    browser.waits_until("document.querySelector('button[name=csv]').disabled");
    browser.evaluate("release()");
    browser.waits_until("!document.querySelector('button[name=csv]').disabled");
    assert_eq!(download(browser, &run.folder, "t").len(), 8);
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn the_page_of_a_silent_or_faulty_sensor_says_what_it_last_sent() {
    let mut events = Vec::new();
    for minute in (0..3_000).step_by(10) {
        let at = |node: &str, value| reading("g", node, value, Some(START + minute * MINUTE));
        events.extend([at("well", 20.0), at("broken", 900.0)]);
        events.extend((minute <= 600).then(|| at("dead", 21.5)));
    }
    let ingestion = ("Ingestion/site", "quantities: [{name: t, unit: celsius, range: {max: 60}}]");
    let run = Run::replay("blank", WIDTHS[1], &[ingestion], &events, &[]);
    let browser = &run.browser;
    run.open("sensors?group=g&node=broken&range=6h");
    browser.sees(".chart .empty", "No good value in this time");
    browser.sees(".headline", "900 °C");
    run.open("sensors?group=g&node=dead&range=6h");
    browser.sees(".chart .empty", "The last: 21.5 °C, 1 Jun 10:00");
    looks::check(browser, "silent");
    browser.tap(".chart .empty a");
    browser.waits_until("document.querySelector('.large .line')?.getTotalLength() > 90");
}
