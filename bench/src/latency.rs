//! From a POST to its Threshold alert, at 1,000 readings a second.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::json;
use swale_events::{Alert, Timestamp};
use swale_tests::{Brokers, PARTITIONS, Site, block_on, eventually, reading};
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::figures::Figures;

const RULE: &str = "Threshold/hot";
const DEVICES: u64 = 50;
const EVERY: Duration = Duration::from_millis(DEVICES);
/// A minute's worth.
const ROUNDS: u64 = 1_200;

pub(crate) fn run(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    // The broker's JVM is still compiling in the first run.
    let [_, unpooled, pooled] =
        [("new-broker", false), ("unpooled", false), ("pooled", true)].map(|(name, is_pooled)| {
            let mut site = Site::new(&brokers, name, &[(RULE, "{quantity: t, above: 28, notify: Always}")]);
            if is_pooled {
                site.pool_all("bench");
            }
            let (servers, began) = (site.start(), Instant::now());
            let delays = delays(&site);
            let engines = || servers.iter().filter(|(id, _)| *id != "gateway").map(|(_, engine)| engine);
            let cpu =
                engines().map(|engine| engine.cpu_seconds()).sum::<f64>() / began.elapsed().as_secs_f64();
            figures.add(&format!("{name}: the engines' CPU"), "millicores", [cpu * 1e3]);
            figures.add(
                &format!("{name}: their peak memory"),
                "MiB",
                [engines().map(|engine| engine.peak_memory()).sum()],
            );
            let [_, p99] = [50, 99].map(|percent| {
                figures.add(
                    &format!("{name}: from POST to alert, p{percent}"),
                    "ms",
                    [delays[delays.len() * percent / 100] as f64],
                )
            });
            p99
        });
    figures.add("p99, pooled against unpooled", "times", [pooled / unpooled]);
}

/// In milliseconds, sorted.
fn delays(site: &Site) -> Vec<i64> {
    let alerts: BaseConsumer =
        site.client_config().set("group.id", "bench").set("fetch.wait.max.ms", "10").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(site.output(RULE), 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    alerts.assign(&partitions).unwrap();

    let address = site.door().address;
    let device = move |nth: u64| {
        let address = address.clone();
        async move {
            let mut connection = Connection::open(address).await;
            let start = Timestamp::now() + nth as i64;
            for round in 0..ROUNDS {
                // Stamped with the time at which it was due, so that a slow answer hides no delay.
                let due = start + (round * EVERY.as_millis() as u64) as i64;
                tokio::time::sleep(Duration::from_millis((due - Timestamp::now()).max(0) as u64)).await;
                let value = if (round + nth).is_multiple_of(10) { 30.0 } else { 20.0 };
                let event =
                    reading(&format!("site-{nth}"), &format!("node-{}", round % 200), value, Some(due.0));
                connection.post(&json!(event).to_string()).await;
            }
        }
    };
    let load = std::thread::spawn(move || {
        block_on(async { (0..DEVICES).map(device).collect::<JoinSet<_>>().join_all().await })
    });
    let delay = |_| {
        let record = eventually("an alert", || alerts.poll(Duration::from_secs(1))).unwrap();
        Timestamp::now() - serde_json::from_slice::<Alert>(record.payload().unwrap()).unwrap().timestamp
    };
    let mut delays: Vec<_> = (0..DEVICES * ROUNDS / 10).map(delay).collect();
    load.join().unwrap();
    delays.sort_unstable();
    delays
}
