//! A connection by MQTT 5, or by 3.1.1 to a broker that has no other.

use std::io::ErrorKind;

use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, Packet};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, EventLoop, MqttOptions, StateError};

use crate::v3;

/// What the broker said when it accepted the connection.
#[derive(Clone, Copy)]
pub struct Accepted {
    pub is_version_5: bool,
    pub is_resumed: bool,
    pub has_subscription_ids: bool,
    pub has_shares: bool,
}

pub struct Connection {
    pub client: AsyncClient,
    pub accepted: Accepted,
    pub(crate) events: Events,
}

pub(crate) enum Events {
    V5(Box<EventLoop>),
    V3(Box<rumqttc::EventLoop>),
}

impl Connection {
    /// `capacity` is the number of the client's requests that may wait.
    pub async fn open(options: MqttOptions, capacity: usize) -> Result<Self, ConnectionError> {
        let error = match Self::by_version_5(&options, capacity).await {
            Err(error) if may_lack_version_5(&error) => error,
            outcome => return outcome,
        };
        match v3::open(&options, capacity).await {
            // A broker that was starting at the first try has version 5 after all.
            Ok(old) => Ok(Self::by_version_5(&options, capacity).await.unwrap_or(old)),
            Err(refusal @ rumqttc::ConnectionError::ConnectionRefused(_)) => Err(v3::error(refusal)),
            Err(_) => Err(error),
        }
    }

    async fn by_version_5(options: &MqttOptions, capacity: usize) -> Result<Self, ConnectionError> {
        let (client, mut events) = AsyncClient::new(options.clone(), capacity);
        let answer = loop {
            if let Event::Incoming(Packet::ConnAck(answer)) = events.poll().await? {
                break answer;
            }
        };
        let offers = answer.properties.as_ref();
        let accepted = Accepted {
            is_version_5: true,
            is_resumed: answer.session_present,
            has_subscription_ids: offers.and_then(|offers| offers.subscription_identifiers_available)
                != Some(0),
            has_shares: offers.and_then(|offers| offers.shared_subscription_available) != Some(0),
        };
        Ok(Self { client, accepted, events: Events::V5(events.into()) })
    }

    /// Sends the client's requests, until a packet comes. After an error, open a new connection.
    pub async fn next(&mut self) -> Result<Packet, ConnectionError> {
        loop {
            let packet = match &mut self.events {
                Events::V5(events) => match events.poll().await? {
                    Event::Incoming(packet) => Some(packet),
                    Event::Outgoing(_) => None,
                },
                Events::V3(events) => v3::packet(events.poll().await.map_err(v3::error)?),
            };
            if let Some(packet) = packet {
                return Ok(packet);
            }
        }
    }
}

/// An older broker hangs up, or refuses in a packet of its own version, which can't be read as one of version 5.
fn may_lack_version_5(error: &ConnectionError) -> bool {
    use rumqttc::v5::mqttbytes::Error as PacketError;
    match error {
        ConnectionError::ConnectionRefused(code) => *code == ConnectReturnCode::UnsupportedProtocolVersion,
        // A fault of TLS, such as a certificate that the broker refuses.
        ConnectionError::MqttState(StateError::Deserialization(PacketError::Io(error))) => {
            error.kind() != ErrorKind::InvalidData
        }
        ConnectionError::MqttState(_) => true,
        _ => false,
    }
}
