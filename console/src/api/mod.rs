//! The routes that `openapi.json` describes.

mod actuators;
mod alerts;
mod events;
mod firing;
mod metrics;
mod series;
mod state;

use axum::extract::FromRequestParts;
use axum::extract::rejection::QueryRejection;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde_json::json;
use swale_log::{Log, Record};

use crate::app_state::AppState;

pub(crate) fn routes() -> Router<AppState> {
    Router::new()
        .route("/api/v1/pipeline", get(state::pipeline))
        .route("/api/v1/pipeline/layout", get(state::layout))
        .route("/api/v1/problems", get(state::problems))
        .route("/api/v1/nodes", get(state::nodes))
        .route("/api/v1/metrics", get(metrics::page))
        .route("/api/v1/series", get(series::series))
        .route("/api/v1/alerts", get(firing::list))
        .route("/api/v1/acknowledgements", post(alerts::acknowledge))
        .route("/api/v1/silences", get(alerts::silences).post(alerts::silence))
        .route("/api/v1/notices", get(events::notices))
        .route("/api/v1/dead-letters", get(events::dead_letters))
        .route("/api/v1/stream", get(events::stream))
        .route("/api/v1/actuators", get(actuators::list))
        .route("/api/v1/actuators/{group}/{device}/override", put(actuators::begin).delete(actuators::end))
}

pub(crate) struct Failure(pub(crate) StatusCode, pub(crate) String);

impl Failure {
    fn bad_request(message: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }

    fn no_resource(id: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no {id}; /api/v1/pipeline lists the resources"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, Json(json!({"message": self.1}))).into_response()
    }
}

/// The right to write to the log, for a request with a command token.
struct Writer<'a> {
    log: &'a dyn Log,
    /// The token's name.
    by: String,
}

impl<'a> Writer<'a> {
    fn new(state: &'a AppState, headers: &HeaderMap) -> Result<Self, Failure> {
        let forbidden =
            || Failure(StatusCode::FORBIDDEN, "this takes one of the console's command tokens".into());
        let by = state.commander(headers).ok_or_else(forbidden)?;
        let log = state
            .log
            .as_deref()
            .ok_or(Failure(StatusCode::CONFLICT, "a replay has no devices, and pages nobody".into()))?;
        Ok(Self { log, by })
    }

    async fn publish(&self, records: Vec<Record>) -> Result<(), Failure> {
        let published = self.log.publish(records).await;
        published.map_err(|error| Failure(StatusCode::SERVICE_UNAVAILABLE, format!("{error}; try again")))
    }
}

/// As axum's, but it fails in JSON.
struct Query<T>(T);

impl<T: DeserializeOwned> FromRequestParts<AppState> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &AppState) -> Result<Self, Failure> {
        let refused = |rejection: QueryRejection| Failure::bad_request(rejection.body_text());
        Ok(Self(axum::extract::Query::try_from_uri(&parts.uri).map_err(refused)?.0))
    }
}

/// How many of something to give.
fn limit(name: &str, asked: Option<usize>, default: usize) -> Result<usize, Failure> {
    const MAX_LIMIT: usize = 1_000;
    let within = Some(asked.unwrap_or(default)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
    within.ok_or_else(|| Failure::bad_request(format!("{name}: use 1 to {MAX_LIMIT}")))
}
