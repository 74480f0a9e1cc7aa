//! The built agent, against a listener that plays the gateway.
#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use swale_events::Telemetry;

fn agent(gateway: &TcpListener) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_swale-sensor-agent"));
    command.env_clear().env("SWALE_GATEWAY", format!("http://{}/", gateway.local_addr().unwrap()));
    command.args(["--node-id", "pi-1", "--group", "house-1", "--interval", "10ms"]).stderr(Stdio::piped());
    command
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn answer(gateway: &TcpListener, status: &str) -> Telemetry {
    let mut stream = BufReader::new(gateway.accept().unwrap().0);
    let head: Vec<_> =
        stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /api/v1/sensor-telemetry-events HTTP/1.1");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let event = serde_json::from_reader(stream.by_ref().take(length.parse().unwrap())).unwrap();
    write!(stream.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    event
}

#[test]
fn the_agent_numbers_its_readings_outlasts_a_refusal_and_stops_in_mid_request() {
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut agent = Running(agent(&gateway).env("SWALE_SIMULATE", "true").spawn().unwrap());
    let (first, second) = (answer(&gateway, "503 Service Unavailable"), answer(&gateway, "202 Accepted"));
    assert_eq!((first.node_id.as_str(), first.group()), ("pi-1", "house-1"));
    assert_eq!((first.sequence, second.sequence), (Some(0), Some(1)));
    assert!(first.boot_id.is_some() && first.boot_id == second.boot_id && first.timestamp.is_some());
    let names: Vec<_> = first.measurements.iter().map(|reading| reading.name.as_str()).collect();
    assert_eq!(names, ["temperature", "humidity"]);

    let _unanswered = gateway.accept().unwrap();
    Command::new("sh").args(["-c", &format!("kill -TERM {}", agent.0.id())]).status().unwrap();
    assert_eq!(agent.0.wait().unwrap().code(), Some(0));
    let log = std::io::read_to_string(agent.0.stderr.take().unwrap()).unwrap();
    assert!(log.contains("reading 0 was not delivered: the gateway answered 503"), "{log}");
    assert!(!log.contains("reading 1"), "{log}");
}

#[test]
fn without_simulate_the_agent_says_that_it_has_no_sensor() {
    let output = agent(&TcpListener::bind("127.0.0.1:0").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no sensor"));
}
