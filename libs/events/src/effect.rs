use serde::{Deserialize, Serialize};

use crate::{Measurement, Quality, Timestamp, Window};

/// What a reading or a result does to the values that came before it with its key and timestamp. A data folder stores
/// it, so the order of the variants is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// It stands beside them.
    Adds,
    /// It is a first result, of which a timestamp has one. It gives way to any correction.
    Replaces,
    /// It stands beside them, unless it repeats the value of one.
    AddsOnce,
    /// It replaces those with a lower revision than this.
    Corrects(u32),
    /// Likewise, and leaves no value in their place.
    Withdraws(u32),
}

impl Effect {
    /// None for a value that isn't good, and so changes no figure.
    pub fn of(
        timestamp: Timestamp,
        received_at: Timestamp,
        window: Option<Window>,
        revision: Option<u32>,
        quality: Quality,
    ) -> Option<Self> {
        Some(match (revision, window) {
            (Some(revision @ 1..), _) if quality.is_good() => Self::Corrects(revision),
            (Some(revision @ 1..), _) => Self::Withdraws(revision),
            _ if !quality.is_good() => return None,
            (_, Some(window)) if window.end == timestamp => Self::Replaces,
            (_, Some(_)) => Self::Adds,
            (Some(_), None) => Self::Replaces,
            // It may have had no timestamp of its own.
            (None, None) if timestamp == received_at => Self::Adds,
            (None, None) => Self::AddsOnce,
        })
    }

    pub fn revision(self) -> u32 {
        match self {
            Self::Corrects(revision) | Self::Withdraws(revision) => revision,
            Self::Adds | Self::Replaces | Self::AddsOnce => 0,
        }
    }

    pub fn is_correction(self) -> bool {
        self.revision() > 0
    }

    pub fn is_withdrawal(self) -> bool {
        matches!(self, Self::Withdraws(_))
    }
}

impl Measurement {
    pub fn effect(&self) -> Option<Effect> {
        Effect::of(self.timestamp, self.received_at, self.window, self.revision, self.quality)
    }
}
