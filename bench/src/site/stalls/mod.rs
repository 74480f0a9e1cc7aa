//! Inputs that could stall a site or fill its memory, each in turn, while a frost rule that has nothing to do with them
//! switches a heater.

mod fleet;
mod inputs;
pub(super) mod probe;

use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde_json::{Value, json};
use swale_tests::{DataSite, Server, eventually};

use self::probe::{Longest, Probe};
use crate::figures::Figures;

const MAX_DELAY_SECONDS: f64 = 1.0;
const MAX_MIB: f64 = 512.0;
/// The pace of every sender. One that sent as fast as it could would measure only the queue that it builds.
const READINGS_A_SECOND: f64 = 5_000.0;
const BYTES_A_SECOND: f64 = 5e6;

#[derive(clap::Args)]
#[group(id = "stalls")]
pub(crate) struct Options {
    /// Run only this row of the part `stalls`. Repeat it for more
    #[arg(long)]
    row: Vec<Row>,
    /// Shrink the inputs of `stalls` to so many percent, for a quick trial
    #[arg(long, default_value_t = 100)]
    percent: usize,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    MadeUpNodes,
    MakingRoom,
    SlidingBacklog,
    SmallDisk,
    OpenExport,
    UnreadErrors,
    UnfinishedUploads,
    GreedyTemplate,
    EmptyManifest,
    KilledBackup,
    Fleet,
}

/// What the rows share. A figure over its limit fails the benchmark only after the last row.
struct Run<'a> {
    figures: &'a mut Figures,
    percent: usize,
    row: String,
    failures: Vec<String>,
}

pub(super) fn run(options: &Options, figures: &mut Figures) {
    let mut run = Run { figures, percent: options.percent, row: String::new(), failures: Vec::new() };
    for row in if options.row.is_empty() { Row::value_variants() } else { &options.row } {
        run.row = row.to_possible_value().unwrap().get_name().into();
        match row {
            Row::MadeUpNodes => inputs::made_up_nodes(&mut run),
            Row::MakingRoom => inputs::making_room(&mut run),
            Row::SlidingBacklog => inputs::sliding_backlog(&mut run),
            Row::SmallDisk => inputs::small_disk(&mut run),
            Row::OpenExport => inputs::open_export(&mut run),
            Row::UnreadErrors => inputs::unread_errors(&mut run),
            Row::UnfinishedUploads => inputs::unfinished_uploads(&mut run),
            Row::GreedyTemplate => inputs::greedy_template(&mut run),
            Row::EmptyManifest => inputs::empty_manifest(&mut run),
            Row::KilledBackup => inputs::killed_backup(&mut run),
            Row::Fleet => fleet::run(&mut run),
        }
    }
    assert!(run.failures.is_empty(), "over their limits:\n{}", run.failures.join("\n"));
}

impl Run<'_> {
    fn scaled(&self, count: usize) -> usize {
        (count * self.percent).div_ceil(100)
    }

    /// With the probe's resources, and `more`.
    fn site(&self, more: &[(&str, &str)]) -> DataSite {
        DataSite::new(&format!("bench-stalls-{}", self.row), &[&probe::RESOURCES, more].concat())
    }

    fn check(&mut self, what: &str, (figure, unit): (f64, &str), limit: f64) {
        let what = format!("{}: {what}", self.row);
        if self.figures.add(&what, unit, [figure]) > limit {
            self.failures.push(format!("{what}: {figure:.2} {unit}, and the limit is {limit}"));
        }
    }

    fn check_delay(&mut self, what: &str, longest: Longest) {
        self.check(what, (longest.to_command.as_secs_f64(), "s at most"), MAX_DELAY_SECONDS);
    }

    fn check_memory(&mut self, what: &str, server: &Server) {
        self.check(what, (server.peak_memory(), "MiB at the peak"), MAX_MIB);
    }

    /// Probes the site while it gets an `input`, and keeps what that gives until the probe has ended.
    fn measure<T>(&mut self, site: &DataSite, server: &Server, input: impl FnOnce() -> T) -> T {
        let probe = Probe::start(&site.gateway, probe::PAUSE);
        let kept = input();
        self.check_delay("from a reading to its command", probe.finish());
        self.check_memory("memory", server);
        kept
    }
}

/// Sends a batch until it is taken, and keeps to the pace.
fn post(site: &DataSite, events: &[Value]) {
    let (began, body) = (Instant::now(), json!(events).to_string());
    eventually("the gateway to take a batch", || site.gateway.accepts(&body).then_some(()));
    let seconds = (events.len() as f64 / READINGS_A_SECOND).max(body.len() as f64 / BYTES_A_SECOND);
    thread::sleep(Duration::from_secs_f64(seconds).saturating_sub(began.elapsed()));
}

/// Waits until the console's pipeline, as JSON, has a `phrase`.
fn wait_for_pipeline(site: &DataSite, phrase: &str) {
    eventually(phrase, || site.console.get("pipeline").to_string().contains(phrase).then_some(()));
}
