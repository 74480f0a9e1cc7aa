//! The fields that the console reads of every event.

use serde::{Deserialize, Serialize};
use swale_events::{Bounds, Name, Quality, Timestamp, Window, limits};

/// A group and a node, as far as a grouping keeps them.
pub(crate) type Key = (Option<Name>, Option<Name>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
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
    /// Or a silence.
    Acknowledgement,
    /// These are not streamed.
    #[serde(skip)]
    Rejection,
}

/// A part of a name, in any letter case. The empty one finds everything.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Search(String);

impl From<String> for Search {
    fn from(text: String) -> Self {
        Self(text.trim().to_lowercase())
    }
}

impl Search {
    pub(crate) fn finds(&self, mut names: impl Iterator<Item = impl AsRef<str>>) -> bool {
        self.0.is_empty() || names.any(|name| name.as_ref().to_lowercase().contains(&self.0))
    }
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
}

impl Head {
    /// Anyone who can write to Kafka can put anything on a topic.
    pub(crate) fn read(payload: &[u8]) -> Option<Self> {
        let head: Self = serde_json::from_slice(payload).ok()?;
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
        (names.into_iter().flatten().all(|name| name.len() <= limits::NAME_BYTES)
            && times.into_iter().flatten().all(|time| time.civil().is_some()))
        .then_some(head)
    }

    pub(crate) fn key(&self) -> Key {
        (self.node_group_id.clone(), self.node_id.clone())
    }
}
