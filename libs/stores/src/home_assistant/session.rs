//! One connection to the broker, and the entities that the broker retains.

use std::collections::HashMap;

use serde_json::Value;
use swale_events::Timestamp;
use swale_mqtt::QoS;
use swale_mqtt::client::AsyncClient;
use swale_mqtt::packets::{Packet, PubAckReason};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::Settings;
use super::entity::{Entity, Sort};
use crate::{Outage, TIMEOUT, WriteOutcome};

const MAX_ENTITIES: usize = 10_000;
/// An entity that has been unavailable for this long is withdrawn.
const FORGET_AFTER_MILLIS: i64 = 7 * 86_400_000;

pub(super) struct Session<'a> {
    settings: &'a Settings,
    client: AsyncClient,
    packets: UnboundedReceiver<Packet>,
    /// By ID, each with the discovery message that this connection has sent for it, if any.
    entities: HashMap<String, (Entity, Option<u64>)>,
}

impl<'a> Session<'a> {
    /// Takes up what the broker retains, withdraws what the Sink no longer writes, and goes online.
    pub(super) async fn begin(
        settings: &'a Settings,
        client: AsyncClient,
        packets: UnboundedReceiver<Packet>,
    ) -> Result<Self, Outage> {
        let mut session = Self { settings, client, packets, entities: HashMap::new() };
        let (all, marker) = (settings.topic("+"), settings.topic("marker"));
        session.client.subscribe(&all, QoS::AtMostOnce).await.map_err(Outage::new)?;
        // A broker sends what it retains before what is published later.
        session.client.publish(&marker, QoS::AtMostOnce, false, "").await.map_err(Outage::new)?;
        loop {
            match session.next().await? {
                Packet::Publish(message) if message.topic == marker => break,
                Packet::Publish(message) => session
                    .entities
                    .extend(Entity::read(&message.payload).map(|one| (one.key.id(), (one, None)))),
                _ => {}
            }
        }
        session.client.unsubscribe(all).await.map_err(Outage::new)?;
        session.sweep().await?;
        session.publish(settings.topic("status"), "online".into()).await?;
        Ok(session)
    }

    pub(super) async fn write(&mut self, entities: Vec<Option<Entity>>) -> Result<Vec<WriteOutcome>, Outage> {
        let (mut outcomes, mut newest) = (Vec::new(), HashMap::<_, Entity>::new());
        for entity in entities {
            outcomes.push(WriteOutcome::Written);
            let Some(entity) = entity else { continue };
            let id = entity.key.id();
            match newest.get(&id).or(self.entities.get(&id).map(|(known, _)| known)) {
                // A correction of an earlier window is not the present state.
                Some(known) if known.time > entity.time && !known.time.is_far_ahead_of(Timestamp::now()) => {}
                None if entity.is_correction => {}
                None if self.entities.len() + newest.len() >= MAX_ENTITIES => {
                    outcomes.pop();
                    outcomes.push(WriteOutcome::Refused(format!(
                        "the Sink has {MAX_ENTITIES} entities; narrow it by `where`"
                    )));
                }
                _ => _ = newest.insert(id, entity),
            }
        }
        for entity in newest.into_values() {
            self.show(entity.lapsed(Timestamp::now()).unwrap_or(entity)).await?;
        }
        self.show_rules().await.map(|()| outcomes)
    }

    /// Does what the passing of time asks for.
    pub(super) async fn sweep(&mut self) -> Result<(), Outage> {
        let (now, mut gone, mut lapsed) = (Timestamp::now(), Vec::new(), Vec::new());
        for (id, (entity, _)) in &self.entities {
            let is_forgotten = entity.key.sort != Sort::Alert
                && entity.until.is_some_and(|until| now - until > FORGET_AFTER_MILLIS);
            if is_forgotten || !self.settings.writes(&entity.key) {
                gone.push((id.clone(), self.settings.config_topic(&entity.key)));
            } else {
                lapsed.extend(entity.lapsed(now));
            }
        }
        for (id, config_topic) in gone {
            // The state goes last, as it is what reminds a later connection to finish this.
            self.publish(config_topic, String::new()).await?;
            self.publish(self.settings.topic(&id), String::new()).await?;
            self.entities.remove(&id);
        }
        for entity in lapsed {
            self.show(entity).await?;
        }
        self.show_rules().await
    }

    async fn show_rules(&mut self) -> Result<(), Outage> {
        let firing = self.entities.values().map(|(entity, _)| entity).filter(|entity| entity.is_firing());
        let firing = Vec::from_iter(firing.map(|entity| entity.key.subject.clone()));
        for rule in &self.settings.rules {
            self.show(Entity::of_rule(rule, firing.iter().filter(|subject| *subject == rule).count()))
                .await?;
        }
        Ok(())
    }

    /// The state goes first, so that no entity is announced of which a later connection would know nothing.
    async fn show(&mut self, entity: Entity) -> Result<(), Outage> {
        let label = (self.settings.label_of)(entity.key.group.as_deref(), entity.key.node.as_deref());
        let (id, config) =
            (entity.key.id(), entity.config(&self.settings.base(), &self.settings.sink, label.as_deref()));
        let (known, announced) =
            self.entities.get(&id).map_or((None, None), |(known, announced)| (Some(known), *announced));
        if known != Some(&entity) {
            self.publish(self.settings.topic(&id), serde_json::to_string(&entity).unwrap_or_default())
                .await?;
        }
        if announced != Some(fingerprint(&config)) {
            self.publish(self.settings.config_topic(&entity.key), config.to_string()).await?;
        }
        self.entities.insert(id, (entity, Some(fingerprint(&config))));
        Ok(())
    }

    async fn publish(&mut self, topic: String, payload: String) -> Result<(), Outage> {
        self.client.publish(topic, QoS::AtLeastOnce, true, payload).await.map_err(Outage::new)?;
        loop {
            if let Packet::PubAck(answer) = self.next().await? {
                return match answer.reason {
                    PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Ok(()),
                    reason => Err(Outage::new(format!("the broker answered {reason:?}"))),
                };
            }
        }
    }

    async fn next(&mut self) -> Result<Packet, Outage> {
        let packet = timeout(TIMEOUT, self.packets.recv()).await.ok().flatten();
        packet.ok_or_else(|| {
            Outage::new(format!("the broker doesn't answer, or forbids {}", self.settings.topic("#")))
        })
    }
}

fn fingerprint(config: &Value) -> u64 {
    std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(),
        config,
    )
}
