//! A real log on a temporary folder, which shows the tests what the gateway writes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use swale_events::topics;
use swale_log::disk::{DiskLog, Retention, Store};
use swale_log::{Follower, Log, LogError, Progress, Record};
use tempfile::TempDir;

pub(crate) struct WatchedLog {
    disk: DiskLog,
    /// The readings and reports that the test has not taken yet.
    untaken: Mutex<Vec<Record>>,
    /// With so many bytes of those, it refuses more as a full log does.
    room: usize,
    _folder: TempDir,
}

impl WatchedLog {
    pub(crate) fn new(room: usize) -> Arc<Self> {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let retention = Retention { keep: Some(Duration::from_secs(3_600)), bytes: 64 << 20 };
        let mut store = Store::open(folder.path()).unwrap();
        store.load().unwrap();
        let disk = DiskLog::start(store, retention).unwrap();
        Arc::new(Self { disk, untaken: Mutex::default(), room, _folder: folder })
    }

    pub(crate) fn take(&self) -> Vec<Record> {
        std::mem::take(&mut self.untaken.lock())
    }
}

impl Drop for WatchedLog {
    fn drop(&mut self) {
        let _ = self.disk.close();
    }
}

impl Log for WatchedLog {
    fn publish(&self, records: Vec<Record>) -> BoxFuture<'_, Result<(), LogError>> {
        let is_watched = |record: &&Record| [topics::TELEMETRY, topics::REPORTS].contains(&&*record.topic);
        let watched = Vec::from_iter(records.iter().filter(is_watched).cloned());
        let mut untaken = self.untaken.lock();
        let bytes: usize = untaken.iter().map(|record| record.payload.len()).sum();
        if !watched.is_empty() && bytes >= self.room {
            return Box::pin(async { Err(LogError::Full) });
        }
        untaken.extend(watched);
        self.disk.publish(records)
    }

    fn prefix(&self) -> &str {
        Log::prefix(&self.disk)
    }

    fn find_topic(&self, topic: &str) -> Result<(), LogError> {
        self.disk.find_topic(topic)
    }

    fn fatal_error(&self) -> Option<LogError> {
        self.disk.fatal_error()
    }

    fn follower(&self) -> Result<Box<dyn Follower>, LogError> {
        self.disk.follower()
    }

    fn progress(&self, group: &str, inputs: &[String]) -> Result<Progress, LogError> {
        self.disk.progress(group, inputs)
    }
}
