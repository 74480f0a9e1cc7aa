//! Which edits take effect. One that would stop its own resource, or any other, is held back, and the resource keeps its
//! last good spec.
//!
//! Whichever specs are chosen go through one plan together, so a last good spec follows the rules of conflict, and the
//! edits of what it reads, like any other.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::{Cause, Planned, Problem, Resource, ResourceId, Runtime, Stage};

use crate::status::{Phase, Readiness};
use crate::totals;

/// The specs that one resource could run with.
pub(crate) struct Versions {
    id: ResourceId,
    present: Result<Resource, Vec<Problem>>,
    /// None unless the resource has been edited since.
    last_good: Option<Resource>,
    has_run: bool,
}

impl Versions {
    pub(crate) fn new(id: ResourceId, mut manifest: Value, last_good: Option<&Value>) -> Self {
        let (present, has_run) = (Resource::decode(&manifest), last_good.is_some());
        let earlier = last_good.filter(|last_good| **last_good != manifest["spec"]);
        let last_good = earlier.and_then(|earlier| {
            manifest["spec"] = scaled_as(&manifest["spec"], earlier);
            Resource::decode(&manifest).ok()
        });
        Self { id, present, last_good, has_run }
    }
}

/// `last_good` with the present `suspend` and `replicas`, so that whatever runs can be stopped and scaled.
fn scaled_as(present: &Value, last_good: &Value) -> Value {
    let mut runtime = last_good["runtime"].as_object().cloned().unwrap_or_default();
    for field in ["suspend", "replicas"] {
        let is_valid =
            |value| Runtime::deserialize(json!({field: value})).is_ok_and(|read| read.replicas >= 0);
        match present["runtime"].get(field) {
            Some(value) => runtime.extend(is_valid(value).then(|| (field.into(), value.clone()))),
            None => drop(runtime.remove(field)),
        }
    }
    let mut spec = last_good.as_object().cloned().unwrap_or_default();
    // Null counts as absent, and an ErrorModel has no such field.
    spec.insert("runtime".into(), if runtime.is_empty() { Value::Null } else { runtime.into() });
    spec.into()
}

/// The plan of one choice of specs.
pub(crate) struct Trial {
    pub(crate) plan: Vec<Planned>,
    /// The resources that can't run, each after those that it reads.
    stalled: Vec<(ResourceId, Readiness)>,
}

impl Trial {
    pub(crate) fn readiness(&self, id: &ResourceId) -> Option<&Readiness> {
        self.stalled.iter().find(|(stalled, _)| stalled == id).map(|(_, readiness)| readiness)
    }

    fn first_stalled(&self, among: &BTreeSet<&ResourceId>) -> Option<&(ResourceId, Readiness)> {
        self.stalled.iter().find(|(id, _)| among.contains(id))
    }
}

pub(crate) struct Edits<'a> {
    pub(crate) resources: &'a [Versions],
    pub(crate) topic_prefix: &'a str,
    /// What keeps a stage from using its topics.
    pub(crate) obstacle: &'a dyn Fn(&Stage) -> Option<Readiness>,
}

impl Edits<'_> {
    /// The plan to run, and why each edit that it leaves out is held back.
    pub(crate) fn settle(&self) -> (Trial, BTreeMap<ResourceId, Readiness>) {
        let mut held = BTreeSet::new();
        let mut trial = self.try_holding(&held);
        let edited: BTreeSet<_> =
            self.resources.iter().filter(|one| one.last_good.is_some()).map(|one| &one.id).collect();
        if edited.is_empty() || trial.stalled.is_empty() {
            return (trial, BTreeMap::new());
        }
        let before = self.try_holding(&edited);
        let have_run = self.resources.iter().filter(|one| one.has_run).map(|one| &one.id);
        let running: BTreeSet<_> = have_run.filter(|id| before.readiness(id).is_none()).collect();

        // All are tried at once, since some edits are good only together, as when a quantity is renamed.
        while let Some((stopped, _)) = trial.first_stalled(&running) {
            let mut suspects: Vec<_> = edited.difference(&held).copied().collect();
            suspects.sort_by_key(|id| *id != stopped);
            let cures = |id: &&ResourceId| {
                let held = held.iter().copied().chain([*id]).collect();
                self.try_holding(&held).readiness(stopped).is_none()
            };
            let culprits =
                suspects.iter().copied().find(cures).map_or_else(|| suspects.clone(), |id| vec![id]);
            held.extend(culprits);
            trial = self.try_holding(&held);
        }

        // Each that is held gets a trial of its own, which either clears it or says what is wrong with it.
        loop {
            let mut refusals = BTreeMap::new();
            let cleared = held.iter().copied().find_map(|id| {
                let alone = self.try_holding(&(&held - &BTreeSet::from([id])));
                let Some((stopped, readiness)) = alone.first_stalled(&running) else {
                    return Some((id, alone));
                };
                let refusal = alone.readiness(id).cloned().unwrap_or_else(|| would_stop(stopped, readiness));
                refusals.insert(id.clone(), refusal);
                None
            });
            let Some((id, better)) = cleared else { return (trial, refusals) };
            held.remove(id);
            trial = better;
        }
    }

    /// Plans with the last good specs of `held`, and the present ones of the rest.
    fn try_holding(&self, held: &BTreeSet<&ResourceId>) -> Trial {
        let (mut resources, mut stalled) = (Vec::new(), Vec::new());
        for Versions { id, present, last_good, .. } in self.resources {
            match last_good.as_ref().filter(|_| held.contains(id)).map_or(present.as_ref(), Ok) {
                Ok(resource) => resources.push(resource.clone()),
                Err(problems) => stalled.push((id.clone(), Readiness::of_problems(problems))),
            }
        }
        let plan = swale_crds::plan(&resources, self.topic_prefix);
        for Planned { id, outcome, .. } in &plan {
            let readiness = match outcome {
                Ok(stage) => (self.obstacle)(stage).filter(holds_edits_back),
                Err(problems) => Some(Readiness::of_problems(problems)),
            };
            stalled.extend(readiness.map(|readiness| (id.clone(), readiness)));
        }
        Trial { plan, stalled }
    }
}

/// A lost total can't be brought back, so an edit also waits while that isn't known.
fn holds_edits_back(obstacle: &Readiness) -> bool {
    obstacle.phase == Phase::Stalled || obstacle.reason == totals::REASON
}

fn would_stop(other: &ResourceId, readiness: &Readiness) -> Readiness {
    if readiness.reason == totals::REASON {
        return readiness.clone();
    }
    let reason = if readiness.is(Cause::Conflict) { readiness.reason } else { "InUse" };
    let message = format!(
        "this edit would stop {other} ({}); undo it, or change or delete that resource too",
        readiness.message
    );
    Readiness::new(Phase::Stalled, reason, message)
}

#[cfg(test)]
mod tests;
