//! The chart's values, from the comments of values.yaml. Each key at the top that has others under it is a section.

use regex::Regex;
use serde_yaml::Value;

use super::{assert_current, prose, table};
use crate::read;

/// Kubernetes defines these, so the page explains them once, and values.yaml needn't.
const OF_PODS: [&str; 3] = ["resources", "nodeSelector", "tolerations"];

#[test]
fn the_chart_values_are_current() {
    assert_current(|region, _| {
        (region.subject == "chart values").then(|| write(&read("charts/swale/values.yaml")))
    });
}

#[test]
#[should_panic(expected = "values.yaml: a.c needs a comment")]
fn a_value_without_a_comment_is_refused() {
    write("a:\n  # One.\n  b: 1\n  c: 2\n");
}

/// One line of values.yaml, with the comment above it.
struct Key {
    /// Such as `agent.groups[].name`.
    path: String,
    /// As it is written. It is empty if the value is on the lines below.
    value: String,
    comment: String,
}

fn write(yaml: &str) -> String {
    const HEADER: [&str; 3] = ["Value", "Default", "Meaning"];
    serde_yaml::from_str::<Value>(yaml).unwrap();
    let keys = keys(yaml);
    let at_top = |key: &&Key| !key.path.contains('.');
    let plain =
        Vec::from_iter(keys.iter().filter(at_top).filter(|key| !key.value.is_empty()).filter_map(row));
    let mut text = format!("## General\n\n{}\n", table(HEADER, &plain));
    for section in keys.iter().filter(at_top).filter(|key| key.value.is_empty()) {
        let prefix = format!("{}.", section.path);
        let rows = Vec::from_iter(keys.iter().filter(|key| key.path.starts_with(&prefix)).filter_map(row));
        let introduction =
            if section.comment.is_empty() { String::new() } else { prose(&section.comment) + "\n\n" };
        text += &format!("## {}\n\n{introduction}{}\n", section.path, table(HEADER, &rows));
    }
    // A comment names a page by its path, and the chart's page is in the same folder.
    Regex::new(r"docs/reference/([\w-]+\.md)").unwrap().replace_all(&text, "[$1]($1)").into()
}

/// A key that only holds others has no row, unless it has a comment.
fn row(Key { path, value, comment }: &Key) -> Option<[String; 3]> {
    let default = if value.is_empty() { String::new() } else { format!("`{value}`") };
    if path.split('.').any(|name| OF_PODS.contains(&name)) && !value.is_empty() {
        return Some([format!("[`{path}`](#pods)"), default, prose(comment)]);
    }
    assert!(
        value.is_empty() || !comment.is_empty(),
        "values.yaml: {path} needs a comment on the line above it"
    );
    (!comment.is_empty()).then(|| [format!("`{path}`"), default, prose(comment)])
}

/// No parser of YAML keeps comments, so this goes by the lines' indents.
fn keys(yaml: &str) -> Vec<Key> {
    let mut keys = Vec::new();
    // The keys that enclose the present line, with their indents.
    let mut parents = Vec::<(usize, String)>::new();
    let mut comment = String::new();
    for line in yaml.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(words) = line.trim().strip_prefix('#') {
            comment += words;
            continue;
        }
        let entry = line.trim_start_matches([' ', '-']);
        let indent = line.len() - entry.len();
        parents.retain(|(outer, _)| *outer < indent);
        if let Some((_, list)) = parents.last_mut().filter(|_| line.trim().starts_with('-')) {
            *list += "[]";
        }
        let (name, value) =
            entry.split_once(':').unwrap_or_else(|| panic!("values.yaml: `{entry}` has no key"));
        parents.push((indent, name.into()));
        let path = Vec::from_iter(parents.iter().map(|(_, name)| name.as_str())).join(".");
        keys.push(Key { path, value: value.trim().into(), comment: std::mem::take(&mut comment) });
    }
    keys
}
