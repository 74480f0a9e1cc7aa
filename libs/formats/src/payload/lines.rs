//! A reading a line, as a plant's historian sends it; and a message that is a number alone.

use swale_events::{Quality, Reading, State, Telemetry};

use super::{Decoded, Decoder, Found};
use crate::Refusal;
use crate::number::{Decimal, Number, is_word};
use crate::time::Stamp;

/// Tells these lines from a table's rows, which start with a time.
pub(super) fn is_line(line: &str) -> bool {
    let fields: Vec<_> = line.split(',').map(str::trim).collect();
    matches!(fields[..], [name, _, quality] | [name, _, _, quality]
        if quality.parse::<Quality>().is_ok() && !name.starts_with(char::is_numeric) && Stamp::read_sure(name).is_none())
}

pub(super) fn event(line: &str, decoder: &Decoder) -> Decoded {
    let (name, time, value, quality) = match line.split(',').map(str::trim).collect::<Vec<_>>()[..] {
        [name, value] => (name, None, value, "Good"),
        [name, value, quality] => (name, None, value, quality),
        [name, time, value, quality] => (name, Some(time), value, quality),
        _ => {
            return Err(Refusal::new(format!(
                "`{line}` is not name,value,quality or name,timestamp,value,quality"
            )));
        }
    };
    if Number::of(name).is_some() {
        return Err(Refusal::of(
            "name",
            format!("`{name}` is a number; start the line with the quantity's name"),
        ));
    }
    let unknown = |_| Refusal::of("quality", format!("`{quality}` is not GOOD, BAD or UNKNOWN"));
    let quality = quality.parse().map_err(unknown)?;
    let found = reading(name, value, quality, decoder)?;
    let timestamp = time.map(|time| decoder.time(time)).transpose()?;
    Ok(Telemetry { timestamp, ..decoder.event(None, found)? })
}

pub(super) fn bare_number(text: &str, decoder: &Decoder) -> Decoded {
    let found = reading(decoder.name.as_deref().unwrap_or_default(), text, Quality::Good, decoder)?;
    if decoder.name.is_none() {
        return Err(Refusal::of(
            "name",
            "is missing; say what the number is with `name`, or `{name}` in the topic",
        ));
    }
    decoder.event(None, found)
}

fn reading(name: &str, text: &str, quality: Quality, decoder: &Decoder) -> Result<Found, Refusal> {
    let mut found = Found::default();
    match (Number::with_unit(text), State::new(name, text)) {
        ((Number::Text, _), Some(state)) if is_word(text) => found.states.push(State { quality, ..state }),
        ((Number::Text | Number::Doubtful { mark: Decimal::Comma, .. }, _), _) => {
            return Err(Refusal::of("value", format!("`{text}` is not a number such as 21.5")));
        }
        ((number, unit), _) => {
            let reading =
                |value| Reading { quality, ..Reading::new(name, value, unit.or(decoder.unit.as_deref())) };
            found.measurements.extend(number.value(Decimal::Point).map(reading));
        }
    }
    Ok(found)
}
