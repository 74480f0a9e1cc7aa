use serde_json::{Value, json};

use crate::{SITE, average, swale};

#[test]
fn each_greenhouse_scenario_stands_alone_and_all_stand_together() {
    let ids = |path: &str| -> Vec<Value> {
        let plan: Vec<Value> =
            serde_json::from_str(&swale(&[], &format!("plan {path} -o json")).out).unwrap();
        plan.iter().map(|row| row["microserviceId"].clone()).collect()
    };
    assert_eq!(ids("GREENHOUSE/1-latest-temperature.yaml")[1..], ["split_temperature"]);
    for (file, quorum) in [("2a-average-of-any", 1), ("2b-average-of-majority", 4), ("2c-average-of-all", 6)]
    {
        let id = json!(format!("w_avg_temperature_300_60_{quorum}"));
        assert_eq!(ids(&format!("GREENHOUSE/{file}.yaml"))[2], id);
        assert!(ids("GREENHOUSE").contains(&id));
    }
}

#[test]
fn the_plan_has_what_an_acl_needs() {
    let plan: Value =
        serde_json::from_str(&swale(&[("a.yaml", SITE)], "plan . -o json --topic-prefix p.").out).unwrap();
    let splitter = json!({
        "kind": "Splitter", "name": "site", "microserviceId": "split_t",
        "inputs": ["p.sensor_telemetry_measurement_event"],
        "outputs": ["p.sensor_telemetry_t_measurement_event", "p.dead_letter_event"],
        "groups": ["p.swale_splitter_site", "p.swale_ingestion_site"],
        "stateTopics": ["p.swale_splitter_site_state"], "transactionalIds": ["p.swale_splitter_site_task_*"],
    });
    assert_eq!(plan[1], splitter);
}

#[test]
fn an_error_names_the_file_the_field_and_the_cause() {
    for (spec, phrase) in [
        ("{quantity: t, window: {size: 5m, hop: 10m}}", "b.yaml: WindowedAverage/a: spec.window.hop: "),
        ("{quantity: t, window: {size: 5m}, minNodes: 4}", "spec.minNodes: is not a known field"),
        ("{quantity: t, window: {size: 5m}, minimumNodes: .inf}", "not a finite number"),
        ("{quantity: t, window: {size: 5m, size: 1m}}", "at line 2: `size` is given twice"),
        ("{quantity: t, window: {size: 5m}", "b.yaml: not valid YAML"),
        ("{quantity: u, window: {size: 5m}}", "spec.quantity: "),
    ] {
        swale(&[("a.yaml", SITE), ("b.yaml", &average("a", spec))], "plan .").says(2, &[phrase]);
    }
    swale(&[], "plan .").says(2, &["holds no Swale resource"]);
    swale(&[], "plan gone.yaml").says(2, &["gone.yaml: No such file"]);
}

#[test]
fn a_resource_may_be_given_twice_but_not_in_two_ways_or_under_two_names() {
    let (minute, hour) = ("{quantity: t, window: {size: 1m}}", "{quantity: t, window: {size: 1h}}");
    let first = format!("{SITE}{}", average("a", minute));
    let with = |second: &str| swale(&[("a.yaml", &first), ("b.yml", second)], "plan .");
    with(&first).says(0, &["WindowedAverage/a (w_avg_t_60_60_1)"]);
    with(&average("a", hour)).says(2, &["b.yml: WindowedAverage/a: ./a.yaml defines it differently"]);
    with(&average("b", minute))
        .says(2, &["b.yml: WindowedAverage/b: spec: WindowedAverage/a already computes"]);
}

#[test]
fn a_manifest_is_read_as_kubectl_reads_it() {
    let merged = average("a", "{quantity: t, window: {<<: {size: 2m, hop: 2m}, hop: 1m}}");
    let other = "{apiVersion: v1, kind: Namespace, metadata: {name: farm}}";
    let list =
        format!("{{apiVersion: v1, kind: List, items: [{other}, {}]}}", merged.trim_start_matches('-'));
    let text = format!("\u{feff}---\n# nothing\n---\n{SITE}---\n{list}\n---\n").replace('\n', "\r\n");
    swale(&[("a.yaml", &text), ("notes.txt", "{")], "plan .").says(0, &["w_avg_t_120_60_1"]);
}

#[test]
fn a_misspelt_quantity_is_one_error_and_correct_files_are_not_blamed() {
    let readers = ["1m", "2m"]
        .map(|size| average(&format!("a{size}"), &format!("{{quantity: t, window: {{size: {size}}}}}")));
    let ran = swale(&[("a.yaml", &SITE.replace("[t]", "[tt]")), ("b.yaml", &readers.concat())], "plan .");
    ran.says(2, &["a.yaml: Splitter/site: ", "did you mean `t`?", "(2 other resources wait for this)"]);
    assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
}

#[test]
fn init_takes_a_column_of_row_numbers_in_french_for_no_angle() {
    let file = "N°,time,t\n1,2026-06-01 10:00,20.5\n2,2026-06-01 10:10,20.7\n3,2026-06-01 10:20,21\n";
    swale(&[("a.csv", file)], "init a.csv").says(0, &[r#"quantities: ["t"]"#]);
}
