//! The topics that the plan needs, and whether Kafka has them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use swale_crds::{Stage, Topic};
use swale_events::topics;
use swale_log::kafka::{TopicContent, TopicProblem, Topics};

use crate::status::{Phase, Readiness};

/// How long Kafka's answer holds, and how long a bad one does. Passes come far more often during a rollout.
const GOOD_FOR: Duration = Duration::from_secs(30);
const BAD_FOR: Duration = Duration::from_secs(3);

pub(crate) struct TopicChecker {
    kafka: Topics,
    standing: Vec<Topic>,
    plan: Topic,
    /// The other compacted topics that belong to no resource.
    compacted: [Topic; 3],
    checked: BTreeMap<String, TopicContent>,
    /// The topics that can't be used, or why Kafka didn't say.
    answer: Result<BTreeMap<String, TopicProblem>, String>,
    expires: Instant,
}

impl TopicChecker {
    pub(crate) fn new(kafka: Topics, topic_prefix: &str) -> Self {
        Self {
            kafka,
            standing: swale_crds::standing_topics(topic_prefix),
            plan: Topic::new(topic_prefix, topics::PLAN),
            compacted: [topics::WATERMARK_REQUESTS, topics::GATEWAY_STATE, topics::IN_FORCE]
                .map(|name| Topic::new(topic_prefix, name)),
            checked: BTreeMap::new(),
            answer: Ok(BTreeMap::new()),
            expires: Instant::now(),
        }
    }

    /// Creates what `stages` lack, unless that was done a moment ago.
    pub(crate) async fn ensure(&mut self, stages: impl Iterator<Item = &Stage>) {
        let mut wanted = BTreeMap::from_iter(
            self.compacted.iter().chain([&self.plan]).map(|topic| (topic.to_string(), TopicContent::State)),
        );
        wanted.extend(self.standing.iter().map(|topic| (topic.to_string(), TopicContent::Events)));
        wanted.extend(stages.flat_map(topics_of).map(|(topic, content)| (topic.to_string(), content)));
        if wanted == self.checked && Instant::now() < self.expires {
            return;
        }
        let answer = self.kafka.ensure(&wanted).await.map_err(|error| error.to_string());
        match &answer {
            _ if answer == self.answer => {}
            Ok(problems) => {
                problems.iter().for_each(|(topic, problem)| tracing::warn!("the topic {topic} {problem}"))
            }
            Err(error) => tracing::warn!(error, "Kafka doesn't answer; trying again"),
        }
        self.expires =
            Instant::now() + if answer.as_ref().is_ok_and(BTreeMap::is_empty) { GOOD_FOR } else { BAD_FOR };
        (self.checked, self.answer) = (wanted, answer);
    }

    pub(crate) fn has_plan_topic(&self) -> bool {
        self.answer.as_ref().is_ok_and(|problems| !problems.contains_key(self.plan.as_str()))
    }

    /// What keeps `stage`, one of those last ensured, from using its topics.
    pub(crate) fn obstacle(&self, stage: &Stage) -> Option<Readiness> {
        let problems = match &self.answer {
            Ok(problems) => problems,
            Err(error) => {
                let message = format!("Kafka doesn't answer; check the brokers and their address: {error}");
                return Some(Readiness::new(Phase::Reconciling, "KafkaUnreachable", message));
            }
        };
        let (topic, problem) =
            topics_of(stage).find_map(|(topic, _)| problems.get_key_value(topic.as_str()))?;
        let reason = match problem {
            TopicProblem::Missing { .. } => "TopicMissing",
            TopicProblem::WrongPartitionCount { .. } => "WrongPartitionCount",
            TopicProblem::Refused(_) => "TopicRefused",
        };
        Some(Readiness::new(Phase::Stalled, reason, format!("the topic {topic} {problem}")))
    }
}

fn topics_of(stage: &Stage) -> impl Iterator<Item = (Topic, TopicContent)> {
    let events = stage.input_topics().into_iter().chain(stage.output_topics());
    let of_reports = [
        (topics::REPORTS_INDEX, TopicContent::State),
        (topics::REPORTS_PAGES, TopicContent::Events),
        (topics::REPORTS_WORKBOOKS, TopicContent::Events),
    ];
    let of_reports = of_reports.into_iter().filter(|_| stage.parameters.report().is_some());
    events
        .map(|topic| (topic.clone(), TopicContent::Events))
        .chain([(stage.state_topic.clone(), TopicContent::State)])
        .chain(of_reports.map(|(name, content)| (Topic::new(stage.topic_prefix(), name), content)))
}
