//! Each device's present command, from the command topic.
//!
//! An Actuator sends its command again when a device reports another state. For an override, the store does that.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use swale_events::{Command, Name, Orders, Report, Timestamp};
use swale_log::FollowEvent;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval};

use crate::repeats::Repeats;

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
    pub(crate) async fn keep(
        &self,
        mut commands: mpsc::Receiver<FollowEvent>,
        mut reports: mpsc::Receiver<FollowEvent>,
    ) {
        let mut repeats = HashMap::new();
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
                Some(followed) = reports.recv() => {
                    if let FollowEvent::Record(payload) = followed && let Ok(report) = serde_json::from_slice(&payload) {
                        self.check_override(report, &mut repeats);
                    }
                }
                _ = ticks.tick(), if is_caught_up => {
                    for (device, (_, orders)) in held.extract_if(|_, (since, _)| since.elapsed() >= SETTLING) {
                        self.post(device, orders.automatic.into_iter().chain(orders.manual));
                    }
                    let now = Timestamp::now();
                    repeats.retain(|device, repeats| self.repeat_override(device, repeats, now));
                    self.lock().retain(|_, orders| orders.receiver_count() > 0 || orders.borrow().present(now).is_some());
                }
            }
        }
    }

    fn check_override(&self, report: Report, repeats: &mut HashMap<Device, Repeats>) {
        let (device, now) = ((report.node_group_id, report.device), Timestamp::now());
        let Some(manual) = self.lock().get(&device).and_then(|orders| orders.borrow().manual.clone()) else {
            return;
        };
        let repeats = repeats.entry(device.clone()).or_default();
        repeats.is_wanted = !Report::confirms(&report.state, &manual.command);
        self.repeat_override(&device, repeats, now);
    }

    /// Gives the override a new `received_at` if a repeat is due, and so every route hands it on again. Its `timestamp`
    /// stays, or it could displace a newer override that is on its way. Says whether the device still has an override.
    fn repeat_override(&self, device: &Device, repeats: &mut Repeats, now: Timestamp) -> bool {
        let mut has_override = false;
        if let Some(orders) = self.lock().get(device) {
            orders.send_if_modified(|orders| {
                let Some(manual) = orders.manual.as_mut().filter(|manual| now < manual.expires_at) else {
                    return false;
                };
                has_override = true;
                let is_due = repeats.take_due(now);
                if is_due {
                    manual.received_at = now.max(manual.received_at + 1);
                }
                is_due
            });
        }
        has_override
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

    /// Each device that has had a command, with whether one was an Actuator's; and the commands that hold.
    pub(crate) fn devices(&self) -> Option<(HashMap<Device, bool>, HashMap<Device, Command>)> {
        // In this order, so that no device is missed, and none is known before its command is.
        let known = self.is_current.load(Ordering::Acquire).then(|| self.known.lock().clone())?;
        Some((known, self.present()?))
    }

    /// None until the command topic has been read, as is [`Self::devices`].
    pub(crate) fn watch(&self, device: Device) -> Option<watch::Receiver<Orders>> {
        self.is_current.load(Ordering::Acquire).then(|| self.lock().entry(device).or_default().subscribe())
    }

    fn present(&self) -> Option<HashMap<Device, Command>> {
        let (now, devices) = (Timestamp::now(), self.lock());
        let present = devices
            .iter()
            .filter_map(|(device, orders)| Some((device.clone(), orders.borrow().present(now)?.clone())));
        self.is_current.load(Ordering::Acquire).then(|| present.collect())
    }
}
