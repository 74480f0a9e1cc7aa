use std::io::Write;

use serde_json::json;

use crate::equipment::plug_in;
use crate::harness::{Pi, check, eventually};

#[test]
fn each_sensor_has_its_own_node_data_and_numbering() {
    let sensors =
        json!([{"channel": 0}, {"channel": 7, "nodeId": "{node}-north", "extraData": {"height": 2}}]);
    let pi = Pi::new();
    let _agent = pi.start(&format!("--simulate --group house --sensors {sensors}"));
    let events = pi.take(20);
    for (node, data) in [("pi", json!(null)), ("pi-north", json!({"height": 2}))] {
        let own: Vec<_> = events.iter().filter(|event| event.node_id == node).collect();
        assert!(own.iter().zip(0..).all(|(event, nth)| event.sequence == Some(nth)));
        assert_eq!((own[0].group(), json!(own[0].extra_data)), ("house", data));
        let [temperature, humidity] = &own[0].measurements[..] else { panic!("{own:?}") };
        assert!(temperature.name == "temperature" && (18.0..26.0).contains(&temperature.value));
        assert_eq!(humidity.name, "humidity");
    }
}

#[test]
fn check_explains_what_is_wrong() {
    let (status, text) = check(&["--simulate"]);
    assert!(
        status == 0 && text.starts_with("ok      pi (simulated DHT20 on /dev/i2c-1): temperature 2"),
        "{text}"
    );
    for (sensors, expected, words) in [
        (json!([{"bus": 250}]), 1, "I2C is off"),
        (json!([{"serial": "/no/such/port"}]), 1, "plugged in?"),
        (
            json!([{"bus": 250}, {"bus": 250, "channel": 1, "nodeId": "b"}]),
            2,
            "--sensors[1]: every DHT20 answers at 0x38",
        ),
        (json!([{"bus": 250}, {"bus": 251}]), 2, "give each a `nodeId`"),
        (json!([{"channel": 8}]), 2, "0 to 7"),
        (json!([{"chanel": 1}]), 2, "unknown field `chanel`"),
        (json!([{"serial": "x", "bus": 250}]), 2, "not both"),
    ] {
        let (status, text) = check(&["--sensors", &sensors.to_string()]);
        assert!(status == expected && text.contains(words), "{status}: {text}");
    }
}

#[test]
fn a_missing_bus_is_counted_tried_again_ever_less_often_and_logged_once() {
    let (pi, began) = (Pi::new(), std::time::Instant::now());
    let agent = pi.start(r#"--interval 2s --sensors [{"bus":250},{"serial":"absent"}]"#);
    eventually(|| agent.metric(r#"read_errors_total{sensor="absent"}"#) >= 4.0);
    assert!(began.elapsed().as_secs_f64() >= 0.5 + 1.0 + 2.0);
    assert!(agent.metric(r#"read_errors_total{sensor="pi"}"#) >= 2.0 && agent.metric("spool_events") == 0.0);
    assert_eq!(agent.log().matches("I2C is off").count(), 1);
    pi.start(r#"--sensors [{"bus":250}]"#).says("2s or more");
}

#[test]
fn lines_from_a_serial_port_become_readings_and_a_receiver_can_be_plugged_in_again() {
    let pi = Pi::new();
    let agent = pi.start(r#"--sensors [{"serial":"port"}]"#);
    let count = |series: &str| agent.metric(&format!(r#"{series}_total{{sensor="port"}}"#));
    for _ in 0..2 {
        let port = pi.disk.path().join("port");
        let (mut receiver, reads) = (plug_in(&port), count("reads"));
        eventually(|| {
            receiver.write_all(b"receiver starting\n").unwrap();
            count("reads") > reads
        });
        let long = format!("{}x,5\n", "9".repeat(600));
        let text: [&[u8]; 3] =
            [b"moisture,41.5\r\n\r\nt,nan\n\xff\xfe,1\n", long.as_bytes(), b" bed-2 , battery , 3.1\n"];
        receiver.write_all(&text.concat()).unwrap();
        let events = pi.take(2);
        let read: Vec<_> = events
            .iter()
            .map(|event| (&*event.node_id, &*event.measurements[0].name, event.measurements[0].value))
            .collect();
        assert_eq!(read, [("pi", "moisture", 41.5), ("bed-2", "battery", 3.1)]);
        std::fs::remove_file(port).unwrap();
    }
    assert!(count("read_errors") >= 9.0);
    agent.says("is not name,value or node,name,value at 9600 baud");
}

#[test]
fn check_leaves_a_serial_port_to_the_agent_that_is_reading_it() {
    let pi = Pi::new();
    let port = pi.disk.path().join("port").display().to_string();
    let (mut receiver, sensors) = (plug_in(port.as_ref()), json!([{"serial": port}]).to_string());
    let agent = pi.start(&format!("--sensors {sensors}"));
    eventually(|| {
        receiver.write_all(b"receiver starting\n").unwrap();
        agent.metric(&format!(r#"reads_total{{sensor="{port}"}}"#)) > 0.0
    });
    let (status, text) = check(&["--sensors", &sensors]);
    assert!(status == 0 && text.starts_with(&format!("skipped {port}: another program")), "{status}: {text}");
    receiver.write_all(b"11,moisture,41\n").unwrap();
    assert_eq!(pi.take(1)[0].node_id, "11");
}
