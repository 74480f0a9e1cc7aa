//! The values that are in force: each sensor's last, their mean, and the set points.

use serde::{Deserialize, Serialize};
use swale_crds::controller::Feed;
use swale_events::{Measurement, Name, Pace, Timestamp};

use crate::key::Key;
use crate::output::Outbox;
use crate::readings;

/// A [`Mean`] adds up whole multiples of one over this.
const SCALE: f64 = 1e12;
/// A million such values fit in a sum.
const MAX_VALUE: f64 = 1e18;

/// The last value of one key of an input.
#[derive(Serialize, Deserialize)]
pub(super) struct Latest {
    pub(super) value: f64,
    pub(super) unit: Option<Name>,
    pub(super) pace: Pace,
    /// Of a sensor that counts in its loop's mean: when its timer falls due.
    pub(super) due: Option<Timestamp>,
}

impl Latest {
    pub(super) fn new(reading: &Measurement, now: Timestamp) -> Self {
        let pace = Pace::new(now, readings::place(reading));
        Self { value: reading.value, unit: reading.unit.clone(), pace, due: None }
    }

    pub(super) fn is_before(&self, reading: &Measurement) -> bool {
        self.pace.timestamp() < readings::place(reading)
    }

    pub(super) fn replace(&mut self, reading: &Measurement, now: Timestamp) {
        self.value = reading.value;
        self.unit.clone_from(&reading.unit);
        self.pace.observe(now, readings::place(reading));
    }

    /// The receive time from which it is no longer in force.
    pub(super) fn lapses_at(&self, key: &Key, feed: &Feed, out: &Outbox<'_>) -> Timestamp {
        if feed.is_lasting {
            return Timestamp::MAX;
        }
        self.pace.heard() + feed.in_force_for(Some(key.silence_limit(&out.sender.inventories, &self.pace)))
    }
}

/// The sum is of whole numbers, so that a value which is taken out again leaves no trace, however wild it was.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Mean {
    sum: i128,
    count: u32,
}

impl Mean {
    pub(super) fn add(&mut self, value: f64) {
        self.sum += scaled(value);
        self.count += 1;
    }

    pub(super) fn remove(&mut self, value: f64) {
        self.sum -= scaled(value);
        self.count -= 1;
    }

    pub(super) fn value(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / (SCALE * f64::from(self.count)))
    }
}

fn scaled(value: f64) -> i128 {
    (value.clamp(-MAX_VALUE, MAX_VALUE) * SCALE).round() as i128
}
