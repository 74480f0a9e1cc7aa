//! Links within the repository lead somewhere. Those to other sites are not tried.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::page::Page;
use crate::{assert_none, files_under, in_repository};

#[test]
fn every_link_and_anchor_exists() {
    assert_none(&broken_links(&Page::all()));
}

#[test]
fn every_page_that_a_file_names_exists() {
    let pages = Page::all();
    let named = Regex::new(r"(?:^|[^\w/.-]|\.\./)(docs/[\w./-]*(?:#[\w-]+)?)").unwrap();
    let mut problems = Vec::new();
    // A release's record names the docs of its time.
    for path in files_under("").iter().filter(|path| !path.starts_with("tests/compatibility/releases/")) {
        let Ok(text) = fs::read_to_string(in_repository(path)) else { continue };
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| line.contains("docs/")) {
            for found in named.captures_iter(line) {
                if let Err(problem) = follow(&pages, "README.md", found[1].trim_end_matches('.')) {
                    problems.push(format!("{path}:{number}: {problem}"));
                }
            }
        }
    }
    assert_none(&problems);
}

#[test]
fn a_missing_file_or_anchor_is_reported_with_its_line() {
    let text = "# `swale` KIND/NAME\n## Twice\n## Twice\n\
        [a](#swale-kindname) [b](../README.md#twice-1) [c](https://example.org/x) `[d](code.md)`\n\n\
        [e](#twice-2)\n\n| a |\n|---|\n| [f](gone.md) |\n";
    let pages = [Page::parse("README.md", "# Twice\n# Twice"), Page::parse("cli/page.md", text)];
    assert_eq!(
        broken_links(&pages),
        ["cli/page.md:6: cli/page.md has no heading #twice-2", "cli/page.md:10: there is no cli/gone.md"]
    );
}

fn broken_links(pages: &[Page]) -> Vec<String> {
    let mut problems = Vec::new();
    for page in pages {
        for link in page.links.iter().filter(|link| !link.target.contains(':')) {
            if let Err(problem) = follow(pages, &page.path, &link.target) {
                problems.push(format!("{}: {problem}", page.place(link.offset)));
            }
        }
    }
    problems
}

fn follow(pages: &[Page], from: &str, target: &str) -> Result<(), String> {
    let (relative, anchor) = target.split_once('#').unwrap_or((target, ""));
    let path = resolve(from, relative).ok_or_else(|| format!("{target} is outside the repository"))?;
    match pages.iter().find(|page| page.path == path) {
        Some(page) if anchor.is_empty() || page.has_anchor(anchor) => Ok(()),
        None if !in_repository(&path).exists() => Err(format!("there is no {path}")),
        None if anchor.is_empty() => Ok(()),
        _ => Err(format!("{path} has no heading #{anchor}")),
    }
}

/// The path from the repository's root that `relative` means in the file `from`.
fn resolve(from: &str, relative: &str) -> Option<String> {
    if relative.is_empty() {
        return Some(from.into());
    }
    let mut path = Path::new(from).parent()?.to_owned();
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." => path = path.parent()?.to_owned(),
            name => path.push(name),
        }
    }
    Some(path.display().to_string())
}
