//! How the pipeline and the nodes are now.

use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use swale_crds::ResourceSummary;
use swale_events::{Device, Name};
use tokio::task::spawn_blocking;

use super::{Failure, Query, limit};
use crate::app_state::AppState;
use crate::head::{Key, Search};
use crate::layout::lay_out;
use crate::nodes::Page;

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
            "watches": memory.watches.get(&part.id).map_or(&[][..], |watch| &watch.subjects),
            "lastResult": memory.last_results.get(part.id.as_str()),
            "longHop": part.long_hop,
            "inputTopics": part.inputs,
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

pub(super) async fn layout(State(state): State<AppState>) -> Result<Json<Value>, Failure> {
    let links =
        state.console.memory().parts.iter().map(|part| (part.id.clone(), part.reads.clone())).collect();
    Ok(Json(spawn_blocking(move || lay_out(&links)).await.map_err(Failure::bad_request)?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    group: Option<Name>,
    #[serde(default)]
    search: Search,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

impl Asked {
    fn has_group(&self, group: &Option<Name>) -> bool {
        self.group.is_none() || self.group == *group
    }
}

pub(super) async fn nodes(
    State(state): State<AppState>,
    Query(asked): Query<Asked>,
) -> Result<Json<Page>, Failure> {
    let is_wanted =
        |(group, node): &Key| asked.has_group(group) && asked.search.finds(group.iter().chain(node));
    let memory = state.console.memory();
    Ok(Json(memory.nodes.page(
        (memory.now(), &memory.distrusts()),
        is_wanted,
        asked.offset,
        limit("limit", asked.limit, 100)?,
    )))
}

pub(super) async fn problems(
    State(state): State<AppState>,
    Query(asked): Query<Asked>,
) -> Result<Json<Value>, Failure> {
    let is_wanted = |Device { node_group_id, node_id, sender }: &Device, reason: &str| {
        let names = node_group_id.iter().chain(node_id).chain(sender).map(Name::as_str);
        asked.has_group(node_group_id) && asked.search.finds(names.chain([reason, &in_words(reason)]))
    };
    let limit = limit("limit", asked.limit, 100)?;
    Ok(Json(state.console.memory().journal.problems.page(is_wanted, asked.offset, limit)))
}

/// `UnknownUnit` as the dashboard shows it, but for its letter case.
fn in_words(reason: &str) -> String {
    reason
        .chars()
        .flat_map(|letter| letter.is_uppercase().then_some(' ').into_iter().chain([letter]))
        .collect()
}
