//! Who may read, and who may command.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{map_request_with_state, map_response};
use axum::response::Response;
use swale_log::Log;
use swale_service::{Ports, Stop, Tokens, bearer, serve_http};

use crate::api::{self, Failure};
use crate::app_state::AppState;
use crate::console::Console;
use crate::dashboard;

pub struct Listeners {
    pub ports: Ports,
    /// Without them, anyone who reaches a port can read.
    pub readers: Option<Tokens>,
    /// They can read too. Without them, commands are taken only where the console is this machine's alone.
    pub commanders: Option<Tokens>,
}

/// Serves until `stop`.
pub async fn serve(console: Console, listeners: Listeners, log: Option<Arc<dyn Log>>, stop: Stop) {
    let Listeners { ports, readers, commanders } = listeners;
    let is_private = readers.is_none() && ports.is_loopback();
    let state = AppState { console, log, stop: stop.clone(), readers, commanders, is_private };
    let routes = api::routes()
        .route_layer(map_request_with_state(state.clone(), admit))
        .merge(dashboard::routes())
        .fallback(async || {
            Failure(StatusCode::NOT_FOUND, "there is no such route; see /api/v1/openapi.json".into())
        })
        .layer(map_response(harden))
        .with_state(state);
    serve_http(ports, routes, Duration::from_secs(30), stop).await;
}

async fn admit(State(state): State<AppState>, request: Request) -> Result<Request, Failure> {
    let headers = request.headers();
    // Any web page could have its own name lead to this machine, and so get at a console that asks for no token.
    if state.is_private && !names_this_machine(headers) {
        return Err(Failure(
            StatusCode::FORBIDDEN,
            "without tokens, the console answers only at localhost".into(),
        ));
    }
    if state.readers.as_ref().is_none_or(|tokens| tokens.admit(bearer(headers))) || state.may_command(headers)
    {
        return Ok(request);
    }
    Err(Failure(
        StatusCode::UNAUTHORIZED,
        "send `Authorization: Bearer TOKEN`, with one of the console's tokens".into(),
    ))
}

fn names_this_machine(headers: &HeaderMap) -> bool {
    headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()).is_some_and(
        |authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        },
    )
}

async fn harden(mut response: Response) -> Response {
    let policy = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}
