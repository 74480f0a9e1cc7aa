//! The messages of `telemetry.proto`. The test that encodes with Python's protobuf keeps the two alike.

use std::collections::BTreeMap;

use prost::Message;
use swale_events::{ExtraData, Name, Quality, Reading, State, Timestamp};

use super::{DecodeError, Decoded, Decoder, Found, MAX_EVENTS};
use crate::Refusal;

#[derive(Message)]
struct Batch {
    /// Each a `Telemetry`, which is decoded only once they have been counted.
    #[prost(bytes = "vec", repeated, tag = "15")]
    events: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Telemetry {
    #[prost(string, tag = "1")]
    node_id: String,
    #[prost(string, tag = "2")]
    node_group_id: String,
    #[prost(int64, tag = "3")]
    timestamp: i64,
    #[prost(message, repeated, tag = "4")]
    measurements: Vec<Measurement>,
    #[prost(btree_map = "string, string", tag = "5")]
    extra_data: BTreeMap<String, String>,
    #[prost(string, tag = "6")]
    boot_id: String,
    #[prost(uint64, optional, tag = "7")]
    sequence: Option<u64>,
}

#[derive(Message)]
struct Measurement {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(double, optional, tag = "2")]
    value: Option<f64>,
    #[prost(string, tag = "3")]
    unit: String,
    #[prost(int32, tag = "4")]
    quality: i32,
    #[prost(string, tag = "5")]
    state: String,
}

pub(super) fn read(
    message: &[u8],
    decoder: &Decoder,
    mut take: impl FnMut(Decoded) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    let refusal = |error| Refusal::new(format!("not a swale.v1.Telemetry or Batch: {error}"));
    let batch = Batch::decode(message).map_err(refusal)?.events;
    let mut read_one = |bytes: &[u8]| take(event(Telemetry::decode(bytes).map_err(refusal)?, decoder));
    match batch.len() {
        0 => read_one(message),
        1..=MAX_EVENTS => batch.iter().try_for_each(|bytes| read_one(bytes)),
        _ => Err(DecodeError::too_many("events")),
    }
}

fn event(wire: Telemetry, decoder: &Decoder) -> Decoded {
    fn given(text: &str) -> Option<&str> {
        Some(text).filter(|text| !text.is_empty())
    }
    // Almost any bytes are some message, so one that says nothing is taken for another program's.
    if wire.node_id.is_empty() && wire.measurements.is_empty() {
        return Err(Refusal::new("has neither a node nor measurements; encode a swale.v1.Telemetry"));
    }
    let mut found = Found::default();
    for (index, one) in wire.measurements.iter().enumerate() {
        let quality = match one.quality {
            0 => Quality::Good,
            1 => Quality::Bad,
            _ => Quality::Unknown,
        };
        match (one.value, State::new(&one.name, &one.state)) {
            (Some(value), _) => found
                .measurements
                .push(Reading { quality, ..Reading::new(&one.name, value, given(&one.unit)) }),
            (None, Some(state)) => found.states.push(State { quality, ..state }),
            (None, None) => return Err(Refusal::of(&format!("measurements[{index}].value"), "is missing")),
        }
    }
    let timestamp = (wire.timestamp != 0).then(|| Timestamp::from_epoch_integer(wire.timestamp.into()));
    let extra: ExtraData = wire.extra_data.into_iter().map(|(name, value)| (name, value.into())).collect();
    Ok(swale_events::Telemetry {
        node_group_id: given(&wire.node_group_id).map(Name::from),
        timestamp: timestamp.transpose().map_err(|error| Refusal::of("timestamp", error.to_string()))?,
        extra_data: Some(extra).filter(|extra| !extra.is_empty()),
        boot_id: given(&wire.boot_id).map(Name::from),
        sequence: wire.sequence,
        ..decoder.event(given(&wire.node_id), found)?
    })
}
