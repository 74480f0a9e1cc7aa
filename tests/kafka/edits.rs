//! What an edit of a resource does to its position and state.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{Record, Server, Site, column, eventually, reading};

use crate::site;

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_edited_ingestion_carries_on_and_still_knows_a_resent_event() {
    let mut site = site("resend", &[]);
    let event = |sequence: u64| json!({"nodeId": "a", "bootId": "b", "sequence": sequence, "measurements": [{"name": "t", "value": sequence}]});
    let mut servers = site.start();
    site.post(&[0, 2, 2].map(event));
    site.wait_for(site.output("Splitter/site"), 2);
    servers.remove("Ingestion/site");
    site.post(&[0, 1, 2, 3].map(event));

    site.apply(&[("Ingestion/site", "quantities: [{name: t}, {name: u}]")]);
    let _edited = site.engine("Ingestion/site");
    assert_eq!(column(&site.wait_for(site.output("Splitter/site"), 4), "value"), json!([0.0, 2.0, 1.0, 3.0]));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_edited_forecast_keeps_what_it_has_learned() {
    const FORECAST: &str = "Forecast/soon";
    let mut site = site("forecast", &[(FORECAST, "{quantity: t, ahead: 2h}")]);
    let (mut servers, now) = (site.start(), Timestamp::now().0);
    let at = |hour: i64| reading("g", "a", (hour as f64 * TAU / 24.0).sin(), Some(now + hour * 3_600_000));
    site.post(&Vec::from_iter((-120..0).map(at)));
    site.wait_until_complete(FORECAST, Timestamp::now());
    let given = site.read(site.output(FORECAST)).len();

    servers.remove(FORECAST);
    site.edit(&[(FORECAST, "{quantity: t, ahead: 2h, confidence: 0.9}")]);
    let _edited = site.engine(FORECAST);
    site.post(&[at(0)]);
    let result = site.wait_for(site.output(FORECAST), given + 1)[given].event();
    assert!(result["forecastFor"] == now + 7_200_000 && result["bounds"]["confidence"] == 0.9, "{result}");
    assert!((result["value"].as_f64().unwrap() - 0.5).abs() < 0.1, "{result}");
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_edit_of_group_by_to_or_from_all_reads_on_and_resolves_the_old_keys_alerts() {
    const RULE: &str = "Threshold/hot";
    let spec = |group_by| format!("{{quantity: t, above: 28, groupBy: {group_by}}}");
    let mut site = site("regroup", &[(RULE, &spec("Group"))]);
    let created = site.stage(RULE).start_time;
    let mut servers = site.start();
    let post = |site: &Site, values: [f64; 2]| {
        for (group, value) in
            ["a", "b", "c", "d"].into_iter().flat_map(|group| values.map(|value| (group, value)))
        {
            site.post(&[reading(group, "n", value, None)]);
        }
        site.wait_until_complete("Splitter/site", Timestamp::now());
    };
    let mut seen = Vec::new();
    let mut new_alerts = |site: &Site| {
        site.wait_until_complete(RULE, Timestamp::now());
        let mut alerts = site.read(site.output(RULE));
        alerts.retain(|alert| {
            seen.iter().position(|old| old == alert).map(|at| seen.swap_remove(at)).is_none()
        });
        seen = site.read(site.output(RULE));
        let count = |state: &str, value: f64| {
            alerts
                .iter()
                .map(Record::event)
                .filter(|alert| alert["state"] == state && alert["value"] == value)
                .count()
        };
        let mut counts: Vec<_> = (20..50)
            .flat_map(|value| ["Firing", "Resolved"].map(|state| (state, value, count(state, value.into()))))
            .collect();
        counts.retain(|(.., count)| *count > 0);
        counts
    };
    post(&site, [20.0, 30.0]);
    assert_eq!(new_alerts(&site), [("Firing", 30, 4)]);
    assert!(site.read(site.output(RULE)).iter().any(|alert| alert.partition != 0));

    for (group_by, value, resolved, firing) in
        [("All", 31, 4, 1), ("Group", 32, 1, 4), ("All", 33, 4, 1), ("Group", 34, 1, 4)]
    {
        servers.remove(RULE).unwrap().stop();
        post(&site, [value.into(); 2]);
        site.apply(&[(RULE, &spec(group_by))]);
        site.set_start_time(RULE, created);
        servers.insert(RULE.into(), site.engine(RULE));
        assert_eq!(
            new_alerts(&site),
            [("Resolved", value - 1, resolved), ("Firing", value, firing)],
            "{group_by}"
        );
    }
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_dated_calibration_corrects_stored_readings_through_a_sensor_check_and_removing_it_restores_them() {
    const CHECK: (&str, &str) = ("SensorCheck/t", "{quantity: t, tolerance: 5}");
    let mut site = site("calibration", &[CHECK]);
    let mut servers = site.start();
    let start = Timestamp::now() - 3_600_000;
    site.post(&[0, 1, 2].map(|minute| reading("g", "a", 10.0, Some(start.0 + minute * 60_000))));
    site.wait_for(site.output(CHECK.0), 3);
    let dated = format!("[{{nodeId: a, quantity: t, offset: -2, from: '{}'}}]", start + 1);
    for (calibrations, count) in [(&*dated, 5), ("[]", 7)] {
        servers.remove("Ingestion/site");
        let spec = format!("{{quantities: [{{name: t}}], calibrations: {calibrations}}}");
        site.apply(&[("Ingestion/site", &spec), CHECK]);
        servers.insert("Ingestion/site".into(), site.engine("Ingestion/site"));
        site.wait_for(site.output(CHECK.0), count);
    }
    let corrections = &site.read(site.output(CHECK.0))[3..];
    assert_eq!(column(corrections, "value"), json!([8.0, 8.0, 10.0, 10.0]));
    assert_eq!(column(corrections, "revision"), json!([1, 1, 2, 2]));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn an_edit_of_a_formula_computes_its_history_and_that_of_the_total_behind_it_pooled_or_not() {
    const DAY: i64 = 86_400_000;
    const TOTAL: &str = "WindowedStatistic/total";
    let start = Timestamp((Timestamp::now().0 / DAY - 5) * DAY);
    let since = &start.to_string()[..10];
    let total = format!("{{from: Formula/warmth, statistic: Sum, window: {{days: 1, since: '{since}'}}}}");
    let mut site = site("edit-history", &[]);
    for (base, pool) in [(15.0, None), (10.0, None), (5.0, Some("all"))] {
        let warmth = format!("{{name: warmth, inputs: {{t: {{quantity: t}}}}, expression: t - {base:.1}}}");
        site.edit(&[("Formula/warmth", &warmth), (TOTAL, &total)]);
        pool.into_iter().for_each(|pool| site.pool_all(pool));
        let servers = site.start();
        if site.stage(TOTAL).history_from.is_none() {
            let noons = (0..5).map(|day| Some(start.0 + day * DAY + DAY / 2)).chain([None]);
            noons.for_each(|time| site.post(&["a", "b"].map(|group| reading(group, "n", 20.0, time))));
        }
        let wanted = (1..=5).flat_map(|days| [f64::from(days) * (20.0 - base); 2]);
        eventually("the season's totals", || {
            let results = site.read(site.output(TOTAL));
            let settled = BTreeMap::from_iter(results.iter().map(Record::event).map(|result| {
                (
                    (result["timestamp"].as_i64(), result["nodeGroupId"].to_string()),
                    result["value"].as_f64().unwrap(),
                )
            }));
            settled.into_values().take(10).eq(wanted.clone()).then_some(())
        });
        servers.into_values().for_each(Server::stop);
    }
}
