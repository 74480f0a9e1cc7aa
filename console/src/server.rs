//! Who may read, and who may command.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{map_request_with_state, map_response};
use axum::response::Response;
use swale_log::Log;
use swale_service::{Hosts, Ports, Stop, Tokens, bearer, names_loopback, serve_http};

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
    /// Further names at which it answers without tokens, if it listens beyond loopback.
    pub allowed_hosts: Vec<String>,
}

/// Serves until `stop`.
pub async fn serve(console: Console, listeners: Listeners, log: Option<Arc<dyn Log>>, stop: Stop) {
    let Listeners { ports, readers, commanders, allowed_hosts } = listeners;
    let hosts = Hosts::new(&ports, &allowed_hosts);
    let is_private = readers.is_none() && ports.is_loopback();
    let state = AppState { console, log, stop: stop.clone(), readers, commanders, is_private };
    let routes = api::router()
        .route_layer(map_request_with_state((state.clone(), hosts), admit))
        .merge(dashboard::routes())
        .fallback(async || {
            Failure::new(StatusCode::NOT_FOUND, "there is no such route; see /api/v1/openapi.json")
        })
        .layer(map_response(harden))
        .with_state(state);
    serve_http(ports, routes, Duration::from_secs(30), stop).await;
}

async fn admit(
    State((state, hosts)): State<(AppState, Hosts)>,
    request: Request,
) -> Result<Request, Failure> {
    let headers = request.headers();
    // Such a console takes commands from whoever reaches it, so no name but `localhost` will do.
    if state.is_private && !names_loopback(headers) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "without tokens, the console answers only at localhost",
        ));
    }
    if state.readers.as_ref().is_some_and(|tokens| tokens.admit(bearer(headers)))
        || state.may_command(headers)
    {
        return Ok(request);
    }
    if bearer(headers).is_some() && state.readers.iter().chain(&state.commanders).any(Tokens::is_incomplete) {
        return Err(Failure::unavailable("the console can't read its tokens; its log says why"));
    }
    if state.readers.is_none() {
        let checked = hosts.check(headers, "--console-allow-host");
        return checked.map(|()| request).map_err(|cause| Failure::new(StatusCode::FORBIDDEN, cause));
    }
    Err(Failure::new(
        StatusCode::UNAUTHORIZED,
        "send `Authorization: Bearer TOKEN`, with one of the console's tokens",
    ))
}

async fn harden(mut response: Response) -> Response {
    let policy = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";
    // A report has a policy of its own.
    response.headers_mut().entry(header::CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(policy));
    response.headers_mut().extend([
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}
