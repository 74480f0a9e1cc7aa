use std::io::{self, Write, stdout};

use serde::Serialize;
use swale_crds::{Inventories, Kind, MicroserviceId, ResourceId, Stage, Topic};

use crate::manifests::ManifestPaths;
use crate::print::printable;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    manifests: ManifestPaths,
    /// How to print it
    #[arg(long, short, default_value = "table")]
    output: Format,
    /// Show the names as a release with this topicPrefix has them
    #[arg(long, value_name = "PREFIX", default_value = "")]
    topic_prefix: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The pipeline as a tree
    Table,
    /// Each resource's ID, topics, groups and transactional IDs
    Json,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    kind: Kind,
    name: &'a str,
    microservice_id: &'a MicroserviceId,
    inputs: Vec<&'a Topic>,
    outputs: Vec<&'a Topic>,
    /// Its own, then those whose progress it looks up, and last its pool's.
    groups: Vec<String>,
    state_topics: [&'a Topic; 1],
    transactional_ids: Vec<String>,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let stages = self.manifests.load(&self.topic_prefix)?;
        let mut out = stdout().lock();
        match self.output {
            Format::Table => {
                writeln!(out, "gateway ─▶ {}", swale_crds::telemetry_topic(&self.topic_prefix))?;
                draw(&stages, None, "", &mut out)?;
                list_inventories(&Inventories::of(&stages), &mut out)?;
            }
            Format::Json => {
                let rows: Vec<_> = stages.iter().map(row).collect();
                writeln!(out, "{}", serde_json::to_string_pretty(&rows)?)?;
            }
        }
        Ok(())
    }
}

fn list_inventories(inventories: &Inventories, out: &mut impl Write) -> io::Result<()> {
    for group in std::collections::BTreeSet::from_iter(inventories.groups()) {
        let nodes = Vec::from_iter(inventories.nodes_of(group));
        let retired = nodes.iter().filter(|node| node.retired.is_some()).count();
        let plural = if nodes.len() == 1 { "" } else { "s" };
        let of_them = if retired > 0 { format!(", {retired} retired") } else { String::new() };
        writeln!(out, "Inventory of {}: {} node{plural}{of_them}", printable(group), nodes.len())?;
    }
    Ok(())
}

fn row(stage: &Stage) -> Row<'_> {
    // A Report's pods read more than its stage does.
    let more = stage.parameters.report().into_iter().flat_map(|report| &report.inputs);
    let inputs =
        Vec::from_iter(stage.inputs.iter().chain(more.filter(|input| !stage.inputs.contains(input))));
    let upstreams = inputs.iter().filter_map(|input| Some(input.upstream.as_ref()?.group.clone()));
    let pool = stage.pool.as_ref().map(|name| swale_crds::pool_group(stage.topic_prefix(), name));
    Row {
        kind: stage.id.kind,
        name: &stage.id.name,
        microservice_id: &stage.microservice_id,
        inputs: inputs.iter().map(|input| &input.topic).collect(),
        outputs: stage.output_topics(),
        groups: [stage.group.clone()].into_iter().chain(upstreams).chain(pool.clone()).collect(),
        state_topics: [&stage.state_topic],
        transactional_ids: [format!("{}*", stage.transactional_id_prefix())]
            .into_iter()
            .chain(pool.map(|group| format!("{group}_*")))
            .collect(),
    }
}

/// The stages whose first input `source` writes.
fn readers<'a>(stages: &'a [Stage], source: Option<&ResourceId>) -> Vec<&'a Stage> {
    let is_reader = |stage: &&Stage| {
        let inputs = stage.parameters.report().map_or(&stage.inputs, |report| &report.inputs);
        inputs[0].upstream.as_ref().map(|up| &up.id) == source
    };
    stages.iter().filter(is_reader).collect()
}

fn draw(stages: &[Stage], source: Option<&ResourceId>, indent: &str, out: &mut impl Write) -> io::Result<()> {
    let siblings = readers(stages, source);
    for (nth, stage) in (1..).zip(&siblings) {
        let (branch, stem) = if nth == siblings.len() { ("└─", "   ") } else { ("├─", "│  ") };
        writeln!(out, "{indent}{branch} {} ({})", stage.id, stage.microservice_id)?;
        let indent = format!("{indent}{stem}");
        let bar = if readers(stages, Some(&stage.id)).is_empty() { ' ' } else { '│' };
        writeln!(out, "{indent}{bar} {}", printable(&stage.describe()))?;
        for topic in stage.main_topics() {
            writeln!(out, "{indent}{bar} ─▶ {topic}")?;
        }
        draw(stages, Some(&stage.id), &indent, out)?;
    }
    Ok(())
}
