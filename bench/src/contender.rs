//! One run of one program on a topic that is already full.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use swale_tests::{PARTITIONS, Process, Site, scratch};

/// A run that is still going then is judged by what it has done.
const MAX_RUN: Duration = Duration::from_secs(40);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Contender {
    Swale,
    /// Swale with a process for each resource
    Unpooled,
    /// The build that `--other-build` names
    OtherBuild,
    Ceiling,
    Plain,
    Tuned,
    Processor,
    Flink,
}

/// What a contender is to do: the work of the resource `id` at `site`.
pub(crate) struct Job<'a> {
    pub(crate) site: &'a Site,
    pub(crate) id: &'a str,
    /// If not empty, it is to do the work of all these, from `id` on.
    pub(crate) pipeline: &'a [&'a str],
    pub(crate) window_minutes: u64,
    /// For all of Kafka Streams but the plain setting.
    pub(crate) heap: &'a str,
}

pub(crate) struct Run {
    /// Both over the second half of what it read, when a JVM is warm.
    pub(crate) a_cpu_second: f64,
    pub(crate) a_second: f64,
    pub(crate) peak_memory: f64,
    /// From its start.
    pub(crate) first_result: Option<f64>,
}

impl Contender {
    pub(crate) fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).unwrap().get_name().into()
    }

    pub(crate) fn start(self, &Job { site, id, pipeline, window_minutes, heap }: &Job<'_>) -> Vec<Process> {
        let (stage, brokers) = (site.stage(id), site.bootstrap_servers.as_str());
        let (kind, ids) = if pipeline.is_empty() {
            (stage.id.kind.to_string(), &[id][..])
        } else {
            ("Pipeline".into(), pipeline)
        };
        let outputs = |id: &&str| site.stage(id).routes[0].iter().map(|topic| topic.as_str());
        let (input, folder) = (stage.inputs[0].topic.as_str(), scratch(&stage.group));
        let mut command = match self {
            Self::Swale | Self::OtherBuild => return vec![site.server(&site.host(id)).process],
            Self::Unpooled => return site.ids().iter().map(|id| site.engine(id).process).collect(),
            Self::Ceiling => Command::new(env::current_exe().unwrap()),
            _ => Command::new("java"),
        };
        if self == Self::Ceiling {
            let rewritten = ids.iter().take_while(|id| !id.starts_with("WindowedAverage")).flat_map(outputs);
            command.args(["--ceiling", brokers, &stage.group, input]).args(rewritten);
        } else {
            if self != Self::Plain {
                command.args(["-XX:+UseSerialGC", &format!("-Xms{heap}"), &format!("-Xmx{heap}")]);
            }
            let built =
                env::var("SWALE_BENCH_BASELINE").expect("SWALE_BENCH_BASELINE is not set; use bench/run");
            let own = self.name();
            command.args([
                "-cp",
                &format!("{built}/classes:{built}/{own}/*:{built}/dependency/*"),
                "baseline.Main",
            ]);
            command.args([&self.name(), &kind, brokers, &stage.group, input]);
            command
                .args([Vec::from_iter(ids.iter().flat_map(outputs)).join(","), window_minutes.to_string()]);
        }
        vec![Process::start(command.current_dir(&folder), folder.join("log"))]
    }

    /// Follows the offsets that it commits, until they reach `readings`.
    pub(crate) fn run(self, job: &Job<'_>, readings: u64) -> Run {
        // Separate processes go each at its own pace, so they are judged by the whole run, up to the average.
        let is_whole = self == Self::Unpooled;
        let stage = job.site.stage(if is_whole { job.pipeline[2] } else { job.id });
        let mut config = job.site.client_config();
        config
            .set("group.id", &stage.group)
            .set("enable.auto.commit", "false")
            .set("fetch.wait.max.ms", "20");
        let results: BaseConsumer = config.create().unwrap();
        results.assign(&partitions(job.site.output(job.id))).unwrap();
        let offsets: BaseConsumer = config.set("isolation.level", "read_uncommitted").create().unwrap();

        let (began, mut processes) = (Instant::now(), self.start(job));
        let (mut marks, mut first_result) = (vec![(0, 0.0, 0.0)], None);
        while marks[marks.len() - 1].0 < readings
            && (began.elapsed() < MAX_RUN || is_whole || marks.len() < 4)
        {
            processes.iter_mut().for_each(|process| process.assert_running());
            assert!(began.elapsed() < 4 * MAX_RUN, "{}", processes[0].log());
            thread::sleep(LOOK_EVERY);
            if first_result.is_none() && results.poll(Duration::ZERO).is_some_and(|record| record.is_ok()) {
                first_result = Some(began.elapsed().as_secs_f64());
                results.unassign().unwrap();
            }
            let Ok(committed) = offsets.committed_offsets(partitions(&stage.inputs[0].topic), MAX_RUN) else {
                continue;
            };
            let read =
                committed.elements().iter().map(|at| at.offset().to_raw().unwrap().max(0) as u64).sum();
            if read > marks[marks.len() - 1].0 {
                marks.push((
                    read,
                    processes.iter().map(Process::cpu_seconds).sum(),
                    began.elapsed().as_secs_f64(),
                ));
            }
        }
        let last = marks[marks.len() - 1];
        let middle = marks.iter().rfind(|mark| mark.0 <= if is_whole { 0 } else { last.0 / 2 }).unwrap();
        let read = (last.0 - middle.0) as f64;
        Run {
            a_cpu_second: read / (last.1 - middle.1),
            a_second: read / (last.2 - middle.2),
            peak_memory: processes.iter().map(Process::peak_memory).sum(),
            first_result,
        }
    }
}

fn partitions(topic: &str) -> TopicPartitionList {
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    partitions
}
