//! Tells a record from another that has taken its offset.
//!
//! A broker that loses power may lose the tail of a partition, and then gives the same offsets to new records. Kafka's
//! own way to notice that is the leader epoch, which the client library doesn't expose.

use rdkafka::Message;
use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

/// So many of a partition's last records each have a fingerprint.
pub(crate) const RECENT: usize = 4;
/// So many more are kept, [`OLDER_SPACING`] apart, so that one is older than what Linux leaves unwritten (35 s).
const OLDER: usize = 2;
const OLDER_SPACING: u64 = 120_000;

/// A record's offset, its timestamp, and the CRC-32 of its value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(i64, Timestamp, u32);

impl Fingerprint {
    pub(crate) fn new(offset: i64, timestamp: Timestamp, value: &[u8]) -> Self {
        Self(offset, timestamp, crc32fast::hash(value))
    }

    pub(crate) fn of(record: &impl Message) -> Self {
        let timestamp = Timestamp(record.timestamp().to_millis().unwrap_or_default());
        Self::new(record.offset(), timestamp, record.payload().unwrap_or_default())
    }

    pub(crate) fn offset(self) -> i64 {
        self.0
    }

    pub(crate) fn timestamp(self) -> Timestamp {
        self.1
    }

    /// Whether the two records differ in their offsets at most.
    pub(crate) fn has_content_of(self, other: Self) -> bool {
        (self.1, self.2) == (other.1, other.2)
    }
}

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
    use super::*;

    #[test]
    fn a_history_keeps_the_last_records_and_one_from_minutes_before() {
        let mut history = ReadHistory::default();
        (0..=1_000).for_each(|second| history.push(Fingerprint(second, Timestamp(second * 1_000), 0)));
        let offsets: Vec<_> = history.fingerprints().iter().map(|kept| kept.offset()).collect();
        assert_eq!(offsets, [840, 960, 997, 998, 999, 1_000]);
        assert!(!history.is_adjacent_to_next(1) && history.is_adjacent_to_next(2));
    }
}
