//! Late readings: a year's import into a running site, and an hour's backlog with and without that year behind it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use serde_json::Value;
use swale_events::{Timestamp, topics};
use swale_tests::{DataSite, Server, program, reading};

use super::stalls::probe::{self, Probe};
use crate::figures::Figures;
use crate::replay::Folder;

const NODES: usize = 100;
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const YEAR: i64 = 365 * 24 * HOUR;
/// Long enough for the probe's own cost not to show in the import's.
const PROBE_PAUSE: Duration = Duration::from_millis(400);
const RESOURCES: [(&str, &str); 5] = [
    ("WindowedAverage/house", "{quantity: t, groupBy: Group, window: {size: 10m}}"),
    ("WindowedStatistic/peak", "{from: WindowedAverage/house, statistic: Max, window: {days: 1}}"),
    ("WindowedStatistic/daily", "{quantity: t, statistic: Mean, window: {days: 1}}"),
    (
        "WindowedStatistic/season",
        "{from: WindowedStatistic/daily, statistic: Sum, of: 'max(value - 10, 0)', window: {days: 1, since: '01-01'}}",
    ),
    ("Threshold/hot", "{from: WindowedAverage/house, above: 26}"),
];

pub(super) fn run(figures: &mut Figures) {
    let (site, _server) = start("new");
    backlog(&site, "A new site", figures);
    let mut costs = Vec::new();
    for (name, pace) in [("A year, hourly", HOUR), ("A year, every six minutes", 6 * MINUTE)] {
        let (site, server) = start("year");
        let now = Timestamp::now().0;
        let readings = write_csv(&site, (now - 2 * HOUR - YEAR..now - 2 * HOUR).step_by(pace as usize));
        let arguments = ["run", "site.yaml", "--input=old.csv", "--output=csv", "--topic=windowed_*"];
        let replay =
            Folder(site.folder.clone()).measure(program("swale").get_program().as_ref(), &arguments, 1);

        let (probe, cpu_before) = (Probe::start(&site.gateway, PROBE_PAUSE), server.cpu_seconds());
        let seconds = feed(&site);
        let cpu = server.cpu_seconds() - cpu_before;
        let mut add = |what: &str, unit, figure| figures.add(&format!("{name}: {what}"), unit, [figure]);
        add("imported and settled", "readings a second", readings as f64 / seconds);
        add("the site's CPU", "times a replay's", cpu / replay.cpu_seconds);
        add("memory", "MiB at the peak", server.peak_memory());
        add("from a reading to its command", "s at most", probe.finish().to_command.as_secs_f64());
        costs.push(cpu);
        backlog(&site, name, figures);
    }
    figures.add("Ten times the readings", "times the CPU", [costs[1] / costs[0]]);
}

/// A site on which each node has had a live reading, so that all older ones are late.
fn start(name: &str) -> (DataSite, Server) {
    let site = DataSite::new(&format!("bench-late-{name}"), &[&probe::RESOURCES[..], &RESOURCES].concat());
    let server = site.start();
    let live =
        (0..NODES).map(|node| reading(&format!("house-{}", node % 10), &format!("node-{node}"), 20.0, None));
    site.gateway.post(&Vec::from_iter(live));
    (site, server)
}

/// Writes a reading of each node for each of the `times`, and says how many.
fn write_csv(site: &DataSite, times: impl Iterator<Item = i64>) -> usize {
    let mut file = BufWriter::new(File::create(site.folder.join("old.csv")).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    writeln!(file, "time,group,node,t").unwrap();
    let rows = times.flat_map(|time| (0..NODES).map(move |node| (time, node)));
    let write = |(time, node)| {
        let value = f64::from(random.u32(1_500..3_000)) / 100.0;
        writeln!(file, "{time},house-{},node-{node},{value}", node % 10).unwrap();
    };
    rows.map(write).count()
}

/// Sends the file, and gives the seconds until its figures have settled.
fn feed(site: &DataSite) -> f64 {
    let began = Instant::now();
    site.printed(&format!(
        "feed old.csv --to=http://{} --console={} --wait",
        site.gateway.address, site.console.url
    ));
    began.elapsed().as_secs_f64()
}

fn backlog(site: &DataSite, name: &str, figures: &mut Figures) {
    let now = Timestamp::now().0;
    write_csv(site, (now - HOUR - MINUTE..now - MINUTE).step_by(10_000));
    let seconds = feed(site);
    let last_received = |topic: &str| {
        let lines = site.printed(&format!("export --data=data --topic={topic} --from={}", Timestamp(now)));
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].take());
        let of_backlog = events.filter(|event| event["revision"] != 0);
        of_backlog.filter_map(|event| event["receivedAt"].as_i64()).max().expect("the backlog gave nothing")
    };
    let settled_after = last_received("windowed_*") - last_received(topics::MEASUREMENTS);
    let mut add =
        |what: &str, figure| figures.add(&format!("{name}: an hour's backlog, {what}"), "s", [figure]);
    add("from its end to the last correction", settled_after as f64 / 1e3);
    add("from the start of `feed --wait` to its exit", seconds);
}
