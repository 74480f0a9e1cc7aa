//! `swale run`: its flags, and what a live run and a replay share.

mod live;
mod printing;
mod replay;
mod site;
pub(crate) mod wide;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::bail;
use swale_console::Console;
use swale_crds::{Kind, Parameters, Stage, Topic};
use swale_events::topics::{DEAD_LETTERS, HEALTH_ALERTS, NOTICES};
use swale_runtime::SinkOptions;
use wildmatch::WildMatch;

use crate::Misuse;
use crate::console::ConsoleFlags;
use crate::data::DataFlags;
use crate::files::FileFlags;
use crate::gateway::Listen;
use crate::manifests::ManifestPaths;
use crate::print::{ExtraColumns, Format, Printer, labels_in};
use crate::runtime::block_on;
use crate::tls::TlsFlags;

/// A live run shows these topics on standard error, unless it prints them.
const REMARKED: [&str; 3] = [NOTICES, DEAD_LETTERS, HEALTH_ALERTS];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    manifests: ManifestPaths,
    /// Replay a file of readings and exit; without it, run live. Repeat it for more files; `-` is standard input
    #[arg(long, short, value_name = "FILE", conflicts_with = "data")]
    input: Vec<PathBuf>,
    /// Print the topics that match, such as dead_letter_event or '*', instead of the ends of the pipeline. Repeat it
    /// for more
    #[arg(long, short, value_name = "GLOB")]
    topic: Vec<String>,
    /// How to print it
    #[arg(long, short, default_value = "table")]
    output: Output,
    /// Add six simulated greenhouse sensors to a live run
    #[arg(long, conflicts_with = "input")]
    simulate: bool,
    /// After a replay, serve its dashboard until Ctrl-C. A live run always has one
    #[arg(long)]
    serve: bool,
    /// Let Sinks write to their stores, as they always do with --data
    #[arg(long)]
    sinks: bool,
    /// Where a live run serves /healthz, /readyz and /metrics; by default 127.0.0.1:9090, or another port if that is taken
    #[arg(long, env = "SWALE_METRICS_LISTEN", value_name = "ADDRESS")]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten, next_help_heading = "Data folder")]
    data: DataFlags,
    #[command(flatten, next_help_heading = "Sinks")]
    sink_options: SinkOptions,
    #[command(flatten, next_help_heading = "Gateway")]
    listen: Listen,
    #[command(flatten, next_help_heading = "Console")]
    console: ConsoleFlags,
    #[command(flatten, next_help_heading = "HTTPS")]
    tls: TlsFlags,
    #[command(flatten, next_help_heading = "Files")]
    reading: FileFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    /// For people
    Table,
    /// A line an event: {"topic": …, "event": …}
    Json,
    /// For spreadsheets: a row an event
    Csv,
    /// For reports, of a replay: a row for each window and key, and a column for each resource
    Wide,
}

impl Output {
    /// Of single events.
    fn format(self) -> Format {
        match self {
            Self::Table => Format::Table,
            Self::Json => Format::Json,
            Self::Csv | Self::Wide => Format::Csv,
        }
    }
}

struct Run {
    arguments: Arguments,
    stages: Vec<Stage>,
    /// Those to print.
    topics: BTreeSet<Topic>,
}

impl Arguments {
    pub(crate) fn run(mut self) -> anyhow::Result<()> {
        swale_service::log_warnings();
        if self.manifests.are_the_sites() && self.input.is_empty() {
            self = self.of_site()?;
        }
        if self.input.is_empty() {
            swale_service::queue_stderr();
        }
        if self.output == Output::Wide && self.input.is_empty() {
            bail!(Misuse("--output wide needs --input, since a live run's rows are never complete".into()));
        }
        self.tls.check_use(&[self.listen.tls_listen, self.console.console_tls_listen])?;
        if self.input.is_empty() {
            return block_on(self.live());
        }
        let stages = self.manifests.load("")?;
        let outlets = stages.iter().filter_map(Stage::outlet);
        let globs = self.topic.iter().map(|text| topic_named(text, &stages).map(String::from));
        let globs = globs.collect::<Result<Vec<_>, _>>()?;
        let asked = (!globs.is_empty()).then(|| matching(&stages, outlets, &globs)).transpose()?;
        let topics = match self.output {
            Output::Wide => wide::result_topics(&stages, asked),
            _ => asked.unwrap_or_else(|| ends(&stages, false)),
        };
        let run = Run { arguments: self, stages, topics };
        if run.arguments.serve { run.replay_and_serve() } else { run.replay(None) }
    }
}

impl Run {
    fn console(&self, is_replay: bool) -> Console {
        self.arguments.console.console(&self.arguments.sink_options.secrets, is_replay)
    }

    fn printer<W: io::Write>(&self, out: W) -> io::Result<Printer<W>> {
        let source_width = self.stages.iter().map(|stage| stage.id.to_string().len()).max().unwrap_or(0);
        let coverage = self.stages.iter().any(|stage| {
            matches!(&stage.parameters, Parameters::WindowedStatistic(given) if given.options.hold.is_some())
        });
        let forecast_for = self.stages.iter().any(|stage| stage.id.kind == Kind::Forecast);
        let extra = ExtraColumns { coverage, forecast_for };
        let mut printer = Printer::start(self.arguments.output.format(), source_width, extra, out)?;
        printer.label_of = labels_in(swale_crds::Inventories::of(&self.stages));
        Ok(printer)
    }
}

/// The stages' own topics that no stage reads, and those that only an Actuator or a Sink does. Health alerts are
/// no results. A simulation is there to be watched, so it also shows the averages on the way.
fn ends(stages: &[Stage], is_simulated: bool) -> BTreeSet<Topic> {
    let read: BTreeSet<_> = stages
        .iter()
        .filter(|stage| ![Kind::Actuator, Kind::Sink].contains(&stage.id.kind))
        .flat_map(Stage::input_topics)
        .collect();
    let own = stages.iter().filter(|stage| stage.id.kind != Kind::HealthCheck).flat_map(Stage::main_topics);
    let is_watched = |stage: &&Stage| is_simulated && stage.id.kind == Kind::WindowedAverage;
    let averages = stages.iter().filter(is_watched).map(|stage| &stage.routes[0][0]);
    own.filter(|topic| !read.contains(topic)).chain(averages).cloned().collect()
}

/// What `--topic` stands for: a resource's own topic if it is a `Kind/name`, which no topic is, and otherwise itself.
pub(crate) fn topic_named<'a>(text: &'a str, stages: &'a [Stage]) -> Result<&'a str, Misuse> {
    if !text.contains('/') {
        return Ok(text);
    }
    let own_topics =
        stages.iter().filter_map(|stage| Some((stage.id.to_string(), stage.routes.first()?.first()?)));
    let (ids, topics): (Vec<_>, Vec<_>) = own_topics.unzip();
    match ids.iter().position(|id| id.eq_ignore_ascii_case(text)) {
        Some(nth) => Ok(topics[nth].as_str()),
        None => Err(Misuse(format!("--topic {text} is none of {}", ids.join(", ")))),
    }
}

/// Only a replay can print the `outlets` of Sinks.
fn matching(
    stages: &[Stage],
    outlets: impl IntoIterator<Item = Topic>,
    globs: &[String],
) -> Result<BTreeSet<Topic>, Misuse> {
    let outlets = Vec::from_iter(outlets);
    // The site itself writes health alerts, whatever its stages are.
    let health = Topic::new("", HEALTH_ALERTS);
    let written: BTreeSet<_> =
        stages.iter().flat_map(Stage::output_topics).chain(&outlets).chain([&health]).collect();
    let mut topics = BTreeSet::new();
    for glob in globs {
        let pattern = WildMatch::new(glob);
        let found: Vec<_> = written.iter().copied().filter(|topic| pattern.matches(topic)).collect();
        if found.is_empty() && !swale_crds::SHARED_TOPICS.iter().any(|topic| pattern.matches(topic)) {
            let names: Vec<_> = written.iter().map(|topic| topic.as_str()).collect();
            return Err(Misuse(format!("--topic {glob} matches none of {}", names.join(", "))));
        }
        topics.extend(found.into_iter().cloned());
    }
    Ok(topics)
}
