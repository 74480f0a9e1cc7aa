//! A relay on a GPIO line, which follows a device's commands and falls back by itself when they lapse.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde::Deserialize;
use swale_events::{Command, Name};

use crate::gateway::{Gateway, Polled};
use crate::log;
use crate::options::Options;
use crate::trouble::Trouble;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Relay {
    device: Name,
    line: u32,
    #[serde(default)]
    chip: u8,
    #[serde(default)]
    active_low: bool,
    /// The commands that close and open the contact, and the one that holds when none does.
    on: Name,
    off: Name,
    fallback: Option<Name>,
    /// Where a group's agents share their settings, the one that has the relay.
    node: Option<String>,
}

enum Order {
    Follow(Command, Instant),
    FallBack,
    Stop,
}

/// A relay at work.
pub(crate) struct Running(Sender<Order>, JoinHandle<()>);

/// A state, and the ID of the command that it follows.
type Report = (Name, Option<Name>);
type Pin = Box<dyn FnMut(bool) -> anyhow::Result<()> + Send>;

impl Relay {
    pub(crate) fn all(options: &Options) -> anyhow::Result<Vec<Self>> {
        let mut relays: Vec<Self> = serde_json::from_str(&options.relays).context("--relays")?;
        let node_id = options.node_id()?;
        relays.retain(|relay| relay.node.as_ref().is_none_or(|node| *node == node_id));
        for relay in &relays {
            let is_sound = relay.on != relay.off && [&relay.on, &relay.off].contains(&relay.fallback());
            ensure!(
                is_sound,
                "--relays: {}: `on` and `off` must differ, and `fallback` be one of them",
                relay.device
            );
        }
        Ok(relays)
    }

    fn fallback(&self) -> &Name {
        self.fallback.as_ref().unwrap_or(&self.off)
    }

    /// Three threads, so that no wait for the gateway can put off a lapse.
    pub(crate) fn start(self, gateway: &Arc<Gateway>, is_simulated: bool) -> Running {
        let ((orders, inbox), (reports, outbox)) = (channel(), channel());
        let (asker, teller, sender) = (gateway.clone(), gateway.clone(), orders.clone());
        let (asked, told) = (self.device.clone(), self.device.clone());
        thread::spawn(move || ask(&asker, &asked, &sender));
        thread::spawn(move || tell(&teller, &told, &outbox));
        Running(orders, thread::spawn(move || self.obey(&inbox, &reports, is_simulated)))
    }

    fn obey(&self, orders: &Receiver<Order>, reports: &Sender<Report>, is_simulated: bool) {
        let (mut pin, mut trouble) =
            (is_simulated.then(|| Box::new(|_| Ok(())) as Pin), Trouble::new(&self.device));
        let (mut order, mut reported) = (Order::FallBack, None);
        loop {
            let (wanted, mut wait) = match &order {
                Order::Follow(command, until)
                    if Instant::now() < *until && [&self.on, &self.off].contains(&&command.command) =>
                {
                    ((command.command.clone(), Some(command.id.clone())), *until - Instant::now())
                }
                _ => ((self.fallback().clone(), None), Duration::MAX),
            };
            match self.set(&mut pin, (wanted.0 == self.on) != self.active_low) {
                Ok(()) if reported.as_ref() == Some(&wanted) => {
                    // The command has come again, which it does when Swale takes the relay to be in another state.
                    if wanted.1.is_some() {
                        let _ = reports.send(wanted);
                    }
                }
                Ok(()) => {
                    trouble.worked();
                    log(format!(
                        "{} is {}{}",
                        self.device,
                        wanted.0,
                        if wanted.1.is_some() { "" } else { ", as its fallback" }
                    ));
                    let _ = reports.send(reported.insert(wanted).clone());
                }
                Err(error) => wait = wait.min(trouble.failed(&error)),
            }
            if matches!(order, Order::Stop) {
                return;
            }
            order = orders.recv_timeout(wait).unwrap_or(order);
            if let Order::Follow(Command { command, .. }, _) = &order
                && ![&self.on, &self.off].contains(&command)
            {
                log(format!(
                    "{}: `{}` is neither its `on` nor its `off`",
                    self.device,
                    command.escape_debug()
                ));
            }
        }
    }

    fn set(&self, pin: &mut Option<Pin>, is_high: bool) -> anyhow::Result<()> {
        let mut open = pin.take().map_or_else(|| self.open(is_high), Ok)?;
        open(is_high)?;
        *pin = Some(open);
        Ok(())
    }

    #[cfg(target_os = "linux")]
    fn open(&self, is_high: bool) -> anyhow::Result<Pin> {
        use linux_embedded_hal::gpio_cdev::{Chip, LineRequestFlags};
        let path = format!("/dev/gpiochip{}", self.chip);
        let request = || {
            Chip::new(&path)?.get_line(self.line)?.request(LineRequestFlags::OUTPUT, is_high.into(), "swale")
        };
        let line = request()
            .with_context(|| format!("can't drive line {} of {path}; join the group gpio", self.line))?;
        Ok(Box::new(move |is_high| Ok(line.set_value(is_high.into())?)))
    }

    #[cfg(not(target_os = "linux"))]
    fn open(&self, _: bool) -> anyhow::Result<Pin> {
        anyhow::bail!("line {} of chip {}: GPIO needs Linux", self.line, self.chip)
    }
}

impl Running {
    /// Leaves the relay at its fallback.
    pub(crate) fn stop(self) {
        let _ = self.0.send(Order::Stop);
        let _ = self.1.join();
    }
}

fn ask(gateway: &Gateway, device: &str, orders: &Sender<Order>) {
    let (mut known, mut trouble) = (None, Trouble::new(format!("the commands for {device}")));
    loop {
        let order = match gateway.poll(device, known.as_deref()) {
            Ok(Polled::Same) => continue,
            Ok(Polled::Nothing) => known.take().map(|_| Order::FallBack),
            Ok(Polled::New { command, tag, lasts }) => {
                known = Some(tag);
                Some(Order::Follow(*command, Instant::now() + lasts))
            }
            Err(error) => {
                // Not the long back-off of a backlog: a vent is waiting.
                thread::sleep(trouble.failed(&error).min(Duration::from_secs(10)));
                continue;
            }
        };
        trouble.worked();
        order.into_iter().for_each(|order| drop(orders.send(order)));
    }
}

/// Only the newest report matters, so an outage queues none.
fn tell(gateway: &Gateway, device: &str, reports: &Receiver<Report>) {
    let mut trouble = Trouble::new(format!("the reports of {device}"));
    while let Ok(mut report) = reports.recv() {
        while let Err(error) = gateway.report(device, &report.0, report.1.as_deref()) {
            report = reports.recv_timeout(trouble.failed(&error)).unwrap_or(report);
        }
        trouble.worked();
    }
}
