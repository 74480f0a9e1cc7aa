use std::fs;
use std::time::Instant;

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{Brokers, Site, agent, eventually, program, scratch};

use crate::figures::Figures;

const EVENTS: i64 = 300_000;
/// What five sensors give in a minute.
const BATCH: i64 = 30;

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
    let (agent, began) = (agent(&site.door(), &disk, "--simulate"), Instant::now());
    eventually("the backlog", || {
        (agent.metric("swale_agent_delivered_events_total") >= EVENTS as f64).then_some(())
    });
    figures.add("draining 300,000 events", "s", [began.elapsed().as_secs_f64()]);
    figures.add("resident at most", "MiB", [agent.peak_memory()]);
}
