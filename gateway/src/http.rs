//! The HTTP route, and its answers.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{map_request_with_state, map_response_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde::Serialize;
use swale_events::{Timestamp, limits};
use swale_formats::{read_json, read_text};
use swale_service::Tokens;

use crate::TELEMETRY_PATH;
use crate::intake::{Intake, Receipt};

const RETRY_AFTER_SECONDS: &str = "5";

pub(crate) fn routes(intake: Intake, tokens: Tokens) -> Router {
    let elsewhere = |status| Answer::failure(status, format!("POST telemetry to {TELEMETRY_PATH}"));
    Router::new()
        .route(TELEMETRY_PATH, post(telemetry))
        .route_layer(map_request_with_state(tokens, admit))
        .method_not_allowed_fallback(move || async move { elsewhere(StatusCode::METHOD_NOT_ALLOWED) })
        .fallback(move || async move { elsewhere(StatusCode::NOT_FOUND) })
        .layer(DefaultBodyLimit::max(limits::MESSAGE_BYTES))
        .layer(map_response_with_state(intake.clone(), count))
        .with_state(intake)
}

/// Every answer has this shape.
#[derive(Serialize)]
struct Answer {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(flatten)]
    receipt: Receipt,
}

impl Answer {
    fn failure(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: Some(message.to_string()), receipt: Receipt::default() }
    }

    fn bad_request(message: impl ToString) -> Self {
        Self::failure(StatusCode::BAD_REQUEST, message)
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let unavailable = self.status == StatusCode::SERVICE_UNAVAILABLE;
        let retry = unavailable.then_some([(header::RETRY_AFTER, RETRY_AFTER_SECONDS)]);
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, retry, challenge, Json(self)).into_response()
    }
}

async fn admit(State(tokens): State<Tokens>, request: Request) -> Result<Request, Answer> {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
    let token =
        credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")).map(|(_, token)| token);
    let message = "send `Authorization: Bearer TOKEN`, with one of the gateway's tokens";
    tokens.admit(token).then_some(request).ok_or_else(|| Answer::failure(StatusCode::UNAUTHORIZED, message))
}

async fn count(State(intake): State<Intake>, response: Response) -> Response {
    intake.metrics.count_request(response.status().as_u16());
    response
}

async fn telemetry(State(intake): State<Intake>, request: Request) -> Result<Answer, Answer> {
    let text = body_text(request).await?;
    let received_at = Timestamp::now();
    let entries = read_json(&text, Some(received_at)).map_err(Answer::bad_request)?;
    let receipt = intake.take(entries, received_at).await.map_err(|error| {
        tracing::warn!(%error, "a request's events were not stored");
        Answer::failure(StatusCode::SERVICE_UNAVAILABLE, format!("{error}; send the request again"))
    })?;
    Ok(if receipt.accepted == 0 && receipt.refused > 0 {
        Answer { receipt, ..Answer::bad_request("every event was refused; see `errors`") }
    } else {
        Answer { status: StatusCode::ACCEPTED, message: None, receipt }
    })
}

async fn body_text(request: Request) -> Result<String, Answer> {
    let encoding = request.headers().get(header::CONTENT_ENCODING);
    if encoding.is_some_and(|name| !name.as_bytes().eq_ignore_ascii_case(b"identity")) {
        let message = "this Content-Encoding is not supported; send the body uncompressed";
        return Err(Answer::failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let body = Bytes::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => Answer::failure(
            status,
            format!("the body is over {} bytes; send smaller batches", limits::MESSAGE_BYTES),
        ),
        status => Answer::failure(status, rejection.body_text()),
    })?;
    let text = read_text(&*body).map_err(Answer::bad_request)?;
    if text.trim().is_empty() {
        return Err(Answer::bad_request("the body is empty; send a JSON object, an array or JSON Lines"));
    }
    Ok(text)
}
