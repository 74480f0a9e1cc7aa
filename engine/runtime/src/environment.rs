use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swale_events::Timestamp;
use swale_log::{Clock, TransactionalLog};
use swale_service::Service;

use crate::sink_writer::OpenStore;

/// All that the runtime takes from the world.
#[derive(Clone)]
pub struct Environment {
    pub log: Arc<dyn TransactionalLog>,
    pub clock: Arc<dyn Clock>,
    pub stores: Arc<OpenStore>,
    pub service: Service,
    pub downtime: Downtime,
}

/// What has befallen a whole site, its gateway included. Only a site on one machine knows that.
#[derive(Clone, Default)]
pub struct Downtime {
    /// From the last record before this process started, until it did. Silence in that time is not the sensors' fault.
    pub stop: Option<Range<Timestamp>>,
    /// The last time that the site started on a backup.
    pub backup: Option<Backup>,
}

/// What a backup says of devices is out of date, however young it is, so none may follow it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub restored_at: Timestamp,
    /// The commands and overrides before this offset came with the backup.
    pub first_valid_command: i64,
}
