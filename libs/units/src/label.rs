use crate::convert::is_known;

/// After `_` or a space, a short word is more often something else: `temp_in`, `probe_c`.
const ENDINGS: &str =
    "celsius fahrenheit kelvin degc degf hpa kpa mbar inhg mmhg psi ppm ppb mv mm cm pct percent";

/// The name and the unit in a label that has both: `Temp (°C)`, `RH, % (S/N 7)`, `level [m]`, `temperature_F`.
pub fn split_label(label: &str) -> Option<(&str, &str)> {
    let has_sign =
        |text: &str| text.starts_with(['°', 'º', '%', '℃', '℉']) || text.contains(['µ', 'μ', '²', '³']);
    let enclosed = label.match_indices(['(', '[', ',', '/']).find_map(|(at, mark)| {
        let unit = label[at + 1..].split([')', ']', '(', '[', ',']).next()?.trim();
        let is_rate = mark != "/" && unit.contains('/') && !unit.contains([' ', ':']);
        (is_known(unit) || has_sign(unit) || is_rate).then(|| (&label[..at], unit))
    });
    let ending = || {
        let (name, unit) = label.rsplit_once(['_', ' ', '-', '.'])?;
        let is = |word: &str| word.eq_ignore_ascii_case(unit);
        let is_degrees = (is("c") || is("f")) && name.to_lowercase().contains("temp");
        (is_degrees || has_sign(unit) || ENDINGS.split(' ').any(is)).then_some((name, unit))
    };
    let joined = || label.find(['°', '%']).map(|at| label.split_at(at)).filter(|(_, unit)| is_known(unit));
    let (name, unit) = enclosed.or_else(ending).or_else(joined)?;
    Some((name.trim_end_matches([' ', '_']), unit)).filter(|(name, _)| !name.is_empty())
}

#[test]
fn only_what_is_surely_a_unit_is_split_off() {
    for (label, name, unit) in [
        ("Air, °F (S/N: 7, S/N: 8)", "Air", "°F"),
        ("RH (%) S/N: 7,  #8", "RH", "%"),
        ("PM10(µg/m³)", "PM10", "µg/m³"),
        ("wind (north) [km/h]", "wind (north)", "km/h"),
        ("Soil_Temp_F", "Soil_Temp", "F"),
        ("level / mm", "level", "mm"),
        ("Air°C", "Air", "°C"),
    ] {
        assert_eq!(split_label(label), Some((name, unit)));
    }
    for label in ["probe(1,2)", "temp (indoor)", "temp_in", "probe_f", "Battery (S/N: 7)", "(°C)", "soil ph"]
    {
        assert_eq!(split_label(label), None, "{label}");
    }
}
