use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;
use swale_tests::{program, resource, scratch};

use crate::figures::Figures;
use crate::workload::Workload;

const WORKLOAD: Workload = Workload::new(10_000, 100, 3_000_000);

pub(crate) fn run(figures: &mut Figures) {
    let folder = scratch("bench-replay");
    let average = json!({"quantity": "t", "groupBy": "Group", "window": {"size": "5m", "hop": "1m"}});
    let resources = [
        resource("Ingestion", "site", json!({"quantities": [{"name": "t", "unit": "celsius"}]})),
        resource("Splitter", "site", json!({"quantities": ["t"]})),
        resource("WindowedAverage", "a", average),
    ];
    fs::write(folder.join("site.yaml"), resources.map(|one| one.to_string()).join("\n---\n")).unwrap();
    let mut file = BufWriter::new(File::create(folder.join("readings.jsonl")).unwrap());
    WORKLOAD.readings().for_each(|reading| writeln!(file, "{}", reading.telemetry()).unwrap());
    drop(file);

    let mut command = Command::new("taskset");
    command.args(["--cpu-list", "0"]).arg(program("swale").get_program()).current_dir(&folder);
    command.args(["run", "site.yaml", "--input", "readings.jsonl", "--output", "json"]).stdout(Stdio::null());
    let rate = |_| {
        let (began, output) = (Instant::now(), command.output().unwrap());
        let summary = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && summary.contains(&format!("Read {} readings", WORKLOAD.readings)),
            "{summary}"
        );
        WORKLOAD.readings as f64 / began.elapsed().as_secs_f64()
    };
    figures.add("Ingestion, Splitter and WindowedAverage", "readings a second", (0..3).map(rate));
}
