//! What the words of a column's name say about it.

use swale_units::Converter;

pub(super) use crate::sensors::is_among;

/// Starts of words that name a kind of reading, each with the units that it comes in. The first row that fits counts,
/// so `wind direction` is no speed.
const KINDS: [(&str, &[&str]); 10] = [
    ("dir heading bearing", &["°"]),
    ("temp dew tmax tmin tavg tair", &["°C"]),
    ("humid hum rh feucht", &["%RH", "g/m3"]),
    ("press baro druck", &["hPa"]),
    ("wind gust speed", &["m/s"]),
    ("rain precip prcp snow", &["mm", "mm/h"]),
    ("batt volt", &["V", "%"]),
    ("power energy", &["W", "Wh"]),
    ("current amp", &["A", "m/s"]),
    ("co2 rssi snr lux moist", &["ppm", "lx"]),
];

/// In lower case. A word ends at a sign, at a capital after a small letter, and before a number: `siteNo_2` has three.
pub(super) fn words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut last = ' ';
    for sign in text.chars() {
        if sign.is_alphanumeric() {
            let starts_a_word = !last.is_alphanumeric()
                || sign.is_uppercase() && last.is_lowercase()
                || sign.is_numeric() && !last.is_numeric() && words.last().is_none_or(|word| word != "co");
            match words.last_mut() {
                Some(word) if !starts_a_word => word.extend(sign.to_lowercase()),
                _ => words.push(sign.to_lowercase().collect()),
            }
        }
        last = sign;
    }
    words
}

/// A kind of reading that a name speaks of, such as a temperature.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kind(&'static [&'static str]);

impl Kind {
    pub(super) fn named_in(text: &str) -> Option<Self> {
        let words = words(text);
        // A short start is too common in other words: `Humboldt`, `Rhine`.
        let is_there = |start: &str| {
            words.iter().any(|word| word == start || start.len() > 3 && word.starts_with(start))
                || start == "dir" && words.iter().any(|word| word == "direction")
        };
        KINDS.iter().find(|(starts, _)| starts.split(' ').any(is_there)).map(|(_, units)| Self(units))
    }

    pub(super) fn comes_in(self, unit: &str) -> bool {
        self.0.iter().any(|own| Converter::to(own).from(unit).is_some())
    }
}
