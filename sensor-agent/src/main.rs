//! The program beside the sensors: it reads them, and keeps each reading until a gateway has it.

mod backlog;
mod check;
mod clock;
mod dht20;
mod forward;
mod gateway;
mod metrics;
mod modbus;
mod network;
mod options;
mod poll;
mod probe;
mod relay;
mod sensors;
mod serial;
mod snmp;
mod spool;
mod trouble;

use std::io::{Write, stderr};
use std::process::{self, ExitCode};
use std::sync::Arc;
use std::{panic, thread};

use anyhow::Context;
use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::backlog::Backlog;
use crate::gateway::Gateway;
use crate::metrics::Metrics;
use crate::options::{Command, Options};
use crate::sensors::Sensors;

fn main() -> ExitCode {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far smaller than the alternative"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let options = Options::parse();
    let outcome = Sensors::new(&options).and_then(|sensors| match options.command {
        Some(Command::Check) => Ok(check::run(sensors)),
        None => run(&options, sensors).map(|()| ExitCode::SUCCESS),
    });
    outcome.unwrap_or_else(|error| {
        log(format!("error: {error:#}"));
        ExitCode::from(2)
    })
}

fn run(options: &Options, Sensors { polled, ports }: Sensors) -> anyhow::Result<()> {
    let interval = options.interval;
    let mut signals = Signals::new([SIGTERM, SIGINT]).context("can't handle signals")?;
    let (gateway, relays) = (Arc::new(Gateway::new(options)?), relay::Relay::all(options)?);
    let metrics = Metrics::default();
    let backlog = Arc::new(Backlog::open(options, metrics.clone())?);
    // An agent that has lost a thread would look alive, and do only part of its work.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(1)
    }));
    let spawn = |work: Box<dyn FnOnce(&Backlog) + Send>| {
        let backlog = backlog.clone();
        thread::spawn(move || work(&backlog));
    };

    if let Some(address) = options.metrics_listen {
        let listener = std::net::TcpListener::bind(address)
            .with_context(|| format!("can't listen on {address}, so choose another --metrics-listen"))?;
        spawn(Box::new(|backlog| metrics::serve(listener, backlog)));
    }
    let relays: Vec<_> = relays.into_iter().map(|relay| relay.start(&gateway, options.simulate)).collect();
    spawn(Box::new(move |backlog| forward::run(&gateway, backlog)));
    spawn(Box::new(Backlog::flush_when_due));
    for sensors in polled {
        spawn(Box::new(move |backlog| poll::run(sensors, interval, backlog)));
    }
    for mut port in ports {
        spawn(Box::new(move |backlog| port.run(backlog)));
    }
    signals.forever().next();
    relays.into_iter().for_each(relay::Running::stop);
    backlog.close();
    Ok(())
}

/// A log that nobody reads any more must not stop the readings.
fn log(line: String) {
    let _ = stderr().write_all((line + "\n").as_bytes());
}
