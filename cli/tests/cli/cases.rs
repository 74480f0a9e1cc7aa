use crate::{Ran, SITE, swale};

const TOPIC: &str = r#""topic": "sensor_telemetry_t_measurement_event""#;

fn expecting(expected: &str) -> Ran {
    let input = r#"{"nodeId": "a", "timestamp": 1780300800, "measurements": [{"name": "t", "value": 20}]}"#;
    swale(&[("resources.yaml", SITE), ("input.jsonl", input), ("expected.jsonl", expected)], "test .")
}

#[test]
fn a_case_compares_the_fields_given_and_numbers_to_a_billionth() {
    let event = |fields: &str| format!("{{{TOPIC}, \"event\": {{{fields}}}}}\n");
    expecting(&event(r#""value": 20.0000000001, "unit": null"#)).says(0, &["ok"]);
    expecting(&event(r#""value": 20.00000001"#)).says(1, &["event 1: value is 20.0, not 20.00000001"]);
    expecting(&event(r#""node": "a""#)).says(1, &["node is absent"]);
    expecting(&event("").repeat(2)).says(1, &["2 events expected, 1 found"]);
    expecting(&format!("{{{TOPIC}}}")).says(1, &["0 events expected, 1 found"]);
}

#[test]
fn a_case_that_could_not_fail_is_invalid() {
    expecting("").says(2, &["names no topic"]);
    expecting(r#"{"topic": "dead_letters"}"#).says(2, &["no resource writes `dead_letters`"]);
    expecting(&format!("{{{TOPIC}, \"events\": {{}}}}")).says(2, &["unknown field `events`"]);
}
