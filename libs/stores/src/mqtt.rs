use std::time::{Duration, Instant};

use swale_mqtt::client::{ConnectionError, StateError};
use swale_mqtt::packets::{Packet, PubAckReason};
use swale_mqtt::{Broker, Connection, QoS};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout_at;

use crate::template::Template;
use crate::{Document, Outage, Store, TIMEOUT, WriteOutcome};

/// Nothing keeps a connection alive between writes, so one that has rested longer is replaced.
const MAX_REST: Duration = Duration::from_secs(10);

/// A topic of an MQTT broker, written at QoS 1.
pub struct Mqtt {
    broker: Broker,
    client_id: String,
    topic: Template,
    /// With the time of its last use.
    connection: Option<(Connection, Instant)>,
    /// Made at the first write, on the thread that writes.
    runtime: Option<Runtime>,
}

impl Mqtt {
    pub fn open(broker: Broker, client_id: String, topic: &str) -> Result<Self, Outage> {
        let one_level = |text: &str| text.replace(|one: char| "/+#$".contains(one) || is_forbidden(one), "_");
        Ok(Self {
            broker,
            client_id,
            topic: Template::new(topic, one_level)?,
            connection: None,
            runtime: None,
        })
    }
}

/// A broker may close the connection over these.
fn is_forbidden(one: char) -> bool {
    one.is_control() || ('\u{fdd0}'..='\u{fdef}').contains(&one) || u32::from(one) & 0xfffe == 0xfffe
}

impl Store for Mqtt {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let refused = |why: String| Ok(vec![WriteOutcome::Refused(why)]);
        let failed = |why: &dyn std::fmt::Display| Outage::new(format!("MQTT: {why}"));
        let topic = match self.topic.render(&documents[0]) {
            Ok(topic)
                if (1..=usize::from(u16::MAX)).contains(&topic.len()) && !topic.contains(['+', '#']) =>
            {
                topic
            }
            Ok(_) => return refused("the template gives no topic that can be published to".into()),
            Err(why) => return refused(why),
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
            let sent =
                connection.client.publish(topic, QoS::AtLeastOnce, false, documents[0].json.clone()).await;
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
