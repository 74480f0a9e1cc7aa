//! The numbers that devices send for no reading. Any of them may also be a true value, so it counts only where it
//! stands well apart from the rest of its column.

use super::meaning::Heading;
use super::profile::Profile;

/// A DS18B20 holds 85 °C until it has measured, as after a loss of power.
const POWER_ON: [(f64, f64); 2] = [(85.0, 1.0), (185.0, 1.8)];
/// What the usual library gives for a DS18B20 that doesn't answer, in °C and °F.
const DISCONNECTED: [f64; 2] = [-127.0, -196.6];
/// Absolute zero in °C and °F, and what a MAX31865 gives for a shorted and for an open PT100.
const BROKEN_THERMOMETER: [f64; 7] = [-273.0, -273.1, -273.15, -273.2, -459.67, -242.02, 988.79];
/// Weather services write it for a wind from no one direction.
const VARIABLE_WIND: f64 = 990.0;
/// With either sign: loggers' rows of nines and eights, and the ends of 16 and 32 bits at the usual scales.
const MARKS: [f64; 34] = [
    999.0,
    999.9,
    999.99,
    999.999,
    9_999.0,
    9_999.9,
    9_999.99,
    99_999.0,
    99_999.9,
    999_999.0,
    9_999_999.0,
    6_999.0,
    7_999.0,
    888.88,
    8_888.0,
    327.67,
    327.68,
    3_276.7,
    3_276.8,
    32_767.0,
    32_768.0,
    655.35,
    6_553.5,
    65_535.0,
    2_147_483.647,
    2_147_483.648,
    214_748_364.7,
    214_748_364.8,
    2_147_483_647.0,
    2_147_483_648.0,
    4_294_967.295,
    42_949_672.95,
    429_496_729.5,
    4_294_967_295.0,
];
/// Marks that are often true values too.
const SMALL_MARKS: [f64; 6] = [-99.0, -99.9, -99.99, 99.9, 99.99, 255.0];
/// Instruments send such as 9.9e37 for an overload.
const HUGE: f64 = 1e30;

pub(super) fn is_suspect(value: f64) -> bool {
    MARKS.contains(&value.abs())
        || SMALL_MARKS.contains(&value)
        || DISCONNECTED.contains(&value)
        || POWER_ON.iter().any(|(mark, _)| *mark == value)
        || BROKEN_THERMOMETER.contains(&value)
        || value == VARIABLE_WIND
        || value <= -777.0 && has_one_digit(value)
        || value.abs() >= HUGE
}

/// As -7777 has. Above zero such a number is too often a reading.
fn has_one_digit(value: f64) -> bool {
    let text = value.abs().to_string();
    ['7', '8', '9'].iter().any(|digit| text.chars().all(|sign| sign == *digit || sign == '.'))
}

/// In the order in which they first came.
pub(super) fn of(heading: &Heading<'_>, profile: &Profile) -> Vec<f64> {
    profile.suspects.iter().copied().filter(|value| is_error(*value, heading, profile)).collect()
}

fn is_error(value: f64, heading: &Heading<'_>, profile: &Profile) -> bool {
    let is_signal_strength = heading.has(&["rssi", "rsrp", "dbm", "signal", "noise"]);
    if is_signal_strength && (-200.0..0.0).contains(&value) {
        return false;
    }
    let is_a_share =
        heading.is_in("%") || heading.has(&["hum*", "rh", "moist*", "batt*", "soc", "percent*", "pct"]);
    let fits_the_column = match value {
        VARIABLE_WIND => heading.is_named_as_a_direction(),
        255.0 => is_a_share || heading.is_temperature(),
        _ => heading.is_temperature() || !BROKEN_THERMOMETER.contains(&value),
    };
    if !fits_the_column {
        return false;
    }
    let Some((least, most)) = profile.range else {
        // A column with nothing else is of a sensor that is not there, unless the value is a likely one.
        return !(-100.0..=1_000.0).contains(&value);
    };
    let distance = (least - value).max(value - most);
    if let Some((_, degree)) = POWER_ON.iter().find(|(mark, _)| *mark == value) {
        let has_dropped_out = DISCONNECTED.iter().any(|mark| profile.suspects.contains(mark));
        let is_own_scale =
            heading.unit.is_none() || heading.is_in(if value == 85.0 { "celsius" } else { "fahrenheit" });
        let may_be_a_probe = heading.is_temperature()
            || heading.unit.is_none()
                && !heading.is_level()
                && (has_dropped_out || value == 85.0 && (profile.has_fractions || heading.has(&["probe"])));
        let least_distance =
            if has_dropped_out { 10.0 } else { (2.0 * (most - least) / degree).clamp(15.0, 35.0) };
        return is_own_scale && may_be_a_probe && distance / degree > least_distance;
    }
    if SMALL_MARKS.contains(&value) || (0.0..1_000.0).contains(&value) && value.fract() == 0.0 {
        let is_in_range = (0.0..=100.0).contains(&value) && (is_a_share || heading.is_level());
        return !is_in_range && distance > 0.6 * value.abs();
    }
    distance > 0.25 * value.abs()
}
