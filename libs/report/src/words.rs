//! Numbers, times and names as people read them.

use jiff::tz::{Offset, TimeZone};
use swale_crds::ingestion::Calibration;
use swale_events::Timestamp;

use crate::Key;

/// `no gaps`, `1 gap`, `10,080 gaps`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    match count {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{} {noun}s", Vec::from_iter(groups).join(",")),
    }
}

/// With each digit that a sensor gave. A computed value that has over six decimals is rounded.
pub(crate) fn exact(value: f64) -> String {
    // Fourteen digits leave out the noise of binary fractions.
    let text = (format!("{value:.13e}").parse().unwrap_or(value) + 0.0).to_string();
    let decimals = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    if decimals <= 6 && value.abs() < 1e14 { text } else { rounded(value) }
}

/// To two decimals, or as many more as give three significant digits.
pub(crate) fn rounded(value: f64) -> String {
    let size = value.abs();
    if size >= 1e18 || (size > 0.0 && size < 1e-6) {
        return format!("{value:.3e}");
    }
    let decimals = if size > 0.0 && size < 1.0 { 2 - size.log10().floor() as i32 } else { 2 };
    format!("{:.*}", decimals as usize, value + 0.0)
}

/// It is rounded down, so that only a time without any gap has 100%.
pub(crate) fn percent(share: f64) -> String {
    let tenths = (share * 1_000.0 + 1e-9).floor();
    format!("{}%", tenths / 10.0)
}

/// `45 s`, `5 min 30 s`, `2 h 5 min`, `3 d 4 h 5 min`.
pub(crate) fn length(millis: i64) -> String {
    let seconds = (millis + 500) / 1_000;
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3_600 % 24, "h"),
        (seconds / 60 % 60, "min"),
        (if seconds < 3_600 { seconds % 60 } else { 0 }, "s"),
    ];
    let parts =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}\u{a0}{unit}"));
    let text = Vec::from_iter(parts).join(" ");
    if text.is_empty() { "0\u{a0}s".into() } else { text }
}

pub(crate) fn local_time(time: Timestamp, zone: &TimeZone, format: &str) -> String {
    let Some(instant) = time.civil() else { return time.to_string() };
    let text = zone.to_datetime(instant).strftime(format).to_string();
    match repeated_hour(instant, zone) {
        Some(offset) => format!("{text} UTC{offset}"),
        None => text,
    }
}

/// The offset that tells a time from its twin, in the hour that comes twice when summer time ends.
pub(crate) fn repeated_hour(instant: jiff::Timestamp, zone: &TimeZone) -> Option<Offset> {
    let offset = zone.to_offset(instant);
    zone.to_ambiguous_timestamp(offset.to_datetime(instant)).is_ambiguous().then_some(offset)
}

pub(crate) fn symbol(unit: &str) -> &str {
    match unit {
        "celsius" => "°C",
        "fahrenheit" => "°F",
        "kelvin" => "K",
        "percent" => "%",
        other => other,
    }
}

/// Replaces what XML forbids, and what would turn the text around it backwards.
pub(crate) fn printable(text: &str) -> String {
    let is_unfit = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unfit, "\u{fffd}")
}

/// The node that a calibration or an exclusion names.
pub(crate) fn sensor(group: &Option<String>, node: &str) -> Key {
    Key { group: group.as_deref().map(Into::into), node: Some(node.into()) }
}

/// What it does to a reading, in order.
pub(crate) fn adjustment(calibration: &Calibration) -> String {
    let steps = [
        calibration.unit.as_ref().map(|unit| format!("read as {unit}")),
        calibration.scale.map(|scale| format!("scale {scale}")),
        calibration.offset.map(|offset| format!("offset {offset:+}")),
    ];
    let text = Vec::from_iter(steps.into_iter().flatten()).join(", ");
    if text.is_empty() { "none".into() } else { text }
}

#[test]
fn a_reading_keeps_its_digits_and_a_gap_never_rounds_to_full_coverage() {
    let shown = [123_493_434.0, 8.004, 0.1 + 0.2, -0.0, 55.0 / 3.0, 0.000_123_456_7, 1e300].map(exact);
    assert_eq!(shown, ["123493434", "8.004", "0.3", "0", "18.33", "0.000123", "1.000e300"]);
    assert_eq!([1.0, 0.999_99, 0.7, 0.0].map(percent), ["100%", "99.9%", "70%", "0%"]);
}
