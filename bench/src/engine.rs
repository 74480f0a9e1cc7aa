use std::time::Instant;

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{Brokers, Reader, Record, Site, eventually, reading};

use crate::figures::Figures;

const AVERAGE: &str = "WindowedAverage/a";
const NODES: usize = 100_000;

pub(crate) fn recovery(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    let site = Site::new(
        &brokers,
        "recovery",
        &[(AVERAGE, "{quantity: t, window: {size: 20m, hop: 1s, grace: 1s}}")],
    );
    let mut servers = site.start();
    // Five readings a node, so that the state topic also holds records that compaction hasn't reached.
    for batch in (0..5 * NODES).collect::<Vec<_>>().chunks(5_000) {
        let event = |nth: &usize| reading(&(nth % 50).to_string(), &(nth % NODES).to_string(), 20.0, None);
        site.post(&batch.iter().map(event).collect::<Vec<_>>());
    }
    site.wait_until_complete(AVERAGE, Timestamp::now() + 2_000);

    let mut results = site.reader(site.output(AVERAGE));
    let (mut resumed, mut stopped) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        servers.remove(AVERAGE);
        let (killed, at) = (Instant::now(), Timestamp::now());
        let heir = site.engine(AVERAGE);
        let result = next(&mut results, |result| result.timestamp > at.0);
        resumed.push(killed.elapsed().as_secs_f64());
        assert_eq!(result.event()["contributingNodes"], NODES);

        let told = Instant::now();
        heir.stop();
        stopped.push(told.elapsed().as_secs_f64());
        servers.entry(AVERAGE.into()).or_insert(site.engine(AVERAGE)).wait_until_ready();
    }
    figures.add("from SIGKILL to a new result", "s", resumed);
    figures.add("from SIGTERM to the exit", "s", stopped);

    brokers.freeze(0);
    let stop = |(_, server): (_, swale_tests::Server)| {
        let told = Instant::now();
        server.stop();
        told.elapsed().as_secs_f64()
    };
    servers.remove("gateway");
    figures.add("from SIGTERM to the exit, with Kafka hung", "s", servers.into_iter().map(stop));
}

pub(crate) fn silence(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    let site = Site::new(
        &brokers,
        "silence",
        &[(AVERAGE, "{quantity: t, window: {size: 30s, hop: 1s, grace: 5s}}")],
    );
    let _servers = site.start();
    let mut results = site.reader(site.output(AVERAGE));
    site.post(&[reading("g", "a", 20.0, None)]);
    let mut last = 0;
    let delay = |_| {
        let result = next(&mut results, |result| result.timestamp > last);
        last = result.timestamp;
        (Timestamp::now().0 - result.event()["window"]["end"].as_i64().unwrap() - 5_000) as f64 / 1e3
    };
    figures.add("from end + grace to a reader", "s", (0..30).map(delay));
}

pub(crate) fn back_pressure(figures: &mut Figures) {
    let brokers = Brokers::start("bench-broker", 1);
    let [short, long] = [100_000, 1_000_000].map(|backlog| {
        let mut site = Site::new(&brokers, &format!("backlog-{backlog}"), &[]);
        let gateway = site.gateway();
        gateway.wait_until_ready();
        let event = |nth: usize| json!({"nodeGroupId": (nth % 50).to_string(), "nodeId": "a", "measurements": [{"name": "t", "value": nth}]});
        (0..backlog / 5_000).for_each(|_| site.post(&(0..5_000).map(event).collect::<Vec<_>>()));
        site.set_kafka_properties(&[("batch.num.messages", "2"), ("max.in.flight", "1")]);
        let engine = site.engine("Ingestion/site");
        eventually("the output", || (engine.metric("swale_events_out_total") >= 90_000.0).then_some(()));
        figures.add(&format!("peak memory with a backlog of {backlog}"), "MiB", [engine.peak_memory()])
    });
    figures.add("memory at ten times the backlog", "times", [long / short]);
}

fn next(reader: &mut Reader, wanted: impl Fn(&Record) -> bool) -> Record {
    eventually("a result", || reader.records().iter().find(|record| wanted(record)).cloned())
}
