//! A console that has read a day of a large site.

use std::time::Instant;

use swale_events::{Timestamp, topics};
use swale_tests::{Brokers, Site, eventually};

use crate::figures::Figures;
use crate::workload::{Reading, Workload};

const AVERAGE: &str = "WindowedAverage/a";
const DAY: u64 = 86_400_000;
const INTERVAL: u64 = 120_000;
const NODES: u64 = 10_000;

pub(crate) fn run(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    let average = "{quantity: t, groupBy: Group, window: {size: 5m, hop: 1m}}";
    let mut site = Site::new(&brokers, "console", &[(AVERAGE, average)]);
    let measurements = site.topic(topics::MEASUREMENTS);
    let (start, readings) = (Timestamp::now().0 as u64 - DAY, NODES * DAY / INTERVAL);
    Workload { start, interval: INTERVAL, ..Workload::new(NODES, 100, readings) }.write(
        &site,
        &measurements,
        Reading::measurement,
    );
    site.redirect(AVERAGE, &measurements);
    let engine = site.engine(AVERAGE);
    eventually("the averages", || (engine.metric("swale_events_in_total") >= readings as f64).then_some(()));
    drop(engine);

    let (began, (server, console)) = (Instant::now(), site.console(&[]));
    console.wait_until_caught_up();
    figures.add("reading the day", "s", [began.elapsed().as_secs_f64()]);
    assert_eq!(console.get("nodes")["total"], NODES);
    // A range that ends now is never cached.
    for (what, query, least_points) in [
        ("a day's chart of one node", "quantity=t&node=node-7", 40),
        ("a day's chart of a quantity", "quantity=t", 40),
        ("a day's chart of the average", "source=WindowedAverage/a", 290),
    ] {
        let millis = |_| {
            let (began, chart) = (Instant::now(), console.get(&format!("series?{query}")));
            assert!(chart["series"][0]["points"].as_array().unwrap().len() >= least_points, "{chart}");
            began.elapsed().as_secs_f64() * 1e3
        };
        figures.add(what, "ms", (0..21).map(millis));
    }
    figures.add("peak memory", "MiB", [server.peak_memory()]);
}
