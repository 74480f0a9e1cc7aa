use std::collections::BTreeSet;
use std::io::{self, BufWriter, stdout};
use std::path::PathBuf;

use swale_crds::{Kind, Stage, Topic};
use swale_events::topics::{DEAD_LETTERS, NOTICES};
use swale_service::Service;
use swale_stages::Event;
use swale_standalone::{LiveError, Pipeline};
use wildmatch::WildMatch;

use crate::files::FileFlags;
use crate::print::{self, Format, Printer};
use crate::servers::{Listen, block_on};
use crate::summary::Tally;
use crate::{Misuse, summary};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A manifest, or a folder of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Replay a file of readings (`-` is standard input), and exit; without it, run live
    #[arg(long, short, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// Print the topics that match, instead of the ends of the pipeline
    #[arg(long, short, value_name = "GLOB")]
    topic: Vec<String>,
    #[arg(long, short, default_value = "table")]
    output: Format,
    /// Add six simulated greenhouse sensors to a live run
    #[arg(long, conflicts_with = "input")]
    simulate: bool,
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    reading: FileFlags,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let stages = swale_standalone::load_manifests(&self.paths, "")?;
        let topics = if self.topic.is_empty() { ends(&stages) } else { matching(&stages, &self.topic)? };
        if self.input.is_empty() {
            block_on(self.live(&stages, topics))
        } else {
            self.replay(&stages, &topics)
        }
    }

    fn replay(&self, stages: &[Stage], topics: &BTreeSet<Topic>) -> anyhow::Result<()> {
        let recording = self.reading.read(&self.input)?;
        recording.check_times()?;
        let mut printer = Printer::start(self.output, stages, BufWriter::new(stdout()))?;
        let (mut pipeline, mut tally) = (Pipeline::new(stages), Tally::default());
        pipeline.replay(&recording, &mut |event| {
            tally.count(event);
            if topics.contains(event.topic) {
                tally.printed += 1;
                printer.print(event)?;
            }
            Ok(())
        })?;
        printer.flush()?;
        summary::of_replay(&recording, &pipeline, &tally);
        Ok(())
    }

    async fn live(&self, stages: &[Stage], topics: BTreeSet<Topic>) -> anyhow::Result<()> {
        let mut service = Service::default();
        service.stop = swale_service::stop_on_signal()?;
        let doors = self.listen.open().await?;
        let url = format!("http://{}{}", doors.http.local_addr()?, swale_gateway::TELEMETRY_PATH);
        print::remark(format!("Taking readings at {url} (Ctrl-C stops)"));
        let mut printer = Printer::start(self.output, stages, stdout())?;
        let sink = move |event: Event<'_>| -> io::Result<()> {
            if topics.contains(event.topic) {
                printer.print(event)?;
            } else if [NOTICES, DEAD_LETTERS].contains(&event.topic.as_str()) {
                // The summary is far off, and whoever is trying a device wants to know now.
                print::remark(printer.table_row(event)?);
            }
            printer.flush()
        };
        match swale_standalone::run_live(stages, doors, self.simulate, service, sink).await {
            Ok(pipeline) => summary::of_rejections(&pipeline, &Tally::default()),
            Err(LiveError::Output(error)) => return Err(error.into()),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// The stages' own topics that no stage reads, and those that only an Actuator does.
fn ends(stages: &[Stage]) -> BTreeSet<Topic> {
    let read: BTreeSet<_> =
        stages.iter().filter(|stage| stage.id.kind != Kind::Actuator).flat_map(Stage::input_topics).collect();
    let own = stages.iter().flat_map(|stage| &stage.routes).map(|route| &route[0]);
    own.filter(|topic| !read.contains(topic)).cloned().collect()
}

fn matching(stages: &[Stage], globs: &[String]) -> Result<BTreeSet<Topic>, Misuse> {
    let written: BTreeSet<_> = stages.iter().flat_map(Stage::output_topics).collect();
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
