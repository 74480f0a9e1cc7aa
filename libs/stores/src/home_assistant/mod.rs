//! Entities of Home Assistant, announced by MQTT discovery.
//!
//! A thread keeps one connection open, so that the broker's last will says when the Sink is gone. It also marks an entity
//! unavailable once its value is stale: Home Assistant's own `expire_after` would start again from each retained state.

mod entity;
mod session;
mod units;

use std::collections::BTreeSet;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use swale_mqtt::packets::{LastWill, Packet};
use swale_mqtt::{Broker, Connection, QoS};
use tokio::runtime::Builder;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::entity::{Entity, Key, Sort};
use self::session::Session;
use crate::{Document, Outage, Store, TIMEOUT, WriteOutcome};

const SWEEP_EVERY: Duration = Duration::from_secs(2);

type Request = (Vec<Option<Entity>>, oneshot::Sender<Result<Vec<WriteOutcome>, Outage>>);
/// Of a group and a node.
type Selects = dyn Fn(Option<&str>, Option<&str>) -> bool + Send;
type Labels = dyn Fn(Option<&str>, Option<&str>) -> Option<swale_events::Name> + Send;

pub struct Settings {
    pub broker: Broker,
    /// Names the Sink in topics and IDs. It has only letters, digits, `_` and `-`.
    pub sink: String,
    pub discovery_prefix: String,
    /// In milliseconds.
    pub stale_after: i64,
    /// The quantities and resources whose readings, results or commands it writes.
    pub subjects: BTreeSet<String>,
    /// The resources whose alerts it writes.
    pub rules: BTreeSet<String>,
    /// The sources whose health alerts it writes.
    pub health: BTreeSet<String>,
    pub selects: Box<Selects>,
    pub label_of: Box<Labels>,
}

pub struct HomeAssistant {
    stale_after: i64,
    /// Taken when it is dropped.
    worker: Option<(UnboundedSender<Request>, JoinHandle<()>)>,
}

impl Settings {
    fn base(&self) -> String {
        format!("swale/homeassistant/{}", self.sink)
    }

    fn topic(&self, level: &str) -> String {
        format!("{}/{level}", self.base())
    }

    fn config_topic(&self, key: &Key) -> String {
        format!("{}/{}/{}/{}/config", self.discovery_prefix, key.component(), self.sink, key.id())
    }

    fn writes(&self, key: &Key) -> bool {
        let is_selected = || (self.selects)(key.group.as_deref(), key.node.as_deref());
        match key.sort {
            Sort::Rule => self.rules.contains(&key.subject),
            Sort::Alert => {
                (self.rules.contains(&key.subject) || self.health.contains(&key.subject)) && is_selected()
            }
            Sort::Number => self.subjects.contains(&key.subject) && is_selected(),
            Sort::Command => {
                self.subjects.iter().any(|subject| subject.starts_with("Actuator/")) && is_selected()
            }
        }
    }

    /// Returns once nobody will send requests any more. It reconnects by itself, since no event may come for days.
    async fn work(&self, mut requests: UnboundedReceiver<Request>) {
        while let Err(outage) = self.connection(&mut requests).await {
            let outage = Outage::new(format!("MQTT: {outage}"));
            match timeout(SWEEP_EVERY, requests.recv()).await {
                Ok(Some((_, answer))) => _ = answer.send(Err(outage)),
                Ok(None) => return,
                Err(_) => {}
            }
        }
    }

    async fn connection(&self, requests: &mut UnboundedReceiver<Request>) -> Result<(), Outage> {
        let mut options = self.broker.options(&self.sink).map_err(Outage::new)?;
        options.set_last_will(LastWill::new(self.topic("status"), "offline", QoS::AtLeastOnce, true, None));
        let opened = timeout(TIMEOUT, Connection::open(options, 16)).await;
        let mut connection =
            opened.map_err(|_| Outage::new("the broker doesn't answer"))?.map_err(Outage::new)?;
        let (client, (sender, packets)) = (connection.client.clone(), mpsc::unbounded_channel());
        let listen = async {
            loop {
                if let packet @ (Packet::Publish(_) | Packet::PubAck(_)) =
                    connection.next().await.map_err(Outage::new)?
                {
                    let _ = sender.send(packet);
                }
            }
        };
        let serve = async {
            let (mut session, mut sweeps) =
                (Session::begin(self, client, packets).await?, tokio::time::interval(SWEEP_EVERY));
            sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    request = requests.recv() => {
                        let Some((entities, answer)) = request else { return Ok(()) };
                        let outcomes = session.write(entities).await;
                        let failure = outcomes.as_ref().err().cloned();
                        let _ = answer.send(outcomes);
                        failure.map_or(Ok(()), Err)?;
                    }
                    _ = sweeps.tick() => session.sweep().await?,
                }
            }
        };
        // Either way the socket closes with no DISCONNECT, so the broker publishes the will.
        tokio::select! {
            failed = listen => failed,
            ended = serve => ended,
        }
    }
}

impl HomeAssistant {
    pub fn open(settings: Settings) -> Result<Self, Outage> {
        let (stale_after, (sender, requests)) = (settings.stale_after, mpsc::unbounded_channel());
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Outage::new)?;
        let worker = thread::spawn(move || runtime.block_on(settings.work(requests)));
        let mut store = Self { stale_after, worker: Some((sender, worker)) };
        store.write(&[]).map(|_| store)
    }
}

impl Store for HomeAssistant {
    fn write(&mut self, documents: &[Document]) -> Result<Vec<WriteOutcome>, Outage> {
        let entities = documents.iter().map(|document| Entity::of(document, self.stale_after));
        let (request, answer) = oneshot::channel();
        self.worker.as_ref().map(|(requests, _)| requests.send((entities.collect(), request)));
        answer.blocking_recv().unwrap_or_else(|_| Err(Outage::new("MQTT: the connection was lost")))
    }
}

impl Drop for HomeAssistant {
    /// Waits, or this connection's will could follow the next one's `online`.
    fn drop(&mut self) {
        if let Some((requests, worker)) = self.worker.take() {
            drop(requests);
            let _ = worker.join();
        }
    }
}
