//! What each release stored in Kafka, and the metrics of the servers that need a broker.

#[path = "../changes.rs"]
mod changes;
mod dump;
mod engines;
#[path = "../readings.rs"]
mod readings;
#[path = "../receiver.rs"]
mod receiver;
#[path = "../recorded.rs"]
mod recorded;
mod recorder;
#[path = "../results.rs"]
mod results;
mod upgrade;

use serde_json::json;
use swale_tests::{Server, eventually, reading};

use self::recorded::{Facts, assert_kept, metrics};
use crate::site;

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn released_metrics_and_probes_of_the_engine_the_gateway_and_the_console_are_kept() {
    let site = site("released-metrics", &[]);
    let (engine, gateway, (console, _)) = (site.engine("Ingestion/site"), site.gateway(), site.console(&[]));
    let servers = [("engine", &engine), ("gateway", &gateway), ("console", &console)];
    servers.iter().for_each(|(_, server)| server.wait_until_ready());
    // A metric with labels appears with its first value.
    site.post(&[
        reading("g", "a", 1.0, None),
        json!({"nodeId": "a", "measurements": [{"name": "x", "value": 1}]}),
    ]);
    eventually("a rejection", || (engine.metric("swale_events_rejected_total") > 0.0).then_some(()));

    let describe = |(name, server): (&str, &Server)| {
        let routes = ["/healthz", "/readyz", "/metrics"].into_iter();
        let routes = routes.filter(|route| server.status(route) == Some(200));
        routes.map(|route| format!("{name} GET {route}")).chain(metrics(name, &server.metrics())).collect()
    };
    let facts: Facts = servers.into_iter().flat_map::<Facts, _>(describe).collect();
    assert_kept("metrics-on-kafka", |_| facts.clone());
}
