//! A trial of a limit on a month of 100 nodes that report each minute: 4.3 million readings. It should take under 5 s.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Instant;

use serde_json::{Value, json};
use swale_events::Timestamp;
use swale_tests::{Console, DataSite, Process, eventually, program};

use crate::figures::Figures;

const MINUTE: i64 = 60_000;
const MINUTES: i64 = 30 * 24 * 60;
const NODES: i64 = 100;
const RULES: [(&str, &str); 2] = [
    ("Threshold/limit", "{quantity: t, above: 28, for: 5m, hysteresis: 1}"),
    (
        "Threshold/condition",
        "{inputs: {t: {quantity: t}}, constants: {limit: {'*': 28}}, condition: t > limit, for: 5m, resolveWhen: t < limit - 1}",
    ),
];

/// Each node's line of JSON for one minute. It is too warm once a day.
fn readings(start: i64, minute: i64, random: &mut fastrand::Rng) -> String {
    let usual = 22.0 + 7.0 * (minute as f64 / 1_440.0 * std::f64::consts::TAU).sin();
    String::from_iter((0..NODES).map(|node| {
        let (group, time, value) = (node % 10, start + minute * MINUTE + node * 500, usual + random.f64() / 2.0);
        let event = format!(
            r#"{{"nodeId":"node-{node}","nodeGroupId":"house-{group}","timestamp":{time},"measurements":[{{"name":"t","value":{value:.2}}}]}}"#
        );
        event + "\n"
    }))
}

pub(crate) fn run(figures: &mut Figures) {
    let start = Timestamp::now().0 - (MINUTES + 1) * MINUTE;
    let site = DataSite::new("bench-trial", &RULES);
    let mut random = fastrand::Rng::with_seed(1);

    let server = site.start();
    let mut file = BufWriter::new(File::create(site.folder.join("month.jsonl")).unwrap());
    for first in (0..MINUTES).step_by(40) {
        let lines = String::from_iter((first..first + 40).map(|minute| readings(start, minute, &mut random)));
        file.write_all(lines.as_bytes()).unwrap();
        eventually("the gateway", || site.gateway.accepts(&lines).then_some(()));
    }
    file.flush().unwrap();
    measure("a data folder", &site.console, &server, start, figures);
    drop(server);

    let mut command = program("swale");
    command.args(["run", "site.yaml", "--input=month.jsonl", "--serve", "--topic=alert_event"]);
    command.arg(format!("--console-listen={}", site.console.url.trim_start_matches("http://")));
    let replay = Process::start(command.current_dir(&site.folder), site.folder.join("replay.log"));
    eventually("the dashboard", || replay.log().contains("The dashboard is at").then_some(()));
    measure("a replay", &site.console, &replay, start, figures);
    std::fs::remove_file(site.folder.join("month.jsonl")).unwrap();
}

fn measure(place: &str, console: &Console, process: &Process, start: i64, figures: &mut Figures) {
    let memory_before = process.memory();
    for (name, settings) in
        [("limit", json!({"above": 27})), ("condition", json!({"constants": {"limit": {"*": 27}}}))]
    {
        let trial = |settings: &Value| {
            let request = json!({"from": start, "settings": settings}).to_string();
            let (status, _, outcome) =
                console.ask("POST", &format!("thresholds/{name}/trial"), &request).unwrap();
            assert_eq!(
                (status, &outcome["tried"]["count"]),
                (200, &json!(30 * NODES)),
                "{}",
                outcome["message"]
            );
            outcome
        };
        eventually("the site's own alerts", || {
            let outcome = trial(&json!({}));
            (outcome["given"] == outcome["tried"]).then_some(())
        });
        let seconds = (0..3).map(|_| {
            let began = Instant::now();
            trial(&settings);
            began.elapsed().as_secs_f64()
        });
        figures.add(&format!("{place}: a month's trial of a {name}"), "s", seconds);
    }
    figures.add(&format!("{place}: before the trials"), "MiB", [memory_before]);
    figures.add(&format!("{place}: with the trials"), "MiB at the peak", [process.peak_memory()]);
}
