//! The real runtime and stages under random faults, on a simulated log and clock. Run it with `tests/run simulation`.
//!
//! A seed decides all of a `run`: its `site`, the `cluster` that runs that, what its `sensors` and `stores` do, and its
//! `faults`. Then all is mended, and the `checks` look at the log. `tests/run --help` names the variables.
#![allow(clippy::unwrap_used)]

mod branches;
mod checks;
mod cluster;
mod faults;
mod run;
mod scenarios;
mod sensors;
mod site;
mod stores;

use std::collections::BTreeMap;
use std::time::Instant;
use std::{env, panic};

use crate::run::{Report, run};

/// The usual run goes on, up to the maximum, until it has brought each fault and reached each branch. Any change of the
/// code changes which seeds do.
const USUAL_FAULTS: u64 = 3_600;
const MAX_USUAL_FAULTS: u64 = 15_000;
/// A long run goes on after a failure, up to so many.
const MAX_FAILURES: usize = 10;
/// A long run tells how far it has got after so many seeds.
const SEEDS_A_LINE: u64 = 200;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn add<K: Ord>(total: &mut BTreeMap<K, u64>, counts: BTreeMap<K, u64>) {
    counts.into_iter().for_each(|(key, count)| *total.entry(key).or_default() += count);
}

impl Report {
    fn count(&self) -> u64 {
        self.faults.values().sum()
    }

    /// The faults that have not come, and the branches that were not reached.
    fn missed(&self) -> Vec<String> {
        let faults = faults::all().filter(|fault| !self.faults.contains_key(fault));
        let branches = branches::all().filter(|branch| !self.branches.contains_key(branch));
        faults.map(|fault| format!("{fault:?}")).chain(branches.map(|branch| format!("{branch:?}"))).collect()
    }
}

#[test]
#[ignore = "takes half a minute: tests/run simulation"]
fn no_fault_changes_an_output_loses_an_alarm_or_leaves_a_device_on() {
    let (first, wanted) = (setting("SWALE_TEST_SEED"), setting("SWALE_SIMULATION_FAULTS"));
    let is_usual = first.is_none() && wanted.is_none();
    let wanted = wanted.unwrap_or(if is_usual { USUAL_FAULTS } else { 1 });
    let (began, first) = (Instant::now(), first.unwrap_or(0));
    let (mut total, mut failures, mut seed) = (Report::default(), Vec::new(), first);
    while total.count() < if is_usual && !total.missed().is_empty() { MAX_USUAL_FAULTS } else { wanted } {
        match panic::catch_unwind(|| run(seed)) {
            Ok(report) => {
                add(&mut total.faults, report.faults);
                add(&mut total.branches, report.branches);
                total.seconds += report.seconds;
            }
            Err(_) => {
                eprintln!("SWALE_TEST_SEED={seed} repeats that failure");
                failures.push(seed);
            }
        }
        seed += 1;
        if seed.is_multiple_of(SEEDS_A_LINE) {
            println!("{} faults before the seed {seed}", total.count());
        }
        if failures.len() == MAX_FAILURES || wanted <= USUAL_FAULTS && !failures.is_empty() {
            break;
        }
    }

    let (faults, took) = (total.count(), began.elapsed().as_secs_f64());
    total.faults.iter().for_each(|(fault, count)| println!("{count:>9} {fault:?}"));
    total.branches.iter().for_each(|(branch, count)| println!("{count:>9} {branch:?}"));
    println!(
        "{faults} faults in {took:.0} s, {:.0} a second, with the seeds {first} to {}, and {} s of simulated time",
        faults as f64 / took,
        seed - 1,
        total.seconds
    );
    assert!(failures.is_empty(), "these seeds fail: {failures:?}");
    assert!(!is_usual || total.missed().is_empty(), "no seed has reached {:?}", total.missed());
}

#[test]
#[ignore = "takes some seconds: tests/run simulation"]
fn a_seed_repeats_its_run_exactly() {
    let digests = || Vec::from_iter((0..site::SETUPS.len() as u64).map(|seed| run(seed).digest));
    let mut first = digests();
    assert_eq!(digests(), first);
    first.dedup();
    assert_eq!(first.len(), site::SETUPS.len());
}
