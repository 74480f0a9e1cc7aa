//! A Threshold with other settings, and its manifest.

use serde_json::{Value, json};
use swale_crds::threshold::{Running, ThresholdSettings};
use swale_crds::{ResourceSummary, Stage};

use crate::{manifest, outcome, site};

const LIMITS: &str = "{quantity: temperature, above: 28, below: -2.5, hysteresis: 1, for: 90s, hold: 1h}";
const CONDITION: &str = r#"{
    inputs: {t: {from: WindowedAverage/house}, sp: {from: Schedule/heat},
             y: {quantity: temperature, group: "no", node: "1e3", hold: 10m, otherwise: 0}},
    constants: {margin: {"*": 2, "a: b # c": 1.0e+20, "12": 0.0000001}}, let: {limit: sp + margin},
    tolerance: 5s, timeZone: Europe/Athens, location: {latitude: 38, longitude: 23.7},
    condition: "t > limit\n// \"windy\"\n&& y < 8", resolveWhen: t < limit - 1, severity: Critical}"#;

fn plan(threshold: Value) -> Stage {
    let schedule =
        manifest("Schedule/heat", "{default: 12, periods: [{from: '06:00', until: '20:00', value: 18}]}");
    outcome(&[site(), vec![schedule, threshold]].concat(), "farm.").unwrap()
}

/// By way of the plan's topic.
fn running(spec: &str) -> Running {
    let summary = ResourceSummary::of(&plan(manifest("Threshold/no", spec)));
    *serde_json::from_value::<ResourceSummary>(json!(summary)).unwrap().threshold.unwrap()
}

fn settings(json: Value) -> ThresholdSettings {
    serde_json::from_value(json).unwrap()
}

fn plan_of_manifest(threshold: &Running) -> Stage {
    plan(serde_yaml::from_str(&threshold.manifest("no")).unwrap())
}

#[test]
fn the_manifest_of_an_unchanged_threshold_plans_as_the_original_does() {
    for spec in [
        LIMITS,
        CONDITION,
        "{from: WindowedAverage/house, below: 2, groupBy: All, notify: Always, copyTo: cold}",
        "{from: Schedule/heat, above: 15}",
        r#"{quantity: temperature, above: 0, groupBy: Group, where: {groups: ["on", "a\"]\n\\", "*", "Θ\u2028\u0085"],
            excludeNodes: ["007", "5m", "null", "2026-01-01", "<b>"]}}"#,
    ] {
        let threshold = running(spec);
        let unchanged = threshold.with(&threshold.settings()).unwrap();
        assert_eq!(plan_of_manifest(&unchanged), plan(manifest("Threshold/no", spec)), "{spec}");
    }
}

#[test]
fn a_trial_runs_the_parameters_that_its_manifest_gives() {
    let of_condition =
        json!({"constants": {"margin": {"g": 3}}, "condition": "t > limit + 1", "resolveWhen": ""});
    for (spec, changes) in
        [(LIMITS, json!({"above": 30.5, "for": "1h", "hysteresis": 0})), (CONDITION, of_condition)]
    {
        let (before, changes) = (running(spec), settings(changes));
        let after = before.with(&changes).unwrap();
        assert_ne!(after, before);
        assert_eq!(plan_of_manifest(&after).parameters, swale_crds::Parameters::Threshold(after.parameters));
    }
}

#[test]
fn settings_that_the_plan_would_refuse_are_refused() {
    for (spec, changes, field) in [
        (LIMITS, json!({"above": -3}), "spec.below"),
        (LIMITS, json!({"hysteresis": -1}), "spec.hysteresis"),
        (LIMITS, json!({"for": "2d"}), "spec.for"),
        (LIMITS, json!({"condition": "true"}), "spec"),
        (CONDITION, json!({"above": 3}), "spec.condition"),
        (CONDITION, json!({"condition": "t > nothing"}), "spec.condition"),
        (CONDITION, json!({"resolveWhen": "t +"}), "spec.resolveWhen"),
        (CONDITION, json!({"constants": {"other": {"*": 1}}}), "spec.constants.other"),
        (CONDITION, json!({"constants": {"margin": {"house-*": 1}}}), "spec.constants.margin"),
    ] {
        assert_eq!(running(spec).with(&settings(changes)).unwrap_err()[0].field, field);
    }
}
