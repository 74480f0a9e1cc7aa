//! Time zones, by name, by offset or by their initials.

use std::str::FromStr;
use std::sync::LazyLock;

use jiff::tz::{Offset, TimeZone};
use regex::Regex;

use super::pattern;

/// The initials that exports write, for each offset. Some stand for several.
const INITIALS: &[(&str, &str)] = &[
    ("-11", "SST"),
    ("-10", "HST HAST"),
    ("-09", "AKST HDT HADT"),
    ("-08", "PST AKDT"),
    ("-07", "MST PDT"),
    ("-06", "CST MDT"),
    ("-05", "EST CDT"),
    ("-04", "AST EDT CLT"),
    ("-03:30", "NST"),
    ("-03", "ADT BRT ART CLST"),
    ("-02:30", "NDT"),
    ("+00", "UTC GMT Z WET"),
    ("+01", "CET MEZ MET BST WEST WAT IST"),
    ("+02", "CEST MESZ MEST EET SAST CAT IST"),
    ("+03", "EEST MSK EAT AST IDT"),
    ("+05", "PKT"),
    ("+05:30", "IST"),
    ("+07", "WIB ICT"),
    ("+08", "AWST HKT SGT PHT MYT WITA CST"),
    ("+09", "JST KST"),
    ("+09:30", "ACST"),
    ("+10", "AEST CHST"),
    ("+10:30", "ACDT"),
    ("+11", "AEDT"),
    ("+12", "NZST"),
    ("+13", "NZDT"),
];

/// Initials that may as well be a state or a place.
const ALSO_WORDS: [&str; 8] = ["WET", "WEST", "EAT", "CAT", "ART", "MET", "SST", "Z"];

static ZONE_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)(?i:utc|gmt)\s*(?:[+-][\d:]+)?|[+-]\d\d:\d\d|[A-Z][a-z]+(?:/[A-Z][A-Za-z_-]+)+")
});
static ZONE_INITIALS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\b[A-Z]{1,2}[SDE]T\b"));

/// A time zone: a name such as `Europe/Athens`, or an offset such as `+02:00` or `UTC+2`.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub TimeZone);

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.to_uppercase();
        let fixed = offset(upper.trim_start_matches("UTC").trim_start_matches("GMT").trim());
        let zone = fixed.map(TimeZone::fixed).or_else(|| TimeZone::get(text).ok());
        zone.map(Self)
            .ok_or_else(|| format!("`{text}` is no time zone; use one such as Europe/Athens or +02:00"))
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Zone {
    pub(crate) const UTC: &Self = &Self(TimeZone::UTC);

    /// The zone that a column's header names. Initials such as `CST` are less sure, so they are the error.
    pub(crate) fn in_header(text: &str) -> Result<Option<Self>, String> {
        let named = ZONE_IN_TEXT.find_iter(text).find_map(|found| found.as_str().trim().parse().ok());
        let mut words = text.split(|sign: char| !sign.is_alphabetic()).map(str::to_uppercase);
        let unknown = || Some(ZONE_INITIALS.find(text)?.as_str().to_owned());
        // `Ist` is German for an actual value.
        match words.find(|word| are_initials(word) && word != "IST").or_else(unknown) {
            Some(initials) if named.is_none() => Err(initials),
            _ => Ok(named),
        }
    }

    /// The zone of a cell that can be nothing else: `Europe/Athens`, `UTC+2` or `+02:00`.
    pub(crate) fn spelled_out(text: &str) -> Option<Self> {
        // Some write both, as in `(UTC+02:00) Athens`.
        let text = text.trim_start_matches('(').split(')').next()?;
        let is_whole = ZONE_IN_TEXT.find(text).is_some_and(|found| found.len() == text.len());
        if is_whole || text.contains('/') { text.parse().ok() } else { None }
    }

    /// The zone of a text that is known to name one: spelled out, or by initials that stand for only one.
    pub(crate) fn named(text: &str) -> Option<Self> {
        Self::spelled_out(text).or_else(|| sure_offset_of(text).map(Self::fixed))
    }

    pub(crate) fn fixed(offset: Offset) -> Self {
        Self(TimeZone::fixed(offset))
    }
}

/// The offsets that a zone's initials may stand for.
pub(crate) fn offsets_of(initials: &str) -> impl Iterator<Item = Offset> {
    let fitting = INITIALS.iter().filter(move |(_, all)| all.split(' ').any(|known| known == initials));
    fitting.filter_map(|(text, _)| offset(text))
}

/// Whether `word` is a zone's initials, and unlikely to be anything else.
pub(crate) fn are_initials(word: &str) -> bool {
    offsets_of(word).next().is_some() && !ALSO_WORDS.contains(&word)
}

/// The offset of initials that stand for only one, such as `CEST`.
pub(crate) fn sure_offset_of(initials: &str) -> Option<Offset> {
    let mut offsets = offsets_of(initials);
    offsets.next().filter(|_| offsets.next().is_none())
}

pub(crate) fn offset(text: &str) -> Option<Offset> {
    let (sign, digits) = text.split_at_checked(1)?;
    let digits: u32 = digits.replace(':', "").parse().ok().filter(|_| matches!(sign, "+" | "-"))?;
    let (hours, minutes) = if text.len() > 3 { (digits / 100, digits % 100) } else { (digits, 0) };
    let seconds = (hours <= 18 && minutes < 60).then(|| hours as i32 * 3_600 + minutes as i32 * 60)?;
    Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()
}
