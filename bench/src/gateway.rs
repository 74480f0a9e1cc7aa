//! Load on the gateway, over HTTP.

use std::time::{Duration, Instant};

use swale_tests::{Brokers, Site, block_on};
use tokio::task::JoinSet;

use crate::connection::Connection;
use crate::figures::Figures;
use crate::workload::Workload;

const SPELL: Duration = Duration::from_secs(8);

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
