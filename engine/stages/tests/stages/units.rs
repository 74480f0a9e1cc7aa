//! Units never mix.

use serde_json::{Value, json};
use swale_events::Timestamp;

use crate::harness::{self, Harness, T0, column};
use crate::state::stored;

fn reading(group: &str, second: i64, value: f64, unit: &str) -> Value {
    let mut reading = harness::measurement(group, "a", value, second * 1_000, second * 1_000);
    reading["unit"] = json!(unit);
    reading
}

/// Each result's value and unit, with a restart before each reading, and then the number of dead letters.
fn figures(spec: &str, readings: &[Value]) -> (Vec<String>, usize) {
    let mut harness =
        Harness::new(&harness::stage("WindowedStatistic/s", &format!("{{quantity: t, {spec}}}")));
    for reading in readings {
        harness.restart();
        harness.feed(reading);
    }
    harness.advance_watermark(Timestamp::MAX);
    let describe = |one: &Value| format!("{} {}", one["value"], one["unit"].as_str().unwrap_or("-"));
    (harness.results().iter().map(describe).collect(), harness.dead_letters().len())
}

#[test]
fn a_quantity_with_no_unit_takes_the_first_of_each_group() {
    let mut harness = Harness::new(&harness::pipeline(&[])[0]);
    let sent =
        [("g", 20.0, "°C"), ("g", 68.0, "°F"), ("h", 68.0, "°F"), ("g", 61.0, "%"), ("g", 400.0, "ppm")];
    for (node, (group, value, unit)) in sent.into_iter().enumerate() {
        harness.restart();
        let readings = json!([{"name": "u", "value": value, "unit": unit}]);
        harness.feed(&json!({"nodeId": node.to_string(), "nodeGroupId": group, "receivedAt": T0, "measurements": readings}));
    }
    assert_eq!(column(&harness.results(), "value"), json!([20.0, 20.0, 68.0, 61.0, 400.0]));
    assert_eq!(column(&harness.results(), "unit"), json!(["°C", "°C", "°F", "%", "ppm"]));
}

#[test]
fn a_window_that_spans_an_edit_of_the_unit_is_right_in_the_new_one() {
    let readings = [(0, 10.0, "°C"), (20, 68.0, "°F"), (40, 86.0, "°F"), (60, 95.0, "°F")];
    let readings = readings.map(|(second, value, unit)| reading("g", second, value, unit));
    for (statistic, first) in [
        ("Mean, over: AllReadings", "68.0 °F"),
        ("Min", "50.0 °F"),
        ("Median", "68.0 °F"),
        ("Sum", "204.0 °F"),
        ("Increase", "36.0 °F"),
        ("TimeMean, hold: 20s", "68.0 °F"),
        ("Integral, hold: 20s, per: 20s", "204.0 -"),
        ("Count", "3.0 -"),
    ] {
        let (results, refused) = figures(&format!("statistic: {statistic}, window: {{size: 1m}}"), &readings);
        assert_eq!((results[0].as_str(), refused), (first, 0), "{statistic}");
    }
    let (sliding, _) = figures("statistic: Min, window: {size: 30s, sliding: true}", &readings);
    assert_eq!(sliding, ["10.0 °C", "50.0 °F", "68.0 °F", "86.0 °F"]);
}

#[test]
fn groups_in_two_units_give_one_figure_in_the_first() {
    let turn = |nth: i64| [reading("g", nth * 30, 20.0, "°C"), reading("h", nth * 30 + 1, 86.0, "°F")];
    let readings = Vec::from_iter((0..4).flat_map(turn));
    let (results, _) = figures("statistic: Mean, groupBy: All, window: {size: 1m}", &readings);
    assert_eq!(results, ["25.0 °C"; 2]);
}

#[test]
fn a_unit_that_does_not_convert_is_a_dead_letter_until_the_old_ones_windows_have_closed() {
    let readings = [(0, 3.0, "mm"), (30, 70.0, "%"), (130, 80.0, "%")];
    let readings = readings.map(|(second, value, unit)| reading("g", second, value, unit));
    for window in ["{size: 1m}", "{size: 1m, sliding: true}", "{gap: 1m}"] {
        let (results, refused) = figures(&format!("statistic: Max, window: {window}"), &readings);
        assert_eq!((results, refused), (vec!["3.0 mm".into(), "80.0 %".into()], 1), "{window}");
    }
}

#[test]
fn a_misspelt_unit_can_be_mended_with_no_loss() {
    let readings = [reading("g", 0, 3.0, "celcius"), reading("g", 1, 4.0, "celsius")];
    assert_eq!(figures("statistic: Sum, window: {size: 1m}", &readings), (vec!["7.0 celsius".into()], 0));
}

#[test]
fn a_windows_change_of_unit_of_format_1_opens() {
    let mut before = Harness::new(&harness::average("{quantity: t, window: {size: 1m}}"));
    [reading("g", 0, 10.0, "°C"), reading("g", 1, 68.0, "°F")].iter().for_each(|one| before.feed(one));
    before.save();
    let (stage, state) = stored("unit-change", &before.stage, &before.store);
    let mut harness = Harness::restored(&stage, 1, state);
    harness.advance_watermark(Timestamp::MAX);
    assert_eq!((&harness.results()[0]["value"], &harness.results()[0]["unit"]), (&json!(68.0), &json!("°F")));
}

#[test]
fn an_unknown_unit_that_is_no_slip_never_mixes_with_a_known_one() {
    for (first, second, wanted) in [("pulses", "L", ("3.0 pulses", 1)), ("celcius", "°C", ("7.0 °C", 0))] {
        let readings = [reading("g", 0, 3.0, first), reading("g", 1, 4.0, second)];
        let (results, refused) = figures("statistic: Sum, window: {size: 1m}", &readings);
        assert_eq!((results[0].as_str(), refused), wanted);
    }
}

/// The values that readings of 500 get under these names, each from a node of its own.
fn under_names(unit: &str, names: &[&str]) -> Value {
    let spec = format!("quantities: [{{name: q, {unit} aliases: {}}}]", json!(names));
    let mut harness = Harness::new(&harness::stages(&[("Ingestion/site", &spec)])[0]);
    for (node, name) in names.iter().enumerate() {
        let readings = json!([{"name": name, "value": 500}]);
        harness.feed(&json!({"nodeId": node.to_string(), "receivedAt": T0, "measurements": readings}));
    }
    assert_eq!(harness.results().len() + harness.dead_letters().len(), names.len());
    column(&harness.results(), "value")
}

#[test]
fn a_names_words_are_converted_refused_or_passed_over_as_they_deserve() {
    assert_eq!(
        under_names("unit: kWh,", &["Wh", "home/kettles", "Energy (HVAC)"]),
        json!([0.5, 500.0, 500.0])
    );
    assert_eq!(under_names("unit: kWh,", &["Energy (x100 Wh)", "energy_x10", "import_kvah"]), json!([]));
    assert_eq!(under_names("unit: hPa,", &["atm_pressure", "Pressure (MSL)"]), json!([500.0, 500.0]));
    assert_eq!(under_names("", &["energy_kwh", "energy_wh"]), json!([500.0, 0.5]));
    assert_eq!(under_names("", &["level_m", "level_cm", "level_meter"]), json!([500.0, 5.0, 500.0]));
}
