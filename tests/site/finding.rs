//! `swale init --mqtt` against a real Mosquitto, and a real site on what it has written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use swale_tests::{Console, Mosquitto, Process, Server, eventually, free_port, program, scratch};

use crate::descriptions::{self, retain};

/// A folder as `swale setup` makes it, with this broker.
struct Site {
    folder: PathBuf,
    console: Console,
}

impl Site {
    fn set_up(name: &str, mosquitto: &Mosquitto) -> Self {
        let [gateway, console] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let mut site = Self {
            folder: scratch(name).join("site"),
            console: Console { url: format!("http://{console}"), token: String::new() },
        };
        let broker = mosquitto.broker();
        let mut setup =
            site.swale(&format!("setup --no-start --listen={gateway} --console-listen={console}"));
        for (flag, field) in [
            ("--mqtt", "url"),
            ("--mqtt-user", "username"),
            ("--mqtt-password-file", "passwordFile"),
            ("--mqtt-ca-file", "caFile"),
        ] {
            setup.args([flag, broker[field].as_str().unwrap()]);
        }
        said(&setup.output().unwrap(), 0);
        site.console.token =
            fs::read_to_string(site.folder.join("tokens/people/admin")).unwrap_or_default().trim().into();
        site
    }

    fn swale(&self, arguments: &str) -> Command {
        let mut command = program("swale");
        command.args(arguments.split(' ')).env("SWALE_SITE", &self.folder);
        command
    }

    #[track_caller]
    fn init(&self, flags: &str, status: i32) -> String {
        said(&self.swale(format!("init --mqtt --for=100ms {flags}").trim()).output().unwrap(), status)
    }

    fn start(&self) -> Server {
        let server = Server::start(self.swale("run"), self.folder.parent().unwrap(), "site");
        eventually("the broker", || (server.metric("swale_gateway_mqtt_connected") == 1.0).then_some(()));
        server
    }

    /// The text of the manifests and of the gateway's configuration.
    fn files(&self) -> BTreeMap<PathBuf, String> {
        let manifests =
            fs::read_dir(self.folder.join("manifests")).unwrap().map(|entry| entry.unwrap().path());
        let files = manifests.chain([self.folder.join("gateway.yaml")]);
        files.map(|file| (file.clone(), fs::read_to_string(file).unwrap())).collect()
    }

    /// Waits until the latest readings are exactly these, each as `node quantity value`.
    #[track_caller]
    fn wait_for_readings(&self, wanted: &[&str]) {
        let lines = |page: &Value| {
            let mut lines = BTreeSet::new();
            for node in page["nodes"].as_array().unwrap() {
                for reading in node["readings"].as_array().unwrap() {
                    let [id, name] = [&node["nodeId"], &reading["name"]].map(|text| text.as_str().unwrap());
                    lines.insert(format!("{id} {name} {}", reading["value"].as_f64().unwrap()));
                }
            }
            lines
        };
        let page = self.console.get_when("nodes", |page| lines(page).len() >= wanted.len());
        assert_eq!(lines(&page), wanted.iter().map(|line| (*line).to_owned()).collect());
    }
}

/// Its standard error.
#[track_caller]
fn said(output: &Output, status: i32) -> String {
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

/// Descriptions come before the time to listen starts, and other topics within it.
fn init_from(mosquitto: &Mosquitto, length: &str) -> Command {
    let mut command = program("swale");
    command.args(["init", "--for", length]);
    let broker = mosquitto.broker();
    for (flag, field) in [
        ("--mqtt", "url"),
        ("--username", "username"),
        ("--password-file", "passwordFile"),
        ("--ca-file", "caFile"),
    ] {
        command.args([flag, broker[field].as_str().unwrap()]);
    }
    command
}

#[track_caller]
fn plan(folder: &Path, yaml: &str) -> String {
    fs::write(folder.join("printed.yaml"), yaml).unwrap();
    let planned = program("swale").arg("plan").arg(folder.join("printed.yaml")).output().unwrap();
    said(&planned, 0);
    String::from_utf8(planned.stdout).unwrap()
}

fn uncommented(yaml: &str) -> String {
    yaml.lines().map(|line| format!("{}\n", line.strip_prefix("# ").unwrap_or(line))).collect()
}

#[test]
#[ignore = "needs Mosquitto: tests/run site"]
fn the_devices_own_messages_give_right_figures_and_nothing_that_was_left_out() {
    let mosquitto = Mosquitto::start("finding-figures-broker");
    descriptions::of_a_nursery(&mosquitto);
    let site = Site::set_up("finding-figures", &mosquitto);
    let said = site.init("", 0);
    for phrase in
        ["own temperature", "about the radio", "value template", "advanced.last_seen", "tank: takes no timer"]
    {
        assert!(said.contains(phrase), "{phrase}: {said}");
    }
    assert!(site.files().values().all(|text| !text.contains("results/")));
    let _server = site.start();
    let shed = json!({
        "Time": "2026-06-01T02:00:00",
        // The first probe has died, so the second has lost its number.
        "DS18B20": {"Id": "0B22C3D4E5F6", "Temperature": 41.0},
        "ESP32": {"Temperature": 120.2},
        "ENERGY": {"Total": 12.5, "Power": 900},
        "TempUnit": "F",
    });
    for (topic, message) in [
        ("zigbee2mqtt/plug", r#"{"state": "OFF", "power": 0, "temperature": 38, "linkquality": 90}"#),
        ("results/mean", r#"{"value": 99}"#),
        ("tank/sensor/internal_temperature/state", "55"),
        (
            "zigbee2mqtt/north/bench",
            r#"{"temperature": 3.5, "humidity": 80, "battery": 90, "voltage": 2900}"#,
        ),
        ("zigbee2mqtt/gate", r#"{"contact": false, "linkquality": 40}"#),
        ("attic/hatch", r#"{"contact": true, "linkquality": 40}"#),
        ("tele/shed_heater/SENSOR", &shed.to_string()),
        ("tank/sensor/air/state", "35.6"),
        ("tank/binary_sensor/overflow/state", "ON"),
        ("diy/soil/out", r#"{"raw": {"t": 652}, "a": 1, "b": 2, "dry": true}"#),
    ] {
        mosquitto.publish(topic, "-s", message);
    }
    site.wait_for_readings(&[
        "plug power 0",
        "north-bench temperature 3.5",
        "north-bench humidity 80",
        "north-bench battery 90",
        "gate door 1",
        "hatch door 0",
        "shed_heater/0B22C3D4E5F6 temperature 5",
        "shed_heater energy 12.5",
        "shed_heater power 900",
        "tank temperature 2",
        "tank leak 1",
        "seed-tray temperature 25.2",
        "seed-tray leak 0",
    ]);
    assert_eq!(site.console.get("actuators")["devices"], json!([]));
    assert_eq!(site.console.get("problems")["problems"], json!([]));
}

#[test]
#[ignore = "needs Mosquitto: tests/run site"]
fn a_heater_that_was_asked_for_gets_the_relays_own_timer_and_is_confirmed() {
    let mosquitto = Mosquitto::start("finding-heater-broker");
    descriptions::of_a_nursery(&mosquitto);
    let site = Site::set_up("finding-heater", &mosquitto);
    assert!(site.init("--heater=tank", 2).contains("would stay on"));
    site.init("", 0);
    assert!(site.init("--heater=shed-heater --heater=plug --heater=old-2", 0).contains("PowerOnState 0"));
    retain(&mosquitto, "ready", &json!(true));
    let mut listener = mosquitto.client("mosquitto_sub", "#");
    let heard = Process::start(listener.arg("-v"), site.folder.with_file_name("heard.log"));
    let wait_for = |line: &str| eventually(line, || heard.log().contains(line).then_some(()));
    wait_for("ready true");
    let _server = site.start();

    mosquitto.publish("tank/sensor/air/state", "-s", "33");
    wait_for("cmnd/shed_heater/TimedPower1 ");
    wait_for(r#"zigbee2mqtt/plug/set {"state": "ON", "countdown": "#);
    wait_for("; Power2 ON");
    let log = heard.log();
    let number_after = |start: &str| {
        let rest = log.split_once(start).unwrap().1;
        rest[..rest.find(|one: char| !one.is_ascii_digit()).unwrap()].parse::<u32>().unwrap()
    };
    assert!((300_000..=600_000).contains(&number_after("TimedPower1 ")));
    assert!((400..=700).contains(&number_after("old/cmnd/Backlog PulseTime2 ")));
    mosquitto.publish("stat/shed_heater/RESULT", "-s", r#"{"TimedPower1": "Done"}"#);
    mosquitto.publish("stat/shed_heater/RESULT", "-s", r#"{"POWER": "ON"}"#);
    mosquitto.publish("old/stat/RESULT", "-s", r#"{"POWER2": "AN"}"#);
    mosquitto.publish("old/stat/RESULT", "-s", r#"{"POWER1": "AUS"}"#);
    mosquitto.publish("zigbee2mqtt/plug", "-s", r#"{"state": "ON", "power": 900}"#);
    site.console.get_when("actuators", |answer| {
        let devices = answer["devices"].as_array().unwrap();
        devices.len() == 3 && devices.iter().all(|device| device["confirmed"] == true)
    });

    mosquitto.publish("tank/sensor/air/state", "-s", "50");
    wait_for("cmnd/shed_heater/POWER1 OFF");
    assert!(!heard.log().contains("\ntank/switch/pump/command"));
}

#[test]
#[ignore = "needs Mosquitto: tests/run site"]
fn a_second_run_adds_the_new_device_and_keeps_every_line_that_a_person_wrote() {
    let mosquitto = Mosquitto::start("finding-again-broker");
    descriptions::of_a_nursery(&mosquitto);
    let site = Site::set_up("finding-again", &mosquitto);
    site.init("", 0);
    for (file, text) in site.files() {
        fs::write(file, text.replace("celsius", "fahrenheit") + "# Ask before you change this.\n").unwrap();
    }
    let edited = site.files();
    assert!(site.init("", 0).contains("Nothing new"));
    assert_eq!(site.files(), edited);

    // It sorts before the device whose name it has.
    let component = |class, unit| json!({"p": "sensor", "dev_cla": class, "unit_of_meas": unit, "val_tpl": format!("{{{{ value_json.{class} }}}}")});
    let components = json!({"t": component("temperature", "°C"), "c": component("carbon_dioxide", "ppm")});
    let newcomer = json!({"dev": {"ids": "0", "name": "Tank"}, "o": {"name": "diy"}, "stat_t": "new/tank", "cmps": components});
    retain(&mosquitto, "homeassistant/device/new/config", &newcomer);
    site.init("", 0);
    let mut files = site.files();
    for (file, before) in edited {
        let after = files.remove(&file).unwrap();
        let mut lines = after.lines();
        assert!(before.lines().all(|line| lines.any(|own| own == line)), "{after}");
        assert!(after == before || file.ends_with("gateway.yaml"));
    }
    assert_eq!(Vec::from_iter(files.keys().map(|file| file.file_name().unwrap())), ["sensors-2.yaml"]);
    let _server = site.start();
    mosquitto.publish("new/tank", "-s", r#"{"temperature": 10, "carbon_dioxide": 800}"#);
    site.wait_for_readings(&["tank-2 temperature 50", "tank-2 co2 800"]);
}

#[test]
#[ignore = "needs Mosquitto: tests/run site"]
fn a_sensor_is_not_added_to_a_quantity_that_could_not_convert_its_unit() {
    let mosquitto = Mosquitto::start("finding-unitless-broker");
    descriptions::of_a_nursery(&mosquitto);
    let site = Site::set_up("finding-unitless", &mosquitto);
    let own = "{apiVersion: swale.dev/v1alpha1, kind: Ingestion, metadata: {name: own}, spec: {quantities: [{name: temperature}]}}";
    fs::write(site.folder.join("manifests/own.yaml"), own).unwrap();
    assert!(site.init("", 0).contains("has no `unit`"));
    let subscriptions = &site.files()[&site.folder.join("gateway.yaml")];
    assert!(subscriptions.contains("name: humidity") && !subscriptions.contains("name: temperature"));
}

#[test]
#[ignore = "needs Mosquitto: tests/run site"]
fn what_it_prints_plans_with_and_without_its_offers_whatever_the_devices_are_called() {
    let mosquitto = Mosquitto::start("finding-names-broker");
    descriptions::of_a_nursery(&mosquitto);
    let names = [
        "a\n---\nkind: Sink",
        "\u{1b}[2J\u{2028}b: \"c\"",
        "{{ 7 * 7 }}",
        "on",
        "0x10",
        "*",
        "",
        "温室 #1",
        &"é".repeat(300),
    ];
    for (nth, name) in names.iter().enumerate() {
        let device = json!({"ids": [nth.to_string()], "name": name});
        let sensor = json!({"dev": device, "stat_t": format!("odd/{nth}"), "dev_cla": "temperature", "unit_of_meas": "°C"});
        retain(&mosquitto, &format!("homeassistant/sensor/odd{nth}/config"), &sensor);
        let of_its_own = json!({"dev": device, "stat_t": format!("odd/{name}"), "unit_of_meas": name});
        retain(&mosquitto, &format!("homeassistant/sensor/odd{nth}/own/config"), &of_its_own);
        let switch = json!({"dev": device, "cmd_t": format!("odd/{name}/set")});
        retain(&mosquitto, &format!("homeassistant/switch/odd{nth}/config"), &switch);
    }
    mosquitto.publish("homeassistant/sensor/broken/config", "-r -s", "[1, ");

    let printed = init_from(&mosquitto, "100ms").output().unwrap();
    let (said, yaml) = (said(&printed, 0), String::from_utf8(printed.stdout).unwrap());
    assert!(!format!("{said}{yaml}").contains(['\u{1b}', '\u{2028}']));
    assert!(!yaml.contains("odd/{{"));
    let as_printed = plan(&mosquitto.folder, &yaml);
    assert!(
        !["Actuator/", "Threshold/", "Sink/"].iter().any(|kind| as_printed.contains(kind)),
        "{as_printed}"
    );
    assert!(yaml.contains("quantity: temperature\n  statistic: TimeMean\n  hold: 2h"), "{yaml}");
    assert!(plan(&mosquitto.folder, &uncommented(&yaml)).contains("Actuator/shed-heater"));

    let folder = mosquitto.folder.join("found");
    self::said(
        &init_from(&mosquitto, "100ms").arg("--chart").arg("--into").arg(&folder).output().unwrap(),
        0,
    );
    let values: Value =
        serde_yaml::from_str(&fs::read_to_string(folder.join("values.yaml")).unwrap()).unwrap();
    let subscriptions = values["gateway"]["mqtt"]["subscriptions"].as_array().unwrap();
    let of_odd = subscriptions.iter().filter(|one| one["readings"][0]["name"] == "temperature");
    let nodes = BTreeSet::from_iter(of_odd.map(|one| one["node"].as_str().unwrap()));
    assert!(nodes.len() >= names.len() && nodes.contains("on") && nodes.contains("0x10"), "{nodes:?}");
    assert!(
        self::said(&init_from(&mosquitto, "100ms").arg("--into").arg(&folder).output().unwrap(), 2)
            .contains("has files already")
    );
}

#[test]
#[ignore = "needs Mosquitto: tests/run site"]
fn a_broker_that_is_away_refuses_the_login_or_has_no_devices_is_an_error_with_its_cure() {
    let mosquitto = Mosquitto::start("finding-errors-broker");
    let at = |port: u16| {
        program("swale").args(["init", "--mqtt", &format!("mqtt://127.0.0.1:{port}")]).output().unwrap()
    };
    assert!(said(&at(free_port()), 1).contains("can't reach the broker"));
    assert!(said(&at(mosquitto.port), 1).contains("--username"));
    retain(&mosquitto, "farm/unknown", &json!(21));
    let output = init_from(&mosquitto, "2s").output().unwrap();
    assert!(said(&output, 1).contains("farm/unknown") && output.stdout.is_empty());
}
