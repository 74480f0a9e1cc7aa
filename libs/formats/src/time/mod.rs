//! Dates and times as people, loggers and spreadsheets write them.

mod zone;

use std::ops::Range;
use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, date};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use regex::Regex;
use swale_events::Timestamp;

pub use self::zone::Zone;
pub(crate) use self::zone::{are_initials, offset, offsets_of, sure_offset_of};
use crate::number::{Decimal, Number};

/// The years 1980 to 2099. A number outside them is more likely a count, or 20260601.
const PLAUSIBLE: Range<Timestamp> = Timestamp(315_532_800_000)..Timestamp(4_102_444_800_000);
/// 1900010100, read as seconds.
const EARLIEST_HOUR_AS_UNIX: Timestamp = Timestamp(1_900_010_100_000);
/// The years of [`PLAUSIBLE`] in a spreadsheet's days.
const SERIAL_DAYS: Range<f64> = 29_221.0..73_051.0;
pub(crate) const DAY_MILLIS: i64 = 86_400_000;
pub(crate) const HOUR_MILLIS: i64 = 3_600_000;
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
static COMPACT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)^(\d{4})(\d\d)(\d\d)(?:[T_ :-]?(\d\d)(?::?(\d\d)(?::?(\d\d))?)?(Z|[+-]\d{4})?)?$")
});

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
        match epoch(text) {
            // As Unix time, a date and an hour such as 2024031400 would be in the 2030s.
            Some(unix) if text.len() == 10 && unix >= EARLIEST_HOUR_AS_UNIX => {
                let calendar = compact(text).filter(|stamp| is_future(unix) && !stamp.is_future());
                calendar.or(Some(Self::Instant(unix)))
            }
            Some(unix) => Some(Self::Instant(unix)),
            None => compact(text).or_else(|| spelled(text, order)),
        }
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

    /// Reads by a strftime format. A month or a year alone is its first day, and hour 24 is the end of the day.
    pub(crate) fn read_as(text: &str, format: &str) -> Option<Self> {
        let read = |text: &str| {
            let mut parts = BrokenDownTime::parse(format, text).ok()?;
            if let Ok(instant) = parts.to_timestamp() {
                return Some((Self::Instant(instant.into()), parts));
            }
            if parts.day().is_none() && parts.day_of_year().is_none() && parts.to_date().is_err() {
                parts.set_day(Some(1)).ok()?;
                parts.set_month(parts.month().or(Some(1))).ok()?;
            }
            Some((Self::Local(parts.to_datetime().ok()?), parts))
        };
        let at_hour_24 = |(at, _)| {
            let (stamp, parts) = read(&format!("{}23{}", &text[..at], &text[at + 2..]))?;
            let is_hour = parts.hour() == Some(23) && parts.minute().unwrap_or(0) == 0;
            stamp.plus(HOUR_MILLIS).filter(|_| is_hour)
        };
        read(text).map(|(stamp, _)| stamp).or_else(|| text.rmatch_indices("24").find_map(at_hour_24))
    }

    pub(crate) fn plus(self, millis: i64) -> Option<Self> {
        match self {
            Self::Instant(instant) => Some(Self::Instant(instant + millis)),
            Self::Local(local) => {
                local.checked_add(SignedDuration::from_millis(millis)).ok().map(Self::Local)
            }
        }
    }

    /// A local time is taken at `offset`, if there is one.
    pub(crate) fn at_offset(self, offset: Option<Offset>) -> Option<Self> {
        match (self, offset) {
            (Self::Local(local), Some(offset)) => {
                Some(Self::Instant(offset.to_timestamp(local).ok()?.into()))
            }
            _ => Some(self),
        }
    }

    pub(crate) fn is_future(self) -> bool {
        self.in_zone(Zone::UTC).is_some_and(is_future)
    }

    /// Of an hour that the clocks repeat, this takes the first.
    pub(crate) fn in_zone(self, zone: &Zone) -> Option<Timestamp> {
        match self {
            Self::Instant(instant) => Some(instant),
            Self::Local(local) => zone.0.to_timestamp(local).ok().map(Timestamp::from),
        }
    }
}

/// Whether no clock in any zone has come to `time` yet.
pub(crate) fn is_future(time: Timestamp) -> bool {
    time - Timestamp::now() > DAY_MILLIS
}

/// A time of day.
pub(crate) struct Clock {
    /// Since midnight.
    pub(crate) millis: i64,
    pub(crate) offset: Option<Offset>,
}

impl Clock {
    /// The time of day in `text`, and the text around it.
    pub(crate) fn find(text: &str) -> Option<(Self, [&str; 2])> {
        let found = CLOCK.captures(text)?;
        let (hour, minute): (i64, i64) = (found[1].parse().ok()?, found[2].parse().ok()?);
        let seconds: f64 =
            found.get(3).map_or(Some(0.0), |part| part.as_str().replace(',', ".").parse().ok())?;
        let hour = match found.get(4).map(|half| half.as_str()) {
            Some(_) if hour > 12 => return None,
            Some(half) => hour % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 },
            None => hour,
        };
        let millis = (hour * 60 + minute) * 60_000 + (seconds * 1e3 + 1e-6) as i64;
        // Some loggers end a day at 24:00.
        if minute >= 60 || seconds >= 61.0 || millis > DAY_MILLIS {
            return None;
        }
        let (before, mut after) = (&text[..found.get_match().start()], &text[found.get_match().end()..]);
        let mut offset = match (found.get(5), found.get(6)) {
            (_, Some(text)) => Some(offset(text.as_str())?),
            (Some(_), None) => Some(Offset::UTC),
            (None, None) => None,
        };
        let (word, rest) = after.split_once(' ').unwrap_or((after, ""));
        if !word.is_empty()
            && let Some(named) = sure_offset_of(word.trim_matches(['(', ')']))
        {
            (offset, after) = (offset.or(Some(named)), rest);
        }
        Some((Self { millis, offset }, [before, after]))
    }
}

/// Whether `text` is a time of day alone.
pub(crate) fn is_clock(text: &str) -> bool {
    matches!(Clock::find(text), Some((_, ["", ""])))
}

/// The number of a month, from its English name or the start of that.
pub(crate) fn month_named(word: &str) -> Option<i16> {
    let word = word.to_lowercase();
    let place = MONTHS.split(' ').position(|month| word.len() >= 3 && month.starts_with(&word));
    place.map(|place| place as i16 + 1)
}

/// A year of two digits is one from 1950 to 2049.
pub(crate) fn full_year(year: i16) -> Option<i16> {
    match year {
        0..=49 => Some(year + 2_000),
        50..=99 => Some(year + 1_900),
        1_800..=2_199 => Some(year),
        _ => None,
    }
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

/// Digits from the year on, such as 20260621T1405.
fn compact(text: &str) -> Option<Stamp> {
    let found = COMPACT.captures(text)?;
    let part = |nth, default| found.get(nth).map_or(default, |part| part.as_str());
    let [year, month, day, hour, minute, second] = [1, 2, 3, 4, 5, 6].map(|nth| part(nth, "00"));
    spelled(&format!("{year}-{month}-{day} {hour}:{minute}:{second}{}", part(7, "")), DateOrder::Ymd)
}

fn spelled(text: &str, order: DateOrder) -> Option<Stamp> {
    let text = &text.replace(['\u{a0}', '\u{202f}'], " ");
    match Clock::find(text) {
        // Of a period, as in `2026-06-21T14:00/2026-06-21T15:00`, the start counts.
        Some((clock, [before, after])) => {
            let after = if after.starts_with(['/', '-', '–']) && after.contains(':') { "" } else { after };
            let midnight = Stamp::Local(day(&format!("{before} {after}"), order)?.into());
            midnight.plus(clock.millis)?.at_offset(clock.offset)
        }
        // An hour alone, as in `2026-06-21T14`.
        None if text.len() == 13 && matches!(text.as_bytes(), [_, _, _, _, b'-', .., b'T' | b' ', _, _]) => {
            spelled(&format!("{text}:00"), order)
        }
        None => Some(Stamp::Local(day(text, order).or_else(|| month(text))?.into())),
    }
}

/// The first day of a month that stands alone: `2026-06`, `06/2026` or `June 2026`.
fn month(text: &str) -> Option<Date> {
    let (first, second) = text.split_once(['-', '/', ' '])?;
    let is_year = |part: &str| part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    let (year, month) = if is_year(first) { (first, second) } else { (second, first) };
    let is_number = month.len() <= 2 && !text.contains(' ');
    let month = if is_number { month.parse().ok()? } else { month_named(month)? };
    let year = year.parse().ok().filter(|number| is_year(year) && *number >= 100)?;
    Date::new(full_year(year)?, month.try_into().ok()?, 1).ok()
}

fn day(text: &str, order: DateOrder) -> Option<Date> {
    let (mut numbers, mut named) = (Vec::new(), None);
    let parts = text.split([' ', '-', '/', '.', ',', '年', '月', '日']).filter(|part| !part.is_empty());
    for part in parts.map(str::to_lowercase) {
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| part.strip_suffix(end)).unwrap_or(&part);
        let is_weekday = || part.len() >= 3 && WEEKDAYS.split(' ').any(|day| day.starts_with(&part));
        match (digits.parse::<u16>(), month_named(&part)) {
            (Ok(number), _) if matches!(digits.len(), 1 | 2 | 4) => numbers.push(number as i16),
            (_, Some(month)) if named.is_none() => named = Some(month),
            _ if part == "at" || is_weekday() => {}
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
    Date::new(full_year(year)?, month.try_into().ok()?, day.try_into().ok()?).ok()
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
        "20260621:1405",
        "2026062114:05",
        "2026-06-21T14:05:00.0/2026-06-21T14:06:00.0",
        "21.06.2026 14:05 - 21.06.2026 15:05",
        "Sun Jun 21 16:05:00 CEST 2026",
        "2026-06-21 10:05 AM EDT",
        "2026-06-22 00:05 AEST",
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
