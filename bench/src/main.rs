//! Benchmarks of the release build, on loopback. Run them with `bench/run`; docs/how-it-works/performance.md has the figures.
#![allow(clippy::unwrap_used)]

mod agent;
mod broker_loss;
mod ceiling;
mod connection;
mod console;
mod contender;
mod detectors;
mod engine;
mod figures;
mod gateway;
mod idle;
mod kinds;
mod latency;
mod operator;
mod pages;
mod pool;
mod postgresql;
mod race;
mod replay;
mod report;
mod site;
mod statistics;
mod sync;
mod tokens;
mod trial;
mod workload;

use clap::{Parser, ValueEnum};

use crate::figures::Figures;

#[derive(Parser)]
#[command(bin_name = "bench/run")]
struct Arguments {
    /// By default all but `operator`, `embedded` and `idle`
    benchmarks: Vec<Benchmark>,
    #[command(flatten)]
    race: race::Options,
    /// Run only this part of `site`. Repeat it for more
    #[arg(long)]
    part: Vec<site::Part>,
    #[command(flatten)]
    stalls: site::StallsOptions,
    /// Be the bare librdkafka loop of a race
    #[arg(long, hide = true, num_args = 3..=5)]
    ceiling: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Four stages, pooled, against the same unpooled, Kafka Streams, Flink and a bare librdkafka loop
    Pipeline,
    /// A pool of 20 resources and one of 200: their memory, their CPU, and the pause of an edit
    Pool,
    /// Each stage against Kafka Streams and a bare librdkafka loop, with 10,000 nodes
    Stages,
    /// The same for WindowedAverage, with other numbers of nodes and sizes of window
    Shapes,
    /// The requests and readings that a gateway gets acknowledged
    Gateway,
    /// From a POST to its Threshold alert, at 1,000 readings a second, pooled and not
    Latency,
    /// `swale run` on CSV and JSON Lines against DuckDB, and the cost and memory of sliding windows
    Replay,
    /// `swale report`: the time and memory for a week of 100 nodes that report each minute
    Report,
    /// The cost of a reading for each statistic against Mean, and for a season against an hour
    Statistics,
    /// The cost of a reading in a SensorCheck, and in an AnomalyDetector with and without a period
    Detectors,
    /// The cost of a reading in a Forecast and in a Controller against a Threshold, state writes included
    Kinds,
    /// The console's memory with a day of 10,000 nodes, and its time for a chart
    Console,
    /// The time that each page of the dashboard takes in Chromium, with 10,000 nodes and 1,000 alerts
    Pages,
    /// A trial of a limit on a month of 100 nodes, in a replay and on a data folder
    Trial,
    /// From a kill to the next result, and from SIGTERM to the exit, with 100,000 nodes of state
    Recovery,
    /// From a window's end and grace to its result, when every sensor is silent
    Silence,
    /// An engine's memory behind a slow output, with a short and a long backlog
    BackPressure,
    /// Kills one of three brokers at 8,000 readings a second, and fails if a reading is lost
    BrokerLoss,
    /// The delay and the disk writes of a broker that syncs nothing, events, or all, at 10 readings a second
    Sync,
    /// `swale run --data`: its cost when idle, its writes, MQTT, latency, a year of history, and inputs that could stall it
    Site,
    /// The gateway's cost for a POST with 10,000 device tokens, against one token
    Tokens,
    /// The rows a second of a PostgreSQL Sink, against COPY
    Postgresql,
    /// The sensor agent's size and memory, and the time it takes to deliver a week's backlog
    Agent,
    /// The time and memory that the operator takes for 100 resources, on a kind cluster. Name it first
    Operator,
    /// The memory of an embedded release, on a kind cluster. Name it first
    Embedded,
    /// The idle greenhouse on a kind cluster: pooled, unpooled, and in the built checkout SWALE_OTHER_RELEASE. Name it first
    Idle,
}

fn main() {
    let Arguments { mut benchmarks, race, part, stalls, ceiling } = Arguments::parse();
    if let [brokers, group, input, outputs @ ..] = &ceiling[..] {
        return ceiling::run(brokers, group, input, outputs);
    }
    if benchmarks.is_empty() {
        benchmarks.extend(
            Benchmark::value_variants()
                .iter()
                .filter(|one| ![Benchmark::Operator, Benchmark::Embedded, Benchmark::Idle].contains(one)),
        );
    }
    for benchmark in benchmarks {
        let figures = &mut Figures::new(benchmark.to_possible_value().unwrap().get_name());
        match benchmark {
            Benchmark::Pipeline => race::pipeline(&race, figures),
            Benchmark::Pool => pool::run(figures),
            Benchmark::Idle => idle::run(figures),
            Benchmark::Stages => race::stages(&race, figures),
            Benchmark::Shapes => race::shapes(&race, figures),
            Benchmark::Gateway => gateway::throughput(figures),
            Benchmark::Latency => latency::run(figures),
            Benchmark::Replay => replay::run(race.other_build.as_deref(), figures),
            Benchmark::Report => report::run(figures),
            Benchmark::Statistics => statistics::run(figures),
            Benchmark::Detectors => detectors::run(race.other_build.as_deref(), figures),
            Benchmark::Kinds => kinds::run(figures),
            Benchmark::Console => console::run(figures),
            Benchmark::Pages => pages::run(figures),
            Benchmark::Trial => trial::run(figures),
            Benchmark::Recovery => engine::recovery(figures),
            Benchmark::Silence => engine::silence(figures),
            Benchmark::BackPressure => engine::back_pressure(figures),
            Benchmark::BrokerLoss => broker_loss::run(figures),
            Benchmark::Sync => sync::run(figures),
            Benchmark::Site => site::run(&part, &stalls, race.other_build.as_deref(), figures),
            Benchmark::Embedded => site::on_kind(figures),
            Benchmark::Tokens => tokens::run(figures),
            Benchmark::Postgresql => postgresql::run(figures),
            Benchmark::Agent => agent::run(figures),
            Benchmark::Operator => operator::run(figures),
        }
    }
}
