//! How the pipeline and the nodes are now.

use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::ResourceSummary;
use swale_events::Name;
use tokio::task::spawn_blocking;

use super::{Failure, Query, limit};
use crate::app_state::AppState;
use crate::head::Key;

pub(super) async fn pipeline(State(state): State<AppState>, headers: HeaderMap) -> Json<Value> {
    let stored = state.console.memory().stored.clone();
    let earliest = spawn_blocking(move || stored?.earliest().ok()?).await.unwrap_or_default();
    let mut memory = state.console.memory();
    memory.asked_for_progress = Some(Instant::now());
    let resource = |part: &ResourceSummary| {
        let progress = memory.progress.get(&part.id).copied().unwrap_or_default();
        json!({
            "id": part.id,
            "microserviceId": part.microservice_id,
            "description": part.description,
            "ready": part.ready,
            "reason": part.reason,
            "message": part.message,
            "warnings": part.warnings,
            "reads": part.reads,
            "gives": part.gives,
            "quantities": part.quantities,
            "limits": part.limits,
            "topics": part.outputs,
            "lag": progress.lag,
            "completeThrough": progress.watermark,
        })
    };
    Json(json!({
        "now": memory.now(),
        "earliest": earliest.or(memory.history.earliest()),
        "replay": memory.is_replay,
        "catchingUp": !memory.has_caught_up,
        "trouble": memory.trouble,
        "problems": memory.problems,
        "archive": state.console.archive.is_usable(&memory.parts),
        "mayCommand": state.log.is_some() && state.may_command(&headers),
        "resources": memory.parts.iter().map(resource).collect::<Value>(),
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    group: Option<Name>,
    search: Option<String>,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub(super) async fn nodes(
    State(state): State<AppState>,
    Query(asked): Query<Asked>,
) -> Result<Json<Value>, Failure> {
    let (limit, search) =
        (limit("limit", asked.limit, 100)?, asked.search.unwrap_or_default().to_lowercase());
    let is_wanted = |(group, node): &Key| {
        (asked.group.is_none() || asked.group == *group)
            && (search.is_empty()
                || group.iter().chain(node).any(|name| name.to_lowercase().contains(&search)))
    };
    let memory = state.console.memory();
    let rows = memory.nodes.rows(memory.now(), is_wanted);
    let page: Vec<_> = rows.iter().skip(asked.offset.unwrap_or(0)).take(limit).collect();
    Ok(Json(json!({"total": rows.len(), "silent": rows.partition_point(|row| row.silent), "nodes": page})))
}
