//! Home Assistant's spelling of a unit, and the class of device that goes with it. It rejects an entity whose two don't fit.

use swale_units::{Conversion, Converter};

/// A class, words of which the quantity's name must have one if there are any, and the class's units.
/// A unit that fits no class is still shown.
const CLASSES: [(&str, &str, &str); 21] = [
    ("temperature", "", "°C °F K"),
    ("moisture", "moisture soil", "%"),
    ("humidity", "humid", "%"),
    ("battery", "batt", "%"),
    ("pressure", "", "Pa hPa kPa bar cbar mmHg inHg psi"),
    ("voltage", "", "V mV kV"),
    ("current", "", "A mA"),
    ("power", "", "W kW"),
    ("energy", "", "Wh kWh"),
    ("illuminance", "", "lx"),
    ("irradiance", "", "W/m²"),
    ("carbon_dioxide", "co2 dioxide", "ppm"),
    ("pm25", "pm25 pm2_5", "μg/m³"),
    ("precipitation", "rain precip", "mm cm in"),
    ("precipitation_intensity", "rain precip", "mm/h in/h"),
    ("wind_speed", "wind gust", "m/s km/h mph kn"),
    ("speed", "", "m/s km/h mph kn"),
    ("distance", "", "mm cm m km in ft"),
    ("volume_flow_rate", "", "L/min L/h m³/h"),
    ("signal_strength", "", "dBm"),
    ("frequency", "", "Hz"),
];

pub(super) fn unit_and_class<'a>(quantity: &str, unit: &'a str) -> (&'a str, Option<&'static str>) {
    let (converter, quantity) = (Converter::to(unit), quantity.to_lowercase());
    let is_same = |theirs: &&str| {
        let near = |conversion: Conversion| {
            [0.0, 1.0].iter().all(|value| (conversion.apply(*value) - value).abs() < 1e-9)
        };
        converter.from(theirs).is_some_and(near)
    };
    let mut spelling = unit;
    for (class, words, units) in CLASSES {
        if let Some(theirs) = units.split(' ').find(is_same) {
            spelling = theirs;
            if words.split(' ').any(|word| quantity.contains(word)) {
                return (theirs, Some(class));
            }
        }
    }
    (spelling, None)
}

#[test]
fn a_unit_gets_a_class_only_where_the_name_bears_it_out() {
    for (quantity, unit, expected) in [
        ("t", "celsius", ("°C", Some("temperature"))),
        ("t", "degF", ("°F", Some("temperature"))),
        ("humidity", "%RH", ("%", Some("humidity"))),
        ("soil_moisture", "percent", ("%", Some("moisture"))),
        ("vent", "percent", ("%", None)),
        ("battery", "mV", ("mV", Some("voltage"))),
        ("air", "millibars", ("hPa", Some("pressure"))),
        ("rain", "mm", ("mm", Some("precipitation"))),
        ("level", "mm", ("mm", Some("distance"))),
        ("light", "mol/m²/d", ("mol/m²/d", None)),
    ] {
        assert_eq!(unit_and_class(quantity, unit), expected);
    }
}
