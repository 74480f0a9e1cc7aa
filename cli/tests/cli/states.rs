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
    let nodes = |lists: &[serde_json::Value]| {
        let line =
            |(list, minute)| json!({"ts": 1_782_050_400 + 60 * minute, "list": list}).to_string() + "\n";
        let lines = String::from_iter(lists.iter().zip(0_i64..).map(line));
        let ran = ingest(r#"{quantities: [{name: air, unit: celsius, aliases: ["*.t"]}]}"#, &lines, "");
        (ran.column("nodeId"), ran.column("value"))
    };
    let (one, other) = (json!([air, soil]), json!([soil, air]));
    assert_eq!(
        nodes(&[one.clone(), other.clone(), one, other]),
        (json!(vec!["log"; 4]), json!(vec![10.0; 4]))
    );
    let (a, b) = (json!({"id": "a", "t": 1}), json!({"id": "b", "t": 2}));
    assert_eq!(
        nodes(&[json!([a, b]), json!([b]), json!([a, b]), json!([b])]).0,
        json!(["log/a", "log/b", "log/b", "log/a", "log/b", "log/b"])
    );
    let series = Vec::from_iter((0..3).map(|nth| json!({"time": 1_782_050_400 + nth, "t": nth})));
    assert_eq!(nodes(&[json!(series)]).0, json!(vec!["log"; 3]));
}

#[test]
fn a_files_sensors_are_nodes_of_their_own_or_it_is_refused_with_the_flag() {
    let lines = |key: &str| {
        let line = |(value, t)| json!({"ts": 1_782_050_400, key: value, "t": t}).to_string() + "\n";
        [("a", 1), ("b", 2)].map(line).concat()
    };
    let run = |input: &str, flags| ingest("{quantities: [{name: t}]}", input, flags);
    assert_eq!(run(&lines("deviceId"), "").column("nodeId"), json!(["a", "b"]));
    assert_eq!(run(&lines("deviceId"), "--node hub").column("nodeId"), json!(["hub/a", "hub/b"]));
    let tagged = run("air,room=a t=1 1782050400\nair,room=b t=2 1782050401\n", "--node hub");
    assert!(
        tagged.column("nodeId") == json!(["hub/a", "hub/b"]) && !tagged.err.contains("warning"),
        "{}",
        tagged.err
    );
    run(&lines("raum"), "").says(2, &["`raum` is a and b", "--node-column 'raum'"]);
    assert_eq!(run(&lines("raum"), "--node-column raum").column("nodeId"), json!(["a", "b"]));
}

#[test]
fn columns_of_one_quantity_are_nodes_of_their_own_and_the_summary_says_so() {
    let (table, quantities) =
        ("time,in_t,out_t\n1782050400,1,2\n", r#"quantities: [{name: t, aliases: ["*_t"]}]"#);
    let apart = ingest(&format!("{{{quantities}}}"), table, "");
    assert_eq!(apart.column("nodeId"), json!(["log/in", "log/out"]));
    apart.says(0, &["`log` has several sensors of t among `in_t`, `out_t`", "`tags`"]);
    let tagged =
        ingest(&format!("{{{quantities}, tags: [{{tag: out_t, quantity: t, nodeId: yard}}]}}"), table, "");
    assert!(!tagged.err.contains("warning"), "{}", tagged.err);
    let renamed = "time,air,t\n1782050400,1,\n1782050460,1,\n1782050520,,1\n";
    let whole = ingest("{quantities: [{name: t, aliases: [air]}]}", renamed, "");
    assert_eq!(whole.column("nodeId"), json!(["log", "log", "log"]));
    assert!(!whole.err.contains("kept apart"), "{}", whole.err);
}

#[test]
fn a_gps_clock_that_is_not_set_is_no_time() {
    ingest("{quantities: [{name: t}]}", "time,t\n1980-01-21T10:00:00Z,1\n1782050400,2\n", "")
        .says(0, &["1 ClockNotSet"]);
}
