//! How the stages after Ingestion read their input: measurements, or another stage's results.

use swale_crds::Selection;
use swale_events::{Measurement, Quality, Timestamp};

use crate::key::Key;
use crate::task::Arrival;

/// Keeps a reading if it is good, selected, and not a correction.
pub(crate) fn select(selection: &Selection, reading: &Measurement) -> Option<Arrival> {
    arrival(reading).filter(|_| is_selected(selection, reading))
}

/// As [`select`], for a stage that takes corrections too.
pub(crate) fn select_with_corrections(selection: &Selection, reading: &Measurement) -> Option<Arrival> {
    arrival_with_corrections(reading).filter(|_| is_selected(selection, reading))
}

pub(crate) fn is_selected(selection: &Selection, reading: &Measurement) -> bool {
    selection.has(reading.node_group_id.as_deref(), reading.node_id.as_deref())
}

/// None unless the reading is good, and not a correction.
pub(crate) fn arrival(reading: &Measurement) -> Option<Arrival> {
    arrival_with_corrections(reading).filter(|_| !reading.is_correction())
}

/// None unless the reading is good, or a correction.
pub(crate) fn arrival_with_corrections(reading: &Measurement) -> Option<Arrival> {
    let is_usable = reading.quality.is_good() || reading.is_correction();
    is_usable.then(|| Arrival { received_at: reading.received_at, timestamp: place(reading) })
}

/// A first result that isn't good. Such a *void* result says that its key has no value until the next.
pub(crate) fn void(name: &str, key: &Key, timestamp: Timestamp, received_at: Timestamp) -> Measurement {
    Measurement {
        name: name.into(),
        node_id: key.node.clone(),
        node_group_id: key.group.clone(),
        timestamp,
        received_at,
        quality: Quality::Bad,
        revision: Some(0),
        ..Measurement::default()
    }
}

/// None unless the result is [`void`].
pub(crate) fn arrival_of_void(result: &Measurement) -> Option<Arrival> {
    let is_void = !result.quality.is_good() && !result.is_correction();
    is_void.then(|| Arrival { received_at: result.received_at, timestamp: place(result) })
}

/// Where a reading lies in time. A closing result is stamped with its window's end, which is just outside what it sums up.
pub(crate) fn place(measurement: &Measurement) -> Timestamp {
    measurement.timestamp
        - i64::from(measurement.window.is_some_and(|window| window.end == measurement.timestamp))
}
