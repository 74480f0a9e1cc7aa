use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, header};
use axum::serve::Listener;
use hyper::body::{Frame, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::either::Either;

use crate::connections::{Busy, Slot};
use crate::{Stop, Tls};

/// Longer than a publisher waits for Kafka, so a request that was read gets its answer.
const DRAIN: Duration = Duration::from_secs(7);

/// Where a server listens. HTTPS has a port of its own, since many devices know only HTTP.
pub struct Ports {
    pub http: TcpListener,
    pub https: Option<(TcpListener, Tls)>,
}

impl Ports {
    pub fn is_loopback(&self) -> bool {
        let mut all = self.https.iter().map(|(listener, _)| listener).chain([&self.http]);
        all.all(|listener| listener.local_addr().is_ok_and(|address| address.ip().is_loopback()))
    }

    /// Of `path`, in words.
    pub fn urls(&self, path: &str) -> io::Result<String> {
        let http = format!("http://{}{path}", self.http.local_addr()?);
        let Some((listener, _)) = &self.https else { return Ok(http) };
        Ok(format!("{http} and https://{}{path}", listener.local_addr()?))
    }

    async fn accept(&mut self) -> Accepted {
        let https = async {
            let Some((listener, tls)) = &mut self.https else { return pending().await };
            (Listener::accept(listener).await, Some(tls.clone()))
        };
        let ((stream, peer), tls) = tokio::select! {
            accepted = Listener::accept(&mut self.http) => (accepted, None),
            accepted = https => accepted,
        };
        Accepted { stream, peer, tls }
    }
}

struct Accepted {
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<Tls>,
}

/// An answer's body, which keeps its connection busy until the last of it is written.
struct BusyBody {
    body: Body,
    _busy: Busy,
}

/// Serves until `stop`, then finishes the requests under way. A connection that sends no whole handshake, or head of a
/// request, within `read_timeout` is closed, whether it is slow or idle. Each request has its peer's `SocketAddr` as an
/// extension.
pub async fn serve_http(mut ports: Ports, routes: Router, read_timeout: Duration, stop: Stop) {
    let graceful = GracefulShutdown::new();
    let mut connections = JoinSet::new();
    while let Some((accepted, slot)) =
        stop.run_until_cancelled(async { (ports.accept().await, Slot::take().await) }).await
    {
        while connections.try_join_next().is_some() {}
        let (routes, watcher, stop) = (routes.clone(), graceful.watcher(), stop.clone());
        connections.spawn(async move {
            tokio::select! {
                _ = accepted.serve(routes, &slot, watcher, read_timeout, stop) => {}
                () = slot.evicted() => {}
            }
        });
    }
    drop(ports);
    let _ = timeout(DRAIN, graceful.shutdown()).await;
}

impl Accepted {
    async fn serve(
        self,
        routes: Router,
        slot: &Slot,
        watcher: Watcher,
        read_timeout: Duration,
        stop: Stop,
    ) -> Option<()> {
        let Self { stream, peer, tls } = self;
        let _ = stream.set_nodelay(true);
        let stream = match tls {
            None => Either::Left(stream),
            Some(tls) => {
                let handshake = Box::pin(timeout(read_timeout, tls.0.accept(stream)));
                Either::Right(Box::new(stop.run_until_cancelled(handshake).await?.ok()?.ok()?))
            }
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(read_timeout).max_buf_size(64 << 10);
        let routes = TowerToHyperService::new(routes);
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(peer);
            let busy = slot.busy();
            let answer = routes.call(request);
            async move { answer.await.map(|answer| answer.map(|body| BusyBody { body, _busy: busy })) }
        });
        watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await.ok()
    }
}

impl hyper::body::Body for BusyBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// The token in a request's `Authorization` header.
pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
}
