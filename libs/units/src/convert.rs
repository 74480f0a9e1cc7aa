//! The units that convert, under their usual spellings. docs/kinds/ingestion.md lists them.

use std::sync::LazyLock;

use compact_str::CompactString as Name;
use foldhash::HashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Dimension {
    Temperature,
    RelativeHumidity,
    Pressure,
    Length,
    Voltage,
    /// Parts in parts. Going from these to mass in a volume would take a density, so it is never done.
    Ratio,
    MassInVolume,
    Conductivity,
    Acidity,
}

/// A value in this unit is `(value - zero) * size` in its dimension's base unit.
#[derive(Debug)]
struct Unit {
    dimension: Dimension,
    size: f64,
    zero: f64,
    /// Separated by spaces, and as [`tidy`] leaves them. One in lower case matches in any case, unless it
    /// follows `=`: then case tells milli from mega, and it must match as written.
    spellings: &'static str,
}

const fn unit(dimension: Dimension, size: f64, spellings: &'static str) -> Unit {
    Unit { dimension, size, zero: 0.0, spellings }
}

const UNITS: &[Unit] = {
    use Dimension::*;
    &[
        unit(
            Temperature,
            1.0,
            "celsius centigrade c °c ℃ cel degc degreec degreesc degreecelsius degreescelsius °celsius",
        ),
        Unit {
            zero: 32.0,
            ..unit(
                Temperature,
                5.0 / 9.0,
                "fahrenheit f °f ℉ degf degreef degreesf degreefahrenheit degreesfahrenheit °fahrenheit",
            )
        },
        Unit { zero: 273.15, ..unit(Temperature, 1.0, "kelvin kelvins k °k degk") },
        unit(RelativeHumidity, 1.0, "%rh rh rh% %r.h. %hr %rf percentrh relativehumidity % percent pct"),
        unit(RelativeHumidity, 100.0, "fraction ratio"),
        unit(Pressure, 1.0, "pa pascal pascals"),
        unit(Pressure, 1e2, "hpa hectopascal hectopascals mbar mb millibar millibars"),
        unit(Pressure, 1e3, "kpa kilopascal kilopascals cbar cb centibar centibars"),
        unit(Pressure, 1e4, "dbar decibar decibars"),
        unit(Pressure, 1e5, "bar bars"),
        unit(Pressure, 1e6, "=MPa megapascal megapascals"),
        unit(Pressure, 101_325.0, "atm atmosphere atmospheres"),
        unit(Pressure, 101_325.0 / 760.0, "torr"),
        unit(Pressure, 133.322_387_415, "mmhg"),
        unit(Pressure, 25.4 * 133.322_387_415, "inhg"),
        unit(Pressure, 9.806_65, "mmh2o"),
        unit(Pressure, 98.066_5, "cmh2o"),
        unit(Pressure, 9_806.65, "mh2o"),
        unit(Pressure, 0.453_592_37 * 9.806_65 / (0.025_4 * 0.025_4), "psi"),
        unit(Length, 1e-6, "um micron microns micrometre micrometres micrometer micrometers"),
        unit(Length, 1e-3, "mm millimetre millimetres millimeter millimeters"),
        unit(Length, 1e-2, "cm centimetre centimetres centimeter centimeters"),
        unit(Length, 1.0, "=m metre metres meter meters"),
        unit(Length, 1e3, "km kilometre kilometres kilometer kilometers"),
        unit(Length, 0.025_4, "in inch inches"),
        unit(Length, 0.304_8, "ft foot feet"),
        unit(Length, 0.914_4, "yd yard yards"),
        unit(Length, 1_609.344, "mi mile miles"),
        unit(Voltage, 1e-6, "uv microvolt microvolts"),
        unit(Voltage, 1e-3, "=mV =mv millivolt millivolts"),
        unit(Voltage, 1.0, "v vdc volt volts"),
        unit(Voltage, 1e3, "kv kilovolt kilovolts"),
        unit(Ratio, 1e-3, "ppb ppbv partsperbillion nmol/mol"),
        unit(Ratio, 1.0, "ppm ppmv partspermillion umol/mol"),
        unit(Ratio, 1e3, "‰ permille mmol/mol"),
        unit(Ratio, 1e4, "% percent pct %vol vol%"),
        unit(Ratio, 1e6, "fraction ratio mol/mol m3/m3"),
        unit(MassInVolume, 1e-6, "ug/m3"),
        unit(MassInVolume, 1e-3, "=mg/m3 ug/l"),
        unit(MassInVolume, 1.0, "g/m3 mg/l"),
        unit(MassInVolume, 1e3, "kg/m3 g/l mg/ml"),
        unit(Conductivity, 1e-2, "us/m"),
        unit(
            Conductivity,
            1.0,
            "us/cm umho/cm umhos/cm microsiemens/cm microsiemenspercentimetre microsiemenspercentimeter",
        ),
        unit(Conductivity, 10.0, "=mS/m =ms/m"),
        unit(
            Conductivity,
            1e3,
            "ms/cm ds/m mmho/cm mmhos/cm millisiemens/cm millisiemenspercentimetre millisiemenspercentimeter",
        ),
        unit(Conductivity, 1e4, "s/m siemenspermetre siemenspermeter"),
        unit(Conductivity, 1e6, "s/cm"),
        unit(Acidity, 1.0, "ph"),
    ]
};

/// `%` is in two dimensions, so a spelling may have several units.
static BY_SPELLING: LazyLock<HashMap<&str, Vec<&Unit>>> = LazyLock::new(|| {
    let mut units: HashMap<_, Vec<_>> = HashMap::default();
    for unit in UNITS {
        for spelling in unit.spellings.split(' ') {
            units.entry(spelling).or_default().push(unit);
        }
    }
    units
});

/// Drops spaces and underscores, and makes look-alike characters one.
fn tidy(spelling: &str) -> Name {
    let kept = spelling.chars().filter(|&letter| !letter.is_whitespace() && !matches!(letter, '_' | '^'));
    kept.map(|letter| match letter {
        '\u{b5}' | '\u{3bc}' => 'u',
        'º' | '˚' => '°',
        '₂' => '2',
        '³' => '3',
        other => other,
    })
    .collect()
}

fn find(spelling: &str) -> &'static [&'static Unit] {
    let tidy = tidy(spelling);
    let found =
        BY_SPELLING.get(&*tidy.to_lowercase()).or_else(|| BY_SPELLING.get(&*(Name::const_new("=") + &tidy)));
    found.map_or(&[], Vec::as_slice)
}

pub(crate) fn is_known(spelling: &str) -> bool {
    !find(spelling).is_empty()
}

/// Converts to one unit, which may be any text.
pub struct Converter {
    spelling: Name,
    units: &'static [&'static Unit],
}

impl Converter {
    pub fn to(spelling: &str) -> Self {
        Self { spelling: spelling.trim().into(), units: find(spelling) }
    }

    /// `None` unless `from` is spelled as our unit is, or both are known and measure the same thing.
    pub fn convert(&self, value: f64, from: &str) -> Option<f64> {
        if from.trim() == self.spelling {
            return Some(value);
        }
        let (from, to) = find(from).iter().find_map(|from| {
            self.units.iter().find(|to| to.dimension == from.dimension).map(|to| (from, to))
        })?;
        Some((value - from.zero) * (from.size / to.size) + to.zero)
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
            (9.0, "furlongs", "furlongs", 9.0),
        ] {
            let found = Converter::to(to).convert(value, from).unwrap();
            assert!((found - wanted).abs() < 1e-8, "{value} {from} gave {found} {to}");
        }
    }

    #[test]
    fn a_unit_is_never_guessed() {
        for (from, to) in [
            ("MV", "V"),
            ("mPa", "Pa"),
            ("ppm", "mg/L"),
            ("%RH", "ppm"),
            ("V", "celsius"),
            ("MW", "mW"),
            ("°", "°C"),
        ] {
            assert_eq!(Converter::to(to).convert(1.0, from), None, "{from} to {to}");
        }
    }

    #[test]
    fn every_spelling_can_be_found_and_means_one_thing_in_its_dimension() {
        for unit in UNITS {
            for spelling in unit.spellings.split(' ').map(|spelling| spelling.trim_start_matches('=')) {
                let found = find(spelling).iter().filter(|other| other.dimension == unit.dimension);
                assert_eq!(found.map(|other| other.size).collect::<Vec<_>>(), [unit.size], "{spelling}");
            }
        }
    }
}
