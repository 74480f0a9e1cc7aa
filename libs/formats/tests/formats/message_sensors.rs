//! Several sensors whose messages name one node.

use serde_json::{Value, json};
use swale_events::Telemetry;
use swale_formats::{Decoder, Sensors};

use crate::NOW;

const T0: i64 = 1_780_300_800;

fn events(decoder: &Decoder, text: &str) -> Vec<Telemetry> {
    decoder.decode(text.as_bytes(), NOW).unwrap().into_iter().map(|entry| entry.event.unwrap()).collect()
}

/// Reads `text` until it shows nothing new. Gives each `node=value` of the readings whose names end in `t`, or the key in doubt.
fn read_with(decoder: &Decoder, text: &str) -> String {
    let mut sensors = Sensors::default();
    loop {
        let mut shown = Vec::new();
        for mut event in events(decoder, text) {
            let moved = sensors.separate(&mut event);
            for Telemetry { node_id, measurements, .. } in moved.into_iter().chain([event]) {
                let readings = measurements.iter().filter(|reading| reading.name.ends_with('t'));
                shown.extend(readings.map(|reading| format!("{node_id}={}", reading.value)));
            }
        }
        let conclusion = sensors.conclude();
        if conclusion.plain.is_empty() {
            return conclusion
                .doubtful
                .first()
                .map_or(shown.join(" "), |(doubt, _)| format!("{}?", doubt.key));
        }
        sensors.start_over();
    }
}

fn decoder(options: Value) -> Decoder {
    serde_json::from_value(options).unwrap()
}

fn read(text: &str) -> String {
    read_with(&decoder(json!({"node": "n"})), text)
}

/// An object for each second and value of `key`, whose `t` counts from 0.
fn objects(key: &str, rows: impl IntoIterator<Item = (i64, Value)>) -> String {
    let line = |((second, value), t)| json!({"ts": T0 + second, key: value, "t": t}).to_string() + "\n";
    rows.into_iter().zip(0..).map(line).collect()
}

#[test]
fn what_plainly_tells_sensors_apart_makes_each_a_node_in_any_order() {
    for (text, wanted) in [
        ("air,room=a t=1\nair,room=b t=2", "n/a=1 n/b=2"),
        ("air,bed=east,crop=kale t=1\nair,bed=west,crop=leek t=2", "n/east=1 n/west=2"),
        ("air,host=a,sensor=cpu t=1\nair,host=b,sensor=cpu t=2", "cpu/a=1 cpu/b=2"),
        ("air,room=a,ch=x t=1\nair,room=a,ch=y t=2\nair,room=b,ch=x t=3", "n/x/a=1 n/y/a=2 n/x/b=3"),
        ("mem,host=pi used_percent=1,slab_count=2\nswap,host=pi used_percent=3", "pi/mem=1 pi=2 pi/swap=3"),
        ("air room=\"a\",t=1\nair room=\"b\",t=2", "n/a=1 n/b=2"),
        ("id=a&t=1\nid=b&t=2", "n/a=1 n/b=2"),
        ("{\"meta\": {\"deviceId\": 7}, \"t\": 1}\n{\"meta\": {\"deviceId\": 8}, \"t\": 2}", "n/7=1 n/8=2"),
        ("{\"channel\": 1, \"t\": 1}\n{\"channel\": 2.0, \"t\": 2}", "n/1=1 n/2=2"),
        (
            "{\"time\": \"\", \"model\": \"X\", \"id\": 9, \"channel\": 1, \"t\": 1}\n{\"time\": \"\", \"model\": \"Y\", \"id\": 9, \"t\": 2}",
            "n/X-9-1=1 n/Y-9=2",
        ),
        (
            "{\"all\": [{\"id\": 1, \"t\": 1}, {\"id\": 2, \"t\": 2}]}\n{\"all\": [{\"id\": 2, \"t\": 3}]}",
            "n/1=1 n/2=2 n/2=3",
        ),
    ] {
        assert_eq!(read(text), wanted, "{text}");
        let reversed = read(&Vec::from_iter(text.lines().rev()).join("\n"));
        let sorted = |shown: &str| std::collections::BTreeSet::from_iter(shown.split(' ').map(String::from));
        assert_eq!(sorted(&reversed), sorted(wanted), "{text}");
    }
}

#[test]
fn a_node_whose_sensors_share_no_reading_keeps_its_name() {
    for text in [
        "air,room=a t=1\nair,room=a t=2",
        "air,room=a t=1,rssi=-70\nsoil,depth=deep wet=2,rssi=-71",
        "air,version=1.2,status=ok t=1 1780300800\nair,version=1.3,status=low t=2 1780300801",
        "air t=1 1780300800\nair,room=a t=2 1780300801",
        "air,unit=C t=1\nair,unit=F t=2",
        "{\"room\": 21, \"out\": 1}\n{\"room\": 22, \"out\": 2}",
        "{\"sensor\": \"ok\", \"t\": 1}\n{\"sensor\": \"error\", \"t\": 2}",
        "{\"sky\": [{\"id\": 800, \"t\": 1}]}\n{\"sky\": [{\"id\": 801, \"t\": 2}]}",
    ] {
        assert_eq!(read(text), "n=1 n=2", "{text}");
    }
    let ignoring = decoder(json!({"node": "n", "ignoreKeys": "room, _measurement"}));
    assert_eq!(read_with(&ignoring, "air,room=a t=1\nraw,room=b t=2"), "n=1 n=2");
}

#[test]
fn an_id_names_a_sensor_only_if_it_comes_back() {
    let is_apart = |rows: Vec<(i64, i64)>| {
        read(&objects("id", rows.into_iter().map(|(second, id)| (second, json!(id))))).contains('/')
    };
    let by = |count, row: fn(i64) -> (i64, i64)| Vec::from_iter((0..count).map(row));
    assert!(is_apart(by(3, |nth| (nth, nth % 2))), "two in turn");
    assert!(is_apart(by(90, |nth| (nth, nth % 30))), "thirty in turn");
    assert!(is_apart(by(1_000, |nth| (nth / 500, nth % 500))), "five hundred at once");
    assert!(is_apart(by(5, |nth| (0, nth))), "one moment");
    assert!(!is_apart(by(1_000, |nth| (nth, nth))), "a running number");
    assert!(!is_apart(by(100, |nth| (nth / 4, nth))), "with a coarse clock");
    assert!(!is_apart(by(1_000, |nth| (nth, nth % 256))), "in one byte");
    assert!(!is_apart(by(80, |nth| (nth, nth % 50))), "across a restart");
    assert!(!is_apart(vec![(1, 1), (2, 2), (1, 1), (3, 3)]), "sent again");
}

#[test]
fn an_unknown_key_is_in_doubt_only_if_it_differs_wherever_values_clash() {
    let words =
        |rows: &[(i64, &str)]| objects("raum", rows.iter().map(|(second, word)| (*second, json!(word))));
    assert_eq!(read(&words(&[(0, "a"), (0, "b")])), "raum?");
    assert_eq!(read(&words(&[(0, "a"), (9, "a"), (0, "b"), (9, "b")])), "raum?");
    assert_eq!(read(&objects("tank", (0..8).map(|nth| (nth / 2, json!(nth % 2))))), "tank?");
    for text in [
        words(&[(0, "a"), (0, "a"), (1, "b"), (1, "b")]),
        words(&[(0, "a"), (0, "b"), (1, "b"), (2, "b"), (3, "a")]),
        objects("door", (0..8).map(|nth| (nth / 2, json!(nth % 2 == 0)))),
        objects("lux", (0..8).map(|nth| (nth / 2, json!(nth * 3)))),
    ] {
        assert!(read(&text).split(' ').all(|reading| reading.starts_with("n=")), "{text}");
    }
}

#[test]
fn the_rest_of_a_topic_tells_sensors_apart_unless_it_names_a_sort_of_message() {
    let mut sensors = Sensors::default();
    let mut node_of = |subtopic: &str| {
        let mut decoder = decoder(json!({"node": "n"}));
        decoder.subtopic = subtopic.into();
        let mut event = events(&decoder, r#"{"t": 1}"#).remove(0);
        sensors.separate(&mut event);
        event.node_id
    };
    let nodes = ["/STATE", "/RESULT", "/in/state", "/out/state", "/in/state", "/out/state"].map(&mut node_of);
    assert_eq!(nodes[..2], ["n", "n"]);
    assert_eq!(nodes[4..], ["n/in", "n/out"]);
}

#[test]
fn a_device_that_takes_a_silent_ones_place_keeps_its_node_unless_that_returns() {
    let (mut sensors, decoder) = (Sensors::default(), decoder(json!({"node": "n"})));
    let nodes =
        [(0, "a"), (60, "a"), (900, "b"), (960, "b"), (990, "a"), (1_020, "b")].map(|(second, mac)| {
            let mut event = events(&decoder, &objects("mac", [(second, json!(mac))])).remove(0);
            sensors.separate(&mut event);
            if !sensors.conclude().plain.is_empty() {
                sensors.separate(&mut event);
            }
            event.node_id
        });
    assert_eq!(nodes, ["n", "n", "n", "n", "n/a", "n/b"]);
}

#[test]
fn names_that_are_too_long_still_differ() {
    let long = "x".repeat(200);
    let shown = read(&format!("air,room={long}a t=1\nair,room={long}b t=1"));
    let (one, other) = shown.split_once(' ').unwrap();
    assert!(one != other && one.len() == 128 + "=1".len(), "{shown}");
}

/// The nodes of each message's events, as a gateway gives them.
fn live(messages: &[&str]) -> Vec<String> {
    let (mut sensors, decoder) = (Sensors::live(), decoder(json!({"node": "n"})));
    let nodes_of = |message: &&str| loop {
        let mut nodes = Vec::new();
        for mut event in events(&decoder, message) {
            let moved = sensors.separate(&mut event);
            nodes.extend([event].into_iter().chain(moved).map(|event| event.node_id.to_string()));
        }
        if sensors.conclude().plain.is_empty() {
            return nodes.join(" ");
        }
    };
    messages.iter().map(nodes_of).collect()
}

#[test]
fn live_a_sensor_keeps_the_node_under_which_its_readings_are_stored() {
    let (a, b) = ("air,room=a t=1", "air,room=b t=2");
    let both = &*format!("{b}\n{a}");
    assert_eq!(live(&[a, b, a, b]), ["n", "n/b", "n", "n/b"]);
    assert_eq!(live(&[a, both, a]), ["n", "n/b n", "n"]);
    assert_eq!(live(&[both, a]), ["n/b n/a", "n/a"]);
    assert_eq!(live(&["air t=1", "cpu t=2,load=3", "air t=1"]), ["n", "n n/cpu", "n"]);
    let soil = "air,room=c wet=1";
    assert_eq!(live(&[a, soil, b, soil, a]), ["n", "n", "n/b", "n", "n"]);
    assert_eq!(live(&[a, soil, "air,room=c wet=1,t=2", soil, a]), ["n", "n", "n n/c", "n", "n"]);
    let turns = objects("id", (0..5).map(|nth| (nth, json!(1 + nth % 2))));
    assert_eq!(live(&Vec::from_iter(turns.lines()))[2..], ["n", "n/2", "n"]);
}

#[test]
fn live_a_further_key_renames_no_sensor_and_merges_none() {
    let lines = ["air,room=a,ch=x t=1", "air,room=b,ch=x t=1", "air,room=b,ch=y t=1", "air,room=a,ch=b t=1"];
    let nodes = live(&[lines, lines].concat());
    assert_eq!(nodes[..4], ["n", "n/b", "n/b/y", "n/b/b"]);
    assert_eq!(nodes[..4], nodes[4..]);
}

#[test]
fn a_node_that_names_itself_is_not_parted_by_its_messages_ids_or_its_radio() {
    let named = |key: &str, values: [Value; 4]| {
        objects(key, (0..).zip(values)).replace('{', r#"{"node": "a", "rssi": -60, "#)
    };
    for text in [
        named("id", ["m-1", "m-2", "9f3ab2c1", "m-4"].map(Value::from)),
        named("channel", [1, 6, 11, 1].map(Value::from)),
    ] {
        assert_eq!(read(&text), "a=0 a=1 a=2 a=3", "{text}");
    }
    assert_eq!(read(&named("id", ["x", "y", "x", "y"].map(Value::from))), "a/x=0 a/y=1 a/x=2 a/y=3");
    assert_eq!(read("air,wind_dir=N t=1 1780300800\nair,wind_dir=NE t=2 1780300801"), "n=1 n=2");
}

#[test]
fn an_id_names_a_sensor_if_its_rows_go_back_over_anothers() {
    let rows = [(0, 7), (10, 7), (20, 7), (1, 8), (11, 8)].map(|(second, id)| (second, json!(id)));
    assert_eq!(read(&objects("id", rows)), "n/7=0 n/7=1 n/7=2 n/8=3 n/8=4");
}
