//! Device tokens, the agents' tokens and labelled Secrets, in a release on Kafka.

use std::time::{Duration, Instant};

use serde_json::json;
use swale_tests::{Gateway, PATIENCE, reading, resource};

use crate::{FIRST, apply_ingestion_and_splitter, release};

/// The kubelet's own round takes a minute or more.
const SOON: Duration = Duration::from_secs(30);

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn a_device_token_comes_and_goes_within_seconds_and_a_sink_mounts_only_labelled_secrets() {
    let gateway = json!({"service": {"type": "NodePort"}, "mqtt": {"subscriptions": [{"topic": "farm/{group}/{node}"}]}});
    let values = json!({"gateway": gateway, "mosquitto": {"enabled": true}, "engine": {"pool": "all"}});
    let release = release("credentials", values);
    let token = |arguments: &str| release.swale(&format!("token {arguments}"));
    let many = Vec::from_iter((1..10_000).map(|nth| format!("probe-{nth}"))).join(" ");
    let created = token(&format!("create --group=north --each --node a {many}"));
    let [user, secret, _] = Vec::from_iter(created.lines().next().unwrap().split('\t'))[..] else { panic!() };
    let device = Gateway { token: secret.into(), ..release.gateway() };
    let post = |node| device.try_post(&reading("north", node, 1.0, None).to_string());
    let publish = format!(
        "exec swale-mosquitto-0 -- mosquitto_pub -h 127.0.0.1 -u {user} -P {secret} -q 1 -t farm/north/a -m t,1"
    );
    let is_admitted = || [post("a") != Some(401), release.try_run("kubectl", &publish, "").is_ok()];
    release.wait_for("the token to count", SOON, || (is_admitted() == [true; 2]).then_some(()));
    release.wait_until("the gateway's topic", || post("a") == Some(202));
    assert_eq!(post("probe-1"), Some(403));
    let began = Instant::now();
    token(&format!("revoke {user}"));
    release.wait_for("the token to end", SOON, || (is_admitted() == [false; 2]).then_some(()));
    println!("revoked in {:?}", began.elapsed());
    assert_eq!(
        release.each("pods", ".status.containerStatuses[*].restartCount").iter().find(|count| *count != "0"),
        None
    );

    apply_ingestion_and_splitter(&release);
    let is_mounted = |secret: &str| {
        release.kubectl("get deployments --output=json").contains(&format!(r#""secretName": "{secret}""#))
    };
    let sink = |secret: &str| {
        let webhook = json!({"urlFrom": {"name": secret, "key": "url"}});
        release.apply(&resource(
            "Sink",
            "hook",
            json!({"inputs": [{"deadLetters": true}], "webhook": webhook}),
        ));
    };
    ["hook", "private"].iter().for_each(|name| {
        _ = release.kubectl(&format!("create secret generic {name} --from-literal=url=http://127.0.0.1:1"))
    });
    sink("hook");
    release.status_when("sink/hook", "SecretNotAllowed");
    assert!(!is_mounted("hook"));
    release.kubectl("label secret hook swale.dev/sink=true");
    release.wait_until("the labelled Secret to be mounted", || is_mounted("hook"));
    sink("private");
    release.status_when("sink/hook", "SecretNotAllowed");
    assert!(is_mounted("hook") && !is_mounted("private"));
    release.kubectl("label secret hook swale.dev/sink-");
    release.wait_until("the Secret to be unmounted", || !is_mounted("hook"));
    assert!(!is_mounted("private"));
    release.kubectl("delete namespace credentials --wait=false");
}

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn a_group_of_agents_gets_a_token_for_that_group_alone_and_a_new_one_when_that_is_deleted() {
    const SECRET: &str = "--namespace=agents get secret swale-agent-wired-token --output=go-template={{.data.token|base64decode}}";
    let token = || FIRST.try_run("kubectl", SECRET, "").ok();
    // It has no measurements, so the other tests of this release see nothing of it.
    let greeting = r#"{"nodeId": "a", "measurements": []}"#;
    let agent = |token| Gateway { token, ..FIRST.gateway() };
    let old = FIRST.wait_for("the group's token", PATIENCE, token);
    FIRST.kubectl("rollout status deployment swale-gateway");
    FIRST.wait_until("the token to count", || agent(old.clone()).accepts(greeting));
    let commands = |group: &str| agent(old.clone()).command(&format!("{group}/fan"), None).0;
    FIRST.wait_until("the group's own commands", || commands("wired") == 204);
    assert_eq!(commands("simulated"), 403);
    assert_eq!(
        FIRST.each("secrets --namespace=agents", ".metadata.name"),
        ["swale-agent-simulated-token", "swale-agent-wired-token"]
    );

    FIRST.kubectl("--namespace=agents delete secret swale-agent-wired-token");
    let new = FIRST.wait_for("a new token", PATIENCE, token);
    FIRST.wait_until("the new token to count", || agent(new.clone()).accepts(greeting));
    assert_eq!(agent(old).try_post(greeting), Some(401));
}
