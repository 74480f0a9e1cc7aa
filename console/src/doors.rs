//! Who may read, and who may command.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{map_request_with_state, map_response};
use axum::response::Response;
use swale_bus::Publisher;
use swale_service::{Stop, Tokens, bearer, serve_http};
use tokio::net::TcpListener;

use crate::api::{self, Failure};
use crate::{Console, dashboard};

pub struct Doors {
    pub listener: TcpListener,
    /// Without them, anyone who reaches the listener can read.
    pub readers: Option<Tokens>,
    /// They can read too. Without them, commands are taken only where the console is this machine's alone.
    pub commanders: Option<Tokens>,
}

#[derive(Clone)]
pub(crate) struct Desk {
    pub(crate) console: Console,
    /// None for a replay.
    pub(crate) publisher: Option<Publisher>,
    pub(crate) stop: Stop,
    readers: Option<Tokens>,
    commanders: Option<Tokens>,
    is_private: bool,
}

/// Serves until `stop`.
pub async fn serve(console: Console, doors: Doors, publisher: Option<Publisher>, stop: Stop) {
    let Doors { listener, readers, commanders } = doors;
    let is_private =
        readers.is_none() && listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
    let desk = Desk { console, publisher, stop: stop.clone(), readers, commanders, is_private };
    let routes = api::routes()
        .route_layer(map_request_with_state(desk.clone(), admit))
        .merge(dashboard::routes())
        .fallback(async || {
            Failure(StatusCode::NOT_FOUND, "there is no such route; see /api/v1/openapi.json".into())
        })
        .layer(map_response(harden))
        .with_state(desk);
    serve_http(listener, routes, Duration::from_secs(30), stop).await;
}

impl Desk {
    pub(crate) fn may_command(&self, headers: &HeaderMap) -> bool {
        self.commanders.as_ref().map_or(self.is_private, |tokens| tokens.admit(bearer(headers)))
    }
}

async fn admit(State(desk): State<Desk>, request: Request) -> Result<Request, Failure> {
    let headers = request.headers();
    // Any web page could have its own name lead to this machine, and so get at a console that asks for no token.
    if desk.is_private && !names_this_machine(headers) {
        return Err(Failure(
            StatusCode::FORBIDDEN,
            "without tokens, the console answers only at localhost".into(),
        ));
    }
    if desk.readers.as_ref().is_none_or(|tokens| tokens.admit(bearer(headers))) || desk.may_command(headers) {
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
