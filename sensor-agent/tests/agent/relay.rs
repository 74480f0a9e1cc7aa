use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::harness::{Pi, eventually};

#[test]
fn a_relay_follows_a_command_and_falls_back_when_it_lapses_by_the_gateways_clock() {
    let pi = Pi::new();
    let agent = pi.start(r#"--simulate --sensors [] --group house --relays [{"device":"vent","line":17,"on":"open","off":"close"}]"#);
    agent.says("vent is close, as its fallback");
    // Every other request is left hanging, as is the next poll.
    let mut hanging = Vec::new();
    let mut poll = loop {
        let stream = pi.connection();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        if head[0].starts_with("GET /api/v1/commands/house/vent?") {
            break stream;
        }
        hanging.push(stream);
    };
    let command = json!({"id": "7", "source": "Actuator/a", "nodeGroupId": "house", "device": "vent", "command": "open",
                         "timestamp": 0, "receivedAt": 0, "expiresAt": 2_000}).to_string();
    let head = format!(
        "HTTP/1.1 200 OK\r\netag: \"a\"\r\ndate: Thu, 01 Jan 1970 00:00:00 GMT\r\ncontent-length: {}",
        command.len()
    );
    write!(poll, "{head}\r\n\r\n{command}").unwrap();
    agent.says("vent is open");
    eventually(|| agent.log().ends_with("vent is open\nvent is close, as its fallback\n"));
}

#[test]
fn a_relay_that_is_told_its_command_again_reports_again() {
    let pi = Pi::new();
    let _agent = pi.start(r#"--simulate --sensors [] --group house --relays [{"device":"vent","line":17,"on":"open","off":"close"}]"#);
    let command = json!({"id": "7", "source": "Actuator/a", "nodeGroupId": "house", "device": "vent", "command": "open",
                         "timestamp": 0, "receivedAt": 0, "expiresAt": 600_000}).to_string();
    let (mut polls, mut confirmations, mut hanging) = (0, 0, Vec::new());
    while confirmations < 2 {
        let mut stream = BufReader::new(pi.connection());
        let head: Vec<_> =
            (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        if head[0].starts_with("GET /api/v1/commands/") && polls < 2 {
            polls += 1;
            let date = "date: Thu, 01 Jan 1970 00:00:00 GMT";
            let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\netag: \"{polls}\"\r\n{date}");
            write!(stream.get_mut(), "{head}\r\ncontent-length: {}\r\n\r\n{command}", command.len()).unwrap();
        } else if head[0].starts_with("POST /api/v1/commands/") {
            let mut report = Vec::new();
            stream.read_until(b'}', &mut report).unwrap();
            confirmations += usize::from(String::from_utf8(report).unwrap().contains("open"));
            write!(
                stream.get_mut(),
                "HTTP/1.1 202 Accepted\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            )
            .unwrap();
        } else {
            hanging.push(stream);
            assert!(hanging.len() < 6, "it has reported {confirmations} times");
        }
    }
}
