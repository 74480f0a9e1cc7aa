//! A season's running total through edits and imports.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, eventually, reading};

use crate::{DAY, HOUR, now, post};

const SEASON_DAYS: i64 = 10;
const MEAN: (&str, &str) =
    ("WindowedStatistic/mean", "{quantity: t, statistic: Mean, groupBy: Group, window: {days: 1}}");
const TOTAL: &str = "WindowedStatistic/total";

/// Ten days before today's start, in UTC.
fn season_start() -> i64 {
    (now() / DAY - SEASON_DAYS) * DAY
}

fn date(time: i64) -> String {
    Timestamp(time).to_string()[..10].into()
}

/// Each hour of the season's first ten days has a reading of 20, and so has the present.
fn post_season(site: &DataSite, start: i64) {
    let hourly = (0..SEASON_DAYS * 24).map(|hour| reading("g", "a", 20.0, Some(start + hour * HOUR)));
    site.gateway.post(&Vec::from_iter(hourly));
    post(site, 20.0, None);
}

fn write_degree_days(site: &DataSite, start: i64, base: f64, more: &[(&str, &str)]) {
    let warmth = format!("{{name: warmth, inputs: {{t: {{from: {}}}}}, expression: t - {base:.1}}}", MEAN.0);
    let total =
        format!("{{from: Formula/warmth, statistic: Sum, window: {{days: 1, since: '{}'}}}}", date(start));
    site.write_manifests(&[&[MEAN, ("Formula/warmth", &warmth), (TOTAL, &total)], more].concat());
}

fn resource(pipeline: &Value, id: &str) -> Value {
    pipeline["resources"].as_array().unwrap().iter().find(|one| one["id"] == id).cloned().unwrap_or_default()
}

/// The results on a resource's present topic.
fn results(site: &DataSite, id: &str) -> Vec<Value> {
    let pipeline =
        site.console.get_when("pipeline", |pipeline| resource(pipeline, id)["topics"][0].is_string());
    site.events(resource(&pipeline, id)["topics"][0].as_str().unwrap())
}

/// Of the season's first ten days.
fn settled_totals(site: &DataSite) -> Vec<f64> {
    let by_time = |result: &Value| (result["timestamp"].as_i64().unwrap(), result["value"].as_f64().unwrap());
    let settled = BTreeMap::from_iter(results(site, TOTAL).iter().map(by_time));
    settled.into_values().take(SEASON_DAYS as usize).collect()
}

fn wait_for_totals(site: &DataSite, a_day: f64) {
    let wanted = Vec::from_iter((1..=SEASON_DAYS).map(|days| days as f64 * a_day));
    eventually("the season's totals", || (settled_totals(site) == wanted).then_some(()));
}

fn wait_until_settled(site: &DataSite) {
    let asked = now();
    site.console.get_when("pipeline", |pipeline| {
        let total = resource(pipeline, TOTAL);
        let mut all = pipeline["resources"].as_array().unwrap().iter();
        total["completeThrough"].as_i64() > Some(asked) && all.all(|one| one["settling"].is_null())
    });
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_edit_of_the_base_in_mid_season_gives_the_whole_seasons_degree_days_and_their_chart_once() {
    let (site, start) = (DataSite::new("site-edit-base", &[]), season_start());
    write_degree_days(&site, start, 15.0, &[]);
    let server = site.start();
    post_season(&site, start);
    wait_for_totals(&site, 5.0);
    let means = results(&site, MEAN.0);

    write_degree_days(&site, start, 10.0, &[]);
    wait_for_totals(&site, 10.0);
    let chart = format!("series?source={TOTAL}&from={start}&to={}", start + SEASON_DAYS * DAY + 1);
    site.console.get_when(&chart, |chart| {
        let points = chart["series"][0]["points"].as_array().cloned().unwrap_or_default();
        points
            .iter()
            .map(|point| point["value"].as_f64().unwrap())
            .eq((1..=10).map(|days| f64::from(days * 10)))
    });
    wait_until_settled(&site);
    let totals = results(&site, TOTAL);
    assert!(totals.iter().all(|total| total["incompleteBefore"].is_null()));

    server.stop();
    let _server = site.start();
    wait_until_settled(&site);
    assert_eq!(results(&site, TOTAL)[..totals.len()], totals);
    assert_eq!(results(&site, MEAN.0)[..means.len()], means);
    assert!(results(&site, TOTAL)[totals.len()..].iter().all(|total| total["revision"] == 0));
    write_degree_days(&site, start, 15.0, &[]);
    wait_for_totals(&site, 5.0);
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_total_counts_no_result_of_a_formula_from_before_an_edit_of_its_window() {
    let (site, start) = (DataSite::new("site-edit-window", &[]), season_start());
    write_degree_days(&site, start, 15.0, &[]);
    let manifests = site.folder.join("site.yaml");
    let daily = fs::read_to_string(&manifests).unwrap();
    let mean = |window| format!("{{quantity: t, statistic: Mean, groupBy: Group, window: {window}}}");
    fs::write(&manifests, daily.replace(&mean("{days: 1}"), &mean("{size: 6h}"))).unwrap();
    let _server = site.start();
    post_season(&site, start);
    wait_for_totals(&site, 20.0);

    write_degree_days(&site, start, 15.0, &[]);
    wait_for_totals(&site, 5.0);
    wait_until_settled(&site);
    let settled = site.printed("export --data=data --topic=formula_warmth_event");
    assert_eq!(settled.lines().count(), SEASON_DAYS as usize, "{settled}");
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_mean_and_a_total_that_are_made_in_mid_season_count_all_of_it_and_another_new_window_has_no_past() {
    let (site, start) = (DataSite::new("site-mid-season", &[]), season_start());
    let _server = site.start();
    post_season(&site, start);
    let peak = ("WindowedStatistic/peak", "{quantity: t, statistic: Max, window: {days: 1}}");
    write_degree_days(&site, start, 10.0, &[peak]);
    wait_for_totals(&site, 10.0);
    wait_until_settled(&site);
    let end = start + SEASON_DAYS * DAY;
    assert!(results(&site, peak.0).iter().all(|result| result["timestamp"].as_i64() > Some(end)));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn an_edit_that_would_lose_a_total_waits_for_consent_and_all_that_comes_of_the_total_then_says_what_it_lacks()
{
    let (mut site, since) = (DataSite::new("site-lost-total", &[]), date(season_start()));
    let write = |site: &DataSite, statistic: &str, runtime: &str| {
        let total = format!(
            "{{quantity: t, statistic: {statistic}, emit: OnReading, groupBy: Group, \
             window: {{days: 1, since: '{since}'}}, runtime: {{{runtime}}}}}"
        );
        site.write_manifests(&[
            (TOTAL, &total),
            (
                "Formula/twice",
                &format!("{{name: twice, inputs: {{sum: {{from: {TOTAL}}}}}, expression: 2 * sum}}"),
            ),
            (
                "WindowedStatistic/peak",
                "{from: Formula/twice, statistic: Max, window: {size: 1s, grace: 0s}}",
            ),
            ("Threshold/much", "{from: Formula/twice, above: 1000}"),
        ]);
    };
    write(&site, "Sum", "");
    site.flags.push("--keep=1s".into());
    let server = site.start();
    post(&site, 7.0, None);
    eventually("the first reading to go", || {
        post(&site, 0.0, None);
        let kept = site.events("sensor_telemetry_t_measurement_event");
        kept.iter().all(|reading| reading["value"] != 7.0).then_some(())
    });
    assert!(
        results(&site, TOTAL)
            .iter()
            .all(|total| total["value"] == 7.0 && total["incompleteBefore"].is_null())
    );
    let id = resource(&site.console.get("pipeline"), TOTAL)["microserviceId"].take();

    write(&site, "Max", "");
    let held_back = |site: &DataSite| {
        let pipeline = site.console.get_when("pipeline", |pipeline| pipeline["problems"][0].is_string());
        assert_eq!(resource(&pipeline, TOTAL)["microserviceId"], id);
        pipeline["problems"][0].as_str().unwrap().to_owned()
    };
    assert!(held_back(&site).contains("WindowedStatistic/total would lose part of its season's total"));
    server.stop();
    site.flags.pop();
    let server = site.start();
    let message = held_back(&site);
    let consent = message.split("`runtime: {").nth(1).unwrap().split('}').next().unwrap();
    write(&site, "Max", consent);
    site.console.get_when("pipeline", |pipeline| resource(pipeline, TOTAL)["microserviceId"] != id);

    server.stop();
    let _server = site.start();
    post(&site, 900.0, None);
    let last_of = |id, value: f64| {
        eventually(id, || results(&site, id).into_iter().find(|result| result["value"] == value))
    };
    let before = last_of(TOTAL, 900.0)["incompleteBefore"].take();
    assert!(before.is_i64());
    assert_eq!(last_of("Formula/twice", 1_800.0)["incompleteBefore"], before);
    assert_eq!(last_of("WindowedStatistic/peak", 1_800.0)["incompleteBefore"], before);
    assert!(
        last_of("Threshold/much", 1_800.0)["message"]
            .as_str()
            .unwrap()
            .contains("lacks readings from before")
    );
    site.console.get_when("pipeline", |pipeline| {
        [TOTAL, "Formula/twice"].iter().all(|id| resource(pipeline, id)["incompleteBefore"] == before)
    });
}

/// The exit status, and what it has said.
fn feed(site: &DataSite, csv: &str, flags: &str) -> (Option<i32>, String) {
    fs::write(site.folder.join("old.csv"), csv).unwrap();
    let (gateway, console) = (&site.gateway.address, &site.console.url);
    let output = site.run(&format!("feed old.csv --to=http://{gateway} --console={console}{flags}"));
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_feed_that_waits_ends_once_the_figures_have_settled_and_fails_if_a_part_was_not_used() {
    let (site, start) = (DataSite::new("site-feed-wait", &[]), season_start());
    write_degree_days(&site, start, 10.0, &[]);
    let _server = site.start();
    site.gateway.post(&[reading("default", "old", 20.0, None)]);
    let rows = |cells: &str| {
        let row = |hour| format!("{},{cells}\n", Timestamp(start + hour * HOUR));
        String::from_iter((0..SEASON_DAYS * 24).map(row))
    };
    let (status, said) = feed(&site, &format!("time,t\n{}", rows("20")), " --wait");
    assert!(status == Some(0) && said.contains("have settled, and no stage has refused"), "{said}");
    let chart =
        site.console.get(&format!("series?source={TOTAL}&from={start}&to={}", start + SEASON_DAYS * DAY + 1));
    assert_eq!(chart["series"][0]["points"][9]["value"], json!(100.0), "{chart}");

    let (status, said) = feed(&site, &format!("time,t,wind\n{}", rows("20,3")), " --wait");
    assert_eq!(status, Some(1), "{said}");
    assert!(said.contains("240 UnknownQuantity (wind)"), "{said}");
    wait_for_totals(&site, 10.0);

    let (status, said) = feed(&site, &format!("time,t\n{}", rows("20")), "");
    assert!(status == Some(0) && said.contains("isn't known; --wait finds out"), "{said}");
}
