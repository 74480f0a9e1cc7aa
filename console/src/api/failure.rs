//! How a request fails.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use swale_openapi::{Answer, Content, Operation};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Failure {
    #[serde(skip)]
    status: StatusCode,
    /// The cause, and the way out.
    message: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(super) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// For a fault of the console itself.
    pub(super) fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub(super) fn no_resource(id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {id}; /api/v1/pipeline lists the resources"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self)).into_response()
    }
}

/// Describes a [`Failure`] among an operation's answers.
pub(super) trait MayFail {
    fn may_fail(self, status: StatusCode, cause: &'static str) -> Self;
}

impl MayFail for Operation {
    fn may_fail(self, status: StatusCode, cause: &'static str) -> Self {
        self.answer(status, Answer::new(cause, Content::json::<Failure>()))
    }
}

/// Runs long work on a thread where it holds up no other request.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)
}
