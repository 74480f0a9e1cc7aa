//! Lists of events, and the stream of them.

use std::convert::Infallible;

use axum::Json;
use axum::extract::State;
use axum::response::sse::{KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use swale_events::{Name, Timestamp};
use swale_openapi::{Content, Output};

use super::extract::{Limit, Query};
use super::failure::Failure;
use crate::app_state::AppState;
use crate::journal::List;
use crate::stream::Interest;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EventsQuery {
    /// Only this resource's, as `Kind/name`.
    source: Option<Name>,
    /// How many events to give.
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Rejections {
    /// How many the console has read of each source and reason.
    counts: Vec<ReasonCount>,
    /// The newest first.
    #[schemars(with = "Vec<RawEvent>")]
    events: Vec<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
struct ReasonCount {
    source: Name,
    reason: Name,
    count: u64,
}

/// An event as it is on its topic, with all its other fields.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct RawEvent {
    received_at: Timestamp,
}

impl EventsQuery {
    fn covers(&self, source: &Name) -> bool {
        self.source.as_ref().is_none_or(|wanted| wanted == source)
    }

    fn answer(&self, list: &List) -> Rejections {
        let counts = list.counts.iter().filter(|((source, _), _)| self.covers(source));
        let counts = counts.map(|((source, reason), &count)| ReasonCount {
            source: source.clone(),
            reason: reason.clone(),
            count,
        });
        let entries = list.entries.iter().rev().filter(|entry| self.covers(&entry.source));
        let events = entries.take(self.limit.0).map(|entry| entry.event.clone());
        Rejections { counts: counts.collect(), events: events.collect() }
    }
}

pub(super) async fn notices(
    State(state): State<AppState>,
    Query(query): Query<EventsQuery>,
) -> Json<Rejections> {
    Json(query.answer(&state.console.memory().journal.notices))
}

pub(super) async fn dead_letters(
    State(state): State<AppState>,
    Query(query): Query<EventsQuery>,
) -> Json<Rejections> {
    Json(query.answer(&state.console.memory().journal.dead_letters))
}

pub(super) struct EventStream(Response);

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Output for EventStream {
    fn content() -> Content {
        Content::of::<String>("text/event-stream")
    }
}

pub(super) async fn stream(
    State(state): State<AppState>,
    Query(interest): Query<Interest>,
) -> Result<EventStream, Failure> {
    let mut memory = state.console.memory();
    let resource = match &interest.source {
        Some(id) if !memory.is_source(id) => return Err(Failure::no_resource(id)),
        Some(id) => memory.part(id).cloned(),
        None => None,
    };
    let Some(events) = memory.subscribers.add(interest, resource) else {
        return Err(Failure::unavailable("too many streams are open; close one"));
    };
    let events = events.take_until(state.stop.clone().cancelled_owned()).map(Ok::<_, Infallible>);
    Ok(EventStream(Sse::new(events).keep_alive(KeepAlive::new()).into_response()))
}
