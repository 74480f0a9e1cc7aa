//! Finding the unit in a label, such as a column's header.

use crate::convert::{Converter, find};
use crate::table::{Dimension, Unit};

/// These are units wherever they end a label. Another short word is often something else: `temp_in`, `probe_c`.
const ENDINGS: &str =
    "celsius fahrenheit kelvin degc degf hpa kpa mbar inhg mmhg psi ppm ppb mv mm cm pct percent mph kmh kwh";
/// Words that are units only in a label that has one of these hints.
const HINTED: [(&str, &str); 2] = [("c f k", "temp dew"), ("in", "rain precip snow depth")];
/// What may follow the unit, as in `temp_f_max`.
const STATISTICS: &str = "min max avg mean average total sum";
/// Words that labels have for other reasons, though they are units or look like them.
const PLAIN_WORDS: &str = "in min day days hour hours second meter meters bar cb us yard mi fc ratio deg degree degrees \
    ac dc pv rms nw sw ne se wc gh ext tmp lvl pwr upstairs downstairs indoors outdoors mains plants lights roots \
    atm avg std msl qnh qfe hvac ndir dht bme bmp sht scd cpu gpu pcb led ups pumps fans heaters sockets beds";
/// Units that are not converted, since they have several sizes or are no plain power or energy.
const UNCONVERTED: &str = "bbl kgal mgal mgd mcf mmcf scf hcf mmbtu kva kvah kvar kvarh varh";
/// Words of a label that tell what it measures, and a unit of that.
const KINDS: [(&str, &str); 8] = [
    ("temp dew", "°C"),
    ("energy consumption", "Wh"),
    ("power", "W"),
    ("level depth height distance rain", "m"),
    ("volume water gas consumption", "L"),
    ("weight mass", "g"),
    ("press baro", "Pa"),
    ("wind speed gust", "m/s"),
];
const SEPARATORS: [char; 4] = ['_', ' ', '-', '.'];
const MAX_UNIT_WORDS: usize = 4;

/// How surely a part of a label is its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Certainty {
    Sure,
    /// It is the unit if it is one of the label's quantity: `A` in `pump (A)`, for a current.
    IfItFits,
    /// Even then it may be another word: `in` in `level_in`.
    Doubtful,
}

/// One way to take a label apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split<'a> {
    pub name: &'a str,
    pub unit: &'a str,
    pub certainty: Certainty,
    /// Whether it is in brackets, or after a comma or a slash, where even unknown text may be a unit.
    pub is_set_apart: bool,
}

/// The name and the unit in a label that surely has both: `Temp (°C)`, `RH, % (S/N 7)`, `level [m]`, `temperature_F`.
pub fn split_label(label: &str) -> Option<(&str, &str)> {
    let sure = splits(label).find(|split| split.certainty == Certainty::Sure);
    sure.map(|split| (split.name, split.unit))
}

/// Every part of a label that may be its unit, the likeliest first.
pub fn splits(label: &str) -> impl Iterator<Item = Split<'_>> {
    let before_statistic = label.rsplit_once(SEPARATORS).filter(|(_, last)| {
        is_among(STATISTICS, last) || last.trim_start_matches('#').parse::<u16>().is_ok()
    });
    let inner = before_statistic.into_iter().flat_map(move |(rest, _)| suffixes(rest));
    // Without its statistic or number, the name would be another reading's.
    let inner = inner.map(move |split| Split { name: label, ..split }.at_most_if_it_fits());
    let all = enclosed(label)
        .chain(suffixes(label))
        .chain(joined(label))
        .chain(prefix(label))
        .chain(inner)
        .chain(words(label));
    all.map(|split| {
        let name = split.name.trim_matches([' ', '_', ',', ':']);
        Split { name: name.strip_suffix(" in").unwrap_or(name), ..split }
    })
    .filter(|split| !split.name.is_empty() && !split.unit.is_empty())
}

impl<'a> Split<'a> {
    fn new(name: &'a str, unit: &'a str, is_sure: bool) -> Self {
        Self {
            name,
            unit,
            certainty: if is_sure { Certainty::Sure } else { Certainty::IfItFits },
            is_set_apart: false,
        }
    }

    /// Whether it is the unit even where the quantity has none that it could fit: `wh` in `energy_wh`.
    pub fn is_borne_out(&self) -> bool {
        let name = self.name.to_lowercase();
        let fits = |(words, usual): &(&str, &str)| {
            words.split(' ').any(|word| name.contains(word)) && Converter::to(usual).from(self.unit).is_some()
        };
        match self.certainty {
            Certainty::Sure => !find(self.unit).is_empty(),
            Certainty::IfItFits => !is_among(PLAIN_WORDS, self.unit) && KINDS.iter().any(fits),
            Certainty::Doubtful => false,
        }
    }

    fn at_most_if_it_fits(self) -> Self {
        if self.certainty == Certainty::Sure { Self { certainty: Certainty::IfItFits, ..self } } else { self }
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn has_sign(text: &str) -> bool {
    text.starts_with(['°', 'º', '%', '℃', '℉']) || text.contains(['µ', 'μ', '²', '³'])
}

fn enclosed(label: &str) -> impl Iterator<Item = Split<'_>> {
    label.match_indices(['(', '[', '{', '（', ',', '/', ':']).filter_map(|(at, mark)| {
        let unit =
            label[at + mark.len()..].split([')', ']', '}', '）', '(', '[', '{', '（', ',']).next()?.trim();
        // A slash that is inside brackets, or in `m/s`, belongs to a unit.
        let before = label[..at].rsplit(SEPARATORS).next()?;
        let is_one_unit = |below: &str| !find(&format!("{before}/{below}")).is_empty();
        if mark == "/"
            && (label[..at].contains(['(', '[', '{', '（'])
                || is_one_unit(unit)
                || unit.split(' ').take(1).any(is_one_unit))
        {
            return None;
        }
        // `(min)` is seldom a time, and `(A)` may be a channel.
        let is_mistakable = |found: &Unit| match found.dimension {
            Dimension::Temperature | Dimension::Length | Dimension::Voltage => false,
            Dimension::Time => true,
            _ => unit.len() == 1,
        };
        let is_rate = mark != "/" && unit.contains('/') && !unit.contains([' ', ':']);
        let is_sure = has_sign(unit)
            || mark != ":" && (is_rate || find(unit).first().is_some_and(|found| !is_mistakable(found)));
        // In a path such as `garden/herbs`, unknown text is a place.
        let is_path = mark == "/" && !label[..at].ends_with(' ') && !is_sure && find(unit).is_empty();
        Some(Split { is_set_apart: mark != ":" && !is_path, ..Split::new(&label[..at], unit, is_sure) })
    })
}

/// The last few words, the most first. A capital letter starts a word too, as in `windKmh`.
fn suffixes(label: &str) -> impl Iterator<Item = Split<'_>> {
    let pairs = label.char_indices().rev().zip(label.chars().rev().skip(1));
    let starts = pairs.filter(|((_, letter), before)| {
        SEPARATORS.contains(before) || letter.is_uppercase() && before.is_lowercase()
    });
    let mut starts: Vec<_> = starts.map(|((at, _), _)| at).take(MAX_UNIT_WORDS).collect();
    starts.reverse();
    starts.into_iter().filter_map(move |at| {
        let (name, unit) = (label[..at].trim_end_matches(SEPARATORS), &label[at..]);
        let (is_word, is_known) = (name.len() < at && !unit.contains(SEPARATORS), !find(unit).is_empty());
        match HINTED.iter().find(|(units, _)| is_among(units, unit)) {
            Some((_, hints)) if hints.split(' ').any(|hint| name.to_lowercase().contains(hint)) => {
                Some(Split::new(name, unit, is_word && is_among("c f", unit)))
            }
            Some(_) => Some(Split { certainty: Certainty::Doubtful, ..Split::new(name, unit, false) }),
            None => {
                let is_sure = is_word && (has_sign(unit) || is_among(ENDINGS, unit))
                    || is_known && (has_sign(unit) || unit.contains('/'));
                (is_sure || is_known).then(|| Split::new(name, unit, is_sure))
            }
        }
    })
}

/// With nothing between the name and the unit: `Air°C`, `tempf`, `windspeedmph`.
fn joined(label: &str) -> Option<Split<'_>> {
    if let Some((name, unit)) = label.find(['°', '%']).map(|at| label.split_at(at)) {
        // `N°` is short for "number".
        let is_number =
            unit == "°" && name.rsplit(SEPARATORS).next().is_some_and(|word| word.eq_ignore_ascii_case("n"));
        return (!is_number && !find(unit).is_empty()).then(|| Split::new(name, unit, true));
    }
    let lower = label.to_ascii_lowercase();
    let is_degrees =
        ["tempf", "tempc", "temperaturef", "temperaturec"].iter().any(|end| lower.ends_with(end));
    let ending = ENDINGS.split(' ').find(|end| end.len() > 2 && lower.ends_with(end));
    let (name, unit) = label.split_at(label.len() - ending.map(str::len).or(is_degrees.then_some(1))?);
    Some(Split::new(name, unit, false))
}

/// `m³/m³ Water Content`, `kPa Vapor Pressure`.
fn prefix(label: &str) -> Option<Split<'_>> {
    let (unit, name) = label.split_once(' ').filter(|(unit, _)| unit.len() > 1 || has_sign(unit))?;
    let is_sure = has_sign(unit) || unit.contains('/');
    (!find(unit).is_empty() && !is_among("in min day atm", unit)).then(|| Split::new(name, unit, is_sure))
}

/// A unit among the label's words, as in `Active energy Wh (A)` or `energy_kwh_import`. After a number it tells where
/// or over what time the reading was taken: `snow depth 2 m north`.
fn words(label: &str) -> impl Iterator<Item = Split<'_>> {
    let words = words_in(label);
    let before = [""].into_iter().chain(words.clone());
    let candidates = words.zip(before).filter(|(word, before)| {
        // Most single letters are channels, as in `Phase A current`.
        let is_channel = word.len() == 1 && !["L", "m", "W", "V", "%"].contains(word);
        word.len() < label.len()
            && before.parse::<f64>().is_err()
            && !is_channel
            && !is_among(PLAIN_WORDS, word)
    });
    candidates.filter(|(word, _)| !find(word).is_empty()).map(move |(word, _)| Split::new(label, word, false))
}

fn words_in(label: &str) -> impl Iterator<Item = &str> + Clone {
    let words = label.split(|sign| SEPARATORS.contains(&sign) || "()[],:".contains(sign));
    words.filter(|word| !word.is_empty())
}

/// Whether a label is nothing but a unit, as `Fahrenheit` and `Wh` are. A single letter may be a channel.
pub fn is_only_a_unit(label: &str) -> bool {
    label.len() > 1 && !is_among(PLAIN_WORDS, label) && !find(label).is_empty()
}

/// A word by which a label's values are scaled, whatever their unit: `x10`, `×1000`.
pub fn factor_in(label: &str) -> Option<&str> {
    let is_power_of_ten = |digits: &str| digits.len() > 1 && digits.trim_end_matches('0') == "1";
    words_in(label).find(|word| word.strip_prefix(['x', '×']).is_some_and(is_power_of_ten))
}

/// A word that is a unit wherever it stands, and doesn't convert: `bbl` in `water_bbl`.
pub fn unconverted_unit_in(label: &str) -> Option<&str> {
    words_in(label).find(|word| is_among(UNCONVERTED, word))
}

/// Whether text that stands in a unit's place, and is no known unit, looks like one: `bbl`, `kgf/cm2`, `fathoms`. A place,
/// a channel or a serial number doesn't: `north`, `Bench 2`, `L1`, `S/N: 7`.
pub fn looks_like_a_unit(text: &str) -> bool {
    let letters = text.trim_end_matches(|sign: char| sign.is_ascii_digit() || sign == ' ');
    if text.contains([':', '#']) || text.contains("S/N") || is_among(PLAIN_WORDS, text) {
        return false;
    }
    let is_one_word = letters == text && text.chars().all(char::is_alphabetic) && text.chars().count() > 1;
    let has_vowel = text.to_lowercase().contains(['a', 'e', 'i', 'o', 'u', 'y']) || !text.is_ascii();
    let is_symbol = text.len() <= 5 && (!has_vowel || text.chars().skip(1).any(char::is_uppercase));
    let is_plural = text.ends_with('s') && !text.ends_with("ss") && text.len() > 3;
    let has_factor = text.starts_with(['x', '×', '*']) && text.ends_with('0') || text.starts_with("0.");
    let has_known_part = text.split([' ', '-', '/', '*', '·', '^']).any(|word| {
        word.len() > 1 && word.len() < text.len() && !is_among(PLAIN_WORDS, word) && !find(word).is_empty()
    });
    let is_depth = text.starts_with(|sign: char| sign.is_ascii_digit());
    let has_factor = has_factor
        || has_known_part && ["1000 ", "1/10", "10^"].iter().any(|factor| text.starts_with(factor));
    has_sign(text) || has_factor || has_known_part && !is_depth || is_one_word && (is_symbol || is_plural)
}

#[test]
fn only_what_is_surely_a_unit_is_split_off() {
    for (label, name, unit) in [
        ("Air, °F (S/N: 7, S/N: 8)", "Air", "°F"),
        ("RH (%) S/N: 7,  #8", "RH", "%"),
        ("PM10(µg/m³)", "PM10", "µg/m³"),
        ("wind (north) [km/h]", "wind (north)", "km/h"),
        ("Soil_Temp_F", "Soil_Temp", "F"),
        ("level / mm", "level", "mm"),
        ("Air, (*F)", "Air", "*F"),
        ("Head [mWS]", "Head", "mWS"),
        ("Air in °F", "Air", "°F"),
        ("Wind m/s", "Wind", "m/s"),
        ("Air: °F", "Air", "°F"),
        ("°C Soil Temperature", "Soil Temperature", "°C"),
        ("m³/m³ Water Content", "Water Content", "m³/m³"),
        ("風速（km/h）", "風速", "km/h"),
        ("Air°C", "Air", "°C"),
        ("Air {degF}", "Air", "degF"),
    ] {
        assert_eq!(split_label(label), Some((name, unit)));
    }
    for label in [
        "probe(1,2)",
        "temp (indoor)",
        "temp_in",
        "probe_f",
        "Battery (S/N: 7)",
        "(°C)",
        "soil ph",
        "Temp (min)",
        "pump (A)",
    ] {
        assert_eq!(split_label(label), None, "{label}");
    }
}

#[test]
fn a_unit_that_fits_the_quantity_is_found_wherever_it_stands() {
    for (label, target, unit) in [
        ("gust_km_h", "m/s", Some("km_h")),
        ("wind_speed_m_s", "mph", Some("m_s")),
        ("flow_litres_per_minute", "m3/h", Some("litres_per_minute")),
        ("air_deg_f", "celsius", Some("deg_f")),
        ("air degrees Fahrenheit", "celsius", Some("degrees Fahrenheit")),
        ("temp_f_min", "celsius", Some("f")),
        ("#2:oF", "celsius", Some("oF")),
        ("outTempF", "celsius", Some("F")),
        ("windgustmph", "m/s", Some("mph")),
        ("kW Pump", "W", Some("kW")),
        ("pump (A)", "mA", Some("A")),
        ("rain_in", "mm", Some("in")),
        ("Active energy Wh (A)", "kWh", Some("Wh")),
        ("energy_wh_import_l1", "kWh", Some("wh")),
        ("water usage dl", "L", Some("dl")),
        ("snow depth 2 m north", "cm", None),
        ("Phase A current", "mA", None),
        ("level_in", "mm", None),
        ("probe_f", "celsius", None),
        ("temp_in", "celsius", None),
        ("wind_min", "m/s", None),
        ("atm_pressure", "hPa", None),
        ("Atm Pressure", "hPa", None),
        ("Pressure (atm)", "hPa", Some("atm")),
    ] {
        let converter = crate::Converter::to(target);
        let found = splits(label)
            .find(|split| split.certainty != Certainty::Doubtful && converter.from(split.unit).is_some());
        assert_eq!(found.map(|split| split.unit), unit, "{label}");
    }
}

#[test]
fn an_unknown_unit_is_told_from_a_place_or_a_channel() {
    for text in ["bbl", "MGD", "kVAh", "fathoms", "kgf/cm2", "acre-ft", "°Ré", "x10", "0.1 kWh", "1000 gal"]
    {
        assert!(looks_like_a_unit(text), "{text}");
    }
    for text in [
        "north",
        "Bench 2",
        "L1",
        "ch1",
        "A",
        "7",
        "S/N: 7",
        "max",
        "min",
        "upstairs",
        "30 cm",
        "PV",
        "Kühlraum",
    ] {
        assert!(!looks_like_a_unit(text), "{text}");
    }
}
