use std::time::{Duration, Instant};

use swale_mqtt::client::{ConnectionError, StateError};
use swale_mqtt::packets::{Packet, PubAckReason};
use swale_mqtt::{Broker, Connection, QoS};
use swale_templates::{Syntax, Template};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout_at;

use crate::{Document, Outage, Store, TIMEOUT, WriteOutcome};

/// Nothing keeps a connection alive between writes, so one that has rested longer is replaced.
const MAX_REST: Duration = Duration::from_secs(10);

/// A topic of an MQTT broker, written at QoS 1.
pub struct Mqtt {
    broker: Broker,
    client_id: String,
    topic: Template,
    body: Option<Template>,
    /// With the time of its last use.
    connection: Option<(Connection, Instant)>,
    /// Made at the first write, on the thread that writes.
    runtime: Option<Runtime>,
}

impl Mqtt {
    pub fn open(broker: Broker, client_id: String, topic: &str, body: Option<&str>) -> Result<Self, Outage> {
        let topic = Template::new(topic, Syntax::Topic).map_err(Outage::new)?;
        let body =
            body.map(|body| Template::new(body, Syntax::of_body(body))).transpose().map_err(Outage::new)?;
        Ok(Self { broker, client_id, topic, body, connection: None, runtime: None })
    }
}

impl Store for Mqtt {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let refused = |why: String| Ok(vec![WriteOutcome::Refused(why)]);
        let failed = |why: &dyn std::fmt::Display| Outage::new(format!("MQTT: {why}"));
        let (topic, payload) =
            match (self.topic.render_topic(&documents[0].event), documents[0].payload(self.body.as_ref())) {
                (Ok(topic), Ok(payload)) => (topic, payload),
                (Err(why), _) | (_, Err(why)) => return refused(why),
            };
        let runtime = match &self.runtime {
            Some(runtime) => runtime,
            None => self
                .runtime
                .insert(Builder::new_current_thread().enable_all().build().map_err(|why| failed(&why))?),
        };
        let too_slow = |_| failed(&"the broker doesn't answer");
        let deadline = Instant::now() + TIMEOUT;
        let mut connection = match self.connection.take() {
            Some((connection, used)) if used.elapsed() < MAX_REST => connection,
            _ => {
                let opening = Connection::open(self.broker.options(&self.client_id).map_err(Outage::new)?, 1);
                let opened = runtime.block_on(async { timeout_at(deadline.into(), opening).await });
                opened.map_err(too_slow)?.map_err(|why| failed(&why))?
            }
        };
        let publish = async {
            let sent = connection.client.publish(topic, QoS::AtLeastOnce, false, payload).await;
            sent.map_err(std::io::Error::other)?;
            loop {
                if let Packet::PubAck(acknowledgement) = connection.next().await? {
                    self.connection = Some((connection, Instant::now()));
                    return Ok(acknowledgement.reason);
                }
            }
        };
        let reason =
            match runtime.block_on(async { timeout_at(deadline.into(), publish).await }).map_err(too_slow)? {
                Ok(reason) => reason,
                Err(ConnectionError::MqttState(why @ StateError::OutgoingPacketTooLarge { .. })) => {
                    return refused(format!("MQTT: {why}"));
                }
                Err(why) => return Err(failed(&why)),
            };
        match reason {
            PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Ok(vec![WriteOutcome::Written]),
            PubAckReason::TopicNameInvalid | PubAckReason::PayloadFormatInvalid => {
                refused(format!("MQTT: {reason:?}"))
            }
            _ => Err(failed(&format!("the broker answered {reason:?}"))),
        }
    }
}
