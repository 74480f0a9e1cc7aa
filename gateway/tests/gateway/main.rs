//! The gateway over real HTTP and CoAP, on a log in a temporary folder.
#![allow(clippy::unwrap_used)]

mod access;
mod coap;
mod devices;
mod http;
mod limits;
mod log;
mod other_apis;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use swale_gateway::{Access, Followed, Listeners, Settings, TELEMETRY_PATH, serve};
use swale_log::{FollowEvent, LogError};
use swale_service::{Ports, Service};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use ureq::http::Response;

use crate::log::WatchedLog;

struct Gateway {
    url: String,
    commands: tokio::sync::mpsc::Sender<FollowEvent>,
    plans: tokio::sync::mpsc::Sender<FollowEvent>,
    coap_address: std::net::SocketAddr,
    log: Arc<WatchedLog>,
    service: Service,
    served: JoinHandle<Result<(), LogError>>,
    runtime: Runtime,
}

impl Gateway {
    /// Its log has room for one batch.
    fn start() -> Self {
        Self::admitting(Access::default())
    }

    fn admitting(access: Access) -> Self {
        Self::with_room(access, 1)
    }

    fn with_room(access: Access, log_bytes: usize) -> Self {
        let settings = json!({"groups": [{"nodes": ["shed-*"], "group": "yard"}], "influx": {"rooms": {"nodePointer": "room"}}});
        Self::with_settings(access, log_bytes, settings)
    }

    fn with_settings(access: Access, log_bytes: usize, settings: Value) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}{TELEMETRY_PATH}", listener.local_addr().unwrap());
        let (log, service) = (WatchedLog::new(log_bytes), Service::default());
        let coap = runtime.block_on(tokio::net::UdpSocket::bind("127.0.0.1:0")).unwrap();
        let settings: Settings = serde_json::from_value(settings).unwrap();
        let coap_address = coap.local_addr().unwrap();
        let listeners = Listeners {
            http: Ports { http: listener, https: None },
            coap: Some(coap),
            access,
            allowed_hosts: vec!["Farm.example.org".into()],
            read_timeout: Duration::from_secs(3),
            settings,
            mqtt_client_id: String::new(),
            spare_broker: None,
        };
        let (commands, followed) = tokio::sync::mpsc::channel(16);
        let (plans, followed_plans) = tokio::sync::mpsc::channel(1);
        plans.try_send(FollowEvent::CaughtUp).unwrap();
        let followed = Followed { commands: followed, plans: followed_plans };
        let served = runtime.spawn(serve(listeners, log.clone(), followed, service.clone()));
        Self { url, commands, plans, coap_address, log, service, served, runtime }
    }

    fn post(&self, body: &str) -> Response<Value> {
        let request = ureq::post(&self.url).config().proxy(None).http_status_as_error(false).build();
        let response = request.content_type("application/json").send(body).unwrap();
        response.map(|mut body| serde_json::from_reader(body.as_reader()).unwrap())
    }

    fn published(&self) -> Vec<Value> {
        self.log.take().iter().map(|record| serde_json::from_slice(&record.payload).unwrap()).collect()
    }
}

fn event(node: &str) -> Value {
    json!({"nodeId": node, "measurements": [{"name": "temperature", "value": 21.5}]})
}
