use super::*;

fn covered(report: &Report, series: usize) -> Vec<Option<f64>> {
    let in_hours = |share: f64| (share * 24.0 * 1e6).round() / 1e6;
    report.series[series].days.iter().map(|day| day.figures.covered.map(in_hours)).collect()
}

#[test]
fn a_gap_runs_from_when_a_reading_was_due_until_the_next_one_and_counts_for_each_of_its_days() {
    let parts = [2 * HOUR..DAY - 6 * HOUR, DAY + 3 * HOUR..3 * DAY, 3 * DAY + 20 * MINUTE..6 * DAY];
    let report = report(&parts.map(|times| steady("a", times)).concat());
    let gaps = [span(0..2 * HOUR), span(DAY - 6 * HOUR..DAY + 3 * HOUR), span(6 * DAY..WEEK)];
    assert_eq!(report.series[0].longest_gaps, gaps);
    assert_eq!(covered(&report, 0), [16.0, 21.0, 24.0, 24.0, 24.0, 24.0, 0.0].map(Some));
}

#[test]
fn a_few_readings_far_apart_do_not_cover_the_week() {
    let report = report(&[0, 3 * DAY, 6 * DAY].map(|time| reading("a", time, 5.0)));
    assert_eq!(report.series[0].whole.covered, Some(0.0));
}

#[test]
fn a_node_that_sends_in_pairs_or_has_a_silent_after_has_no_false_gaps() {
    let pairs = [steady("pairs", 0..WEEK), steady("pairs", 1_000..WEEK)].concat();
    let on_change = [steady("door", 0..2 * HOUR), steady("door", 4 * DAY..4 * DAY + HOUR)].concat();
    let definition = with_inventory(json!([{"id": "door", "silentAfter": "100h"}]));
    assert_eq!(report_of(&definition, &[pairs, on_change].concat()).summary().gaps, 0);
}

#[test]
fn a_node_that_is_expected_shows_though_it_is_silent_all_week() {
    let definition = with_inventory(json!([
        {"id": "listed"},
        {"id": "shed"},
        {"id": "gone", "retired": "2026-10-18"},
        {"id": "future", "devices": [{"id": "x", "from": "2026-11-01"}]},
    ]));
    let events = [
        reading("last-week", -6 * DAY, 5.0),
        reading("long-ago", -8 * DAY, 5.0),
        reading("gone", -3 * DAY, 5.0),
        with(reading("faulty", DAY, 5.0), json!({"quality": "Bad"})),
    ];
    let report = report_of(&definition, &[&events[..], &steady("shed/probe", 0..WEEK)].concat());
    let found =
        Vec::from_iter(report.series.iter().map(|series| (series.key.path(), series.whole.covered.unwrap())));
    let expected = [("g/faulty", 0.0), ("g/last-week", 0.0), ("g/listed", 0.0), ("g/shed/probe", 1.0)];
    assert_eq!(found, expected.map(|(path, share)| (path.to_owned(), share)));
    assert_eq!(report.series[2].longest_gaps, [span(0..WEEK)]);
    assert_eq!(report.summary().silent_nodes, 3);
    assert_eq!(report.warnings()[0], "There are no values of t from g/faulty, g/last-week, g/listed.");
}

#[test]
fn a_node_or_a_group_that_where_names_shows_though_it_was_never_heard() {
    let mut definition = definition();
    let paths = |definition: &Definition| {
        Vec::from_iter(report_of(definition, &[]).series.iter().map(|one| one.key.path()))
    };
    assert_eq!(paths(&definition), ["g"]);
    definition.filter.nodes = ["fridge-10", "fridge-2", "door-*"].map(String::from).into();
    assert_eq!(paths(&definition), ["g/fridge-2", "g/fridge-10"]);
}

#[test]
fn no_gap_is_counted_while_a_node_is_not_in_use() {
    let devices = json!([{"id": "x", "from": "2026-10-20T00:00+02:00"}]);
    let definition =
        with_inventory(json!([{"id": "a", "devices": devices, "retired": "2026-10-22T12:00+02:00"}]));
    let report = report_of(&definition, &steady("a", DAY..3 * DAY + 12 * HOUR));
    assert_eq!(covered(&report, 0), [None, Some(24.0), Some(24.0), Some(24.0), None, None, None]);
}

#[test]
fn what_is_yet_to_come_or_no_longer_kept_is_said_and_is_no_sensors_gap() {
    let mut draft = draft(&definition(), &steady("a", DAY..2 * DAY + HOUR), 2 * DAY + HOUR);
    draft.topic_kept_from("readings", at(DAY));
    draft.topic_kept_from("alerts", at(2 * DAY));
    let report = draft.finish().unwrap();
    assert_eq!((report.summary().gaps, covered(&report, 0)), (0, [0.0, 24.0, 24.0].map(Some).into()));
    let warnings = report.warnings().join(" ");
    assert!(warnings.contains("Alerts or acknowledgements from before 21 Oct 2026 00:00"), "{warnings}");
    assert!(
        warnings.contains("up to 21 Oct 2026 01:00") && warnings.contains("before 20 Oct 2026 00:00"),
        "{warnings}"
    );
}
