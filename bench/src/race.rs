//! Swale, Kafka Streams, Flink and the ceiling take turns at the same records on the same broker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use swale_tests::{Brokers, Site, scratch};

use crate::contender::Contender::{
    self, Ceiling, Flink, OtherBuild, Plain, Processor, Swale, Tuned, Unpooled,
};
use crate::contender::{Job, Run};
use crate::figures::Figures;
use crate::workload::{Reading, Workload};

const AVERAGE: &str = "WindowedAverage/a";
const PIPELINE: [&str; 4] = ["Ingestion/site", "Splitter/site", AVERAGE, "Threshold/hot"];
const TIME_TO_SETTLE: Duration = Duration::from_secs(12);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How often each contender runs
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    #[arg(long, default_value_t = 8_000_000)]
    readings: u64,
    /// Only these contenders, besides Swale
    #[arg(long, value_delimiter = ',', default_value = "unpooled,ceiling,plain,tuned,processor,flink")]
    against: Vec<Contender>,
    /// For tuned Kafka Streams, and for Flink; by default 96m for one stage, and 512m for the pipeline
    #[arg(long)]
    heap: Option<String>,
    /// Another build of `swale`, such as a release's, for `pipeline`, `stages` and `replay` to compare with
    #[arg(long, value_name = "FILE", value_parser = |file: &str| std::fs::canonicalize(file))]
    pub(crate) other_build: Option<PathBuf>,
}

/// A broker with one workload on a topic.
struct Track<'a> {
    options: &'a Options,
    brokers: Brokers,
    workload: Workload,
    input: String,
    runs: usize,
    /// The resources whose work each contender does together; none for one stage at a time.
    pipeline: &'a [&'a str],
}

pub(crate) fn pipeline(options: &Options, figures: &mut Figures) {
    let mut track = Track::new(options, Workload::new(10_000, 100, options.readings), Reading::telemetry);
    track.pipeline = &PIPELINE;
    track.race(PIPELINE[0], 5, &[OtherBuild, Unpooled, Ceiling, Tuned, Processor, Flink], figures);
}

/// Whether a build knows the kind. A pool has one HealthCheck, so a race is fair only if both builds run it.
fn has_health_checks(build: &Path) -> bool {
    let file = scratch("other-build").join("site.yaml");
    let manifests = "
{apiVersion: swale.dev/v1alpha1, kind: Ingestion, metadata: {name: site}, spec: {quantities: [{name: t, unit: celsius}]}}
---
{apiVersion: swale.dev/v1alpha1, kind: HealthCheck, metadata: {name: site}, spec: {from: Ingestion/site}}";
    std::fs::write(&file, manifests).unwrap();
    Command::new(build).arg("plan").arg(file).output().unwrap().status.success()
}

pub(crate) fn stages(options: &Options, figures: &mut Figures) {
    let workload = Workload::new(10_000, 100, options.readings);
    let mut track = Track::new(options, workload, Reading::telemetry);
    track.race("Ingestion/site", 0, &[OtherBuild, Ceiling, Plain, Tuned], figures);
    track = Track::new(options, workload, Reading::measurement);
    track.race("Splitter/site", 0, &[OtherBuild, Ceiling, Plain, Tuned], figures);
    track.race(AVERAGE, 5, &[OtherBuild, Ceiling, Plain, Tuned, Processor], figures);

    for contender in track.entered(&[Plain, Tuned]) {
        let site = track.site(5);
        let process = contender.start(&track.job(&site, AVERAGE, 5)).remove(0);
        thread::sleep(TIME_TO_SETTLE);
        figures.add(&format!("idle, {}: memory", contender.name()), "MiB", [process.memory()]);
        figures.add(
            &format!("idle, {}: of which its own", contender.name()),
            "MiB",
            [process.private_memory()],
        );
    }
}

pub(crate) fn shapes(options: &Options, figures: &mut Figures) {
    let track = |nodes, groups, readings| {
        Track::new(options, Workload::new(nodes, groups, readings), Reading::measurement)
    };
    let mut usual = track(10_000, 100, options.readings);
    let [_, base, long] = [1, 5, 60].map(|minutes| usual.race(AVERAGE, minutes, &[Tuned], figures));
    drop(usual);
    figures.add("cost of a reading, from 5 to 60 minutes", "times", [base / long]);
    let large = track(100_000, 1_000, options.readings).race(AVERAGE, 5, &[Tuned], figures);
    figures.add("cost of a reading, at ten times the nodes", "times", [base / large]);
    track(6, 1, options.readings / 2).race(AVERAGE, 5, &[Tuned], figures);
}

impl<'a> Track<'a> {
    fn new(options: &'a Options, workload: Workload, event: fn(&Reading) -> String) -> Self {
        // The readings are older than any retention.
        let forgets_nothing = "log.retention.check.interval.ms=86400000\nlog.initial.task.delay.ms=86400000";
        let brokers = Brokers::start_with(
            &format!("bench-broker-{}", swale_tests::free_port()),
            1,
            "",
            forgets_nothing,
            &[],
        );
        let site = Site::new(&brokers, "input", &[]);
        let input = site.topic("sensor_telemetry_event");
        workload.write(&site, &input, event);
        Self { options, brokers, workload, input, runs: 0, pipeline: &[] }
    }

    fn entered(&self, others: &[Contender]) -> Vec<Contender> {
        let is_entered = |one: &&Contender| match one {
            OtherBuild => self.options.other_build.is_some(),
            _ => self.options.against.contains(one),
        };
        [Swale].iter().chain(others.iter().filter(is_entered)).copied().collect()
    }

    /// With empty topics of its own.
    fn site(&mut self, minutes: u64) -> Site {
        self.runs += 1;
        let average = format!(
            "{{quantity: t, groupBy: Group, window: {{size: {}m, hop: 1m, grace: 0s}}}}",
            minutes.max(1)
        );
        let resources = [
            (PIPELINE[0], "quantities: [{name: t, unit: celsius}]"),
            (AVERAGE, &average),
            (PIPELINE[3], "{from: WindowedAverage/a, above: 22.8}"),
        ];
        let mut site = Site::new(&self.brokers, &format!("run-{}", self.runs), &resources);
        if !self.pipeline.is_empty() {
            site.ids().iter().for_each(|id| site.set_start_time(id, None));
        }
        site
    }

    fn job(&self, site: &'a Site, id: &'a str, window_minutes: u64) -> Job<'a> {
        let heap =
            self.options.heap.as_deref().unwrap_or(if self.pipeline.is_empty() { "96m" } else { "512m" });
        Job { site, id, pipeline: self.pipeline, window_minutes, heap }
    }

    /// Gives Swale's readings a CPU-second.
    fn race(&mut self, id: &str, minutes: u64, others: &[Contender], figures: &mut Figures) -> f64 {
        let size = if id == AVERAGE { format!(", {minutes}m") } else { String::new() };
        let has_windows = id == AVERAGE || !self.pipeline.is_empty();
        let kind = if self.pipeline.is_empty() { id.split('/').next().unwrap() } else { "The pipeline" };
        let title = format!("{kind}, {}{size}", self.workload);
        let mut results: Vec<(_, Vec<Run>)> =
            self.entered(others).into_iter().map(|one| (one, Vec::new())).collect();
        let mut ours = BTreeMap::new();
        for round in 0..self.options.rounds {
            for (contender, runs) in &mut results {
                let mut site = self.site(minutes);
                site.other_build = self.options.other_build.clone().filter(|_| *contender == OtherBuild);
                site.redirect(id, &self.input);
                if matches!(contender, Swale | OtherBuild) && !self.pipeline.is_empty() {
                    if site.other_build.as_deref().is_none_or(has_health_checks) {
                        site.pool_all("bench");
                    } else {
                        println!("The other build has no HealthCheck, so it runs one stage fewer.");
                        self.pipeline.iter().for_each(|id| site.move_to(id, Some("bench")));
                    }
                }
                runs.push(contender.run(&self.job(&site, id, minutes), self.workload.readings));
                match contender {
                    _ if !has_windows || round > 0 => {}
                    Swale => ours = windows(&site),
                    Ceiling | Unpooled | OtherBuild => {}
                    _ => {
                        let agreed = witness(&ours, &windows(&site));
                        figures.add(
                            &format!("{title}, {}: equal to ours", contender.name()),
                            "windows",
                            [agreed],
                        );
                    }
                }
            }
        }
        let mut speeds = Vec::new();
        for (contender, runs) in &results {
            let what = |measure: &str| format!("{title}, {}: {measure}", contender.name());
            speeds.push(figures.add(
                &what("work"),
                "readings a CPU-second",
                runs.iter().map(|run| run.a_cpu_second),
            ));
            figures.add(&what("wall"), "readings a second", runs.iter().map(|run| run.a_second));
            figures.add(&what("peak memory"), "MiB", runs.iter().map(|run| run.peak_memory));
            if runs.iter().any(|run| run.first_result.is_some()) {
                figures.add(&what("first result"), "s", runs.iter().filter_map(|run| run.first_result));
            }
            if *contender != Swale {
                figures.add(
                    &what("Swale's work as a multiple"),
                    "times",
                    [speeds[0] / speeds[speeds.len() - 1]],
                );
            }
        }
        speeds[0]
    }
}

/// Each result's nodes and value, by its group and its window's start.
type Windows = BTreeMap<(String, i64), (u64, f64)>;

fn windows(site: &Site) -> Windows {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Result {
        node_group_id: String,
        window: swale_events::Window,
        contributing_nodes: u64,
        value: f64,
    }
    let records = site.read(site.output(AVERAGE));
    let results = records.iter().map(|record| serde_json::from_str::<Result>(&record.text).unwrap());
    results
        .map(|one| ((one.node_group_id, one.window.start.0), (one.contributing_nodes, one.value)))
        .collect()
}

/// Fails unless every window that Kafka Streams closed is the same in ours, and says how many those are.
fn witness(ours: &Windows, theirs: &Windows) -> f64 {
    for (window, (nodes, value)) in theirs {
        let found = ours.get(window);
        let is_same = found.is_some_and(|ours| ours.0 == *nodes && (ours.1 - value).abs() < 1e-9);
        assert!(is_same, "{window:?} has {nodes} nodes and {value} there, and {found:?} here");
    }
    theirs.len() as f64
}
