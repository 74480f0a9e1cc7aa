//! The plan for a site whose resources all run in one process.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use swale_events::Timestamp;

use crate::inventory::{abbreviate, expand};
use crate::stage::{FORMAT_VERSION, check_version, tell_sinks_of_pasts};
use crate::{Earlier, InvalidStage, ResourceId, ResourceSummary, Stage, fill_in_times};

/// As JSON, it is the file that the operator gives an embedded site, and a part of a data folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct SitePlan {
    version: u32,
    /// Those that run, each after those that it reads. All have start times.
    pub stages: Vec<Stage>,
    /// Those that keep their positions and don't run: they are suspended, or read one that is.
    pub paused: Vec<Stage>,
    /// The condition of each resource that is not simply running. One that can't run is only here.
    pub conditions: Vec<ResourceSummary>,
    /// The stages have it too, but it outlasts a plan that has none.
    #[serde(default, rename = "siteStart", skip_serializing_if = "Option::is_none")]
    pub site_start: Option<Timestamp>,
}

impl Serialize for SitePlan {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut plan = self.clone();
        abbreviate(plan.stages.iter_mut().chain(&mut plan.paused));
        Self::serialize(&plan, to)
    }
}

impl<'de> Deserialize<'de> for SitePlan {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut plan = Self::deserialize(from)?;
        expand(plan.stages.iter_mut().chain(&mut plan.paused));
        Ok(plan)
    }
}

impl Default for SitePlan {
    fn default() -> Self {
        Self::new(Vec::new(), &[])
    }
}

impl SitePlan {
    pub fn new(mut stages: Vec<Stage>, suspended: &[ResourceId]) -> Self {
        let mut plan = Self {
            version: FORMAT_VERSION,
            stages: Vec::new(),
            paused: Vec::new(),
            conditions: Vec::new(),
            site_start: None,
        };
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

    /// Fills in its times by the operator's rules, as an edit of the `previous` plan, unless it has them already.
    pub fn fill_in_times(&mut self, previous: &Self, now: Timestamp) {
        let starts = previous.all_stages().filter_map(|stage| stage.start_time);
        self.site_start = starts.chain(previous.site_start).min();
        let has_times = self.all_stages().all(|stage| stage.start_time.is_some());
        let stages = self.stages.iter_mut().chain(&mut self.paused);
        if has_times {
            tell_sinks_of_pasts(stages);
        } else {
            fill_in_times(stages, |id| previous.earlier(id), self.site_start, now);
        }
        self.site_start = self.all_stages().filter_map(|stage| stage.start_time).chain(self.site_start).min();
    }

    fn earlier(&self, id: &ResourceId) -> Option<Earlier> {
        Earlier::of(self.all_stages().find(|stage| stage.id == *id)?)
    }

    /// The running totals that it starts anew, as an edit of the `previous` plan.
    pub fn edited_totals<'a>(&'a self, previous: &'a Self) -> impl Iterator<Item = &'a Stage> {
        let is_edited =
            |stage: &Stage| previous.earlier(&stage.id).is_some_and(|old| old.is_edited_into(stage));
        self.all_stages().filter(move |stage| stage.is_running_total() && is_edited(stage))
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
