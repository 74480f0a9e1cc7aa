//! A dated calibration or an exclusion changes the figures of its span, and removing it restores them.

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{DataSite, eventually, reading};

use crate::{DAY, HOUR, now};

const DAILY: (&str, &str) =
    ("WindowedStatistic/daily", "{quantity: t, statistic: Mean, groupBy: Node, window: {size: 24h}}");

/// A node's settled means, day by day from `start`. One that is withdrawn is null.
fn means(site: &DataSite, node: &str, start: i64) -> Value {
    let mut results = site.events("windowed*");
    results.sort_by_key(|result| result["revision"].as_u64());
    let of_day = |day: i64| {
        let last =
            results.iter().rfind(|one| one["nodeId"] == node && one["window"]["start"] == start + day * DAY);
        last.filter(|result| result["quality"] != "Bad").map(|result| result["value"].clone())
    };
    json!(Vec::from_iter((0..7).map(of_day)))
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_dated_calibration_and_an_exclusion_change_the_daily_means_and_removing_them_restores_those() {
    let site = DataSite::new("site-calibrations", &[DAILY]);
    let server = site.start();
    let start = now() / DAY * DAY - 8 * DAY;
    let hourly = |hour: i64| {
        let (time, is_morning) = (Some(start + hour * HOUR), hour % 24 < 12);
        [reading("g", "a", 10.0, time), reading("g", "b", if is_morning { 20.0 } else { 30.0 }, time)]
    };
    site.gateway.post(&Vec::from_iter((0..7 * 24 + 2).flat_map(hourly)));
    let wait_for = |a: Value, b: Value| {
        let is_settled = || (means(&site, "a", start) == a && means(&site, "b", start) == b).then_some(());
        eventually(&format!("the means {a} and {b}"), is_settled);
    };
    let as_sent = || wait_for(json!(vec![10.0; 7]), json!(vec![25.0; 7]));
    as_sent();
    let sent = site.printed("export --data=data");

    let [second, noon, fourth, fifth] = [24, 36, 72, 96].map(|hour| Timestamp(start + hour * HOUR));
    let entries = format!(
        "{{quantities: [{{name: t}}], calibrations: [{{nodeId: a, quantity: t, offset: -2, from: '{noon}', until: '{fourth}'}}], \
         exclusions: [{{nodeId: b, from: '{second}', until: '{noon}'}}, {{nodeId: b, from: '{fourth}', until: '{fifth}'}}]}}"
    );
    site.write_manifests(&[DAILY, ("Ingestion/site", &entries)]);
    wait_for(
        json!([10.0, 9.0, 8.0, 10.0, 10.0, 10.0, 10.0]),
        json!([25.0, 30.0, 25.0, null, 25.0, 25.0, 25.0]),
    );
    assert_eq!(site.printed("export --data=data"), sent);

    // This edit comes while the site is down after a kill.
    drop(server);
    site.write_manifests(&[DAILY]);
    let _server = site.start();
    as_sent();
    assert_eq!(site.events("dead_letter_event"), [] as [Value; 0]);
}
