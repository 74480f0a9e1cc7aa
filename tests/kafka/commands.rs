//! From a hot reading to a device, and its report back.

use std::process::Stdio;

use serde_json::{Value, json};
use swale_tests::{Chart, Console, Mosquitto, Site, column, eventually, program, reading};

use crate::site;

/// The topics and commands that a subscriber at QoS 1 gets in 2 s.
fn listen(mosquitto: &Mosquitto, flags: &[&str]) -> Vec<String> {
    let mut device = mosquitto.client("mosquitto_sub", "swale/commands/#");
    let heard = device.args(flags).args(["-v", "-W", "2"]).stderr(Stdio::null()).output().unwrap().stdout;
    let line = |line: &str| {
        let (topic, command) = line.split_once(' ').unwrap();
        format!("{topic} {}", serde_json::from_str::<Value>(command).unwrap()["command"])
    };
    String::from_utf8(heard).unwrap().lines().map(line).collect()
}

fn by_hand(site: &Site, console: &Console, command: &str, length: &str) {
    console.wait_until_caught_up();
    let mut swale = program("swale");
    swale.args(["override", "h/2", "vent", command, "--for", length, "--from", &console.url]);
    // A folder of tokens, as in the operator's pod.
    let tokens = site.set_secret("command", "token", "command");
    assert!(swale.env("SWALE_TOKEN_FILE", tokens).status().unwrap().success());
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn the_bundled_mosquitto_queues_no_old_command_for_a_device_that_is_away() {
    let chart = Chart::render(&json!({"mosquitto": {"enabled": true}}));
    let (site, mosquitto) = (site("away", &[]), Mosquitto::of_chart("away-mosquitto", &chart));
    let _gateway = site.mqtt_gateway(&mosquitto, "farm-swale-gateway-mqtt-0", chart.mqtt_gateway());
    let (_server, console) = site.console(&[]);
    let devices = [["-c", "-i", "old", "-V", "311"], ["-c", "-i", "new", "-V", "5"]];
    devices.iter().for_each(|flags| assert_eq!(listen(&mosquitto, flags), [""; 0]));
    let only = |command: &str| [format!("swale/commands/h%2F2/vent \"{command}\"")];
    for command in ["open", "half", "close"] {
        by_hand(&site, &console, command, "1h");
        eventually(command, || (listen(&mosquitto, &["-C", "1"]) == only(command)).then_some(()));
    }
    devices.iter().for_each(|flags| assert_eq!(listen(&mosquitto, flags), only("close")));
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn of_three_houses_only_the_hot_ones_vent_opens_and_a_device_gets_only_its_present_command() {
    let actuator = "{from: Threshold/hot, device: vent, onFiring: open, onResolved: close}";
    let site =
        site("commands", &[("Threshold/hot", "{quantity: t, above: 28}"), ("Actuator/vent", actuator)]);
    let (mut servers, mosquitto) = (site.start(), Mosquitto::start("commands-mosquitto"));
    let _subscriber = site.mqtt_gateway(&mosquitto, "one", json!({"mqtt": {}}));
    let door = site.door();
    let becomes = |wanted: &str| {
        eventually(wanted, || {
            Some(door.command("h%2F2/vent", None)).filter(|(.., command)| command["command"] == wanted)
        })
    };
    // A device with a persistent session, which connects, takes what there is, and goes.
    let connect = || listen(&mosquitto, &["-c", "-i", "device"]);
    assert_eq!(connect(), [""; 0]);

    let an_hour_ago = swale_events::Timestamp::now().0 - 3_600_000;
    site.post(&[
        reading("h1", "a", 35.0, Some(an_hour_ago)),
        reading("h/2", "a", 30.0, None),
        reading("h3", "a", 20.0, None),
    ]);
    let (_, tag, _) = becomes("open");
    eventually("the resting command", || {
        (door.command("h3/vent", None).2["command"] == "close").then_some(())
    });
    assert_eq!(door.command("h1/vent", None).0, 204);
    site.post(&[reading("h/2", "a", 20.0, None)]);
    let (_, _, close) = eventually("the long poll", || {
        Some(door.command("h%2F2/vent", Some(&tag))).filter(|answer| answer.0 == 200)
    });
    assert_eq!(close["command"], "close");
    let of_the_hot_one = || Vec::from_iter(connect().into_iter().filter(|line| line.contains("h%2F2")));
    let heard = of_the_hot_one();
    assert_eq!(heard.last().unwrap(), r#"swale/commands/h%2F2/vent "close""#);
    assert_eq!(of_the_hot_one(), heard[heard.len() - 1..]);

    mosquitto.publish(
        "swale/reports/h%2F2/vent",
        "-s",
        json!({"state": "close", "id": close["id"]}).to_string(),
    );
    let reports = site.wait_for(&site.topic("command_report_event"), 1);
    assert_eq!(
        (column(&reports, "nodeGroupId"), column(&reports, "id")),
        (json!(["h/2"]), json!([close["id"]]))
    );

    let (_server, console) = site.console(&[]);
    by_hand(&site, &console, "OPEN", "1h");
    servers.remove("gateway");
    let gateway = site.gateway();
    gateway.wait_until_ready();
    becomes("open");
    by_hand(&site, &console, "open", "0s");
    becomes("close");
    let commands = site.read(&site.topic("command_event")).into_iter().map(|command| command.event());
    let mut others = Vec::from_iter(
        commands
            .filter(|command| command["nodeGroupId"] != "h/2")
            .map(|command| json!([command["nodeGroupId"], command["command"]])),
    );
    others.dedup();
    assert_eq!(others, [json!(["h3", "close"])]);
}

#[test]
#[ignore = "needs Kafka: tests/run kafka"]
fn a_device_on_mqtt_that_reports_another_state_is_told_its_override_again() {
    let (site, mosquitto) = (site("told-again", &[]), Mosquitto::start("told-again-mosquitto"));
    let _gateway = site.mqtt_gateway(&mosquitto, "one", json!({"mqtt": {}}));
    let (_server, console) = site.console(&[]);
    let retained = || {
        let mut device = mosquitto.client("mosquitto_sub", "swale/commands/#");
        serde_json::from_slice::<Value>(
            &device.args(["-C", "1", "-W", "2"]).stderr(Stdio::null()).output().unwrap().stdout,
        )
        .ok()
    };
    by_hand(&site, &console, "open", "1h");
    let first = eventually("the override", retained);
    mosquitto.publish("swale/reports/h%2F2/vent", "-s", "close");
    let again = eventually("its repeat", || retained().filter(|command| *command != first));
    assert_eq!((&again["id"], &again["expiresAt"]), (&first["id"], &first["expiresAt"]));
}

#[test]
#[ignore = "needs Helm: tests/run kafka"]
fn the_operators_pod_reaches_the_console_with_a_command_token() {
    let policy = json!({"enabled": true, "consoleFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]});
    for is_embedded in [false, true] {
        let chart = Chart::render(&json!({"embedded": {"enabled": is_embedded}, "networkPolicy": policy}));
        let pod = &chart.object("Deployment", "swale-operator")["spec"]["template"]["spec"];
        let find = |list: &Value, field: &str, value: &Value| {
            list.as_array().unwrap().iter().find(|item| item[field] == *value).unwrap().clone()
        };
        let container = &pod["containers"][0];
        let variable = |name| find(&container["env"], "name", &json!(name))["value"].take();
        let port = &chart.object("Service", "swale-console")["spec"]["ports"][0]["port"];
        assert_eq!(variable("SWALE_CONSOLE_URL"), format!("http://swale-console.farm.svc:{port}"));
        let mount = find(&container["volumeMounts"], "mountPath", &variable("SWALE_TOKEN_FILE"));
        let volume = find(&pod["volumes"], "name", &mount["name"]);
        assert_eq!(volume["secret"], json!({"secretName": "swale-console-command", "optional": true}));
        let admitted = &chart.object("NetworkPolicy", "swale-console")["spec"]["ingress"][1]["from"][0];
        assert_eq!(admitted["podSelector"]["matchLabels"]["app.kubernetes.io/component"], "operator");
    }
}
