//! Models of stock relays, as their firmwares' documentation or source describes them. Each is the device `heater` of `house`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use swale_tests::{Mosquitto, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Firmware {
    Tasmota,
    Shelly,
    Zigbee2Mqtt,
    /// With the script of docs/guides/relays.md.
    EspHome,
    Tuya,
    /// It takes ON and OFF, and has no timer.
    Plain,
}

/// What the last command did.
#[derive(Clone, Copy)]
struct Switching {
    is_on: bool,
    at: Instant,
    /// After this it flips back.
    timer: Option<Duration>,
}

impl Switching {
    /// Its state now, and since when that has been so at the latest.
    fn state(self) -> (bool, Instant) {
        let Self { is_on, at, timer } = self;
        timer.filter(|timer| at.elapsed() >= *timer).map_or((is_on, at), |timer| (!is_on, at + timer))
    }
}

pub(crate) struct Relay {
    firmware: Firmware,
    subscriber: Child,
    last: Arc<Mutex<Option<Switching>>>,
}

impl Firmware {
    /// The state that a message asks for, and the timer's milliseconds. None if the relay ignores it.
    fn understand(self, topic: &str, payload: &str) -> Option<(bool, Option<u64>)> {
        let (word, fields) = (
            |word: &str| {
                ["OFF", "ON"].iter().position(|one| one.eq_ignore_ascii_case(word)).map(|nth| nth == 1)
            },
            serde_json::from_str::<Value>(payload).unwrap_or_default(),
        );
        let millis = |seconds: &Value| seconds.as_u64().map(|seconds| seconds * 1_000);
        match (self, topic) {
            (Self::Tasmota, "cmnd/house-heater/TimedPower1") => Some((true, Some(payload.parse().ok()?))),
            (Self::Tasmota, "cmnd/house-heater/POWER1") | (Self::Plain, "heater/set") => {
                Some((word(payload)?, None))
            }
            (Self::EspHome, "house-heater/seconds") => {
                let seconds: u64 = payload.parse().unwrap_or(0);
                Some((seconds > 0, (seconds > 0).then_some(seconds * 1_000)))
            }
            (Self::Shelly, "house-heater/rpc")
                if fields["method"] == "Switch.Set" && fields["params"]["id"] == 0 =>
            {
                Some((fields["params"]["on"].as_bool()?, millis(&fields["params"]["toggle_after"])))
            }
            (Self::Zigbee2Mqtt, "zigbee2mqtt/house-heater/set") => {
                let timer = millis(&fields["on_time"]);
                (timer <= Some(6_553_500)).then_some((word(fields["state"].as_str()?)?, timer))
            }
            (Self::Tuya, "zigbee2mqtt/house-heater/set") => {
                let timer = millis(&fields["countdown"]);
                (timer <= Some(43_200_000)).then_some((word(fields["state"].as_str()?)?, timer))
            }
            _ => None,
        }
    }

    /// The topic and payload that ask for a report, if a command that changes nothing brings none.
    fn query(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Shelly => Some(("house-heater/command/switch:0", "status_update")),
            Self::Zigbee2Mqtt | Self::Tuya => Some(("zigbee2mqtt/house-heater/get", r#"{"state": ""}"#)),
            Self::Tasmota | Self::EspHome | Self::Plain => None,
        }
    }

    /// Tasmota answers a command on this topic, before it reports on the other.
    fn result(self, is_on: bool) -> Option<(&'static str, String)> {
        let result = json!({"POWER": if is_on { "ON" } else { "OFF" }});
        (self == Self::Tasmota).then(|| ("stat/house-heater/RESULT", result.to_string()))
    }

    fn report(self, is_on: bool) -> (&'static str, String) {
        let word = if is_on { "ON" } else { "OFF" };
        match self {
            Self::Tasmota => ("stat/house-heater/POWER", word.into()),
            Self::Shelly => ("house-heater/status/switch:0", json!({"id": 0, "output": is_on}).to_string()),
            Self::Zigbee2Mqtt | Self::Tuya => {
                ("zigbee2mqtt/house-heater", json!({"linkquality": 90, "state": word}).to_string())
            }
            Self::EspHome => ("house-heater/switch/relay/state", word.into()),
            Self::Plain => ("heater/state", word.into()),
        }
    }
}

impl Relay {
    /// It connects again by itself when the broker returns.
    pub(crate) fn start(firmware: Firmware, mosquitto: &Mosquitto) -> Self {
        let mut subscriber =
            mosquitto.client("mosquitto_sub", "#").arg("-v").stdout(Stdio::piped()).spawn().unwrap();
        let mut reporters = [false, true].map(|is_on| {
            let publisher = |(topic, payload): (&str, String)| {
                let mut command = mosquitto.client("mosquitto_pub", topic);
                command.args(["-m", &payload]);
                command
            };
            Vec::from_iter(firmware.result(is_on).into_iter().chain([firmware.report(is_on)]).map(publisher))
        });
        let mut report = move |is_on: bool| {
            for command in &mut reporters[usize::from(is_on)] {
                command.output().unwrap();
            }
        };
        let (lines, last) =
            (BufReader::new(subscriber.stdout.take().unwrap()).lines(), Arc::new(Mutex::new(None)));
        let shared = last.clone();
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let Some((topic, payload)) = line.split_once(' ') else { continue };
                let was_on = shared.lock().unwrap().is_some_and(|last: Switching| last.state().0);
                if let Some((is_on, millis)) = firmware.understand(topic, payload) {
                    let timer = millis.map(Duration::from_millis);
                    *shared.lock().unwrap() = Some(Switching { is_on, at: Instant::now(), timer });
                    if is_on != was_on || firmware.query().is_none() {
                        report(is_on);
                    }
                } else if firmware.query() == Some((topic, payload)) {
                    report(was_on);
                }
            }
        });
        Self { firmware, subscriber, last }
    }

    /// As its button or a reboot does.
    pub(crate) fn switch_by_itself(&self, is_on: bool, mosquitto: &Mosquitto) {
        *self.last.lock().unwrap() = Some(Switching { is_on, at: Instant::now(), timer: None });
        let (topic, payload) = self.firmware.report(is_on);
        mosquitto.publish(topic, "-s", payload);
    }

    fn state(&self) -> Option<(bool, Instant)> {
        self.last.lock().unwrap().map(Switching::state)
    }

    pub(crate) fn has_had_a_command(&self) -> bool {
        self.state().is_some()
    }

    /// What the last command has set it to.
    pub(crate) fn timer(&self) -> Option<Duration> {
        self.last.lock().unwrap().and_then(|last| last.timer)
    }

    /// Gives the time at which it switched.
    #[track_caller]
    pub(crate) fn wait_until(&self, is_on: bool, mut meanwhile: impl FnMut()) -> Instant {
        eventually(if is_on { "the relay to be on" } else { "the relay to be off" }, || {
            self.state().filter(|state| state.0 == is_on).map(|state| state.1).or_else(|| {
                meanwhile();
                None
            })
        })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.subscriber.kill().and_then(|()| self.subscriber.wait()).unwrap();
    }
}
