use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use axum::extract::RawQuery;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use serde_json::{Map, Value, json};
use swale_stores::Login;
use swale_tests::{Process, eventually, free_port, http, scratch};

use crate::corrections::{bad, check_corrections, install_cryptography, result, write};
use crate::replay::{Replay, row, serve};
use crate::{Database, PASSWORD, check_a_database};

struct InfluxDb {
    process: Process,
    folder: PathBuf,
    url: String,
}

impl InfluxDb {
    fn start(name: &str) -> Self {
        let (folder, port) = (scratch(name), free_port());
        let config = format!(
            "reporting-enabled = false\nbind-address = '127.0.0.1:{}'\n[meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\n\
             [monitor]\nstore-enabled = false\n[http]\nbind-address = '127.0.0.1:{port}'\nauth-enabled = true\nlog-enabled = false\n",
            free_port()
        );
        fs::write(folder.join("conf"), config).unwrap();
        let server = Self { process: launch(&folder), folder, url: format!("http://127.0.0.1:{port}") };
        server.rows(&format!("CREATE USER farm WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES"));
        server
    }

    /// Each with its measurement as `name`.
    fn rows(&self, query: &str) -> Vec<Value> {
        let fields = [("u", "farm"), ("p", PASSWORD), ("db", "swale"), ("epoch", "ms"), ("q", query)];
        let answer = eventually("InfluxDB", || {
            http().post(format!("{}/query", self.url)).query_pairs(fields).send("").ok()
        });
        let answer: Value = serde_json::from_reader(answer.into_body().into_reader()).unwrap();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let rows = list(&answer["results"][0]["series"]).into_iter().flat_map(|series| {
            list(&series["values"]).into_iter().map(move |values| {
                let columns =
                    list(&series["columns"]).into_iter().map(|name| name.as_str().unwrap().to_owned());
                Map::from_iter(columns.zip(list(&values)).chain([("name".into(), series["name"].clone())]))
                    .into()
            })
        });
        rows.collect()
    }
}

fn launch(folder: &Path) -> Process {
    Process::start(Command::new("influxd").args(["-config", "conf"]).current_dir(folder), folder.join("log"))
}

impl Database for InfluxDb {
    fn destination(&self) -> String {
        format!("influxdb: {{url: '{}', credentialsFrom: {{name: store}}}}", self.url)
    }

    fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.process.signal("KILL");
        self.process.wait_for_exit();
        meanwhile();
        self.process = launch(&self.folder);
    }

    fn documents(&self) -> Vec<Value> {
        let document = |row: Value| {
            let sort = match row["name"].as_str().unwrap() {
                "t" => "measurement",
                "swale.dead_letters" => "deadLetter",
                _ => "result",
            };
            json!({
                "type": sort, "value": row["value"].as_f64(), "quality": row["quality"], "nodeId": row["node"],
                "revision": row["revision"], "window": {"start": row["windowStart"]},
            })
        };
        self.rows("SELECT * FROM /.*/").into_iter().map(document).collect()
    }

    fn forbid(&self) {
        self.rows("ALTER RETENTION POLICY autogen ON swale DURATION 1d SHARD DURATION 1h");
    }
}

#[test]
#[ignore = "needs InfluxDB: tests/run stores"]
fn influxdb_gets_everything_once_through_an_outage() {
    check_a_database(
        "influxdb",
        &mut InfluxDb::start("influxd"),
        &[("username", "farm"), ("password", PASSWORD)],
    );
}

/// No server of version 2 is packaged, so a proxy checks each request as its documentation has it, for version 1 to store.
#[test]
#[ignore = "needs InfluxDB: tests/run stores"]
fn any_name_stays_one_tag_of_one_point_by_the_api_of_version_2() {
    let server = InfluxDb::start("influxd-names");
    server.rows("CREATE DATABASE swale");
    let write = format!("{}/write?db=swale&u=farm&p={PASSWORD}", server.url);
    let forward = move |RawQuery(query): RawQuery, headers: HeaderMap, lines: String| async move {
        if query.as_deref() != Some("org=My%20farm&bucket=a%26b")
            || headers["authorization"] != "Token secret"
        {
            return (StatusCode::UNAUTHORIZED, String::new());
        }
        if lines.lines().count() > 4 {
            return (StatusCode::PAYLOAD_TOO_LARGE, String::new());
        }
        let mut answer = http().post(write).send(lines).unwrap();
        (answer.status(), answer.body_mut().read_to_string().unwrap())
    };
    let url = serve(axum::Router::new().route("/api/v2/write", post(forward)));
    let names = ["a b", "a,b=c", "\"a\"", "#é'", "a value=9 1\nt value=9", "a\\", "a\\,b"];
    let mut rows = Vec::from_iter((0..).zip(names).map(|(second, _)| row(second, 1e21)));
    rows.iter_mut().zip(names).for_each(|(row, name)| row["nodeId"] = json!(name));
    rows.push(row(9, 1.0));
    rows[7]["measurements"] = json!([{"name": "t", "value": 1, "unit": "x"}]);
    rows.push(json!({"nodeId": "a", "receivedAt": rows[7]["receivedAt"], "timestamp": 1, "measurements": [{"name": "t", "value": 1, "label": "\\"}]}));
    let to = json!({"url": url, "org": "My farm", "bucket": "a&b", "credentialsFrom": {"name": "store"}});
    let sink = json!({"inputs": [{"quantity": "t"}, {"deadLetters": true}], "influxdb": to});
    assert!(Replay::start("influx-names", sink, "secret", &rows).refusals().is_empty());
    let stored = server.rows("SELECT * FROM t");
    let expected = ["a b", "a,b=c", "\"a\"", "#é'", "a value=9 1%0At value=9", "a%5C", "a%5C,b", "a"];
    assert_eq!(Value::from_iter(stored.iter().map(|row| row["node"].clone())), json!(expected));
    assert_eq!(json!([stored[0]["value"], stored[7]["unit"]]), json!([1e21, "x"]));
    let letters = server.rows(r#"SELECT * FROM "swale.dead_letters""#);
    let original: Value = serde_json::from_str(letters[0]["original"].as_str().unwrap()).unwrap();
    assert_eq!(original["measurements"][0]["label"], "\\");
}

/// The answers are in the forms of InfluxDB 2, 3 and Cloud, of which no server is packaged.
#[test]
#[ignore = "needs the program: tests/run stores"]
fn a_point_that_any_version_refuses_is_a_dead_letter_and_a_wrong_setup_is_an_outage() {
    let start = |status: u16, message: &str| {
        let refusal = json!({"code": "invalid", "message": message}).to_string();
        let answer = move |lines: String| async move {
            if lines.contains("value=13.0") {
                (StatusCode::from_u16(status).unwrap(), refusal)
            } else {
                (StatusCode::NO_CONTENT, String::new())
            }
        };
        let url = serve(axum::Router::new().route("/api/v2/write", post(answer)));
        let to = json!({"url": url, "org": "farm", "bucket": "b", "credentialsFrom": {"name": "store"}});
        let rows = Vec::from_iter((0..20).map(|second| row(second, second as f64)));
        Replay::start("influx-answers", json!({"influxdb": to}), "secret", &rows)
    };
    // One of the two is cut inside a character, wherever that is.
    let long = ["", "x"].map(|shift| format!("unable to parse '{shift}{}'", "é".repeat(40_000)));
    let refusals = [
        (400, "write buffer error: line protocol parse failed: invalid column type"),
        (400, "no data written, errors on line(s): parsing error in the database's table t"),
        (400, "a wording that no version has had yet"),
        (400, &long[0]),
        (400, &long[1]),
        (403, "dml handler error: data in table t is outside of the retention period"),
        (422, "data in table t is outside of the retention period of the bucket"),
        (500, "unexpected error writing points to database: partial write: points beyond retention policy"),
    ];
    for (status, message) in refusals {
        assert_eq!(start(status, message).refusals().len(), 1, "{status}");
    }
    for (status, message) in
        [(403, "insufficient permissions"), (400, "invalid database name"), (500, "timeout")]
    {
        start(status, message).wait_for_an_outage(message);
    }
}

#[test]
#[ignore = "needs InfluxDB: tests/run stores"]
fn influxdb_holds_settled_values() {
    install_cryptography();
    let server = InfluxDb::start("influxd-settled");
    server.rows("CREATE DATABASE swale; CREATE USER sink WITH PASSWORD 'sink'; GRANT WRITE ON swale TO sink");
    let login = Login { username: Some("sink".into()), password: Some("sink".into()), ..Login::default() };
    check_corrections(&server, &mut swale_stores::InfluxDb::open(&server.url, None, "swale", &login));
}

#[test]
#[ignore = "needs a port: tests/run stores"]
fn a_later_influxdb_is_asked_to_delete_a_withdrawn_result_and_one_that_cannot_holds_nothing_up() {
    install_cryptography();
    let (sender, requests) = mpsc::channel();
    let answer = |status| {
        let sender = sender.clone();
        post(move |body: String| async move { sender.send(body).map(|()| status).unwrap() })
    };
    let routes = axum::Router::new()
        .route("/api/v2/delete", answer(StatusCode::METHOD_NOT_ALLOWED))
        .route("/api/v2/write", answer(StatusCode::NO_CONTENT));
    let mut store = swale_stores::InfluxDb::open(&serve(routes), Some("farm"), "b", &Login::default());
    write(&mut store, &[bad(result(0, 1.0, 1, "one"))]);
    let [deletion, lines] = Vec::from_iter(requests.try_iter()).try_into().unwrap();
    let predicate = r#"_measurement="Formula/f" AND "group"="g" AND "node"="a' \"b%5C""#;
    assert_eq!(
        serde_json::from_str::<Value>(&deletion).unwrap(),
        json!({"start": "2026-06-01T08:00:00Z", "stop": "2026-06-01T08:00:00.000000001Z", "predicate": predicate})
    );
    assert!(lines.contains(" revision=1,withdrawn=1 ") && !lines.contains("value"), "{lines}");
}
