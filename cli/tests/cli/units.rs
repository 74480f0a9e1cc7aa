//! A reading is converted from the unit that its column names, or is refused.

use serde_json::json;

use crate::{ingest, resource, swale};

#[test]
fn a_unit_counts_wherever_the_header_has_it_and_however_the_column_is_named() {
    for (header, alias, unit, given, wanted) in [
        ("Air, (*F)", "Air", "celsius", 50.0, 10.0),
        ("kPa Suction", "Suction", "hPa", 3.0, 30.0),
        ("m³/m³ Water Content", "Water Content", "%", 0.25, 25.0),
        ("°F Air", "Air", "celsius", 50.0, 10.0),
        ("air_deg_f", "air", "celsius", 50.0, 10.0),
        ("Gust: km/h", "Gust", "m/s", 72.0, 20.0),
        ("gust_mph", "gust", "m/s", 100.0, 44.704),
        ("Head [mWS]", "Head", "kPa", 1.0, 9.80665),
        ("Used (Wh)", "Used", "kWh", 250.0, 0.25),
        ("Rain (in/hr)", "Rain", "mm/h", 2.0, 50.8),
        ("flow_litres_per_minute", "flow", "m³/h", 50.0, 3.0),
        ("water dl", "water", "L", 250.0, 25.0),
        ("Gas (therms)", "Gas", "kWh", 1.0, 29.3071070172222),
        ("Sun (kW/m²)", "Sun", "W/m2", 0.5, 500.0),
    ] {
        let input = format!("time,\"{header}\"\n1782050400,{given}\n");
        for (alias, flags) in [(alias, ""), (header, ""), ("unused", "--columns time,q")] {
            let ran = ingest(
                &json!({"quantities": [{"name": "q", "unit": unit, "aliases": [alias]}]}).to_string(),
                &input,
                flags,
            );
            assert_eq!(ran.column("value"), json!([wanted]), "{header}, as {alias}: {}", ran.err);
            ran.says(0, &["is q, from ", &format!(" to {unit}")]);
        }
    }
}

#[test]
fn a_unit_counts_among_the_words_of_a_header() {
    let spec = r#"{quantities: [{name: energy, unit: kWh, aliases: ["*energy*"]}]}"#;
    for header in ["Real energy Wh (B)", "energy_wh_import", "Wh energy L2"] {
        assert_eq!(
            ingest(spec, &format!("time,{header}\n1782050400,250\n"), "").column("value"),
            json!([0.25])
        );
    }
}

#[test]
fn what_may_be_a_unit_and_is_not_understood_is_refused_with_advice_that_works() {
    let quantities = r#"quantities: [{name: level, unit: m, aliases: ["Level*"]}]"#;
    for (header, cause) in [
        ("Level (fathoms)", "`fathoms` in `Level (fathoms)` may be a unit"),
        ("level_in", "`in` in `level_in` may be a unit"),
        ("Level (kg)", "can't convert level from `kg`"),
    ] {
        let ran = ingest(&format!("{{{quantities}}}"), &format!("time,{header}\n1782050400,2\n"), "");
        assert!(ran.out.is_empty() && ran.err.contains(&format!("UnknownUnit: {cause}")), "{}", ran.err);
    }
    let advised = format!("{{{quantities}, calibrations: [{{nodeId: log, quantity: level, unit: m}}]}}");
    assert_eq!(ingest(&advised, "time,level_in\n1782050400,2\n", "").column("value"), json!([2.0]));
    for header in ["level", "Level (north tank)", "Level (B)", "Level (max)"] {
        let ran = ingest(&format!("{{{quantities}}}"), &format!("time,{header}\n1782050400,2\n"), "");
        assert_eq!(ran.column("value"), json!([2.0]), "{header}");
    }
}

#[test]
fn plan_warns_of_a_misspelt_unit() {
    let site = resource("Ingestion/site", "{quantities: [{name: t, unit: celcius}]}");
    swale(&[("site.yaml", &site)], "plan site.yaml")
        .says(0, &["warning: Ingestion/site: `celcius`", "did you mean `celsius`?"]);
}
