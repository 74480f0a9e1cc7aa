//! Drives stock relays, each on its own MQTT topic, as the plan's Actuators say.
//!
//! Such a device knows no expiry, so a command that lapses is followed by the safe one. Messages go at QoS 0 and are not
//! retained, so that no broker keeps an old one. The session is its own, and clean, since the plan decides its topics.

mod dialect;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use swale_crds::{PlanSummary, ResourceSummary};
use swale_events::{Command, Timestamp};
use swale_log::FollowEvent;
use swale_mqtt::client::{AsyncClient, ClientError};
use swale_mqtt::packets::{Packet, Publish};
use swale_mqtt::{Broker, Connection, QoS};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{interval, sleep};

use self::dialect::Dialect;
use crate::command_store::{CommandStore, Device};
use crate::commands;
use crate::intake::Intake;

const CHECK_EVERY: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_secs(1);
const REQUESTS: usize = 1_024;
/// A message may be lost, so a command that no renewal has followed is sent again this long after one was due.
const RESEND_MARGIN_MILLIS: i64 = 5_000;

pub(crate) struct Relays<'a> {
    command_store: &'a CommandStore,
    intake: &'a Intake,
    plans: Receiver<FollowEvent>,
    dialects: Vec<Arc<Dialect>>,
    relays: HashMap<Device, Relay>,
}

struct Relay {
    dialect: Arc<Dialect>,
    /// On the present connection: the command last sent, or none for the fallback, and when.
    sent: Option<(Option<Command>, Timestamp)>,
    state_topic: Option<String>,
    /// Since the last command. Some devices repeat it with each of their readings.
    reported: Option<String>,
}

impl<'a> Relays<'a> {
    pub(crate) fn new(
        command_store: &'a CommandStore,
        intake: &'a Intake,
        plans: Receiver<FollowEvent>,
    ) -> Self {
        Self { command_store, intake, plans, dialects: Vec::new(), relays: HashMap::new() }
    }

    /// Never returns. It connects only once some Actuator has `mqtt`.
    pub(crate) async fn run(mut self, broker: Option<Broker>, client_id: &str) {
        let mut last_error = String::new();
        loop {
            self.read_plans();
            let error = match &broker {
                _ if self.dialects.is_empty() && self.relays.is_empty() => String::new(),
                Some(broker) => self.connection(broker, client_id).await,
                None => "this gateway has no MQTT broker, so they need another that has".into(),
            };
            if !error.is_empty() && error != last_error {
                tracing::warn!(error, "no commands go from here to the Actuators' `mqtt` topics");
            }
            last_error = error;
            sleep(if last_error.is_empty() { CHECK_EVERY } else { PAUSE }).await;
        }
    }

    fn read_plans(&mut self) {
        while let Ok(event) = self.plans.try_recv() {
            let FollowEvent::Record(json) = event else { continue };
            let Ok(PlanSummary { parts, .. }) = serde_json::from_slice(&json) else { continue };
            // One that is unchanged is kept, so that its relays are left alone.
            let dialect = |part: &ResourceSummary| {
                let devices = part.devices.as_ref()?;
                let kept = self.dialects.iter().find(|old| old.source == part.id && old.devices == *devices);
                kept.cloned().or_else(|| Dialect::new(&part.id, devices).map(Arc::new))
            };
            self.dialects = parts.iter().filter_map(dialect).collect();
        }
    }

    /// Gives the error that has ended it.
    async fn connection(&mut self, broker: &Broker, client_id: &str) -> String {
        let open = async {
            Connection::open(broker.options(client_id)?, REQUESTS).await.map_err(|error| error.to_string())
        };
        let connection = match open.await {
            Ok(connection) => connection,
            Err(error) => return error,
        };
        self.relays.values_mut().for_each(|relay| relay.sent = None);
        let (client, (arrivals, states)) = (connection.client.clone(), unbounded_channel());
        tokio::select! {
            error = listen(connection, arrivals) => error,
            Err(error) = self.drive(&client, states) => error.to_string(),
        }
    }

    async fn drive(
        &mut self,
        client: &AsyncClient,
        mut states: UnboundedReceiver<Publish>,
    ) -> Result<(), ClientError> {
        let (mut ticks, mut subscribed) = (interval(CHECK_EVERY), HashSet::new());
        loop {
            tokio::select! {
                Some(message) = states.recv() => self.report(&message),
                _ = ticks.tick() => self.send_due(client, &mut subscribed).await?,
            }
        }
    }

    async fn send_due(
        &mut self,
        client: &AsyncClient,
        subscribed: &mut HashSet<String>,
    ) -> Result<(), ClientError> {
        self.read_plans();
        let (known, now) = (self.command_store.known(), Timestamp::now());
        let Some(mut present) = self.command_store.present() else { return Ok(()) };
        for (device, was_automatic) in known {
            let planned = self.dialects.iter().find(|dialect| dialect.devices.has(&device.0, &device.1));
            // A relay that an edit has left behind will get no further command.
            if let Some(old) = self.relays.get(&device).map(|relay| relay.dialect.clone())
                && !planned.is_some_and(|new| Arc::ptr_eq(new, &old) || new.reaches_same(&old, &device, now))
            {
                send(client, &old, &old.fallback(&device, was_automatic, now), now).await?;
                self.relays.remove(&device);
            }
            if let Some(dialect) = planned
                .filter(|new| self.relays.get(&device).is_none_or(|old| !Arc::ptr_eq(&old.dialect, new)))
            {
                let relay = Relay {
                    dialect: dialect.clone(),
                    sent: None,
                    state_topic: dialect.state_topic(&device),
                    reported: None,
                };
                self.relays.insert(device.clone(), relay);
            }
            let Some(relay) = self.relays.get_mut(&device) else { continue };
            if let Some(topic) =
                relay.state_topic.as_ref().filter(|topic| subscribed.insert((*topic).clone()))
            {
                client.subscribe(topic, QoS::AtMostOnce).await?;
            }
            let (command, resend_after) = (present.remove(&device), relay.dialect.devices.ttl.millis() / 2);
            let margin = if command.is_some() { RESEND_MARGIN_MILLIS.min(resend_after / 2) } else { 0 };
            if relay
                .sent
                .as_ref()
                .is_some_and(|(sent, time)| *sent == command && (now - *time).abs() < resend_after + margin)
            {
                continue;
            }
            let in_force =
                command.clone().unwrap_or_else(|| relay.dialect.fallback(&device, was_automatic, now));
            send(client, &relay.dialect, &in_force, now).await?;
            (relay.sent, relay.reported) = (Some((command, now)), None);
        }
        Ok(())
    }

    /// It doesn't wait for the log, whose outage must not hold up a safe command.
    fn report(&mut self, message: &Publish) {
        let mut records = Vec::new();
        for (device, relay) in &mut self.relays {
            let is_its = relay.state_topic.as_ref().is_some_and(|topic| topic.as_bytes() == message.topic);
            let state = is_its.then(|| relay.dialect.state(&message.payload)).flatten();
            if let Some(state) = state.filter(|state| relay.reported.as_ref() != Some(state)) {
                let said = serde_json::json!({"state": relay.reported.insert(state)}).to_string();
                records.extend(commands::report(device.clone(), said.as_bytes(), Timestamp::now()));
            }
        }
        if !records.is_empty() {
            let intake = self.intake.clone();
            let mut stored = Box::pin(async move { drop(intake.publish(records).await) });
            // The first poll hands the records to the log, so reports keep their order.
            if futures::FutureExt::now_or_never(&mut stored).is_none() {
                tokio::spawn(stored);
            }
        }
    }
}

async fn send(
    client: &AsyncClient,
    dialect: &Dialect,
    command: &Command,
    now: Timestamp,
) -> Result<(), ClientError> {
    match dialect.message(command, now) {
        Ok((topic, payload)) => client.publish(topic, QoS::AtMostOnce, false, payload).await?,
        Err(why) => tracing::warn!(source = dialect.source, why, "a command can't be sent"),
    }
    Ok(())
}

/// Drives the connection, and gives the error that ends it.
async fn listen(mut connection: Connection, arrivals: UnboundedSender<Publish>) -> String {
    loop {
        match connection.next().await {
            Ok(Packet::Publish(message)) => drop(arrivals.send(message)),
            Ok(_) => {}
            Err(error) => return error.to_string(),
        }
    }
}
