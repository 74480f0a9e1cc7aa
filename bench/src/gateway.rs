//! Load on the gateway, over HTTP.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::json;
use swale_events::{Alert, Timestamp};
use swale_tests::{Brokers, PARTITIONS, Site, block_on, eventually, reading};
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::figures::Figures;
use crate::workload::Workload;

const SPELL: Duration = Duration::from_secs(8);
const RULE: &str = "Threshold/hot";

pub(crate) fn throughput(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    let site = Site::new(&brokers, "gateway", &[]);
    let gateway = site.gateway();
    gateway.wait_until_ready();
    let events: Vec<_> = Workload::new(10_000, 100, 10_000).readings().map(|one| one.telemetry()).collect();
    for (what, connections, batch) in [("single POSTs", 256, 1), ("in batches of 500", 16, 500)] {
        let spell = async || {
            let (began, mut load) = (Instant::now(), JoinSet::new());
            for body in events.chunks(batch).take(connections).map(|events| events.join("\n")) {
                let mut connection = Connection::open(site.door().address).await;
                load.spawn(async move {
                    let mut posts = 0;
                    while began.elapsed() < SPELL {
                        connection.post(&body).await;
                        posts += 1;
                    }
                    posts
                });
            }
            (load.join_all().await.iter().sum::<usize>() * batch) as f64 / began.elapsed().as_secs_f64()
        };
        // The first warms the broker up.
        let rates: Vec<_> = (0..4).map(|_| block_on(spell())).collect();
        figures.add(what, "readings a second", rates.into_iter().skip(1));
    }
    figures.add("peak memory", "MiB", [gateway.peak_memory()]);
}

pub(crate) fn latency(figures: &mut Figures) {
    const DEVICES: u64 = 50;
    const ROUNDS: u64 = 3_600;
    const EVERY: Duration = Duration::from_millis(DEVICES);
    /// The alerts of the first two minutes are counted apart: the broker's JVM is still compiling then.
    const WARM_UP: usize = 12_000;

    let brokers = Brokers::start("bench-broker", 1);
    let site = Site::new(&brokers, "latency", &[(RULE, "{quantity: t, above: 28, notify: Always}")]);
    let servers = site.start();
    let alerts: BaseConsumer =
        site.client_config().set("group.id", "bench").set("fetch.wait.max.ms", "10").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(site.output(RULE), 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    alerts.assign(&partitions).unwrap();

    let (address, began) = (site.door().address, Instant::now());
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
    let (cold, warm) = delays.split_at_mut(WARM_UP);
    for (broker, delays) in [("new", cold), ("warm", warm)] {
        delays.sort_unstable();
        for percent in [50, 99] {
            let what = format!("from POST to alert, p{percent}, on a {broker} broker");
            figures.add(&what, "ms", [delays[delays.len() * percent / 100] as f64]);
        }
    }
    for (name, server) in &servers {
        figures.add(
            &format!("{name}: CPU"),
            "millicores",
            [server.cpu_seconds() / began.elapsed().as_secs_f64() * 1e3],
        );
        figures.add(&format!("{name}: peak memory"), "MiB", [server.peak_memory()]);
    }
}
