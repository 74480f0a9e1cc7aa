//! `swale report`: a week's page and workbook of 100 nodes that report each minute, from a file and from a data folder.

use std::fs;
use std::process::Command;

use swale_tests::{DataSite, program};

use crate::figures::Figures;
use crate::workload::{Reading, Workload};

/// From Monday 5 January 2026.
const WORKLOAD: Workload =
    Workload { start: 1_767_571_200_000, interval: 60_000, ..Workload::new(100, 10, 100 * 7 * 1_440) };
const ROUNDS: usize = 5;
const RESOURCES: [(&str, &str); 2] = [
    ("Threshold/warm", "{quantity: t, above: 29.98}"),
    ("Report/week", "{every: Week, inputs: [{quantity: t}, {from: Threshold/warm}]}"),
];

/// Its seconds, and its most memory in MiB.
fn measure(site: &DataSite, arguments: &str) -> (f64, f64) {
    let mut command = Command::new("time");
    command.arg("--format=%e %M").arg(program("swale").get_program()).args(["report", "--date=2026-01-05"]);
    let output = command.args(arguments.split(' ')).current_dir(&site.folder).output().expect("GNU time");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("1,008,000 values of 100 nodes, with no gaps"), "{said}");
    let (seconds, kib) = said.lines().last().unwrap().split_once(' ').unwrap();
    (seconds.parse().unwrap(), kib.parse::<f64>().unwrap() / 1_024.0)
}

pub(crate) fn run(figures: &mut Figures) {
    let site = DataSite::new("bench-report", &RESOURCES);
    let rows = WORKLOAD.readings().map(|reading| reading.csv_row() + "\n");
    fs::write(site.folder.join("week.csv"), format!("{}\n{}", Reading::CSV_HEADER, String::from_iter(rows)))
        .unwrap();
    let server = site.start();
    let (gateway, console) = (&site.gateway.address, &site.console.url);
    site.printed(&format!("feed week.csv --to=http://{gateway} --wait --console={console}"));
    server.stop();

    for (what, arguments) in [
        ("Page and workbook, from a data folder", "--data=data"),
        ("Page alone, from a data folder", "--data=data --output=week.html"),
        ("Page and workbook, from a CSV file", "site.yaml --input=week.csv"),
    ] {
        let runs = Vec::from_iter((0..ROUNDS).map(|_| measure(&site, arguments)));
        figures.add(what, "s", runs.iter().map(|(seconds, _)| *seconds));
        figures.add(&format!("{what}, memory"), "MiB", runs.iter().map(|(_, mib)| *mib));
    }
}
