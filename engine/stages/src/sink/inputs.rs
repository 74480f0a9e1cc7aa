//! What each of a Sink's inputs holds, which the plan says.

use swale_crds::{Input, Kind, Stage};
use swale_events::{EventType, topics};

#[derive(Clone, Copy)]
pub(super) enum Content {
    /// And silences. They only steer the Sink's alarms.
    Acknowledgements,
    Events(EventType),
}

impl Content {
    pub(super) fn of(input: &Input, sink: &Stage) -> Self {
        let topic = input.topic.strip_prefix(sink.topic_prefix()).unwrap_or_default();
        let writer = input.upstream.as_ref().map(|upstream| upstream.id.kind);
        Self::Events(match (topic, writer) {
            (topics::ACKNOWLEDGEMENTS, _) => return Self::Acknowledgements,
            (topics::DEAD_LETTERS, _) => EventType::DeadLetter,
            (topics::COMMANDS, _) => EventType::Command,
            (topics::ALERTS | topics::HEALTH_ALERTS, _) => EventType::Alert,
            (_, Some(Kind::Ingestion | Kind::Splitter)) => EventType::Measurement,
            (_, Some(kind)) if kind.is_rule() => EventType::Alert,
            _ => EventType::Result,
        })
    }
}
