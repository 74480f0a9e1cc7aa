//! Which corrections a Sink passes on. A receiver of messages may take each for the present value, and an import or an
//! edit brings a year of them.

use serde::Deserialize;
use swale_crds::Duration;
use swale_crds::sink::{Destination, Parameters};
use swale_events::{Quality, Timestamp};

use crate::Event;

#[derive(Clone, Copy)]
pub(super) enum Corrections {
    All,
    /// Those that a window's `lateness` has asked for.
    OfLateness,
    None,
}

/// As much of a window's result as says how long it may be corrected.
#[derive(Deserialize)]
struct WindowResult {
    timestamp: Timestamp,
    #[serde(default)]
    quality: Quality,
    parameters: WindowParameters,
}

#[derive(Deserialize)]
struct WindowParameters {
    window: Window,
}

#[derive(Deserialize)]
struct Window {
    grace: Duration,
    lateness: Duration,
}

impl Corrections {
    pub(super) fn of(parameters: &Parameters) -> Self {
        match (&parameters.destination, parameters.corrections) {
            // Its store keeps each entity's newest value, and passes over the others.
            (Destination::HomeAssistant { .. }, _) => Self::All,
            (destination, _) if !destination.notifies() => Self::All,
            (_, Some(true)) => Self::All,
            (_, Some(false)) => Self::None,
            (_, None) => Self::OfLateness,
        }
    }

    /// `input_start` is when an edit gave the Sink the correction's topic. What is older than that by more than the
    /// lateness is the window's history, computed again.
    pub(super) fn passes(self, correction: &Event, input_start: Timestamp) -> bool {
        match self {
            Self::All => true,
            Self::None => false,
            Self::OfLateness => {
                serde_json::from_slice(correction.json()).is_ok_and(|result: WindowResult| {
                    let Window { grace, lateness } = result.parameters.window;
                    let open_until = result.timestamp + grace.millis() + lateness.millis();
                    result.quality.is_good() && lateness > Duration::ZERO && open_until >= input_start
                })
            }
        }
    }
}
