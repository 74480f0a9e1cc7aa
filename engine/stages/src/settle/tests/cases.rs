//! One small case for each rule of late readings.

use serde_json::{Value, json};
use swale_events::{Reason, Timestamp, topics};

use super::{DAY, HOUR, MINUTE, Sent, Site, T0, plan};
use crate::Output;

fn site(resources: &[(&str, &str)]) -> Site {
    Site::new(&plan(resources).unwrap())
}

/// Sends `t` from the node `a`: each value, its timestamp and when it is received.
fn send(site: &mut Site, readings: impl IntoIterator<Item = (f64, i64, i64)>) {
    for (value, timestamp, received_at) in readings {
        site.send(&Sent { group: "north", node: "a", values: vec![("t", value)], timestamp, received_at });
    }
}

fn on_time(values: &[f64], start: i64, pace: i64) -> Vec<(f64, i64, i64)> {
    (0..).zip(values).map(|(nth, value)| (*value, start + nth * pace, start + nth * pace)).collect()
}

fn values(site: &Site, id: &str) -> Vec<f64> {
    site.settled(id).values().map(|result| result["value"].as_f64().unwrap()).collect()
}

/// Some fields of each of a resource's outputs, with times in minutes after [`T0`].
fn gist(site: &Site, id: &str, fields: &[&str]) -> Value {
    let field = |event: &Value, name: &str| match name {
        "timestamp" | "since" => json!((event[name].as_i64().unwrap() - T0) / MINUTE),
        _ => event[name].clone(),
    };
    site.outputs(id)
        .iter()
        .map(|event| Value::from_iter(fields.iter().map(|name| field(event, name))))
        .collect()
}

const DAILY: (&str, &str) = ("WindowedStatistic/daily", "{quantity: t, statistic: Sum, window: {days: 1}}");
const SEASON: (&str, &str) = (
    "WindowedStatistic/season",
    "{from: WindowedStatistic/daily, statistic: Sum, window: {days: 1, since: '2026-06-01'}}",
);
const FROST: (&str, &str) = ("Threshold/frost", "{quantity: t, below: 0}");

#[test]
fn a_site_with_nothing_late_runs_no_job() {
    let inputs =
        "inputs: {t: {quantity: t}, u: {quantity: u}, day: {from: WindowedStatistic/daily, hold: 25h}}";
    let formula = format!("{{name: f, {inputs}, tolerance: 2h, expression: t + u + day}}");
    let mut site = site(&[DAILY, SEASON, FROST, ("Formula/f", &formula)]);
    for time in (0..3 * DAY).step_by(HOUR as usize) {
        let values = vec![("t", 1.0), ("u", 2.0)];
        site.send(&Sent { group: "north", node: "a", values, timestamp: time + 1, received_at: time + 300 });
    }
    site.end_at(3 * DAY);
    assert_eq!((site.jobs, values(&site, SEASON.0)), (0, vec![24.0, 48.0, 72.0]));
}

#[test]
fn a_running_totals_next_first_result_has_the_correction() {
    let mut site = site(&[DAILY, SEASON]);
    send(&mut site, on_time(&[1.0, 2.0, 4.0], HOUR, DAY));
    send(&mut site, [(8.0, 2 * HOUR, 2 * DAY + 2 * HOUR)]);
    site.end_at(3 * DAY);
    assert_eq!(
        gist(&site, SEASON.0, &["value", "revision"]),
        json!([[1.0, 0], [3.0, 0], [9.0, 1], [11.0, 1], [15.0, 0]])
    );
}

#[test]
fn an_overlapping_download_counts_once_even_in_an_open_window() {
    let mut site = site(&[DAILY]);
    let readings = on_time(&[1.0; 40], 0, HOUR);
    send(&mut site, readings.clone());
    send(&mut site, readings.iter().map(|(value, time, _)| (*value, *time, 40 * HOUR)));
    site.end_at(2 * DAY);
    assert_eq!(gist(&site, DAILY.0, &["value", "revision"]), json!([[24.0, 0], [16.0, 0]]));
    assert_eq!(site.rejected[&Reason::Duplicate], 40);
}

#[test]
fn a_reading_that_joins_two_sessions_withdraws_them_and_gives_the_whole() {
    let id = "WindowedStatistic/visits";
    let mut site = site(&[(id, "{quantity: t, statistic: Count, window: {gap: 10m}}")]);
    send(&mut site, [(1.0, 0, 0), (1.0, 16 * MINUTE, 16 * MINUTE), (1.0, 8 * MINUTE, HOUR)]);
    site.end_at(2 * HOUR);
    assert_eq!(
        gist(&site, id, &["timestamp", "value", "revision", "quality"]),
        json!([
            [10, 1.0, 0, null],
            [26, 1.0, 0, null],
            [10, 1.0, 1, "Bad"],
            [26, 1.0, 1, "Bad"],
            [26, 3.0, 2, null]
        ])
    );
}

#[test]
fn a_missed_episode_is_told_once_with_its_true_times_and_moves_no_device() {
    let heater =
        ("Actuator/heater", "{from: Threshold/frost, device: heater, onFiring: 'on', onResolved: 'off'}");
    let mut site = site(&[FROST, heater]);
    send(&mut site, [(5.0, 0, 0), (5.0, 40_000, 40_000)]);
    send(
        &mut site,
        [(-2.0, 10_000, 41_000), (-3.0, 20_000, 41_000), (1.0, 30_000, 41_000), (5.0, 45_000, 45_000)],
    );
    send(&mut site, [(-1.0, 15_000, 50_000)]);
    site.end_at(MINUTE);
    let alerts = site.outputs(FROST.0);
    let gist = alerts.iter().map(|one| json!([one["state"], one["timestamp"], one["past"], one["peak"]]));
    assert_eq!(
        Value::from_iter(gist),
        json!([["Firing", T0 + 10_000, true, null], ["Resolved", T0 + 30_000, true, -3.0]])
    );
    let commands = site.on(topics::COMMANDS);
    assert!(!commands.is_empty() && commands.iter().all(|command| command["command"] == "off"));
}

#[test]
fn an_episode_that_still_holds_is_an_ordinary_firing_and_a_corrected_value_resolves_one() {
    let (cold, low) = ("Threshold/cold", "Threshold/low");
    let rules = [
        (cold, "{from: WindowedStatistic/daily, above: 10}"),
        (low, "{from: WindowedStatistic/daily, below: 5}"),
    ];
    let mut site = site(&[DAILY, rules[0], rules[1]]);
    send(&mut site, [(1.0, HOUR, HOUR), (1.0, DAY + HOUR, DAY + HOUR), (20.0, 2 * HOUR, DAY + 2 * HOUR)]);
    site.wait_until(DAY + 3 * HOUR);
    let fields = ["state", "value", "timestamp", "past"];
    assert_eq!(gist(&site, cold, &fields), json!([["Firing", 21.0, 1_440, null]]));
    assert_eq!(
        gist(&site, low, &fields),
        json!([["Firing", 1.0, 1_440, null], ["Resolved", 21.0, 1_440, null]])
    );
}

#[test]
fn a_pattern_finds_a_match_that_a_late_reading_began_and_a_live_one_ends() {
    let steps =
        "[{name: low, quantity: t, condition: value < 0}, {name: high, quantity: t, condition: value > 30}]";
    let mut site = site(&[("Pattern/swing", &format!("{{steps: {steps}, within: 20m}}"))]);
    send(&mut site, on_time(&[5.0, 5.0], 0, 10 * MINUTE));
    send(&mut site, [(-1.0, 5 * MINUTE, 11 * MINUTE), (35.0, 20 * MINUTE, 20 * MINUTE)]);
    site.end_at(HOUR);
    assert_eq!(gist(&site, "Pattern/swing", &["since", "timestamp", "past"]), json!([[5, 20, true]]));
}

#[test]
fn a_figure_whose_readings_are_gone_stays_and_one_from_before_the_site_is_computed() {
    let mut stages = plan(&[DAILY]).unwrap();
    stages.iter_mut().for_each(|stage| stage.site_start = Some(Timestamp(T0)));
    let mut site = Site::new(&stages);
    send(&mut site, on_time(&[1.0; 8], 0, 12 * HOUR));
    site.log.kept_since = T0 + DAY + HOUR;
    let now = 3 * DAY + 13 * HOUR;
    send(&mut site, [(5.0, -300 * DAY, now), (6.0, DAY + 13 * HOUR, now), (7.0, 2 * DAY + HOUR, now)]);
    site.end_at(4 * DAY);
    assert_eq!(values(&site, DAILY.0), [5.0, 2.0, 2.0, 9.0, 2.0]);
    let letters = site.on(topics::DEAD_LETTERS);
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| &letter["reason"])), ["Late"]);
    assert!(letters[0]["original"].as_str().unwrap().contains(r#""value":6.0"#));
}

#[test]
fn an_imported_total_whose_first_part_is_gone_is_not_computed_again_from_the_rest() {
    let id = "WindowedStatistic/total";
    let mut stages =
        plan(&[(id, "{quantity: t, statistic: Sum, window: {days: 1, since: '2026-06-01'}}")]).unwrap();
    stages.iter_mut().for_each(|stage| stage.site_start = Some(Timestamp(T0 + 10 * DAY)));
    let mut site = Site::new(&stages);
    send(&mut site, (0..3).map(|day| (1.0, day * DAY + HOUR, 10 * DAY)));
    send(&mut site, (3..7).map(|day| (1.0, day * DAY + HOUR, 10 * DAY + 2 * HOUR)));
    site.log.kept_since = T0 + 10 * DAY + HOUR;
    send(&mut site, [(100.0, 4 * DAY + 2 * HOUR, 10 * DAY + 3 * HOUR)]);
    site.wait_until(10 * DAY + 4 * HOUR);
    assert_eq!(values(&site, id), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
}

/// Two days of one node's hourly readings of 1 are imported within a second, and retention then deletes all but the last `kept`.
fn site_with_the_end_of_an_import(kept: i64) -> Site {
    let mut stages = plan(&[DAILY]).unwrap();
    stages.iter_mut().for_each(|stage| stage.site_start = Some(Timestamp(T0 + 10 * DAY)));
    let mut site = Site::new(&stages);
    send(&mut site, [(1.0, 10 * DAY, 10 * DAY)]);
    send(&mut site, (0..48).map(|hour| (1.0, hour * HOUR, 10 * DAY + 100 + hour)));
    site.wait_until(10 * DAY + HOUR);
    site.log.kept_since = T0 + 10 * DAY + 100 + 48 - kept;
    site
}

#[test]
fn the_days_of_an_import_that_retention_has_cut_through_are_not_computed_again_from_the_rest() {
    let mut site = site_with_the_end_of_an_import(12);
    send(&mut site, [(100.0, MINUTE, 15 * DAY)]);
    site.wait_until(15 * DAY + HOUR);
    send(&mut site, [(100.0, DAY + MINUTE, 15 * DAY + HOUR)]);
    site.wait_until(15 * DAY + 2 * HOUR);
    assert_eq!((values(&site, DAILY.0), site.rejected[&Reason::Late]), (vec![24.0, 24.0, 1.0], 2));
}

#[test]
fn an_edit_computes_no_day_from_what_retention_has_left_of_it() {
    let mut site = site_with_the_end_of_an_import(12);
    site.wait_until(15 * DAY);
    site.stages[2] =
        plan(&[(DAILY.0, "{quantity: t, statistic: Count, window: {days: 1}}")]).unwrap().remove(2);
    site.stages[2].site_start = Some(Timestamp(T0 + 10 * DAY));
    site.stages[2].history_from = Some(Timestamp::EARLIEST_PLAUSIBLE);
    site.graph.save(|_, _, _| {});
    site.saved.clear();
    site.restart();
    let jobs = site.jobs;
    site.wait_until(15 * DAY + HOUR);
    assert!(site.jobs > jobs);
    assert_eq!(values(&site, DAILY.0), [0.0; 0]);
}

#[test]
fn a_late_reading_for_an_imported_day_that_is_gone_is_a_dead_letter() {
    let mut stages = plan(&[DAILY]).unwrap();
    stages.iter_mut().for_each(|stage| stage.site_start = Some(Timestamp(T0 + 10 * DAY)));
    let mut site = Site::new(&stages);
    send(&mut site, (0..3).map(|day| (1.0, day * DAY + HOUR, 10 * DAY)));
    site.log.kept_since = T0 + 10 * DAY + HOUR;
    send(&mut site, [(100.0, 2 * HOUR, 10 * DAY + 3 * HOUR)]);
    site.wait_until(10 * DAY + 4 * HOUR);
    assert_eq!((values(&site, DAILY.0), site.rejected[&Reason::Late]), (vec![1.0, 1.0], 1));
}

#[test]
fn an_edit_of_a_formula_corrects_its_history_once() {
    let formula = |factor| format!("{{name: f, inputs: {{t: {{quantity: t}}}}, expression: {factor} * t}}");
    let mut site = site(&[("Formula/f", &formula(2))]);
    let readings = Vec::from_iter((0..120).map(f64::from));
    send(&mut site, on_time(&readings, 0, HOUR));
    site.wait_until(5 * DAY);
    site.stages = plan(&[("Formula/f", formula(3))]).unwrap();
    site.stages[2].history_from = Some(Timestamp::EARLIEST_PLAUSIBLE);
    for day in 6..9 {
        site.restart();
        site.wait_until(day * DAY);
    }
    assert_eq!(values(&site, "Formula/f"), Vec::from_iter(readings.iter().map(|value| 3.0 * value)));
    assert_eq!(site.outputs("Formula/f").len(), 240);
}

#[test]
fn an_edit_that_is_undone_before_its_history_is_computed_leaves_none_of_its_results() {
    let formula = |factor| format!("{{name: f, inputs: {{t: {{quantity: t}}}}, expression: {factor} * t}}");
    let mut site = site(&[("Formula/f", &formula(2))]);
    let edit = |site: &mut Site, factor| {
        site.stages = plan(&[("Formula/f", formula(factor))]).unwrap();
        site.stages[2].history_from = Some(Timestamp::EARLIEST_PLAUSIBLE);
        site.restart();
    };
    edit(&mut site, 2);
    send(&mut site, [(1.0, 0, 0)]);
    site.wait_until(HOUR);

    edit(&mut site, 3);
    // Its survey is taken, and never ends.
    site.graph.advance_watermark(0, Timestamp(T0 + HOUR + 1));
    while site.graph.task_mut(2).take_job().is_none() {
        assert!(site.graph.step(&mut Output::default()));
    }
    site.graph.task_mut(2).release();
    send(&mut site, [(1.0, 2 * HOUR, 2 * HOUR)]);
    site.wait_until(3 * HOUR);
    assert_eq!(values(&site, "Formula/f"), [2.0, 3.0]);

    edit(&mut site, 2);
    site.wait_until(4 * HOUR);
    assert_eq!(values(&site, "Formula/f"), [2.0, 2.0]);
}

#[test]
fn an_edit_of_a_formula_withdraws_the_results_that_it_no_longer_gives_unless_their_readings_are_gone() {
    let formula = |more| format!("{{name: f, inputs: {{t: {{quantity: t}}}}, expression: t, {more}}}");
    for (whole_from, staying) in [(Timestamp::MIN, 0), (Timestamp(T0 + 30 * HOUR), 30)] {
        let mut site = site(&[("Formula/f", &formula(""))]);
        send(&mut site, on_time(&[1.0; 120], 0, HOUR));
        site.wait_until(5 * DAY);
        site.stages = plan(&[("Formula/f", formula("where: {groups: [south]}"))]).unwrap();
        site.stages[2].history_from = Some(Timestamp::EARLIEST_PLAUSIBLE);
        for second in 1..=10 {
            site.restart();
            site.graph.task_mut(2).set_whole_from(whole_from);
            site.wait_until(5 * DAY + second * 1_000);
            assert_eq!(site.graph.task(2).settling().is_some(), second < 5, "after {second} s");
        }
        assert_eq!(values(&site, "Formula/f").len(), staying);
        assert_eq!(site.outputs("Formula/f").len(), 240 - staying);
    }
}

#[test]
fn a_missed_episode_of_hourly_values_has_its_true_start_and_is_not_reported_again_once_shortened() {
    let mut site = site(&[FROST]);
    let night = [(5.0, 0), (-1.0, 60), (-1.0, 120), (-1.0, 180), (5.0, 300)];
    send(&mut site, [(5.0, DAY, DAY)]);
    send(&mut site, night.map(|(value, minute)| (value, minute * MINUTE, DAY + MINUTE)));
    send(&mut site, [(5.0, 61 * MINUTE, DAY + HOUR), (5.0, 290 * MINUTE, DAY + HOUR)]);
    site.wait_until(2 * DAY);
    assert_eq!(gist(&site, FROST.0, &["state", "timestamp"]), json!([["Firing", 60], ["Resolved", 300]]));
}

#[test]
fn a_device_that_is_late_without_end_gets_two_jobs_a_minute() {
    let mut site = site(&[DAILY]);
    send(&mut site, [(1.0, 0, 0)]);
    send(&mut site, (0..1_200).map(|nth| (1.0, nth - 100 * DAY, 500 * nth)));
    assert!(site.graph.task(2).settling().is_some());
    site.wait_until(HOUR);
    assert_eq!((values(&site, DAILY.0), site.graph.task(2).settling()), (vec![1_200.0], None));
    assert!(site.jobs <= 21, "{} jobs", site.jobs);
}

#[test]
fn a_running_total_that_is_corrected_each_day_does_not_read_its_whole_season_each_day() {
    let id = "WindowedStatistic/total";
    let reads = |days: i64| {
        let mut site = site(&[(id, "{quantity: t, statistic: Sum, window: {days: 1, since: '2026-06-01'}}")]);
        for start in (0..days).map(|day| day * DAY) {
            send(&mut site, on_time(&[1.0; 7], start + HOUR, HOUR));
            send(&mut site, [(3.0, start + 23 * HOUR, start + DAY + MINUTE)]);
            send(&mut site, [(0.0, start + DAY + 2 * MINUTE, start + DAY + 2 * MINUTE)]);
            send(&mut site, [(0.0, start + 22 * HOUR, start + DAY + 3 * MINUTE)]);
        }
        site.end_at((days + 1) * DAY);
        let totals = Vec::from_iter((1..=days).map(|day| 10.0 * day as f64));
        assert_eq!(values(&site, id)[..totals.len()], totals);
        site.log.reads.get()
    };
    let (short, long) = (reads(10), reads(60));
    assert!(long < 8 * short, "{short} records were read for 10 days, and {long} for 60");
}
