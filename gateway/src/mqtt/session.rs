//! Which subscriptions the gateway's session has on the broker.
//!
//! A session outlives the gateway's configuration, and a filter that it holds in two forms brings each message
//! twice. So whenever the gateway subscribes to one form of a filter, it unsubscribes from the others.

use std::future::pending;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use swale_mqtt::client::{AsyncClient, ClientError};
use swale_mqtt::packets::{
    Filter, Packet, PublishProperties, RetainForwardRule, SubscribeProperties, SubscribeReasonCode,
};
use swale_mqtt::{Accepted, QoS};
use swale_service::Stop;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::backlog::Unsubscriber;
use crate::commands::REPORT_TOPICS;
use crate::settings::MqttSettings;

/// For the gateways' own messages, such as the heartbeat by which the commander says that it is in the share.
pub(super) const GATEWAY_TOPICS: &str = "swale/gateways/";
pub(super) const REPORTS_ID: usize = 1;
const HEARTBEAT_SECONDS: u32 = 2;
/// For one of those messages. It is longer than a rollout takes to replace the commander or the broker.
const MAX_WAIT: Duration = Duration::from_secs(120);

/// How the session holds its filters.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Shared,
}

/// The session, for the life of one connection.
pub(super) struct Session<'a> {
    settings: &'a MqttSettings,
    client: &'a AsyncClient,
    unsubscriber: &'a Unsubscriber<'a>,
    /// The broker's answers, and the gateways' own messages.
    packets: UnboundedReceiver<Packet>,
    has_ids: bool,
    has_shares: bool,
    /// Requests that the broker has yet to answer.
    unanswered: usize,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        settings: &'a MqttSettings,
        client: &'a AsyncClient,
        unsubscriber: &'a Unsubscriber<'a>,
        accepted: Accepted,
        packets: UnboundedReceiver<Packet>,
    ) -> Self {
        let Accepted { has_subscription_ids: has_ids, has_shares, .. } = accepted;
        Self { settings, client, unsubscriber, packets, has_ids, has_shares, unanswered: 0 }
    }

    /// Sets `subscribed` to 1 once the broker has agreed. Returns when nothing more is to be done.
    pub(super) async fn keep(
        &mut self,
        id: &str,
        subscribed: &Gauge,
        stop: &Stop,
    ) -> Result<(), ClientError> {
        let is_commander = self.settings.is_commander(id);
        let form = match (self.settings.share_in_use(), self.has_shares) {
            (None, _) => Some(Form::Plain),
            (Some(_), true) => Some(Form::Shared),
            (Some(_), false) => {
                tracing::warn!(
                    is_commander,
                    "the MQTT broker has no shared subscriptions, so only the commander takes messages, and takes all; run one replica"
                );
                is_commander.then_some(Form::Plain)
            }
        };
        let heartbeat = self.settings.coordinated_share().filter(|_| self.has_shares);
        let heartbeat = heartbeat.map(|share| format!("{GATEWAY_TOPICS}{share}"));
        match heartbeat {
            Some(topic) if !is_commander => {
                stop.run_until_cancelled(self.join(topic, subscribed)).await.transpose()?;
                stop.run_until_cancelled(self.idle()).await;
                // This replica may never come back, and its session would go on taking a share of the messages.
                self.hold(None).await
            }
            _ => {
                self.hold(form).await?;
                subscribed.set(1);
                let Some(topic) = heartbeat else { return Ok(()) };
                loop {
                    let properties = PublishProperties {
                        message_expiry_interval: Some(HEARTBEAT_SECONDS),
                        ..Default::default()
                    };
                    self.client
                        .publish_with_properties(&topic, QoS::AtMostOnce, false, "sharing", properties)
                        .await?;
                    let _ = timeout(Duration::from_secs(HEARTBEAT_SECONDS.into()), self.idle()).await;
                }
            }
        }
    }

    /// Joins the share after the commander, which gets every message for as long as it takes itself to be alone.
    async fn join(&mut self, heartbeat: String, subscribed: &Gauge) -> Result<(), ClientError> {
        self.client.subscribe(&heartbeat, QoS::AtMostOnce).await?;
        self.unanswered += 1;
        self.settle().await;
        subscribed.set(1);
        tracing::info!("waiting for the commander to share the MQTT messages");
        if !self.wait_for_message(&heartbeat).await {
            tracing::warn!(
                topic = heartbeat,
                "no heartbeat came; check the commander, and the broker's access rules"
            );
        }
        self.unsubscribe(heartbeat).await?;
        self.hold(Some(Form::Shared)).await?;
        tracing::info!("sharing the MQTT messages");
        Ok(())
    }

    /// Leaves the session with each filter in that form alone, or in none.
    async fn hold(&mut self, form: Option<Form>) -> Result<(), ClientError> {
        let (settings, reports) = (self.settings, format!("{REPORT_TOPICS}+/+"));
        let share = settings.share.as_ref().filter(|_| self.has_shares);
        let filters = settings.subscriptions.iter().map(|one| (&one.filter, one.id));
        let mut others = Vec::new();
        // The new forms come first: a message published during the change is repeated, and not lost.
        for (filter, id) in filters.chain([(&reports, REPORTS_ID)]).collect::<Vec<_>>() {
            let shared = share.map(|name| format!("$share/{name}/{filter}"));
            // No copy is made of a topic such as `$SYS/broker/uptime`.
            let copies = settings.copy_prefix.as_ref().filter(|_| !filter.starts_with('$'));
            let copies = copies.map(|prefix| format!("{prefix}{filter}"));
            let wanted = form.and_then(|form| match form {
                Form::Plain => copies.clone().or_else(|| Some(filter.clone())),
                // Mosquitto can't share the copies, since their topics start with `$`.
                Form::Shared => shared.clone(),
            });
            if let Some(wanted) = &wanted {
                self.subscribe(wanted, id, copies.as_ref() == Some(wanted)).await?;
            }
            others.extend(
                [Some(filter.clone()), shared, copies].into_iter().filter(|one| *one != wanted).flatten(),
            );
        }
        if let (Some(Form::Shared), Some(share), Some(prefix)) = (form, share, &settings.copy_prefix) {
            self.flush_copies(format!("{GATEWAY_TOPICS}{share}/flush"), prefix).await?;
        }
        for filter in others {
            self.unsubscribe(filter).await?;
        }
        self.settle().await;
        Ok(())
    }

    /// Waits until all that was published so far has been copied, by sending a message of its own behind it.
    async fn flush_copies(&mut self, topic: String, prefix: &str) -> Result<(), ClientError> {
        let copy = format!("{prefix}{topic}");
        self.unanswered += 1;
        self.client.subscribe(&copy, QoS::AtMostOnce).await?;
        self.client.publish(topic, QoS::AtLeastOnce, false, "flush").await?;
        if !self.wait_for_message(&copy).await {
            tracing::warn!(prefix, "the MQTT broker makes no copies");
        }
        self.unsubscribe(copy).await
    }

    /// Whether a message came on `topic` in time.
    async fn wait_for_message(&mut self, topic: &str) -> bool {
        let is_it = |packet| matches!(packet, Packet::Publish(message) if message.topic == topic.as_bytes());
        timeout(MAX_WAIT, async { while !is_it(self.next().await) {} }).await.is_ok()
    }

    async fn subscribe(&mut self, filter: &str, id: usize, is_of_copies: bool) -> Result<(), ClientError> {
        let mut filter = Filter::new(filter, QoS::AtLeastOnce);
        filter.retain_forward_rule = RetainForwardRule::Never;
        // The copy of a replayed message is published anew, and only its retain flag tells it from a reading.
        filter.preserve_retain = is_of_copies;
        let properties = SubscribeProperties { id: self.has_ids.then_some(id), user_properties: Vec::new() };
        self.unanswered += 1;
        self.client.subscribe_many_with_properties([filter], properties).await
    }

    async fn unsubscribe(&mut self, filter: String) -> Result<(), ClientError> {
        self.unanswered += 1;
        self.unsubscriber.unsubscribe(filter).await
    }

    /// Waits until the broker has answered every request.
    async fn settle(&mut self) {
        while self.unanswered > 0 {
            self.next().await;
        }
    }

    /// Never returns. A subscription such as `#` brings heartbeats too, which must not pile up.
    async fn idle(&mut self) {
        loop {
            self.next().await;
        }
    }

    async fn next(&mut self) -> Packet {
        // Without a packet the connection has ended, and this future is about to be dropped.
        let Some(packet) = self.packets.recv().await else { return pending().await };
        if let Packet::SubAck(_) | Packet::UnsubAck(_) = packet {
            self.unanswered = self.unanswered.saturating_sub(1);
        }
        if let Packet::SubAck(answer) = &packet
            && let [code] = answer.return_codes[..]
            && !matches!(code, SubscribeReasonCode::Success(_))
        {
            tracing::error!(?code, "the MQTT broker refused a subscription; check its access rules");
        }
        packet
    }
}
