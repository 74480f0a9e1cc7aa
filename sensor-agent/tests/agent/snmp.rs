use std::net::{SocketAddr, UdpSocket};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::equipment::{Server, in_words};
use crate::harness::{Pi, check, eventually};

const CONFIGURATION: &str = r#"
rocommunity greenhouse 127.0.0.1
createUser old MD5 first-secret DES second-secret
createUser new SHA-256 first-secret AES second-secret
createUser long SHA first-secret AES-256 second-secret
createUser open SHA first-secret
rouser old priv
rouser new priv
rouser long priv
rouser open auth
override .1.3.6.1.2.1.33.1.2.4.0 integer 87
override .1.3.6.1.2.1.33.1.2.7.0 integer -45
override .1.3.6.1.4.1.8072.9999.1.0 octet_str "21.5"
override .1.3.6.1.4.1.8072.9999.2.0 counter 4000000000
override .1.3.6.1.4.1.8072.9999.3.0 octet_str "on line"
"#;
const READINGS: &str = "battery=87 cold=-4.5 text=21.5 counter=4000000000";

fn snmpd(pi: &Pi, address: SocketAddr) -> Server {
    let folder = pi.disk.path();
    fs::write(folder.join("swale.conf"), CONFIGURATION).unwrap();
    let mut command = Command::new("snmpd");
    // Without -smux it would also listen on a port of its own choice.
    command
        .args(["-f", "-Lo", "-C", "-I", "-smux", "-c"])
        .arg(folder.join("swale.conf"))
        .arg(format!("udp:{address}"));
    command.env("MIBS", "").env("SNMP_PERSISTENT_DIR", folder.join("snmp"));
    Server::start(command, folder, "NET-SNMP version")
}

fn free_address() -> SocketAddr {
    UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

fn user(name: &str, auth: &str, cipher: &str) -> Value {
    json!({"user": name, "authProtocol": auth, "authPassword": "first-secret", "privProtocol": cipher, "privPassword": "second-secret"})
}

fn device(pi: &Pi, node: &str, address: SocketAddr, credentials: &str) -> Value {
    let file = pi.disk.path().join(node);
    fs::write(&file, credentials).unwrap();
    let objects = json!([
        {"name": "battery", "oid": "1.3.6.1.2.1.33.1.2.4.0", "unit": "%"},
        {"name": "cold", "oid": ".1.3.6.1.2.1.33.1.2.7.0", "scale": 0.1},
        {"name": "text", "oid": "1.3.6.1.4.1.8072.9999.1.0"},
        {"name": "counter", "oid": "1.3.6.1.4.1.8072.9999.2.0"},
    ]);
    json!({"nodeId": node, "snmp": {"address": address, "credentialsFile": file, "timeout": "500ms", "objects": objects}})
}

#[test]
#[ignore = "needs snmpd"]
fn devices_of_both_versions_are_read_through_a_restart() {
    let (pi, address) = (Pi::new(), free_address());
    let nodes = ["v2c", "v3"];
    let credentials = ["greenhouse\r\n".into(), user("new", "SHA-256", "AES").to_string()];
    let sensors = json!([0, 1].map(|nth| device(&pi, nodes[nth], address, &credentials[nth])));
    let agent = pi.start(&format!("--interval 200ms --sensors {sensors}"));
    let count =
        |series: &str| nodes.map(|node| agent.metric(&format!(r#"{series}_total{{sensor="{node}"}}"#)));
    let successes = || [0, 1].map(|nth| count("reads")[nth] - count("read_errors")[nth]);
    for _ in 0..2 {
        let (server, before) = (snmpd(&pi, address), successes());
        eventually(|| successes().iter().zip(before).all(|(now, before)| *now > before + 2.0));
        let before = count("read_errors");
        drop(server);
        eventually(|| count("read_errors").iter().zip(before).all(|(now, before)| *now > before));
    }
    assert!(pi.take(8).iter().all(|event| in_words(event) == format!("{}: {READINGS}", event.node_id)));
    assert!(!agent.log().contains("secret") && !agent.log().contains("greenhouse"));
}

#[test]
#[ignore = "needs snmpd"]
fn check_reads_with_each_protocol_and_explains_wrong_credentials_and_objects() {
    let (pi, address) = (Pi::new(), free_address());
    let _server = snmpd(&pi, address);
    let run = |sensor: Value| check(&["--sensors", &json!([sensor]).to_string()]);
    let with = |field: &str, value: &str| {
        let mut user = user("new", "sha256", "aes");
        user[field] = value.into();
        user.to_string()
    };
    for (credentials, words) in [
        (user("old", "MD5", "DES").to_string(), "battery 87"),
        (user("long", "SHA", "AES-256").to_string(), "battery 87"),
        (json!({"user": "open", "authPassword": "first-secret"}).to_string(), "battery 87"),
        ("public".into(), "a wrong one gets none"),
        (with("user", "nobody"), "doesn't take the user"),
        (with("authPassword", "wrong-secret"), "doesn't take the user"),
        (with("privPassword", "wrong-secret"), "privPassword"),
        (
            json!({"user": "new", "authProtocol": "SHA-256", "authPassword": "first-secret"}).to_string(),
            "doesn't let",
        ),
    ] {
        let (status, text) = run(device(&pi, "ups", address, &credentials));
        assert!(text.contains(words) && (status == 0) == (words == "battery 87"), "{credentials}: {text}");
    }
    for (oid, words) in [
        ("1.3.6.1.4.1.8072.9999.3.0", "no number; the rest: cold -4.5"),
        ("1.3.6.1.2.1.1.3", "ends in .0"),
        ("1.3.6.1.4.1.8072.9998.0", "no such object"),
        ("UPS-MIB::upsEstimatedChargeRemaining.0", "write it in numbers"),
    ] {
        let mut sensor = device(&pi, "ups", address, "greenhouse");
        sensor["snmp"]["objects"][0]["oid"] = oid.into();
        let (status, text) = run(sensor);
        assert!(status != 0 && text.contains(words), "{text}");
    }
}

#[test]
#[ignore = "needs snmpd"]
fn damaged_answers_do_not_stop_the_agent() {
    let (pi, address) = (Pi::new(), free_address());
    let _server = snmpd(&pi, address);
    let (proxy, upstream) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    upstream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    // So many, since each is retried ever more slowly.
    let sensors = Value::from_iter((0..60).map(|nth| {
        let credentials =
            if nth % 6 == 0 { user("old", "MD5", "DES").to_string() } else { "greenhouse".into() };
        device(&pi, &format!("ups-{nth}"), proxy.local_addr().unwrap(), &credentials)
    }));
    let agent = pi.start(&format!("--sensors {sensors}"));
    let damaging = thread::spawn(move || {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(1), [0; 2_000]);
        proxy.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        for _ in 0..300 {
            let (length, client) = proxy.recv_from(&mut bytes).unwrap();
            upstream.send_to(&bytes[..length], address).unwrap();
            let Ok(length) = upstream.recv(&mut bytes) else { continue };
            bytes[random.usize(..length)] = random.u8(..);
            let length = if random.u8(..10) == 0 { random.usize(..length) } else { length };
            proxy.send_to(&bytes[..length], client).unwrap();
        }
    });
    assert!(damaging.join().is_ok(), "{}", agent.log());
    agent.says("no valid answer");
    agent.stop();
}
