//! The releases' records, and what a later build may make of them.
//!
//! A part of the surface is a set of facts, a line each. A build may add facts, and must keep all those recorded. A fact
//! `SUBJECT requires …` is the other way round: a build may drop or relax it, but not add one to a recorded subject.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::changes::Changes;

pub(crate) type Facts = BTreeSet<String>;

/// A manifest with every kind.
pub(crate) const SITE: &str = include_str!("site.yaml");

pub(crate) fn in_suite(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("compatibility").join(path)
}

/// The folder to record this build in, if `SWALE_RECORD` names one.
pub(crate) fn recording() -> Option<PathBuf> {
    env::var_os("SWALE_RECORD").map(|name| in_suite("releases").join(name))
}

pub(crate) fn releases() -> Vec<PathBuf> {
    let releases = files_in(&in_suite("releases"));
    assert!(!releases.is_empty(), "no release is recorded");
    releases
}

pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    entries.map(|entry| entry.unwrap().path()).collect::<BTreeSet<_>>().into_iter().collect()
}

pub(crate) fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// Refuses to replace a file, since a record never changes.
pub(crate) fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let written = fs::File::create_new(file).and_then(|mut file| file.write_all(text.as_bytes()));
    written.unwrap_or_else(|error| panic!("{}: {error}", file.display()));
}

/// Checks one `part` of the surface against every release. `present` is given the release's folder.
#[track_caller]
pub(crate) fn assert_kept(part: &'static str, present: impl Fn(&Path) -> Facts) {
    let file = format!("{part}.txt");
    if let Some(folder) = recording() {
        write(&folder.join(&file), &present(&folder).into_iter().map(|fact| fact + "\n").collect::<String>());
    }
    let mut changes = Changes::of(part);
    for release in releases() {
        let recorded: Facts = read(&release.join(&file)).lines().map(String::from).collect();
        assert!(!recorded.is_empty(), "{} has no {part}", release.display());
        changes.assert_excuse(&release, &breaks(&recorded, &present(&release)));
    }
    changes.assert_all_used();
}

fn breaks(recorded: &Facts, present: &Facts) -> Vec<String> {
    let gone = recorded.difference(present).filter(|fact| !fact.contains(" requires "));
    let stricter = present.difference(recorded).filter(|fact| {
        fact.split_once(" requires ").is_some_and(|(subject, _)| recorded.contains(subject))
            && !recorded.iter().any(|old| relaxes(fact, old))
    });
    gone.map(|fact| format!("gone: {fact}")).chain(stricter.map(|fact| format!("new: {fact}"))).collect()
}

/// Whether both are the same limit, such as `… requires maxItems 8`, and `new` is the wider.
fn relaxes(new: &str, old: &str) -> bool {
    let limit = |fact: &str| {
        let (name, number) = fact.rsplit_once(' ')?;
        Some((name.to_owned(), number.parse::<f64>().ok()?))
    };
    limit(new).zip(limit(old)).is_some_and(|((name, new), (old_name, old))| {
        name == old_name && if name.contains(" requires max") { new >= old } else { new <= old }
    })
}

/// The names, types and labels on a `server`'s page of metrics.
pub(crate) fn metrics(server: &str, page: &str) -> Facts {
    let mut facts = Facts::new();
    for line in page.lines() {
        if let Some((name, type_)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            facts.insert(format!("{server} {name} is a {type_}"));
        } else if !line.starts_with('#') {
            let (series, _) = line.rsplit_once(' ').unwrap();
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            facts.insert(format!("{server} {name}"));
            let labels = labels.split(',').filter_map(|label| Some(label.split_once('=')?.0));
            facts.extend(labels.map(|label| format!("{server} {name} has the label {label}")));
        }
    }
    facts
}

#[test]
fn a_build_may_add_and_relax_but_not_remove_or_tighten() {
    let facts = |text: &str| text.split(", ").map(String::from).collect::<Facts>();
    let recorded = facts("a, a.b, a requires b, a requires maxItems 8, a requires minimum 1");
    let wider = facts("a, a.b, a.c, a.c requires d, a requires maxItems 9, a requires minimum 0");
    assert_eq!(breaks(&recorded, &wider), [""; 0]);
    assert_eq!(
        breaks(&recorded, &facts("a, a requires c, a requires maxItems 7, a requires minimum 2")),
        ["gone: a.b", "new: a requires c", "new: a requires maxItems 7", "new: a requires minimum 2"]
    );
}
