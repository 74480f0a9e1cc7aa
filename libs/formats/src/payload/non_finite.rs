//! Firmware that prints a float writes a bare `nan` when a probe fails, which neither JSON nor the line protocol allows.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A string, in which nothing is replaced; or what C, Arduino, Python, JavaScript and Windows print for no number.
const STRING_OR_NON_FINITE: &str = r#"(?x)
    "(?:[^"\\\r\n]|\\.)*"
    | (?i-u: [-+]? (?: \b(?:nan|infinity|inf|ovf|undefined|none)\b (?:\(\w*\))? | 1\.\#(?:inf|ind|qnan|snan)0* ) )"#;

static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(STRING_OR_NON_FINITE).ok());

/// `text` with `null` for each such word, on the same lines. Call it only once `text` has proved invalid.
pub(crate) fn as_null(text: &str) -> Cow<'_, str> {
    let Some(pattern) = &*PATTERN else { return text.into() };
    pattern.replace_all(
        text,
        |found: &Captures<'_>| {
            if found[0].starts_with('"') { found[0].to_owned() } else { "null".to_owned() }
        },
    )
}

/// A line of the line protocol with empty text for each such field. Call it only once `line` has proved invalid.
pub(super) fn as_empty_fields(line: &str) -> String {
    let is_unescaped = |at: &usize| !line[..*at].ends_with('\\');
    let end_of_tags = line.match_indices(' ').map(|(at, _)| at).find(is_unescaped);
    let (Some(pattern), Some(at)) = (&*PATTERN, end_of_tags) else { return line.into() };
    let (series, fields) = line.split_at(at);
    let fields = pattern.replace_all(fields, |found: &Captures<'_>| {
        let is_value = found.get(0).is_some_and(|word| fields[..word.start()].ends_with('='));
        if is_value && !found[0].starts_with('"') { "\"\"".to_owned() } else { found[0].to_owned() }
    });
    [series, &*fields].concat()
}
