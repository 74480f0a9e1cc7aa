//! The gateway over real HTTP, on the bus in memory.
#![allow(clippy::unwrap_used)]

use std::sync::mpsc::Receiver;
use std::time::Duration;

use serde_json::{Value, json};
use swale_bus::{Publisher, Record};
use swale_events::{Timestamp, limits};
use swale_gateway::{Door, Error, TELEMETRY_PATH, serve};
use swale_service::{Service, Tokens};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use ureq::http::Response;

struct Gateway {
    url: String,
    bus: Receiver<Vec<Record>>,
    service: Service,
    served: JoinHandle<Result<(), Error>>,
    runtime: Runtime,
}

impl Gateway {
    /// Its bus has room for one batch.
    fn start() -> Self {
        Self::admitting(Tokens::default())
    }

    fn admitting(tokens: Tokens) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}{TELEMETRY_PATH}", listener.local_addr().unwrap());
        let ((publisher, bus), service) = (Publisher::memory(1), Service::default());
        let served = runtime.spawn(serve(Door { listener, tokens }, publisher, service.clone()));
        Self { url, bus, service, served, runtime }
    }

    fn post(&self, body: &str) -> Response<Value> {
        let request = ureq::post(&self.url).config().proxy(None).http_status_as_error(false).build();
        let response = request.content_type("application/json").send(body).unwrap();
        response.map(|mut body| serde_json::from_reader(body.as_reader()).unwrap())
    }

    fn published(&self) -> Vec<Value> {
        self.bus.try_iter().flatten().map(|record| serde_json::from_slice(&record.payload).unwrap()).collect()
    }
}

fn event(node: &str) -> Value {
    json!({"nodeId": node, "measurements": [{"name": "temperature", "value": 21.5}]})
}

#[test]
fn an_accepted_event_is_on_the_bus_under_its_group_with_the_gateways_time() {
    let gateway = Gateway::start();
    let mut sent = event("pi-1");
    sent["nodeGroupId"] = json!("house-1");
    sent["receivedAt"] = json!(5);
    let before = Timestamp::now();
    let response = gateway.post(&sent.to_string());
    assert_eq!(response.status(), 202);
    assert_eq!(*response.body(), json!({"accepted": 1, "refused": 0, "errors": []}));
    let record = gateway.bus.try_recv().unwrap().remove(0);
    assert_eq!(record.key, "house-1");
    assert!((before..=Timestamp::now()).contains(&record.received_at));
    sent["receivedAt"] = json!(record.received_at);
    assert_eq!(serde_json::from_slice::<Value>(&record.payload).unwrap(), sent);
}

#[test]
fn a_batch_goes_in_without_its_bad_events_which_the_answer_names() {
    let gateway = Gateway::start();
    let (a, bad, c) = (event("a"), json!({"nodeId": "b", "measurements": [{"name": "t"}]}), event("c"));
    for body in [format!("[{a},\n{bad},\n{c}]"), format!("{a}\n{bad}\n{c}\n")] {
        let response = gateway.post(&body);
        let error = json!({"index": 1, "line": 2, "field": "measurements[0].value", "message": "is missing"});
        assert_eq!(response.status(), 202);
        assert_eq!(*response.body(), json!({"accepted": 2, "refused": 1, "errors": [error]}));
        let nodes: Vec<_> = gateway.published().iter().map(|event| event["nodeId"].clone()).collect();
        assert_eq!(nodes, ["a", "c"]);
    }
}

#[test]
fn a_request_with_nothing_good_is_a_400_that_gives_the_cause() {
    let gateway = Gateway::start();
    let long_id = event(&"n".repeat(129)).to_string();
    for (body, cause) in [("", "empty"), ("{\"nodeId\":", "not valid JSON"), (&long_id, "the limit is 128")] {
        let response = gateway.post(body);
        assert_eq!(response.status(), 400);
        assert!(response.body().to_string().contains(cause), "{}", response.body());
    }
    assert!(gateway.published().is_empty());
}

#[test]
fn a_body_is_taken_up_to_the_limit_and_not_a_byte_more() {
    let gateway = Gateway::start();
    let mut body = event("a").to_string();
    body += &" ".repeat(limits::MESSAGE_BYTES - body.len());
    assert_eq!(gateway.post(&body).status(), 202);
    assert_eq!(gateway.post(&(body + " ")).status(), 413);
    assert_eq!(gateway.published().len(), 1);
}

#[test]
fn an_event_too_large_for_a_record_is_refused() {
    let escaped = "\u{1}".repeat(80);
    let readings = vec![json!({"name": escaped, "unit": escaped, "value": 1}); 1_000];
    let response = Gateway::start().post(&json!({"nodeId": "a", "measurements": readings}).to_string());
    assert_eq!(response.status(), 400);
    assert!(response.body()["errors"][0]["message"].as_str().unwrap().contains("the limit is 900000"));
}

#[test]
fn a_flood_of_bad_events_is_counted_but_not_all_listed() {
    let answer = Gateway::start().post(&"1\n".repeat(5_000)).into_body();
    assert_eq!(
        (answer["refused"].as_u64(), answer["errors"].as_array().unwrap().len()),
        (Some(5_000), 1_000)
    );
}

#[test]
fn a_full_bus_is_a_503_that_says_when_to_retry() {
    let gateway = Gateway::start();
    let body = event("a").to_string();
    assert_eq!(gateway.post(&body).status(), 202);
    let response = gateway.post(&body);
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "5");
    assert_eq!(gateway.published().len(), 1);
    assert_eq!(gateway.post(&body).status(), 202);
}

#[test]
fn the_gateway_becomes_ready_and_stops_when_told() {
    let Gateway { service, served, runtime, .. } = Gateway::start();
    let life = async {
        while !service.health.waiting().is_empty() {
            tokio::task::yield_now().await;
        }
        service.stop.cancel();
        served.await.unwrap().unwrap();
    };
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), life).await }).unwrap();
}

#[test]
fn only_a_token_in_the_folder_gets_in_and_a_change_there_needs_no_restart() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, token| std::fs::write(folder.path().join(name), token).unwrap();
    write("blank", "\n");
    assert!(Tokens::in_folder(folder.path()).is_err());
    write("token", "old\n");
    let gateway = Gateway::admitting(Tokens::in_folder(folder.path()).unwrap());
    let status = |credentials: &str| {
        let request = ureq::post(&gateway.url).config().proxy(None).http_status_as_error(false).build();
        request.header("authorization", credentials).send("[]").unwrap().status().as_u16()
    };
    assert_eq!(["bearer old", "Bearer new", "Bearer  ", "Basic old"].map(status), [202, 401, 401, 401]);
    assert_eq!(gateway.post(&event("a").to_string()).status(), 401);
    assert!(gateway.published().is_empty());

    write("next", "new");
    assert!((0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        status("Bearer new") == 202
    }));
    assert_eq!(status("Bearer old"), 202);
}
