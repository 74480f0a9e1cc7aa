//! InfluxDB's line protocol.

use influxdb_line_protocol::{FieldValue, parse_lines};
use swale_events::{ExtraData, Reading, State, Telemetry, Timestamp, limits};

use super::{Decoded, Decoder, Found};
use crate::Refusal;

const NODE_TAGS: &str = "nodeId node_id node device device_id sensor sensor_id mac host";

pub(super) fn is_line(line: &str) -> bool {
    line.contains('=') && parse_lines(line).next().is_some_and(|line| line.is_ok())
}

pub(super) fn event(line: &str, decoder: &Decoder) -> Decoded {
    let parsed = parse_lines(line).next().ok_or_else(|| Refusal::new("the line is empty"))?;
    let line = parsed.map_err(|error| Refusal::new(format!("not the line protocol: {error}")))?;
    let numbers = line.field_set.iter().filter_map(|(field, value)| {
        let value = match *value {
            FieldValue::F64(value) => value,
            FieldValue::I64(value) => value as f64,
            FieldValue::U64(value) => value as f64,
            FieldValue::String(_) | FieldValue::Boolean(_) => return None,
        };
        let name = if *field == "value" { &line.series.measurement } else { field };
        Some((name, value))
    });
    // Validation would refuse these too, but only after a long name or unit had been copied for each field.
    let count = numbers.clone().count();
    if count > limits::MEASUREMENTS {
        let message = format!("has {count} entries; send at most {} an event", limits::MEASUREMENTS);
        return Err(Refusal::of("measurements", message));
    }
    if let Some((index, (name, _))) =
        numbers.clone().enumerate().find(|(_, (name, _))| name.len() > limits::NAME_BYTES)
    {
        let message = format!("is {} bytes; the limit is {}", name.len(), limits::NAME_BYTES);
        return Err(Refusal::of(&format!("measurements[{index}].name"), message));
    }
    let readings: Vec<_> =
        numbers.map(|(name, value)| Reading::new(name, value, decoder.unit.as_deref())).collect();
    let states = line.field_set.iter().filter_map(|(field, value)| {
        let name = if *field == "value" { &line.series.measurement } else { field };
        match value {
            FieldValue::Boolean(value) => State::new(name, &value.to_string()),
            FieldValue::String(text) => State::new(name, text),
            _ => None,
        }
    });
    let found = Found { measurements: readings, states: states.take(limits::MEASUREMENTS).collect() };
    if found.is_empty() {
        return Err(Refusal::new("no field is a number, a boolean or a short word"));
    }
    let tags = line.series.tag_set.iter().flatten();
    let mut tags: ExtraData = tags.map(|(name, value)| (name.to_string(), value.as_str().into())).collect();
    let node = match &decoder.node_pointer {
        Some(tag) => Some(tags.remove(tag).ok_or_else(|| Refusal::of(tag, "the line has no such tag"))?),
        None => NODE_TAGS.split(' ').find_map(|tag| tags.remove(tag)),
    };
    let group = tags.remove("nodeGroupId").or_else(|| tags.remove("group"));
    let timestamp = line.timestamp.map(|time| Timestamp::from_epoch_integer(time.into())).transpose();
    Ok(Telemetry {
        node_group_id: group.and_then(|group| group.as_str().map(Into::into)),
        timestamp: timestamp.map_err(|error| Refusal::of("timestamp", error.to_string()))?,
        extra_data: Some(tags).filter(|tags| !tags.is_empty()),
        ..decoder.event(node.as_ref().and_then(|node| node.as_str()), found)?
    })
}
