//! Lists of events, and the stream of them.

use std::convert::Infallible;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{KeepAlive, Sse};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use swale_events::Name;

use super::{Failure, Query, limit};
use crate::app_state::AppState;
use crate::journal::List;
use crate::stream::Interest;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    source: Option<Name>,
    limit: Option<usize>,
}

impl Asked {
    fn covers(&self, source: &Name) -> bool {
        self.source.as_ref().is_none_or(|wanted| wanted == source)
    }

    fn rejections(&self, list: &List) -> Result<Json<Value>, Failure> {
        let counts = list.counts.iter().filter(|((source, _), _)| self.covers(source));
        let counts = counts
            .map(|((source, reason), count)| json!({"source": source, "reason": reason, "count": count}));
        let events = list.entries.iter().rev().filter(|entry| self.covers(&entry.source));
        let events = events.take(limit("limit", self.limit, 100)?).map(|entry| json!(entry.event));
        Ok(Json(json!({"counts": counts.collect::<Value>(), "events": events.collect::<Value>()})))
    }
}

pub(super) async fn notices(
    State(state): State<AppState>,
    Query(asked): Query<Asked>,
) -> Result<Json<Value>, Failure> {
    asked.rejections(&state.console.memory().journal.notices)
}

pub(super) async fn dead_letters(
    State(state): State<AppState>,
    Query(asked): Query<Asked>,
) -> Result<Json<Value>, Failure> {
    asked.rejections(&state.console.memory().journal.dead_letters)
}

pub(super) async fn stream(
    State(state): State<AppState>,
    Query(interest): Query<Interest>,
) -> Result<impl IntoResponse, Failure> {
    let mut memory = state.console.memory();
    if let Some(id) = interest.source.as_ref().filter(|id| !memory.is_source(id)) {
        return Err(Failure::no_resource(id));
    }
    let part = interest.source.as_ref().and_then(|id| memory.part(id)).cloned();
    let events = memory.subscribers.add(interest, part);
    let events = events
        .ok_or(Failure(StatusCode::SERVICE_UNAVAILABLE, "too many streams are open; close one".into()))?;
    Ok(Sse::new(events.take_until(state.stop.clone().cancelled_owned()).map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::new()))
}
