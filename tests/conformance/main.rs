//! Holds the simulated log and a data folder's to one suite. `tests/kafka` runs the same on Kafka.
#![allow(clippy::unwrap_used)]

mod scheduling;
mod suite;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use swale_log::Clock;
use swale_log::simulated::{Model, SimulatedLog, Simulation};

use crate::suite::{Check, Subject};

const SEEDS: u64 = 20;

fn on_simulated(model: Model, check: Check) {
    for seed in 0..SEEDS {
        let mut simulation = Simulation::new(seed);
        let (log, process) = (SimulatedLog::new(&simulation, model), simulation.process());
        let (clock, has_passed) = (process.clone(), Arc::new(AtomicBool::new(false)));
        let passed = has_passed.clone();
        let work = move || {
            check(&Subject {
                log: Arc::new(log.connect(&clock)),
                clock: Arc::new(clock),
                topics: ["input", "output", "other", "state"].map(String::from),
                publish: Box::new(move |topic, time, payload| {
                    assert!(log.publish(topic, 0, "", time, payload))
                }),
            });
            passed.store(true, Ordering::Relaxed);
        };
        process.spawn("check".into(), Box::new(work)).unwrap();
        simulation.run_for(Duration::from_secs(300));
        assert!(has_passed.load(Ordering::Relaxed), "with the seed {seed}, the check hangs");
    }
}

mod simulated_kafka {
    const MODEL: super::Model = super::Model::Kafka { partitions: 4, repairs_markers: true };
    crate::suite::for_every_log!(|_, check| super::on_simulated(MODEL, check));
    crate::suite::for_kafka!(|_, check| super::on_simulated(MODEL, check));
}

mod simulated_folder {
    crate::suite::for_every_log!(|_, check| super::on_simulated(super::Model::Local, check));
}
