use std::time::Instant;

use swale_tests::{Brokers, Fleet, Site};

use crate::figures::Figures;

const RATE: u64 = 8_000;

pub(crate) fn run(figures: &mut Figures) {
    let mut brokers = Brokers::start("bench-brokers", 3);
    let average = ("WindowedAverage/a", "{quantity: t, window: {size: 10s}, groupBy: Group}");
    let site = Site::new(&brokers, "broker-loss", &[average]);
    let _servers = site.start();
    let victim = site.leader(&site.topic("sensor_telemetry_event"), 0);
    let (fleet, began) = (Fleet::start(site.door(), RATE, 1), Instant::now());
    let rate = || fleet.acknowledged() as f64 / began.elapsed().as_secs_f64();
    fleet.wait_for_more(20 * RATE);
    brokers.kill(victim);
    fleet.wait_for_more(40 * RATE);
    figures.add("acknowledged", "readings a second", [rate()]);
    figures.add("sent again", "requests", [fleet.unanswered() as f64]);
    figures.add("found exactly once", "readings", [fleet.stop_and_check(&site).len() as f64]);
}
