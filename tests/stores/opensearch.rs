use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{Process, eventually, free_port, http, reading, scratch};

use crate::corrections::{check_corrections, check_older_revisions, install_cryptography};
use crate::{Database, PASSWORD, SINK, check_a_database, installed, wait_for_a_failure};

pub(crate) struct OpenSearch {
    process: Process,
    folder: PathBuf,
    pub(crate) url: String,
}

impl OpenSearch {
    pub(crate) fn start(name: &str, max_request: &str) -> Self {
        let (folder, port, home) = (scratch(name), free_port(), installed("stores/libexec/opensearch"));
        let settings = json!({
            "discovery.type": "single-node", "http.port": port, "transport.port": free_port(), "network.host": "127.0.0.1",
            "path.data": folder.join("data"), "path.logs": folder, "cluster.routing.allocation.disk.threshold_enabled": false,
            "http.max_content_length": max_request,
        });
        let options =
            "-Xmx384m\n-XX:+UseSerialGC\n-XX:TieredStopAtLevel=1\n-javaagent:agent/opensearch-agent.jar\n";
        fs::create_dir_all(home.join("plugins"))
            .and_then(|()| fs::create_dir(folder.join("config")))
            .unwrap();
        fs::write(folder.join("config/opensearch.yml"), serde_yaml::to_string(&settings).unwrap()).unwrap();
        fs::write(folder.join("config/jvm.options"), options).unwrap();
        fs::copy(home.join("config/log4j2.properties"), folder.join("config/log4j2.properties")).unwrap();
        let server = Self { process: launch(&folder), folder, url: format!("http://127.0.0.1:{port}") };
        server.ask("GET", "/", json!(null));
        server
    }

    pub(crate) fn documents_in(&self, index: &str) -> Vec<Value> {
        self.ask("POST", &format!("/{index}/_refresh"), json!(null));
        let found = self.ask("POST", &format!("/{index}/_search"), json!({"size": 10_000}));
        found["hits"]["hits"].as_array().unwrap().iter().map(|hit| hit["_source"].clone()).collect()
    }

    /// Until it answers well.
    #[track_caller]
    pub(crate) fn ask(&self, method: &str, path: &str, body: Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        eventually(&format!("OpenSearch's answer to {path}"), || {
            let request = ureq::http::Request::builder().method(method).uri([&self.url, path].concat());
            let answer =
                http().run(request.header("Content-Type", "application/json").body(&body).unwrap()).ok()?;
            answer
                .status()
                .is_success()
                .then(|| serde_json::from_reader(answer.into_body().into_reader()).unwrap())
        })
    }
}

fn launch(folder: &Path) -> Process {
    // It doesn't run as root, so root gives it a user namespace, as a rootless container would.
    let is_root = fs::metadata(folder).unwrap().uid() == 0;
    let mut command = Command::new(if is_root { "unshare" } else { "env" });
    command
        .args(is_root.then_some("--map-user=1000"))
        .arg(installed("stores/libexec/opensearch/bin/opensearch"));
    command
        .env("OPENSEARCH_JAVA_HOME", installed("stores/lib/jvm"))
        .env("OPENSEARCH_PATH_CONF", folder.join("config"));
    Process::start(&mut command, folder.join("log"))
}

impl Database for OpenSearch {
    fn destination(&self) -> String {
        format!("elasticsearch: {{url: '{}', index: farm, credentialsFrom: {{name: store}}}}", self.url)
    }

    fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.process.signal("KILL");
        self.process.wait_for_exit();
        meanwhile();
        self.process = launch(&self.folder);
    }

    fn documents(&self) -> Vec<Value> {
        self.documents_in("farm")
    }

    fn forbid(&self) {
        let script = json!({"script": {"source": "if (ctx.value == -1) { ctx.value = 'no number' }"}});
        self.ask("PUT", "/_ingest/pipeline/spoil", json!({"processors": [script]}));
        self.ask("PUT", "/farm/_settings", json!({"index.default_pipeline": "spoil"}));
    }
}

#[test]
#[ignore = "needs OpenSearch: tests/run stores"]
fn opensearch_gets_everything_once_through_an_outage_and_a_429_in_a_form_that_can_be_charted() {
    let mut search = OpenSearch::start("opensearch-node", "100mb");
    let (site, servers) = check_a_database("opensearch", &mut search, &[("apiKey", PASSWORD)]);

    // As when its disk is full: the request succeeds, and each item gets 429.
    let block =
        |is_on| search.ask("PUT", "/farm/_settings", json!({"index.blocks.read_only_allow_delete": is_on}));
    block(true);
    let with = |value, extra: Value| {
        let mut event = reading("g0", "waited", value, None);
        event["extraData"] = json!({"clash": extra});
        event
    };
    site.post(&[with(7.0, json!(1)), with(9.0, json!({"a": "text"}))]);
    eventually("a 429", || servers[SINK].log().contains("429 Too Many Requests").then_some(()));
    wait_for_a_failure(&servers[SINK]);
    block(false);
    let mean = json!({"date_histogram": {"field": "@timestamp", "calendar_interval": "year"}, "aggs": {"mean": {"avg": {"field": "value"}}}});
    let chart = json!({"size": 0, "query": {"term": {"nodeId": "waited"}}, "aggs": {"chart": mean}});
    eventually("the readings that waited", || {
        (search.ask("POST", "/farm/_search", chart.clone())["aggregations"]["chart"]["buckets"][0]["mean"]["value"] == 8.0).then_some(())
    });
}

#[test]
#[ignore = "needs OpenSearch: tests/run stores"]
fn opensearch_holds_settled_values() {
    install_cryptography();
    let search = OpenSearch::start("opensearch-settled", "100mb");
    let mut store = swale_stores::Elasticsearch::open(&search.url, "farm", Default::default()).unwrap();
    check_corrections(&search, &mut store);
    check_older_revisions(&search, &mut store);
}
