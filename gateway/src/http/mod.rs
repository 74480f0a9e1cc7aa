//! The HTTP routes. `openapi` describes Swale's own, and writes `openapi.json`.

mod access;
mod bodies;
mod influx;
#[cfg(test)]
mod openapi;
mod request;
mod station;

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_request_with_state, map_response_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use swale_service::Hosts;

use self::bodies::Bodies;
use self::request::{body, check_names_in_query, header_text, query, sender};
use crate::TELEMETRY_PATH;
use crate::answer::{self, Answer, RETRY_AFTER_SECONDS};
use crate::commands::{self, AppState};
use crate::devices::Rights;
use crate::intake::Intake;
use crate::settings::Databases;
use crate::status::STATUS_PATH;

const COMMANDS_PATH: &str = "/api/v1/commands/{group}/{device}";
const OPENAPI: &str = include_str!("../../openapi.json");

pub(crate) fn routes(state: AppState, hosts: Hosts, databases: Databases, read_timeout: Duration) -> Router {
    let (intake, tokens) = (state.intake.clone(), state.intake.access.clone());
    let elsewhere = |status| Answer::failure(status, format!("POST telemetry to {TELEMETRY_PATH}"));
    let bodies = Bodies::new(read_timeout);
    let commands = commands::route(state).route_layer(from_fn_with_state(bodies.clone(), with_whole_body));
    let for_telemetry = bodies.clone();
    let mut routes = Router::new()
        .route(
            TELEMETRY_PATH,
            post(move |intake, rights, request| telemetry(intake, rights, request, for_telemetry)),
        )
        .route(COMMANDS_PATH, commands)
        .route_layer(map_request_with_state(tokens.clone(), access::by_bearer))
        .merge(station::routes(tokens.clone(), &bodies))
        .merge(influx::routes(tokens, databases, bodies))
        .route(STATUS_PATH, get(async |State(intake): State<Intake>| Json(intake.broker.status())))
        .route("/api/v1/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], OPENAPI)))
        .method_not_allowed_fallback(move || async move { elsewhere(StatusCode::METHOD_NOT_ALLOWED) })
        .fallback(move || async move { elsewhere(StatusCode::NOT_FOUND) });
    if intake.access.admits_everyone() {
        routes = routes.layer(map_request_with_state(hosts, access::by_host));
    }
    routes.layer(map_response_with_state(intake.clone(), count)).with_state(intake)
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let unavailable = self.status == StatusCode::SERVICE_UNAVAILABLE;
        let retry = unavailable.then(|| [(header::RETRY_AFTER, RETRY_AFTER_SECONDS.to_string())]);
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, retry, challenge, Json(self)).into_response()
    }
}

async fn count(State(intake): State<Intake>, response: Response) -> Response {
    intake.metrics.count_request(response.status().as_u16());
    response
}

/// Reads a report's body as any other, with the same limits on its size, its time and its memory.
async fn with_whole_body(
    State(bodies): State<Bodies>,
    request: Request,
    next: Next,
) -> Result<Response, Answer> {
    if request.method() != Method::POST {
        return Ok(next.run(request).await);
    }
    let (head, unread) = request.into_parts();
    let whole = body(Request::from_parts(head.clone(), unread), &bodies).await?;
    Ok(next.run(Request::from_parts(head, whole.into())).await)
}

async fn telemetry(
    State(intake): State<Intake>,
    Extension(rights): Extension<Rights>,
    request: Request,
    bodies: Bodies,
) -> Result<Answer, Answer> {
    let sender = sender(&request);
    let refuse = |answer: &Answer| intake.refusals.add_request(sender, answer);
    check_names_in_query(&request).inspect_err(refuse)?;
    let decoder = answer::decoder(query(&request).into_owned(), header_text(&request, header::CONTENT_TYPE));
    let (decoder, body) = (decoder.inspect_err(refuse)?, body(request, &bodies).await.inspect_err(refuse)?);
    answer::take(&intake, (sender, &rights), decoder, &body).await?.unless_all_refused()
}
