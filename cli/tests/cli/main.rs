//! The `swale` binary, as a user runs it on a laptop.
#![allow(clippy::unwrap_used)]

mod anomalies;
mod cases;
mod cookbook;
mod far_dates;
mod first_steps;
mod late;
mod layouts;
mod learning;
mod limits;
mod live;
mod live_faults;
mod live_run;
mod manifests;
mod records;
mod replay;
mod reports;
mod sensor_checks;
mod site_folder;
mod states;
mod subfolders;
mod timeline;
mod units;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const GREENHOUSE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios/greenhouse");

/// An Ingestion and a Splitter of the quantity `t`.
const SITE: &str = "\
{apiVersion: swale.dev/v1alpha1, kind: Ingestion, metadata: {name: site}, spec: {quantities: [{name: t}]}}
---
{apiVersion: swale.dev/v1alpha1, kind: Splitter, metadata: {name: site}, spec: {quantities: [t]}}
";

fn resource(id: &str, spec: &str) -> String {
    let (kind, name) = id.split_once('/').unwrap();
    format!(
        "---\n{{apiVersion: swale.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n"
    )
}

/// Replays `input` through an Ingestion with that `spec` alone, and prints its measurements as JSON.
fn ingest(spec: &str, input: &str, flags: &str) -> Ran {
    let files = [("site.yaml", &*resource("Ingestion/site", spec)), ("log", input)];
    swale(&files, format!("run site.yaml -i log -o json {flags}").trim())
}

fn average(name: &str, spec: &str) -> String {
    resource(&format!("WindowedAverage/{name}"), spec)
}

/// Other people's real data, which is kept outside the repository. A test that reads it is ignored, and has
/// `real_data` in its name, by which `tests/run` finds it.
fn real_data(name: &str) -> String {
    let file = format!("{}/../../shared/data/{name}", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(&file).expect(&file)
}

struct Ran {
    status: i32,
    out: String,
    err: String,
}

/// Runs `swale` in a folder of `files`. The `arguments` are split at spaces.
fn swale(files: &[(&str, &str)], arguments: &str) -> Ran {
    let folder = TempDir::new().unwrap();
    write(folder.path(), files);
    swale_in(folder.path(), arguments)
}

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, text)).unwrap();
    }
}

fn swale_in(folder: &Path, arguments: &str) -> Ran {
    let arguments = arguments.split(' ').map(|word| word.replace("GREENHOUSE", GREENHOUSE));
    let ran = Command::new(env!("CARGO_BIN_EXE_swale")).args(arguments).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: ran.status.code().unwrap(), out: text(ran.stdout), err: text(ran.stderr) }
}

impl Ran {
    /// One field of each event that `--output json` printed.
    #[track_caller]
    fn column(&self, field: &str) -> Value {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["event"][field].take())
            .collect()
    }

    #[track_caller]
    fn says(&self, status: i32, phrases: &[&str]) {
        let said = format!("{}{}", self.out, self.err);
        assert!(
            self.status == status && phrases.iter().all(|phrase| said.contains(phrase)),
            "{}: {said}",
            self.status
        );
    }
}
