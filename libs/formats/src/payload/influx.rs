//! InfluxDB's line protocol.

use influxdb_line_protocol::{FieldValue, ParsedLine, parse_lines};
use swale_events::{Evidence, ExtraData, Reading, SensorKey, State, Telemetry, Timestamp, limits};
use swale_units::{is_known, split_label};

use super::non_finite::as_empty_fields;
use super::units::{StatedUnits, is_unit_key};
use super::{Decoded, Decoder, Found, MAX_KEYS};
use crate::Refusal;
use crate::sensors::{MEASUREMENT, is_among, may_name_a_sensor, of_field, of_tag, sensor_key};

const NODE_TAGS: &str = "nodeId node_id node device device_id sensor sensor_id mac host";

pub(super) fn is_line(line: &str) -> bool {
    line.contains('=') && (parse(line).is_ok() || parse(&as_empty_fields(line)).is_ok())
}

fn parse(line: &str) -> Result<ParsedLine<'_>, Refusal> {
    let parsed = parse_lines(line).next().ok_or_else(|| Refusal::new("the line is empty"))?;
    parsed.map_err(|error| Refusal::new(format!("not the line protocol: {error}")))
}

pub(super) fn event(line: &str, decoder: &Decoder) -> Decoded {
    let mended;
    let line = match parse(line) {
        Ok(line) => line,
        Err(refusal) => {
            mended = as_empty_fields(line);
            parse(&mended).map_err(|_| refusal)?
        }
    };
    let found = Found { measurements: readings(&line, decoder)?, states: states(&line) };
    if found.is_empty() {
        return Err(Refusal::new("no field is a number, a boolean or a short word"));
    }
    let tags = line.series.tag_set.iter().flatten();
    let mut tags: ExtraData = tags.map(|(name, value)| (name.to_string(), value.as_str().into())).collect();
    let node = match &decoder.node_pointer {
        Some(name) => Some(named_node(&line, &mut tags, name)?),
        None => NODE_TAGS.split(' ').find_map(|tag| tags.remove(tag)),
    };
    let group = tags.remove("nodeGroupId").or_else(|| tags.remove("group"));
    let timestamp = line.timestamp.map(|time| Timestamp::from_epoch_integer(time.into())).transpose();
    Ok(Telemetry {
        node_group_id: group.and_then(|group| group.as_str().map(Into::into)),
        timestamp: timestamp.map_err(|error| Refusal::of("timestamp", error.to_string()))?,
        sensor_keys: sensor_keys(&line, &tags),
        extra_data: Some(tags).filter(|tags| !tags.is_empty()),
        ..decoder.event(node.as_ref().and_then(|node| node.as_str()), found)?
    })
}

fn named_node(line: &ParsedLine<'_>, tags: &mut ExtraData, name: &str) -> Result<serde_json::Value, Refusal> {
    let field = || line.field_value(name).and_then(field_text).map(Into::into);
    tags.remove(name).or_else(field).ok_or_else(|| Refusal::of(name, "the line has no such tag"))
}

fn field_text(value: &FieldValue<'_>) -> Option<String> {
    match value {
        FieldValue::String(text) => Some(text.to_string()),
        other => number(other).map(|number| number.to_string()),
    }
}

fn number(value: &FieldValue<'_>) -> Option<f64> {
    match *value {
        FieldValue::F64(value) => Some(value),
        FieldValue::I64(value) => Some(value as f64),
        FieldValue::U64(value) => Some(value as f64),
        FieldValue::String(_) | FieldValue::Boolean(_) => None,
    }
}

fn reading_name<'a>(line: &'a ParsedLine<'_>, field: &'a str) -> &'a str {
    if field == "value" { &line.series.measurement } else { field }
}

fn readings(line: &ParsedLine<'_>, decoder: &Decoder) -> Result<Vec<Reading>, Refusal> {
    let numbers = line.field_set.iter().filter_map(|(field, value)| Some((field.as_str(), number(value)?)));
    // Validation would refuse these too, but only after a long name had been copied for each field.
    let count = numbers.clone().count();
    if count > limits::MEASUREMENTS {
        let message = format!("has {count} entries; send at most {} an event", limits::MEASUREMENTS);
        return Err(Refusal::of("measurements", message));
    }
    let units = stated_units(line);
    let reach = units.reach(numbers.clone().map(|(field, _)| field));
    let reading = |(index, (field, value))| {
        let name = reading_name(line, field);
        let unit = units.of(field, reach).or_else(|| units.of(name, reach).filter(|_| name != field));
        if name.len() > limits::NAME_BYTES {
            let message = format!("is {} bytes; the limit is {}", name.len(), limits::NAME_BYTES);
            return Err(Refusal::of(&format!("measurements[{index}].name"), message));
        }
        Ok(Reading::new(name, value, unit.or(decoder.unit.as_deref())))
    };
    numbers.enumerate().map(reading).collect()
}

fn states(line: &ParsedLine<'_>) -> Vec<State> {
    let states = line.field_set.iter().filter_map(|(field, value)| match value {
        FieldValue::Boolean(value) => State::new(reading_name(line, field), &value.to_string()),
        FieldValue::String(text) => State::new(reading_name(line, field), text),
        _ => None,
    });
    states.take(limits::MEASUREMENTS).collect()
}

fn stated_units<'a>(line: &'a ParsedLine<'_>) -> StatedUnits<'a> {
    let tags = line.series.tag_set.iter().flatten().map(|(tag, value)| (tag.as_str(), value.as_str()));
    let fields = line.field_set.iter().filter_map(|(field, value)| match value {
        FieldValue::String(text) => Some((field.as_str(), text.as_str())),
        _ => None,
    });
    let mut units = StatedUnits::among(tags.chain(fields));
    if is_named_after_unit(line) {
        units.add_general(&line.series.measurement);
    } else if let Some((_, unit)) = unit_after_name(&line.series.measurement) {
        units.add_general(unit);
    }
    units
}

/// As in `temp_f`. Most measurements are one plain word, and are spared the search.
fn unit_after_name(measurement: &str) -> Option<(&str, &str)> {
    measurement.contains(|sign: char| !sign.is_ascii_alphanumeric()).then(|| split_label(measurement))?
}

/// Home Assistant names each measurement after its unit. From others, a word such as `h` or `meter` is only a name.
fn is_named_after_unit(line: &ParsedLine<'_>) -> bool {
    const UNMISTAKABLE: &str =
        "celsius fahrenheit kelvin degc degf hpa kpa mbar inhg psi ppm kw kwh wh mph mm";
    let measurement = line.series.measurement.as_str();
    let is_of_entity = line.tag_value("entity_id").is_some() && line.field_value("value").is_some();
    if measurement.starts_with(['°', '%', 'µ', 'μ', '℃', '℉']) {
        return true;
    }
    (is_of_entity || measurement.contains(['/', '³']) || is_among(UNMISTAKABLE, measurement))
        && is_known(measurement)
}

fn sensor_keys(line: &ParsedLine<'_>, tags: &ExtraData) -> Vec<SensorKey> {
    let tags = tags.iter().filter_map(|(tag, value)| Some((tag, value.as_str()?)));
    let tags = tags.filter(|(tag, value)| !(is_unit_key(tag) && is_known(value)));
    let fields = line.field_set.iter().filter(|(field, _)| may_name_a_sensor(field));
    let fields = fields.filter_map(|(field, value)| of_field(field, &field_text(value)?));
    let measurement = (!is_named_after_unit(line))
        .then(|| sensor_key(MEASUREMENT, &line.series.measurement, Evidence::Change));
    tags.map(|(tag, value)| of_tag(tag, value)).chain(fields).take(MAX_KEYS).chain(measurement).collect()
}
