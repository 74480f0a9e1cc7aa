//! What people do about alerts.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use swale_events::{Acknowledgement, Alert, Name, Response, Scope, Silence, Timestamp, limits, topics};
use swale_log::Record;

use super::extract::{Body, DEFAULT_LENGTH, Writer, length_in_millis};
use super::failure::Failure;
use crate::app_state::AppState;

/// Stands for the firing alerts that match every field given. At least one must be given.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct AcknowledgementRequest {
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    id: Option<Name>,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    source: Option<Name>,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    node_group_id: Option<Name>,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    node_id: Option<Name>,
    /// It is read only so that the refusal can point to silences.
    #[serde(rename = "for")]
    #[schemars(skip)]
    length: Option<String>,
}

/// Stands for the alerts that match every name given. At least one must be given.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SilenceRequest {
    /// It is read only so that the refusal can say what a silence is of.
    #[schemars(skip)]
    id: Option<Name>,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    source: Option<Name>,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    node_group_id: Option<Name>,
    #[schemars(length(min = 1, max = limits::NAME_BYTES))]
    node_id: Option<Name>,
    /// When it is to begin, up to 720h ahead. By default it begins now.
    from: Option<Timestamp>,
    /// Up to 720h. 0s ends the silence with the same names and `from`. Without `from`, it ends all those in force.
    #[serde(rename = "for")]
    #[schemars(extend("default" = DEFAULT_LENGTH))]
    length: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Acknowledgements {
    acknowledgements: Vec<Response>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Silences {
    /// Those in force.
    silences: Vec<Silence>,
    /// Those that have yet to begin.
    planned: Vec<Silence>,
}

pub(super) async fn acknowledge(
    State(state): State<AppState>,
    writer: Writer,
    Body(request): Body<AcknowledgementRequest>,
) -> Result<Json<Acknowledgements>, Failure> {
    let AcknowledgementRequest { id, source, node_group_id, node_id, length } = request;
    check_names([&id, &source, &node_group_id, &node_id])?;
    if length.is_some() {
        return Err(Failure::bad_request(
            "an acknowledgement lasts until its alert resolves; for a time, use a silence",
        ));
    }
    let scope = Scope { source, node_group_id, node_id };
    let received_at = Timestamp::now();
    let is_meant =
        |alert: &&Alert| id.as_ref().is_none_or(|id| *id == alert.id) && scope.covers(&Scope::of(alert));
    let acknowledge = |alert: &Alert| {
        Response::Acknowledgement(Acknowledgement {
            id: alert.id.clone(),
            source: alert.source.clone(),
            node_group_id: alert.node_group_id.clone(),
            node_id: alert.node_id.clone(),
            by: Name::from(&writer.by),
            received_at,
        })
    };
    let acknowledgements: Vec<_> =
        state.console.memory().firing().filter(is_meant).map(acknowledge).collect();
    if acknowledgements.is_empty() {
        return Err(Failure::new(
            StatusCode::NOT_FOUND,
            "no such alert is firing; /api/v1/alerts lists those that are",
        ));
    }
    writer.publish(acknowledgements.iter().map(|one| record(one, received_at)).collect()).await?;
    Ok(Json(Acknowledgements { acknowledgements }))
}

pub(super) async fn silences(State(state): State<AppState>) -> Json<Silences> {
    let memory = state.console.memory();
    let now = memory.now();
    let (silences, planned) =
        memory.journal.responses.unended(now).cloned().partition(|one| one.holds_at(now));
    Json(Silences { silences, planned })
}

pub(super) async fn silence(
    State(state): State<AppState>,
    writer: Writer,
    Body(request): Body<SilenceRequest>,
) -> Result<Json<Response>, Failure> {
    let SilenceRequest { id, source, node_group_id, node_id, from, length } = request;
    check_names([&id, &source, &node_group_id, &node_id])?;
    let millis = length_in_millis(length.as_deref())?;
    if millis > Silence::MAX_MILLIS || id.is_some() {
        return Err(Failure::bad_request(
            "a silence is of a source, a group or a node, and lasts at most 720h",
        ));
    }
    // The silence of a resource that has been deleted can still be ended.
    if let Some(source) = &source
        && millis > 0
        && !state.console.memory().is_source(source)
    {
        return Err(Failure::no_resource(source));
    }
    let now = Timestamp::now();
    let until = if millis == 0 { now } else { from.unwrap_or(now) + millis };
    if millis > 0 && (until <= now || from.is_some_and(|from| from - now > Silence::MAX_MILLIS)) {
        return Err(Failure::bad_request("from: a silence must end in the future, and begin within 720h"));
    }
    let scope = Scope { source, node_group_id, node_id };
    let silence = Silence { scope, from, until, by: Name::from(&writer.by), received_at: now };
    let mut written = vec![silence.clone()];
    if millis == 0 && from.is_none() {
        let memory = state.console.memory();
        let has_begun =
            |one: &&Silence| one.from.is_some() && one.holds_at(now) && one.scope == silence.scope;
        let begun = memory.journal.responses.unended(now).filter(has_begun);
        written.extend(begun.map(|one| Silence { from: one.from, ..silence.clone() }));
    }
    writer.publish(written.into_iter().map(|one| record(&Response::Silence(one), now)).collect()).await?;
    Ok(Json(Response::Silence(silence)))
}

/// A request that named nothing would stand for every alert.
fn check_names(names: [&Option<Name>; 4]) -> Result<(), Failure> {
    let given: Vec<_> = names.into_iter().flatten().collect();
    if given.is_empty() || given.iter().any(|name| !(1..=limits::NAME_BYTES).contains(&name.len())) {
        return Err(Failure::bad_request("name a source, a nodeGroupId or a nodeId, each of 1 to 128 bytes"));
    }
    Ok(())
}

/// All responses have the same key, so that they share a partition and keep their order.
fn record(response: &Response, received_at: Timestamp) -> Record {
    Record::of(topics::ACKNOWLEDGEMENTS, "", received_at, response)
}
