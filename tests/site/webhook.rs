//! A webhook that keeps what it gets.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use axum::http::StatusCode;
use serde_json::Value;
use swale_tests::{block_on, eventually};

#[derive(Clone)]
pub(crate) struct Webhook {
    url: String,
    events: Arc<Mutex<Vec<Value>>>,
    /// Its answer in place of 200, unless that is zero.
    failure: Arc<AtomicU16>,
}

impl Webhook {
    pub(crate) fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let webhook = Self { url, events: Arc::default(), failure: Arc::default() };
        let ours = webhook.clone();
        let keep = async move |body: String| {
            if let Ok(status) = StatusCode::from_u16(ours.failure.load(Ordering::SeqCst)) {
                return status;
            }
            // A heartbeat has no body.
            let event = (!body.is_empty()).then(|| serde_json::from_str::<Value>(&body).unwrap());
            ours.events.lock().unwrap().extend(event);
            StatusCode::OK
        };
        thread::spawn(move || {
            block_on(async {
                axum::serve(
                    tokio::net::TcpListener::from_std(listener).unwrap(),
                    axum::Router::new().fallback(keep),
                )
                .await
            })
        });
        webhook
    }

    /// The spec of a Sink to it, with these further fields.
    pub(crate) fn sink(&self, fields: &str) -> String {
        format!("{{webhook: {{url: '{}'}}, {fields}}}", self.url)
    }

    /// The spec of a Sink that takes it for a watchdog.
    pub(crate) fn heartbeat(&self) -> String {
        format!("{{heartbeat: {{url: '{}'}}}}", self.url)
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.fail_with(if is_down { 503 } else { 0 });
    }

    pub(crate) fn fail_with(&self, status: u16) {
        self.failure.store(status, Ordering::SeqCst);
    }

    /// All that it has got, once that is `wanted`.
    #[track_caller]
    pub(crate) fn events_when(&self, wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually("the webhook", || {
            Some(self.events.lock().unwrap().clone()).filter(|events| wanted(events))
        })
    }
}
