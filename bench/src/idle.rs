//! What the greenhouse costs on a cluster while no reading comes. The releases run side by side.

use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::json;
use swale_tests::{CHART, Release};

use crate::figures::Figures;

/// For the brokers' JVMs to finish compiling.
const TIME_TO_SETTLE: Duration = Duration::from_secs(90);
const SPELL: Duration = Duration::from_secs(120);

/// Of some pods' main processes.
#[derive(Default)]
struct Usage {
    cpu_seconds: f64,
    bytes_written: f64,
    resident_mib: f64,
    /// Each page that several processes share counts once among them.
    proportional_mib: f64,
}

pub(crate) fn run(figures: &mut Figures) {
    let other = env::var("SWALE_OTHER_RELEASE").ok();
    let greenhouse = other
        .as_deref()
        .map_or("scenarios/greenhouse".into(), |other| format!("{other}/scenarios/greenhouse"));
    let mut setups = vec![
        ("pooled", CHART.into(), "--set=engine.pool=site"),
        ("unpooled", CHART.into(), "--set=crds.install=false"),
    ];
    setups.extend(other.map(|other| {
        ("other-release", format!("{other}/{CHART}"), "--set=crds.install=false,image.tag=other")
    }));
    let install = |(name, chart, flags): (_, String, _)| {
        let release = Release::new(name, json!({}));
        release.upgrade(&chart, &format!("--wait {flags}"));
        release.kubectl(&format!("apply --filename={greenhouse}"));
        release.kubectl("wait --for=condition=Ready --timeout=5m swale --all");
        release
    };
    let releases: Vec<_> = setups.into_iter().map(install).collect();
    thread::sleep(TIME_TO_SETTLE);
    let sample = |release| (Instant::now(), [usage(release, "!=kafka"), usage(release, "=kafka")]);
    let before: Vec<_> = releases.iter().map(sample).collect();
    thread::sleep(SPELL);

    let mut totals = Vec::new();
    for (release, (began, before)) in releases.iter().zip(before) {
        let ((ended, after), name, mut total) = (sample(release), release.namespace, [0.0; 2]);
        let seconds = (ended - began).as_secs_f64();
        for (nth, part) in ["Swale", "Kafka"].into_iter().enumerate() {
            let cpu = (after[nth].cpu_seconds - before[nth].cpu_seconds) / seconds * 1e3;
            let written = (after[nth].bytes_written - before[nth].bytes_written) / seconds * 86_400.0
                / f64::from(1 << 20);
            total[0] += figures.add(&format!("{name}, {part}: CPU"), "millicores", [cpu]);
            total[1] += figures.add(&format!("{name}, {part}: written"), "MiB a day", [written]);
        }
        figures.add(&format!("{name}, Swale: resident"), "MiB", [after[0].resident_mib]);
        totals.push((name, total));
    }
    if let [ours @ .., ("other-release", theirs)] = &totals[..] {
        for (name, total) in ours {
            figures.add(&format!("{name}: CPU against the other release's"), "times", [total[0] / theirs[0]]);
            figures.add(
                &format!("{name}: writes against the other release's"),
                "times",
                [total[1] / theirs[1]],
            );
        }
    }
    // Another release's processes would take their share of the binary's pages.
    releases[1..]
        .iter()
        .for_each(|release| drop(release.kubectl(&format!("delete namespace {}", release.namespace))));
    figures.add(
        "pooled, Swale: resident, shared pages once",
        "MiB",
        [usage(&releases[0], "!=kafka").proportional_mib],
    );
}

/// Of the pods whose component passes a `test`, such as `=kafka`.
fn usage(release: &Release, test: &str) -> Usage {
    let mut usage = Usage::default();
    for pod in release.each(&format!("pods --selector=app.kubernetes.io/component{test}"), ".metadata.name") {
        let files =
            release.kubectl(&format!("exec {pod} -- cat /proc/1/stat /proc/1/io /proc/1/smaps_rollup"));
        let field = |name: &str| -> f64 {
            let line = files.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.split_whitespace().next().unwrap().parse().unwrap()
        };
        usage.cpu_seconds += swale_tests::cpu_seconds(files.lines().next().unwrap());
        usage.bytes_written += field("write_bytes:");
        usage.resident_mib += field("Rss:") / 1_024.0;
        usage.proportional_mib += field("Pss:") / 1_024.0;
    }
    usage
}
