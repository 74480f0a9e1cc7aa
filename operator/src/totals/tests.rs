use serde_json::{Value, json};
use swale_crds::Kind;
use swale_events::FirstValue;

use super::*;
use crate::fixtures::Namespace;

const DAY: i64 = 86_400_000;
const READINGS: &str = "sensor_telemetry_temperature_measurement_event";

/// Midnight of a day of 2026, in UTC.
fn on(day: &str) -> i64 {
    Timestamp::from(format!("2026-{day}T00:00:00Z").parse::<jiff::Timestamp>().unwrap()).0
}

fn add_degree_days(namespace: &mut Namespace) {
    let mean = json!({"quantity": "temperature", "statistic": "Mean", "window": {"days": 1}});
    namespace.add(Kind::WindowedStatistic, "mean", mean);
    let inputs = json!({"t": {"from": "WindowedStatistic/mean"}});
    namespace.add(
        Kind::Formula,
        "warmth",
        json!({"name": "warmth", "inputs": inputs, "expression": "t - 10.0"}),
    );
    let window = json!({"days": 1, "since": "03-15"});
    let total = json!({"from": "Formula/warmth", "statistic": "Sum", "window": window});
    namespace.add(Kind::WindowedStatistic, "total", total);
}

/// It has had `mean`, `warmth` and `total` since its start in January.
fn with_degree_days() -> Namespace {
    let mut namespace = Namespace::with_average();
    add_degree_days(&mut namespace);
    namespace.desired_states(on("01-01"));
    namespace
}

fn stage(namespace: &mut Namespace, now: i64, name: &str) -> Stage {
    namespace.pass(now, name).outcome.ok().unwrap().stage
}

fn history_from(namespace: &mut Namespace, now: i64, name: &str) -> Option<i64> {
    stage(namespace, now, name).history_from.map(|time| time.0)
}

/// Retention has taken the readings from before `day`. The results are all there.
fn keep_readings_from(namespace: &mut Namespace, day: &str) {
    let first = |time, microservice_id: &str| {
        Some(FirstValue { time: Timestamp(time), microservice_id: microservice_id.into() })
    };
    let readings =
        Reach { kept_from: Some(Timestamp(on(day) + 1)), first: first(on(day), ""), imported_at: None };
    let mut reaches = BTreeMap::from([(Topic::new("", READINGS), readings)]);
    for name in ["mean", "warmth"] {
        let stage = stage(namespace, on(day), name);
        let results =
            Reach { kept_from: None, first: first(on("01-01"), &stage.microservice_id), imported_at: None };
        reaches.insert(stage.routes[0][0].clone(), results);
    }
    namespace.past.reaches = Ok(reaches);
}

fn edit_mean(namespace: &mut Namespace) {
    namespace.spec("mean")["window"]["startsAt"] = json!("09:00");
}

#[test]
fn an_edit_computes_the_history_of_its_resource_and_of_those_behind_it_and_that_outlasts_later_passes() {
    let mut namespace = with_degree_days();
    let unedited = ["ingest", "split", "a", "mean"];
    let before = unedited.map(|name| stage(&mut namespace, on("02-01"), name));
    assert!(before.iter().all(|stage| stage.history_from.is_none()));
    namespace.spec("warmth")["expression"] = json!("t - 5.0");
    for now in [on("06-01"), on("06-02")] {
        for name in ["warmth", "total"] {
            assert_eq!(history_from(&mut namespace, now, name), Some(Timestamp::EARLIEST_PLAUSIBLE.0));
        }
        assert_eq!(unedited.map(|name| stage(&mut namespace, now, name)), before);
    }
}

#[test]
fn an_edit_that_brings_in_a_new_source_has_that_compute_its_history_too() {
    let mut namespace = with_degree_days();
    let peak = json!({"quantity": "temperature", "statistic": "Max", "window": {"days": 1}});
    namespace.add(Kind::WindowedStatistic, "peak", peak);
    assert_eq!(history_from(&mut namespace, on("06-01"), "peak"), None);
    namespace.spec("warmth")["inputs"]["t"]["from"] = json!("WindowedStatistic/peak");
    assert_eq!(history_from(&mut namespace, on("06-02"), "peak"), Some(Timestamp::EARLIEST_PLAUSIBLE.0));
}

#[test]
fn what_feeds_a_total_that_is_made_in_mid_season_computes_the_season_and_other_new_resources_nothing() {
    let mut namespace = Namespace::with_average();
    namespace.desired_states(on("01-01"));
    add_degree_days(&mut namespace);
    for now in [on("06-01"), on("06-01") + 365 * DAY] {
        assert_eq!(history_from(&mut namespace, now, "warmth"), Some(on("03-15")));
        let of_mean = history_from(&mut namespace, now, "mean").unwrap();
        assert!((on("03-14")..=on("03-15")).contains(&of_mean));
        assert_eq!(history_from(&mut namespace, now, "total"), None);
    }
}

#[test]
fn an_upgrade_starts_nothing_anew_and_computes_no_history() {
    let mut namespace = with_degree_days();
    let names = ["ingest", "split", "a", "mean", "warmth", "total"];
    let before = names.map(|name| stage(&mut namespace, on("02-01"), name));
    for name in names {
        namespace.object(name).data["status"].as_object_mut().unwrap().remove("siteStart").unwrap();
    }
    assert_eq!(names.map(|name| stage(&mut namespace, on("06-01"), name)), before);
}

#[test]
fn the_start_of_the_site_outlasts_its_first_resources() {
    let mut namespace = with_degree_days();
    namespace.add(Kind::Threshold, "hot", json!({"quantity": "temperature", "above": 30}));
    namespace.desired_states(on("02-01"));
    ["ingest", "split", "a", "mean", "warmth", "total"].into_iter().for_each(|name| namespace.delete(name));
    namespace.desired_states(on("02-02"));
    namespace.add(Kind::Ingestion, "again", json!({"quantities": [{"name": "temperature"}]}));
    assert_eq!(stage(&mut namespace, on("02-03"), "again").site_start, Some(Timestamp(on("01-01"))));
}

#[test]
fn an_edit_that_would_lose_a_total_is_held_back_until_the_loss_is_accepted() {
    let mut namespace = with_degree_days();
    keep_readings_from(&mut namespace, "04-20");
    let before = stage(&mut namespace, on("06-01"), "total");
    edit_mean(&mut namespace);
    assert_eq!(namespace.held(on("06-01")), [("mean".to_owned(), REASON)]);
    assert_eq!(
        namespace.pass(on("06-01"), "mean").refusal.unwrap().message,
        "WindowedStatistic/total would lose part of its season's total, since its readings are kept only from \
         2026-04-22; undo the edit, or go ahead by giving WindowedStatistic/total \
         `runtime: {acceptIncompleteBefore: \"2026-04-22\"}`"
    );
    assert_eq!(stage(&mut namespace, on("06-01"), "total"), before);

    namespace.spec("total")["runtime"] = json!({"acceptIncompleteBefore": "2026-04-19"});
    assert_eq!(namespace.held(on("06-02")), [("mean".to_owned(), REASON)]);
    namespace.spec("total")["runtime"] = json!({"acceptIncompleteBefore": "2026-04-22"});
    assert_eq!(namespace.held(on("06-02")), []);
    let total = stage(&mut namespace, on("06-02"), "total");
    assert_eq!(total.start_time, Some(Timestamp(on("06-02"))));
    let incomplete_before =
        total.incomplete_before(namespace.past.reaches.as_ref().unwrap(), Timestamp(on("06-02")));
    assert_eq!(incomplete_before, Some(Timestamp(on("04-21") + 1)));
}

#[test]
fn an_edit_of_a_window_with_a_lateness_is_held_back_though_the_import_that_it_would_lose_came_minutes_ago() {
    let (mut namespace, start) = (Namespace::with_average(), on("06-01"));
    add_degree_days(&mut namespace);
    namespace.spec("mean")["window"]["lateness"] = json!("48h");
    namespace.desired_states(start);
    let came = Timestamp(start + 60_000);
    let first = Some(FirstValue { time: came, microservice_id: "".into() });
    let readings = Reach { kept_from: None, first, imported_at: Some(came) };
    namespace.past.reaches = Ok(BTreeMap::from([(Topic::new("", READINGS), readings)]));
    edit_mean(&mut namespace);
    assert_eq!(namespace.held(start + 120_000), [("mean".to_owned(), REASON)]);
}

#[test]
fn an_edit_goes_through_at_once_if_the_season_is_kept_as_readings_or_as_results_that_it_leaves_alone() {
    let edit_base = |namespace: &mut Namespace| namespace.spec("warmth")["expression"] = json!("t - 5.0");
    for (kept_from, edit) in [("03-01", edit_mean as fn(&mut Namespace)), ("04-20", edit_base)] {
        let mut namespace = with_degree_days();
        keep_readings_from(&mut namespace, kept_from);
        edit(&mut namespace);
        assert_eq!(namespace.held(on("06-01")), []);
        assert_eq!(namespace.start(on("06-02"), "total"), Some(on("06-01")));
    }
}

#[test]
fn only_the_edit_of_a_total_waits_while_nobody_can_say_what_is_kept() {
    let mut namespace = with_degree_days();
    namespace.past.reaches = Err("no answer".into());
    edit_mean(&mut namespace);
    namespace.spec("a")["window"]["size"] = json!("10m");
    assert_eq!(namespace.held(on("06-01")), [("mean".to_owned(), REASON)]);
    assert_eq!(namespace.pass(on("06-01"), "mean").refusal.unwrap().phase, Phase::Reconciling);
    namespace.past.reaches = Ok(BTreeMap::new());
    assert_eq!(namespace.held(on("06-01")), []);
}

#[test]
fn a_total_waits_with_its_state_if_its_source_is_deleted_and_comes_back_changed() {
    let mut namespace = with_degree_days();
    keep_readings_from(&mut namespace, "04-20");
    let spec: Value = namespace.spec("mean").clone();
    for is_changed in [true, false] {
        namespace.delete("mean");
        namespace.desired_states(on("06-01"));
        namespace.add(Kind::WindowedStatistic, "mean", spec.clone());
        if is_changed {
            edit_mean(&mut namespace);
        }
        let total = namespace.pass(on("06-01"), "total");
        assert_eq!(total.outcome.err().map(|readiness| readiness.reason), is_changed.then_some(REASON));
        assert_eq!(namespace.start(on("06-01"), "total"), Some(on("01-01")));
    }
}
