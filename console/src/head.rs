//! The fields that the console reads of every event.

use schemars::JsonSchema;
use serde::Deserialize;
use swale_events::{Bounds, Effect, Measurement, Name, Plain, Quality, Timestamp, Window, limits};

use crate::key::Key;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(crate) enum EventType {
    Measurement,
    Result,
    Alert,
    /// It is streamed as an `alert`.
    #[serde(skip)]
    HealthAlert,
    Command,
    Report,
    Notice,
    DeadLetter,
    // Silences have this type too.
    Acknowledgement,
    /// Counts of discarded readings, which are not streamed.
    #[serde(skip)]
    Rejection,
    #[serde(skip)]
    ScheduleChange,
}

/// What the console needs of any event.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Head {
    pub(crate) source: Option<Name>,
    pub(crate) microservice_id: Option<Name>,
    pub(crate) name: Option<Name>,
    pub(crate) value: Option<f64>,
    pub(crate) unit: Option<Name>,
    pub(crate) state: Option<Name>,
    pub(crate) node_group_id: Option<Name>,
    pub(crate) node_id: Option<Name>,
    pub(crate) timestamp: Option<Timestamp>,
    pub(crate) received_at: Timestamp,
    #[serde(default)]
    pub(crate) quality: Quality,
    pub(crate) reason: Option<Name>,
    pub(crate) window: Option<Window>,
    pub(crate) bounds: Option<Bounds>,
    revision: Option<u32>,
}

impl From<Plain<'_>> for Head {
    fn from(Plain { measurement, writer }: Plain<'_>) -> Self {
        let Measurement {
            name,
            value,
            unit,
            node_id,
            node_group_id,
            timestamp,
            received_at,
            window,
            revision,
            ..
        } = measurement;
        Self {
            source: writer.map(|(source, _)| source.into()),
            microservice_id: writer.map(|(_, id)| id.into()),
            name: Some(name),
            value: Some(value),
            unit,
            state: None,
            node_group_id,
            node_id,
            timestamp: Some(timestamp),
            received_at,
            quality: Quality::Good,
            reason: None,
            window,
            bounds: None,
            revision,
        }
    }
}

impl Head {
    /// None for an event with too long a name or an impossible time. Anyone who can write to Kafka can put anything on
    /// a topic.
    pub(crate) fn read(payload: &[u8]) -> Option<Self> {
        let head: Self =
            Plain::read(payload).map(Self::from).or_else(|| serde_json::from_slice(payload).ok())?;
        let names = [
            &head.source,
            &head.name,
            &head.unit,
            &head.state,
            &head.node_group_id,
            &head.node_id,
            &head.reason,
        ];
        let times = [head.timestamp, Some(head.received_at), head.window.map(|window| window.end)];
        let has_short_names = names.into_iter().flatten().all(|name| name.len() <= limits::NAME_BYTES);
        let has_real_times = times.into_iter().flatten().all(|time| time.civil().is_some());
        (has_short_names && has_real_times).then_some(head)
    }

    /// Of a reading or a result that changes a chart.
    pub(crate) fn effect(&self) -> Option<Effect> {
        Effect::of(self.timestamp?, self.received_at, self.window, self.revision, self.quality)
    }

    pub(crate) fn is_correction(&self) -> bool {
        self.effect().is_some_and(Effect::is_correction)
    }

    pub(crate) fn key(&self) -> Key {
        (self.node_group_id.clone(), self.node_id.clone())
    }
}
