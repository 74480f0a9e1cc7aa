//! Readings flow through the gateway and every stage while each part is killed, frozen, scaled and restarted.
//! Run it with `tests/run faults`; `SWALE_TEST_SEED` chooses other moments and readings.
#![allow(clippy::unwrap_used)]

mod faults;
mod moves;

use std::env;

use swale_tests::{Brokers, Fleet, Site, every_kind};

const MIN_READINGS: u64 = 200_000;
/// Unoptimised engines on two cores must keep up with this, settle its late readings, and still catch up after an outage.
const READINGS_A_SECOND: u64 = 1_000;

#[test]
#[ignore = "needs Kafka: tests/run faults"]
fn no_fault_loses_repeats_or_changes_anything() {
    let seed = seed();
    let mut brokers = Brokers::start("faults-broker", 1);
    let site = every_kind::site(&brokers, "faults");
    let mut servers = site.start();
    let fleet = Fleet::start(site.door(), READINGS_A_SECOND, seed);

    let kills = faults::kill_each_engine_again_and_again(&site, &mut servers, seed);
    faults::scale_and_freeze(&site, &mut servers, &fleet);
    faults::restart_the_broker(&mut brokers, &fleet);
    faults::kill_the_gateway(&site, &mut servers, &fleet);
    faults::stop_ingestion_for_longer_than_a_window(&site, &mut servers, &fleet);
    assert!(kills >= 20);
    check(&site, fleet);
}

#[test]
#[ignore = "needs Kafka: tests/run faults"]
fn no_fault_or_move_of_pooled_resources_loses_repeats_or_changes_anything() {
    let mut brokers = Brokers::start("pooled-faults-broker", 1);
    let mut site = every_kind::site(&brokers, "pooled-faults");
    site.pool_all(moves::POOLS[0]);
    let mut servers = site.start();
    let (fleet, mut random) =
        (Fleet::start(site.door(), READINGS_A_SECOND, seed()), fastrand::Rng::with_seed(seed()));

    faults::kill_each_engine_again_and_again(&site, &mut servers, seed());
    moves::scale_and_freeze(&site, &mut servers, &fleet);
    faults::restart_the_broker(&mut brokers, &fleet);
    moves::move_at_random(&mut site, &mut servers, &mut random);
    faults::restart_the_broker(&mut brokers, &fleet);
    check(&site, fleet);
}

fn seed() -> u64 {
    env::var("SWALE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

fn check(site: &Site, fleet: Fleet) {
    fleet.wait_for_more(MIN_READINGS.saturating_sub(fleet.acknowledged()));
    let measurements = fleet.stop_and_check(site);
    assert!(measurements.len() as u64 >= MIN_READINGS);
    println!("seed {}: {} readings", seed(), measurements.len());
    for (id, outputs) in every_kind::check_against_replay(site, measurements, |_, _| false) {
        assert!(outputs >= if id == "Pattern/silent" { 8 } else { 60 }, "{id} has {outputs} outputs");
    }
}
