//! Device tokens on the bundled Mosquitto, which the chart's own scripts run. The gateway's tests have HTTP and CoAP.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use swale_tests::{Chart, DataSite, Mosquitto, Process, eventually};

#[test]
#[ignore = "needs Mosquitto: tests/run kafka"]
fn on_mqtt_a_device_token_posts_listens_and_reports_only_as_itself_until_it_is_revoked() {
    let subscriptions = json!([{"topic": "farm/{group}/{node}/#"}]);
    let chart = Chart::render(
        &json!({"mosquitto": {"enabled": true}, "gateway": {"mqtt": {"subscriptions": subscriptions}}}),
    );
    let mosquitto = Mosquitto::of_chart("devices-mosquitto", &chart);
    let actuator =
        |device| format!("{{from: Threshold/hot, device: {device}, onFiring: open, onResolved: close}}");
    let (own, other) = (actuator("a"), actuator("b"));
    let resources =
        [("Threshold/hot", "{quantity: t, above: 0}"), ("Actuator/a", &own), ("Actuator/b", &other)];
    let (mut site, mut settings) = (DataSite::new("devices", &resources), chart.mqtt_gateway());
    settings["mqtt"]["broker"] = mosquitto.broker();
    std::fs::write(site.folder.join("gateway.json"), settings.to_string()).unwrap();
    let tokens = format!("--tokens={}", mosquitto.folder.join("tokens").display());
    site.flags.extend([tokens.clone(), "--gateway-config=gateway.json".into()]);
    site.flags.push("--mqtt-client-id=farm-swale-gateway-mqtt-0".into());
    let server = site.start();
    eventually("the gateway's session", || {
        (server.metric("swale_gateway_mqtt_connected") == 1.0).then_some(())
    });

    let many = Vec::from_iter((2..10_000).map(|nth| format!("probe-{nth}"))).join(" ");
    let created = site.printed(&format!("token create {tokens} --group=north --each --node a b {many}"));
    let [user, token, "a"] = Vec::from_iter(created.lines().next().unwrap().split('\t'))[..] else {
        panic!()
    };
    let client = |program: &str, topic: &str| {
        let mut command = Command::new(program);
        command.args([
            "-h",
            "127.0.0.1",
            "-p",
            &mosquitto.port.to_string(),
            "-u",
            user,
            "-P",
            token,
            "-q",
            "1",
            "-t",
            topic,
        ]);
        command
    };
    let publish = |topic: &str, message: &str| {
        client("mosquitto_pub", topic).args(["-m", message]).stderr(Stdio::null()).status().unwrap().success()
    };
    eventually("the broker to know the token", || publish("farm/north/a/t", "t,1").then_some(()));
    let mut listening = client("mosquitto_sub", "#");
    let mut listener =
        Process::start(listening.args(["-t", "$swale/#", "-F", "%t"]), site.folder.join("heard"));
    eventually("its own command", || listener.log().contains("swale/commands/north/a").then_some(()));

    let claim = |group, node| {
        json!({"nodeGroupId": group, "nodeId": node, "measurements": [{"name": "t", "value": 2}]}).to_string()
    };
    for topic in ["farm/north/b", "farm/south/a", "farm/north/no-token", "$swale/qos1/farm/north/b"] {
        publish(topic, "t,2");
    }
    publish("farm/north/a", &claim("north", "b"));
    publish("farm/north/a", &claim("south", "a"));
    ["swale/reports/north/b", "swale/commands/north/b", "swale/reports/north/a"]
        .iter()
        .for_each(|topic| _ = publish(topic, "open"));
    // A token with full rights keeps them.
    mosquitto.publish("farm/north/hub", "-s", claim("south", "c"));
    let names = |events: Vec<Value>, field: &str| {
        Value::from_iter(events.iter().map(|event| json!([event["nodeGroupId"], event[field]])))
    };
    assert_eq!(
        names(site.wait_for("sensor_telemetry_t_measurement_event", 2), "nodeId"),
        json!([["north", "a"], ["south", "c"]])
    );
    assert_eq!(names(site.events("command_report_event"), "device"), json!([["north", "a"]]));
    let letters = site.events("dead_letter_event");
    assert!(
        letters.len() == 2
            && letters.iter().all(|letter| letter["message"].as_str().unwrap().contains("can't speak for"))
    );
    let others = mosquitto
        .client("mosquitto_sub", "swale/commands/north/b")
        .args(["-C", "1", "-W", "60"])
        .output()
        .unwrap();
    assert!(others.stdout.starts_with(b"{"));
    assert!(listener.log().lines().all(|topic| topic == "swale/commands/north/a"), "{}", listener.log());

    site.printed(&format!("token revoke {tokens} {user}"));
    listener.wait_for_exit();
    assert!(!publish("farm/north/a", "t,3"));
    assert_eq!(site.printed(&format!("token list {tokens}")).lines().count(), 9_999);
}
