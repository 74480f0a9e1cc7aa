//! Listing and deleting topics and groups.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};

use super::config::Kafka;
use super::reports::Reports;

const TIMEOUT: Duration = Duration::from_secs(15);

/// Names on a Kafka cluster.
#[derive(Debug)]
pub struct Inventory {
    pub topics: BTreeSet<String>,
    /// The consumer groups that have no member.
    pub idle_groups: BTreeSet<String>,
}

impl Inventory {
    /// Everything that the cluster has. Blocks.
    pub fn of(kafka: &Kafka) -> KafkaResult<Self> {
        let admin = admin(kafka)?;
        let (metadata, groups) =
            (admin.inner().fetch_metadata(None, TIMEOUT)?, admin.inner().fetch_group_list(None, TIMEOUT)?);
        let idle = groups.groups().iter().filter(|group| group.state() == "Empty");
        Ok(Self {
            topics: metadata.topics().iter().map(|topic| topic.name().into()).collect(),
            idle_groups: idle.map(|group| group.name().into()).collect(),
        })
    }

    /// Deletes all of it, and gives the names that Kafka refused, with its reasons.
    pub async fn delete(&self, kafka: &Kafka) -> KafkaResult<Vec<(String, RDKafkaErrorCode)>> {
        let (admin, options) = (admin(kafka)?, AdminOptions::new().operation_timeout(Some(TIMEOUT)));
        let mut results = Vec::new();
        for group in &self.idle_groups {
            results.extend(admin.delete_groups(&[group], &options).await?);
        }
        for topic in &self.topics {
            results.extend(admin.delete_topics(&[topic], &options).await?);
        }
        Ok(results.into_iter().filter_map(Result::err).collect())
    }
}

fn admin(kafka: &Kafka) -> KafkaResult<AdminClient<Reports>> {
    kafka.client(&[], &[]).create_with_context(Reports(()))
}
