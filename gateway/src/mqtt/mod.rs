//! A client of the user's MQTT broker. The broker keeps each message until it is acknowledged, and that happens
//! only once the log has it, in the order of arrival.

mod message;
mod session;

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use swale_events::{Timestamp, limits};
use swale_log::Record;
use swale_mqtt::client::AsyncClient;
use swale_mqtt::packets::{Packet, Publish};
use swale_mqtt::{Accepted, Connection, QoS};
use swale_service::Stop;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use self::session::{GATEWAY_TOPICS, Session};
use crate::command_store::CommandStore;
use crate::commands;
use crate::intake::Intake;
use crate::settings::MqttSettings;

/// How long the broker keeps messages for a gateway that is away.
const SESSION_SECONDS: u32 = 7 * 86_400;
/// How many messages may await the log.
const WINDOW: u16 = 512;
/// Room for an acknowledgement of every packet ID, so that giving one never waits.
const REQUESTS: usize = 1 << 17;
const PAUSE: Duration = Duration::from_secs(1);
/// How long a replica that has left the share may go on emptying its session.
const MAX_DRAIN: Duration = Duration::from_secs(10);
/// With the records of one more message, a batch still fits the publisher's queue.
const BATCH_BYTES: usize = 1 << 20;

/// A message, and when it came.
type Arrival = (Publish, Timestamp);

pub(crate) struct Client {
    pub(crate) settings: MqttSettings,
    pub(crate) id: String,
    pub(crate) intake: Intake,
    pub(crate) command_store: Arc<CommandStore>,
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
        // The client writes each acknowledgement by itself, and Nagle's algorithm gathers them into few packets.
        options.set_network_options(Default::default());
        let Some(opened) = stop.run_until_cancelled(Connection::open(options, REQUESTS)).await else {
            return Ok(());
        };
        let connection = opened.map_err(|error| error.to_string())?;
        let (client, accepted) = (connection.client.clone(), connection.accepted);
        let (arrivals, queue) = mpsc::channel(WINDOW.into());
        let (control, packets) = mpsc::unbounded_channel();
        let messages =
            async { tokio::join!(listen(connection, arrivals, control), self.store(&client, queue, stop)).0 };
        tokio::select! {
            listened = messages => listened,
            () = self.keep_session(&client, accepted, packets, stop) => Ok(()),
            () = commands::announce(&self.command_store, &client), if self.settings.is_commander(&self.id) => Ok(()),
        }
    }

    /// Never returns.
    async fn keep_session(
        &self,
        client: &AsyncClient,
        accepted: Accepted,
        packets: mpsc::UnboundedReceiver<Packet>,
        stop: &Stop,
    ) {
        let version = if accepted.is_version_5 { "5" } else { "3.1.1" };
        tracing::info!(resumed = accepted.is_resumed, version, "connected to the MQTT broker");
        let mut session = Session::new(&self.settings, client, accepted, packets);
        // A request fails only when the connection has, and `listen` reports why.
        let _ = session.keep(&self.id, &self.intake.metrics.mqtt_connected, stop).await;
        pending().await
    }

    async fn store(&self, client: &AsyncClient, mut queue: mpsc::Receiver<Arrival>, stop: &Stop) {
        let mut batch = Vec::new();
        while let Some(1..) = stop.run_until_cancelled(queue.recv_many(&mut batch, WINDOW.into())).await {
            if self.store_batch(client, &mut batch, queue.is_closed(), stop).await.is_none() {
                return;
            }
        }
        // A replica that leaves the share may never come back for what its session still holds.
        if self.settings.coordinated_share().is_some() && !self.settings.is_commander(&self.id) {
            let drain = async {
                while let Ok(1..) = timeout(PAUSE, queue.recv_many(&mut batch, WINDOW.into())).await {
                    self.store_batch(client, &mut batch, queue.is_closed(), stop).await?;
                }
                Some(())
            };
            if timeout(MAX_DRAIN, drain).await != Ok(Some(())) {
                tracing::warn!(
                    "stopping with MQTT messages still in the session; they wait for this replica"
                );
            }
        }
    }

    /// Empties `batch`. Gives nothing if the gateway was stopped while the log refused it.
    async fn store_batch(
        &self,
        client: &AsyncClient,
        batch: &mut Vec<Arrival>,
        is_disconnected: bool,
        stop: &Stop,
    ) -> Option<()> {
        // Once the connection has gone, the broker will send these again.
        batch.retain(|(message, _)| !is_disconnected || message.qos == QoS::AtMostOnce);
        let (mut records, mut bytes, mut acknowledged) = (Vec::new(), 0, 0);
        for (read, (message, time)) in (1..).zip(batch.iter()) {
            let before = records.len();
            self.read(message, *time, &mut records);
            bytes += records[before..].iter().map(|record| record.payload.len()).sum::<usize>();
            if bytes >= BATCH_BYTES || read == batch.len() {
                self.publish(&records, stop).await?;
                batch[acknowledged..read].iter().for_each(|(message, _)| drop(client.try_ack(message)));
                (records, bytes, acknowledged) = (Vec::new(), 0, read);
            }
        }
        batch.clear();
        Some(())
    }

    async fn publish(&self, records: &[Record], stop: &Stop) -> Option<()> {
        for records in records.chunks(8_192) {
            while let Err(error) = self.intake.publish(records.to_vec()).await {
                tracing::warn!(%error, "MQTT messages are not stored yet");
                stop.run_until_cancelled(sleep(PAUSE)).await?;
            }
        }
        Some(())
    }
}

/// Drives the connection. Readings and reports go to `arrivals`, and what concerns the session to `control`.
async fn listen(
    mut connection: Connection,
    arrivals: mpsc::Sender<Arrival>,
    control: mpsc::UnboundedSender<Packet>,
) -> Result<(), String> {
    let mut stopped = pin!(async {
        arrivals.closed().await;
        // Time for the last acknowledgements to go out.
        sleep(PAUSE / 4).await;
    });
    loop {
        let packet = tokio::select! {
            packet = connection.next() => packet,
            () = &mut stopped => return Ok(()),
        };
        match packet.map_err(|error| error.to_string())? {
            Packet::Publish(message) => {
                if String::from_utf8_lossy(&message.topic).contains(GATEWAY_TOPICS) {
                    let _ = control.send(Packet::Publish(message.clone()));
                }
                let _ = arrivals.send((message, Timestamp::now())).await;
            }
            answer @ (Packet::SubAck(_) | Packet::UnsubAck(_)) => {
                let _ = control.send(answer);
            }
            _ => {}
        }
    }
}
