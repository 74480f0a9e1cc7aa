//! Listens to a broker for a while. It publishes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::anyhow;
use serde_json::Value;
use swale_mqtt::client::ConnectionError;
use swale_mqtt::packets::{ConnectReturnCode, Packet};
use swale_mqtt::{Broker, Connection, QoS};
use tokio::time::{Instant, timeout_at};

use crate::Misuse;

/// Zigbee2MQTT describes all its devices in one message.
const MAX_PACKET_BYTES: u32 = 64 << 20;
const MAX_KEPT_BYTES: usize = 128 << 20;
const MAX_OTHER_TOPICS: usize = 10_000;
/// A busy broker may take longer over its retained messages than the user wanted to listen.
const MAX_ANSWER_TIME: Duration = Duration::from_secs(30);
/// A broker may drop retained messages when one filter matches thousands, so the narrow filters come first.
const FILTERS: [&str; 11] = [
    "+/sensor/+/+/config",
    "+/sensor/+/config",
    "+/binary_sensor/+/+/config",
    "+/binary_sensor/+/config",
    "+/switch/+/+/config",
    "+/switch/+/config",
    "+/device/+/config",
    "+/bridge/devices",
    "+/bridge/info",
    "tasmota/discovery/+/+",
    "#",
];
/// How the topics end whose messages describe devices.
const DESCRIPTIONS: [&str; 5] = ["/config", "/sensors", "/bridge/devices", "/bridge/info", "/SENSOR"];

#[derive(Default)]
pub(super) struct Heard {
    /// The last message of each topic that may describe devices. As text, which takes a tenth of the room.
    descriptions: BTreeMap<String, Box<[u8]>>,
    kept_bytes: usize,
    pub(super) other_topics: BTreeSet<String>,
    /// Whether descriptions were left out for want of room.
    pub(super) is_cut_short: bool,
}

impl Heard {
    pub(super) fn add(&mut self, topic: &str, payload: &[u8]) {
        if !DESCRIPTIONS.iter().any(|ending| topic.ends_with(ending)) {
            if self.other_topics.len() < MAX_OTHER_TOPICS && topic.len() <= 256 {
                self.other_topics.insert(topic.into());
            }
            return;
        }
        if let Some(former) = self.descriptions.remove(topic) {
            self.kept_bytes -= topic.len() + former.len();
        }
        let bytes = topic.len() + payload.len();
        if self.kept_bytes + bytes > MAX_KEPT_BYTES {
            self.is_cut_short = true;
        } else if !payload.is_empty() {
            self.kept_bytes += bytes;
            self.descriptions.insert(topic.into(), payload.into());
        }
    }

    /// Null for a topic that had no JSON.
    pub(super) fn message(&self, topic: &str) -> Value {
        self.descriptions.get(topic).and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
    }

    /// What comes before `ending` in each topic that has it, and the topic's message.
    pub(super) fn ending_in<'a>(&'a self, ending: &'a str) -> impl Iterator<Item = (&'a str, Value)> {
        self.descriptions
            .keys()
            .filter_map(move |topic| Some((topic.strip_suffix(ending)?, self.message(topic))))
    }
}

pub(super) async fn listen(broker: &Broker, length: Duration) -> anyhow::Result<Heard> {
    // With the site's own ID, the broker would throw the site out.
    let mut options = broker.options(&format!("swale-init-{}", std::process::id())).map_err(Misuse)?;
    options.set_max_packet_size(Some(MAX_PACKET_BYTES));
    let mut connection = Connection::open(options, FILTERS.len()).await.map_err(not_connected)?;
    let mut heard = Heard::default();
    let mut filters = FILTERS.into_iter();
    let mut deadline = Instant::now() + MAX_ANSWER_TIME;
    let mut is_subscribing = true;
    connection.client.subscribe(filters.next().unwrap_or_default(), QoS::AtMostOnce).await?;
    while let Ok(packet) = timeout_at(deadline, connection.next()).await {
        match packet.map_err(|error| anyhow!("the broker hung up ({error}); try again"))? {
            Packet::Publish(message) => {
                if let Ok(topic) = str::from_utf8(&message.topic) {
                    heard.add(topic, &message.payload);
                }
            }
            Packet::SubAck(_) => match filters.next() {
                Some(filter) => connection.client.subscribe(filter, QoS::AtMostOnce).await?,
                None => (is_subscribing, deadline) = (false, Instant::now() + length),
            },
            _ => {}
        }
        // On a busy broker a message is always ready, so the timeout alone would never end it.
        if Instant::now() >= deadline {
            break;
        }
    }
    anyhow::ensure!(!is_subscribing, "the broker doesn't answer a request to subscribe; see its log");
    Ok(heard)
}

fn not_connected(error: ConnectionError) -> anyhow::Error {
    match error {
        ConnectionError::ConnectionRefused(
            ConnectReturnCode::NotAuthorized | ConnectReturnCode::BadUserNamePassword,
        ) => anyhow!("the broker refused the login; give the right --username and --password-file"),
        error => anyhow!("can't reach the broker ({error}); check its address, and that it is running"),
    }
}
