//! Dates and times as people, loggers and spreadsheets write them.

use std::ops::Range;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use regex::Regex;
use swale_events::Timestamp;

use crate::number::{Decimal, Number};

/// The years 1980 to 2099. A number outside them is more likely a count, or 20260601.
const PLAUSIBLE: Range<Timestamp> = Timestamp(315_532_800_000)..Timestamp(4_102_444_800_000);
/// The same years in a spreadsheet's days.
const SERIAL_DAYS: Range<f64> = 29_221.0..73_051.0;
const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap_or_else(|error| unreachable!("{error}"))
}

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix-u) (?:^|[\sT_,-]) (\d{1,2}):(\d\d) (?::(\d\d(?:[.,]\d+)?))? \s* (?:([ap])(?:\.?m)?\b\.?)?
          \s* (z|utc|gmt)? \s* ([+-]\d{1,2}(?::?\d\d)?)? (?:\s*utc)?",
    )
});
static COMPACT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)^(\d{4})(\d\d)(\d\d)(?:[T_ -]?(\d\d)(\d\d)(\d\d)?(Z|[+-]\d{4})?)?$"));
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

    /// The zone that a column's header names. Initials such as `CST` stand for several, so they are an error.
    pub(crate) fn in_header(text: &str) -> Result<Option<Self>, &str> {
        let named = ZONE_IN_TEXT.find_iter(text).find_map(|found| found.as_str().parse().ok());
        match ZONE_INITIALS.find(text) {
            Some(initials) if named.is_none() => Err(initials.as_str()),
            _ => Ok(named),
        }
    }
}

fn offset(text: &str) -> Option<Offset> {
    let (sign, digits) = text.split_at_checked(1)?;
    let digits: u32 = digits.replace(':', "").parse().ok().filter(|_| matches!(sign, "+" | "-"))?;
    let (hours, minutes) = if text.len() > 3 { (digits / 100, digits % 100) } else { (digits, 0) };
    let seconds = (hours <= 18 && minutes < 60).then(|| hours as i32 * 3_600 + minutes as i32 * 60)?;
    Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()
}

/// How to read a date whose parts could be told apart in more than one way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
    /// Year first with any marks, which is never tried unless a header says so.
    StatedYmd,
}

impl DateOrder {
    pub(crate) const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    /// The order in a header such as `Date (dd/mm/yyyy)`.
    pub(crate) fn in_header(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let words: Vec<_> =
            text.split(|sign: char| !sign.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        words.windows(3).find_map(|words| match words {
            ["d" | "dd" | "tt" | "jj", "m" | "mm", "yy" | "yyyy" | "jj" | "jjjj" | "aa" | "aaaa"] => {
                Some(Self::Dmy)
            }
            ["m" | "mm", "d" | "dd", "yy" | "yyyy"] => Some(Self::Mdy),
            ["yy", "m" | "mm", "d" | "dd"] => Some(Self::StatedYmd),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stamp {
    Instant(Timestamp),
    /// On the clock of a zone that the text doesn't name.
    Local(DateTime),
}

impl Stamp {
    /// Reads any usual spelling but a spreadsheet's count of days, which looks like any other number.
    pub(crate) fn read(text: &str, order: DateOrder) -> Option<Self> {
        if text.as_bytes().get(4) == Some(&b'-') && text.len() >= 16 {
            match text.parse() {
                Ok(instant) => return Some(Self::Instant(instant)),
                Err(_) if text.len() == 19 && text.as_bytes()[16] == b':' => {
                    return text.parse().ok().map(Self::Local).or_else(|| spelled(text, order));
                }
                Err(_) => {}
            }
        }
        epoch(text).map(Self::Instant).or_else(|| match COMPACT.captures(text) {
            Some(found) => {
                let part = |nth, default| found.get(nth).map_or(default, |part| part.as_str());
                let [year, month, day, hour, minute, second] = [1, 2, 3, 4, 5, 6].map(|nth| part(nth, "00"));
                spelled(&format!("{year}-{month}-{day} {hour}:{minute}:{second}{}", part(7, "")), order)
            }
            None => spelled(text, order),
        })
    }

    /// Reads a text on which every order of a date's parts agrees.
    pub(crate) fn read_sure(text: &str) -> Option<Self> {
        let mut stamps = DateOrder::ALL.into_iter().filter_map(|order| Self::read(text, order));
        stamps.next().filter(|first| stamps.all(|other| other == *first))
    }

    /// Days since 1899-12-30, to the second.
    pub(crate) fn read_serial(text: &str) -> Option<Self> {
        let days = Number::of(text).value(Decimal::Point).filter(|days| SERIAL_DAYS.contains(days))?;
        let since = SignedDuration::from_secs((days * 86_400.0).round() as i64);
        date(1899, 12, 30).at(0, 0, 0, 0).checked_add(since).ok().map(Self::Local)
    }

    /// Reads by a strftime format.
    pub(crate) fn read_as(text: &str, format: &str) -> Option<Self> {
        let parts = BrokenDownTime::parse(format, text).ok()?;
        let instant = parts.to_timestamp().map(|instant| Self::Instant(instant.into()));
        instant.or_else(|_| parts.to_datetime().map(Self::Local)).ok()
    }

    /// Of an hour that the clocks repeat, this takes the first.
    pub(crate) fn in_zone(self, zone: &Zone) -> Option<Timestamp> {
        match self {
            Self::Instant(instant) => Some(instant),
            Self::Local(local) => zone.0.to_timestamp(local).ok().map(Timestamp::from),
        }
    }
}

/// Whether `text` is a time of day alone.
pub(crate) fn is_clock(text: &str) -> bool {
    CLOCK.find(text).is_some_and(|found| found.len() == text.len())
}

/// An exponent is left out: a spreadsheet that shows 1.78E+12 has thrown the time away.
fn epoch(text: &str) -> Option<Timestamp> {
    if !text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b',')) {
        return None;
    }
    let whole = text.parse().ok().map(Timestamp::from_epoch_integer);
    let number = whole.or_else(|| Number::of(text).value(Decimal::Point).map(Timestamp::from_epoch_float));
    number?.ok().filter(|time| PLAUSIBLE.contains(time))
}

fn spelled(text: &str, order: DateOrder) -> Option<Stamp> {
    let text = &text.replace(['\u{a0}', '\u{202f}'], " ");
    let Some(clock) = CLOCK.captures(text) else {
        return Some(Stamp::Local(day(text, order)?.into()));
    };
    let span = clock.get_match().range();
    let day = day(&format!("{} {}", &text[..span.start], &text[span.end..]), order)?;
    let (hour, minute): (i64, i64) = (clock[1].parse().ok()?, clock[2].parse().ok()?);
    let seconds: f64 = clock.get(3).map_or(Some(0.0), |part| part.as_str().replace(',', ".").parse().ok())?;
    let hour = match clock.get(4).map(|half| half.as_str()) {
        Some(_) if hour > 12 => return None,
        Some(half) => hour % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 },
        None => hour,
    };
    let millis = (hour * 60 + minute) * 60_000 + (seconds * 1e3 + 1e-6) as i64;
    // Some loggers end a day at 24:00.
    let is_valid = minute < 60 && seconds < 61.0 && millis <= 86_400_000;
    let local =
        DateTime::from(day).checked_add(SignedDuration::from_millis(millis)).ok().filter(|_| is_valid)?;
    let offset = match (clock.get(5), clock.get(6)) {
        (_, Some(text)) => offset(text.as_str())?,
        (Some(_), None) => Offset::UTC,
        (None, None) => return Some(Stamp::Local(local)),
    };
    Some(Stamp::Instant(offset.to_timestamp(local).ok()?.into()))
}

fn day(text: &str, order: DateOrder) -> Option<Date> {
    let (mut numbers, mut named) = (Vec::new(), None);
    let parts = text.split([' ', '-', '/', '.', ',', '年', '月', '日']).filter(|part| !part.is_empty());
    for part in parts.map(str::to_lowercase) {
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| part.strip_suffix(end)).unwrap_or(&part);
        let among =
            |words: &str| words.split(' ').position(|word| part.len() >= 3 && word.starts_with(&part));
        match (digits.parse::<u16>(), among(MONTHS)) {
            (Ok(number), _) if matches!(digits.len(), 1 | 2 | 4) => numbers.push(number as i16),
            (_, Some(month)) if named.is_none() => named = Some(month as i16 + 1),
            _ if part == "at" || among(WEEKDAYS).is_some() => {}
            _ => return None,
        }
    }
    let (year, month, day) = match (&numbers[..], named, order) {
        (&[year @ 100..=9_999, day], Some(month), _) | (&[day, year], Some(month), _) => (year, month, day),
        (&[year @ 100..=9_999, month, day], None, _) => (year, month, day),
        (&[day, month, year], None, DateOrder::Dmy) => (year, month, day),
        (&[month, day, year], None, DateOrder::Mdy) => (year, month, day),
        // With other marks, a short year comes first too seldom to be worth a question on every file.
        (&[year, month, day], None, DateOrder::Ymd) if text.contains('-') => (year, month, day),
        (&[year, month, day], None, DateOrder::StatedYmd) => (year, month, day),
        _ => return None,
    };
    let year = match year {
        0..=68 => year + 2_000,
        69..=99 => year + 1_900,
        1_900..=2_199 => year,
        _ => return None,
    };
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
}

#[test]
fn the_usual_spellings_give_one_moment() {
    let moment = |text| Stamp::read_sure(text).and_then(|stamp| stamp.in_zone(Zone::UTC));
    for text in [
        "2026-06-21T14:05:00Z",
        "2026-06-21 16:05:00+02",
        "2026-06-21 14:05:00 UTC",
        "2026-06-21 15:05:00 +0100",
        "2026-6-21 14:05",
        "2026.06.21 14:05:00,000",
        "21/06/26 14:05",
        "6/21/2026, 2:05:00\u{202f}PM",
        "6/21/26 2:05p",
        "21-Jun-2026 14:05",
        "June 21st, 2026 at 2:05 p.m.",
        "Sun, 21 Jun 2026 14:05:00 GMT",
        "Sun Jun 21 14:05:00 2026",
        "20260621T140500Z",
        "20260621140500",
        "1782050700",
        "1782050700000.0",
    ] {
        assert_eq!(moment(text), Some(Timestamp(1_782_050_700_000)), "{text}");
    }
    assert_eq!(moment("2026-06-20 24:00:00"), moment("21.06.2026 12:00 AM"));
    for text in
        ["01/06/2026", "21-06-26", "2026-02-30", "2026-06-21 14:05 CST", "1.78E+12", "46194.5", "14:05"]
    {
        assert_eq!(moment(text), None, "{text}");
    }
}
