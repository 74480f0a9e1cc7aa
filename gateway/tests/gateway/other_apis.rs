//! Devices that can be given only a host and a path: weather stations, and InfluxDB's clients.

use std::fs;

use serde_json::{Value, json};
use swale_gateway::Access;
use swale_gateway::TELEMETRY_PATH;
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
