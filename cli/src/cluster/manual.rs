use swale_crds::{Duration, PlanSummary, ResourceSummary};
use swale_events::{Command, Timestamp, topics};
use swale_log::kafka::{Kafka, KafkaLog, KafkaOptions};
use swale_log::{FollowEvent, Log, LogError, Record};
use tokio::time::timeout;

use crate::Misuse;
use crate::print::remark;
use crate::runtime::block_on;

/// Without the plan, an override reaches the device all the same, and only misses its Actuator's `copyTo`.
const PLAN_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    group: String,
    device: String,
    /// What it should do, such as open
    command: String,
    /// Until automation resumes: up to 24h. 0s ends an override
    #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
    length: Duration,
    /// The release's topicPrefix
    #[arg(long, env = "SWALE_TOPIC_PREFIX", value_name = "PREFIX", default_value = "")]
    topic_prefix: String,
    #[command(flatten)]
    kafka: KafkaOptions,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let command =
            Command::manual(&self.group, &self.device, &self.command, self.length.millis(), "swale override")
                .map_err(Misuse)?;
        let kafka = Kafka::new(&self.kafka).map_err(|error| Misuse(error.to_string()))?;
        block_on(async {
            let log = KafkaLog::new(&kafka, &self.topic_prefix)?;
            let parts = timeout(PLAN_TIMEOUT, read_plan(&log)).await.ok().transpose()?.unwrap_or_default();
            let topics =
                ResourceSummary::override_topics(&parts, &self.topic_prefix, &self.group, &self.device);
            let record = |topic| Record::of(topic, &command.node_group_id, command.received_at, &command);
            Ok(log.publish(topics.into_iter().map(record).collect()).await?)
        })?;
        remark(format!("Automation resumes at {}.", command.expires_at));
        Ok(())
    }
}

async fn read_plan(log: &KafkaLog) -> Result<Vec<ResourceSummary>, LogError> {
    let (mut plans, mut parts) = (swale_log::follow(log, topics::PLAN, Timestamp::MIN)?, Vec::new());
    while let Some(FollowEvent::Record(json)) = plans.recv().await {
        parts = serde_json::from_slice::<PlanSummary>(&json).map_or(parts, |plan| plan.parts);
    }
    Ok(parts)
}
