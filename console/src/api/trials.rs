//! Trying a Threshold's settings on the past.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::threshold::{Running, ThresholdSettings};
use swale_crds::{Problem, ResourceSummary};
use swale_events::{Timestamp, Window};

use super::extract::{Body, Path};
use super::failure::Failure;
use crate::app_state::AppState;
use crate::trial::{LIMITS, Refusal, Trial, TrialOutcome};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ThresholdName {
    /// The Threshold's name.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TrialRequest {
    from: Timestamp,
    /// The first time that is left out. By default the present.
    to: Option<Timestamp>,
    /// By default the Threshold's own.
    #[serde(default)]
    settings: ThresholdSettings,
}

/// A Threshold as it runs.
#[derive(Serialize, JsonSchema)]
pub(super) struct Threshold {
    settings: ThresholdSettings,
    /// In YAML. It has no `runtime` and no labels.
    manifest: String,
}

fn find(state: &AppState, name: &str) -> Result<(ResourceSummary, Box<Running>), Failure> {
    let id = format!("Threshold/{name}");
    let mut summary = state.console.memory().part(&id).cloned().ok_or_else(|| Failure::no_resource(&id))?;
    let cannot_run = || Failure::new(StatusCode::CONFLICT, format!("{id} can't run; mend that first"));
    let threshold = summary.threshold.take().ok_or_else(cannot_run)?;
    Ok((summary, threshold))
}

pub(super) async fn get(
    State(state): State<AppState>,
    Path(ThresholdName { name }): Path<ThresholdName>,
) -> Result<Json<Threshold>, Failure> {
    let (_, threshold) = find(&state, &name)?;
    Ok(Json(Threshold { settings: threshold.settings(), manifest: threshold.manifest(&name) }))
}

pub(super) async fn run(
    State(state): State<AppState>,
    Path(ThresholdName { name }): Path<ThresholdName>,
    Body(request): Body<TrialRequest>,
) -> Result<Json<TrialOutcome>, Failure> {
    let trial = prepare(&state, &name, &request)?;
    let outcome = state.console.trials.run(trial, state.log.clone(), &state.stop).await;
    outcome.map(Json).map_err(|refusal| match refusal {
        Refusal::TooManyRecords { .. } | Refusal::TooLarge(_) | Refusal::TooSlow => {
            Failure::bad_request(refusal)
        }
        Refusal::Busy => Failure::new(StatusCode::TOO_MANY_REQUESTS, refusal),
        Refusal::Cancelled | Refusal::Unreadable(_) => Failure::unavailable(format!("{refusal}; try again")),
        Refusal::Failed(_) => Failure::internal(refusal),
    })
}

fn prepare(state: &AppState, name: &str, request: &TrialRequest) -> Result<Trial, Failure> {
    let (summary, threshold) = find(state, name)?;
    let threshold = threshold.with(&request.settings).map_err(|problems| {
        Failure::bad_request(Vec::from_iter(problems.iter().map(Problem::to_string)).join(". "))
    })?;
    let memory = state.console.memory();
    let now = memory.now();
    // A recording's last windows end after its last reading.
    let last_results = summary.reads.iter().filter_map(|id| memory.last_results.get(id.as_str()));
    let end = last_results.copied().fold(now, Timestamp::max) + 1;
    let range = Window { start: request.from, end: request.to.map_or(end, |to| to.min(end)) };
    if range.is_empty() || range.start.civil().is_none() {
        return Err(Failure::bad_request("from: give Unix milliseconds before `to`, and before the present"));
    }
    Ok(Trial { summary, threshold, inventories: memory.inventories.clone(), range, now, limits: LIMITS })
}
