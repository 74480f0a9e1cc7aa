//! How long the windows along a chain of resources hold an event back.

use crate::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Delay {
    /// How long after its timestamp an event goes out, when the readings are on time.
    pub(crate) total: Duration,
    /// How long after its timestamp an event goes out at the least. A result that a reading brings waits for no grace.
    pub(crate) least: Duration,
    /// The last window's share. An ID counts a default from this alone, as the first release did, since IDs never change.
    pub(crate) last_grace: Duration,
    /// A key's events are at least this far apart, since a window gives them.
    pub(crate) step: Duration,
}

impl Delay {
    /// Of a stage that waits for all of `inputs`.
    pub(crate) fn longest(inputs: impl IntoIterator<Item = Self>) -> Self {
        let longest = inputs.into_iter().reduce(|longest, input| Self {
            total: longest.total.max(input.total),
            least: longest.least.max(input.least),
            last_grace: longest.last_grace.max(input.last_grace),
            step: longest.step.min(input.step),
        });
        longest.unwrap_or_default()
    }

    /// A window's clock runs as late as its input, and the window closes a `grace` after that.
    pub(crate) fn after_window(self, grace: Duration, hop: Option<Duration>) -> Self {
        Self {
            total: self.total.saturating_add(grace),
            last_grace: grace,
            step: hop.unwrap_or(self.step),
            ..self
        }
    }
}
