//! A folder of format 1, as a kill left it: with a checkpoint, a journal, open windows and alerts firing.
//!
//! `SWALE_RECORD_SITE=1` writes it. It never changes once it is released.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use swale_tests::{DataSite, FakeClock, Server};

use crate::crashes::assert_equals_a_replay;
use crate::{HOUR, now};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/site/format-1");
/// 2026-06-01T00:00:00Z.
const START: i64 = 1_780_272_000_000;

fn start_at(site: &DataSite, clock: &FakeClock, hour: i64) -> Server {
    clock.set_ahead((START + hour * HOUR - now()) / 1_000);
    site.start_with(|command| clock.give_to(command))
}

fn post_hour(site: &DataSite, hour: i64) {
    let event = |node: i64| {
        let t = 20 + node + if hour % 24 > 18 { 14 } else { hour % 4 };
        json!({"nodeGroupId": "g", "nodeId": format!("n{node}"), "timestamp": START + hour * HOUR, "bootId": "b", "sequence": hour,
               "measurements": [{"name": "t", "value": t}, {"name": "rh", "value": 50 + hour}]})
    };
    site.gateway.post(&Vec::from_iter((0..3).map(event)));
}

fn site(name: &str) -> (DataSite, FakeClock) {
    let site = DataSite::new(name, &[]);
    fs::copy(Path::new(FIXTURE).join("site.yaml"), site.folder.join("site.yaml")).unwrap();
    (site, FakeClock::new(name))
}

fn record() {
    let (site, clock) = site("site-fixture-recording");
    let server = start_at(&site, &clock, 46);
    (0..46).for_each(|hour| post_hour(&site, hour));
    server.stop();
    let _server = start_at(&site, &clock, 47);
    (46..48).for_each(|hour| post_hour(&site, hour));
    site.printed(&format!("backup --data=data {FIXTURE}/data"));
}

#[test]
#[ignore = "needs the built programs: tests/run site"]
fn a_folder_of_format_1_opens_whole_and_carries_on() {
    if env::var_os("SWALE_RECORD_SITE").is_some() {
        record();
    }
    let (site, clock) = site("site-fixture");
    fs::create_dir(site.data()).unwrap();
    fs::copy(Path::new(FIXTURE).join("data/swale.db"), site.data().join("swale.db")).unwrap();
    let server = start_at(&site, &clock, 48);
    site.console.get_when("alerts", |alerts| {
        alerts["firing"].as_array().unwrap().iter().filter(|alert| alert["source"] == "Threshold/hot").count()
            == 3
    });
    assert_eq!(site.console.get("nodes")["total"], 3);
    for points in [1, 48, 1_000] {
        let chart = site
            .console
            .get(&format!("series?quantity=rh&from={START}&to={}&points={points}", START + 48 * HOUR));
        let counts = chart["series"][0]["points"].as_array().unwrap().iter().map(|point| &point["count"]);
        assert_eq!(counts.filter_map(Value::as_u64).sum::<u64>(), 48);
    }
    server.stop();
    let _server = start_at(&site, &clock, 80);
    (47..81).for_each(|hour| post_hour(&site, hour));
    assert_eq!(site.events(crate::MEASUREMENTS).len(), 81 * 6);
    assert!(assert_equals_a_replay(&site) > 1_000);
}
