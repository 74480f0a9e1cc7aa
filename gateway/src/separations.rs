//! Which keys tell a node's sensors apart. They are saved on [`topics::GATEWAY_STATE`], and every gateway follows that
//! topic, so a sensor's node is the same after a restart and on each replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use backon::Retryable;
use parking_lot::Mutex;
use swale_events::{Telemetry, topics};
use swale_formats::{Sensors, Separation};
use swale_log::{FollowEvent, Log, LogError};
use tokio::sync::Notify;
use tokio::sync::mpsc::Receiver;

use crate::retry::UNTIL_THE_LOG_IS_BACK;
use crate::saved_state;

/// How a separation's key starts on the topic.
const KEY_PREFIX: &str = "separation/";

pub(crate) struct Separations {
    sensors: Mutex<Sensors>,
    /// How many this gateway has found.
    found: AtomicUsize,
    unsaved: Mutex<Vec<Separation>>,
    has_unsaved: Notify,
}

impl Default for Separations {
    fn default() -> Self {
        Self {
            sensors: Mutex::new(Sensors::live()),
            found: AtomicUsize::new(0),
            unsaved: Mutex::default(),
            has_unsaved: Notify::new(),
        }
    }
}

impl Separations {
    pub(crate) fn separate(&self, event: &mut Telemetry) -> Option<Telemetry> {
        self.sensors.lock().separate(event)
    }

    /// Changes whenever a node is separated.
    pub(crate) fn found(&self) -> usize {
        self.found.load(Ordering::Relaxed)
    }

    /// Call it after each message that had an event to separate.
    pub(crate) fn conclude(&self) {
        let mut sensors = self.sensors.lock();
        let conclusion = sensors.conclude();
        let doubtful = conclusion.doubtful.into_iter().map(|(separation, _)| separation);
        // There is nobody to ask, and a node too many does less harm than two sensors in one.
        for separation in conclusion.plain.into_iter().chain(doubtful.filter(|one| sensors.add(one.clone())))
        {
            let Separation { group, node, key, reading, kept } = &separation;
            tracing::info!(%group, %node, %key, ?reading, ?kept, "the node has several sensors, which are now kept apart");
            self.found.fetch_add(1, Ordering::Relaxed);
            self.unsaved.lock().push(separation);
            self.has_unsaved.notify_one();
        }
    }

    /// Takes up the saved ones. Returns when it has all that the topic held at the start, and is then called again.
    pub(crate) async fn restore(&self, saved: &mut Receiver<FollowEvent>) {
        while let Some(FollowEvent::Record(json)) = saved.recv().await {
            if let Some(separation) = saved_state::read_any(&json, KEY_PREFIX) {
                self.sensors.lock().add(separation);
            }
        }
    }

    /// Saves new ones, and takes up those of other replicas. Never returns.
    pub(crate) async fn keep(&self, log: Arc<dyn Log>, mut saved: Receiver<FollowEvent>) {
        let follow = async {
            while !saved.is_closed() {
                self.restore(&mut saved).await;
            }
        };
        tokio::join!(follow, self.save(&*log));
    }

    async fn save(&self, log: &dyn Log) {
        let mut has_warned = false;
        loop {
            self.has_unsaved.notified().await;
            let unsaved = std::mem::take(&mut *self.unsaved.lock());
            for batch in unsaved.chunks(1_000) {
                let records = || Vec::from_iter(batch.iter().map(|one| saved_state::record(&key(one), one)));
                let warn = |error: &LogError, _| {
                    if !std::mem::replace(&mut has_warned, true) {
                        let topic = [log.prefix(), topics::GATEWAY_STATE].concat();
                        tracing::warn!(%error, topic, "the gateway can't save how it tells sensors apart; trying again");
                    }
                };
                let publish = || log.publish(records());
                let _ = publish.retry(UNTIL_THE_LOG_IS_BACK).sleep(tokio::time::sleep).notify(warn).await;
            }
        }
    }
}

fn key(Separation { group, node, key, reading, kept }: &Separation) -> String {
    format!("{KEY_PREFIX}{}", serde_json::json!([group, node, key, reading, kept]))
}

#[test]
fn a_separation_of_format_1_is_read() {
    let lines = include_str!("../tests/fixtures/state-v1.jsonl").lines();
    let read = Vec::from_iter(
        lines.filter_map(|line| saved_state::read_any::<Separation>(line.as_bytes(), KEY_PREFIX)),
    );
    let one = |key: &str, reading: Option<&str>, kept| Separation {
        group: "default".into(),
        node: "pi".into(),
        key: key.into(),
        reading: reading.map(Into::into),
        kept,
    };
    assert_eq!(
        read,
        [one("room", None, vec!["loft".into()]), one("_measurement", Some("used_percent"), Vec::new())]
    );
}
