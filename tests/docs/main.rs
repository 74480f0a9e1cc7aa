//! The tests of the docs. docs/how-it-works/writing-docs.md has the rules that they enforce.
//!
//! They read the generated CRDs and run the built programs, so that they depend on none of Swale's crates.
#![allow(clippy::unwrap_used)]

mod links;
mod manifests;
mod page;
mod tables;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use walkdir::WalkDir;

fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The files in and under `folder`, as paths from the repository's root, without what builds leave behind.
fn files_under(folder: &str) -> Vec<String> {
    const NOT_SOURCES: [&str; 5] = [".git", ".cache", "target", "node_modules", "__pycache__"];
    let entries = WalkDir::new(in_repository(folder)).sort_by_file_name().into_iter().filter_entry(|entry| {
        entry.depth() == 0 || !NOT_SOURCES.iter().any(|name| entry.file_name() == *name)
    });
    let files = entries.map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(in_repository("")).unwrap().display().to_string()).collect()
}

/// A program of the same build as this test, or from the folder in `SWALE_DOCS_PROGRAMS`.
fn program(name: &str) -> Command {
    let folder = match env::var_os("SWALE_DOCS_PROGRAMS") {
        Some(folder) => in_repository(folder),
        None => env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned(),
    };
    let file = folder.join(name);
    assert!(file.exists(), "there is no {}; run cargo build -p {name}", file.display());
    let mut command = Command::new(file);
    // The help shows the values of the variables that are set.
    for (variable, _) in env::vars_os() {
        if variable.to_string_lossy().starts_with("SWALE_") {
            command.env_remove(variable);
        }
    }
    command.env("NO_COLOR", "1");
    command
}

#[track_caller]
fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}
