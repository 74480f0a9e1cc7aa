//! Slows a sender of large batches down to the site's pace, so that a live reading never queues behind an import.

use std::time::{Duration, Instant};

use swale_events::topics;

use super::DiskLog;
use super::log::{MAX_TAIL_BYTES, Shared};

/// A batch of fewer events is never held.
pub(super) const LARGE_BATCH: usize = 256;
/// So many events take a Pi a fraction of a second.
const MAX_LAG: i64 = 4_096;
/// Well within the time for which a sender waits for its answer.
const MAX_HOLD: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(5);

impl Shared {
    /// How far the foremost Ingestion has read the telemetry. Another may be suspended.
    fn ingested(&self) -> Option<i64> {
        self.contents
            .catalogue
            .offsets
            .values()
            .filter_map(|topics| topics.get(topics::TELEMETRY))
            .max()
            .copied()
    }

    fn is_behind(&self) -> bool {
        let lags = |offset| self.end(topics::TELEMETRY) - offset > MAX_LAG && self.stopped_at != Some(offset);
        self.ingested().is_some_and(lags) || self.contents.tail_bytes() > MAX_TAIL_BYTES / 4 * 3
    }
}

impl DiskLog {
    /// Holds the answer to a batch that is already stored.
    pub(super) async fn wait_until_caught_up(&self) {
        let (began, ingested) = (Instant::now(), self.lock().ingested());
        while self.lock().is_behind() {
            if began.elapsed() >= MAX_HOLD {
                let mut shared = self.lock();
                shared.stopped_at = ingested.filter(|_| shared.ingested() == ingested);
                return;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use swale_events::Timestamp;

    use super::*;
    use crate::disk::{Retention, Store};
    use crate::{Log, Record};

    #[tokio::test]
    async fn a_large_batch_is_answered_once_the_ingestion_has_caught_up_or_has_proved_to_stand_still() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(folder.path()).unwrap();
        store.load().unwrap();
        let log = DiskLog::start(store, Retention { keep: None, bytes: 64 << 20 }).unwrap();
        let publish = |count| {
            let record = || Record::of(topics::TELEMETRY, "", Timestamp::now(), &0);
            log.publish(std::iter::repeat_with(record).take(count).collect())
        };
        let read_to = |offset| log.lock().contents.set_offset("ingestion", topics::TELEMETRY, offset);
        read_to(0);

        let mut large = publish(5_000);
        // The small one is stored after the large one, and isn't held.
        publish(1).await.unwrap();
        assert!((&mut large).now_or_never().is_none());
        read_to(1_000);
        large.await.unwrap();
        assert_eq!(log.lock().stopped_at, None);

        publish(5_000).await.unwrap();
        assert_eq!(log.lock().stopped_at, Some(1_000));
        assert!(log.wait_until_caught_up().now_or_never().is_some());
    }
}
