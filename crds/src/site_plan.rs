//! The plan for a site whose resources all run in one process.

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use crate::stage::{FORMAT_VERSION, check_version, tell_sinks_of_pasts};
use crate::{InvalidStage, ResourceId, ResourceSummary, Stage};

/// As JSON, it is the file that the operator gives an embedded site, and a part of a data folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SitePlan {
    version: u32,
    /// Those that run, each after those that it reads. All have start times.
    pub stages: Vec<Stage>,
    /// Those that keep their positions and don't run: they are suspended, or read one that is.
    pub paused: Vec<Stage>,
    /// The condition of each resource that is not simply running. One that can't run is only here.
    pub conditions: Vec<ResourceSummary>,
}

impl Default for SitePlan {
    fn default() -> Self {
        Self::new(Vec::new(), &[])
    }
}

impl SitePlan {
    pub fn new(mut stages: Vec<Stage>, suspended: &[ResourceId]) -> Self {
        let mut plan =
            Self { version: FORMAT_VERSION, stages: Vec::new(), paused: Vec::new(), conditions: Vec::new() };
        // A Sink takes events as they come, so a source that is stopped doesn't stop it.
        while let Some(next) = stages.iter().position(|stage| {
            !suspended.contains(&stage.id)
                && (stage.outlet().is_some() || plan.missing_source(stage).is_none())
        }) {
            plan.stages.push(stages.remove(next));
        }
        for stage in &stages {
            let (reason, message) = match plan
                .missing_source(stage)
                .filter(|_| !suspended.contains(&stage.id))
            {
                Some(source) => ("SourceSuspended", format!("it waits for {source}, which is not running")),
                None => ("Suspended", "spec.runtime suspends it; the position is kept".into()),
            };
            plan.conditions.push(ResourceSummary::not_ready(&stage.id, reason, message));
        }
        Self { paused: stages, ..plan }
    }

    pub fn from_json(json: &str) -> Result<Self, InvalidStage> {
        check_version(json)?;
        Ok(serde_json::from_str(json)?)
    }

    fn missing_source<'a>(&self, stage: &'a Stage) -> Option<&'a ResourceId> {
        let mut sources = stage.inputs.iter().filter_map(|input| Some(&input.upstream.as_ref()?.id));
        sources.find(|source| self.stages.iter().all(|running| running.id != **source))
    }

    pub fn all_stages(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().chain(&self.paused)
    }

    /// Gives a start time to each stage that has none, by the operator's rule, as an edit of the `previous` plan.
    pub fn set_start_times(&mut self, previous: &Self, now: Timestamp) {
        for stage in self.stages.iter_mut().chain(&mut self.paused).filter(|stage| stage.start_time.is_none())
        {
            let earlier = previous.all_stages().find(|earlier| earlier.id == stage.id).and_then(|earlier| {
                let inputs = earlier.inputs.iter().map(|input| input.topic.as_str());
                Some((earlier.start_time?, stage.carries_on(&earlier.microservice_id, inputs)))
            });
            stage.start_time = Some(start_time(earlier, now));
        }
        tell_sinks_of_pasts(self.stages.iter_mut().chain(&mut self.paused));
    }

    /// Every resource with its condition, as the console shows it.
    pub fn resources(&self) -> Vec<ResourceSummary> {
        let mut resources: Vec<_> = self.all_stages().map(ResourceSummary::of).collect();
        for condition in &self.conditions {
            match resources.iter_mut().find(|resource| resource.id == condition.id) {
                Some(resource) => resource.set_not_ready(&condition.reason, &condition.message),
                None => resources.push(condition.clone()),
            }
        }
        resources
    }
}

/// When a computation starts, given its resource's earlier start time, and whether it [carries on](Stage::carries_on).
pub fn start_time(earlier: Option<(Timestamp, bool)>, now: Timestamp) -> Timestamp {
    match earlier {
        Some((start, true)) => start,
        // Engines take the later start for the newer computation, even if this machine's clock went back.
        Some((start, false)) => now.max(start + 1),
        None => now,
    }
}
