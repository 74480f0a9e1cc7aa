//! A client of the user's MQTT broker. The broker keeps each message until it is acknowledged, and that happens
//! only once the bus has it, in the order of arrival.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use swale_bus::Record;
use swale_events::{DEFAULT_GROUP, DeadLetter, Reason, Timestamp, limits, topics};
use swale_mqtt::QoS;
use swale_mqtt::client::{AsyncClient, Event, EventLoop};
use swale_mqtt::packets::{
    Filter, Packet, Publish, RetainForwardRule, SubscribeProperties, SubscribeReasonCode,
};
use swale_service::Stop;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::board::Board;
use crate::commands::{self, COMMAND_TOPICS, REPORT_TOPICS};
use crate::intake::Intake;
use crate::metrics::Outcome;
use crate::settings::MqttSettings;
use crate::subscription::Subscription;

/// How long the broker keeps messages for a gateway that is away.
const SESSION_SECONDS: u32 = 7 * 86_400;
/// How many messages may await the bus.
const WINDOW: u16 = 128;
/// Room for an acknowledgement of every packet ID, so that giving one never waits.
const REQUESTS: usize = 1 << 17;
const REPORTS_ID: usize = 1;
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Client {
    pub(crate) settings: MqttSettings,
    pub(crate) id: String,
    pub(crate) intake: Intake,
    pub(crate) board: Arc<Board>,
}

impl Client {
    pub(crate) async fn run(&self, stop: &Stop) {
        let mut last_error = String::new();
        while !stop.is_cancelled() {
            let error = self.connection(stop).await.err().unwrap_or_default();
            let was_connected = self.intake.metrics.mqtt_connected.set(0) == 1;
            if !error.is_empty() && (was_connected || error != last_error) {
                tracing::warn!(error, "not connected to the MQTT broker; trying again");
            }
            last_error = error;
            stop.run_until_cancelled(sleep(PAUSE)).await;
        }
    }

    /// A new client each time, since an acknowledgement means nothing on a later connection.
    async fn connection(&self, stop: &Stop) -> Result<(), String> {
        let mut options = self.settings.broker.options(&self.id)?;
        options.set_clean_start(false).set_session_expiry_interval(Some(SESSION_SECONDS));
        options.set_manual_acks(true).set_receive_maximum(Some(WINDOW));
        // The broker drops a larger one unseen, so leave room to refuse one that is over our limit.
        options.set_max_packet_size(Some(4 * limits::MESSAGE_BYTES as u32));
        let (client, events) = AsyncClient::new(options, REQUESTS);
        let (arrivals, queue) = mpsc::channel(WINDOW.into());
        let is_commander = self.settings.commander.as_ref().is_none_or(|id| *id == self.id);
        tokio::select! {
            (listened, ()) = async { tokio::join!(self.listen(&client, events, arrivals), self.store(&client, queue, stop)) } => listened,
            () = commands::announce(&self.board, &client), if is_commander => Ok(()),
        }
    }

    async fn listen(
        &self,
        client: &AsyncClient,
        mut events: EventLoop,
        arrivals: mpsc::Sender<(Publish, Timestamp)>,
    ) -> Result<(), String> {
        let mut unconfirmed = self.settings.subscriptions.len() + 1;
        let mut stopped = pin!(async {
            arrivals.closed().await;
            // Time for the last acknowledgements to go out.
            sleep(PAUSE / 4).await;
        });
        loop {
            let event = tokio::select! {
                event = events.poll() => event,
                () = &mut stopped => return Ok(()),
            };
            match event.map_err(|error| error.to_string())? {
                Event::Incoming(Packet::ConnAck(answer)) => {
                    let has_ids =
                        answer.properties.and_then(|given| given.subscription_identifiers_available)
                            != Some(0);
                    self.subscribe(client, has_ids)?;
                    tracing::info!(resumed = answer.session_present, "connected to the MQTT broker");
                }
                Event::Incoming(Packet::SubAck(answer)) => {
                    unconfirmed = unconfirmed.saturating_sub(1);
                    self.intake.metrics.mqtt_connected.set((unconfirmed == 0).into());
                    if let [code] = answer.return_codes[..]
                        && !matches!(code, SubscribeReasonCode::Success(_))
                    {
                        tracing::error!(
                            ?code,
                            "the MQTT broker refused a subscription; check its access rules"
                        );
                    }
                }
                Event::Incoming(Packet::Publish(message)) => {
                    drop(arrivals.send((message, Timestamp::now())).await)
                }
                _ => {}
            }
        }
    }

    fn subscribe(&self, client: &AsyncClient, has_ids: bool) -> Result<(), String> {
        let share = self.settings.share.as_ref().map(|name| format!("$share/{name}/")).unwrap_or_default();
        let ours = self
            .settings
            .subscriptions
            .iter()
            .map(|subscription| (subscription.filter.clone(), subscription.id));
        for (filter, id) in ours.chain([(format!("{REPORT_TOPICS}+/+"), REPORTS_ID)]) {
            let mut filter = Filter::new(format!("{share}{filter}"), QoS::AtLeastOnce);
            filter.retain_forward_rule = RetainForwardRule::Never;
            let properties = SubscribeProperties { id: has_ids.then_some(id), user_properties: Vec::new() };
            client
                .try_subscribe_many_with_properties([filter], properties)
                .map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    async fn store(
        &self,
        client: &AsyncClient,
        mut queue: mpsc::Receiver<(Publish, Timestamp)>,
        stop: &Stop,
    ) {
        let mut batch = Vec::new();
        while let Some(1..) = stop.run_until_cancelled(queue.recv_many(&mut batch, WINDOW.into())).await {
            // Once the connection has gone, the broker will send these again.
            batch.retain(|(message, _)| !queue.is_closed() || message.qos == QoS::AtMostOnce);
            for part in batch.chunk_by(|(one, _), _| one.payload.len() < limits::MESSAGE_BYTES / 64) {
                let mut records = Vec::new();
                part.iter().for_each(|(message, time)| self.read(message, *time, &mut records));
                // A part at a time fits the publisher's queue, however many events the messages hold.
                for records in records.chunks(8_192) {
                    while let Err(error) = self.intake.publish(records.to_vec()).await {
                        tracing::warn!(%error, "MQTT messages are not stored yet");
                        if stop.run_until_cancelled(sleep(PAUSE)).await.is_none() {
                            return;
                        }
                    }
                }
                part.iter().for_each(|(message, _)| drop(client.try_ack(message)));
            }
            batch.clear();
        }
    }

    /// Adds the message's events to `records`, and a dead letter if any is refused.
    fn read(&self, message: &Publish, received_at: Timestamp, records: &mut Vec<Record>) {
        let (topic, subscriptions) = (String::from_utf8_lossy(&message.topic), &self.settings.subscriptions);
        let found =
            subscriptions.iter().find_map(|subscription| Some((subscription, subscription.decoder(&topic)?)));
        // Where patterns overlap the broker sends a copy for each, and only the first pattern's counts.
        let ids = message.properties.as_ref().map_or(&[][..], |given| &given.subscription_identifiers);
        let is_for = |subscription: &Subscription| ids.contains(&subscription.id);
        let report = topic.strip_prefix(REPORT_TOPICS);
        let is_copy = match report {
            Some(_) => !ids.is_empty() && !ids.contains(&REPORTS_ID),
            None => {
                found.as_ref().is_some_and(|(first, _)| !is_for(first) && subscriptions.iter().any(is_for))
            }
        };
        // An empty message only clears a retained one.
        if message.retain || is_copy || message.payload.is_empty() || topic.starts_with(COMMAND_TOPICS) {
            return self.intake.metrics.count_events(Outcome::Ignored, 1);
        }
        let whole = |reason, cause: String| {
            self.intake.metrics.count_events(Outcome::Refused, 1);
            Some((reason, cause))
        };
        let refusal = match (report, &found) {
            (Some(levels), _) => match commands::mqtt_report(levels, &message.payload, received_at) {
                Ok(record) => return records.push(record),
                Err(cause) => whole(Reason::Undecodable, cause),
            },
            (_, None) => whole(
                Reason::Undecodable,
                "no subscription has this topic; an older one is still on the broker".into(),
            ),
            _ if message.payload.len() > limits::MESSAGE_BYTES => {
                whole(Reason::TooLarge, format!("the message is over {} bytes", limits::MESSAGE_BYTES))
            }
            (_, Some((subscription, decoder))) => match decoder.decode(&message.payload, received_at) {
                Ok(entries) => {
                    let receipt = self.intake.sort(entries, subscription.default_group.as_ref(), records);
                    receipt.summary().map(|cause| (Reason::Undecodable, cause))
                }
                Err(refusal) => whole(Reason::Undecodable, refusal.to_string()),
            },
        };
        let Some((reason, cause)) = refusal else { return };
        let letter = DeadLetter {
            reason,
            message: &format!("{}: {cause}", &topic[..topic.floor_char_boundary(512)]),
            original: DeadLetter::excerpt(&message.payload),
            source: "gateway",
            microservice_id: "gateway",
            received_at,
        };
        records.push(Record::of(topics::DEAD_LETTERS, DEFAULT_GROUP, received_at, &letter));
    }
}
