//! Models of stock relays, as their firmwares' documentation describes them. Each is the device `heater` of `house`.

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
    EspHome,
}

/// What the last command did.
#[derive(Clone, Copy)]
struct Switching {
    is_on: bool,
    at: Instant,
    /// After this it flips back.
    timer: Option<Duration>,
}

pub(crate) struct Relay {
    subscriber: Child,
    last: Arc<Mutex<Option<Switching>>>,
}

impl Firmware {
    /// The state that a message asks for, and the timer's milliseconds. None if the relay ignores it.
    fn understand(self, topic: &str, payload: &str) -> Option<(bool, Option<u64>)> {
        let (word, fields) = (
            |word: &str| ["OFF", "ON"].iter().position(|one| *one == word).map(|nth| nth == 1),
            serde_json::from_str::<Value>(payload).unwrap_or_default(),
        );
        let millis = |seconds: &Value| seconds.as_u64().map(|seconds| seconds * 1_000);
        match (self, topic) {
            (Self::Tasmota, "cmnd/house-heater/TimedPower1") => Some((true, Some(payload.parse().ok()?))),
            (Self::Tasmota, "cmnd/house-heater/POWER1") | (Self::EspHome, "house/switch/heater/command") => {
                Some((word(payload)?, None))
            }
            (Self::Shelly, "house-heater/rpc")
                if fields["method"] == "Switch.Set" && fields["params"]["id"] == 0 =>
            {
                Some((fields["params"]["on"].as_bool()?, millis(&fields["params"]["toggle_after"])))
            }
            (Self::Zigbee2Mqtt, "zigbee2mqtt/house-heater/set") => {
                Some((word(fields["state"].as_str()?)?, millis(&fields["on_time"])))
            }
            _ => None,
        }
    }

    fn report(self, is_on: bool) -> (&'static str, String) {
        let word = if is_on { "ON" } else { "OFF" };
        match self {
            Self::Tasmota => ("stat/house-heater/POWER", word.into()),
            Self::Shelly => ("house-heater/status/switch:0", json!({"id": 0, "output": is_on}).to_string()),
            Self::Zigbee2Mqtt => {
                ("zigbee2mqtt/house-heater", json!({"linkquality": 90, "state": word}).to_string())
            }
            Self::EspHome => ("house/switch/heater/state", word.into()),
        }
    }
}

impl Relay {
    /// It connects again by itself when the broker returns.
    pub(crate) fn start(firmware: Firmware, mosquitto: &Mosquitto) -> Self {
        let mut subscriber =
            mosquitto.client("mosquitto_sub", "#").arg("-v").stdout(Stdio::piped()).spawn().unwrap();
        let mut reporters = [false, true].map(|is_on| {
            let ((topic, payload), client) =
                (firmware.report(is_on), |topic| mosquitto.client("mosquitto_pub", topic));
            let mut command = client(topic);
            command.args(["-m", &payload]);
            command
        });
        let (lines, last) =
            (BufReader::new(subscriber.stdout.take().unwrap()).lines(), Arc::new(Mutex::new(None)));
        let shared = last.clone();
        thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                if let Some((is_on, millis)) =
                    line.split_once(' ').and_then(|(topic, payload)| firmware.understand(topic, payload))
                {
                    *shared.lock().unwrap() = Some(Switching {
                        is_on,
                        at: Instant::now(),
                        timer: millis.map(Duration::from_millis),
                    });
                    reporters[usize::from(is_on)].output().unwrap();
                }
            }
        });
        Self { subscriber, last }
    }

    /// Its state, and since when that has been so at the latest.
    fn state(&self) -> Option<(bool, Instant)> {
        let Switching { is_on, at, timer } = (*self.last.lock().unwrap())?;
        Some(timer.filter(|timer| at.elapsed() >= *timer).map_or((is_on, at), |timer| (!is_on, at + timer)))
    }

    pub(crate) fn has_timer(&self) -> bool {
        self.last.lock().unwrap().is_some_and(|last| last.timer.is_some())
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
