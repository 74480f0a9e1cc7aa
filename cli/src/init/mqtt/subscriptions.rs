//! The text of the subscriptions, for each place that they go to.

use std::path::Path;

use serde_json::Value;

use super::existing::{documents, read};
use super::survey::{Subscription, Survey};
use super::yaml::{flow, text};
use crate::Misuse;

pub(super) fn as_gateway_config(survey: &Survey, broker: &Value) -> String {
    format!("mqtt:\n  broker: {}\n  subscriptions:\n{}", flow(broker), list(survey, "    "))
}

pub(super) fn as_chart_values(survey: &Survey) -> String {
    format!("gateway:\n  mqtt:\n    subscriptions:\n{}", list(survey, "      "))
}

fn list(survey: &Survey, indent: &str) -> String {
    let mut lines = Vec::new();
    for (topic, Subscription { node, group, readings }) in &survey.subscriptions {
        lines.push(format!("- topic: {}", text(topic)));
        lines.push(format!("  node: {}", text(node)));
        lines.push(format!("  group: {}", text(group)));
        lines.push("  readings:".into());
        lines.extend(readings.iter().map(|reading| format!("    - {}", flow(reading))));
    }
    lines.iter().map(|line| format!("{indent}{line}\n")).collect()
}

/// The gateway's configuration with further lines, and with all that a person wrote. None if it lacks nothing.
pub(super) fn added_to(file: &Path, survey: &Survey) -> anyhow::Result<Option<String>> {
    if survey.subscriptions.is_empty() {
        return Ok(None);
    }
    let unusual = || {
        Misuse(format!(
            "{}: can't add to its `mqtt.subscriptions`, so nothing was written; give `mqtt:` and `subscriptions:` lines of their own, or add what `swale init --mqtt URL` prints by hand",
            file.display()
        ))
    };
    Ok(Some(extended(&read(file)?, |indent| list(survey, indent)).ok_or_else(unusual)?))
}

/// The new items come last, so that the person's own patterns keep their topics.
fn extended(present: &str, items: impl Fn(&str) -> String) -> Option<String> {
    let mut lines = Vec::from_iter(present.lines().map(|line| format!("{line}\n")));
    let mqtt = lines.iter().position(|line| line.starts_with("mqtt:"))?;
    let fields = inner_lines(&lines, mqtt);
    let indent = indent_of(&lines[*fields.first()?]).to_owned();
    let key = format!("{indent}subscriptions:");
    match fields.iter().find(|at| lines[**at].starts_with(&key)) {
        None => lines.insert(fields.last()? + 1, format!("{key}\n{}", items(&format!("{indent}  ")))),
        Some(&at) => {
            lines[at] = lines[at].replacen("subscriptions: []", "subscriptions:", 1);
            let list = inner_lines(&lines, at);
            let indent = list.first().map_or(format!("{indent}  "), |first| indent_of(&lines[*first]).into());
            lines.insert(list.last().unwrap_or(&at) + 1, items(&indent));
        }
    }
    // YAML has more shapes than these lines allow for, so the result must prove to be the old one and the items.
    let parse = |yaml: &str| documents("", yaml).ok()?.pop();
    let mut wanted = parse(present)?;
    let list = wanted.get_mut("mqtt")?.as_object_mut()?.entry("subscriptions").or_insert(Value::Null);
    *list = [list.as_array().cloned().unwrap_or_default(), parse(&items(""))?.as_array()?.clone()]
        .concat()
        .into();
    Some(lines.concat()).filter(|text| parse(text) == Some(wanted))
}

/// The numbers of the lines that hold the value of the key in the line `at`, without comments.
fn inner_lines(lines: &[String], at: usize) -> Vec<usize> {
    let depth = indent_of(&lines[at]).len();
    let content = (at + 1..lines.len())
        .filter(|at| !lines[*at].trim().is_empty() && !lines[*at].trim().starts_with('#'));
    // A list's dashes may stand right below its key.
    let is_inner = |line: &str| {
        indent_of(line).len() > depth || line.get(depth..).is_some_and(|rest| rest.starts_with("- "))
    };
    content.take_while(|at| is_inner(&lines[*at])).collect()
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches(' ').len()]
}

#[test]
fn subscriptions_are_added_to_any_block_layout_and_no_line_is_lost() {
    let add = |present: &str| extended(present, |indent| format!("{indent}- topic: new\n"));
    for (present, wanted) in [
        (
            "# mine\nmqtt:\n  broker: {url: u}",
            "# mine\nmqtt:\n  broker: {url: u}\n  subscriptions:\n    - topic: new\n",
        ),
        (
            "mqtt:\n  subscriptions: [] # none\n  share: s\n",
            "mqtt:\n  subscriptions: # none\n    - topic: new\n  share: s\n",
        ),
        (
            "mqtt:\n    subscriptions:\n    # old\n    - topic: a\n      unit: K\ngroups: []\n",
            "mqtt:\n    subscriptions:\n    # old\n    - topic: a\n      unit: K\n    - topic: new\ngroups: []\n",
        ),
    ] {
        assert_eq!(add(present).as_deref(), Some(wanted));
    }
    for present in ["mqtt: {broker: {url: u}}", "mqtt:\n  subscriptions: [{topic: a}]\n", r#"{"mqtt": {}}"#] {
        assert_eq!(add(present), None, "{present}");
    }
}
