//! For a Sink that drives a device: a person's command takes the place of the Actuator's for as long as it lasts.

use std::collections::BTreeMap;

use swale_crds::device::Devices;
use swale_events::{Command, Name, Orders, Timestamp};

use crate::Event;
use crate::output::{Outbox, Port};
use crate::state::{Stored, Table, Tag};

pub(super) struct Overrides {
    /// By Actuator.
    driven: BTreeMap<String, Devices>,
    /// When the override expires, and both commands as JSON, by group and device.
    devices: Table<(Name, Name), (Option<Timestamp>, String)>,
    /// No override expires earlier.
    pub(super) next_due: Option<Timestamp>,
}

impl Overrides {
    pub(super) fn new(driven: &BTreeMap<String, Devices>) -> Self {
        Self { driven: driven.clone(), devices: Table::new(Tag::Overrides), next_due: None }
    }

    /// The Actuator of one of the Sink's devices.
    pub(super) fn driver(&self, group: &str, device: &str) -> Option<(&String, &Devices)> {
        self.driven.iter().find(|(_, devices)| devices.has(group, device))
    }

    /// The safe command does no harm however late it comes.
    pub(super) fn is_unsafe_to_send(&self, event: &Event, now: Timestamp) -> bool {
        !self.driven.is_empty()
            && serde_json::from_slice::<Command>(event.json()).is_ok_and(|command| {
                let driver = self.driver(&command.node_group_id, &command.device);
                command.expires_at <= now
                    && driver.is_some_and(|(_, devices)| devices.safe != command.command)
            })
    }

    fn orders(&self, place: &(Name, Name)) -> Orders {
        self.devices.get(place).and_then(|(_, json)| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    fn store(&mut self, place: &(Name, Name), orders: &Orders) {
        let expiry = orders.manual.as_ref().map(|manual| manual.expires_at);
        self.next_due = self.next_due.into_iter().chain(expiry).min();
        self.devices.insert(place, (expiry, serde_json::json!(orders).to_string()));
    }

    /// False if the command is to be passed on as it is.
    pub(super) fn on_command(&mut self, command: Command, out: &mut Outbox<'_>) -> bool {
        let (place, time) = ((command.node_group_id.clone(), command.device.clone()), command.received_at);
        let (mut orders, is_manual) = (self.orders(&place), command.source == Command::OVERRIDE);
        let was_held = orders.manual.is_some();
        *orders.slot_for(&command) = Some(command.clone());
        orders.manual.take_if(|manual| manual.expires_at <= time || manual.timestamp.is_far_ahead_of(time));
        self.store(&place, &orders);
        match (&orders.manual, is_manual) {
            (Some(_), true) | (None, false) => return false,
            // The device's own timer may need its renewals.
            (Some(manual), false) => {
                send(&Command { timestamp: time, received_at: time, ..manual.clone() }, out)
            }
            (None, true) if was_held => self.hand_back(&place, orders, out),
            (None, true) => {}
        }
        true
    }

    pub(super) fn send_due(&mut self, out: &mut Outbox<'_>) {
        for place in self.devices.keys_where(|_, (expiry, _)| expiry.is_some_and(|expiry| expiry <= out.now))
        {
            let orders = Orders { manual: None, ..self.orders(&place) };
            self.store(&place, &orders);
            self.hand_back(&place, orders, out);
        }
        self.resume();
    }

    /// Sends the Actuator's command or, where it has none, the one that ends what the person began.
    fn hand_back(&self, (group, device): &(Name, Name), orders: Orders, out: &mut Outbox<'_>) {
        let (Some((source, devices)), now) = (self.driver(group, device), out.now) else { return };
        let command = match orders.automatic {
            Some(automatic) if now < automatic.expires_at => {
                Command { timestamp: now, received_at: now, ..automatic }
            }
            lapsed => Command {
                id: out.id(&(group, device, now)),
                source: source.into(),
                node_group_id: group.clone(),
                device: device.clone(),
                command: if lapsed.is_some() { &devices.safe } else { &devices.idle }.into(),
                timestamp: now,
                received_at: now,
                expires_at: now + devices.ttl.millis(),
                by: None,
            },
        };
        send(&command, out);
    }

    pub(super) fn forget(&mut self) {
        self.devices.remove_range(..);
        self.next_due = None;
    }

    pub(super) fn resume(&mut self) {
        self.next_due = self.devices.values().filter_map(|(expiry, _)| *expiry).min();
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.devices
    }
}

fn send(command: &Command, out: &mut Outbox<'_>) {
    out.emit(Port::Main, Some(&command.node_group_id), Event::encoded(command));
}
