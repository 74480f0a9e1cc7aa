//! A sensor whose every reading switches a heater.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use swale_tests::{Gateway, eventually, reading};

pub(crate) const RESOURCES: [(&str, &str); 2] = [
    ("Threshold/frost", "{quantity: t, below: 2, where: {groups: [cellar]}}"),
    ("Actuator/heater", "{from: Threshold/frost, device: heater, onFiring: heat, onResolved: rest}"),
];
pub(super) const PAUSE: Duration = Duration::from_millis(50);
/// What an input causes may come after its last request has been answered.
const AFTERMATH: Duration = Duration::from_secs(2);

/// From sending a reading.
#[derive(Clone, Copy, Default)]
pub(crate) struct Longest {
    pub(crate) to_answer: Duration,
    pub(crate) to_command: Duration,
}

pub(crate) struct Probe {
    running: Sender<()>,
    thread: JoinHandle<Longest>,
}

/// Sends a reading until it is taken, and waits for its command.
pub(crate) fn switch(gateway: &Gateway, is_frost: bool) -> Longest {
    let (value, wanted) = if is_frost { (-5.0, "heat") } else { (10.0, "rest") };
    let (body, began) = (reading("cellar", "probe", value, None).to_string(), Instant::now());
    eventually("the gateway", || gateway.accepts(&body).then_some(()));
    let to_answer = began.elapsed();
    let mut known = None;
    loop {
        let (_, tag, command) = gateway.command("cellar/heater", known.as_deref());
        if command["command"] == wanted {
            return Longest { to_answer, to_command: began.elapsed() };
        }
        assert!(began.elapsed() < Duration::from_secs(120), "the heater was never told to {wanted}");
        known = Some(tag);
    }
}

impl Probe {
    /// It rests for `pause` between two readings.
    pub(crate) fn start(gateway: &Gateway, pause: Duration) -> Self {
        switch(gateway, false);
        let (gateway, (running, ended)) = (gateway.clone(), channel());
        let thread = thread::spawn(move || {
            let mut longest = Longest::default();
            for is_frost in [true, false].into_iter().cycle() {
                let one = switch(&gateway, is_frost);
                longest.to_answer = longest.to_answer.max(one.to_answer);
                longest.to_command = longest.to_command.max(one.to_command);
                if ended.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    break;
                }
            }
            longest
        });
        Self { running, thread }
    }

    pub(crate) fn finish(self) -> Longest {
        thread::sleep(AFTERMATH);
        drop(self.running);
        self.thread.join().unwrap()
    }
}
