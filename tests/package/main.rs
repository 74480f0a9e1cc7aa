//! The Debian package, in fresh Debians under systemd. `tests/run package` builds it, and gives the tests their namespaces.
#![allow(clippy::unwrap_used)]

mod care;
mod first_hour;
mod machine;
#[expect(dead_code, reason = "these tests need only its Tasmota")]
#[path = "../stores/relay_model.rs"]
mod relay_model;
mod surroundings;

use swale_tests::Mosquitto;

/// The machines' address on the LAN, which ./isolate gives them.
const LAN_ADDRESS: &str = "198.51.100.1";

/// The word that follows `phrase` in what a command has printed.
#[track_caller]
fn word_after<'a>(text: &'a str, phrase: &str) -> &'a str {
    text.split_once(phrase).expect(phrase).1.split_whitespace().next().unwrap()
}

/// The broker, with the login that `swale setup` or `swale restore` has printed, once it lets that in.
fn broker_of(printed: &str) -> Mosquitto {
    let password = word_after(printed, "Devices log in as sensors, with the password ");
    let broker = Mosquitto::running("sensors", password);
    swale_tests::eventually("the broker", || broker.admits("sensors", password).then_some(()));
    broker
}

/// The status with which the dashboard's API answers a browser on the LAN.
fn status_on_the_lan(token: &str) -> u16 {
    let client: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let request = client.get(format!("http://{LAN_ADDRESS}:8081/api/v1/schedules"));
    request.header("Authorization", format!("Bearer {token}")).call().unwrap().status().as_u16()
}
