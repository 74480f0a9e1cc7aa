//! Keeps a lone broker within its volume, by one limit on the size of every partition of events.
//!
//! The limit is the broker's default, so it also holds for topics that no resource uses any more. It follows what the
//! partitions hold: a fixed share for each would waste most of the room, since a few topics hold nearly everything.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::TIMEOUT;
use crate::kafka::markers::exchange;

const MIB: u64 = 1 << 20;
/// Kafka allows no smaller segment.
const MIN_SEGMENT: u64 = MIB;
const MAX_SEGMENT: u64 = 64 * MIB;
/// The first that tells how much of the disk is free.
const VERSION: i16 = 4;

/// What a broker holds, in bytes.
#[derive(Debug, Default)]
pub(super) struct Usage {
    /// Of each partition of events.
    events: Vec<u64>,
    /// Of all the compacted topics, which no limit shrinks.
    compacted: u64,
    /// What is free on its disk, which other programs may share.
    free: u64,
}

/// The broker's `log.retention.bytes` and `log.segment.bytes`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Limits {
    pub(super) partition: u64,
    pub(super) segment: u64,
}

impl Usage {
    /// librdkafka can't ask this, so the broker must be one without TLS or SASL.
    pub(super) fn of(broker: (&str, u16), is_compacted: impl Fn(&str) -> bool) -> io::Result<Self> {
        let address = broker.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let request = DescribeLogDirsRequest::default().with_topics(None);
        let answer: DescribeLogDirsResponse =
            exchange(&stream, (ApiKey::DescribeLogDirs, VERSION), &request)?;
        let mut codes = answer.results.iter().map(|folder| folder.error_code).chain([answer.error_code]);
        if let Some(error) = codes.find_map(ResponseError::try_from_code) {
            return Err(io::Error::other(error));
        }
        let folder = answer.results.first().ok_or(io::ErrorKind::NotFound)?;
        let mut usage = Self { free: folder.usable_bytes.try_into().unwrap_or(u64::MAX), ..Self::default() };
        for topic in &folder.topics {
            let sizes = topic.partitions.iter().map(|partition| partition.partition_size.unsigned_abs());
            if is_compacted(&topic.name) {
                usage.compacted += sizes.sum::<u64>();
            } else {
                usage.events.extend(sizes);
            }
        }
        Ok(usage)
    }

    pub(super) fn limits(&self, volume: u64) -> Limits {
        let size = self.largest_partition(volume).max(2 * MIN_SEGMENT);
        // Only the first five bits count, so that the settings seldom change.
        let step = 1 << (size.ilog2() - 4);
        let size = size / step * step;
        // Kafka deletes whole segments, so a partition may be one segment over its limit.
        let segment = (size / 16).clamp(MIN_SEGMENT, MAX_SEGMENT);
        Limits { partition: size - segment, segment }
    }

    /// The size to which a partition may grow.
    fn largest_partition(&self, volume: u64) -> u64 {
        let used: u64 = self.events.iter().sum();
        let volume = volume.min(self.free.saturating_add(used + self.compacted));
        // A quarter is left for indexes, for compaction, and for what comes between two of Kafka's checks.
        let mut room = (volume / 4 * 3).saturating_sub(self.compacted);
        let mut sizes = self.events.clone();
        sizes.sort_unstable();
        let largest = sizes.last().copied().unwrap_or(0);
        if used <= room {
            // If all grow as they have, the room is full when the largest has this size.
            let when_full = (largest as f64 * room as f64 / used.max(1) as f64) as u64;
            return when_full.max(largest + (room - used) / 16);
        }
        // The largest are cut to one size, so the small topics of alerts and results stay whole.
        for (index, size) in sizes.iter().enumerate() {
            let share = room / (sizes.len() - index) as u64;
            if *size > share {
                return share;
            }
            room -= size;
        }
        largest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VOLUME: u64 = 8 << 30;

    /// Has partitions grow by these many bytes between two checks, until they have been written ten volumes. Gives the
    /// most that the broker held, and what it holds at the end.
    fn fill(rates: &[u64], compacted: u64, disk: u64) -> (u64, Usage) {
        let mut usage = Usage { events: vec![0; rates.len()], compacted, free: disk - compacted };
        let mut most = 0;
        for _ in 0..10 * VOLUME / rates.iter().sum::<u64>() {
            let Limits { partition, segment } = usage.limits(VOLUME);
            usage.events.iter_mut().zip(rates).for_each(|(size, rate)| *size += rate);
            most = most.max(compacted + usage.events.iter().sum::<u64>());
            for size in &mut usage.events {
                *size -= size.saturating_sub(partition) / segment * segment;
            }
            usage.free = disk - compacted - usage.events.iter().sum::<u64>();
        }
        (most, usage)
    }

    #[test]
    fn however_many_topics_there_are_they_use_most_of_the_volume_and_never_all() {
        let one_group = [vec![40 * MIB, 90 * MIB, 30 * MIB], vec![0; 9], vec![1_000; 200]].concat();
        for rates in [one_group, vec![MIB; 160], vec![MIB / 8; 2_000]] {
            let (most, usage) = fill(&rates, 500 * MIB, 100 * VOLUME);
            assert!(most < VOLUME / 5 * 4, "{} partitions took {most} bytes", rates.len());
            assert!(usage.events.iter().sum::<u64>() > VOLUME / 2, "{} partitions", rates.len());
        }
    }

    #[test]
    fn a_small_topic_loses_nothing_to_the_readings() {
        let (_, usage) = fill(&[64 * MIB, 63 * MIB, MIB], 0, VOLUME);
        assert_eq!(usage.events[2], 640 * MIB);
    }

    #[test]
    fn a_disk_with_less_room_than_the_volume_is_not_filled_either() {
        let (most, _) = fill(&[20 * MIB; 3], 0, VOLUME / 4);
        assert!(most < VOLUME / 5, "{most}");
    }

    #[test]
    fn nothing_goes_from_a_broker_that_has_room() {
        let usage = Usage { events: vec![3 << 30, 1 << 30, MIB], compacted: 100 * MIB, free: 3 << 30 };
        assert!(usage.limits(VOLUME).partition > 3 << 30);
        assert!(Usage { free: VOLUME, ..Usage::default() }.limits(VOLUME).partition > 300 * MIB);
    }
}
