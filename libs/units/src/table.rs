//! The units that convert, under their usual spellings. docs/reference/kinds/ingestion.md lists them.

use std::sync::LazyLock;

use compact_str::CompactString as Name;
use foldhash::HashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dimension {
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
    Amount,
    Time,
    Area,
    Volume,
    Mass,
    Power,
    Energy,
    Current,
    Illuminance,
    Angle,
    Frequency,
}

/// A value in this unit is `(value - zero) * size` in its dimension's base unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Unit {
    pub(crate) dimension: Dimension,
    /// What it is divided by, as time is in a speed. Time comes last.
    pub(crate) per: [Option<Dimension>; 2],
    pub(crate) size: f64,
    pub(crate) zero: f64,
}

/// A unit that uom lacks, or that people spell in ways that it doesn't know.
struct Row {
    dimension: Dimension,
    size: f64,
    zero: f64,
    /// Separated by spaces, and as [`tidy`] leaves them. One in lower case matches in any case, unless it
    /// follows `=`: then case tells milli from mega, and it must match as written.
    spellings: &'static str,
}

const fn row(dimension: Dimension, size: f64, spellings: &'static str) -> Row {
    Row { dimension, size, zero: 0.0, spellings }
}

const OWN: &[Row] = {
    use Dimension::*;
    &[
        row(
            Temperature,
            1.0,
            "celsius centigrade c °c =oC ℃ cel degc degreec degreesc degreecelsius degreescelsius °celsius",
        ),
        Row {
            zero: 32.0,
            ..row(
                Temperature,
                5.0 / 9.0,
                "fahrenheit f °f =oF ℉ degf degreef degreesf degreefahrenheit degreesfahrenheit °fahrenheit",
            )
        },
        Row { zero: 273.15, ..row(Temperature, 1.0, "kelvin kelvins k °k degk") },
        row(RelativeHumidity, 1.0, "%rh rh rh% %r.h. %hr %rf percentrh relativehumidity % percent pct"),
        row(RelativeHumidity, 100.0, "fraction ratio"),
        row(Pressure, 1.0, "pa pascal pascals"),
        row(Pressure, 1e2, "hpa hectopascal hectopascals mbar mb millibar millibars"),
        row(Pressure, 1e3, "kpa kilopascal kilopascals cbar cb centibar centibars"),
        row(Pressure, 1e4, "dbar decibar decibars"),
        row(Pressure, 1e5, "bar bars"),
        row(Pressure, 1e6, "=MPa megapascal megapascals"),
        row(Pressure, 101_325.0, "atm atmosphere atmospheres"),
        row(Pressure, 101_325.0 / 760.0, "torr"),
        row(Pressure, 133.322_387_415, "mmhg"),
        row(Pressure, 25.4 * 133.322_387_415, "inhg"),
        row(Pressure, 9.806_65, "mmh2o mmws mmwc"),
        row(Pressure, 98.066_5, "cmh2o cmws cmwc"),
        row(Pressure, 9_806.65, "mh2o mws mwc"),
        row(Pressure, 25.4 * 9.806_65, "inh2o inwc inwg"),
        row(Pressure, 304.8 * 9.806_65, "fth2o ftwc"),
        row(Pressure, 0.453_592_37 * 9.806_65 / (0.025_4 * 0.025_4), "psi"),
        row(Length, 1e-6, "um micron microns micrometre micrometres micrometer micrometers"),
        row(Length, 1e-3, "mm l/m2 millimetre millimetres millimeter millimeters"),
        row(Length, 1e-2, "cm centimetre centimetres centimeter centimeters"),
        row(Length, 1.0, "=m metre metres meter meters"),
        row(Length, 1e3, "km kilometre kilometres kilometer kilometers"),
        row(Length, 0.025_4, "in inch inches"),
        row(Length, 0.304_8, "ft foot feet"),
        row(Length, 0.914_4, "yd yard yards"),
        row(Length, 1_609.344, "mi mile miles"),
        row(Voltage, 1e-6, "uv microvolt microvolts"),
        row(Voltage, 1e-3, "=mV =mv millivolt millivolts"),
        row(Voltage, 1.0, "v vdc volt volts"),
        row(Voltage, 1e3, "kv kilovolt kilovolts"),
        row(Ratio, 1e-3, "ppb ppbv partsperbillion nmol/mol"),
        row(Ratio, 1.0, "ppm ppmv partspermillion umol/mol"),
        row(Ratio, 1e3, "‰ permille mmol/mol"),
        row(Ratio, 1e4, "% percent pct %vol vol%"),
        row(Ratio, 1e6, "fraction ratio mol/mol m3/m3"),
        row(MassInVolume, 1e-6, "ug/m3"),
        row(MassInVolume, 1e-3, "=mg/m3 ug/l"),
        row(MassInVolume, 1.0, "g/m3 mg/l"),
        row(MassInVolume, 1e3, "kg/m3 g/l mg/ml"),
        row(Conductivity, 1e-2, "us/m"),
        row(
            Conductivity,
            1.0,
            "us/cm umho/cm umhos/cm microsiemens/cm microsiemenspercentimetre microsiemenspercentimeter",
        ),
        row(Conductivity, 10.0, "=mS/m =ms/m"),
        row(
            Conductivity,
            1e3,
            "ms/cm ds/m mmho/cm mmhos/cm millisiemens/cm millisiemenspercentimetre millisiemenspercentimeter",
        ),
        row(Conductivity, 1e4, "s/m siemenspermetre siemenspermeter"),
        row(Conductivity, 1e6, "s/cm"),
        row(Acidity, 1.0, "ph"),
        row(Length, 1_852.0, "nmi"),
        row(Amount, 1.0, "mol"),
        row(Amount, 1e-3, "mmol"),
        row(Amount, 1e-6, "umol"),
        row(Time, 1.0, "sec secs"),
        row(Time, 60.0, "mins"),
        row(Time, 3_600.0, "hr hrs"),
        row(Current, 1.0, "amp amps"),
        row(Current, 1e-3, "=mA =ma milliamp milliamps"),
        row(Illuminance, 1.0, "lux"),
        row(Illuminance, 1e3, "klux"),
        row(Angle, std::f64::consts::PI / 180.0, "deg"),
        row(Volume, 1e-6, "=ml"),
        // uom has these to seven digits only.
        row(Volume, 3.785_411_784e-3, "gal gallon gallons usgal"),
        row(Volume, 4.546_09e-3, "impgal ukgal"),
        row(Mass, 0.453_592_37, "lb lbs pound pounds"),
        row(Mass, 1e3, "tonne tonnes"),
        row(Volume, 1.0, "cbm"),
        row(Volume, 0.028_316_846_592, "cuft"),
        row(Volume, 2.831_684_659_2, "ccf"),
        row(Energy, 1_055.055_852_62, "btu"),
        row(Energy, 1_055_055.852_62, "kbtu"),
        row(Energy, 105_505_585.262, "therm therms"),
        row(Energy, 4_184.0, "kcal"),
    ]
};

/// The names of uom's units that sensors use, without their prefixes. The symbols of the others would be mistaken.
const FROM_UOM: &str = "second minute hour day squaremeter squarefoot hectare acre liter cubicmeter cubicfoot gram ounce \
    watt watthour joule ampere lux footcandle degree radian hertz";
const PREFIXES: [&str; 9] = ["giga", "mega", "kilo", "hecto", "deci", "centi", "milli", "micro", "nano"];

/// `%` is in two dimensions, so a spelling may have several units.
type Index = HashMap<Name, Vec<Unit>>;

static BY_SPELLING: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for Row { dimension, size, zero, spellings } in OWN {
        let unit = Unit { dimension: *dimension, per: [None; 2], size: *size, zero: *zero };
        spellings.split(' ').for_each(|spelling| index.entry(spelling.into()).or_default().push(unit));
    }
    for (spelling, units) in from_uom() {
        // A symbol in another case, such as `kwh`, stands for a unit only if it is no other's.
        if units.len() == 1 {
            index.entry(spelling).or_insert(units);
        }
    }
    index
});

fn from_uom() -> Index {
    let mut index = Index::default();
    let mut add = |dimension, size: Option<f64>, [symbol, singular, plural]: [&str; 3]| {
        let [symbol, singular, plural] = [symbol, singular, plural].map(tidy);
        let bare = PREFIXES.iter().fold(singular.to_string(), |name, prefix| name.replace(prefix, ""));
        // Angles have minutes and seconds too, and `Ms` or `ks` is hardly ever a time.
        let is_odd = |size| match dimension {
            Dimension::Angle => !["degree", "radian"].contains(&&*bare),
            Dimension::Time => bare == "second" && (size > 1.0 || singular.starts_with("deci")),
            // Only litres are measured in tenths, and `dA` or `dg` is more often a word.
            _ if singular.starts_with("deci") => bare != "liter",
            Dimension::Power | Dimension::Energy | Dimension::Frequency | Dimension::Volume => false,
            // A logger that has only capitals writes `MA` for milliamps.
            _ => singular.starts_with("mega"),
        };
        let Some(size) = size.filter(|size| FROM_UOM.split(' ').any(|name| name == bare) && !is_odd(*size))
        else {
            return;
        };
        let unit = Unit { dimension, per: [None; 2], size, zero: 0.0 };
        let british =
            [&singular, &plural].map(|name| name.replace("meter", "metre").replace("liter", "litre").into());
        let case_matters = singular.starts_with("mega") || singular.starts_with("milli");
        let any_case = [singular, plural]
            .into_iter()
            .chain(british)
            .chain((!case_matters).then(|| symbol.to_lowercase()));
        for spelling in any_case.chain([Name::const_new("=") + &symbol]) {
            let units = index.entry(spelling).or_default();
            units.extend((!units.contains(&unit)).then_some(unit));
        }
    };
    macro_rules! add {
        ($($dimension:ident: $module:ident::$quantity:ident),*) => {$(
            for unit in uom::si::$module::units() {
                let one = format!("1 {}", unit.singular()).parse::<uom::si::f64::$quantity>();
                add(Dimension::$dimension, one.ok().map(|one| one.value), [unit.abbreviation(), unit.singular(), unit.plural()]);
            }
        )*};
    }
    add!(
        Time: time::Time, Area: area::Area, Volume: volume::Volume, Mass: mass::Mass, Power: power::Power,
        Energy: energy::Energy, Current: electric_current::ElectricCurrent, Illuminance: illuminance::Illuminance,
        Angle: angle::Angle, Frequency: frequency::Frequency
    );
    index
}

/// Drops spaces and underscores, and makes look-alike characters one. Loggers with no degree sign write `*F`.
pub(crate) fn tidy(spelling: &str) -> Name {
    let is_filler =
        |letter: char| letter.is_whitespace() || matches!(letter, '_' | '^' | '·' | '⋅' | '-' | 'Â');
    let kept = spelling.chars().filter(|&letter| !is_filler(letter));
    kept.map(|letter| match letter {
        '\u{b5}' | '\u{3bc}' => 'u',
        'º' | '˚' | '*' | '\u{fffd}' => '°',
        '₂' | '²' => '2',
        '³' => '3',
        other => other,
    })
    .collect()
}

/// The units that have a name or symbol of their own.
pub(crate) fn look_up(spelling: &str) -> &'static [Unit] {
    let tidy = tidy(spelling);
    let found =
        BY_SPELLING.get(&(Name::const_new("=") + &tidy)).or_else(|| BY_SPELLING.get(&tidy.to_lowercase()));
    found.map_or(&[], Vec::as_slice)
}

/// The spellings that are long enough to suggest for a misspelt one.
pub fn names() -> Vec<&'static str> {
    BY_SPELLING.keys().map(Name::as_str).filter(|name| name.len() > 4 && !name.starts_with('=')).collect()
}

/// Whether `text` is a slip for a name of the `unit`, as `celcius` is for `°C`.
pub fn is_misspelling(text: &str, unit: &str) -> bool {
    let (text, meant) = (tidy(text).to_lowercase(), look_up(unit));
    let is_near = |name: &str| strsim::osa_distance(&text, name) <= name.len() / 4;
    let mut names = BY_SPELLING.iter().filter(|(_, units)| units.iter().any(|one| meant.contains(one)));
    is_near(&tidy(unit).to_lowercase()) || names.any(|(name, _)| is_near(name.trim_start_matches('=')))
}

#[test]
fn every_spelling_can_be_found_and_means_one_thing_in_its_dimension() {
    for row in OWN {
        for spelling in row.spellings.split(' ').map(|spelling| spelling.trim_start_matches('=')) {
            let found = look_up(spelling).iter().filter(|other| other.dimension == row.dimension);
            assert_eq!(found.map(|other| other.size).collect::<Vec<_>>(), [row.size], "{spelling}");
        }
    }
}

#[test]
fn a_prefix_has_its_size_on_every_unit() {
    // Not metres, since `Mm` is a slip for `mm`.
    for base in ["g", "L", "W", "Wh", "J", "A", "V", "Hz", "lx"] {
        for (prefix, size) in [("u", 1e-6), ("m", 1e-3), ("k", 1e3), ("M", 1e6)] {
            let found =
                look_up(&format!("{prefix}{base}")).first().map(|unit| unit.size / look_up(base)[0].size);
            assert!(
                found.map_or(prefix == "M", |found| (found / size - 1.0).abs() < 1e-9),
                "{prefix}{base}: {found:?}"
            );
        }
    }
}
