//! Each cause is told once, in plain words.

use serde_json::Value;
use swale_crds::{Resource, ResourceSummary};

use crate::{beside_site, manifest, problems_of};

fn told(manifests: &[Value]) -> Vec<String> {
    let resources = Vec::from_iter(manifests.iter().map(|one| Resource::decode(one).unwrap()));
    swale_crds::mistakes(&swale_crds::plan(&resources, "")).iter().map(ToString::to_string).collect()
}

/// Twelve chains of an average, a rule and a device, behind an Ingestion and a Splitter with these quantities.
fn farm(ingested: &str, split: &str) -> Vec<Value> {
    let mut all = vec![
        manifest("Ingestion/site", &format!("quantities: [{ingested}]")),
        manifest("Splitter/site", &format!("quantities: [{split}]")),
    ];
    for nth in 1..=12 {
        let average = format!("{{quantity: temperature, groupBy: Group, window: {{size: {nth}m}}}}");
        let vent = format!("{{from: Threshold/r{nth}, device: v{nth}, onFiring: a, onResolved: b}}");
        all.extend([
            manifest(&format!("WindowedAverage/a{nth}"), &average),
            manifest(&format!("Threshold/r{nth}"), &format!("{{from: WindowedAverage/a{nth}, above: 1}}")),
            manifest(&format!("Actuator/v{nth}"), &vent),
        ]);
    }
    all
}

const BOTH: &str = "{name: temperature}, {name: humidity}";

#[test]
fn one_slip_is_one_mistake_however_many_resources_it_stops() {
    assert_eq!(told(&farm(BOTH, "temperature")), [""; 0]);
    assert_eq!(
        told(&farm(BOTH, "temperatur")),
        ["Splitter/site: spec.quantities[0]: no Ingestion has temperatur; did you mean `temperature`? \
          If not, add it to an Ingestion's quantities (36 other resources wait for this)"]
    );
    for (ingested, split, start) in [
        (BOTH, "temperature, humdity", "Splitter/site: spec.quantities[1]: "),
        (BOTH, "temp", "Splitter/site: spec.quantities[0]: "),
        (BOTH, "Temperature", "Splitter/site: spec.quantities[0]: "),
        ("{name: temperatur}", "temperature", "Splitter/site: spec.quantities[0]: "),
        ("{name: temperature, range: {min: 2, max: 1}}", "temperature", "Ingestion/site: spec.quantities[0]"),
        ("{name: Temperature}", "temperature", "Ingestion/site: spec.quantities[0].name"),
        (
            BOTH,
            "humidity",
            "WindowedAverage/a1: spec.quantity: no Splitter gives temperature; add it to a Splitter's",
        ),
    ] {
        let told = told(&farm(ingested, split));
        assert!(told.len() == 1 && told[0].starts_with(start), "{ingested}, {split}: {told:?}");
    }
    assert!(told(&farm(BOTH, "humidity"))[0].ends_with("and 8 more) (24 other resources wait for this)"));
}

#[test]
fn a_resource_that_waits_still_tells_of_its_own_mistakes() {
    let mut all = farm(BOTH, "temperatur");
    all.push(manifest("WindowedAverage/hop", "{quantity: temperature, window: {size: 1m, hop: 2m}}"));
    all.push(manifest("WindowedAverage/typo", "{quantity: humdity, window: {size: 1m}}"));
    let told = told(&all);
    assert!(
        told.len() == 3 && told[1].contains("spec.window.hop") && told[2].contains("`humidity`?"),
        "{told:?}"
    );
}

#[test]
fn a_circle_and_a_lost_source_are_each_told_once() {
    let reader = |name: &str, from: &str| {
        manifest(
            &format!("WindowedAverage/{name}"),
            &format!("{{from: WindowedAverage/{from}, window: {{size: 1m}}}}"),
        )
    };
    for sources in [["b", "c", "a"], ["gone"; 3]] {
        let told =
            told(&Vec::from_iter(["a", "b", "c"].iter().zip(sources).map(|(name, from)| reader(name, from))));
        assert_eq!(told.len(), 1, "{told:?}");
    }
}

#[test]
fn a_status_names_the_resource_to_mend_however_far_upstream_that_is() {
    let problems = problems_of(&farm(BOTH, "temperatur"));
    let awaited = |message: String| {
        ResourceSummary::not_ready(&"Sink/a".parse().unwrap(), "", message).waits_for().map(String::from)
    };
    assert_eq!(awaited(problems[0].to_string()), None);
    assert_eq!(awaited(format!("{}. {}", problems[1], problems[0])), None);
    assert!(
        problems[1..].iter().all(|problem| awaited(problem.to_string()).as_deref() == Some("Splitter/site"))
    );
}

#[test]
fn a_value_of_the_wrong_sort_is_told_once_and_without_jargon() {
    for (fields, wanted) in [
        ("above: '28,5'", "spec.above: is the text \"28,5\", and must be a number; write it like 21.5"),
        ("above: 1, for: 5", "spec.for: is 5, and must be text; give a duration its unit"),
        (
            "above: 1, severity: critical",
            "spec.severity: is `critical`, and must be one of `Info`, `Warning`, `Critical`; did you mean `Critical`?",
        ),
        ("above: 1, severity: 2", "spec.severity: is 2, and must be one word"),
        (
            "above: 1, where: {groups: a}",
            "spec.where.groups: is the text \"a\", and must be a list; put it in",
        ),
        ("above: 1, where: a", "spec.where: is the text \"a\", and must be a set of fields"),
        (
            "above: 1, runtime: {suspend: 'yes'}",
            "spec.runtime.suspend: is the text \"yes\", and must be true or false",
        ),
        ("above: 1, location: {latitude: 1}", "spec.location.longitude: is missing"),
        (
            "above: 1, location: {latitude: 1, longitud: 1}",
            "spec.location.longitud: is not a known field; did you mean",
        ),
        ("above: 1, where: {groups: [“house-1”]}", "spec.where.groups[0]: “house-1” has curly quotes"),
        ("above: 1, where: {groups: [a,\u{a0}b]}", "spec.where.groups[1]: `\u{a0}b` has a no-break space"),
    ] {
        let problems =
            beside_site("Threshold/a", &format!("{{quantity: temperature, {fields}}}")).unwrap_err();
        assert!(problems.len() == 1 && problems[0].to_string().starts_with(wanted), "{problems:?}");
    }
}

/// Gives `visit` the value that has `wrong` in each place that the `schema` describes.
fn each_field(schema: &Value, wrong: &Value, visit: &mut dyn FnMut(Value)) {
    visit(wrong.clone());
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        each_field(field, wrong, &mut |value| visit(serde_json::json!({name: value})));
    }
    if schema["items"].is_object() {
        each_field(&schema["items"], wrong, &mut |value| visit(serde_json::json!([value])));
    }
}

#[test]
fn no_field_of_any_kind_is_refused_in_the_words_of_rust() {
    const JARGON: [&str; 10] =
        ["invalid ", "expected ", "struct ", "enum ", "variant", "f64", "u32", "i32", "sequence", "a map"];
    let mut found = std::collections::BTreeSet::new();
    for rule in swale_crds::editor_schema()["allOf"].as_array().unwrap() {
        let kind = rule["if"]["properties"]["kind"]["const"].as_str().unwrap();
        for wrong in serde_json::json!(["x", -1.5, true, [[1, 2, 3]]]).as_array().unwrap() {
            each_field(&rule["then"]["properties"]["spec"], wrong, &mut |spec| {
                let problems = Resource::decode(&manifest(&format!("{kind}/a"), &spec.to_string())).err();
                let messages = problems.into_iter().flatten().map(|problem| problem.message);
                found.extend(messages.filter(|message| JARGON.iter().any(|word| message.contains(word))));
            });
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn an_input_from_a_group_that_its_source_lacks_is_warned_of() {
    let warnings = |group: &str| {
        let mut all = crate::site();
        all.push(manifest("Schedule/heat", "{default: {'*': 18}, groups: [house-1]}"));
        let inputs = format!(
            "{{t: {{quantity: temperature}}, s: {{from: Schedule/heat, group: {group}, otherwise: 5}}}}"
        );
        all.push(manifest("Threshold/cold", &format!("{{inputs: {inputs}, condition: t < s}}")));
        crate::outcome(&all, "").unwrap().parameters.warnings()
    };
    assert_eq!(warnings("house-1"), [""; 0]);
    assert_eq!(
        warnings("huose-1"),
        ["Schedule/heat has no group `huose-1`, so the input s is always 5; did you mean `house-1`?"]
    );
}
