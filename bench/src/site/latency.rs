//! From a POST to its alert on the console's stream, at 1,000 POSTs a second.

use std::io::{BufRead, BufReader};
use std::thread;
use std::time::Duration;

use swale_events::{Alert, Timestamp};
use swale_tests::{DataSite, block_on, reading};
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::figures::Figures;

const DEVICES: i64 = 50;
const ROUNDS: i64 = 1_200;

pub(super) fn run(figures: &mut Figures) {
    let site =
        DataSite::new("bench-site-latency", &[("Threshold/hot", "{quantity: t, above: 28, notify: Always}")]);
    let _server = site.start();
    site.console.wait_until_caught_up();
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let stream = client.get(format!("{}/api/v1/stream?type=alert", site.console.url)).call().unwrap();
    let (address, start) = (site.gateway.address.clone(), Timestamp::now() + 200);
    let device = move |nth: i64| {
        let address = address.clone();
        async move {
            let mut connection = Connection::open(address).await;
            for round in 0..ROUNDS {
                // Stamped with the time at which it was due, so that a slow answer hides no delay.
                let due = start + round * DEVICES + nth;
                tokio::time::sleep(Duration::from_millis((due - Timestamp::now()).max(0) as u64)).await;
                let value = if (round + nth) % 10 == 0 { 30.0 } else { 20.0 };
                connection
                    .post(
                        &reading(&format!("site-{nth}"), &format!("node-{}", round % 2), value, Some(due.0))
                            .to_string(),
                    )
                    .await;
            }
        }
    };
    let load = thread::spawn(move || {
        block_on(async { (0..DEVICES).map(device).collect::<JoinSet<_>>().join_all().await })
    });
    let lines = BufReader::new(stream.into_body().into_reader()).lines().map(Result::unwrap);
    let alerts = lines.filter_map(|line| serde_json::from_str::<Alert>(line.strip_prefix("data:")?).ok());
    let mut delays: Vec<_> = alerts
        .map(|alert| Timestamp::now() - alert.timestamp)
        .take((DEVICES * ROUNDS / 10) as usize)
        .collect();
    load.join().unwrap();
    delays.sort_unstable();
    for percent in [50, 99] {
        figures.add(
            &format!("From POST to alert, p{percent}"),
            "ms",
            [delays[delays.len() * percent / 100] as f64],
        );
    }
}
