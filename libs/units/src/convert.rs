//! Converting between units, including rates such as `km/h` and `µmol m-2 s-1`.

use compact_str::CompactString as Name;

use crate::table::{Dimension, Unit, look_up, tidy};

/// Rates that have a symbol of their own.
const SHORT_RATES: [(&str, &str); 11] = [
    ("mph", "mi/h"),
    ("kmh kph kmph", "km/h"),
    ("mps ms", "m/s"),
    ("kn kt kts knot knots", "nmi/h"),
    ("lpm", "L/min"),
    ("gpm", "gal/min"),
    ("cfm", "ft3/min"),
    ("cfs", "ft3/s"),
    ("lph", "L/h"),
    ("gph", "gal/h"),
    ("wm2", "W/m2"),
];

/// All that a spelling may mean: `m_s` is a speed, or a millisecond.
pub(crate) fn find(spelling: &str) -> Vec<Unit> {
    let lower = tidy(spelling).to_lowercase();
    let short = SHORT_RATES.iter().find(|(names, _)| names.split(' ').any(|name| name == lower));
    look_up(spelling).iter().copied().chain(rate(short.map_or(spelling, |(_, long)| long))).collect()
}

/// A unit that is divided by a time, an area or both, however the division is written.
fn rate(spelling: &str) -> Option<Unit> {
    let mut text =
        spelling.replace(['(', ')', '^'], "").replace('⁻', "-").replace('¹', "1").replace('²', "2");
    for (power, divisor) in [("-1", ""), ("-2", "2"), (" per ", "/"), ("_per_", "/")] {
        text = text.replace(power, divisor);
    }
    // With no slash, the first word is divided by the others.
    let (above, below) = text.split_once('/').or_else(|| text.trim().split_once([' ', '_', '.', '·']))?;
    let mut unit = Unit { zero: 0.0, ..*look_up(above).first()? };
    let as_one = Some(look_up(below)).filter(|units| !units.is_empty()).map(|_| vec![below]);
    for word in as_one.unwrap_or_else(|| below.split(['/', ' ', '_', '.', '·', '*']).collect()) {
        let Some(divisor) = look_up(word).first() else {
            if word.is_empty() { continue } else { return None }
        };
        let place = [Dimension::Area, Dimension::Time].iter().position(|one| *one == divisor.dimension)?;
        unit.per[place].replace(divisor.dimension).is_none().then_some(())?;
        unit.size /= divisor.size;
    }
    (unit.per != [None; 2]).then_some(unit)
}

pub fn is_known(spelling: &str) -> bool {
    !find(spelling).is_empty()
}

/// From one unit to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    from_zero: f64,
    scale: f64,
    to_zero: f64,
    is_of_ratios: bool,
}

impl Conversion {
    pub const NONE: Self = Self { from_zero: 0.0, scale: 1.0, to_zero: 0.0, is_of_ratios: false };

    /// What a difference is multiplied by.
    pub fn scale(self) -> f64 {
        self.scale
    }

    /// Whether it is between units of parts in parts, such as percent and ppm.
    pub fn is_of_ratios(self) -> bool {
        self.is_of_ratios
    }

    pub fn apply(self, value: f64) -> f64 {
        if self == Self::NONE { value } else { (value - self.from_zero) * self.scale + self.to_zero }
    }
}

/// Converts to one unit, which may be any text.
pub struct Converter {
    spelling: Name,
    units: Vec<Unit>,
}

impl Converter {
    pub fn to(spelling: &str) -> Self {
        Self { spelling: spelling.trim().into(), units: find(spelling) }
    }

    /// `None` unless `unit` is spelled as ours is, or both are known and measure the same thing.
    pub fn from(&self, unit: &str) -> Option<Conversion> {
        if unit.trim() == self.spelling {
            return Some(Conversion::NONE);
        }
        find(unit).iter().find_map(|from| {
            let to = self.units.iter().find(|to| (to.dimension, to.per) == (from.dimension, from.per))?;
            let conversion = Conversion {
                from_zero: from.zero,
                scale: from.size / to.size,
                to_zero: to.zero,
                is_of_ratios: to.dimension == Dimension::Ratio,
            };
            Some(if from == to { Conversion::NONE } else { conversion })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_convert_under_their_usual_spellings() {
        for (value, from, to, wanted) in [
            (71.6, "°F", "celsius", 22.0),
            (-40.0, "ºC", "deg F", -40.0),
            (0.0, "Cel", "K", 273.15),
            (32.0, "degrees_Fahrenheit", "kelvin", 273.15),
            (55.0, "% RH", "percent", 55.0),
            (0.55, "fraction", "%RH", 55.0),
            (1.0, "atm", "hPa", 1_013.25),
            (29.92, "inHg", "mbar", 1_013.207_481_19),
            (1.0, "PSI", "kPa", 6.894_757_293),
            (0.2, "MPa", "bar", 2.0),
            (12.0, "inches", "ft", 1.0),
            (250.0, "mm", "m", 0.25),
            (3_300.0, "mV", "Volts", 3.3),
            (0.04, "%", "ppm", 400.0),
            (400.0, "µmol/mol", "ppb", 400_000.0),
            (35.0, "μg/m³", "mg/m3", 0.035),
            (500.0, "ug/L", "mg/L", 0.5),
            (1.5, "dS/m", "µS/cm", 1_500.0),
            (150.0, "mS/m", "mS/cm", 1.5),
            (7.0, "PH", "pH", 7.0),
            (50.0, "*F", "oC", 10.0),
            (2.0, "mWS", "kPa", 19.613_3),
            (72.0, "km/h", "m s-1", 20.0),
            (100.0, "MPH", "metres per second", 44.704),
            (3_600.0, "knots", "m/s", 1_852.0),
            (0.5, "in/hr", "mm/h", 12.7),
            (6.0, "m³/h", "l/min", 100.0),
            (1.0, "gpm", "L/min", 3.785_411_784),
            (250.0, "ml", "litres", 0.25),
            (2_500.0, "Wh", "kwh", 2.5),
            (1.0, "kWh", "MJ", 3.6),
            (1.5, "MW", "kW", 1_500.0),
            (20.0, "mA", "A", 0.02),
            (2.0, "lbs", "g", 907.184_74),
            (12.0, "klx", "lux", 12_000.0),
            (800.0, "W/m²", "kW m-2", 0.8),
            (100.0, "J/cm2", "MJ/m²", 1.0),
            (1_000.0, "µmol m⁻² s⁻¹", "mol/m2/d", 86.4),
            (1_000.0, "umol/s/m2", "mmol/(m²·s)", 1.0),
            (180.0, "°", "rad", std::f64::consts::PI),
            (90.0, "min", "h", 1.5),
            (9.0, "furlongs", "furlongs", 9.0),
        ] {
            let found = Converter::to(to).from(from).expect(from).apply(value);
            assert!((found - wanted).abs() < 1e-8, "{value} {from} gave {found} {to}");
        }
    }

    #[test]
    fn a_unit_is_never_guessed() {
        for (from, to) in [
            ("MA", "A"),
            ("mwh", "Wh"),
            ("MG", "g"),
            ("MV", "V"),
            ("mPa", "Pa"),
            ("ppm", "mg/L"),
            ("%RH", "ppm"),
            ("V", "celsius"),
            ("mw", "W"),
            ("mm/h", "mm"),
            ("W", "kWh"),
            ("lux", "W/m2"),
            ("°", "°C"),
        ] {
            assert_eq!(Converter::to(to).from(from), None, "{from} to {to}");
        }
    }
}
