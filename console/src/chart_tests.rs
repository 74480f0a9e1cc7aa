use serde_json::{Value, json};
use swale_crds::{Gives, PlanSummary, ResourceSummary};
use swale_events::topics;

use super::*;
use crate::key::Search;
use crate::settings::Settings;

const FORMULA: &str = "Formula/f";
const SECOND: i64 = 1_000;

fn console(history_bytes: usize) -> Console {
    let settings = Settings { history: 1 << 30, history_bytes, secrets: "".into(), is_replay: true };
    let console = Console::new(&settings);
    compute(&console, "f", "one");
    console
}

fn compute(console: &Console, topic: &str, microservice_id: &str) {
    console.show_plan(PlanSummary::new([ResourceSummary {
        id: FORMULA.into(),
        microservice_id: microservice_id.into(),
        gives: Some(Gives::Results),
        outputs: vec![topic.into()],
        ..ResourceSummary::default()
    }]));
}

fn request(subject: &str, to: i64, step: i64) -> ChartRequest {
    ChartRequest {
        subject: subject.into(),
        group: None,
        node: None,
        search: Search::default(),
        labelled: Default::default(),
        keys: BTreeSet::new(),
        has_spread: true,
        from: Timestamp(0),
        to: Timestamp(to),
        step,
    }
}

/// A reading or a result at a second, which is received just after it, with other `fields`.
fn show(console: &Console, topic: &str, second: i64, value: i64, fields: Value) {
    let time = second * SECOND;
    let mut event =
        json!({"name": "t", "nodeId": "a", "value": value, "timestamp": time, "receivedAt": time + 1});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    console.show_event(topic, event.to_string().as_bytes());
}

fn line(console: &Console, subject: &str) -> Line {
    Chart::new(console, &request(subject, 10_000 * SECOND, 1)).series.remove(0)
}

fn means(points: &[Summary]) -> Vec<f64> {
    points.iter().map(|point| point.mean).collect()
}

#[test]
fn a_spread_draws_the_outermost_keys_even_if_they_differ_only_in_the_ninth_digit() {
    let console = console(1 << 20);
    for node in 0..12 {
        show(&console, topics::MEASUREMENTS, 0, 500_000_000 + node, json!({"nodeId": node.to_string()}));
    }
    let chart = Chart::new(&console, &request("t", 10, 10));
    let drawn: Vec<_> = chart.series.iter().filter_map(|line| line.node_id.as_deref()).collect();
    assert_eq!(drawn, ["0", "1", "2", "3", "8", "9", "10", "11"]);
    assert_eq!((chart.spread[0].min, chart.spread[0].max), (500_000_000.0, 500_000_011.0));
}

#[test]
fn a_repeat_counts_once_and_an_edit_of_readings_changes_their_chart_until_it_is_undone() {
    let console = console(1 << 20);
    let reading = |second, value, fields| show(&console, topics::MEASUREMENTS, second, value, fields);
    [1, 2, 3, 2].into_iter().for_each(|second| reading(second, second, json!({})));
    let first = line(&console, "t").points;
    assert_eq!(Vec::from_iter(first.iter().map(|point| point.count)), [1, 1, 1]);

    reading(1, 11, json!({"revision": 1}));
    reading(2, 2, json!({"revision": 1, "quality": "Bad"}));
    let edited = line(&console, "t");
    assert_eq!((means(&edited.points), edited.gaps), (vec![11.0, 3.0], vec![]));

    [1, 2].into_iter().for_each(|second| reading(second, second, json!({"revision": 2})));
    reading(1, 11, json!({"revision": 1}));
    assert_eq!(line(&console, "t").points, first);
}

#[test]
fn readings_that_memory_has_summed_up_take_their_corrections() {
    let console = console(2_000);
    let total = || line(&console, "t").points.into_iter().reduce(Summary::merge).unwrap();
    (0..1_000).for_each(|second| show(&console, topics::MEASUREMENTS, second, 50, json!({})));
    assert!(line(&console, "t").points.len() < 50);
    (0..1_000).for_each(|second| show(&console, topics::MEASUREMENTS, second, 20, json!({"revision": 1})));
    assert_eq!((total().count, total().min, total().max), (1_000, 20.0, 20.0));
    let excluded = json!({"revision": 2, "quality": "Bad"});
    (100..400).for_each(|second| show(&console, topics::MEASUREMENTS, second, 20, excluded.clone()));
    assert_eq!(total().count, 700);
}

#[test]
fn a_withdrawn_result_is_a_gap_until_a_later_revision_brings_it_back() {
    let console = console(1 << 20);
    (1..=3).for_each(|second| show(&console, "f", second, second, json!({"revision": 0})));
    show(&console, "f", 2, 2, json!({"revision": 1, "quality": "Bad"}));
    show(&console, "f", 2, 2, json!({"revision": 0}));
    let withdrawn = line(&console, FORMULA);
    assert_eq!((means(&withdrawn.points), withdrawn.gaps), (vec![1.0, 3.0], vec![Timestamp(2 * SECOND)]));
    show(&console, "f", 2, 7, json!({"revision": 2}));
    let back = line(&console, FORMULA);
    assert_eq!((means(&back.points), back.gaps), (vec![1.0, 7.0, 3.0], vec![]));
}

#[test]
fn a_correction_is_no_present_value_and_no_sign_of_life() {
    let console = console(1 << 20);
    let later = 9_000 * SECOND;
    for (topic, subject) in [(topics::MEASUREMENTS, "t"), ("f", FORMULA)] {
        let latest = || json!(console.memory().latest(subject, &(None, Some("a".into()))));
        show(&console, topic, 5, 0, json!({"revision": 1}));
        assert!(latest().is_null());
        show(&console, topic, 10, 1, json!({}));
        show(&console, topics::MEASUREMENTS, 9_000, 0, json!({"nodeId": "b"}));
        show(&console, topic, 20, 2, json!({"revision": 1, "receivedAt": later}));
        assert_eq!(json!([latest()["value"], latest()["silent"]]), json!([1.0, true]));
        show(&console, topic, 10, 3, json!({"revision": 1, "receivedAt": later}));
        assert_eq!(json!([latest()["value"], latest()["silent"]]), json!([3.0, true]));
    }
}

#[test]
fn an_empty_chart_has_its_nodes_last_good_value_or_what_it_sends_in_place_of_one() {
    let console = console(1 << 20);
    (1..=3).for_each(|second| show(&console, topics::MEASUREMENTS, second, second, json!({})));
    show(&console, topics::MEASUREMENTS, 9_000, -127, json!({"nodeId": "b", "quality": "Bad"}));
    let line_of = |node: &str| {
        let whole = request("t", 10_000 * SECOND, SECOND);
        let recent = ChartRequest { node: Some(node.into()), from: Timestamp(8_000 * SECOND), ..whole };
        json!(Chart::new(&console, &recent).series[0])
    };
    let (silent, faulty) = (line_of("a"), line_of("b"));
    assert_eq!(
        json!([silent["points"], silent["last"]["value"], silent["last"]["time"]]),
        json!([[], 3.0, 3_000])
    );
    assert_eq!(json!([faulty["last"], faulty["latest"]["quality"]]), json!([null, "Bad"]));
}

#[test]
fn a_correction_outdates_a_cached_answer_even_if_it_excludes_a_reading() {
    let (console, request) = (console(1 << 20), request("t", 10 * SECOND, 1));
    console.memory().cache.slot(&request).get_or_init(Default::default);
    show(&console, topics::MEASUREMENTS, 1, 1, json!({"revision": 1, "quality": "Bad"}));
    assert!(console.memory().cache.slot(&request).get().is_none());
    assert!(console.memory().cache.is_unsettled("t"));
}

#[test]
fn after_an_edit_the_former_results_stay_where_none_has_replaced_them() {
    // A Formula keeps its topic, and a window gets a new one.
    for topic in ["f", "g"] {
        let console = console(1 << 20);
        (1..6).for_each(|second| show(&console, "f", second, 1, json!({"microserviceId": "one"})));
        compute(&console, topic, "two");
        assert_eq!(means(&line(&console, FORMULA).former), [1.0; 5]);
        (3..6).for_each(|second| {
            show(&console, topic, second, 2, json!({"microserviceId": "two", "revision": 1}))
        });
        let Line { points, former, .. } = line(&console, FORMULA);
        assert_eq!((means(&points), means(&former)), (vec![2.0; 3], vec![1.0; 2]));
    }
}

#[test]
fn a_past_alert_is_history_and_leaves_a_live_alert_of_its_key_alone() {
    let console = console(1 << 20);
    let alert = |id: &str, state: &str, past: bool| {
        let fields = json!({"id": id, "source": FORMULA, "microserviceId": "one", "state": state, "past": past,
            "severity": "Critical", "message": "", "since": 0});
        show(&console, topics::ALERTS, 1, 0, fields);
    };
    alert("live", "Firing", false);
    ["Firing", "Resolved", "Occurred"].into_iter().for_each(|state| alert("missed", state, true));
    let memory = console.memory();
    assert_eq!(Vec::from_iter(memory.firing().map(|alert| alert.id.as_str())), ["live"]);
    assert_eq!((memory.journal.alerts.entries.len(), memory.journal.occurred.len()), (4, 0));
}
