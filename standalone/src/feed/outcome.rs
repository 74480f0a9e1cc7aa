//! Asks a console what has become of a feed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use std::{io, thread};

use backon::{BlockingRetryable, ExponentialBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use swale_crds::Gives;
use swale_events::{Name, Reason, Timestamp};

use super::settling::{Countdown, Pipeline};
use crate::{ConsoleClient, ConsoleError};

const ASK_EVERY: Duration = Duration::from_millis(500);
/// Stages report a burst of discarded readings within so long of its end.
const REPORT_DELAY: Duration = Duration::from_millis(2_500);
/// Counts that still rise after so many such delays come from live devices.
const MAX_RECOUNTS: usize = 4;
const PAGE: usize = 1_000;
/// These say why a result is missing, or are about the site. No reading was left out for them.
const NOT_OF_READINGS: [Reason; 8] = [
    Reason::QuorumNotMet,
    Reason::CoverageNotMet,
    Reason::InputMissing,
    Reason::ConstantMissing,
    Reason::TooFewNeighbours,
    Reason::Learning,
    Reason::Forgotten,
    Reason::ClockSetBack,
];

/// The nodes of a feed, by their group.
pub type Nodes = BTreeMap<Name, BTreeSet<Name>>;

/// A console, and what it had counted before the feed.
pub struct FeedWatch {
    console: ConsoleClient,
    before: Problems,
}

/// What the stages have made of a feed.
pub struct FeedOutcome {
    /// By reason.
    pub unused: BTreeMap<Name, Unused>,
    /// The resources that haven't read it, each with the cause.
    pub stopped: BTreeMap<String, String>,
    pub has_ingestion: bool,
}

#[derive(Default, PartialEq)]
pub struct Unused {
    /// The console may not have been told of the last few.
    pub count: u64,
    pub sources: BTreeSet<Name>,
    /// The names of the readings.
    pub names: BTreeSet<Name>,
    /// Of one case.
    pub message: Option<String>,
}

type Problems = BTreeMap<Subject, Problem>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    sender: Option<Name>,
    reason: Name,
    /// An older console has one row for each device and reason.
    #[serde(default)]
    gist: Name,
}

#[derive(Deserialize)]
struct Problem {
    #[serde(flatten)]
    subject: Subject,
    count: u64,
    first: Timestamp,
    sources: Vec<Name>,
    names: Vec<Name>,
    message: Option<String>,
}

impl FeedOutcome {
    /// Whether every reading is in the figures. A repeat is there already, and a missing value is no reading.
    pub fn is_whole(&self) -> bool {
        let is_harmless = |reason: &Name| is_among(reason, &[Reason::Duplicate, Reason::MissingValue]);
        self.has_ingestion && self.stopped.is_empty() && self.unused.keys().all(is_harmless)
    }
}

fn is_among(name: &str, reasons: &[Reason]) -> bool {
    reasons.iter().any(|reason| name == <&str>::from(reason))
}

impl Subject {
    fn concerns(&self, nodes: &Nodes) -> bool {
        let is_fed = match (&self.node_group_id, &self.node_id) {
            (Some(group), Some(node)) => nodes.get(group).is_some_and(|nodes| nodes.contains(node)),
            (Some(group), None) => nodes.contains_key(group),
            (None, _) => self.sender.is_none(),
        };
        is_fed && !is_among(&self.reason, &NOT_OF_READINGS)
    }
}

impl FeedWatch {
    /// Call it before the feed.
    pub fn start(console: ConsoleClient) -> Result<Self, ConsoleError> {
        console.ask("pipeline", None)?;
        let mut watch = Self { console, before: Problems::new() };
        while watch.ask::<Pipeline>("pipeline")?.catching_up {
            thread::sleep(ASK_EVERY);
        }
        watch.before = watch.problems()?;
        Ok(watch)
    }

    /// Call it after the feed. It tells `progress` what it waits for.
    pub fn wait(&self, nodes: &Nodes, mut progress: impl FnMut(String)) -> Result<FeedOutcome, ConsoleError> {
        let mut pipeline: Pipeline = self.ask("pipeline")?;
        let mut countdown = Countdown::new(pipeline.now);
        loop {
            let awaited = match pipeline.catching_up {
                true => Some("the console is still reading the past".into()),
                false => countdown.update(&pipeline.resources),
            };
            let Some(awaited) = awaited else { break };
            progress(awaited);
            thread::sleep(ASK_EVERY);
            pipeline = self.ask("pipeline")?;
        }
        progress("all stages have settled; counting what was not used".into());
        let mut unused = self.unused(nodes)?;
        for _ in 0..MAX_RECOUNTS {
            thread::sleep(REPORT_DELAY);
            if std::mem::replace(&mut unused, self.unused(nodes)?) == unused {
                break;
            }
        }
        let has_ingestion = pipeline.resources.iter().any(|one| one.gives == Some(Gives::Measurements));
        Ok(FeedOutcome { unused, stopped: countdown.stopped, has_ingestion })
    }

    fn unused(&self, nodes: &Nodes) -> Result<BTreeMap<Name, Unused>, ConsoleError> {
        let mut unused = BTreeMap::<_, Unused>::new();
        for (subject, problem) in self.problems()?.into_iter().filter(|(subject, _)| subject.concerns(nodes))
        {
            // A console that has forgotten a problem counts it anew.
            let before = self.before.get(&subject).filter(|before| before.first >= problem.first);
            let count = problem.count.saturating_sub(before.map_or(0, |before| before.count));
            if count > 0 {
                let sum = unused.entry(subject.reason).or_default();
                sum.count += count;
                sum.sources.extend(problem.sources);
                sum.names.extend(problem.names);
                sum.message = sum.message.take().or(problem.message);
            }
        }
        Ok(unused)
    }

    fn problems(&self) -> Result<Problems, ConsoleError> {
        #[derive(Deserialize)]
        struct Page {
            problems: Vec<Problem>,
        }
        let mut problems = Problems::new();
        for offset in (0..).step_by(PAGE) {
            let page: Page = self.ask(&format!("problems?limit={PAGE}&offset={offset}"))?;
            let is_last = page.problems.len() < PAGE;
            problems.extend(page.problems.into_iter().map(|problem| (problem.subject.clone(), problem)));
            if is_last {
                break;
            }
        }
        Ok(problems)
    }

    /// It outlasts a restart of the console.
    fn ask<T: DeserializeOwned>(&self, path: &str) -> Result<T, ConsoleError> {
        let is_passing =
            |error: &_| matches!(error, ConsoleError::Unreachable(_) | ConsoleError::Answered(500.., _));
        let backoff = ExponentialBuilder::new().with_max_times(6);
        let ask = || self.console.ask(path, None);
        let answer = ask.retry(backoff).sleep(thread::sleep).when(is_passing).call()?;
        Ok(serde_json::from_value(answer).map_err(io::Error::from)?)
    }
}
