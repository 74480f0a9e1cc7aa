//! How the pipeline is now.

use std::collections::BTreeSet;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use schemars::JsonSchema;
use serde::Serialize;
use swale_crds::{Calendar, Gives, ResourceSummary};
use swale_events::{Name, Timestamp};

use super::failure::{Failure, blocking};
use crate::app_state::AppState;
use crate::layout::{Layout, lay_out};
use crate::memory::Memory;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pipeline {
    /// The wall clock, or the end of a replay.
    now: Timestamp,
    /// The time of the oldest value in memory, or in the data folder.
    earliest: Option<Timestamp>,
    replay: bool,
    /// Whether the console is still reading the past.
    catching_up: bool,
    /// Why the log can't be read.
    trouble: Option<String>,
    /// What is wrong with the site as a whole, such as a bad manifest or a full disk.
    problems: Vec<String>,
    /// Whether a MongoDB Sink can be read back.
    archive: bool,
    /// Whether the request's token may override, acknowledge and silence.
    may_command: bool,
    /// Changes with each edit of an Inventory. Empty if the site has none.
    inventory_version: String,
    resources: Vec<Resource>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Resource {
    /// `Kind/name`.
    id: String,
    microservice_id: String,
    description: String,
    ready: bool,
    /// The reason of its Ready condition.
    reason: String,
    message: String,
    /// The resource to mend so that this one can run, if this one has no fault of its own.
    waits_for: Option<String>,
    /// What is valid, and yet likely a mistake.
    warnings: Vec<String>,
    /// The resources that it reads.
    reads: BTreeSet<String>,
    gives: Option<Gives>,
    quantities: Vec<String>,
    /// The values at which it alerts.
    limits: Vec<f64>,
    /// Of a rule: the quantities, and the resources with results, that it reads.
    watches: Vec<Name>,
    /// In a replay: the end of its last window.
    last_result: Option<Timestamp>,
    /// The milliseconds between its results, if that is a day or more.
    long_hop: Option<i64>,
    /// The milliseconds between a key's results, if they come at fixed times.
    hop: Option<i64>,
    /// If its windows are whole days: what gives each result its dates.
    calendar: Option<Calendar>,
    /// Of a Forecast: how many milliseconds after its timestamp a result's value is expected.
    ahead: Option<i64>,
    input_topics: Vec<String>,
    /// The topics that it writes, its own first.
    topics: Vec<String>,
    /// Offsets still to be read. They are looked up within seconds of a request, so the first answer has none.
    lag: Option<i64>,
    /// The receive time before which all its outputs are written.
    complete_through: Option<Timestamp>,
    /// Null unless some of its results are being computed again, after late readings or an edit.
    settling: Option<Settling>,
    /// Its present results are of a running total that lacks readings from before this time.
    incomplete_before: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
struct Settling {
    /// When the oldest cause was received.
    since: Timestamp,
    /// How much is done, from 0 to 1.
    share: f64,
}

impl Resource {
    fn new(part: ResourceSummary, memory: &Memory) -> Self {
        let progress = memory.progress.get(&part.id).copied().unwrap_or_default();
        Self {
            watches: memory.watches.get(&part.id).map(|watch| watch.subjects.clone()).unwrap_or_default(),
            last_result: memory.last_results.get(part.id.as_str()).copied(),
            waits_for: part.waits_for().map(String::from),
            id: part.id,
            microservice_id: part.microservice_id,
            description: part.description,
            ready: part.ready,
            reason: part.reason,
            message: part.message,
            warnings: part.warnings,
            reads: part.reads,
            gives: part.gives,
            quantities: part.quantities,
            limits: part.limits,
            long_hop: part.hop.filter(|millis| *millis >= 24 * 3_600_000),
            hop: part.hop,
            calendar: part.calendar,
            ahead: part.ahead,
            input_topics: part.inputs,
            topics: part.outputs,
            lag: progress.lag,
            complete_through: progress.watermark,
            settling: progress
                .caveats
                .settling
                .map(|given| Settling { since: given.since, share: given.share }),
            incomplete_before: progress.caveats.incomplete_before,
        }
    }
}

pub(super) async fn get(
    State(state): State<AppState>,
    headers: HeaderMap,
) -> Result<Json<Pipeline>, Failure> {
    let stored = state.console.memory().stored.clone();
    let earliest_stored = blocking(move || stored?.earliest().ok()?).await?;
    let mut memory = state.console.memory();
    memory.asked_for_progress = Some(Instant::now());
    Ok(Json(Pipeline {
        now: memory.now(),
        earliest: earliest_stored.or(memory.recent.earliest()),
        replay: memory.is_replay,
        catching_up: !memory.has_caught_up,
        trouble: memory.trouble.clone(),
        problems: memory.problems.clone(),
        archive: state.console.archive.is_usable(&memory.parts),
        may_command: state.log.is_some() && state.may_command(&headers),
        inventory_version: memory.inventories.digest().into(),
        resources: memory.parts.iter().map(|part| Resource::new(part.clone(), &memory)).collect(),
    }))
}

pub(super) async fn layout(State(state): State<AppState>) -> Result<Json<Layout>, Failure> {
    let links =
        state.console.memory().parts.iter().map(|part| (part.id.clone(), part.reads.clone())).collect();
    blocking(move || lay_out(&links)).await.map(Json)
}
