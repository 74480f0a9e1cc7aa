//! Translates between MQTT 5's packets and those of 3.1.1, which have no properties.

use std::io;

use rumqttc::v5::mqttbytes::v5 as packets;
use rumqttc::{AsyncClient, ClientError, ConnectionError, Event, MqttOptions, Packet, QoS, v5};

use crate::connection::{Accepted, Connection, Events};

/// The protocol's own limit. The broker can't be told of a lower one, and would send a larger message again for ever.
const MAX_PACKET_BYTES: usize = 256 << 20;

pub(crate) async fn open(wanted: &v5::MqttOptions, capacity: usize) -> Result<Connection, ConnectionError> {
    let (host, port) = wanted.broker_address();
    let mut options = MqttOptions::new(wanted.client_id(), host, port);
    options.set_transport(wanted.transport()).set_keep_alive(wanted.keep_alive());
    options.set_clean_session(wanted.clean_start() || wanted.client_id().is_empty());
    options.set_manual_acks(wanted.manual_acks()).set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
    if let Some(login) = wanted.credentials() {
        options.set_credentials(login.username, login.password);
    }
    if let Some(will) = wanted.last_will() {
        let topic = String::from_utf8_lossy(&will.topic);
        options.set_last_will(rumqttc::LastWill::new(topic, will.message, QoS::AtLeastOnce, will.retain));
    }
    let (client, mut events) = AsyncClient::new(options, capacity);
    let mut network = wanted.network_options();
    network.set_connection_timeout(wanted.connection_timeout());
    events.set_network_options(network);
    let is_resumed = loop {
        if let Event::Incoming(Packet::ConnAck(answer)) = events.poll().await? {
            break answer.session_present;
        }
    };
    let (sender, requests) = flume::bounded(capacity);
    tokio::spawn(async move {
        while let Ok(request) = requests.recv_async().await
            && send(&client, request).await.is_ok()
        {}
    });
    Ok(Connection {
        client: v5::AsyncClient::from_senders(sender),
        accepted: Accepted {
            is_version_5: false,
            is_resumed,
            has_subscription_ids: false,
            has_shares: false,
        },
        events: Events::V3(events.into()),
    })
}

/// Swale asks for no more than QoS 1.
async fn send(client: &AsyncClient, request: v5::Request) -> Result<(), ClientError> {
    let level = |qos| if qos == crate::QoS::AtMostOnce { QoS::AtMostOnce } else { QoS::AtLeastOnce };
    match request {
        v5::Request::Publish(packets::Publish { topic, qos, retain, payload, .. }) => {
            client.publish_bytes(String::from_utf8_lossy(&topic), level(qos), retain, payload).await
        }
        v5::Request::PubAck(packets::PubAck { pkid, .. }) => {
            client.ack(&rumqttc::Publish { pkid, ..rumqttc::Publish::new("", QoS::AtLeastOnce, []) }).await
        }
        v5::Request::Subscribe(packets::Subscribe { filters, .. }) => {
            let filters =
                filters.into_iter().map(|one| rumqttc::SubscribeFilter::new(one.path, level(one.qos)));
            client.subscribe_many(filters).await
        }
        v5::Request::Unsubscribe(packets::Unsubscribe { filters, .. }) => {
            for filter in filters {
                client.unsubscribe(filter).await?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Nothing for an event that no caller needs.
pub(crate) fn packet(event: Event) -> Option<packets::Packet> {
    let level = |qos| if qos == QoS::AtMostOnce { crate::QoS::AtMostOnce } else { crate::QoS::AtLeastOnce };
    let Event::Incoming(packet) = event else { return None };
    Some(match packet {
        Packet::Publish(rumqttc::Publish { dup, qos, retain, topic, pkid, payload }) => {
            let (qos, topic) = (level(qos), topic.into());
            packets::Packet::Publish(packets::Publish {
                dup,
                qos,
                retain,
                topic,
                pkid,
                payload,
                properties: None,
            })
        }
        Packet::PubAck(answer) => packets::Packet::PubAck(packets::PubAck::new(answer.pkid, None)),
        Packet::SubAck(rumqttc::SubAck { pkid, return_codes }) => {
            let codes = return_codes.into_iter().map(|code| match code {
                rumqttc::SubscribeReasonCode::Success(qos) => {
                    packets::SubscribeReasonCode::Success(level(qos))
                }
                rumqttc::SubscribeReasonCode::Failure => packets::SubscribeReasonCode::Failure,
            });
            packets::Packet::SubAck(packets::SubAck { pkid, return_codes: codes.collect(), properties: None })
        }
        Packet::PingResp => packets::Packet::PingResp(packets::PingResp),
        Packet::UnsubAck(rumqttc::UnsubAck { pkid }) => {
            packets::Packet::UnsubAck(packets::UnsubAck { pkid, reasons: Vec::new(), properties: None })
        }
        _ => return None,
    })
}

pub(crate) fn error(error: ConnectionError) -> v5::ConnectionError {
    io::Error::other(format!("by MQTT 3.1.1: {error}")).into()
}
