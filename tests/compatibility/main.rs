//! Holds this build to what each release's docs showed, but for the deliberate changes in `changes.txt`. The folders under
//! `releases` were recorded from those releases, and never change. What needs a broker is under `kafka`, and runs with that suite.
#![allow(clippy::unwrap_used)]

mod changes;
mod flags;
mod folder;
mod ids;
mod readings;
mod receiver;
mod recorded;
mod results;
mod schemas;
mod servers;

use std::path::{Path, PathBuf};

use swale_tests::program;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// What one of the built programs prints. Its help shows the environment's values, so it gets none.
fn output(name: &str, arguments: &[&str]) -> String {
    let output = program(name).args(arguments).env_clear().output().unwrap();
    assert!(output.status.success(), "{name} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
