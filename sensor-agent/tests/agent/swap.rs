//! Against a model of the panStamp modem, on a pseudo-terminal.

use std::fs::{self, File};
use std::io::Write;

use crate::equipment::{in_words, plug_in};
use crate::harness::{Agent, Pi, eventually};

const SENSORS: &str = r#"--sensors [{"serial":"port","protocol":"swap","products":{"6":"soilmoisture"}}]"#;

struct Modem(File);

impl Modem {
    /// Greets until the agent has opened the port.
    fn plug_into(pi: &Pi, agent: &Agent) -> Self {
        let lines = || agent.metric(r#"reads_total{sensor="port"}"#);
        let (mut port, before) = (plug_in(&pi.disk.path().join("port")), lines());
        eventually(|| {
            port.write_all(b"Modem ready!\r\n").unwrap();
            lines() > before
        });
        Self(port)
    }

    fn print(&mut self, packet: &[u8]) {
        let digits = String::from_iter(packet.iter().map(|byte| format!("{byte:02X}")));
        // A USB adapter hands a line over in pieces.
        format!("(D030){digits}\r\n").as_bytes().chunks(7).for_each(|piece| self.0.write_all(piece).unwrap());
    }

    /// Prints a node's status, and then repeater 9's copy of it.
    fn hear(&mut self, node: u16, nonce: u8, register: u8, value: &[u8]) {
        let [high, low] = node.to_be_bytes();
        for (hops, source) in [(0, [high, low]), (0x10, [0, 9])] {
            let head = match high {
                0 => vec![0, source[1], hops, nonce, 0, low, register],
                _ => vec![0, 0, hops, nonce, 0x80, source[0], source[1], high, low, register],
            };
            self.print(&[&head, value].concat());
        }
    }
}

fn take(pi: &Pi, count: usize) -> Vec<String> {
    pi.take(count).iter().map(in_words).collect()
}

#[test]
fn nodes_are_decoded_once_each_through_an_unplugging_and_a_restart() {
    let pi = Pi::new();
    let agent = pi.start(SENSORS);
    let mut modem = Modem::plug_into(&pi, &agent);
    modem.hear(300, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 1]);
    modem.hear(300, 1, 12, &[0x02, 0xCB, 0x01, 0xE0]);
    modem.hear(7, 1, 12, &[0, 1, 0, 1]);
    modem.print(&[0, 8, 0x04, 1, 0x9F, 0xE1, 0xB3, 0x77, 0xC2]);
    modem.0.write_all(b"(D030)00\xff\r\n").unwrap();
    modem.hear(6, 255, 12, &[2, 0, 1, 0x55]);
    assert_eq!(
        take(&pi, 2),
        ["300: temperature=21.5 humidity=48", "6: moisture_raw_1=512 moisture_raw_2=341"]
    );
    for (reason, count) in
        [("Duplicate", 4.0), ("Encrypted", 1.0), ("UnknownProduct", 1.0), ("Malformed", 1.0)]
    {
        let series = format!(r#"skipped_packets_total{{sensor="port",reason="{reason}"}}"#);
        eventually(|| agent.metric(&series) == count);
    }
    agent.says("a packet is encrypted, and the agent can't decrypt");
    agent.says("node 7 has not said what product it is");

    drop(modem);
    let mut modem = Modem::plug_into(&pi, &agent);
    modem.hear(6, 0, 11, &[0x0C, 0x1C]);
    assert_eq!(take(&pi, 1), ["6: battery=3100"]);
    agent.stop();
    let agent = pi.start(SENSORS);
    let mut modem = Modem::plug_into(&pi, &agent);
    modem.hear(300, 2, 12, &[0x01, 0xEA, 0x03, 0xE8]);
    eventually(|| take(&pi, 1).contains(&"300: temperature=-1 humidity=100".into()));
}

#[test]
fn product_codes_of_format_1_are_read() {
    let pi = Pi::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/swap-port.json");
    fs::copy(fixture, pi.spool().join("swap-port.json")).unwrap();
    let agent = pi.start(SENSORS);
    let mut modem = Modem::plug_into(&pi, &agent);
    modem.hear(5, 42, 12, &[0x02, 0xCB, 0x01, 0xE0]);
    assert_eq!(take(&pi, 1), ["5: temperature=21.5 humidity=48"]);
}
