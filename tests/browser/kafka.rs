//! A console on Kafka, through what goes wrong there.

use serde_json::json;
use swale_crds::{PlanSummary, ResourceSummary};
use swale_events::topics;
use swale_tests::{Brokers, Browser, Site, reading, scratch};

use crate::{HOT, go_to, looks, sign_in};

const STATUS: &str = "header [role=status]";

#[test]
#[ignore = "needs Chromium and Kafka: tests/run browser"]
fn a_restart_an_outage_and_stalled_and_lagging_resources_all_show() {
    let mut brokers = Brokers::start("browser-broker", 1);
    let site = Site::new(&brokers, "browser", &[HOT]);
    let (mut servers, (server, console)) = (site.start(), site.console(&[]));
    let browser = Browser::start(&scratch("browser-kafka"));
    browser.resize(360);
    browser.open(&format!("{}/#alerts", console.url));
    sign_in(&browser, "command");
    site.post(&[
        reading("g", "a", 30.0, None),
        json!({"nodeId": "b", "measurements": [{"name": "co2", "value": 1}]}),
    ]);
    assert_eq!(site.door().try_post("{"), Some(400));
    browser.tap("button[name=acknowledge]");
    browser.sees(".response", "Acknowledged by token");

    servers.remove(HOT.0);
    site.post(&vec![reading("g", "a", 31.0, None); 50]);
    drop(server);
    browser.sees(STATUS, "Disconnected");
    let _server = site.console_at(console.url.trim_start_matches("http://"), &[]);
    browser.sees(STATUS, "Live");
    browser.sees(".alert", "now 31");
    browser.sees(".response", "Acknowledged by token");
    go_to(&browser, "rejected");
    browser.sees(".problem", "Unknown quantity default / b");
    browser.sees(".problem", "Undecodable 127.0.0.1");

    let stalled =
        ResourceSummary::not_ready(&"Formula/dew".parse().unwrap(), "SourceMissing", "there is no h".into());
    let running = ["Ingestion/site", "Splitter/site", HOT.0].map(|id| ResourceSummary::of(site.stage(id)));
    let plan = json!(PlanSummary::new(running.into_iter().chain([stalled]))).to_string();
    site.produce(&site.topic(topics::PLAN), 0, b"outline", plan.as_bytes());
    go_to(&browser, "pipeline");
    browser.sees(".rows [data-key='Formula/dew']", "Source missingFormula/dewthere is no h");
    browser.sees(".rows [data-key='Threshold/hot']", "behind, 5");
    looks::check(&browser, "pipeline");
    go_to(&browser, "overview");
    browser.sees(".tile", "2of 4 stages");

    brokers.kill(0);
    browser.sees(STATUS, "No Kafka");
    looks::check(&browser, "outage");
    brokers.revive(0);
    browser.sees(STATUS, "Live");
}
