//! The generated parts of the docs. Each lies between `<!-- generated: SUBJECT -->` and `<!-- end generated -->`.

mod chart;
mod fields;
mod flags;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use regex::Regex;

use crate::page::Page;
use crate::{assert_none, in_repository};

const END: &str = "<!-- end generated -->";
const SUBJECTS: [&str; 4] = ["kinds", "fields of ", "flags of ", "chart values"];

/// The place of one generated part.
struct Region {
    page: String,
    subject: String,
    /// Of the heading above it.
    anchor: String,
    content: Range<usize>,
}

impl Region {
    fn all() -> Vec<Region> {
        let start = Regex::new(r"(?m)^<!-- generated: (.*) -->\n").unwrap();
        let mut regions = Vec::new();
        for page in Page::all() {
            for found in start.captures_iter(&page.text) {
                let (subject, offset) = (found[1].to_owned(), found.get(0).unwrap().end());
                let place = page.place(offset);
                assert!(
                    SUBJECTS.iter().any(|known| subject.starts_with(known)),
                    "{place}: nothing generates {subject}"
                );
                let rest = &page.text[offset..];
                let length = rest.find(END).filter(|length| !start.is_match(&rest[..*length]));
                let length = length.unwrap_or_else(|| panic!("{place}: {END} is missing"));
                let heading = page.headings.iter().rfind(|heading| heading.offset < offset).unwrap();
                let anchor = heading.anchor.clone();
                regions.push(Region {
                    page: page.path.clone(),
                    subject,
                    anchor,
                    content: offset..offset + length,
                });
            }
        }
        regions
    }

    /// The link from this region's page to `target`, which is a path from the repository's root.
    fn link_to(&self, target: &str) -> String {
        let (mut from, mut to) = (self.page.as_str(), target);
        while let Some(((folder, from_rest), (other, to_rest))) = from.split_once('/').zip(to.split_once('/'))
            && folder == other
        {
            (from, to) = (from_rest, to_rest);
        }
        match to.strip_prefix(from) {
            Some(anchor) if anchor.starts_with('#') => anchor.into(),
            _ => "../".repeat(from.matches('/').count()) + to,
        }
    }
}

/// Fails unless each region for which `generate` has a text holds it. With `SWALE_UPDATE` set, it writes the text.
#[track_caller]
fn assert_current(generate: impl Fn(&Region, &[Region]) -> Option<String>) {
    // Tests run side by side, and two may rewrite one page.
    static PAGES: Mutex<()> = Mutex::new(());
    let _alone = PAGES.lock().unwrap_or_else(PoisonError::into_inner);
    let regions = Region::all();
    let (mut stale, mut count) = (Vec::new(), 0);
    // From the last, so that a rewritten region moves none that is still to come.
    for region in regions.iter().rev() {
        let Some(wanted) = generate(region, &regions) else { continue };
        let wanted = format!("\n{}\n\n", wanted.trim());
        let mut text = crate::read(&region.page);
        count += 1;
        if text[region.content.clone()] == wanted {
            continue;
        }
        if env::var_os("SWALE_UPDATE").is_some() {
            text.replace_range(region.content.clone(), &wanted);
            fs::write(in_repository(&region.page), text).unwrap();
        } else {
            let Region { page, subject, .. } = region;
            stale.push(format!(
                "{page}: `{subject}` is stale; run SWALE_UPDATE=1 cargo test -p swale-docs tables"
            ));
        }
    }
    assert!(count > 0, "no page has a place for this table");
    assert_none(&stale);
}

/// A Markdown table, without the columns that are empty in every row.
fn table<const COLUMNS: usize>(header: [&str; COLUMNS], rows: &[[String; COLUMNS]]) -> String {
    let used = Vec::from_iter((0..COLUMNS).filter(|column| rows.iter().any(|row| !row[*column].is_empty())));
    let line = |cells: [&str; COLUMNS]| {
        let cells = Vec::from_iter(used.iter().map(|column| cells[*column].replace('|', "\\|")));
        format!("| {} |\n", cells.join(" | "))
    };
    let body: String = rows.iter().map(|row| line(row.each_ref().map(String::as_str))).collect();
    format!("{}{}|\n{body}", line(header), "|---".repeat(used.len()))
}

/// A comment's text on one line. Backticks keep their meaning, and other marks of Markdown lose theirs.
fn prose(comment: &str) -> String {
    let mut text = String::new();
    let mut is_code = false;
    for letter in Vec::from_iter(comment.split_whitespace()).join(" ").chars() {
        is_code ^= letter == '`';
        if !is_code && "*<[".contains(letter) {
            text.push('\\');
        }
        text.push(letter);
    }
    text
}

#[test]
fn a_comment_shows_in_its_cell_as_it_was_written() {
    let row = ["`a`".into(), String::new(), prose("Either * or `*`,\n  as in [a|b] or <c>")];
    assert_eq!(
        table(["Field", "Default", "Meaning"], &[row]),
        "| Field | Meaning |\n|---|---|\n| `a` | Either \\* or `*`, as in \\[a\\|b] or \\<c> |\n"
    );
}
