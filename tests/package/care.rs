//! Upgrades, reboots and removal, and machines that are not bare.

use std::net::TcpListener;
use std::process::Command;
use std::{env, fs};

use swale_tests::{Mosquitto, eventually};

use crate::machine::Machine;
use crate::surroundings::report_from_zigbee;
use crate::{LAN_ADDRESS, broker_of, status_on_the_lan, word_after};

const INSTALL: &str = "sudo apt install ./swale_*.deb";
const INGESTION: &str = "{apiVersion: swale.dev/v1alpha1, kind: Ingestion, metadata: {name: site}, spec: {quantities: [{name: temperature}]}}";

fn started(machine: &Machine, unit: &str) -> String {
    machine.run(&format!("systemctl is-active {unit} && systemctl show --property=InvocationID {unit}"))
}

/// Waits until the broker has made its copies at QoS 1 of all that it has been sent.
fn wait_for_copies(broker: &Mosquitto) {
    let mut echo = broker.client("mosquitto_rr", "echo");
    echo.args(["-m", "x", "-e", "$swale/qos1/echo", "-W", "2"]);
    eventually("a copy", || (echo.output().unwrap().stdout == b"x\n").then_some(()));
}

#[test]
#[ignore = "needs root and a Debian: tests/run package"]
fn no_reading_is_lost_to_a_stop_an_upgrade_a_kill_or_a_reboot_and_removal_keeps_the_site() {
    let mut pi = Machine::start("package-care");
    pi.run("cp /var/cache/apt/archives/mosquitto_*.deb .");
    pi.run(INSTALL);
    pi.attempt("swale setup").fails_with("sudo swale setup");
    let printed = pi.run("sudo swale setup </dev/null");
    let broker = broker_of(&printed);
    pi.write("etc/swale/manifests/site.yaml", INGESTION);
    pi.run(r#"echo '  subscriptions: [{topic: "zigbee2mqtt/{node}", format: object}]' | sudo tee -a /etc/swale/gateway.yaml"#);
    pi.run("sudo systemctl restart swale");
    eventually("a first reading", || {
        report_from_zigbee(&broker, 10.25);
        pi.run("sudo swale export").contains("10.25").then_some(())
    });

    let (site, mosquitto) = (started(&pi, "swale"), started(&pi, "swale-mosquitto"));
    pi.run("sudo swale setup </dev/null");
    assert_eq!(started(&pi, "swale"), site, "a setup that changes nothing restarts nothing");
    pi.run("sudo dpkg --install ./swale_*.deb");
    assert_ne!(started(&pi, "swale"), site);
    assert_eq!(started(&pi, "swale-mosquitto"), mosquitto);

    pi.run("sudo dpkg --install mosquitto_*.deb");
    assert_ne!(started(&pi, "swale-mosquitto"), mosquitto, "a new Mosquitto takes effect");
    pi.attempt("systemctl is-enabled mosquitto").fails_with("disabled");

    pi.run("sudo systemctl stop swale");
    wait_for_copies(&broker);
    report_from_zigbee(&broker, 13.25);
    pi.wait_for("cat /var/lib/swale-mosquitto/mosquitto.db", "13.25");
    pi.run("sudo systemctl kill --signal=KILL swale-mosquitto");
    wait_for_copies(&broker);
    report_from_zigbee(&broker, 11.25);
    wait_for_copies(&broker);
    pi.reboot();
    pi.wait_for("swale export", "13.25");
    pi.wait_for("swale export", "11.25");

    pi.run("sudo apt purge swale");
    assert!(!pi.attempt("systemctl is-active swale swale-mosquitto").is_success);
    pi.run(INSTALL);
    assert!(pi.run("sudo swale setup </dev/null").contains(word_after(&printed, "Sign in with the token ")));
    wait_for_copies(&broker);
    report_from_zigbee(&broker, 12.25);
    pi.wait_for("swale export", "11.25");
    pi.wait_for("swale export", "12.25");
}

#[test]
#[ignore = "needs root and a Debian: tests/run package"]
fn only_a_token_opens_the_broker_and_no_other_user_reads_one() {
    let pi = Machine::start("package-access");
    pi.run(INSTALL);
    let broker = broker_of(&pi.run("umask 077; sudo swale setup </dev/null"));
    let publish = |login: &[&str]| {
        Command::new("mosquitto_pub")
            .args(["-h", LAN_ADDRESS, "-t", "x", "-n"])
            .args(login)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(!publish(&[]) && !publish(&["-u", "sensors", "-P", "guess"]));
    pi.attempt("cat /etc/swale/tokens/people/admin").fails_with("Permission denied");
    for command in ["token list", "export", "backup /tmp/copy", "feed /dev/null"] {
        pi.attempt(&format!("swale {command}")).fails_with("with sudo");
    }
    pi.attempt("sudo swale run").fails_with("systemctl start swale");

    let created = pi.run("sudo swale token create --group yard --node pump --each");
    let [user, token, _] = Vec::from_iter(created.split_whitespace())[..] else { panic!("{created}") };
    eventually("the device's login", || publish(&["-u", user, "-P", token]).then_some(()));
    pi.run("echo 'SWALE_MOSQUITTO_READ=cmnd/{node}/#' | sudo tee -a /etc/swale/site.env && sudo systemctl restart swale-mosquitto");
    pi.wait_for("cat /run/swale-mosquitto/acl", "topic read cmnd/pump/#");
    wait_for_copies(&broker);
    pi.run(&format!("sudo swale token revoke {user}"));
    eventually("the end of that login", || (!broker.admits(user, token)).then_some(()));

    pi.write("etc/swale/manifests/site.yaml", INGESTION);
    pi.write(
        "etc/swale/agent.env",
        "SWALE_GATEWAY=http://127.0.0.1:8080\nSWALE_NODE_ID=wired\nSWALE_SIMULATE=true\n",
    );
    pi.run("sudo install -m 600 /etc/swale/tokens/devices/sensors /etc/swale/token && sudo systemctl enable --now swale-sensor-agent");
    pi.wait_for("swale export", "wired");
}

#[test]
#[ignore = "needs root and a Debian: tests/run package"]
fn a_mosquitto_that_somebody_has_set_up_is_left_running_and_can_be_the_sites_broker() {
    let pi = Machine::start("package-own-broker");
    pi.write("etc/mosquitto/conf.d/mine.conf", "listener 1883\nallow_anonymous true\n");
    pi.run(INSTALL);
    pi.run("sudo systemctl start mosquitto");
    let mosquitto = started(&pi, "mosquitto");
    pi.attempt("sudo swale setup </dev/null").fails_with("would be locked out");
    let answers = [("Your broker", "localhost"), ("User at the broker", ""), ("E-mail addresses", "")];
    let zigbee2mqtts_pages = TcpListener::bind("0.0.0.0:8080").unwrap();
    assert!(pi.converse("sudo swale setup", &answers).succeeds().contains("http://raspberrypi:8090"));
    pi.attempt("sudo swale setup --listen 0.0.0.0:8080").fails_with("nothing was changed");
    drop(zigbee2mqtts_pages);
    let answers = [
        ("Change the site's MQTT broker", "y"),
        ("Your broker", "localhost:1"),
        ("User at", ""),
        ("E-mail", ""),
    ];
    pi.converse("sudo swale setup", &answers).fails_with("can't log in at the MQTT broker");
    assert_eq!(started(&pi, "mosquitto"), mosquitto);

    pi.write("etc/swale/gateway.yaml", "mqtt: {broken");
    pi.attempt("sudo swale setup --listen 0.0.0.0:8088")
        .fails_with("the site doesn't start: /etc/swale/gateway.yaml");
}

/// `SWALE_TEST_RELEASED` names the program of a release that had no package. Without it, the present one stands in.
#[test]
#[ignore = "needs root and a Debian: tests/run package"]
fn a_site_that_was_installed_by_hand_carries_on_under_the_package() {
    let mut pi = Machine::start("package-by-hand");
    pi.run("dpkg-deb --extract swale_*.deb old");
    if let Some(program) = env::var_os("SWALE_TEST_RELEASED") {
        fs::copy(program, pi.root.join("home/pi/old/usr/bin/swale")).unwrap();
    }
    pi.run("sudo install old/usr/bin/swale /usr/local/bin/ && sudo useradd --system swale");
    let settings = "SWALE_LISTEN=0.0.0.0:8080\nSWALE_TOKENS=/etc/swale/tokens/devices\nSWALE_CONSOLE_LISTEN=0.0.0.0:8081\n\
        SWALE_READ_TOKENS=/etc/swale/tokens/people\nSWALE_COMMAND_TOKENS=/etc/swale/tokens/people\n";
    for (file, text) in [
        ("etc/swale/manifests/site.yaml", INGESTION),
        ("etc/swale/tokens/devices/sensors", "devices-token"),
        ("etc/swale/tokens/people/grower", "growers-token"),
        ("etc/swale/site.env", settings),
        ("etc/systemd/system/swale.service", include_str!("released.service")),
        (
            "home/pi/log.jsonl",
            r#"{"nodeId": "a", "timestamp": 1780000000000, "measurements": [{"name": "temperature", "value": 21.25}]}"#,
        ),
    ] {
        pi.write(file, text);
    }
    pi.run("sudo chown -R root:swale /etc/swale/tokens && sudo chmod -R o= /etc/swale/tokens && sudo chmod 600 /etc/swale/site.env");
    pi.run("sudo systemctl enable --now swale");
    pi.run("sudo swale feed log.jsonl --as-live --to http://127.0.0.1:8080 --token-file /etc/swale/tokens/devices/sensors");
    pi.run("sudo swale backup --data /var/lib/swale /mnt/old");

    pi.run(INSTALL);
    let program = "sudo readlink /proc/$(systemctl show --value --property=MainPID swale)/exe";
    assert_eq!(pi.run(program).trim(), "/usr/bin/swale");
    pi.reboot();
    assert_eq!(
        pi.run("systemctl show --value --property=FragmentPath swale").trim().trim_start_matches("/usr"),
        "/lib/systemd/system/swale.service"
    );
    assert_eq!(status_on_the_lan("growers-token"), 200);
    assert!(pi.run("sudo swale setup </dev/null").contains("growers-token"));
    assert!(pi.run("sudo swale export").contains("21.25"));
    pi.run("sudo swale restore --replace /mnt/old");
    assert!(pi.run("sudo swale export").contains("21.25"));
    assert_eq!(status_on_the_lan("growers-token"), 200);
}
