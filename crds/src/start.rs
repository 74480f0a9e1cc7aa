//! The times that the plan can't know: when each computation began, how far back it computes its history, and when the
//! site began. The operator and a site on a data folder both fill them in here.

use std::collections::BTreeMap;

use swale_events::Timestamp;

use crate::stage::tell_sinks_of_pasts;
use crate::{ResourceId, Stage};

/// What is on record of a resource's computation from before the present plan.
pub struct Earlier {
    pub microservice_id: String,
    pub inputs: Vec<String>,
    pub start_time: Timestamp,
    pub history_from: Option<Timestamp>,
}

impl Earlier {
    pub fn of(stage: &Stage) -> Option<Self> {
        Some(Self {
            microservice_id: stage.microservice_id.to_string(),
            inputs: stage.input_topics().iter().map(ToString::to_string).collect(),
            start_time: stage.start_time?,
            history_from: stage.history_from,
        })
    }

    pub fn is_edited_into(&self, stage: &Stage) -> bool {
        *self.microservice_id != *stage.microservice_id
    }
}

/// A reader's need of the past, which holds for all the windows and Formulas before it.
struct Need {
    reader: ResourceId,
    from: Timestamp,
    /// A source that had started by this time has those results already.
    met_if_started_by: Timestamp,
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

/// Fills in the times of all of a site's stages. `site_start` is the earliest start that is on record, of any resource.
/// Given its own outcome as `earlier`, it changes nothing.
pub fn fill_in_times<'a>(
    stages: impl Iterator<Item = &'a mut Stage>,
    earlier: impl Fn(&ResourceId) -> Option<Earlier>,
    site_start: Option<Timestamp>,
    now: Timestamp,
) {
    let mut stages: BTreeMap<_, _> = stages.map(|stage| (stage.id.clone(), stage)).collect();
    let mut needs = Vec::new();
    for stage in stages.values_mut() {
        let Some(earlier) = earlier(&stage.id) else {
            stage.start_time = Some(now);
            continue;
        };
        let carries_on =
            stage.carries_on(&earlier.microservice_id, earlier.inputs.iter().map(String::as_str));
        stage.start_time = Some(start_time(Some((earlier.start_time, carries_on)), now));
        stage.history_from = earlier.history_from;
        if stage.can_compute_history() && earlier.is_edited_into(stage) {
            // An import may have given the resource results from long before its creation.
            let from = Timestamp::EARLIEST_PLAUSIBLE;
            stage.history_from = Some(from);
            needs.push(Need { reader: stage.id.clone(), from, met_if_started_by: earlier.start_time });
        }
    }

    let site_start = stages.values().filter_map(|stage| stage.start_time).chain(site_start).min();
    for stage in stages.values_mut() {
        stage.site_start = site_start;
        if let Some(from) = stage.season_start(now) {
            let met_if_started_by = from.max(site_start.unwrap_or(from));
            needs.push(Need { reader: stage.id.clone(), from, met_if_started_by });
        }
    }
    for need in needs {
        need.pass_to_sources(&mut stages);
    }
    tell_sinks_of_pasts(stages.into_values());
}

impl Need {
    fn pass_to_sources(self, stages: &mut BTreeMap<ResourceId, &mut Stage>) {
        let sources_of = |stage: &Stage| {
            let numbered = stage.inputs.iter().enumerate();
            Vec::from_iter(
                numbered.filter_map(|(nth, input)| Some((nth, input.upstream.as_ref()?.id.clone()))),
            )
        };
        let sources = sources_of(stages[&self.reader]);
        let mut unvisited = Vec::from_iter(sources.into_iter().map(|(_, source)| (source, self.from)));
        let mut visited = BTreeMap::new();
        while let Some((id, from)) = unvisited.pop() {
            let Some(source) = stages.get_mut(&id).filter(|source| source.can_compute_history()) else {
                continue;
            };
            if visited.get(&id).is_some_and(|earliest| *earliest <= from) {
                continue;
            }
            visited.insert(id, from);
            let from = from.max(Timestamp::EARLIEST_PLAUSIBLE);
            if source.start_time > Some(self.met_if_started_by) && !source.computes_its_past() {
                source.history_from = Some(source.history_from.map_or(from, |own| own.min(from)));
            }
            for (input, next) in sources_of(source) {
                let reads_from = source.season_start(from).unwrap_or(from - source.parameters.history(input));
                unvisited.push((next, reads_from));
            }
        }
    }
}
