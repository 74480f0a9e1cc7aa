//! `swale run --input` against DuckDB, and against another build of Swale.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use swale_tests::{program, resource, scratch};

use crate::figures::Figures;
use crate::workload::{Reading, Workload};

const WORKLOAD: Workload = Workload::new(10_000, 100, 3_000_000);
const ROUNDS: usize = 5;

/// The mean of each node's latest reading, by group, in windows of five minutes that hop by one. Taking each minute's
/// latest first is faster than putting every reading into five windows.
const WINDOWS_SQL: &str = "
    SET threads = 1;
    WITH minutes AS (
        SELECT \"group\", node, time // 60000 AS minute, arg_max(t, time) AS t FROM 'readings.csv' GROUP BY ALL
    ), windows AS (
        SELECT \"group\", node, minute - back AS start, arg_max(t, minute) AS t FROM minutes, range(5) hops(back) GROUP BY ALL
    )
    SELECT \"group\", start, avg(t) AS value FROM windows GROUP BY ALL";

/// One run of a program that prints CSV with a column `value`.
pub(crate) struct Run {
    pub(crate) cpu_seconds: f64,
    wall_seconds: f64,
    peak_mib: f64,
    results: usize,
    sum: f64,
}

pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    fn write_site(&self, window: &Value) {
        let resources = [
            resource("Ingestion", "site", json!({"quantities": [{"name": "t", "unit": "celsius"}]})),
            resource("Splitter", "site", json!({"quantities": ["t"]})),
            resource("WindowedAverage", "a", json!({"quantity": "t", "groupBy": "Group", "window": window})),
        ];
        fs::write(self.0.join("site.yaml"), resources.map(|one| one.to_string()).join("\n---\n")).unwrap();
    }

    fn write(&self, name: &str, lines: impl Iterator<Item = String>) {
        let mut file = BufWriter::new(File::create(self.0.join(name)).unwrap());
        lines.for_each(|line| writeln!(file, "{line}").unwrap());
    }

    fn write_csv(&self, workload: Workload) {
        let rows = workload.readings().map(|reading| reading.csv_row());
        self.write("readings.csv", [Reading::CSV_HEADER.into()].into_iter().chain(rows));
    }

    /// The times are those of `repeats` runs together, which spreads the 10 ms that GNU time can tell apart.
    pub(crate) fn measure(&self, program: &Path, arguments: &[&str], repeats: usize) -> Run {
        let script = format!(r#"for _ in $(seq {repeats}); do "$@" >out.csv || exit; done"#);
        let mut command = Command::new("time");
        command.args(["--format=%U %S %e %M", "sh", "-c", &script, "sh"]).arg(program).args(arguments);
        let output = command.current_dir(&self.0).output().expect("GNU time");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{said}");
        let usage: Vec<f64> =
            said.lines().last().unwrap().split(' ').map(|word| word.parse().unwrap()).collect();
        let printed = fs::read_to_string(self.0.join("out.csv")).unwrap();
        let mut rows = printed.lines().map(|line| line.split(','));
        let column = rows.next().unwrap().position(|name| name == "value").unwrap();
        let values: Vec<f64> = rows.map(|mut row| row.nth(column).unwrap().parse().unwrap()).collect();
        let (results, sum) = (values.len(), values.iter().sum());
        Run {
            cpu_seconds: usage[0] + usage[1],
            wall_seconds: usage[2],
            peak_mib: usage[3] / 1_024.0,
            results,
            sum,
        }
    }

    fn replay(&self, swale: &Path, file: &str, repeats: usize) -> Run {
        self.measure(swale, &["run", "site.yaml", "--input", file, "--output", "csv"], repeats)
    }
}

pub(crate) fn run(other_build: Option<&Path>, figures: &mut Figures) {
    let (folder, swale) = (Folder(scratch("bench-replay")), PathBuf::from(program("swale").get_program()));
    hopping(&folder, &swale, other_build, figures);
    sliding(&folder, &swale, figures);
}

fn hopping(folder: &Folder, swale: &Path, other_build: Option<&Path>, figures: &mut Figures) {
    folder.write_site(&json!({"size": "5m", "hop": "1m"}));
    folder.write_csv(WORKLOAD);
    folder.write("readings.jsonl", WORKLOAD.readings().map(|reading| reading.telemetry()));
    let round = |_| {
        let mut runs = vec![(
            "DuckDB, readings.csv".to_owned(),
            folder.measure("duckdb".as_ref(), &["-csv", "-c", WINDOWS_SQL], 1),
        )];
        for (name, program) in
            [("Swale", swale)].into_iter().chain(other_build.map(|file| ("The other build", file)))
        {
            runs.extend(
                ["readings.csv", "readings.jsonl"]
                    .map(|file| (format!("{name}, {file}"), folder.replay(program, file, 1))),
            );
        }
        for (name, run) in &runs {
            assert!(
                run.results == runs[0].1.results && (run.sum - runs[0].1.sum).abs() < 1e-3,
                "{name} differs from DuckDB"
            );
        }
        runs
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    for (nth, (name, _)) in rounds[0].iter().enumerate() {
        let runs = rounds.iter().map(|runs| &runs[nth].1);
        figures.add(
            name,
            "readings a CPU-second",
            runs.clone().map(|run| WORKLOAD.readings as f64 / run.cpu_seconds),
        );
        figures.add(
            name,
            "readings a second",
            runs.clone().map(|run| WORKLOAD.readings as f64 / run.wall_seconds),
        );
        figures.add(name, "MiB at the peak", runs.map(|run| run.peak_mib));
    }
    for (ours, other) in [(1, 0), (1, 3), (2, 4)].into_iter().filter(|(_, other)| *other < rounds[0].len()) {
        let what = format!("{} against {}", rounds[0][ours].0, rounds[0][other].0);
        figures.add(
            &what,
            "times the speed",
            rounds.iter().map(|runs| runs[other].1.cpu_seconds / runs[ours].1.cpu_seconds),
        );
    }
}

fn sliding(folder: &Folder, swale: &Path, figures: &mut Figures) {
    folder.write_site(&json!({"size": "5m", "sliding": true}));
    let run = |nodes, readings, repeats| {
        folder.write_csv(Workload::new(nodes, 1, readings));
        let run = folder.replay(swale, "readings.csv", repeats);
        assert_eq!(run.results as u64, readings);
        run
    };
    let cost = |nodes, repeats| run(nodes, nodes * 6, repeats).cpu_seconds / repeats as f64;
    let costs = (0..3).map(|_| cost(1_000, 10) / cost(100, 100));
    figures.add("Sliding, 1,000 nodes against 100", "times the cost", costs);
    for readings in [100_000, 1_000_000] {
        figures.add(
            &format!("Sliding, {readings} readings"),
            "MiB at the peak",
            [run(6, readings, 1).peak_mib],
        );
    }
}
