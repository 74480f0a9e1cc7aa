//! A Sink in `swale run --sinks`, which has the engine's code for stores and needs no Kafka.

use std::{fs, thread};

use serde_json::{Value, json};
use swale_tests::{Process, block_on, eventually, program, resource, scratch};

/// A reading of `t`, which arrives at the second at which it was taken.
pub(crate) fn row(second: i64, value: f64) -> Value {
    let time = 1_780_300_800_000 + second * 1_000;
    json!({"nodeId": "a", "timestamp": time, "receivedAt": time, "measurements": [{"name": "t", "value": value}]})
}

pub(crate) struct Replay(Process);

impl Replay {
    /// The Sink reads `t` unless `sink` has `inputs`. `secret` is the key `key` and `apiKey` of the Secret `store`.
    pub(crate) fn start(name: &str, mut sink: Value, secret: &str, rows: &[Value]) -> Self {
        let folder = scratch(name);
        sink.as_object_mut().unwrap().entry("inputs").or_insert(json!([{"quantity": "t"}]));
        let window = json!({"size": "1m", "grace": "1s", "lateness": "1h"});
        let manifests = [
            resource("Ingestion", "site", json!({"quantities": [{"name": "t"}]})),
            resource("Splitter", "site", json!({"quantities": ["t"]})),
            resource("WindowedAverage", "a", json!({"quantity": "t", "window": window})),
            resource("Sink", "out", sink),
        ];
        fs::write(folder.join("site.yaml"), manifests.map(|one| one.to_string()).join("\n---\n")).unwrap();
        fs::write(folder.join("in.jsonl"), rows.iter().map(|row| format!("{row}\n")).collect::<String>())
            .unwrap();
        fs::create_dir(folder.join("store")).unwrap();
        ["key", "apiKey"].iter().for_each(|key| fs::write(folder.join("store").join(key), secret).unwrap());
        let mut command = program("swale");
        command.args(["run", "site.yaml", "--input=in.jsonl", "--sinks", "--secrets=."]).current_dir(&folder);
        Self(Process::start(&mut command, folder.join("log")))
    }

    #[track_caller]
    pub(crate) fn assert_running(&mut self) {
        self.0.assert_running();
    }

    /// Waits until the Sink says that it will try again because of `cause`.
    #[track_caller]
    pub(crate) fn wait_for_an_outage(&mut self, cause: &str) {
        eventually(cause, || {
            self.assert_running();
            self.0
                .log()
                .lines()
                .any(|line| line.contains(cause) && line.ends_with("trying again"))
                .then_some(())
        });
    }

    /// Waits for it to end well, and gives what it said of each event that was refused.
    #[track_caller]
    pub(crate) fn refusals(mut self) -> Vec<String> {
        assert!(self.0.wait_for_exit().success(), "{}", self.0.log());
        self.0.log().lines().filter_map(|line| Some(line.split_once(": Refused: ")?.1.into())).collect()
    }
}

/// Serves `routes` on loopback until the tests end, and gives the URL.
pub(crate) fn serve(routes: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    thread::spawn(move || {
        block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await })
    });
    url
}
