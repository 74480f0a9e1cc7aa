//! Tells the readings of an old file, which say nothing of their node, from those of a live node whose clock is far behind.

use serde::{Deserialize, Serialize};
use swale_events::{Pace, Timestamp};

use crate::key::Key;
use crate::state::{HashTable, Stored, Tag, idlest};

const DAY: i64 = 86_400_000;

/// By node, its last upload of old readings.
pub(super) struct OldReadings(HashTable<Key, Upload>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Upload {
    received_at: Timestamp,
    /// Of its first reading.
    timestamp: Timestamp,
    /// Whether that is as far behind as the first of the upload before.
    is_in_step: bool,
}

impl OldReadings {
    pub(super) fn new() -> Self {
        Self(HashTable::new(Tag::OldReadings))
    }

    /// Notes a reading, and says whether to pass over it. `last` gives the timestamp of the last that counted.
    pub(super) fn is_history(
        &mut self,
        key: &Key,
        (timestamp, now): (Timestamp, Timestamp),
        last: impl FnOnce() -> Option<Timestamp>,
    ) -> bool {
        let lag = now - timestamp;
        // The backlog of a node that is back goes on from its last reading.
        if lag <= DAY || lag <= 7 * DAY && last().is_none_or(|last| last <= timestamp) {
            return false;
        }
        let mut upload = Upload { received_at: now, timestamp, is_in_step: false };
        if let Some(before) = self.0.get(key) {
            let (wait, spacing) = (now - before.received_at, timestamp - before.timestamp);
            if wait == 0 || spacing == 0 || Pace::is_same_upload(wait, spacing) {
                return !before.is_in_step;
            }
            upload.is_in_step = spacing.saturating_sub(wait).saturating_abs() <= wait / 4;
        }
        self.0.insert(key, upload);
        for idle in idlest(self.0.iter().map(|(key, upload)| (upload.received_at, key))) {
            self.0.remove(&idle);
        }
        !upload.is_in_step
    }

    pub(super) fn rewind(&mut self, now: Timestamp) {
        self.0.edit_all(|upload| upload.received_at = upload.received_at.min(now));
    }

    pub(super) fn state(&mut self) -> &mut dyn Stored {
        &mut self.0
    }
}
