//! An upgrade of a release whose Sinks may mount any Secret, and whose device tokens are stored unhashed.

use std::sync::LazyLock;

use serde_json::json;
use swale_tests::{CHART, Gateway, Release, reading, resource};

use crate::{FIRST, apply_ingestion_and_splitter};

const FORMAT_1: &str = include_str!("../../libs/device-tokens/tests/fixtures/devices-v1.tsv");
const ITS_TOKEN: &str = "ExampleExampleExample1";

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn an_upgrade_that_would_stop_a_sink_names_its_secrets_and_changes_nothing_until_they_are_labelled() {
    LazyLock::force(&FIRST);
    let gateway = json!({"service": {"type": "NodePort"}});
    let values = json!({"embedded": {"enabled": true}, "gateway": gateway, "crds": {"install": false}});
    let release = Release::new("upgrade", values);
    release.upgrade(CHART, "--wait --set=operator.labelledSecretsOnly=false");
    apply_ingestion_and_splitter(&release);
    for name in ["url", "headers", "labelled", "private"] {
        release.kubectl(&format!("create secret generic {name} --from-literal=url=http://127.0.0.1:1"));
    }
    release.kubectl("label secret labelled swale.dev/sink=true");
    let from = |name| json!({"name": name, "key": "url"});
    for (name, webhook) in [
        ("pager", json!({"urlFrom": from("url"), "headersFrom": {"name": "headers"}})),
        ("fine", json!({"urlFrom": from("labelled")})),
    ] {
        release.apply(&resource(
            "Sink",
            name,
            json!({"inputs": [{"deadLetters": true}], "webhook": webhook}),
        ));
    }
    release.status_when("sink/pager", "Running");

    let operator = || release.get("deployment swale-operator")["metadata"]["generation"].take();
    let before = operator();
    let refusal = release.try_upgrade(CHART, "--wait").unwrap_err();
    let label = "label --overwrite secret headers url swale.dev/sink=true";
    assert!(refusal.contains("would stop Sink/pager, since"), "{refusal}");
    assert!(refusal.contains(&format!("`kubectl -n upgrade {label}`")), "{refusal}");
    assert_eq!(operator(), before);

    let metadata = json!({"name": "swale-device-tokens"});
    let list = json!({".devices": FORMAT_1});
    release.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": list}));
    release.kubectl(label);
    release.upgrade(CHART, "--wait");
    let stored = || {
        release.kubectl(
            r#"get secret swale-device-tokens --output=go-template={{range.data}}{{.|base64decode}}{{end}}"#,
        )
    };
    release.wait_until("the tokens to be hashed", || stored().starts_with("swale-device-tokens 2 "));
    assert!(!stored().contains(ITS_TOKEN));
    let device = Gateway { token: ITS_TOKEN.into(), ..release.gateway() };
    let event = reading("north field", "valve", 1.0, None).to_string();
    release.wait_until("the device's token to count", || device.accepts(&event));
    release.status_when("sink/pager", "Running");

    // Once the rule is in force, a Sink that it stops holds up no upgrade.
    release.kubectl("label secret url swale.dev/sink-");
    let status = release.status_when("sink/pager", "SecretNotAllowed").to_string();
    assert!(status.contains("`kubectl -n upgrade label secret url swale.dev/sink=true`"), "{status}");
    release.upgrade(CHART, "");
    release.kubectl("delete namespace upgrade --wait=false");
}
