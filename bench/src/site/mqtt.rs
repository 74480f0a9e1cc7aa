//! Messages at QoS 1 through Mosquitto, with a mean and a count for each of 100 nodes.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use swale_tests::{DataSite, Process, eventually, free_port, program};

use crate::figures::Figures;

const MESSAGES: u64 = 300_000;
/// mosquitto_pub loses track of more messages than MQTT has packet IDs.
const MESSAGES_A_PUBLISHER: u64 = 50_000;
const ROUNDS: usize = 3;

/// Messages a CPU-second, and the peak MiB. Without a `build`, it is this one with `--data`.
fn measure(build: Option<&Path>) -> (f64, f64) {
    let spec = |statistic| {
        format!(
            "{{quantity: t, statistic: {statistic}, over: AllReadings, groupBy: Node, window: {{size: 5s, grace: 1s}}}}"
        )
    };
    let site = DataSite::new(
        "bench-site-mqtt",
        &[("WindowedStatistic/mean", &spec("Mean")), ("WindowedStatistic/count", &spec("Count"))],
    );
    let (folder, port) = (&site.folder, free_port().to_string());
    fs::write(
        folder.join("broker.conf"),
        format!(
            "listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nlog_type subscribe\n"
        ),
    )
    .unwrap();
    let broker = Process::start(
        Command::new("mosquitto").args(["-c", "broker.conf"]).current_dir(folder),
        folder.join("broker.log"),
    );
    let mqtt = json!({"broker": {"url": format!("mqtt://127.0.0.1:{port}")}, "subscriptions": [{"topic": "farm/#"}]});
    fs::write(folder.join("gateway.json"), json!({"mqtt": mqtt}).to_string()).unwrap();
    let lines = (0..MESSAGES_A_PUBLISHER).map(|nth| {
        format!(r#"{{"nodeId":"node-{}","measurements":[{{"name":"t","value":{}.5}}]}}"#, nth % 100, nth % 37)
    });
    fs::write(folder.join("messages"), lines.map(|line| line + "\n").collect::<String>()).unwrap();

    let mut command = build.map_or_else(|| program("swale"), Command::new);
    command.args(["run", "site.yaml", "--output=json", "--gateway-config=gateway.json"]).args(&site.flags);
    let swale = Process::start(
        command.args(build.is_none().then_some("--data=data")).current_dir(folder),
        folder.join("swale.log"),
    );
    eventually("the subscription", || broker.log().contains("farm/#").then_some(()));
    let before = swale.cpu_seconds();
    for _ in 0..MESSAGES / MESSAGES_A_PUBLISHER {
        let mut publisher = Command::new("mosquitto_pub");
        publisher.args(["-h", "127.0.0.1", "-p", &port, "-q", "1", "-t", "farm/readings", "-l"]);
        assert!(publisher.stdin(File::open(folder.join("messages")).unwrap()).status().unwrap().success());
    }
    eventually("every message to be counted", || {
        thread::sleep(Duration::from_secs(1));
        let log = swale.log();
        let events = log
            .lines()
            .filter(|line| line.contains("WindowedStatistic/count"))
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        (events.filter_map(|line| line["event"]["value"].as_f64()).sum::<f64>() == MESSAGES as f64)
            .then_some(())
    });
    (MESSAGES as f64 / (swale.cpu_seconds() - before), swale.peak_memory())
}

pub(super) fn run(other_build: Option<&Path>, figures: &mut Figures) {
    let rounds = [(); ROUNDS].map(|()| (measure(None), other_build.map(|build| measure(Some(build)))));
    figures.add("MQTT", "messages a CPU-second", rounds.map(|((rate, _), _)| rate));
    figures.add("MQTT", "MiB at the peak", rounds.map(|((_, memory), _)| memory));
    if other_build.is_some() {
        figures.add(
            "MQTT, the other build without --data",
            "messages a CPU-second",
            rounds.iter().filter_map(|(_, other)| Some(other.as_ref()?.0)),
        );
        figures.add(
            "MQTT, against the other build",
            "times the speed",
            rounds.iter().filter_map(|(ours, other)| Some(ours.0 / other.as_ref()?.0)),
        );
    }
}
