use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, header};
use axum::serve::{Listener, ListenerExt};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Stop;

const MAX_CONNECTIONS: usize = 10_000;
/// Longer than a publisher waits for Kafka, so a request that was read gets its answer.
const DRAIN: Duration = Duration::from_secs(7);

/// Serves until `stop`, then finishes the requests under way. A connection that sends no whole head of a
/// request within `read_timeout` is closed, whether it is slow or idle. Each request has its peer's
/// `SocketAddr` as an extension.
pub async fn serve_http(listener: TcpListener, routes: Router, read_timeout: Duration, stop: Stop) {
    let mut listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let (graceful, mut connections) = (GracefulShutdown::new(), JoinSet::new());
    loop {
        tokio::select! {
            (stream, peer) = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(read_timeout).max_buf_size(64 << 10);
                let routes = TowerToHyperService::new(routes.clone());
                let with_peer = service_fn(move |mut request: hyper::Request<_>| {
                    request.extensions_mut().insert(peer);
                    routes.call(request)
                });
                let connection = http.serve_connection(TokioIo::new(stream), with_peer);
                connections.spawn(graceful.watch(connection));
            }
            Some(_) = connections.join_next() => {}
            () = stop.cancelled() => break,
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(DRAIN, graceful.shutdown()).await;
}

/// The token in a request's `Authorization` header.
pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
}
