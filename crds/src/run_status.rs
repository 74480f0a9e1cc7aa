//! How a resource is doing in the process that runs it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swale_events::Reach;

use crate::Topic;

/// The worst comes first. The names are the reasons of a resource's condition `Ready`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
pub enum RunState {
    /// A data folder can store nothing.
    DiskUnavailable,
    /// It needs someone to act.
    EngineFailed,
    /// A Sink can't deliver.
    StoreUnavailable,
    /// It needs only time.
    RollingOut,
    #[default]
    Running,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunStatus {
    pub reason: RunState,
    pub message: String,
}

/// What an embedded site, or a pool's pod, tells the operator of one resource that it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteStatus {
    /// That of the [`Stage`](crate::Stage) that it has.
    pub revision: String,
    #[serde(flatten)]
    pub condition: RunStatus,
    /// From an embedded site with a running total: how far back its topics go. One resource's status has them all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reaches: BTreeMap<Topic, Reach>,
}

impl RunState {
    pub fn because(self, cause: impl ToString) -> RunStatus {
        RunStatus { reason: self, message: cause.to_string() }
    }
}

impl RunStatus {
    pub fn is_running(&self) -> bool {
        self.reason == RunState::Running
    }
}
