//! What people do about alerts.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::Duration;
use swale_events::{Acknowledgement, Name, Response, Scope, Silence, Timestamp, limits, topics};
use swale_log::Record;

use super::{Failure, Writer};
use crate::app_state::AppState;

/// Which alerts a request is about.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Request {
    id: Option<Name>,
    source: Option<Name>,
    node_group_id: Option<Name>,
    node_id: Option<Name>,
    #[serde(rename = "for")]
    length: Option<String>,
}

type Body = Result<Json<Request>, JsonRejection>;

impl Request {
    fn read(body: Body) -> Result<(Self, Scope), Failure> {
        let Json(request) = body.map_err(|rejection| Failure::bad_request(rejection.body_text()))?;
        let Self { id, source, node_group_id, node_id, .. } = &request;
        let given = Vec::from_iter([id, source, node_group_id, node_id].into_iter().flatten());
        if given.is_empty() || given.iter().any(|name| !(1..=limits::NAME_BYTES).contains(&name.len())) {
            return Err(Failure::bad_request(
                "name a source, a nodeGroupId or a nodeId, each of 1 to 128 bytes",
            ));
        }
        let scope =
            Scope { source: source.clone(), node_group_id: node_group_id.clone(), node_id: node_id.clone() };
        Ok((request, scope))
    }
}

/// All go to one partition, so that they keep their order.
fn record(response: &Response, received_at: Timestamp) -> Record {
    Record::of(topics::ACKNOWLEDGEMENTS, "", received_at, response)
}

pub(super) async fn acknowledge(
    State(state): State<AppState>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Failure> {
    let (writer, (request, scope), received_at) =
        (Writer::new(&state, &headers)?, Request::read(body)?, Timestamp::now());
    if request.length.is_some() {
        return Err(Failure::bad_request(
            "an acknowledgement lasts until its alert resolves; for a time, use a silence",
        ));
    }
    let given: Vec<_> = {
        let memory = state.console.memory();
        let meant = memory.firing().filter(|alert| {
            request.id.as_ref().is_none_or(|id| *id == alert.id) && scope.covers(&Scope::of(alert))
        });
        let by = Name::from(&writer.by);
        let one = |alert: &swale_events::Alert| Acknowledgement {
            id: alert.id.clone(),
            source: alert.source.clone(),
            by: by.clone(),
            received_at,
        };
        meant.map(one).map(Response::Acknowledgement).collect()
    };
    if given.is_empty() {
        return Err(Failure(
            StatusCode::NOT_FOUND,
            "no such alert is firing; /api/v1/alerts lists those that are".into(),
        ));
    }
    writer.publish(given.iter().map(|one| record(one, received_at)).collect()).await?;
    Ok(Json(json!({"acknowledgements": given})))
}

pub(super) async fn silences(State(state): State<AppState>) -> Json<Value> {
    let memory = state.console.memory();
    Json(json!({"silences": Vec::from_iter(memory.journal.responses.silences(memory.now()))}))
}

pub(super) async fn silence(
    State(state): State<AppState>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Response>, Failure> {
    let (writer, (request, scope), received_at) =
        (Writer::new(&state, &headers)?, Request::read(body)?, Timestamp::now());
    let length = request.length.as_deref().unwrap_or("1h").parse::<Duration>();
    let length = length.map_err(|why| Failure::bad_request(format!("for: {why}")))?.millis();
    if length > Silence::MAX_MILLIS || request.id.is_some() {
        return Err(Failure::bad_request(
            "a silence is of a source, a group or a node, and lasts at most 720h",
        ));
    }
    if let Some(source) =
        scope.source.as_ref().filter(|source| length > 0 && !state.console.memory().is_source(source))
    {
        return Err(Failure::no_resource(source));
    }
    let silence = Response::Silence(Silence {
        scope,
        until: received_at + length,
        by: Name::from(&writer.by),
        received_at,
    });
    writer.publish(vec![record(&silence, received_at)]).await?;
    Ok(Json(silence))
}
