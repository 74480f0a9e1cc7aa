//! Words, repeats, and the names and nodes of readings in messages.

use serde_json::json;

use crate::ingest;

#[test]
fn a_word_gets_its_number_and_an_unknown_one_is_a_dead_letter() {
    let spec = "{quantities: [{name: door, states: {open: 1, Closed: 0}}, {name: leak, states: {on: 5}}]}";
    let ran =
        ingest(spec, "time,door,leak\n1782050400,OPEN,true\n1782050401,closed,Off\n1782050402,ajar,\n", "");
    assert_eq!(ran.column("value"), json!([1.0, 5.0, 0.0, 0.0]));
    assert_eq!(ran.column("state"), json!(["OPEN", "true", "closed", "Off"]));
    ran.says(0, &["1 UnknownState: `ajar` is no state of door"]);
}

#[test]
fn a_repeat_is_dropped_only_for_its_own_node_value_and_time() {
    let rows =
        "time,node,t\n1782050400,a,1\n1782050400,b,1\n1782050401,a,1\n1782050401,a,2\n1782050410,a,2\n";
    let ran = ingest("{quantities: [{name: t}], dropRepeats: 2s}", rows, "");
    assert_eq!(ran.column("value"), json!([1.0, 1.0, 2.0, 2.0]));
    ran.says(0, &["1 Duplicate"]);
}

#[test]
fn an_entry_is_known_by_its_own_name_wherever_it_stands_in_its_array() {
    let (air, soil) =
        (json!({"type": "Air", "measurementValue": 50, "unit": "°F"}), json!({"name": "Soil", "value": 3}));
    let lines = [json!([air, soil]), json!([soil, air])]
        .map(|list| json!({"ts": 1_782_050_400, "list": list}).to_string() + "\n");
    assert_eq!(
        ingest("{quantities: [{name: air, unit: celsius}]}", &lines.concat(), "").column("value"),
        json!([10.0, 10.0])
    );
}

#[test]
fn devices_that_count_as_one_node_get_a_warning_with_the_way_out() {
    let objects = "{\"ts\": 1782050400, \"deviceId\": \"a\", \"t\": 1}\n{\"ts\": 1782050401, \"deviceId\": \"b\", \"t\": 2}\n";
    for (input, key) in
        [(objects, "deviceId"), ("air,room=a t=1 1782050400\nair,room=b t=2 1782050401\n", "room")]
    {
        ingest("{quantities: [{name: t}]}", input, "")
            .says(0, &["warning: ", &format!("--node-column {key}")]);
        let apart = ingest("{quantities: [{name: t}]}", input, &format!("--node-column {key}"));
        assert!(
            apart.column("nodeId") == json!(["a", "b"]) && !apart.err.contains("warning"),
            "{}",
            apart.err
        );
    }
    let (table, quantities) =
        ("time,in_t,out_t\n1782050400,1,2\n", r#"quantities: [{name: t, aliases: ["*_t"]}]"#);
    ingest(&format!("{{{quantities}}}"), table, "")
        .says(0, &["warning: `in_t`, `out_t` all count as the t", "`tags`"]);
    let tagged =
        ingest(&format!("{{{quantities}, tags: [{{tag: out_t, quantity: t, nodeId: yard}}]}}"), table, "");
    assert!(!tagged.err.contains("warning"), "{}", tagged.err);
}

#[test]
fn a_gps_clock_that_is_not_set_is_no_time() {
    ingest("{quantities: [{name: t}]}", "time,t\n1980-01-21T10:00:00Z,1\n1782050400,2\n", "")
        .says(0, &["1 ClockNotSet"]);
}
