//! Bodies that are within the size limit, and would cost far more than their size.

use std::net::UdpSocket;

use serde_json::json;
use swale_formats::MAX_EVENTS;
use swale_gateway::Access;

use crate::{Gateway, coap, event};

/// Gives the status, and the answer.
fn post(gateway: &Gateway, query: &str, body: impl AsRef<[u8]>) -> (u16, String) {
    let request =
        ureq::post(format!("{}?{query}", gateway.url)).config().proxy(None).http_status_as_error(false);
    let mut answer = request.build().send(body.as_ref()).unwrap();
    (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
}

#[test]
fn a_message_with_too_many_events_is_refused_whole_in_every_format() {
    let (gateway, over) = (Gateway::start(), MAX_EVENTS + 1);
    let nested = format!("[{}0]", "[],".repeat(over));
    for (format, body) in [
        ("lines", "x\n".repeat(over)),
        ("lines", "t,1\r".repeat(over)),
        ("influx", "x\n".repeat(over)),
        ("json", "1 ".repeat(over)),
        ("json", format!("{{}}\n{}", "x\n".repeat(over))),
        ("json", format!(r#"{{"nodeId": "a", "measurements": [], "extraData": {{"a": {nested}}}}}"#)),
        ("object", format!("[{}1]", "1,".repeat(over))),
        ("object", format!(r#"{{"t": 1, "a": {nested}}}"#)),
        ("senml", format!("[{}{{}}]", "{},".repeat(over))),
        // Empty events of a batch.
        ("protobuf", "\x7a\0".repeat(over)),
    ] {
        let (status, answer) = post(&gateway, &format!("format={format}&node=a"), body);
        assert!(status == 413 && answer.contains("over 65536"), "{format}: {status} {answer:.200}");
    }
    assert!(gateway.published().is_empty());
    let (status, answer) = post(&gateway, "node=a", "t,1\n".repeat(MAX_EVENTS));
    assert!(status == 202 && answer.contains(r#""accepted":65536"#), "{answer}");
}

#[test]
fn text_that_a_message_gives_once_is_not_repeated_without_limit() {
    let gateway = Gateway::start();
    let long = "x".repeat(128);
    for (query, body, status, cause) in [
        (format!("node={long}&group={long}&unit={long}"), "t,1\n".repeat(40_000), 413, "over 16777216 bytes"),
        (format!("node=a&unit={}", "x".repeat(257)), "t,1\n".into(), 400, "unit: is over 256 bytes"),
        ("node=a".into(), format!("x{long} t=1,value=1"), 400, "is 129 bytes; the limit is 128"),
        ("node=a".into(), format!("air {}t=1", "t=1,".repeat(2_000)), 400, "has 2001 entries"),
    ] {
        let answer = post(&gateway, &query, body);
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
    assert!(gateway.published().is_empty());
}

#[test]
fn a_sender_of_made_up_ids_is_told_the_cause_and_the_cure_and_its_real_nodes_get_in() {
    let gateway = Gateway::with_settings(Access::default(), 1 << 20, json!({"maxNewNodes": 2}));
    let send =
        |nodes: &str| post(&gateway, "", json!(Vec::from_iter(nodes.split(' ').map(event))).to_string());
    assert_eq!(["real", "real one two"].map(|nodes| send(nodes).0), [202, 202]);
    let (status, answer) = send("three");
    assert!(status == 400 && answer.contains("the address 127.0.0.1 has brought 2 nodes"), "{answer}");
    assert!(answer.contains("a lasting ID") && answer.contains("maxNewNodes"), "{answer}");
    let (status, answer) = send("four real");
    assert!(status == 202 && answer.contains(r#""accepted":1,"refused":1"#), "{answer}");
    assert_eq!(gateway.published().len(), 5);

    let over_coap =
        |_| coap::post(&gateway, &UdpSocket::bind("127.0.0.1:0").unwrap(), None, &event("late").to_string());
    assert_eq!([1, 2].map(over_coap), [("4.00".into(), 0), ("2.04".into(), 1)]);
}
