//! The Sinks of a run in one process. Each has its own commit loop on the log, so none holds up a rule or another Sink.

use std::thread;
use std::time::{Duration, Instant};

use swale_crds::{Kind, PlanSummary, ResourceSummary, Stage};
use swale_events::{Timestamp, topics};
use swale_log::{Overflow, Record};
use swale_runtime::{MemoryRuntime, MemoryTask, SinkOptions};
use swale_stages::StageCounts;

/// Why a Sink that has no `--sinks` is idle.
pub const IDLE_SINK: &str = "it writes nothing without --sinks";
/// A replay ends after so long an outage, since nobody would wait for it.
const MAX_REPLAY_OUTAGE: Duration = Duration::from_secs(30);
const CHECK_EVERY: Duration = Duration::from_millis(20);

pub struct Sinks {
    resources: Vec<ResourceSummary>,
    /// Each with its resource's index.
    tasks: Vec<(usize, MemoryTask)>,
}

/// What the Sinks have done by the end of a run.
#[derive(Default)]
pub struct SinkOutcome {
    pub counts: Vec<StageCounts>,
    /// For each Sink that left events undelivered, a sentence that says so.
    pub shortfalls: Vec<String>,
}

impl Sinks {
    /// Without `options` they write to no store, and only those that `is_shown` run, to select their events.
    pub fn start(
        runtime: &MemoryRuntime,
        stages: &[Stage],
        options: Option<&SinkOptions>,
        overflow: Overflow,
        is_shown: impl Fn(&str) -> bool,
    ) -> Result<Self, swale_runtime::Error> {
        let mut sinks =
            Self { resources: stages.iter().map(ResourceSummary::of).collect(), tasks: Vec::new() };
        for (index, stage) in stages.iter().enumerate().filter(|(_, stage)| stage.id.kind == Kind::Sink) {
            let resource = &mut sinks.resources[index];
            if options.is_none() {
                resource.set_not_ready("Suspended", IDLE_SINK);
            }
            if options.is_some() || is_shown(&resource.id) {
                sinks.tasks.push((index, runtime.start_sink(stage, options, overflow)?));
            }
        }
        Ok(sinks)
    }

    /// The plan, as the console reads it.
    pub fn plan(&self) -> Record {
        Record::of(topics::PLAN, topics::PLAN_KEY, Timestamp::now(), &PlanSummary::new(self.resources()))
    }

    /// All resources, with each Sink's present condition.
    pub(crate) fn resources(&self) -> Vec<ResourceSummary> {
        let mut resources = self.resources.clone();
        for (index, task) in &self.tasks {
            let resource = &mut resources[*index];
            if task.has_finished() {
                resource.set_not_ready("EngineFailed", "it has stopped; see the log. ");
            } else if let Some((_, cause)) = task.outage() {
                resource.set_not_ready("StoreUnavailable", &(cause + ". "));
            }
            if let count @ 1.. = task.backlog().dropped() {
                resource.message += &format!("{count} events were dropped from its full backlog.");
            }
        }
        resources
    }

    /// How many events all their backlogs have dropped.
    pub(crate) fn dropped(&self) -> u64 {
        self.tasks.iter().map(|(_, task)| task.backlog().dropped()).sum()
    }

    /// For a replay: stops each Sink whose outage has lasted too long, and gives the first one's cause.
    pub fn give_up_on_outages(&self) -> Option<String> {
        let mut failed = self.tasks.iter().filter_map(|(index, task)| {
            let (_, cause) = task.outage().filter(|(length, _)| *length > MAX_REPLAY_OUTAGE)?;
            task.stop();
            Some(format!("{}: {cause}", self.resources[*index].id))
        });
        failed.next().inspect(|_| failed.for_each(drop))
    }

    /// Waits up to `timeout` for their backlogs to be delivered.
    pub fn finish(self, timeout: Duration) -> Result<SinkOutcome, swale_runtime::Error> {
        let (began, mut outcome) = (Instant::now(), SinkOutcome::default());
        self.tasks.iter().for_each(|(_, task)| task.backlog().close());
        while began.elapsed() < timeout && !self.tasks.iter().all(|(_, task)| task.has_finished()) {
            self.give_up_on_outages();
            thread::sleep(CHECK_EVERY);
        }
        for (index, task) in self.tasks {
            let (id, backlog, outage) = (&self.resources[index].id, task.backlog().clone(), task.outage());
            if backlog.dropped() > 0 {
                outcome
                    .shortfalls
                    .push(format!("{id}: {} events were dropped from its full backlog", backlog.dropped()));
            }
            if task.has_finished() && !task.is_stopped() {
                outcome.counts.extend(task.finish()?);
                continue;
            }
            // Its thread may be in a request that hangs, so it is not waited for.
            task.stop();
            let cause = outage.map_or("its store is too slow".into(), |(_, cause)| cause);
            outcome.shortfalls.push(format!(
                "{id}: {cause}; its last batch and {} more events are undelivered",
                backlog.waiting()
            ));
        }
        Ok(outcome)
    }
}
