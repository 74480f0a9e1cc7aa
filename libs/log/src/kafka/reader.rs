//! A consumer that is given its partitions or only asks questions, and never joins its group.

use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use swale_events::Timestamp;

use super::{Kafka, Reports, no_client};
use crate::{Caveats, GroupOffset, Isolation, LogError};

/// The longest wait for one answer from Kafka.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Reader = BaseConsumer<Reports>;

impl Kafka {
    /// A reader can ask about the offsets of only its own `group`.
    pub(super) fn reader(
        &self,
        group: &str,
        isolation: Isolation,
        defaults: &[(&str, &str)],
        required: &[(&str, &str)],
    ) -> Result<Reader, LogError> {
        let isolation = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        let shared = [
            ("group.id", group),
            ("group.protocol", "classic"),
            ("isolation.level", isolation),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
        ];
        self.client(defaults, &[&shared, required].concat())
            .create_with_context(Reports(()))
            .map_err(no_client)
    }
}

pub(super) fn count_partitions(
    client: &Client<impl ClientContext>,
    topic: &str,
    timeout: Duration,
) -> Result<i32, LogError> {
    let metadata = client.fetch_metadata(Some(topic), timeout)?;
    let cause = match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
        Some((_, count @ 1..)) => return Ok(count as i32),
        Some((Some(error), _)) => error.into(),
        _ => RDKafkaErrorCode::UnknownTopic,
    };
    Err(LogError::NoTopic { topic: topic.into(), cause: cause.to_string() })
}

pub(super) fn partitions_of<'a>(reader: &Reader, topic: &'a str) -> Result<Vec<(&'a str, i32)>, LogError> {
    let count = count_partitions(reader.client(), topic, REQUEST_TIMEOUT)?;
    Ok((0..count).map(|partition| (topic, partition)).collect())
}

/// Has each of the `partitions` at `offset`. librdkafka gives its answers in the order of such a list.
pub(super) fn list_of(partitions: &[(&str, i32)], offset: Offset) -> Result<TopicPartitionList, LogError> {
    let mut list = TopicPartitionList::new();
    for (topic, partition) in partitions {
        list.add_partition(topic, *partition);
    }
    list.set_all_offsets(offset)?;
    Ok(list)
}

/// For each of the `partitions`, the offset of its first record from `time` on, if it has one. With no time, its end.
pub(super) fn offsets_at(
    reader: &Reader,
    partitions: &[(&str, i32)],
    time: Option<Timestamp>,
) -> Result<Vec<Option<i64>>, LogError> {
    let time = time.map_or(Offset::End, |time| Offset::Offset(time.0.max(0)));
    let answer = reader.offsets_for_times(list_of(partitions, time)?, REQUEST_TIMEOUT)?;
    answer.elements().iter().map(|found| Ok(found.error().map(|()| number_of(found.offset()))?)).collect()
}

/// What the reader's group has committed on each of the `partitions`.
pub(super) fn group_offsets(
    reader: &Reader,
    partitions: &[(&str, i32)],
) -> Result<Vec<GroupOffset>, LogError> {
    Ok(offsets_and_caveats(reader, partitions)?.into_iter().map(|(offset, _)| offset).collect())
}

pub(super) fn offsets_and_caveats(
    reader: &Reader,
    partitions: &[(&str, i32)],
) -> Result<Vec<(GroupOffset, Caveats)>, LogError> {
    let answer = reader.committed_offsets(list_of(partitions, Offset::Invalid)?, REQUEST_TIMEOUT)?;
    let mut offsets = Vec::new();
    for found in answer.elements() {
        found.error()?;
        let published = Watermark::read(found.metadata());
        let (watermark, caveats) = published.map(|read| (read.complete_through, read.caveats)).unzip();
        offsets.push((
            GroupOffset { offset: number_of(found.offset()), watermark },
            caveats.unwrap_or_default(),
        ));
    }
    Ok(offsets)
}

/// None for the marks that stand in for an offset, such as the end.
pub(super) fn number_of(offset: Offset) -> Option<i64> {
    offset.to_raw().filter(|offset| *offset >= 0)
}

/// A stage's watermark, as the metadata of its offsets. A later format keeps `completeThrough`, so that releases can be mixed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Watermark {
    version: u8,
    complete_through: Timestamp,
    #[serde(flatten)]
    caveats: Caveats,
}

impl Watermark {
    pub(super) fn write(complete_through: Timestamp, caveats: Caveats) -> String {
        serde_json::to_string(&Self { version: 1, complete_through, caveats })
            .expect("a watermark is numbers")
    }

    fn read(metadata: &str) -> Option<Self> {
        serde_json::from_str(metadata).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watermark_is_written_in_format_1() {
        assert_eq!(
            Watermark::write(Timestamp(1_780_300_800_000), Caveats::default()),
            r#"{"version":1,"completeThrough":1780300800000}"#
        );
    }
}
