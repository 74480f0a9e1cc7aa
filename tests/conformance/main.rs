//! Holds the simulated log and a data folder's to one suite. `tests/kafka` runs the same on Kafka.
#![allow(clippy::unwrap_used)]

mod scheduling;
mod suite;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use swale_log::disk::{DiskLog, Retention, Store};
use swale_log::simulated::{Model, SimulatedLog, Simulation};
use swale_log::{Clock, Log, Record, SystemClock};
use swale_tests::{block_on, scratch};

use crate::suite::{Check, Subject};

const SEEDS: u64 = 20;
const TOPICS: [&str; 4] = ["input", "output", "other", "stage_state"];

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
                topics: TOPICS.map(String::from),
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

fn on_folder(name: &str, check: Check) {
    let mut store = Store::open(&scratch(&format!("conformance-{name}"))).unwrap();
    store.load().unwrap();
    let log = DiskLog::start(store, Retention { keep: Some(Duration::from_secs(86_400)), bytes: 64 << 20 })
        .unwrap();
    let publisher = log.clone();
    check(&Subject {
        log: Arc::new(log.clone()),
        clock: Arc::new(SystemClock),
        topics: TOPICS.map(String::from),
        publish: Box::new(move |topic, received_at, payload| {
            let record = Record { topic: topic.into(), key: "".into(), received_at, payload: payload.into() };
            block_on(publisher.publish(vec![record])).unwrap();
        }),
    });
    log.close().unwrap();
}

mod folder {
    crate::suite::for_every_log!(super::on_folder);
}

mod simulated_kafka {
    const MODEL: super::Model = super::Model::Kafka { partitions: 4, repairs_markers: true };
    crate::suite::for_every_log!(|_, check| super::on_simulated(MODEL, check));
    crate::suite::for_kafka!(|_, check| super::on_simulated(MODEL, check));
}

mod simulated_folder {
    crate::suite::for_every_log!(|_, check| super::on_simulated(super::Model::Local, check));
}
