use std::borrow::Cow;

use serde::Serialize;

use crate::{Timestamp, Window, limits};

/// Why something went no further. Each is counted; some are also reported in a [`DeadLetter`] or a [`Notice`].
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
pub enum Reason {
    Undecodable,
    UnknownQuantity,
    UnknownUnit,
    /// Conversion or calibration gave infinity.
    NotFinite,
    FutureTimestamp,
    ClockNotSet,
    Late,
    TooLarge,
    QuorumNotMet,
    /// The value is one of the quantity's `missingValues`.
    MissingValue,
    /// The node's `bootId` and `sequence` were seen before, or the reading repeats one within `dropRepeats`.
    Duplicate,
    /// A Splitter held back a reading that is not good.
    BadQuality,
    /// A task was at its limit of nodes, and dropped an idle one's state.
    Forgotten,
    /// Kafka no longer has records that it had: retention deleted them unread, or a power cut took them.
    InputLost,
    /// A Sink's store will never take it.
    Refused,
    /// It was past a webhook's `maxAge`, or is an alarm that had long resolved when it could be sent.
    TooOld,
    /// A server's clock had been far ahead, and receive time has gone back with it.
    ClockSetBack,
    /// A word that is none of its quantity's `states`.
    UnknownState,
    /// A value was in force for less of a window than its `minimumCoverage`.
    CoverageNotMet,
    /// A reading is from before its window's `since`.
    BeforeSince,
    /// One of a Formula's or a Threshold's inputs had no value to go with the others.
    InputMissing,
    /// One of its `constants` has no value for the key.
    ConstantMissing,
    /// A SensorCheck has kept the reading out.
    Distrusted,
    /// A SensorCheck has too few nodes of a group to compare.
    TooFewNeighbours,
    /// A counter's reading was off its course, and Increase has passed over it.
    Glitch,
    /// A Forecast has yet to do better than "no change" for the key.
    Learning,
    /// By an Inventory, the reading's node had retired by its timestamp, or had another device.
    Retired,
}

impl Reason {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

/// Input that a stage refused, kept so that nothing is lost.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetter<'a> {
    pub reason: Reason,
    pub message: &'a str,
    pub original: Cow<'a, str>,
    pub source: &'a str,
    pub microservice_id: &'a str,
    pub received_at: Timestamp,
}

impl DeadLetter<'_> {
    /// As much of `bytes` as a dead letter keeps, as text.
    pub fn excerpt(bytes: &[u8]) -> Cow<'_, str> {
        let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(limits::ORIGINAL_BYTES + 3)]);
        if text.len() > limits::ORIGINAL_BYTES {
            let end = text.floor_char_boundary(limits::ORIGINAL_BYTES);
            text.to_mut().truncate(end);
        }
        text
    }
}

/// Says why a key got no result.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice<'a> {
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_group_id: Option<&'a str>,
    pub window: Window,
    pub contributing_nodes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_nodes: Option<usize>,
    pub minimum_nodes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// The name of the input that is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub source: &'a str,
    pub microservice_id: &'a str,
    pub received_at: Timestamp,
}
