//! What the chart renders when it is told nothing. tests/cluster shows it at work.

use serde_json::{Value, json};
use swale_tests::Chart;

fn pod<'a>(chart: &'a Chart, kind: &str, name: &str) -> &'a Value {
    &chart.object(kind, name)["spec"]["template"]["spec"]
}

fn arguments<'a>(chart: &'a Chart, deployment: &str) -> Vec<&'a str> {
    let arguments = pod(chart, "Deployment", deployment)["containers"][0]["args"].as_array().unwrap();
    arguments.iter().flat_map(Value::as_str).collect()
}

#[test]
#[ignore = "needs Helm: tests/run kafka"]
fn by_default_sinks_get_only_labelled_secrets_and_kafka_is_closed_and_synced() {
    let chart = Chart::render(&json!({}));
    assert!(arguments(&chart, "swale-operator").contains(&"--labelled-secrets-only"));
    let ours = json!({"app.kubernetes.io/name": "swale", "app.kubernetes.io/instance": "swale"});
    let servers =
        json!({"key": "app.kubernetes.io/component", "operator": "NotIn", "values": ["agent", "mosquitto"]});
    let from = json!([{"podSelector": {"matchLabels": ours, "matchExpressions": [servers]}}]);
    let policy = &chart.object("NetworkPolicy", "swale-kafka")["spec"];
    assert_eq!(policy["ingress"], json!([{"ports": [{"port": 9092}], "from": from}]));
    let properties =
        chart.exact_object("ConfigMap", "swale-kafka")["data"]["server.properties"].as_str().unwrap();
    assert!(properties.contains("log.flush.interval.messages=1"));
}

#[test]
#[ignore = "needs Helm: tests/run kafka"]
fn each_group_of_agents_mounts_a_token_of_its_own_and_waits_for_no_timer_to_sync() {
    let groups = json!([{"name": "north"}, {"name": "south", "tokenSecret": "mine"}]);
    let chart = Chart::render(&json!({"agent": {"groups": groups}}));
    for (group, secret) in [("north", "swale-agent-north-token"), ("south", "mine")] {
        let pod = pod(&chart, "DaemonSet", &format!("swale-agent-{group}"));
        let secrets = pod["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|volume| volume["secret"]["secretName"].as_str());
        assert_eq!(Vec::from_iter(secrets), [secret]);
        assert!(!pod.to_string().contains("SWALE_FLUSH_AFTER"));
    }
    let made =
        arguments(&chart, "swale-operator").into_iter().flat_map(|one| one.strip_prefix("--agent-group="));
    assert_eq!(Vec::from_iter(made), ["north"]);
}

#[test]
#[ignore = "needs Helm: tests/run kafka"]
fn without_tokens_the_gateway_is_told_the_names_that_lead_to_it() {
    let ingress = json!({"enabled": true, "host": "in.example.org"});
    let gateway =
        json!({"auth": {"enabled": false, "allowedHosts": ["farm.example.org"]}, "ingress": ingress});
    let hosts = "--allow-host=swale-gateway.farm,in.example.org,farm.example.org";
    for (is_embedded, deployment) in [(false, "swale-gateway"), (true, "swale-site")] {
        let chart = Chart::render(&json!({"gateway": gateway, "embedded": {"enabled": is_embedded}}));
        assert!(arguments(&chart, deployment).contains(&hosts), "{deployment}");
    }
}

#[test]
#[ignore = "needs Helm: tests/run kafka"]
fn readings_have_no_limit_of_age_unless_one_is_given_and_only_the_bundled_kafka_is_held_to_a_volume() {
    let limits = |values: Value, deployment| {
        let chart = Chart::render(&values);
        let is_limit = |one: &&str| {
            ["--topics-retention", "--topics-volume", "--keep="].iter().any(|flag| one.starts_with(flag))
        };
        Vec::from_iter(arguments(&chart, deployment).into_iter().filter(is_limit)).join(" ")
    };
    assert_eq!(limits(json!({}), "swale-operator"), "--topics-volume=8Gi");
    assert_eq!(limits(json!({"kafka": {"bootstrapServers": "mine:9092"}}), "swale-operator"), "");
    let both = limits(json!({"topics": {"retention": "48h"}}), "swale-operator");
    assert_eq!(both, "--topics-retention=48h --topics-volume=8Gi");
    assert_eq!(limits(json!({"embedded": {"enabled": true}}), "swale-site"), "");
    assert_eq!(limits(json!({"embedded": {"enabled": true, "keep": "30d"}}), "swale-site"), "--keep=30d");
}
