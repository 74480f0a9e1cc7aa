use swale_report::Extreme;

use super::*;

#[test]
fn a_period_is_a_local_day_a_week_from_monday_or_a_month() {
    let zone = definition().zone;
    let period = |every, date| Period::holding(every, &zone, date).unwrap();
    let week = period(Every::Week, date(2026, 10, 25));
    assert_eq!((week.window, week.to_string()), (span(0..WEEK), "19 to 25 October 2026".into()));
    assert_eq!(week.next().unwrap().to_string(), "26 October to 1 November 2026");
    assert_eq!(week.next().unwrap().previous().unwrap(), week);
    assert_eq!(period(Every::Day, date(2026, 10, 25)).window, span(6 * DAY..WEEK));
    assert_eq!(period(Every::Month, date(2026, 10, 31)).window, span(-18 * DAY..WEEK + 6 * DAY));
    assert!(Period::holding(Every::Month, &zone, date(9999, 12, 31)).is_err());
}

#[test]
fn each_local_day_has_its_own_extremes_with_their_first_times() {
    let values = [
        (-1, 99.0),
        (0, 4.0),
        (HOUR, 7.0),
        (2 * HOUR, 7.0),
        (DAY - 1, 2.0),
        (DAY, 3.0),
        (WEEK - 1, 6.0),
        (WEEK, 99.0),
    ];
    let mut events = Vec::from_iter(values.into_iter().rev().map(|(time, value)| reading("a", time, value)));
    events.push(with(reading("a", 5, 99.0), json!({"nodeGroupId": "elsewhere"})));
    events.push(with(reading("a", 6, 99.0), json!({"name": "humidity"})));
    events.push(with(reading("a", 7, 99.0), json!({"quality": "OutOfRange"})));
    events.push(("readings", json!("no reading")));
    let report = report(&events);
    let [series] = &report.series[..] else { panic!() };
    let monday = series.days[0].figures;
    assert_eq!(monday.min, Some(Extreme { value: 2.0, time: at(DAY - 1) }));
    assert_eq!(monday.max, Some(Extreme { value: 7.0, time: at(HOUR) }));
    assert_eq!(monday.mean, Some(5.0));
    assert_eq!(Vec::from_iter(series.days.iter().map(|day| day.figures.count)), [4, 1, 0, 0, 0, 0, 1]);
}

#[test]
fn only_settled_readings_count() {
    let corrected =
        |time, value, revision: u32| with(reading("a", time, value), json!({"revision": revision}));
    let undated = with(reading("a", 3 * DAY, 1.0), json!({"receivedAt": at(3 * DAY)}));
    let report = report(&[
        reading("a", 0, 30.0),
        reading("a", DAY, 40.0),
        reading("a", 2 * DAY, 5.0),
        reading("a", 2 * DAY, 6.0),
        reading("a", 2 * DAY, 5.0),
        undated.clone(),
        undated,
        corrected(0, 20.0, 1),
        corrected(0, 3.0, 2),
        corrected(0, 4.0, 2),
        reading("a", 0, 3.0),
        with(corrected(DAY, 40.0, 1), json!({"quality": "Bad"})),
    ]);
    let days = report.series[0].days[..4].iter().map(|day| (day.figures.count, day.figures.mean));
    assert_eq!(Vec::from_iter(days), [(2, Some(3.5)), (0, None), (2, Some(5.5)), (2, Some(1.0))]);
}

#[test]
fn a_daily_result_belongs_to_the_day_that_it_ends_and_its_last_correction_stands() {
    let corrected = |value, revision: u32| with(result(0..DAY, value), json!({"revision": revision}));
    // After an edit, revisions count anew.
    let corrections = [corrected(2.0, 2), corrected(3.0, 1), corrected(4.0, 1)];
    let first = [result(-DAY..0, 99.0), result(0..DAY, 1.0), result(6 * DAY..WEEK, 7.0)];
    let report = report(&[first, corrections].concat());
    let means = report.series[0].days.iter().map(|day| day.figures.mean);
    assert_eq!(Vec::from_iter(means), [Some(4.0), None, None, None, None, None, Some(7.0)]);
    assert_eq!(report.series[0].longest_gaps, [span(DAY..6 * DAY)]);
    assert!(report.html().contains("7 <small>Sun\u{a0}25\u{a0}Oct 24:00</small>"));
}

#[test]
fn values_in_two_units_are_not_mixed() {
    let later = steady("a", DAY..WEEK)
        .into_iter()
        .map(|event| with(event, json!({"unit": "fahrenheit", "value": 41})));
    let report = report(&[steady("a", 0..DAY), later.collect()].concat());
    let found =
        report.series.iter().map(|series| (series.unit.as_deref(), series.whole.mean, series.gap_count));
    assert_eq!(Vec::from_iter(found), [(Some("celsius"), Some(5.0), 0), (Some("fahrenheit"), Some(41.0), 0)]);
}

#[test]
fn the_digest_changes_with_the_periods_values_and_excursions_and_with_nothing_else() {
    let events = [reading("a", 0, 5.0), reading("b", HOUR, 6.0), alert("a", "Firing", DAY..DAY)];
    let digest = |more: Event| report(&[&events[..], &[more]].concat()).digest().to_owned();
    let backwards = Vec::from_iter(events.iter().rev().cloned());
    let labelled = with_inventory(json!([{"id": "a", "label": "Fridge"}, {"id": "new"}]));
    let first = draft(&labelled, &backwards, WEEK).finish().unwrap().digest().to_owned();
    for same in [
        reading("a", 0, 5.0),
        reading("a", WEEK, 9.0),
        reading("c", -1, 9.0),
        alert("a", "Resolved", DAY..WEEK + HOUR),
        acknowledgement("a", DAY, "anna", WEEK + HOUR),
    ] {
        assert_eq!(digest(same.clone()), first, "{same:?}");
    }
    for other in [
        reading("a", HOUR, 5.0),
        with(reading("a", 0, 5.1), json!({"revision": 1})),
        with(reading("a", 0, 5.0), json!({"revision": 1, "quality": "Bad"})),
        alert("a", "Resolved", DAY..2 * DAY),
        alert("b", "Firing", WEEK - 1..WEEK + HOUR),
    ] {
        assert_ne!(digest(other.clone()), first, "{other:?}");
    }
}
