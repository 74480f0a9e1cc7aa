//! What handlers take from a request. Unlike axum's extractors, these fail in JSON.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swale_crds::Duration;
use swale_log::{Log, Record};
use swale_openapi::{Content, Input, Operation};

use super::failure::{Failure, MayFail};
use crate::app_state::AppState;

const MAX_LIMIT: usize = 1_000;
/// Of an override or a silence whose request has no `for`.
pub(super) const DEFAULT_LENGTH: &str = "1h";
const UNREADABLE: &str = "The request can't be read, or breaks a limit";

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<AppState> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &AppState) -> Result<Self, Failure> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(query) => Ok(Self(query.0)),
            Err(rejection) => Err(Failure::bad_request(rejection.body_text())),
        }
    }
}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: Operation) -> Operation {
        operation.query::<T>().may_fail(StatusCode::BAD_REQUEST, UNREADABLE)
    }
}

pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<AppState> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Failure> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(path) => Ok(Self(path.0)),
            Err(rejection) => Err(Failure::bad_request(rejection.body_text())),
        }
    }
}

impl<T: JsonSchema> Input for Path<T> {
    fn describe(operation: Operation) -> Operation {
        operation.path::<T>().may_fail(StatusCode::BAD_REQUEST, UNREADABLE)
    }
}

/// A body in JSON.
pub(super) struct Body<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<AppState> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &AppState) -> Result<Self, Failure> {
        match Json::from_request(request, state).await {
            Ok(Json(body)) => Ok(Self(body)),
            Err(rejection) => Err(Failure::bad_request(rejection.body_text())),
        }
    }
}

impl<T: JsonSchema> Input for Body<T> {
    fn describe(operation: Operation) -> Operation {
        operation.body(Content::json::<T>()).may_fail(StatusCode::BAD_REQUEST, UNREADABLE)
    }
}

/// The right to write to the log, for a request with a command token.
pub(super) struct Writer {
    log: Arc<dyn Log>,
    /// The token's name.
    pub(super) by: String,
}

impl FromRequestParts<AppState> for Writer {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, Failure> {
        let Some(by) = state.commander(&parts.headers) else {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                "this takes one of the console's command tokens",
            ));
        };
        let Some(log) = state.log.clone() else {
            return Err(Failure::new(StatusCode::CONFLICT, "a replay has no devices, and pages nobody"));
        };
        Ok(Self { log, by })
    }
}

impl Input for Writer {
    fn describe(operation: Operation) -> Operation {
        operation
            .description("It takes a command token.")
            .may_fail(StatusCode::CONFLICT, "The console shows a replay")
    }
}

impl Writer {
    pub(super) async fn publish(&self, records: Vec<Record>) -> Result<(), Failure> {
        let published = self.log.publish(records).await;
        published.map_err(|error| Failure::unavailable(format!("{error}; try again")))
    }
}

/// How many of something to give.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
#[schemars(extend("minimum" = 1, "maximum" = MAX_LIMIT))]
pub(super) struct Limit(pub(super) usize);

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<usize> for Limit {
    type Error = String;

    fn try_from(count: usize) -> Result<Self, String> {
        if (1..=MAX_LIMIT).contains(&count) { Ok(Self(count)) } else { Err(format!("use 1 to {MAX_LIMIT}")) }
    }
}

/// The milliseconds of a request's `for`.
pub(super) fn length_in_millis(text: Option<&str>) -> Result<i64, Failure> {
    let length = text.unwrap_or(DEFAULT_LENGTH).parse::<Duration>();
    length.map(Duration::millis).map_err(|why| Failure::bad_request(format!("for: {why}")))
}
