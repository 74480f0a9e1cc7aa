use std::fs;
use std::time::Instant;

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{Brokers, Site, agent, eventually, program, scratch};

use crate::figures::Figures;

const EVENTS: i64 = 300_000;
/// What five sensors give in a minute.
const BATCH: i64 = 30;

/// A DHT20, 30 Modbus units, and 10 devices of SNMP v3. None of those answers, so each holds its buffers throughout.
fn sensors(disk: &std::path::Path) -> serde_json::Value {
    let modbus =
        Box::leak(Box::new(std::net::TcpListener::bind("127.0.0.1:0").unwrap())).local_addr().unwrap();
    let snmp = Box::leak(Box::new(std::net::UdpSocket::bind("127.0.0.1:0").unwrap())).local_addr().unwrap();
    let credentials = json!({"user": "u", "authPassword": "first-secret", "privPassword": "second-secret"});
    fs::write(disk.join("snmp"), credentials.to_string()).unwrap();
    let registers = json!([{"name": "t", "register": 0, "type": "i16"}]);
    let units = (1..=30).map(|unit| json!({"nodeId": format!("unit-{unit}"), "modbus": {"address": modbus, "unit": unit, "registers": registers}}));
    let device = json!({"address": snmp, "credentialsFile": disk.join("snmp"), "objects": [{"name": "up", "oid": "1.3.6.1.2.1.1.3.0"}]});
    let devices = (0..10).map(|nth| json!({"nodeId": format!("ups-{nth}"), "snmp": device}));
    units.chain(devices).chain([json!({"bus": 1})]).collect()
}

pub(crate) fn run(figures: &mut Figures) {
    let bytes = fs::metadata(program("swale-sensor-agent").get_program()).unwrap().len();
    figures.add("the binary", "MiB", [bytes as f64 / f64::from(1 << 20)]);

    let (disk, start) = (scratch("bench-agent"), Timestamp::now().0 - EVENTS * 2_000);
    fs::create_dir(disk.join("spool")).unwrap();
    let line = |nth: i64| {
        let readings = json!([
            {"name": "temperature", "value": 21.37, "unit": "celsius"},
            {"name": "humidity", "value": 61.25, "unit": "percent"},
        ]);
        let event = json!({
            "nodeId": format!("pi-{}", nth % 5), "timestamp": start + nth * 2_000, "measurements": readings,
            "bootId": "0123456789abcdef", "sequence": nth / 5,
        });
        format!("{}\n", json!({"event": event}))
    };
    for number in 0..EVENTS / BATCH {
        let lines: String = (number * BATCH..(number + 1) * BATCH).map(line).collect();
        fs::write(disk.join(format!("spool/{number:012}-{BATCH}.v1")), lines).unwrap();
    }

    let brokers = Brokers::start("bench-broker", 1);
    let site = Site::new(&brokers, "agent", &[]);
    let gateway = site.gateway();
    gateway.wait_until_ready();
    let (agent, began) =
        (agent(&site.door(), &disk, &format!("--simulate --sensors {}", sensors(&disk))), Instant::now());
    eventually("the backlog", || {
        (agent.metric("swale_agent_delivered_events_total") >= EVENTS as f64).then_some(())
    });
    figures.add("draining 300,000 events", "s", [began.elapsed().as_secs_f64()]);
    figures.add("resident at most", "MiB", [agent.peak_memory()]);
}
