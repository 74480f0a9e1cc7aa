//! What the greenhouse scenario costs a machine that is left running.

use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{DataSite, Release, eventually};

use crate::figures::Figures;

const GREENHOUSE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios/greenhouse");
const IDLE_TIME: Duration = Duration::from_secs(60);
const WRITING_TIME: Duration = Duration::from_secs(600);

fn site(name: &str) -> DataSite {
    let (site, files) =
        (DataSite::new(name, &[]), fs::read_dir(GREENHOUSE).unwrap().map(|entry| entry.unwrap().path()));
    let manifests = files.filter(|file| file.extension().is_some_and(|ending| ending == "yaml"));
    let text: Vec<_> = manifests.map(|file| fs::read_to_string(file).unwrap()).collect();
    fs::write(site.folder.join("site.yaml"), text.join("\n---\n")).unwrap();
    site
}

pub(super) fn idle(figures: &mut Figures) {
    let server = site("bench-site-idle").start();
    thread::sleep(Duration::from_secs(2));
    let (cpu, written) = (server.cpu_seconds(), server.bytes_written());
    thread::sleep(IDLE_TIME);
    figures.add("The greenhouse, idle", "MiB resident", [server.memory()]);
    figures.add(
        "The greenhouse, idle",
        "millicores",
        [(server.cpu_seconds() - cpu) / IDLE_TIME.as_secs_f64() * 1e3],
    );
    figures.add("The greenhouse, idle", "bytes written", [server.bytes_written() - written]);
}

/// The sensors take turns, so that each reading has a commit of its own. It ends with a checkpoint, which a site would
/// make only once an hour.
pub(super) fn mebibytes_a_day() -> f64 {
    let mut site = site("bench-site-writes");
    // What it prints would count too.
    site.flags.push("--topic=alert_event".into());
    let (server, mut random) = (site.start(), fastrand::Rng::with_seed(1));
    let (began, before) = (Instant::now(), server.bytes_written());
    for nth in 0..WRITING_TIME.as_secs() as u32 * 6 / 10 {
        thread::sleep((Duration::from_secs(10) * nth / 6).saturating_sub(began.elapsed()));
        let mut reading = |name, least: u32, unit| json!({"name": name, "value": f64::from(least + random.u32(..200)) / 100.0, "unit": unit});
        let measurements = [reading("temperature", 2_100, "celsius"), reading("humidity", 6_000, "percent")];
        site.gateway.post(&[json!({
            "nodeGroupId": "house-1", "nodeId": format!("pi-{}", nth % 6), "timestamp": Timestamp::now(),
            "bootId": format!("0b1f5c7e-93d2-4a86-b7c1-5e20d94a6f3{}", nth % 6), "sequence": nth / 6, "measurements": measurements,
        })]);
    }
    let written = || server.bytes_written() - before;
    let without_checkpoint = written();
    server.signal("HUP");
    eventually("the checkpoint", || (written() > without_checkpoint).then_some(()));
    thread::sleep(Duration::from_secs(1));
    written() / f64::from(1 << 20) * 86_400.0 / WRITING_TIME.as_secs_f64()
}

/// An embedded release, with the operator.
pub(crate) fn on_kind(figures: &mut Figures) {
    let release = Release::installed("bench-embedded", json!({"embedded": {"enabled": true}}));
    release.kubectl("apply --filename=scenarios/greenhouse");
    release.kubectl("wait --for=condition=Ready --timeout=4m swale --all");
    thread::sleep(IDLE_TIME);
    let peak = |name| {
        swale_tests::peak_memory(&release.kubectl(&format!("exec deployment/{name} -- cat /proc/1/status")))
    };
    let [site, operator] = ["swale-site", "swale-operator"].map(peak);
    figures.add("The greenhouse on kind, idle: the site", "MiB at the peak", [site]);
    figures.add("The greenhouse on kind, idle: with the operator", "MiB at the peak", [site + operator]);
    release.kubectl(&format!("delete namespace {}", release.namespace));
}
