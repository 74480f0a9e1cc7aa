//! Each device's present command, from the command topic.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use swale_events::{Command, Name, Orders, Timestamp};
use swale_log::FollowEvent;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval};

/// An older command comes from an Actuator that is catching up, and another may be right behind it.
const FRESH_MILLIS: i64 = 15_000;
/// How long such a command must stay the newest.
const SETTLING: Duration = Duration::from_secs(3);

/// A group, and a device's name.
pub(crate) type Device = (Name, Name);

#[derive(Default)]
pub(crate) struct CommandStore {
    devices: Mutex<HashMap<Device, watch::Sender<Orders>>>,
    /// Each device that has had a command, and whether one was an Actuator's.
    known: Mutex<HashMap<Device, bool>>,
    is_current: AtomicBool,
}

impl CommandStore {
    pub(crate) async fn keep(&self, mut commands: mpsc::Receiver<FollowEvent>) {
        let (mut held, mut is_caught_up, mut ticks) =
            (HashMap::<Device, (Instant, Orders)>::new(), false, interval(Duration::from_secs(1)));
        loop {
            tokio::select! {
                followed = commands.recv() => match followed {
                    Some(FollowEvent::Record(payload)) => {
                        let Ok(command) = serde_json::from_slice::<Command>(&payload) else { continue };
                        let device = (command.node_group_id.clone(), command.device.clone());
                        if is_caught_up && Timestamp::now() - command.timestamp <= FRESH_MILLIS {
                            // A held command came earlier, though a clock that is set back may leave it the later date.
                            held.entry(device.clone()).and_modify(|(_, orders)| *orders.slot_for(&command) = None);
                            self.post(device, [command]);
                        } else {
                            let (since, orders) = held.entry(device).or_insert_with(|| (Instant::now(), Orders::default()));
                            *since = Instant::now();
                            orders.take(command);
                        }
                    }
                    Some(FollowEvent::CaughtUp) => {
                        held.drain().for_each(|(device, (_, orders))| self.post(device, orders.automatic.into_iter().chain(orders.manual)));
                        is_caught_up = true;
                        self.is_current.store(true, Ordering::Release);
                    }
                    None => return,
                },
                _ = ticks.tick(), if is_caught_up => {
                    for (device, (_, orders)) in held.extract_if(|_, (since, _)| since.elapsed() >= SETTLING) {
                        self.post(device, orders.automatic.into_iter().chain(orders.manual));
                    }
                    let now = Timestamp::now();
                    self.lock().retain(|_, orders| orders.receiver_count() > 0 || orders.borrow().present(now).is_some());
                }
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Device, watch::Sender<Orders>>> {
        self.devices.lock()
    }

    fn post(&self, device: Device, commands: impl IntoIterator<Item = Command>) {
        self.lock().entry(device.clone()).or_default().send_modify(|orders| {
            commands.into_iter().for_each(|command| orders.take(command));
            *self.known.lock().entry(device).or_default() |= orders.automatic.is_some();
        });
    }

    /// Each device that has had a command, and whether one was an Actuator's. Ask it before [`Self::present`].
    pub(crate) fn known(&self) -> HashMap<Device, bool> {
        self.known.lock().clone()
    }

    /// None until the command topic has been read, as is [`Self::present`].
    pub(crate) fn watch(&self, device: Device) -> Option<watch::Receiver<Orders>> {
        self.is_current.load(Ordering::Acquire).then(|| self.lock().entry(device).or_default().subscribe())
    }

    pub(crate) fn present(&self) -> Option<HashMap<Device, Command>> {
        let (now, devices) = (Timestamp::now(), self.lock());
        let present = devices
            .iter()
            .filter_map(|(device, orders)| Some((device.clone(), orders.borrow().present(now)?.clone())));
        self.is_current.load(Ordering::Acquire).then(|| present.collect())
    }
}
