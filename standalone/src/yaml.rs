//! The one place that knows the YAML library.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, UserMessageFormatter};

const MAX_DEPTH: usize = 128;
/// What aliases may add to a file.
const MAX_ALIASED_VALUES: usize = 100_000;
const MAX_ALIASED_BYTES: usize = 4 << 20;

/// The documents in `text` that aren't empty, as kubectl would send them.
///
/// YAML takes a word that starts with `!` for a tag, and leaves it out of the value. So only a text that `is_foreign`,
/// and means nothing to Swale, may have tags of its own.
pub fn documents(text: &str, is_foreign: bool) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        // Without aliases, a text has hardly more values than bytes. These two limits bound the other counts too.
        budget: serde_saphyr::budget! {
            max_nodes: text.len() + MAX_ALIASED_VALUES,
            max_total_scalar_bytes: text.len() + MAX_ALIASED_BYTES,
            max_depth: MAX_DEPTH,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_anchors: usize::MAX,
            max_aliases: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        reject_unsupported_tags: !is_foreign,
        // A command `on`, and nodes such as `007` and `1_2`, are text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        emit_comments: false,
        // A snippet could show a password.
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| explain(text, &error))
}

fn explain(text: &str, error: &Error) -> String {
    let cause = error.render_with_formatter(&UserMessageFormatter);
    let too_deep =
        format!("lists and maps are nested more than {MAX_DEPTH} deep; close the brackets, or nest less");
    match error {
        Error::AliasError { error, .. } => explain(text, error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep,
        // The scanner reads ahead, and may meet its own limit first.
        _ if cause.contains("recursion limit") => too_deep,
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
            "aliases repeat too much; they may add up to {MAX_ALIASED_VALUES} values and {} MiB of text, so use fewer",
            MAX_ALIASED_BYTES >> 20
        ),
        Error::NonFiniteFloat { .. } => {
            format!("{cause}; give one, put text in quotes, or leave the field out")
        }
        Error::UnsupportedTag { .. } => format!("{cause}; put text that starts with `!` in quotes"),
        _ => {
            let mut number = error.location().map_or(0, |at| at.line() as usize);
            // The parser may blame a tab on the line before it.
            if is_of_a_tab(&cause) {
                let mut from_there = text.lines().skip(number.saturating_sub(1));
                number += from_there.position(|line| line.contains('\t')).unwrap_or(0);
            }
            let lines = Vec::from_iter(text.lines().take(number));
            match slip_in(&cause, &lines) {
                Some(slip) => format!("not valid YAML at line {number}: {slip}"),
                None => format!("not valid YAML: {cause}"),
            }
        }
    }
}

fn is_of_a_tab(cause: &str) -> bool {
    cause.contains("tab ") || cause.contains("tabs ")
}

/// The usual slip behind the parser's `cause`, with its cure. The parser stopped on the last of the `lines`.
fn slip_in(cause: &str, lines: &[&str]) -> Option<String> {
    let line = *lines.last()?;
    if cause.contains("duplicate mapping key") {
        let key = cause.split('`').nth(1)?;
        let begins_a_resource =
            ["apiVersion", "kind", "metadata", "spec"].contains(&key) && line.starts_with(key);
        return Some(match begins_a_resource {
            true => "another resource begins here; put a line with `---` above it".into(),
            false => format!("`{key}` is given twice; remove one, or start a new entry of a list with `- `"),
        });
    }
    // A slip often shows only on the line after it.
    let is_near = |test: fn(&str) -> bool| lines.iter().rev().take(2).any(|line| test(line));
    let slip = if is_of_a_tab(cause) {
        "indent with spaces, not tabs"
    } else if is_near(|line| line.contains('\u{a0}')) {
        "this line or the one above has a no-break space, as text copied from a page may; type its spaces anew"
    } else if line.trim_start().starts_with("```") {
        "remove the lines with ```, which are no part of a manifest"
    } else if is_near(|line| {
        line.trim() != "---" && line.len() > 1 && line.trim_end().chars().all(|one| "-–—".contains(one))
    }) {
        "between two resources, put a line with exactly three hyphens: `---`"
    } else if line.starts_with('{') && line.contains("apiVersion") && cause.contains("document") {
        "another resource begins here; put a line with `---` above it"
    } else if line.split_once('?').is_some_and(|(_, rest)| rest.contains(':')) {
        "put an expression with `a ? b : c` in quotes"
    } else if line.contains('*')
        && (cause.contains("alias") || cause.contains("anchor") || cause.contains("unknown"))
    {
        "put text that starts with `*` in quotes"
    } else if cause.contains("bracket") || cause.contains("flow ") {
        "a bracket here or above is not closed, or a comma is missing"
    } else if cause.contains("unclosed quote") {
        "a quote is not closed"
    } else if cause.contains("simple key") {
        "write a field as `name: value`, with a space after the colon"
    } else if cause.contains("mapping values") || cause.contains("while parsing a block") {
        "line this field up with those beside it; if it is, look for a missing space after a colon, or for text \
         with `: ` that needs quotes"
    } else {
        return None;
    };
    Some(slip.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_yaml_1_2_takes_for_a_number_or_a_boolean_is_one() {
        let text =
            "[on, n, 007, 1_2, 12:30, 2026-06-01, 0x10, 1e3, -.5, true, ~, {1: a}]\n---\n# nothing\n---\n~";
        let values =
            json!(["on", "n", "007", "1_2", "12:30", "2026-06-01", 16, 1e3, -0.5, true, null, {"1": "a"}]);
        assert_eq!(documents(text, false), Ok(vec![values]));
    }

    #[test]
    fn a_tab_gets_advice_wherever_the_parser_finds_it() {
        for text in ["a:\n  b: 1\n\tc: 2", "a:\n\tb: 1", "a:\n\t- 1"] {
            let cause = documents(text, false).unwrap_err();
            assert!(cause.ends_with("indent with spaces, not tabs"), "{cause}");
        }
    }

    #[test]
    fn a_common_slip_is_told_by_its_line_and_its_cure() {
        let mut untold = Vec::new();
        for (text, line, cure) in [
            ("apiVersion: a\nkind: b\napiVersion: a\nkind: c", 3, "put a line with `---` above it"),
            ("{apiVersion: a}\n{apiVersion: b}", 2, "put a line with `---` above it"),
            ("a:\n  b: 1\n  b: 2", 3, "`b` is given twice"),
            ("a:\n  b: 1\n\tc: 2", 3, "not tabs"),
            ("a: 1\n--\nb: 2", 2, "three hyphens"),
            ("a:\n  b: 1\n  c:2\n  d: 3", 3, "a space after the colon"),
            ("a:\n  b: 1\n c: 2", 3, "line this field up"),
            ("a:\n  b: 1\n   c: 2", 3, "line this field up"),
            ("a:\u{a0}1\nb: 2", 2, "no-break space"),
            ("```yaml\na: 1\n```", 1, "remove the lines with"),
            ("a: {b: 1", 1, "is not closed"),
            ("a: \"b", 1, "is not closed"),
            ("a: [*.TT]", 1, "starts with `*` in quotes"),
            ("a: [*]", 1, "starts with `*` in quotes"),
            ("a: b ? c : d", 1, "in quotes"),
        ] {
            let cause = documents(text, false).unwrap_err();
            if !cause.contains(&format!("at line {line}: ")) || !cause.contains(cure) {
                untold.push((text, cause));
            }
        }
        assert_eq!(untold, []);
    }

    #[test]
    fn a_negation_without_quotes_is_refused_and_not_dropped() {
        let cause = documents("when: !open", false).unwrap_err();
        assert!(cause.contains("put text that starts with `!` in quotes"), "{cause}");
        assert!(documents("password: !secret mqtt", true).is_ok());
    }
}
