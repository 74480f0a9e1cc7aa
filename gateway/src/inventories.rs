//! The site's Inventories, as the latest plan has them. A listed device's readings must go to the partition of its group.

use parking_lot::RwLock;
use serde::Deserialize;
use swale_crds::Inventories;
use swale_log::FollowEvent;
use tokio::sync::Notify;
use tokio::sync::mpsc::{Receiver, Sender};

/// Of the plans that wait, only the last counts.
const PLANS_AT_ONCE: usize = 256;

#[derive(Default)]
pub(crate) struct LatestInventories {
    present: RwLock<Inventories>,
    has_caught_up: Notify,
}

#[derive(Deserialize)]
struct Plan {
    #[serde(default)]
    inventories: Inventories,
}

impl LatestInventories {
    pub(crate) fn get(&self) -> Inventories {
        self.present.read().clone()
    }

    /// Returns once it has the plan that was the latest at the start.
    pub(crate) async fn wait(&self) {
        self.has_caught_up.notified().await;
    }

    /// Reads the `plans` until they end, and hands them on to the `relays`.
    pub(crate) async fn follow(&self, mut plans: Receiver<FollowEvent>, relays: Sender<FollowEvent>) {
        let mut events = Vec::new();
        while plans.recv_many(&mut events, PLANS_AT_ONCE).await > 0 {
            let is_end = events.iter().any(|event| matches!(event, FollowEvent::CaughtUp));
            let last = events.drain(..).rfind(|event| matches!(event, FollowEvent::Record(_)));
            if let Some(FollowEvent::Record(json)) = &last {
                match serde_json::from_slice::<Plan>(json) {
                    Ok(plan) => *self.present.write() = plan.inventories,
                    Err(error) => tracing::warn!(%error, "can't read the plan's Inventories"),
                }
            }
            if is_end {
                self.has_caught_up.notify_one();
            }
            for event in last.into_iter().chain(is_end.then_some(FollowEvent::CaughtUp)) {
                // Only one of several gateways drives the relays.
                let _ = relays.send(event).await;
            }
        }
        self.has_caught_up.notify_one();
    }
}
