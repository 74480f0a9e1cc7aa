//! Dates that are written as digits alone, such as 2024031400 or 140324.

use swale_events::Timestamp;

use super::source::Spelling;
use crate::Refusal;
use crate::file::layout::plain;
use crate::file::words::is_among;
use crate::time::{DAY_MILLIS, Stamp, Zone};

/// A Unix time that is further ahead counts from some other year, as LabVIEW's and NTP's do.
const MAX_AHEAD_MILLIS: i64 = 15 * 366 * DAY_MILLIS;
/// So many different minutes, all of them valid, are no Unix times that look like dates by chance.
const MINUTES_FOR_PROOF: usize = 12;

/// What the letters of a name such as `YYYYMMDD` stand for, in English, French and German.
const PATTERNS: [(&str, &str); 12] = [
    ("yyyymm aaaamm jjjjmm", "%Y%m"),
    ("yyyyddd yyyydoy", "%Y%j"),
    ("yyyymmdd aaaammjj aaaammdd jjjjmmtt", "%Y%m%d"),
    ("yyyymmddhh aaaammjjhh jjjjmmtthh", "%Y%m%d%H"),
    ("yyyymmddhhmm yyyymmddhhmi aaaammjjhhmn", "%Y%m%d%H%M"),
    ("ddmmyyyy ttmmjjjj", "%d%m%Y"),
    ("mmddyyyy", "%m%d%Y"),
    ("yymmdd", "%y%m%d"),
    ("ddmmyy", "%d%m%y"),
    ("mmddyy", "%m%d%y"),
    ("yymmddhh", "%y%m%d%H"),
    ("yymmddhhmm", "%y%m%d%H%M"),
];

/// The format that a column's name, or its unit, spells out.
pub(super) fn stated_format(label: &str) -> Option<&'static str> {
    let words = label.split(|sign: char| !sign.is_alphabetic()).map(plain);
    words.into_iter().find_map(|word| {
        let pattern = PATTERNS.iter().find(|(names, _)| is_among(names, &word));
        pattern.map(|(_, format)| *format)
    })
}

/// How to read a column whose `cells` are all as many digits. None if they are not, or if they are no dates.
pub(super) fn spelling(
    label: &str,
    cells: &[&str],
    keep_far_dates: bool,
) -> Result<Option<Spelling>, Refusal> {
    let cells: Vec<_> =
        cells.iter().copied().filter(|cell| cell.bytes().all(|byte| byte.is_ascii_digit())).collect();
    let Some(first) = cells.first().filter(|first| cells.iter().all(|cell| cell.len() == first.len())) else {
        return Ok(None);
    };
    let stamps = |format: &str| cells.iter().map(|cell| Stamp::read_as(cell, format)).collect::<Vec<_>>();
    let is_past = |format: &&str| {
        let year =
            |stamp: &Stamp| stamp.in_zone(Zone::UTC).is_some_and(|time| time.0 > -100 * 366 * DAY_MILLIS);
        let stamps = stamps(format);
        let read = stamps.iter().flatten().filter(|stamp| year(stamp)).count();
        read * 20 >= cells.len() * 19 && stamps.iter().flatten().any(|stamp| !stamp.is_future())
    };
    let of = |format: &str| Ok(Some(Spelling::OfDate(format.into())));
    if let Some(format) = stated_format(label).filter(|format| stamps(format).iter().any(Option::is_some)) {
        return of(format);
    }
    let names_a_date = ["dat", "day", "month", "fecha"].iter().any(|word| plain(label).contains(word));
    // The first is the usual one, which wins wherever it fits.
    let formats: &[&str] = match first.len() {
        6 if names_a_date => &["%Y%m", "%y%m%d", "%d%m%y", "%m%d%y"],
        7 if names_a_date => &["%Y%j"],
        8 if names_a_date => &["%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d%H"],
        10 => &["%Y%m%d%H", "%y%m%d%H%M", "%d%m%y%H%M", "%d%m%Y%H"],
        12 => &["%Y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y%H%M"],
        _ => return Ok(None),
    };
    let mut fitting: Vec<_> = formats.iter().copied().filter(is_past).collect();
    if fitting.first() == formats.first() && first.len() != 6 {
        return if matches!(first.len(), 8 | 12) { Ok(None) } else { of(formats[0]) };
    }
    if first.len() == 10 {
        let unix: Vec<_> = stamps("%s").into_iter().filter_map(|stamp| stamp?.in_zone(Zone::UTC)).collect();
        let earliest = unix.iter().min().copied().unwrap_or(Timestamp::MIN);
        let mut hours: Vec<_> = cells.iter().map(|cell| &cell[..8]).collect();
        hours.dedup();
        let is_ahead = Stamp::Instant(earliest).is_future();
        if fitting.is_empty() && !keep_far_dates && earliest > Timestamp::now() + MAX_AHEAD_MILLIS {
            return Err(Refusal::new(format!(
                "as Unix time, `{first}` is {earliest}, and every row is that far in the future; say how it is written \
                 with --time-format, which is '%s' if it is Unix time"
            )));
        }
        if !is_ahead && (hours.len() < 2 || cells.len() < MINUTES_FOR_PROOF) {
            fitting.clear();
        }
    }
    match fitting[..] {
        [] => Ok(None),
        [format] => of(format),
        // Those who write the time of day as digits too do so to sort by it, which takes the year in front.
        [format, ..] if first.len() >= 10 && format.starts_with("%y") => of(format),
        [one, other, ..] => Err(Refusal::new(format!(
            "`{first}` could be two dates; give --time-format '{one}' or '{other}'"
        ))),
    }
}
