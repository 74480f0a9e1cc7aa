//! The list of deliberate changes, `changes.txt`, which excuses a build's differences from the releases.

use std::collections::BTreeSet;
use std::path::Path;

use wildmatch::WildMatch;

use super::recorded::{in_suite, read};

/// What is compared with each release. A line of the list starts with one of these.
const PARTS: [&str; 9] =
    ["chart", "flags", "folder", "ids", "kafka", "metrics", "metrics-on-kafka", "resources", "routes"];

/// The list's lines for one part.
pub(crate) struct Changes {
    part: &'static str,
    lines: Vec<Line>,
}

struct Line {
    releases: BTreeSet<String>,
    pattern: WildMatch,
    is_used: bool,
}

impl Changes {
    pub(crate) fn of(part: &'static str) -> Self {
        Self::parse(part, &read(&in_suite("changes.txt")))
    }

    fn parse(part: &'static str, list: &str) -> Self {
        let mut releases = BTreeSet::new();
        let mut lines = Vec::new();
        for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if let Some(names) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
                releases = names.split(' ').map(String::from).collect();
                continue;
            }
            let (start, _) = line.split_once(": ").unwrap_or_default();
            assert!(PARTS.contains(&start), "changes.txt: `{line}` starts with none of {PARTS:?}");
            if start == part {
                lines.push(Line {
                    releases: releases.clone(),
                    pattern: WildMatch::new(line),
                    is_used: false,
                });
            }
        }
        Self { part, lines }
    }

    /// Only a difference's first line is matched, so further ones can have details.
    fn unexcused(&mut self, release: &str, differences: &[String]) -> Vec<String> {
        let mut left = Vec::new();
        for difference in differences.iter().map(|difference| format!("{}: {difference}", self.part)) {
            let headline = difference.lines().next().unwrap();
            let mut lines = self.lines.iter_mut();
            match lines.find(|line| line.releases.contains(release) && line.pattern.matches(headline)) {
                Some(line) => line.is_used = true,
                None => left.push(difference),
            }
        }
        left
    }

    fn unused(&self) -> Vec<String> {
        self.lines.iter().filter(|line| !line.is_used).map(|line| line.pattern.to_string()).collect()
    }

    /// `release` is the folder of its record.
    #[track_caller]
    pub(crate) fn assert_excuse(&mut self, release: &Path, differences: &[String]) {
        let release = release.file_name().unwrap().to_str().unwrap();
        let left = self.unexcused(release, differences).join("\n");
        assert!(
            left.is_empty(),
            "this build differs from {release}; mend it, or add to changes.txt:\n{left}"
        );
    }

    /// For when every release has been compared.
    #[track_caller]
    pub(crate) fn assert_all_used(self) {
        let unused = self.unused().join("\n");
        assert!(unused.is_empty(), "these lines of changes.txt excuse nothing, so delete them:\n{unused}");
    }
}

#[test]
fn a_line_excuses_only_what_it_matches_in_its_own_part_and_releases_and_must_be_needed() {
    let list = "[a]\n# Why.\nflags: gone: x *\nchart: gone: y\n[b]\nflags: gone: y\nflags: gone: z";
    let mut changes = Changes::parse("flags", list);
    let differences = ["gone: x 1\n  a detail", "gone: y"].map(String::from);
    assert_eq!(changes.unexcused("a", &differences), ["flags: gone: y"]);
    assert_eq!(changes.unexcused("b", &differences), ["flags: gone: x 1\n  a detail"]);
    assert_eq!(changes.unused(), ["flags: gone: z"]);
}
