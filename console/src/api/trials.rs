//! Trying a Threshold's settings on the past.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_crds::threshold::{Running, ThresholdSettings};
use swale_crds::{Problem, ResourceSummary};
use swale_events::{Timestamp, Window};
use swale_log::{LogError, Lookback};
use tokio::sync::oneshot;

use super::extract::{Body, Path};
use super::failure::Failure;
use crate::app_state::AppState;
use crate::trial::{LIMITS, Refusal, Trial, TrialOutcome, Watchdog};

/// A trial waits so long for its turn, since the one before may be one that its own asker has just given up.
const WAIT_FOR_TURN: Duration = Duration::from_secs(2);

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
    let trials = &state.console.trials;
    let replay = *trials.replay.get().ok_or_else(|| Failure::internal("this console has no engine"))?;
    let Ok(turn) = tokio::time::timeout(WAIT_FOR_TURN, trials.turn.clone().lock_owned()).await else {
        let message = "another trial is running, and they run one at a time; try again in a moment";
        return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message));
    };
    // The server drops this future when the asker's connection closes.
    let cancel = state.stop.child_token();
    let _cancel_on_drop = cancel.clone().drop_guard();
    let (sender, receiver) = oneshot::channel();
    // A thread can't raise its priority again, so none of a pool will do.
    let work = move || {
        let _turn = turn;
        lower_priority();
        let log = match lookback(&state) {
            Ok(log) => log,
            Err(error) => return drop(sender.send(Err(error.into()))),
        };
        drop(sender.send(trial.run(&*log, replay, &Watchdog::new(cancel))));
    };
    thread::Builder::new().name("trial".into()).spawn(work).map_err(Failure::unavailable)?;
    receiver.await.map_err(Failure::internal)?.map(Json).map_err(|refusal| match refusal {
        Refusal::Cancelled | Refusal::Unreadable(_) => Failure::unavailable(format!("{refusal}; try again")),
        _ => Failure::bad_request(refusal),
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

fn lookback(state: &AppState) -> Result<Arc<dyn Lookback>, LogError> {
    match (state.console.trials.kept.get(), &state.log) {
        (Some(kept), _) => Ok(kept.clone()),
        (None, Some(log)) => log.lookback(),
        (None, None) => Err(LogError::Unusable("the recording was not kept".into())),
    }
}

/// Only Linux gives a thread a priority of its own. It is not the lowest, since a trial holds a data folder's lock now
/// and then, and the site would wait while it starved.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::warn!(%error, "a trial runs at the site's own priority");
    }
}
