//! A client of the user's MQTT broker. The broker keeps each message until it is acknowledged, and that happens
//! only once the log has it, in the order of arrival.

mod backlog;
mod message;
mod session;

use std::borrow::Cow;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use swale_events::{Timestamp, limits};
use swale_log::Record;
use swale_mqtt::client::AsyncClient;
use swale_mqtt::packets::{Packet, Publish};
use swale_mqtt::{Connection, QoS};
use swale_service::Stop;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use self::backlog::{Backlog, Unsubscriber, last_reading};
use self::session::{GATEWAY_TOPICS, Session};
use crate::command_store::CommandStore;
use crate::commands;
use crate::intake::{Intake, Received};
use crate::retry::UNTIL_THE_LOG_IS_BACK;
use crate::saved_state::{Lookup, SavedState};
use crate::settings::MqttSettings;
use crate::status::BrokerState;

/// How long the broker keeps messages for a gateway that is away.
const SESSION_SECONDS: u32 = 7 * 86_400;
/// The broker drops a larger one unseen, so this leaves room to refuse one that is over our limit.
pub(crate) const MAX_PACKET_BYTES: u32 = 4 * limits::MESSAGE_BYTES as u32;
/// How many messages may await the log.
const WINDOW: u16 = 512;
/// Room for an acknowledgement of every packet ID, so that giving one never waits.
const REQUESTS: usize = 1 << 17;
const PAUSE: Duration = Duration::from_secs(1);
/// How long a replica that has left the share may go on emptying its session.
const MAX_DRAIN: Duration = Duration::from_secs(10);
/// With the records of one more message, a batch still fits the publisher's queue.
const BATCH_BYTES: usize = 1 << 20;
/// A log that takes longer over a batch may have left messages waiting in the broker.
const STALL: Duration = Duration::from_secs(3);
/// The broker answers a ping every 15 s, so after a longer gap the gateway itself has been held up.
const MAX_GAP: Duration = Duration::from_secs(35);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the start waits for the saved state to be read, and the stop for it to be written.
const STATE_TIMEOUT: Duration = Duration::from_secs(2);

#[expect(clippy::large_enum_variant, reason = "nearly all are messages, which a box would only slow")]
enum Heard {
    Message(Publish),
    SignOfLife,
    ProbeAnswered,
    /// What follows may have lain in the socket for as long as the process stood still.
    Gap,
}

/// What came from the broker, and when.
type Arrival = (Heard, Timestamp);

pub(crate) struct Client {
    settings: MqttSettings,
    id: String,
    intake: Intake,
    command_store: Arc<CommandStore>,
    /// Holds [`Backlog::empty_at`].
    state: SavedState,
    /// As an earlier process left that.
    restored: Lookup<Timestamp>,
}

impl Client {
    pub(crate) fn new(
        settings: MqttSettings,
        id: String,
        intake: Intake,
        command_store: Arc<CommandStore>,
    ) -> Self {
        let state = SavedState::new(intake.log.clone(), "session", &id);
        let restored = state.look_up(last_reading);
        Self { settings, id, intake, command_store, state, restored }
    }

    pub(crate) async fn run(&self, stop: &Stop) {
        // What is sent while a backlog's first round waits for this would count as part of the backlog.
        stop.run_until_cancelled(timeout(STATE_TIMEOUT, self.restored.clone())).await;
        let mut backlog = Backlog::default();
        let mut last_error = String::new();
        while !stop.is_cancelled() {
            let error = self.connection(&mut backlog, stop).await.err().unwrap_or_default();
            let was_connected = self.intake.metrics.mqtt_connected.set(0) == 1;
            self.intake.broker.hang_up();
            if !error.is_empty() && (was_connected || error != last_error) {
                tracing::warn!(error, "not connected to the MQTT broker; trying again");
            }
            last_error = error;
            stop.run_until_cancelled(sleep(PAUSE)).await;
        }
        if let Some(time) = backlog.empty_at {
            let _ = timeout(STATE_TIMEOUT, self.state.save(time)).await;
        }
    }

    /// A new client each time, since an acknowledgement means nothing on a later connection.
    async fn connection(&self, backlog: &mut Backlog, stop: &Stop) -> Result<(), String> {
        let state = &self.intake.broker;
        let options = self.settings.broker.options(&self.id);
        let mut options = options.inspect_err(|_| state.set(BrokerState::Misconfigured))?;
        options.set_clean_start(false).set_session_expiry_interval(Some(SESSION_SECONDS));
        options.set_manual_acks(true).set_receive_maximum(Some(WINDOW));
        options.set_max_packet_size(Some(MAX_PACKET_BYTES));
        // The client writes each acknowledgement by itself, and Nagle's algorithm gathers them into few packets.
        options.set_network_options(Default::default());
        let Some(opened) = stop.run_until_cancelled(Connection::open(options, REQUESTS)).await else {
            return Ok(());
        };
        state.set(opened.as_ref().map_or_else(BrokerState::after, |_| BrokerState::Connected));
        let connection = opened.map_err(|error| error.to_string())?;
        let (client, accepted) = (connection.client.clone(), connection.accepted);
        let version = if accepted.is_version_5 { "5" } else { "3.1.1" };
        tracing::info!(resumed = accepted.is_resumed, version, "connected to the MQTT broker");
        if accepted.is_resumed {
            backlog.open(Timestamp::MIN);
        } else {
            backlog.close(Timestamp::now());
        }
        let (arrivals, queue) = mpsc::channel(WINDOW.into());
        let (control, packets) = mpsc::unbounded_channel();
        let unsubscriber = Unsubscriber::new(&client);
        let messages = async {
            let listened = listen(connection, &unsubscriber, arrivals, control);
            tokio::join!(listened, self.store(&client, &unsubscriber, queue, backlog, stop)).0
        };
        let session = async {
            let mut session = Session::new(&self.settings, &client, &unsubscriber, accepted, packets);
            // A request fails only when the connection has, and `listen` reports why.
            let _ = session.keep(&self.id, &self.intake.metrics.mqtt_connected, stop).await;
            pending().await
        };
        tokio::select! {
            listened = messages => listened,
            () = session => Ok(()),
            () = commands::announce(&self.command_store, &client), if self.settings.is_commander(&self.id) => Ok(()),
        }
    }

    /// Returns when the connection has ended, or the gateway is stopped.
    async fn store(
        &self,
        client: &AsyncClient,
        unsubscriber: &Unsubscriber<'_>,
        mut queue: mpsc::Receiver<Arrival>,
        backlog: &mut Backlog,
        stop: &Stop,
    ) -> Option<()> {
        if backlog.empty_at.is_none() {
            backlog.empty_at = stop.run_until_cancelled(self.restored.clone()).await?;
        }
        let mut batch = Vec::new();
        loop {
            let receive = async {
                if backlog.is_open() {
                    receive_round(unsubscriber, &mut queue, &mut batch).await;
                } else {
                    queue.recv_many(&mut batch, WINDOW.into()).await;
                }
            };
            if stop.run_until_cancelled(receive).await.is_none() || batch.is_empty() {
                break;
            }
            self.store_batch(client, &mut batch, queue.is_closed(), backlog, stop).await?;
        }
        // A replica that leaves the share may never come back for what its session still holds.
        if self.settings.coordinated_share().is_some() && !self.settings.is_commander(&self.id) {
            let drain = async {
                while timeout(PAUSE, queue.recv_many(&mut batch, WINDOW.into()))
                    .await
                    .is_ok_and(|count| count > 0)
                    || !batch.is_empty()
                {
                    self.store_batch(client, &mut batch, queue.is_closed(), backlog, stop).await?;
                }
                Some(())
            };
            if timeout(MAX_DRAIN, drain).await != Ok(Some(())) {
                tracing::warn!(
                    "stopping with MQTT messages still in the session; they wait for this replica"
                );
            }
        }
        if !queue.is_closed() {
            backlog.on_sign_of_life(Timestamp::now());
        }
        Some(())
    }

    /// Empties `batch`. Gives nothing if the gateway was stopped while the log refused it.
    async fn store_batch(
        &self,
        client: &AsyncClient,
        batch: &mut Vec<Arrival>,
        is_disconnected: bool,
        backlog: &mut Backlog,
        stop: &Stop,
    ) -> Option<()> {
        if is_disconnected {
            // Once the connection has gone, the broker will send the other messages again.
            batch.retain(|(heard, _)| match heard {
                Heard::Message(message) => message.qos == QoS::AtMostOnce,
                Heard::Gap => true,
                Heard::SignOfLife | Heard::ProbeAnswered => false,
            });
        }
        let started = Instant::now();
        let (mut records, mut bytes, mut acknowledged) = (Vec::new(), 0, 0);
        for (read, (heard, time)) in (1..).zip(batch.iter()) {
            let before = records.len();
            match heard {
                Heard::Message(message) => {
                    let received = Received { at: *time, waited_since: backlog.on_message(message, *time) };
                    self.read(message, received, &mut records);
                }
                Heard::SignOfLife => backlog.on_sign_of_life(*time),
                Heard::ProbeAnswered => backlog.on_probe_answered(*time),
                Heard::Gap => backlog.open(*time),
            }
            bytes += records[before..].iter().map(|record| record.payload.len()).sum::<usize>();
            if bytes >= BATCH_BYTES || read == batch.len() {
                if !records.is_empty()
                    && let Some(time) = backlog.take_time_to_save()
                {
                    self.state.save_with(time, &mut records);
                }
                self.publish(&records, stop).await?;
                for (heard, _) in &batch[acknowledged..read] {
                    if let Heard::Message(message) = heard {
                        let _ = client.try_ack(message);
                    }
                }
                (records, bytes, acknowledged) = (Vec::new(), 0, read);
            }
        }
        batch.clear();
        if started.elapsed() >= STALL && !backlog.is_open() {
            backlog.open(Timestamp::now());
        }
        Some(())
    }

    async fn publish(&self, records: &[Record], stop: &Stop) -> Option<()> {
        for records in records.chunks(8_192) {
            let mut records = Cow::from(records);
            let mut pauses = UNTIL_THE_LOG_IS_BACK.build();
            while let Err(error) = self.intake.publish(records.to_vec()).await {
                tracing::warn!(%error, "MQTT messages are not stored yet");
                self.state.withdraw_from(records.to_mut());
                stop.run_until_cancelled(sleep(pauses.next()?)).await?;
            }
        }
        Some(())
    }
}

/// Takes all that the broker sends before it answers a probe.
async fn receive_round(
    unsubscriber: &Unsubscriber<'_>,
    queue: &mut mpsc::Receiver<Arrival>,
    batch: &mut Vec<Arrival>,
) {
    // It fails only when the connection has, and then the queue ends.
    let _ = unsubscriber.probe().await;
    let round = async {
        while !matches!(batch.last(), Some((Heard::ProbeAnswered, _)))
            && let Some(arrival) = queue.recv().await
        {
            batch.push(arrival);
        }
    };
    if timeout(PROBE_TIMEOUT, round).await.is_err() {
        batch.push((Heard::ProbeAnswered, Timestamp::now()));
    }
}

/// Drives the connection. Readings and reports go to `arrivals`, and what concerns the session to `control`.
async fn listen(
    mut connection: Connection,
    unsubscriber: &Unsubscriber<'_>,
    arrivals: mpsc::Sender<Arrival>,
    control: mpsc::UnboundedSender<Packet>,
) -> Result<(), String> {
    let mut stopped = pin!(async {
        arrivals.closed().await;
        // Time for the last acknowledgements to go out.
        sleep(PAUSE / 4).await;
    });
    let mut last_heard = Instant::now();
    loop {
        let packet = tokio::select! {
            packet = connection.next() => packet,
            () = &mut stopped => return Ok(()),
        };
        let heard = match packet.map_err(|error| error.to_string())? {
            Packet::Publish(message) => {
                if String::from_utf8_lossy(&message.topic).contains(GATEWAY_TOPICS) {
                    let _ = control.send(Packet::Publish(message.clone()));
                }
                Heard::Message(message)
            }
            Packet::PingResp(_) => Heard::SignOfLife,
            Packet::UnsubAck(_) if unsubscriber.on_answer() => Heard::ProbeAnswered,
            answer @ (Packet::SubAck(_) | Packet::UnsubAck(_)) => {
                let _ = control.send(answer);
                continue;
            }
            _ => continue,
        };
        let (instant, now) = (Instant::now(), Timestamp::now());
        if instant - std::mem::replace(&mut last_heard, instant) > MAX_GAP {
            let _ = arrivals.send((Heard::Gap, now)).await;
        }
        let _ = arrivals.send((heard, now)).await;
    }
}
