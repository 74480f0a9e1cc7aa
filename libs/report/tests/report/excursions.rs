use swale_report::Peak;

use super::*;

fn over(node: &str, times: Range<i64>, peak: f64) -> Vec<Event> {
    let firing = alert(node, "Firing", times.start..times.start + MINUTE);
    vec![firing, with(alert(node, "Resolved", times), json!({"peak": peak}))]
}

#[test]
fn each_excursion_that_touches_the_period_is_listed_whole() {
    let report = report(
        &[
            over("a", -9 * DAY..0, 1.0),
            over("b", -40 * DAY..HOUR, 9.0),
            over("a", DAY..DAY + HOUR, 10.0),
            vec![alert("c", "Occurred", 2 * DAY..2 * DAY)],
            over("a", WEEK - HOUR..WEEK + HOUR, 11.0),
            over("b", WEEK..WEEK + HOUR, 1.0),
            vec![with(alert("d", "Firing", DAY..DAY), json!({"nodeGroupId": "elsewhere"}))],
        ]
        .concat(),
    );
    let found =
        report.excursions.iter().map(|one| (one.start.0 - MONDAY, one.end.unwrap().0 - MONDAY, one.peak));
    let expected = [
        (-40 * DAY, HOUR, 9.0),
        (DAY, DAY + HOUR, 10.0),
        (2 * DAY, 2 * DAY, 8.5),
        (WEEK - HOUR, WEEK + HOUR, 11.0),
    ];
    assert_eq!(Vec::from_iter(found), expected.map(|(start, end, peak)| (start, end, Peak::Final(peak))));
}

#[test]
fn an_excursion_that_goes_on_has_the_peak_of_its_own_nodes_readings() {
    let report = report(&[
        reading("warm", HOUR, 30.0),
        reading("warm", 2 * DAY, 12.0),
        reading("warm", 3 * DAY, 9.0),
        reading("cold", 2 * DAY, -3.0),
        reading("cold", 3 * DAY, 1.0),
        alert("warm", "Firing", DAY..DAY),
        alert("cold", "Firing", -DAY..-DAY),
        alert("dead", "Firing", -90 * DAY..-90 * DAY),
    ]);
    let found = Vec::from_iter(report.excursions.iter().map(|one| (one.end, one.peak)));
    assert_eq!(
        found,
        [Peak::AtFiring(8.5), Peak::InPeriod(-3.0), Peak::InPeriod(12.0)].map(|peak| (None, peak))
    );
}

#[test]
fn an_alert_that_was_never_resolved_ends_at_the_next_of_its_node_but_not_at_a_past_one() {
    let past = over("a", 2 * HOUR..3 * HOUR, 9.0).into_iter().map(|event| with(event, json!({"past": true})));
    let firing = [-30 * DAY, -20 * DAY, DAY].map(|since| alert("a", "Firing", since..since));
    let report = report(&[firing.to_vec(), past.collect()].concat());
    let found = Vec::from_iter(report.excursions.iter().map(|one| (one.start, one.end)));
    assert_eq!(found, [(at(-20 * DAY), Some(at(DAY))), (at(2 * HOUR), Some(at(3 * HOUR))), (at(DAY), None)]);
}

#[test]
fn an_excursion_names_the_first_to_acknowledge_it() {
    let acknowledgements =
        vec![acknowledgement("a", 0, "ben", 2 * HOUR), acknowledgement("a", 0, "anna", HOUR)];
    let report =
        report(&[acknowledgements, over("a", 0..DAY, 9.0), over("a", 2 * DAY..3 * DAY, 9.0)].concat());
    let found = Vec::from_iter(report.excursions.iter().map(|one| one.acknowledged.clone()));
    assert_eq!(found, [Some(("anna".into(), at(HOUR))), None]);
    assert!(report.summary().to_string().ends_with("2 excursions, 1 of them not acknowledged."));
}
