use std::io::{Write, stdout};
use std::path::PathBuf;

use indicatif::ProgressBar;
use swale_crds::{API_VERSION, ResourceId};
use swale_standalone::{LearnError, Loss, Rate};

use crate::files::FileFlags;
use crate::manifests::ManifestPaths;
use crate::print::remark;
use crate::{Misuse, summary};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    manifests: ManifestPaths,
    /// The windowed resource, such as WindowedAverage/house
    #[arg(long = "for", value_name = "KIND/NAME")]
    target: ResourceId,
    /// A recorded log
    #[arg(long, short, value_name = "FILE", required = true, num_args = 1..)]
    input: Vec<PathBuf>,
    /// The share of readings to lose, such as 0.5; a `spread` from 0.05 to 0.7; or as much as is `seen` in the log
    #[arg(long, value_name = "SHARE", default_value = "spread")]
    loss: Rate,
    /// Lose them in runs of this mean length
    #[arg(long, value_name = "READINGS", value_parser = clap::value_parser!(u32).range(1..))]
    burst: Option<u32>,
    /// Also take each node out altogether, for this share of the time
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
    nodes_out: f64,
    /// The same seed gives the same model
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The model's name [default: the resource's]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    reading: FileFlags,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let id: ResourceId = format!("ErrorModel/{}", self.name.as_ref().unwrap_or(&self.target.name))
            .parse()
            .map_err(Misuse)?;
        let stages = swale_standalone::load_for_learning(&self.manifests.find()?, &self.target)?;
        let recording = self.reading.read(&self.input)?;
        recording.check_times()?;
        summary::of_files(&recording, "to learn from");
        let log: Vec<_> = recording.events().collect::<Result<_, _>>()?;
        let loss = Loss {
            rate: self.loss,
            burst: self.burst.map(f64::from),
            nodes_out: self.nodes_out,
            seed: self.seed,
        };
        let bar = ProgressBar::no_length();
        let learned = swale_standalone::learn(stages, &log, &loss, |done, runs| {
            bar.set_length(runs as u64);
            bar.set_position(done as u64);
        });
        bar.finish_and_clear();
        let learned = learned.map_err(|error| match error {
            LearnError::Unfit(message) => Misuse(message).into(),
            other => anyhow::Error::from(other),
        })?;

        let (windows, full, lost) =
            (learned.gap_free_windows, learned.model.expected_readings, 100.0 * learned.loss_in_log);
        remark(format!(
            "{windows} windows are gap-free, with {full} readings; the log itself lacks {lost:.1}%. On a held-out fifth:"
        ));
        for trial in &learned.trials {
            let (nominal, coverage) = (100.0 * trial.confidence, 100.0 * trial.coverage);
            let (width, constant) = (trial.width, trial.constant_width);
            remark(format!(
                "  {nominal:.0}% bounds cover {coverage:.1}%, at ±{width:.4} on average; one constant bound is ±{constant:.4}"
            ));
        }
        // JSON is YAML too, and a node a line keeps the file short.
        let (mut out, model) = (stdout().lock(), learned.model);
        writeln!(
            out,
            "apiVersion: {API_VERSION}\nkind: ErrorModel\nmetadata:\n  name: {:?}\nspec:",
            id.name
        )?;
        writeln!(out, "  microserviceId: {}\n  expectedReadings: {full}", model.microservice_id)?;
        model.least_scale.iter().try_for_each(|least| writeln!(out, "  leastScale: {least}"))?;
        writeln!(out, "  tree:")?;
        model.tree.iter().try_for_each(|node| Ok(writeln!(out, "    - {}", serde_json::to_string(node)?)?))
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..1.0).contains(share)).ok_or("use a share from 0 to below 1")
}
