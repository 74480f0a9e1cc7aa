//! Devices that can be given only a host and a path: weather stations, and InfluxDB's clients.

use std::fs;

use serde_json::{Value, json};
use swale_events::{Timestamp, topics};
use swale_gateway::Access;
use swale_gateway::TELEMETRY_PATH;
use swale_log::{FollowEvent, Log, Record};
use tempfile::TempDir;

use crate::Gateway;

fn guarded() -> (Gateway, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("token"), "s3/cret").unwrap();
    (Gateway::admitting(Access::in_folder(folder.path()).unwrap()), folder)
}

/// A GET if `body` is empty. Gives the status, the answer, and the events that were stored.
fn send(
    gateway: &Gateway,
    path: &str,
    header: Option<(&str, &str)>,
    body: &str,
) -> (u16, String, Vec<Value>) {
    let request = ureq::http::Request::builder().method(if body.is_empty() { "GET" } else { "POST" });
    let request = header.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let mut answer =
        agent.run(request.uri(gateway.url.replace(TELEMETRY_PATH, path)).body(body).unwrap()).unwrap();
    (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap(), gateway.published())
}

#[test]
fn a_station_gets_in_with_a_token_in_its_path_or_as_its_key_and_neither_is_stored() {
    let (gateway, _folder) = guarded();
    let ecowitt = "PASSKEY=ABCDEF0123456789&dateutc=2026-06-01+10:00:00&tempf=68";
    let underground = |key| {
        format!("/weatherstation/updateweatherstation.php?ID=shed-1&PASSWORD={key}&dateutc=now&tempf=68")
    };
    for (path, body, wanted, node) in [
        ("/data/report/s3/cret", ecowitt, "OK", "ecowitt-ABCDEF"),
        ("/data/report/s3%2Fcret/?node=roof", ecowitt, "OK", "roof"),
        (&underground("s3%2Fcret"), "", "success", "shed-1"),
    ] {
        let (status, answer, events) = send(&gateway, path, None, body);
        assert_eq!((status, &*answer, &events[0]["nodeId"]), (200, wanted, &json!(node)));
        assert_eq!(events[0]["measurements"], json!([{"name": "tempf", "value": 68.0, "unit": "°F"}]));
        assert!(["cret", "0123456789"].iter().all(|secret| !events[0].to_string().contains(secret)));
    }
    for (path, body) in
        [("/data/report/", ecowitt), ("/data/report/other", ecowitt), (&underground("other"), "")]
    {
        let (status, _, events) = send(&gateway, path, None, body);
        assert_eq!((status, events.len()), (401, 0));
    }
}

#[test]
fn without_tokens_a_page_cannot_upload_as_a_station_by_loading_an_image() {
    let (gateway, path) = (Gateway::start(), "/weatherstation/updateweatherstation.php?ID=a&tempf=68");
    assert_eq!(send(&gateway, path, Some(("user-agent", "Mozilla/5.0 (X11; Linux x86_64)")), "").0, 403);
    assert_eq!(send(&gateway, "/write?db=a", Some(("origin", "null")), "air t=1").0, 403);
    assert_eq!(send(&gateway, path, None, "").2.len(), 1);
}

#[test]
fn influxdbs_ways_of_logging_in_all_work() {
    let (gateway, _folder) = guarded();
    for (path, login, status) in [
        ("/write?db=farm&u=me&p=s3%2Fcret", None, 204),
        ("/write?db=farm", Some("Basic bWU6czMvY3JldA=="), 204),
        ("/api/v2/write?org=o&bucket=farm&precision=s", Some("Token s3/cret"), 204),
        ("/api/v2/write?bucket=farm", Some("Token me:s3/cret"), 204),
        ("/write?db=farm&u=s3%2Fcret", None, 401),
        ("/api/v2/write?bucket=farm", Some("Token other"), 401),
    ] {
        let (got, _, events) = send(&gateway, path, login.map(|login| ("authorization", login)), "air t=1");
        let nodes: Vec<_> = events.iter().map(|event| event["nodeId"].as_str().unwrap()).collect();
        assert_eq!((got, nodes.concat()), (status, if status == 204 { "farm" } else { "" }.into()), "{path}");
    }
    assert_eq!(
        ["/ping", "/ping?verbose=true", "/health"].map(|path| send(&gateway, path, None, "").0),
        [204, 200, 200]
    );
}

#[test]
fn a_write_keeps_its_good_lines_and_is_read_by_its_databases_options() {
    let gateway = Gateway::start();
    let (status, answer, events) = send(&gateway, "/write?db=rooms", None, "air,room=loft t=1\nair t=");
    assert!(status == 400 && answer.contains(r#""error":"partial write: 1 of 2"#), "{answer}");
    assert_eq!((events.len(), &events[0]["nodeId"]), (1, &json!("loft")));
    assert!(send(&gateway, "/write?db=a&precision=h", None, "air t=1 494528").1.contains("minutes or hours"));
    assert_eq!(send(&gateway, "/query", None, "q=CREATE+DATABASE+%22a%22").0, 200);
    assert!(send(&gateway, "/query?q=SELECT+1", None, "").1.contains("only takes writes"));
}

fn nodes(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["nodeId"].as_str().unwrap()).collect()
}

#[test]
fn sensors_that_name_one_node_are_kept_apart_from_the_message_that_shows_it() {
    let gateway = Gateway::start();
    let write = |lines| send(&gateway, "/write?db=farm", None, lines).2;
    assert_eq!(nodes(&write("air,room=a t=1")), ["farm"]);
    assert_eq!(nodes(&write("air,room=b t=2")), ["farm/b"]);
    assert_eq!(nodes(&write("air,room=a t=1")), ["farm"]);
    let telegraf = write("mem,host=shed-1 used=1,free=2\nswap,host=shed-1 used=3");
    assert_eq!(nodes(&telegraf), ["shed-1", "shed-1/mem", "shed-1/swap"]);
    assert!(telegraf.iter().all(|event| event["nodeGroupId"] == "yard"));
}

#[test]
fn what_one_gateway_has_saved_of_a_nodes_sensors_holds_for_another() {
    let (first, second) = (Gateway::start(), Gateway::start());
    let mut saved = swale_log::follow(&*first.log, topics::GATEWAY_STATE, Timestamp::MIN).unwrap();
    send(&first, "/write?db=farm", None, "air,room=a t=1\nair,room=b t=2");
    let mut followed = std::iter::from_fn(|| saved.blocking_recv());
    let Some(FollowEvent::Record(payload)) = followed.find(|event| matches!(event, FollowEvent::Record(_)))
    else {
        panic!("nothing was saved")
    };
    let record = Record {
        topic: topics::GATEWAY_STATE.into(),
        key: "".into(),
        received_at: Timestamp::now(),
        payload,
    };
    second.runtime.block_on(second.log.publish(vec![record])).unwrap();
    // The second hears of one room alone, from which it could learn nothing.
    let is_apart = |_| nodes(&send(&second, "/write?db=farm", None, "air,room=a t=1").2) == ["farm/a"];
    assert!((0..10_000).any(is_apart));
}

#[test]
fn a_write_may_be_as_large_as_influxdb_takes() {
    let gateway = Gateway::with_room(Access::default(), 1 << 24);
    let line = format!("air,note={} t=1\n", "x".repeat(1_000));
    let body = line.repeat(2_500) + "air t=\n";
    let (_, answer, events) = send(&gateway, "/write?db=a", None, &body);
    assert!(answer.contains("partial write: 1 of 2501 events refused, the first on line 2501"), "{answer}");
    assert_eq!(events.len(), 2_500);
}

#[test]
fn chirpstacks_news_of_a_join_is_taken_and_nothing_is_stored() {
    let join = r#"{"deviceInfo": {"devEui": "0a"}, "devAddr": "01"}"#;
    let (status, _, events) = send(&Gateway::start(), &format!("{TELEMETRY_PATH}?event=join"), None, join);
    assert_eq!((status, events.len()), (202, 0));
}
