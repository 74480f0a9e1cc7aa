//! What a site has around it: a mail server, and devices that describe themselves as their projects' docs say.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{Mosquitto, Process, eventually, scratch, self_signed};

pub(crate) const MAIL_SERVER: &str = "127.0.0.1:2587";
pub(crate) const MAIL_PASSWORD: &str = "correct-horse";

/// It demands STARTTLS and a login.
pub(crate) struct MailServer {
    process: Process,
    pub(crate) certificate: String,
}

impl MailServer {
    pub(crate) fn start() -> Self {
        let (folder, [certificate, key]) = (scratch("package-mail"), self_signed("127.0.0.1"));
        fs::write(folder.join("cert.pem"), &certificate).unwrap();
        fs::write(folder.join("key.pem"), key).unwrap();
        let mut python = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.cache/python/bin/python"));
        python
            .args(["-c", include_str!("../servers/smtp_server.py"), "2587", MAIL_PASSWORD])
            .current_dir(&folder);
        let process = Process::start(&mut python, folder.join("log"));
        eventually("the mail server", || TcpStream::connect(MAIL_SERVER).ok());
        Self { process, certificate }
    }

    /// Waits for a mail to the grower whose subject has all `phrases`.
    #[track_caller]
    pub(crate) fn wait_for(&self, phrases: &[&str]) {
        let is_wanted = |mail: Value| {
            let subject = mail["subject"].as_str().unwrap_or_default();
            mail["to"] == json!(["grower@example.org"])
                && phrases.iter().all(|phrase| subject.contains(phrase))
        };
        eventually(&format!("a mail with {phrases:?}"), || {
            self.process
                .log()
                .lines()
                .filter_map(|line| serde_json::from_str(line).ok())
                .any(is_wanted)
                .then_some(())
        });
    }
}

/// At QoS 0, as Zigbee2MQTT and Tasmota publish.
fn publish(broker: &Mosquitto, topic: &str, flags: &str, message: Value) {
    broker.publish(topic, &format!("-s -q 0{flags}"), message.to_string());
}

fn tasmotas_readings(temperature: f64) -> Value {
    json!({"Time": "2026-05-01T10:00:00", "AM2301": {"Temperature": temperature, "Humidity": 70.0}, "ESP32": {"Temperature": 49.0}, "TempUnit": "C"})
}

/// What the Zigbee sensor `bench`, and the Tasmota relay `house-heater` with its own sensor, retain when they connect.
pub(crate) fn announce_devices(broker: &Mosquitto) {
    let number = |name: &str, unit: &str| json!({"type": "numeric", "name": name, "property": name, "unit": unit, "access": 1});
    let exposes = [number("temperature", "°C"), number("humidity", "%"), number("linkquality", "lqi")];
    let devices = json!([{"friendly_name": "bench", "type": "EndDevice", "disabled": false, "definition": {"exposes": exposes}}]);
    publish(broker, "zigbee2mqtt/bridge/devices", " -r", devices);
    let config = json!({
        "dn": "Tasmota", "mac": "A1B2C3D4E5F6", "sw": "14.2.0", "t": "house-heater", "ft": "%prefix%/%topic%/",
        "tp": ["cmnd", "stat", "tele"], "rl": [1, 0, 0, 0], "state": ["OFF", "ON", "TOGGLE", "HOLD"], "so": {"4": 0}, "ver": 1,
    });
    publish(broker, "tasmota/discovery/A1B2C3D4E5F6/config", " -r", config);
    publish(
        broker,
        "tasmota/discovery/A1B2C3D4E5F6/sensors",
        " -r",
        json!({"sn": tasmotas_readings(9.0), "ver": 1}),
    );
}

pub(crate) fn report_from_zigbee(broker: &Mosquitto, temperature: f64) {
    publish(
        broker,
        "zigbee2mqtt/bench",
        "",
        json!({"temperature": temperature, "humidity": 80, "linkquality": 90}),
    );
}

pub(crate) fn report_from_tasmota(broker: &Mosquitto, temperature: f64) {
    publish(broker, "tele/house-heater/SENSOR", "", tasmotas_readings(temperature));
}
