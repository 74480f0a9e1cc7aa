//! Drives stock relays, each on its own MQTT topic, as the plan's Actuators say.
//!
//! Such a device knows no expiry, so a command that lapses is followed by the safe one. Messages go at QoS 0 and are not
//! retained, so that no broker keeps an old one. The session is its own, and clean, since the plan decides its topics.

mod dialect;
mod switchboard;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::FutureExt;
use swale_crds::PlanSummary;
use swale_crds::device::Devices;
use swale_events::Timestamp;
use swale_log::FollowEvent;
use swale_mqtt::client::{AsyncClient, ClientError};
use swale_mqtt::packets::{Packet, Publish, PublishProperties};
use swale_mqtt::{Broker, Connection, QoS};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, interval, sleep};

use self::dialect::Message;
use self::switchboard::Switchboard;
use crate::command_store::CommandStore;
use crate::commands;
use crate::intake::Intake;
use crate::mqtt::MAX_PACKET_BYTES;
use crate::saved_state::{Lookup, SavedState};

const CHECK_EVERY: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_secs(1);
const REQUESTS: usize = 1_024;
/// For a broker that has been set to queue even messages of QoS 0.
const MESSAGE_EXPIRY_SECONDS: u32 = 10;
/// While commands come, the state is saved again this often, so that the log's retention doesn't take it.
const SAVE_EVERY: Duration = Duration::from_secs(3_600);

/// The Actuators that have `mqtt`, by their IDs.
pub(crate) type Driven = BTreeMap<String, Devices>;

pub(crate) struct Relays<'a> {
    command_store: &'a CommandStore,
    intake: &'a Intake,
    client_id: String,
    plans: Receiver<FollowEvent>,
    has_read_plans: bool,
    /// None until a plan has come.
    driven: Option<Driven>,
    switchboard: Switchboard,
    /// Holds what is driven, for the next process to find the relays that an edit has left behind meanwhile.
    state: SavedState,
    /// Until it has been read.
    restored: Option<Lookup<Driven>>,
    saved: Driven,
    saved_at: Option<Instant>,
}

impl<'a> Relays<'a> {
    pub(crate) fn new(
        command_store: &'a CommandStore,
        intake: &'a Intake,
        plans: Receiver<FollowEvent>,
        client_id: String,
    ) -> Self {
        Self {
            command_store,
            intake,
            state: SavedState::new(intake.log.clone(), "relays", &client_id),
            client_id,
            plans,
            has_read_plans: false,
            driven: None,
            switchboard: Switchboard::default(),
            restored: None,
            saved: Driven::new(),
            saved_at: None,
        }
    }

    /// Never returns. It connects only once some Actuator has `mqtt`.
    pub(crate) async fn run(mut self, broker: Option<Broker>) {
        self.restored = broker.is_some().then(|| self.state.look_up(|_, _| None));
        let mut last_error = String::new();
        loop {
            self.read_plans();
            let error = match &broker {
                _ if self.switchboard.is_empty() => String::new(),
                Some(broker) => self.connection(broker).await,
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
        let mut has_changed = false;
        while let Ok(event) = self.plans.try_recv() {
            has_changed = true;
            let FollowEvent::Record(json) = event else {
                self.has_read_plans = true;
                continue;
            };
            let Ok(PlanSummary { parts, .. }) = serde_json::from_slice(&json) else { continue };
            let actuators = parts.into_iter().filter_map(|part| Some((part.id, part.devices?)));
            self.driven = Some(actuators.filter(|(_, devices)| devices.mqtt.is_some()).collect());
        }
        // The topic may begin with plans that no longer hold.
        let Some(driven) = self.driven.as_ref().filter(|_| self.has_read_plans) else { return };
        if has_changed {
            self.switchboard.adopt(driven);
        }
        if let Some(earlier) = self.restored.clone().and_then(FutureExt::now_or_never) {
            self.restored = None;
            self.saved = earlier.unwrap_or_default();
            self.switchboard.recall(&self.saved);
        }
    }

    /// Gives the error that has ended it.
    async fn connection(&mut self, broker: &Broker) -> String {
        let open = async {
            let mut options = broker.options(&self.client_id)?;
            options.set_max_packet_size(Some(MAX_PACKET_BYTES));
            Connection::open(options, REQUESTS).await.map_err(|error| error.to_string())
        };
        let connection = match open.await {
            Ok(connection) => connection,
            Err(error) => return error,
        };
        self.switchboard.on_connected(Timestamp::now());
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
        let Some((known, present)) = self.command_store.devices() else { return Ok(()) };
        let has_news = self.switchboard.update(&known, present);
        let unheard = self.switchboard.state_topics().filter(|topic| !subscribed.contains(*topic));
        for topic in HashSet::<String>::from_iter(unheard.cloned()) {
            client.subscribe(&topic, QoS::AtMostOnce).await?;
            subscribed.insert(topic);
        }
        for Message { topic, payload } in self.switchboard.take_due(Timestamp::now()) {
            let properties = PublishProperties {
                message_expiry_interval: Some(MESSAGE_EXPIRY_SECONDS),
                ..Default::default()
            };
            client.publish_with_properties(topic, QoS::AtMostOnce, false, payload, properties).await?;
        }
        self.save(has_news);
        Ok(())
    }

    fn save(&mut self, has_new_command: bool) {
        let Some(driven) = self.driven.as_ref().filter(|_| self.restored.is_none()) else { return };
        let is_old = has_new_command && self.saved_at.is_none_or(|time| time.elapsed() >= SAVE_EVERY);
        if is_old || *driven != self.saved {
            self.saved = driven.clone();
            self.saved_at = Some(Instant::now());
            tokio::spawn(self.state.save(driven));
        }
    }

    /// It doesn't wait for the log, whose outage must not hold up a safe command.
    fn report(&mut self, message: &Publish) {
        // The broker replays a retained state to each new subscription, though the relay may be long dead.
        if message.retain {
            return;
        }
        let now = Timestamp::now();
        let reports = self.switchboard.on_message(&message.topic, &message.payload, now);
        let records = Vec::from_iter(reports.into_iter().flat_map(|(device, state)| {
            commands::report(device, serde_json::json!({"state": state}).to_string().as_bytes(), now)
        }));
        if !records.is_empty() {
            let intake = self.intake.clone();
            let mut stored = Box::pin(async move { drop(intake.publish(records).await) });
            // The first poll hands the records to the log, so reports keep their order.
            if (&mut stored).now_or_never().is_none() {
                tokio::spawn(stored);
            }
        }
    }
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
