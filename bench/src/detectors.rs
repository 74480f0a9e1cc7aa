//! What a SensorCheck and an AnomalyDetector take for a reading, in a replay of a CSV file with all its stages.

use std::f64::consts::TAU;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{program, resource, scratch};

use crate::figures::Figures;

const ROUNDS: usize = 3;

/// A level with a daily cycle of half a metre and 2 cm of noise, which each node reads every 15 minutes.
fn write_levels(file: &Path, nodes: usize, readings: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |nth: usize| {
        let (round, noise) = (nth / nodes, (0..12).map(|_| random.f64()).sum::<f64>() - 6.0);
        let level = 2.0 + 0.5 * (TAU * round as f64 / 96.0).sin() + 0.02 * noise;
        format!("{},n{},{level:.3}\n", 1_700_000_000 + 900 * round, nth % nodes)
    };
    fs::write(file, "time,node,level\n".to_owned() + &String::from_iter((0..readings).map(row))).unwrap();
}

/// The CPU-seconds, and the alerts.
fn replay(swale: &Path, folder: &Path, kind: &str, spec: Value) -> (f64, Vec<u8>) {
    let resources = [
        resource("Ingestion", "site", json!({"quantities": [{"name": "level"}]})),
        resource("Splitter", "site", json!({"quantities": ["level"]})),
        resource(kind, "a", spec),
    ];
    fs::write(folder.join("site.yaml"), resources.map(|one| one.to_string()).join("\n---\n")).unwrap();
    let mut timed = Command::new("time");
    timed.args(["--format=%U %S", "--output=time"]).arg(swale).current_dir(folder);
    let output = timed
        .args(["run", "site.yaml", "--input=levels.csv", "--output=json", "--topic=alert_event"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let times = fs::read_to_string(folder.join("time")).unwrap();
    (times.split_whitespace().map(|seconds| seconds.parse::<f64>().unwrap()).sum(), output.stdout)
}

pub(crate) fn run(other_build: Option<&Path>, figures: &mut Figures) {
    const READINGS: usize = 1_000_000;
    let (folder, swale) = (scratch("bench-detectors"), program("swale"));
    let (file, swale) = (folder.join("levels.csv"), Path::new(swale.get_program()));
    let rates = |nodes, kind, spec: Value| {
        write_levels(&file, nodes, READINGS);
        [(); ROUNDS].map(|()| READINGS as f64 / replay(swale, &folder, kind, spec.clone()).0)
    };
    let [ten, thousand] =
        [10, 1_000].map(|nodes| rates(nodes, "SensorCheck", json!({"quantity": "level", "tolerance": 0.3})));
    let ten = figures.add("SensorCheck, 10 nodes", "readings a CPU-second", ten);
    figures.add("SensorCheck, 1,000 nodes", "times the cost", thousand.map(|rate| ten / rate));
    let rate = rates(100, "AnomalyDetector", json!({"quantity": "level"}));
    figures.add("AnomalyDetector with no period", "readings a CPU-second", rate);

    const TWO_MONTHS: usize = 60 * 96;
    write_levels(&file, 1, TWO_MONTHS);
    // The documented share, and the default.
    for share in [0.002, 0.2] {
        let spec = json!({
            "quantity": "level", "interval": "15m", "period": "24h", "history": "336h", "minimumDeviation": 0.1, "maxAnomalies": share,
        });
        let rounds = [(); ROUNDS].map(|()| {
            let run = |build| replay(build, &folder, "AnomalyDetector", spec.clone());
            let ((seconds, alerts), other) = (run(swale), other_build.map(run));
            assert!(other.as_ref().is_none_or(|other| other.1 == alerts), "the builds' alerts differ");
            (seconds, other.map(|other| other.0))
        });
        let cost = rounds.map(|(own, _)| 1e3 * own / TWO_MONTHS as f64);
        figures.add(&format!("with a period, and maxAnomalies {share}"), "ms a reading", cost);
        if other_build.is_some() {
            let ratios = rounds.map(|(own, other)| other.unwrap() / own);
            figures.add(&format!("the other build, at {share}"), "times that", ratios);
        }
    }
}
