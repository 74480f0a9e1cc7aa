//! Benchmarks of the release build, on loopback. Run them with `bench/run`; README.md has the figures.
#![allow(clippy::unwrap_used)]

mod agent;
mod broker_loss;
mod engine;
mod operator;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "bench/run")]
enum Benchmark {
    /// From a kill to the next result, and from SIGTERM to the exit, with 100,000 nodes of state
    Recovery,
    /// From a window's end and grace to its result, when every sensor is silent
    Silence,
    /// An engine's memory behind a slow output, with a short and a long backlog
    BackPressure,
    /// Kills one of three brokers at 8,000 readings a second, and fails if a reading is lost
    BrokerLoss,
    /// The time and memory that the operator takes for 100 resources, on a kind cluster
    Operator,
    /// The sensor agent's size and memory, and the time it takes to deliver a week's backlog
    Agent,
}

fn main() {
    match Benchmark::parse() {
        Benchmark::Recovery => engine::recovery(),
        Benchmark::Silence => engine::silence(),
        Benchmark::BackPressure => engine::back_pressure(),
        Benchmark::BrokerLoss => broker_loss::run(),
        Benchmark::Operator => operator::run(),
        Benchmark::Agent => agent::run(),
    }
}

/// Prints the median and the worst of `samples`, and the worst as a share of the `target`.
fn report(what: &str, unit: &str, mut samples: Vec<f64>, target: f64) {
    samples.sort_by(f64::total_cmp);
    let (count, median, worst) = (samples.len(), samples[samples.len() / 2], samples[samples.len() - 1]);
    println!(
        "{what}: median {median:.2}, worst {worst:.2} {unit} of {count}; {:.2} of the target, {target}",
        worst / target
    );
}
