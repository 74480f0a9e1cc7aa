//! How a resource is doing in the process that runs it.

use serde::{Deserialize, Serialize};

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
