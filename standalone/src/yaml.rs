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
            let line = error.location().and_then(|at| text.lines().nth(at.line().saturating_sub(1) as usize));
            format!("not valid YAML: {cause}{}", advice_on(&cause, line.unwrap_or_default()))
        }
    }
}

fn advice_on(cause: &str, line: &str) -> &'static str {
    if cause.contains("tab ") || cause.contains("tabs ") {
        "; indent with spaces, not tabs"
    } else if line.split_once('?').is_some_and(|(_, rest)| rest.contains(':')) {
        "; put an expression with `a ? b : c` in quotes"
    } else if line.contains('*') {
        "; put text that starts with `*` in quotes"
    } else {
        ""
    }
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
    fn a_negation_without_quotes_is_refused_and_not_dropped() {
        let cause = documents("when: !open", false).unwrap_err();
        assert!(cause.contains("put text that starts with `!` in quotes"), "{cause}");
        assert!(documents("password: !secret mqtt", true).is_ok());
    }
}
