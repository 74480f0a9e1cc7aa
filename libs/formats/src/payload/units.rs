//! The units that a message states apart from its numbers: `unit`, `TempUnit`, `"units": {"wind": "mph"}`.

use swale_events::limits;
use swale_units::{Certainty, Converter, is_known, splits};

use crate::sensors::{is_among, is_housekeeping, plain};

/// How a key that holds a unit ends, as [`plain`] spells it.
const UNIT_WORDS: [&str; 5] = ["unitofmeasurement", "unitofmeasure", "units", "unit", "uom"];
/// Before one of those, these name no particular reading.
const GENERAL_WORDS: &str = "measurement measure value native reading sensor";
/// What a reading's name holds if it is of a kind, and a unit of that kind.
const KINDS: [(&str, &str); 9] = [
    ("temp dew heatindex feelslike windchill", "°C"),
    ("hum moist", "%"),
    ("press baro", "Pa"),
    ("speed wind gust", "m/s"),
    ("rain precip depth distance height", "m"),
    ("volt", "V"),
    ("power", "W"),
    ("energy", "Wh"),
    ("co2", "ppm"),
];
/// With one of these in its name, a reading is only about a quantity, and doesn't have its unit.
const DERIVED_WORDS: &str = "calib offset diff delta alarm interval sensitivity attempt factor percent dir deg trend level rate state status";

/// The units that the text fields of one object, line or form state.
#[derive(Default)]
pub(super) struct StatedUnits<'a> {
    /// For whichever reading it suits.
    general: Option<&'a str>,
    /// Each after the [`stem`] of the readings that it is for.
    named: Vec<(String, &'a str)>,
}

impl<'a> StatedUnits<'a> {
    pub(super) fn among<'k>(fields: impl Iterator<Item = (&'k str, &'a str)>) -> Self {
        let mut units = Self::default();
        for (key, text) in fields {
            match subject(key) {
                Some(subject) if subject.is_empty() => units.add_general(text),
                Some(subject) => units.add_named(&subject, text),
                None if names_a_scale(key, text) => units.add_named("temp", text),
                None => {}
            }
        }
        units
    }

    pub(super) fn add_general(&mut self, unit: &'a str) {
        self.general = self.general.or(Some(unit).filter(|unit| is_unit(unit)));
    }

    pub(super) fn add_named(&mut self, reading: &str, unit: &'a str) {
        // A message of nothing but units must not cost the square of its size.
        const MAX_NAMED: usize = 64;
        if is_unit(unit) && self.named.len() < MAX_NAMED {
            self.named.push((stem(reading), unit));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.general.is_none() && self.named.is_empty()
    }

    /// What the general unit is for, given the names of the numbers that stand beside it.
    pub(super) fn reach<'k>(&self, numbers: impl Iterator<Item = &'k str>) -> Reach {
        let Some(unit) = self.general else { return Reach::Suited };
        let numbers = Vec::from_iter(numbers.filter(|name| !is_housekeeping(name)));
        match numbers[..] {
            _ if numbers.contains(&"value") => Reach::Value,
            // A scale of temperature is often a setting, which a device sends with whatever it reports.
            [only] if kind(only).is_none() || !converts(unit, "°C") => Reach::All,
            _ if is_known(unit) && !numbers.iter().any(|name| suits(name, unit)) => Reach::OfNoKind,
            _ => Reach::Suited,
        }
    }

    pub(super) fn of(&self, name: &str, reach: Reach) -> Option<&'a str> {
        if self.is_empty() {
            return None;
        }
        let reading = stem(name);
        if let Some((_, unit)) = self.named.iter().find(|(subject, _)| *subject == reading) {
            return Some(unit);
        }
        let related = self.named.iter().find(|(subject, _)| is_about(&reading, subject));
        let general = self.general.filter(|unit| match reach {
            Reach::Value => name == "value",
            Reach::All => !is_housekeeping(name),
            Reach::OfNoKind => !is_housekeeping(name) && kind(name).is_none(),
            Reach::Suited => suits(name, unit),
        });
        related.map(|(_, unit)| *unit).or(general).filter(|unit| !has_own_unit(name, unit))
    }
}

/// Which readings a unit is for that names none.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// The one called `value`.
    Value,
    All,
    /// Those whose names don't tell what they measure.
    OfNoKind,
    /// Those whose names tell of a quantity that has such a unit.
    Suited,
}

pub(super) fn is_unit_key(key: &str) -> bool {
    subject(key).is_some()
}

/// The reading whose unit `key` holds, or empty text if it names none. None if it holds no unit.
fn subject(key: &str) -> Option<String> {
    let mentions =
        |word: &[u8]| key.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word));
    if !mentions(b"unit") && !mentions(b"uom") {
        return None;
    }
    // Home Assistant adds `_str` to a field of text.
    let key = plain(key.strip_suffix("_str").unwrap_or(key));
    let before = UNIT_WORDS.iter().find_map(|word| key.strip_suffix(word));
    let after = || key.strip_prefix("unit").filter(|rest| kind(rest).is_some());
    before.or_else(after).map(|subject| if is_among(GENERAL_WORDS, subject) { "" } else { subject }.into())
}

/// As in `"temperature_scale": "F"`.
fn names_a_scale(key: &str, text: &str) -> bool {
    (key.ends_with("scale") || key.ends_with("Scale")) && converts(text, "°C")
}

/// Unknown text counts, so that Ingestion can refuse it. `ahu-2` is a piece of equipment, and `metric` no unit at all.
fn is_unit(text: &str) -> bool {
    if text.len() > limits::NAME_BYTES {
        return false;
    }
    let is_equipment = !text.contains(['/', '^']) && text.contains(|sign: char| sign.is_ascii_digit());
    is_known(text) || !text.trim().is_empty() && !is_equipment && !is_among("metric si none null -", text)
}

fn stem(name: &str) -> String {
    plain(name).replace("temperature", "temp")
}

fn is_about(reading: &str, subject: &str) -> bool {
    let is_akin = subject.len() >= 3 && reading.contains(subject)
        || reading.len() >= 4 && subject.starts_with(reading)
        || subject == "temp" && kind(reading) == Some("°C")
        || subject.ends_with("speed") && kind(reading) == Some("m/s");
    is_akin && !is_derived(&reading.replace(subject, ""))
}

fn is_derived(name: &str) -> bool {
    DERIVED_WORDS.split(' ').any(|word| name.contains(word))
}

/// A unit of the quantity that `name` tells of.
fn kind(name: &str) -> Option<&'static str> {
    let name = plain(name);
    KINDS.iter().find(|(words, _)| words.split(' ').any(|word| name.contains(word))).map(|(_, unit)| *unit)
}

pub(crate) fn tells_of_a_quantity(name: &str) -> bool {
    kind(name).is_some()
}

/// Unknown text, such as `imperial`, may be about any quantity that has several units.
fn suits(name: &str, unit: &str) -> bool {
    let fits = |usual| {
        if is_known(unit) { converts(unit, usual) } else { ["°C", "Pa", "m/s", "m"].contains(&usual) }
    };
    kind(name).is_some_and(fits) && !is_derived(&stem(name))
}

fn converts(from: &str, to: &str) -> bool {
    Converter::to(to).from(from).is_some()
}

fn has_own_unit(name: &str, stated: &str) -> bool {
    splits(name).any(|split| match split.certainty {
        Certainty::Sure => true,
        Certainty::IfItFits => converts(split.unit, stated),
        Certainty::Doubtful => false,
    })
}
