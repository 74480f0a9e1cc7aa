use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{ExtraData, Name, Plain, Timestamp, plain};

/// How far a reading can be trusted. Only good ones pass a Splitter.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::EnumString, strum::IntoStaticStr, JsonSchema,
)]
#[strum(ascii_case_insensitive)]
pub enum Quality {
    #[default]
    Good,
    Bad,
    Unknown,
    /// Set by Ingestion, on a reading outside its quantity's range.
    OutOfRange,
}

impl Quality {
    pub fn is_good(&self) -> bool {
        *self == Self::Good
    }
}

/// In any letter case; null is as good as absent.
impl<'de> Deserialize<'de> for Quality {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Some(text) = Option::<Name>::deserialize(from)? else { return Ok(Self::Good) };
        text.parse().map_err(|_| de::Error::unknown_variant(&text, &["Good", "Bad", "Unknown"]))
    }
}

/// One value of a known quantity, in that quantity's unit. A [`WindowResult`] reads as one too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Measurement {
    pub name: Name,
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<Name>,
    /// The word that `value` stands for, such as `open`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Box<str>>,
    /// Absent only from a result whose grouping leaves it out, as is `node_group_id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<Name>,
    pub timestamp: Timestamp,
    pub received_at: Timestamp,
    #[serde(default, skip_serializing_if = "Quality::is_good")]
    pub quality: Quality,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_data: Option<ExtraData>,
    /// Present only in a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// In every result, and in a reading that an edit of its Ingestion has changed. From 1 on it makes a correction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// In a Forecast's result: the time that `value` and `bounds` are about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast_for: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Bounds>,
    /// In a running total that lacks readings from before this time, and in what is computed from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete_before: Option<Timestamp>,
}

impl Measurement {
    /// Whether it replaces all that has come with its source or quantity, its key and its timestamp. If its quality
    /// isn't good, it withdraws that.
    pub fn is_correction(&self) -> bool {
        self.revision.is_some_and(|revision| revision > 0)
    }

    pub fn to_json(&self) -> Vec<u8> {
        plain::measurement_json(self).unwrap_or_else(|| serde_json::to_vec(self).expect("its keys are text"))
    }

    pub fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        Plain::read(json).map_or_else(|| serde_json::from_slice(json), |plain| Ok(plain.measurement))
    }
}

/// Where a result would lie had no reading been lost, or where a forecast value will, with that probability.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub lower: f64,
    pub upper: f64,
    pub confidence: f64,
}

/// Holds `start <= timestamp < end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Window {
    pub const ALWAYS: Self = Self { start: Timestamp::MIN, end: Timestamp::MAX };
    pub const NEVER: Self = Self { start: Timestamp::MAX, end: Timestamp::MIN };

    /// The one millisecond.
    pub fn at(time: Timestamp) -> Self {
        Self { start: time, end: time + 1 }
    }

    pub fn since(start: Timestamp) -> Self {
        Self { start, ..Self::ALWAYS }
    }

    pub fn until(end: Timestamp) -> Self {
        Self { end, ..Self::ALWAYS }
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn holds(self, time: Timestamp) -> bool {
        self.start <= time && time < self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The shortest that holds all of both.
    pub fn union(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self { start: self.start.min(other.start), end: self.end.max(other.end) },
        }
    }
}

/// The value of one window.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowResult<'a> {
    pub name: &'a str,
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<&'a str>,
    pub timestamp: Timestamp,
    pub received_at: Timestamp,
    /// `Bad` in a correction that withdraws the result.
    #[serde(skip_serializing_if = "Quality::is_good")]
    pub quality: Quality,
    pub source: &'a str,
    pub microservice_id: &'a str,
    pub window: Window,
    pub contributing_nodes: usize,
    /// How many nodes the Inventories list for its key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_nodes: Option<usize>,
    /// With `hold`: the share of the window in which a value was in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// 0 when the window closes; each correction counts on from there.
    pub revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readings: Option<&'a [Contribution<'a>]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Bounds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete_before: Option<Timestamp>,
    /// Only while an error model is being learned, and so never on a topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<[f64; 3]>,
    pub parameters: &'a serde_json::value::RawValue,
}

/// A reading that went into a [`WindowResult`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contribution<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<&'a str>,
    pub value: f64,
    pub timestamp: Timestamp,
}
