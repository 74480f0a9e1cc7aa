use serde_json::{Value, json};
use swale_crds::{Cause, Parameters, Problem};

use crate::{beside_site, manifest, outcome, problems_of, site};

fn causes(problems: &[Problem]) -> Vec<(&str, Cause)> {
    problems.iter().map(|problem| (problem.field.as_str(), problem.cause)).collect()
}

#[test]
fn every_problem_of_a_resource_is_reported_at_once() {
    let spec = "{quantity: Temperature, window: {size: 5m, hop: 10m, grace: 1d}, minimumNodes: 0, copyTo: notice_event}";
    let problems = beside_site("WindowedAverage/a", spec).unwrap_err();
    let fields: Vec<_> = problems.iter().map(|problem| problem.field.as_str()).collect();
    assert_eq!(
        fields,
        ["spec.quantity", "spec.window.grace", "spec.window.hop", "spec.minimumNodes", "spec.copyTo"]
    );
    assert_eq!(
        problems[2].to_string(),
        "spec.window.hop: 10m is longer than the window (5m); use 5m or less"
    );
}

#[test]
fn a_mistake_within_a_resource_is_named_by_its_field() {
    let rows: Vec<(String, Value, String, String)> =
        serde_yaml::from_str(include_str!("../fixtures/refused.yaml")).unwrap();
    for (id, spec, field, _) in rows {
        let problems = beside_site(&id, &spec.to_string()).unwrap_err();
        assert!(problems.iter().all(|problem| problem.field == field), "{spec}: {problems:?}");
    }
}

#[test]
fn what_is_just_within_the_rules_is_accepted() {
    let rows: Vec<(String, Value)> = serde_yaml::from_str(include_str!("../fixtures/accepted.yaml")).unwrap();
    for (id, spec) in rows {
        let problems = problems_of(&[site(), vec![manifest(&id, &spec.to_string())]].concat());
        assert_eq!(problems, [], "{spec}");
    }
}

#[test]
fn a_mistake_among_resources_is_named_by_its_field_and_cause() {
    use Cause::*;
    let (average, splitter) = ("WindowedAverage/z", "Splitter/z");
    for (id, spec, field, cause) in [
        (average, "{quantity: humidity, window: {size: 5m}}", "spec.quantity", QuantityMissing),
        (average, "{from: WindowedAverage/b, window: {size: 5m}}", "spec.from", SourceMissing),
        (
            "WindowedStatistic/z",
            "{quantity: temperature, statistic: Increase, groupBy: Group, window: {size: 5m}}",
            "spec.groupBy",
            InvalidSpec,
        ),
        (
            "WindowedStatistic/z",
            "{quantity: temperature, statistic: Median, window: {days: 1, since: '03-15'}}",
            "spec.window.since",
            InvalidSpec,
        ),
        (
            average,
            "{quantity: temperature, window: {days: 1, since: '02-29'}}",
            "spec.window.since",
            InvalidSpec,
        ),
        (
            "Threshold/z",
            "{inputs: {t: {quantity: temperature}}, condition: sunElevation > t}",
            "spec.location",
            InvalidSpec,
        ),
        (
            "Threshold/z",
            "{inputs: {t: {quantity: temperature}}, constants: {c: {'house-*': 1}}, condition: t > c}",
            "spec.constants.c",
            InvalidSpec,
        ),
        (
            "Threshold/z",
            "{inputs: {t: {from: WindowedAverage/house, group: g, node: a}}, condition: t > 1}",
            "spec.inputs.t.node",
            SourceUnusable,
        ),
        (
            "Actuator/z",
            "{from: WindowedAverage/house, device: d, command: a, onSilence: {after: 1m, command: b}}",
            "spec.onSilence.after",
            SourceUnusable,
        ),
        (average, "{from: WindowedAverage/z, window: {size: 5m}}", "spec.from", SourceCycle),
        (
            average,
            "{from: WindowedAverage/house, window: {size: 5m}, groupBy: Node}",
            "spec.groupBy",
            SourceUnusable,
        ),
        (average, "{quantity: temperature, window: {size: 60s}, groupBy: Group}", "spec", Conflict),
        ("Average/a", "{}", "kind", InvalidSpec),
        (splitter, "quantities: [ph]", "spec.quantities[0]", QuantityMissing),
        (splitter, "quantities: [temperature]", "spec.quantities", Conflict),
        ("Ingestion/z", "quantities: [{name: humidity}]", "spec.quantities", Conflict),
    ] {
        assert_eq!(causes(&beside_site(id, spec).unwrap_err()), [(field, cause)], "{spec}");
    }
}

#[test]
fn of_two_in_conflict_the_older_runs_and_the_other_names_it() {
    let created = |name: &str, time: &str| {
        let mut average = manifest(name, "{quantity: temperature, window: {size: 5m}}");
        average["metadata"]["creationTimestamp"] = json!(time);
        average
    };
    let older = created("WindowedAverage/z", "2026-01-01T00:00:00Z");
    let younger = created("WindowedAverage/a", "2026-01-02T00:00:00Z");
    assert!(outcome(&[site(), vec![younger.clone(), older.clone()]].concat(), "").is_ok());
    let problems = outcome(&[site(), vec![older, younger]].concat(), "").unwrap_err();
    assert_eq!(causes(&problems), [("spec", Cause::Conflict)]);
    assert!(problems[0].message.contains("WindowedAverage/z"));
}

#[test]
fn a_resource_that_reads_a_stalled_one_is_stalled() {
    let broken = manifest("WindowedAverage/z", "{quantity: ph, window: {size: 5m}}");
    let reader = manifest("WindowedAverage/a", "{from: WindowedAverage/z, window: {size: 5m}}");
    assert_eq!(causes(&outcome(&[broken, reader], "").unwrap_err()), [("spec.from", Cause::SourceUnusable)]);
}

#[test]
fn a_splitter_takes_its_quantities_from_one_ingestion() {
    let soil = manifest("Ingestion/soil", "quantities: [{name: ph}]");
    let splitter = manifest("Splitter/both", "quantities: [humidity, ph]");
    let problems = outcome(&[site(), vec![soil, splitter]].concat(), "").unwrap_err();
    assert_eq!(causes(&problems), [("spec.quantities[1]", Cause::SourceUnusable)]);
}

#[test]
fn what_one_ingestion_accepts_is_not_unknown_to_another() {
    let stage = beside_site("Ingestion/soil", "{quantities: [{name: ph}], unknownQuantities: Keep}").unwrap();
    let Parameters::Ingestion(soil) = stage.parameters else { panic!("not an Ingestion") };
    assert_eq!(Vec::from_iter(soil.known_elsewhere), ["humidity", "temperature"]);
    assert!(!soil.reports_undecodable);
}

#[test]
fn a_bad_expression_or_zone_is_found_by_the_plan() {
    let step = |name: &str, condition: &str| {
        format!("{{name: {name}, quantity: temperature, condition: {condition}}}")
    };
    for (id, spec, said) in [
        (
            "Formula/a",
            "{name: x, inputs: {t: {quantity: temperature}}, expression: t + rh}".into(),
            "spec.expression: `rh` is not known",
        ),
        (
            "Pattern/a",
            format!("{{within: 1m, steps: [{}, {}]}}", step("a", "b.value > 1"), step("b", "a.value > 1")),
            "spec.steps[0].condition: `b.value`",
        ),
        (
            "WindowedAverage/a",
            "{quantity: temperature, window: {days: 1, timeZone: Athens}}".into(),
            "spec.window.timeZone: `Athens`",
        ),
    ] {
        let problems = crate::beside_site(id, &spec).unwrap_err();
        assert!(problems.len() == 1 && problems[0].to_string().starts_with(said), "{problems:?}");
    }
}

#[test]
fn actuators_conflict_only_where_they_could_drive_one_device() {
    let actuator = |name: &str, rest: &str| {
        crate::manifest(
            &format!("Actuator/{name}"),
            &format!("{{from: Threshold/hot, onFiring: a, onResolved: b, {rest}}}"),
        )
    };
    for (second, cause) in [
        ("device: fan", None),
        ("device: vent, where: {groups: [barn, 'shed-*']}", None),
        ("device: vent, where: {groups: [house-1]}", Some(swale_crds::Cause::Conflict)),
        ("device: vent, where: {groups: ['*-1']}", Some(swale_crds::Cause::Conflict)),
        ("device: vent", Some(swale_crds::Cause::Conflict)),
        ("device: fan, group: barn", Some(swale_crds::Cause::SourceUnusable)),
    ] {
        let rule = crate::manifest("Threshold/hot", "{quantity: temperature, above: 1}");
        let more =
            vec![rule, actuator("a", "device: vent, where: {groups: ['house-*']}"), actuator("b", second)];
        assert_eq!(
            crate::outcome(&[crate::site(), more].concat(), "").err().map(|problems| problems[0].cause),
            cause,
            "{second}"
        );
    }
}

#[test]
fn a_template_that_would_fail_or_has_a_field_of_no_event_is_refused_with_the_cause() {
    let webhook = |body: &str| format!("webhook: {{url: 'http://a', body: '{body}'}}");
    for (destination, phrase) in [
        (webhook("{{ message | truncate(160) }}"), "no filter `truncate`"),
        (webhook("{% if peak %}{{ peak | rond }}{% endif %}"), "did you mean `round`?"),
        (webhook("{{ 1 if value is hot }}"), "no test `hot`"),
        (webhook("{{ now() }}"), "no function `now`"),
        (webhook("{{ state.lower() }}"), "no method `lower`"),
        (webhook("{{ window.begin }}"), "`window` has start, end"),
        ("mqtt: {topic: '{{ nodeID }}'}".into(), "did you mean `nodeId`?"),
        (
            "email: {to: [a@example.org], subject: '{{ heading }}', serverFrom: {name: a}}".into(),
            "`heading` is no field",
        ),
    ] {
        let problems =
            beside_site("Sink/a", &format!("{{inputs: [{{alerts: Info}}], {destination}}}")).unwrap_err();
        assert!(problems.len() == 1 && problems[0].message.contains(phrase), "{problems:?}");
    }
    let sound = "{% for key in keys %}{{ loop.index }} {{ key[:9] | upper }}{% endfor %} {{ window.end | time }} {{ extraData.rssi }}";
    beside_site("Sink/a", &format!("{{inputs: [{{alerts: Info}}], {}}}", webhook(sound))).unwrap();
}

#[test]
fn the_dates_of_calibrations_are_read_as_people_write_them_and_may_not_overlap() {
    let planned = |dates: &[&str]| {
        let entries =
            Vec::from_iter(dates.iter().map(|dates| format!("{{nodeId: a, quantity: ph, {dates}}}")));
        beside_site(
            "Ingestion/soil",
            &format!("{{quantities: [{{name: ph}}], calibrations: [{}]}}", entries.join(",")),
        )
    };
    let id = |dates: &str| planned(&[dates]).unwrap().microservice_id;
    for same in [
        "2026-06-01 00:00",
        "2026-06-01T00:00:00Z",
        "2026-06-01T02:00+02:00",
        "2026-06-01T03:00[Europe/Athens]",
    ] {
        assert_eq!(id(&format!("from: '{same}'")), id("from: 2026-06-01"), "{same}");
    }
    assert_ne!(id("from: 2026-06-02"), id("from: 2026-06-01"));
    for (dates, field, words) in [
        (
            &["from: 2026-06-05", "until: 2026-06-06"][..],
            "spec.calibrations[0].from",
            "overlap, this and calibrations[1]",
        ),
        (&["from: 2026-06-05", "from: 2026-07-01"], "spec.calibrations[1].from", "overlap"),
        (&["from: 2026-06-05, until: 2026-06-05"], "spec.calibrations[0].until", "give the next"),
        (&["until: 2026-06-31"], "spec.calibrations[0].until", "is no time"),
        (&["until: '2026-06-01T10:00[Athens]'"], "spec.calibrations[0].until", "is no time"),
    ] {
        let problems = planned(dates).unwrap_err();
        assert_eq!(causes(&problems), [(field, Cause::InvalidSpec)]);
        assert!(problems[0].message.contains(words), "{}", problems[0]);
    }
}

#[test]
fn a_mistake_in_a_step_is_reported_once_under_its_name() {
    for (steps, wanted) in [
        ("a: b, b: u", "spec.let.b: `u` is not known here"),
        ("a: b, b: a", "spec.let.b: no step may depend on itself, as in a → b → a"),
        ("a: t > 1, unused: t +", "spec.let.unused: is not CEL"),
        ("a: '1', t: '1'", "spec.let.t: an input or a constant has this name"),
        ("a: '1', b-c: '1'", "spec.let: a name that an expression uses"),
        ("a: sunElevation", "spec.location: sunElevation needs it"),
    ] {
        let names = format!("inputs: {{t: {{quantity: temperature}}}}, let: {{{steps}}}");
        for (id, rest) in [("Formula/z", "name: z, expression: a"), ("Threshold/z", "condition: a > 0")] {
            let problems = beside_site(id, &format!("{{{names}, {rest}}}")).unwrap_err();
            assert!(problems.len() == 1 && problems[0].to_string().starts_with(wanted), "{problems:?}");
        }
    }
}

#[test]
fn a_controller_that_could_drive_no_device_rightly_is_refused() {
    let relay = ("Actuator/z", "{from: Controller/c, device: d, onFiring: a, onResolved: b, cycle: 10m}");
    for (controller, actuator, wanted) in [
        (
            "from: WindowedAverage/house, setPoint: {from: WindowedAverage/house}",
            None,
            "is the value that is held",
        ),
        (
            "quantity: temperature, groupBy: All, setPoint: {from: WindowedAverage/house}",
            None,
            "a set point for each Group",
        ),
        ("quantity: temperature, setPoint: 18", None, "must be {value: 18}, or {from: Schedule/NAME}"),
        ("quantity: temperature, setPoint: {value: 18}", Some(relay), "group it by Group or All"),
        (
            "from: WindowedAverage/house, setPoint: {value: 18}, output: {max: 10, unit: V}",
            Some(relay),
            "no percentage",
        ),
    ] {
        let mut manifests = site();
        manifests.push(manifest("Controller/c", &format!("{{{controller}, band: 4}}")));
        manifests.extend(actuator.map(|(id, spec)| manifest(id, spec)));
        let problems = outcome(&manifests, "").unwrap_err();
        assert!(problems.len() == 1 && problems[0].message.contains(wanted), "{problems:?}");
    }
}

#[test]
fn a_forecast_mixes_no_nodes_and_a_device_behind_it_waits_for_longer_than_its_pace() {
    let mixed = beside_site("Forecast/a", "{quantity: temperature, ahead: 2h, groupBy: Group}");
    assert!(format!("{mixed:?}").contains("read a WindowedAverage that groups by Group"), "{mixed:?}");

    let heater =
        "{from: Threshold/a, device: d, onFiring: a, onResolved: b, onSilence: {after: 7m, command: b}}";
    let chain = [
        ("Forecast/a", "{quantity: temperature, ahead: 2h}"),
        ("Threshold/a", "{from: Forecast/a, below: 0, when: Possibly}"),
        ("Actuator/a", heater),
    ];
    let hasty = outcome(&[site(), chain.map(|(id, spec)| manifest(id, spec)).into()].concat(), "");
    assert!(format!("{hasty:?}").contains("has a value only every 10m"), "{hasty:?}");
}
