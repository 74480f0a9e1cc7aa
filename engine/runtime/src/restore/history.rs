//! What a task remembers of the records that it has read, in order to notice that the log has lost some.

use serde::{Deserialize, Serialize};
use swale_log::Fingerprint;

/// So many of a partition's last records each have a fingerprint.
pub(crate) const RECENT: usize = 4;
/// So many more are kept, [`OLDER_SPACING`] apart, so that one is older than what Linux leaves unwritten (35 s).
const OLDER: usize = 2;
const OLDER_SPACING: u64 = 120_000;

/// The fingerprints of some of the records that a task has read from one partition, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ReadHistory(Vec<Fingerprint>);

impl ReadHistory {
    pub(crate) fn fingerprints(&self) -> &[Fingerprint] {
        &self.0
    }

    /// Whether the task read nothing between the `index`th fingerprint's record and the next one's.
    pub(crate) fn is_adjacent_to_next(&self, index: usize) -> bool {
        index + RECENT >= self.0.len()
    }

    /// Drops the fingerprints of records that are lost.
    pub(crate) fn truncate(&mut self, surviving: usize) {
        self.0.truncate(surviving);
    }

    pub(crate) fn push(&mut self, fingerprint: Fingerprint) {
        self.0.push(fingerprint);
        let Some(leaving @ 1..) = self.0.len().checked_sub(RECENT + 1) else { return };
        if (self.0[leaving].timestamp() - self.0[leaving - 1].timestamp()).unsigned_abs() < OLDER_SPACING {
            self.0.remove(leaving);
        } else if leaving == OLDER {
            self.0.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use swale_events::Timestamp;
    use swale_log::Message;

    use super::*;

    #[test]
    fn a_history_keeps_the_last_records_and_one_from_minutes_before() {
        let mut history = ReadHistory::default();
        for offset in 0..=1_000 {
            history.push(Fingerprint::of(Message {
                offset,
                timestamp: Timestamp(offset * 1_000),
                payload: b"",
            }));
        }
        let offsets: Vec<_> = history.fingerprints().iter().map(|kept| kept.offset()).collect();
        assert_eq!(offsets, [840, 960, 997, 998, 999, 1_000]);
        assert!(!history.is_adjacent_to_next(1) && history.is_adjacent_to_next(2));
    }
}
