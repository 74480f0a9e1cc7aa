//! A release with a Kafka of its own, from install to uninstall, while readings flow.

use serde_json::{Value, json};
use swale_tests::{CHART, Fleet, Gateway, PATIENCE, Release, resource};

use crate::{apply_ingestion_and_splitter, release};

const WAIT_FOR_ALL: &str = "wait --for=condition=Ready --timeout=4m swale --all";

#[test]
#[ignore = "needs a kind cluster: tests/run cluster"]
fn no_reading_is_lost_or_repeated_through_edits_an_upgrade_and_an_outage() {
    let gateway = json!({"service": {"type": "NodePort"}, "ingress": {"enabled": true}, "coap": {"enabled": true},
        "mqtt": {"subscriptions": [{"topic": "farm/{node}/{name}"}]}, "groups": [{"nodes": ["shed*"], "group": "yard"}]});
    let on = json!({"enabled": true});
    let release = release("lifecycle", json!({"gateway": gateway, "mosquitto": on}));
    release.helm("test");
    apply_ingestion_and_splitter(&release);
    release.apply(&inner("10s"));
    let outer = json!({"from": "WindowedAverage/inner", "window": {"size": "10s"}});
    release.apply(&resource("WindowedAverage", "outer", outer));
    release.kubectl(WAIT_FOR_ALL);

    a_reading_comes_through_the_bundled_mosquitto(&release);
    sinks_get_their_secret_or_the_brokers_and_no_more(&release);

    let fleet = Fleet::start(release.gateway(), 40, 1);
    fleet.wait_for_more(200);
    release.apply(&resource("Splitter", "site", json!({"quantities": ["t", "u"]})));
    assert_eq!(release.status_when("splitter/site", "Running")["microserviceId"], "split_t_u");
    an_upgrade_replaces_every_server(&release);
    a_token_is_rotated(&release, &fleet);
    an_edited_window_starts_whole_and_rewires_its_reader(&release);
    kafka_goes_and_comes_back(&release);
    fleet.wait_for_more(200);

    let (acknowledged, kafka) = (fleet.stop(), release.kafka());
    let mut split = kafka.reader("sensor_telemetry_t_measurement_event");
    let has_last = |event: &Value| event["value"] == (acknowledged - 1) as f64;
    release.wait_until("the readings", || {
        split.records().len() >= acknowledged && split.events().iter().any(has_last)
    });
    Fleet::check(split.records(), acknowledged);

    an_image_that_cannot_be_pulled_is_reported(&release);
    release.helm("uninstall --wait");
    assert_eq!(release.each("swale", ".metadata.name").len(), 4);
    assert_eq!(release.kubectl("get services,statefulsets,roles --output=name"), "");
    release.kubectl("delete namespace lifecycle --timeout=3m");
}

fn inner(size: &str) -> Value {
    resource("WindowedAverage", "inner", json!({"quantity": "t", "window": {"size": size, "hop": "2s"}}))
}

fn a_reading_comes_through_the_bundled_mosquitto(release: &Release) {
    let publish = |password: &str| {
        let arguments = format!(
            "exec swale-mosquitto-0 -- mosquitto_pub -q 1 -u token -P {password} -t farm/shed/u -m 7"
        );
        release.try_run("kubectl", &arguments, "")
    };
    assert!(publish("wrong").unwrap_err().contains("not authorised"));
    let (token, kafka) = (release.gateway().token, release.kafka());
    let mut measurements = kafka.reader("sensor_telemetry_measurement_event");
    let found = release.wait_for("the reading", PATIENCE, || {
        publish(&token).unwrap();
        measurements.events().pop()
    });
    assert_eq!(json!([found["nodeGroupId"], found["nodeId"], found["value"]]), json!(["yard", "shed", 7.0]));
}

fn sinks_get_their_secret_or_the_brokers_and_no_more(release: &Release) {
    release.kubectl("create secret generic hook --from-literal=url=http://127.0.0.1:1");
    release.kubectl("label secret hook swale.dev/sink=true");
    let webhook = json!({"urlFrom": {"name": "hook", "key": "url"}});
    release.apply(&resource("Sink", "hook", json!({"inputs": [{"deadLetters": true}], "webhook": webhook})));
    let relay = json!({"inputs": [{"quantity": "u"}], "mqtt": {"topic": "out"}, "runtime": {"startFrom": "Earliest"}});
    release.apply(&resource("Sink", "relay", relay));
    release.kubectl(WAIT_FOR_ALL);
    let volumes =
        release.each("deployment/sink-hook deployment/sink-relay", ".spec.template.spec.volumes[*].name");
    assert_eq!(volumes.join(" "), "kafka stage secret kafka mqtt stage");
    let pod = release.each("pods --selector=swale.dev/name=relay", ".metadata.name").remove(0);
    let metrics = format!("get --raw=/api/v1/namespaces/lifecycle/pods/{pod}:9090/proxy/metrics");
    release.wait_until("the delivery", || !release.kubectl(&metrics).contains("swale_events_out_total 0"));
    release.kubectl("delete sinks --all --cascade=foreground");
}

fn an_upgrade_replaces_every_server(release: &Release) {
    let servers = || {
        release.each(
            "pods --selector=app.kubernetes.io/component!=kafka,app.kubernetes.io/component!=mosquitto",
            ".metadata.uid",
        )
    };
    let before = servers();
    release.upgrade(CHART, "--wait --set=log.format=json");
    release.wait_until("new pods", || !servers().iter().any(|pod| before.contains(pod)));
    release.kubectl(WAIT_FOR_ALL);
}

fn a_token_is_rotated(release: &Release, fleet: &Fleet) {
    let old = release.gateway();
    let new = Gateway { token: "the-next-token".into(), ..old.clone() };
    let status = |gateway: &Gateway| gateway.try_post(r#"{"nodeId": "a", "measurements": []}"#);
    let change = |patch: Value, awaited: &Gateway, answer| {
        release.kubectl(&format!("patch secret swale-tokens --patch={patch}"));
        // Makes the kubelet look now, and not within a minute or two.
        let pods = "pods --selector=app.kubernetes.io/component=gateway";
        release.kubectl(&format!("annotate --overwrite {pods} changed={answer}"));
        release.wait_until("the gateway to see the Secret", || status(awaited) == Some(answer));
    };
    assert_eq!(status(&new), Some(401));
    let unanswered = fleet.unanswered();
    change(json!({"stringData": {"token": new.token, "previous": old.token}}), &new, 202);
    fleet.set_token(&new.token);
    fleet.wait_for_more(8);
    change(json!({"data": {"previous": null}}), &old, 401);
    fleet.wait_for_more(40);
    assert_eq!(fleet.unanswered(), unanswered);
}

fn an_edited_window_starts_whole_and_rewires_its_reader(release: &Release) {
    let before = release.status_when("windowedaverage/outer", "Running");
    release.apply(&inner("20s"));
    let inner = release.status_when("windowedaverage/inner", "Running");
    assert_eq!(inner["outputs"][0], "windowed_average_t_measurement_value_event_w_avg_t_20_2_1");
    let outer = release.status_when("windowedaverage/outer", "Running");
    assert_eq!(outer["inputs"], json!([inner["outputs"][0]]));
    assert_ne!(outer["microserviceId"], before["microserviceId"]);

    let kafka = release.kafka();
    let mut results = kafka.reader(inner["outputs"][0].as_str().unwrap());
    let start: swale_events::Timestamp = inner["startTime"].as_str().unwrap().parse().unwrap();
    // The window that ended last before the edit has all its readings from before it.
    let just_before = start.0 - 2_000..start.0;
    let whole = release.wait_for("a result from before the edit", PATIENCE, || {
        results
            .events()
            .into_iter()
            .find(|result| just_before.contains(&result["timestamp"].as_i64().unwrap()))
    });
    assert_eq!(whole["contributingNodes"], 48);
    let mut results = kafka.reader(outer["outputs"][0].as_str().unwrap());
    release.wait_for("a result of the reader", PATIENCE, || results.events().pop());
}

fn kafka_goes_and_comes_back(release: &Release) {
    let engines =
        || release.each("pods --selector=swale.dev/kind", ".status.containerStatuses[0].containerID");
    let before = engines();
    release.kubectl("scale statefulset swale-kafka --replicas=0");
    release.status_when("ingestion/site", "KafkaUnreachable");
    release.kubectl("scale statefulset swale-kafka --replicas=1");
    release.kubectl("rollout status statefulset swale-kafka");
    release.kubectl(WAIT_FOR_ALL);
    assert_eq!(engines(), before);
}

/// Only the engines' image is changed, since the operator must run to report it.
fn an_image_that_cannot_be_pulled_is_reported(release: &Release) {
    let operator =
        release.get("deployment swale-operator")["spec"]["template"]["spec"]["containers"][0].take();
    let arguments =
        operator["args"].to_string().replace("swale:test", "swale:absent").replace("IfNotPresent", "Never");
    let pod = json!({"containers": [{"name": "operator", "args": serde_json::from_str::<Value>(&arguments).unwrap()}]});
    let patch = json!({"spec": {"template": {"spec": pod}}});
    release.kubectl(&format!("patch deployment swale-operator --patch={patch}"));
    let status = release.status_when("ingestion/site", "ImagePullFailed");
    assert!(status["conditions"][0]["message"].as_str().unwrap().contains("swale:absent"), "{status}");
}
