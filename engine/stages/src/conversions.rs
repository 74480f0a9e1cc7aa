//! Conversions between the units that readings bring with them.

use swale_units::{Conversion, Converter};

use crate::memo::Memo;

/// Remembers each pair of units, as finding one's conversion is slow.
#[derive(Default)]
pub(crate) struct Conversions(Memo<Option<Conversion>>);

impl Conversions {
    /// None if the two measure different things, or either is unknown and they are spelled differently.
    pub(crate) fn between(&self, from: &str, to: &str) -> Option<Conversion> {
        if from == to {
            return Some(Conversion::NONE);
        }
        let pair = compact_str::format_compact!("{from}\n{to}");
        self.0.get(&pair, || Converter::to(to).from(from))
    }
}

/// To 15 significant digits, so that 71.6 °F is 22 °C, and 176 °F lies inside a range that ends at 80.
pub(crate) fn without_rounding_noise(value: f64) -> f64 {
    if !(1e-7..1e14).contains(&value.abs()) {
        return value;
    }
    let scale = 10_f64.powi(14 - value.abs().log10().floor() as i32);
    (value * scale).round() / scale
}
