//! The program beside the sensors: it takes a reading on an interval and posts it to a gateway.

mod gateway;
mod options;
mod simulated;

use std::hash::{BuildHasher, RandomState};
use std::io::{Write, stderr};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::sleep;
use std::time::Instant;

use anyhow::{Context, ensure};
use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use swale_events::{Telemetry, Timestamp};

use crate::gateway::Gateway;
use crate::options::Options;
use crate::simulated::SimulatedSensor;

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log(&format!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run(options: &Options) -> anyhow::Result<()> {
    ensure!(options.simulate, "this agent has no sensor to read; pass --simulate for made-up readings");
    // As a container's first process, a program gets only the signals that it handles. Nothing is held in
    // memory between readings, so the handler can exit at once.
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::new(AtomicBool::new(true)))
            .context("can't handle signals")?;
    }
    let gateway = Gateway::new(&options.gateway, options.token_file.clone());
    let mut sensor = SimulatedSensor::new();
    let mut event = Telemetry::new(&options.node_id, Vec::new());
    event.node_group_id = options.group.as_deref().map(Into::into);
    // Seeded by the system, not the clock: a Pi may start at the same time of day on every boot.
    event.boot_id = Some(format!("{:016x}", RandomState::new().hash_one(())).into());
    log(&format!("posting simulated readings of {:?} every {:?}", options.node_id, options.interval));
    for sequence in 0.. {
        let start = Instant::now();
        event.sequence = Some(sequence);
        event.timestamp = Some(Timestamp::now());
        event.measurements = sensor.read();
        if let Err(error) = gateway.post(&event) {
            log(&format!("reading {sequence} was not delivered: {error:#}"));
        }
        sleep(options.interval.saturating_sub(start.elapsed()));
    }
    Ok(())
}

/// A log that nobody reads any more must not stop the readings.
fn log(line: &str) {
    let _ = writeln!(stderr(), "{line}");
}
