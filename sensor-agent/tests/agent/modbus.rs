use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::equipment::{Server, in_words, plug_in};
use crate::harness::{Pi, check, eventually};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");

fn pymodbus(pi: &Pi, transport: &str, place: &str) -> Server {
    let _ = fs::remove_file(pi.disk.path().join(place));
    let mut command = Command::new(format!("{TESTS}/.cache/python/bin/python"));
    command.args([&format!("{TESTS}/servers/modbus.py"), transport, place]).current_dir(pi.disk.path());
    Server::start(command, pi.disk.path(), "ready")
}

fn unit(node: &str, line: &Value, number: u8, registers: Value) -> Value {
    let mut modbus = json!({"unit": number, "timeout": "300ms", "registers": registers});
    modbus.as_object_mut().unwrap().extend(line.as_object().unwrap().clone());
    json!({"nodeId": node, "modbus": modbus})
}

fn temperature() -> Value {
    json!([{"name": "t", "register": 1, "type": "i16", "scale": 0.1, "unit": "celsius"}])
}

fn reads_through_an_outage(transport: &str, place: &str, line: Value) {
    let every_sort = json!([
        {"name": "u16", "register": 0, "type": "u16"},
        {"name": "t", "register": 1, "table": "holding", "type": "i16", "scale": 0.1},
        {"name": "u32", "register": 2, "type": "u32"},
        {"name": "i32", "register": 4, "type": "i32", "wordOrder": "little"},
        {"name": "f32", "register": 100, "table": "input", "type": "f32"},
        {"name": "swapped", "register": 102, "table": "input", "type": "f32", "wordOrder": "little"},
        {"name": "off", "register": 8, "table": "coil"},
        {"name": "on", "register": 9, "table": "coil"},
        {"name": "shut", "register": 9, "table": "discrete"},
    ]);
    let sensors = json!([
        unit("absent", &line, 3, temperature()),
        unit("a", &line, 1, every_sort),
        unit("b", &line, 2, temperature()),
    ]);
    let pi = Pi::new();
    let agent = pi.start(&format!("--sensors {sensors}"));
    let count = |series: &str, node: &str| agent.metric(&format!(r#"{series}_total{{sensor="{node}"}}"#));
    for _ in 0..2 {
        let server = pymodbus(&pi, transport, place);
        let successes = |node| count("reads", node) - count("read_errors", node);
        let before = [successes("a"), successes("b")];
        eventually(|| successes("a") > before[0] + 20.0 && successes("b") > before[1] + 20.0);
        // Nine readings in four requests.
        assert!(server.log().contains("1 3 0 6\n1 4 100 4\n1 1 8 2\n1 2 9 1\n"), "{}", server.log());
        let errors = count("read_errors", "b");
        drop(server);
        eventually(|| count("read_errors", "b") > errors);
    }
    // The unit that never answers was not let hold the line in each round.
    assert!(count("reads", "absent") < 20.0 && count("read_errors", "absent") > 0.0);
    let mut events: Vec<_> = pi.take(60).iter().map(in_words).collect();
    events.sort();
    events.dedup();
    let whole = "a: u16=65436 t=-10 u32=2147549186 i32=-100000 f32=21.7 swapped=-0.25 off=0 on=1 shut=0";
    // The outage may have cut one read short.
    events.retain(|event| event == whole || !whole.starts_with(event));
    assert_eq!(events, [whole, "b: t=-20"]);
    agent.says("working again");
}

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

#[test]
#[ignore = "needs pymodbus"]
fn units_on_tcp_are_read_through_an_outage() {
    let port = free_port();
    reads_through_an_outage("tcp", &port, json!({"address": format!("127.0.0.1:{port}")}));
}

#[test]
#[ignore = "needs pymodbus"]
fn units_on_a_serial_line_are_read_again_when_the_adapter_is_plugged_back_in() {
    reads_through_an_outage("rtu", "port", json!({"serial": "port", "baud": 115_200}));
}

#[test]
#[ignore = "needs pymodbus"]
fn check_names_a_register_that_fails_and_shows_the_rest() {
    let (pi, port) = (Pi::new(), free_port());
    let (_server, line) = (pymodbus(&pi, "tcp", &port), json!({"address": format!("localhost:{port}")}));
    for (register, words) in [
        (json!({"name": "x", "register": 40_001, "type": "u16"}), "a manual's 40001 is holding register 0"),
        (json!({"name": "x", "register": 6, "type": "f32"}), "`x` is no finite number"),
    ] {
        let sensors = json!([unit("a", &line, 1, json!([register, temperature()[0]]))]);
        let (status, text) = check(&["--sensors", &sensors.to_string()]);
        assert!(status == 1 && text.contains(words) && text.ends_with("the rest: t -10\n"), "{text}");
    }
}

fn frame(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc::Crc::<u16>::new(&crc::CRC_16_MODBUS).checksum(bytes).to_le_bytes()].concat()
}

#[test]
fn a_late_answer_is_not_taken_for_the_next_request() {
    let pi = Pi::new();
    let port = pi.disk.path().join("port");
    let (mut device, line) = (plug_in(&port), json!({"serial": port, "timeout": "2s"}));
    let other = json!([{"name": "t", "register": 50, "type": "i16", "scale": 0.1}]);
    let sensors = json!([unit("a", &line, 1, temperature()), unit("b", &line, 1, other)]);
    let device = thread::spawn(move || {
        for (delay, value) in [(2_500, 99), (0, 217)] {
            eventually(|| device.read_exact(&mut [0; 8]).is_ok());
            thread::sleep(std::time::Duration::from_millis(delay));
            device.write_all(&frame(&[1, 3, 2, 0, value])).unwrap();
        }
        device
    });
    let (_, text) = check(&["--sensors", &sensors.to_string()]);
    assert!(text.contains(": t 21.7") && !text.contains("9.9"), "{text}");
    device.join().unwrap();
}

#[test]
fn only_the_whole_answer_to_a_request_gives_a_number() {
    let (right, wrong) = (frame(&[1, 3, 2, 0, 217]), frame(&[1, 3, 2, 0, 99]));
    let answers = [
        [&wrong[..6], &[0]].concat(),
        wrong[..5].to_vec(),
        frame(&[2, 3, 2, 0, 99]),
        frame(&[1, 4, 2, 0, 99]),
        frame(&[1, 3, 4, 0, 99, 0, 99]),
        frame(&[1, 3, 0]),
        frame(&[1, 0x83, 4]),
        vec![0x55; 3_000],
    ];
    let pi = Pi::new();
    let port = pi.disk.path().join("port");
    let sensors = json!([unit("a", &json!({"serial": port}), 1, temperature())]).to_string();
    // Noise, an echo of the request, and another unit's late answer.
    let in_noise = [&[0][..], &frame(&[1, 3, 0, 1, 0, 1]), &frame(&[2, 3, 2, 0, 99]), &right].concat();
    for (answer, expected) in answers.into_iter().map(|answer| (answer, 1)).chain([(in_noise, 0)]) {
        let mut device = plug_in(&port);
        let device = thread::spawn(move || {
            eventually(|| device.read_exact(&mut [0; 8]).is_ok());
            device.write_all(&answer).unwrap();
            device
        });
        let (status, text) = check(&["--sensors", &sensors]);
        assert!(status == expected && text.contains(": t 21.7") == (expected == 0), "{text}");
        assert!(!text.contains("9.9"), "{text}");
        device.join().unwrap();
    }
}

#[test]
fn a_device_that_closes_each_connection_or_never_answers_costs_no_reading_of_another() {
    let [closing, mute] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let line = |listener: &TcpListener| json!({"address": listener.local_addr().unwrap(), "timeout": "1m"});
    let sensors =
        json!([unit("mute", &line(&mute), 1, temperature()), unit("a", &line(&closing), 1, temperature())]);
    thread::spawn(move || {
        for mut client in closing.incoming().flatten() {
            let mut request = [0; 12];
            if client.read_exact(&mut request).is_ok() {
                let _ = client.write_all(&[request[0], request[1], 0, 0, 0, 5, 1, 3, 2, 0, 217]);
            }
        }
    });
    let pi = Pi::new();
    let agent = pi.start(&format!("--sensors {sensors}"));
    assert!(pi.take(10).iter().all(|event| in_words(event) == "a: t=21.7"));
    assert_eq!(agent.metric(r#"read_errors_total{sensor="a"}"#), 0.0);
    assert_eq!(agent.metric(r#"reads_total{sensor="mute"}"#), 1.0);
}

#[test]
fn settings_that_would_mix_or_misread_are_refused() {
    let (tcp, rtu) = (json!({"address": "127.0.0.1:1"}), json!({"serial": "x"}));
    let faster = json!({"serial": "x", "baud": 19_200});
    for (sensors, words) in [
        (json!([unit("a", &tcp, 1, json!([{"name": "t", "register": 1}]))]), "`t`: give its `type`"),
        (
            json!([unit("a", &tcp, 1, json!([{"name": "t", "register": 65_535, "type": "f32"}]))]),
            "past register",
        ),
        (json!([unit("a", &tcp, 1, json!([]))]), "nothing to read"),
        (json!([unit("a", &tcp, 1, temperature()), unit("a", &tcp, 2, temperature())]), "`a` has `t` twice"),
        (json!([unit("a", &rtu, 1, temperature()), unit("b", &faster, 2, temperature())]), "the same `baud`"),
        (json!([unit("a", &rtu, 1, temperature()), rtu]), "a Modbus line already"),
        (json!([unit("a", &rtu, 0, temperature())]), "broadcast"),
        (json!([{"serial": "x", "modbus": {"registers": temperature()}}]), "go within `modbus`"),
    ] {
        let (status, text) = check(&["--sensors", &sensors.to_string()]);
        assert!(status == 2 && text.contains(words), "{text}");
    }
}
