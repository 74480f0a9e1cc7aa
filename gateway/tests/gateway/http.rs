//! Requests over HTTP, and their answers.

use std::io::{Read, Write};
use std::time::Duration;

use serde_json::{Value, json};
use swale_events::{Timestamp, limits};
use swale_gateway::TELEMETRY_PATH;
use swale_log::FollowEvent;

use crate::{Gateway, event};

#[test]
fn an_accepted_event_is_on_the_log_under_its_group_with_the_gateways_time() {
    let gateway = Gateway::start();
    let mut sent = event("pi-1");
    sent["nodeGroupId"] = json!("house-1");
    sent["receivedAt"] = json!(5);
    let before = Timestamp::now();
    let response = gateway.post(&sent.to_string());
    assert_eq!(response.status(), 202);
    assert_eq!(*response.body(), json!({"accepted": 1, "refused": 0, "errors": []}));
    let record = gateway.log.take().remove(0);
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
fn a_full_log_is_a_503_that_says_when_to_retry() {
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
fn the_query_and_the_headers_say_how_to_read_a_body() {
    let gateway = Gateway::start();
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let status = |query: &str, (name, value), body: &[u8]| {
        let request =
            ureq::post(format!("{}?{query}", gateway.url)).config().proxy(None).http_status_as_error(false);
        request.build().header(name, value).send(body).unwrap().status().as_u16()
    };
    let (zipped, plain) = (("content-encoding", "gzip"), ("content-type", "text/plain"));
    assert_eq!(status("node=shed-1&name=t&unit=%C2%B0F", zipped, &gzip(b"70")), 202);
    let event = gateway.published().remove(0);
    assert_eq!(event["measurements"], json!([{"name": "t", "value": 70.0, "unit": "°F"}]));
    assert_eq!(event["nodeGroupId"], "yard");
    assert_eq!(status("", zipped, &gzip(&vec![b' '; limits::MESSAGE_BYTES + 1])), 413);
    assert_eq!(status("", zipped, b"[]"), 400);
    assert_eq!(status("nodeid=a", plain, b"[]"), 400);
    assert_eq!(status("", ("content-encoding", "br"), b"[]"), 415);
    assert_eq!(status("", ("content-type", "application/xml"), b"[]"), 415);
}

#[test]
fn a_slow_or_idle_connection_is_closed() {
    let gateway = Gateway::start();
    let head = format!("POST {TELEMETRY_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n");
    let sent = [
        (head.clone(), ""),
        (format!("{head}\r\n["), "HTTP/1.1 408"),
        (format!("{head}\r\n[]"), "HTTP/1.1 202"),
    ];
    let streams = sent.map(|(request, answer)| {
        let mut stream = std::net::TcpStream::connect(gateway.url.split('/').nth(2).unwrap()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        (stream, answer)
    });
    for (mut stream, answer) in streams {
        let mut all = String::new();
        stream.read_to_string(&mut all).unwrap();
        assert!(all.starts_with(answer), "{all}");
    }
}

#[test]
fn a_device_gets_its_present_command_and_no_older_one() {
    let gateway = Gateway::start();
    let url = gateway.url.replace(TELEMETRY_PATH, "/api/v1/commands/house/vent");
    let tell = |source: &str, command: &str, age: i64, lasts: i64| {
        let time = Timestamp::now() - age;
        let command = json!({"id": command, "source": source, "nodeGroupId": "house", "device": "vent", "command": command,
                             "timestamp": time, "receivedAt": time, "expiresAt": time + lasts});
        gateway.commands.blocking_send(FollowEvent::Record(command.to_string().into())).unwrap();
    };
    let mut tag = None::<String>;
    let mut next = || {
        let request =
            ureq::get(format!("{url}?wait=50")).config().proxy(None).http_status_as_error(false).build();
        let mut answer =
            tag.iter().fold(request, |request, tag| request.header("if-none-match", tag)).call().unwrap();
        tag = answer.headers().get("etag").map(|tag| tag.to_str().unwrap().into());
        let body: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap_or_default();
        body["command"].as_str().map_or(answer.status().as_str().into(), String::from)
    };
    tell("Actuator/a", "history", 90_000, 600_000);
    assert_eq!(next(), "503");
    tell("Actuator/a", "open", 80_000, 600_000);
    gateway.commands.blocking_send(FollowEvent::CaughtUp).unwrap();
    assert_eq!(std::iter::repeat_with(&mut next).find(|answer| answer != "503").unwrap(), "open");
    // An Actuator catches up.
    tell("Actuator/a", "passed", 70_000, 600_000);
    tell("Actuator/a", "close", 60_000, 600_000);
    assert_eq!(next(), "close");
    tell("override", "half", 0, 4_000);
    assert_eq!([next(), next()], ["half", "close"]);
    tell("Actuator/a", "void", 10_000, 5_000);
    assert_eq!(next(), "204");

    let report = ureq::post(&url).config().proxy(None).build().send(r#"{"state": "close", "id": "7"}"#);
    assert_eq!(report.unwrap().status(), 202);
    assert_eq!(gateway.published()[0]["device"], "vent");
}

#[test]
fn a_long_poll_ends_when_a_command_is_sent_again_and_when_a_report_differs_from_an_override() {
    let gateway = Gateway::start();
    let url = gateway.url.replace(TELEMETRY_PATH, "/api/v1/commands/house/vent");
    let start = Timestamp::now();
    let tell = |source: &str, time: Timestamp| {
        let command = json!({"id": source, "source": source, "nodeGroupId": "house", "device": "vent", "command": "open",
                             "timestamp": time, "receivedAt": time, "expiresAt": start + 600_000});
        gateway.commands.blocking_send(FollowEvent::Record(command.to_string().into())).unwrap();
    };
    let poll = |known: &str, wait: u8| {
        let request =
            ureq::get(format!("{url}?wait={wait}")).config().proxy(None).http_status_as_error(false).build();
        let answer = request.header("if-none-match", known).call().unwrap();
        answer.headers().get("etag").map(|tag| tag.to_str().unwrap().to_owned())
    };
    tell("Actuator/a", start - 2);
    gateway.commands.blocking_send(FollowEvent::CaughtUp).unwrap();
    let first = std::iter::repeat_with(|| poll("none", 0)).find_map(|tag| tag).unwrap();
    tell("Actuator/a", start - 1);
    let again = poll(&first, 20).unwrap();
    assert_eq!(poll(&again, 0), None);

    tell("override", start);
    let manual = poll(&again, 20).unwrap();
    ureq::post(&url).config().proxy(None).build().send("close").unwrap();
    let repeated = poll(&manual, 20);
    // To a replica that has not repeated it, the device's ETag is from the future.
    let later = repeated.unwrap().replace('.', ".1");
    assert_eq!(poll(&later, 0), None);
}
