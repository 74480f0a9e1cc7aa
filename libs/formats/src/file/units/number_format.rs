//! The unit in a workbook's number format, such as `0%` or `0.0 "°F"`.

use super::{could_be_a_unit, is_measure};

/// The most that a cell may have after its number.
const MAX_UNIT_BYTES: usize = 16;

pub(crate) struct CellUnit {
    unit: String,
    /// The cell shows its number times ten to this power.
    exponent: i32,
}

impl CellUnit {
    pub(crate) fn of(format: &str) -> Option<Self> {
        let (mut text, mut exponent, mut commas, mut has_digits) = (String::new(), 0, 0, false);
        let mut signs = format.chars();
        while let Some(sign) = signs.next() {
            match sign {
                // The further sections are for negative numbers, zero and text.
                ';' => break,
                '"' => text.extend(signs.by_ref().take_while(|sign| *sign != '"')),
                '\\' => text.extend(signs.next()),
                '[' => drop(signs.find(|sign| *sign == ']')),
                // These pad the cell with the next sign.
                '_' | '*' => drop(signs.next()),
                '0' | '#' | '?' => (text, commas, has_digits) = (String::new(), 0, true),
                ',' => commas += 1,
                '.' => {}
                '%' => {
                    exponent += 2;
                    text.push(sign);
                }
                _ => text.push(sign),
            }
            if text == "General" {
                (text, has_digits) = (String::new(), true);
            }
        }
        let unit = text.trim();
        // A bare degree sign doesn't say which scale, and `0,"K"` shows thousands.
        let is_vague = ["°", "º"].contains(&unit) || commas > 0 && (unit.len() == 1 || !is_measure(unit));
        let can_follow = unit.starts_with(|sign: char| sign.is_alphabetic() || "%°‰℃℉".contains(sign));
        let is_unit =
            has_digits && can_follow && unit.len() <= MAX_UNIT_BYTES && !is_vague && could_be_a_unit(unit);
        // Each comma after the last digit divides by a thousand.
        is_unit.then(|| Self { unit: unit.into(), exponent: exponent - 3 * commas })
    }

    /// With all its digits. The point is moved in the text, since 0.55 times 100 is not quite 55.
    pub(crate) fn show(&self, number: f64) -> String {
        let scaled = format!("{number}e{}", self.exponent).parse().unwrap_or(number);
        format!("{scaled} {}", self.unit)
    }
}
