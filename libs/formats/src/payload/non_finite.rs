//! Firmware that prints a float into JSON writes a bare `nan` when a probe fails, which no JSON parser takes.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A string, in which nothing is replaced; or what C, Arduino, Python, JavaScript and Windows print for no number.
const STRING_OR_NON_FINITE: &str = r#"(?x)
    "(?:[^"\\\r\n]|\\.)*"
    | (?i-u: [-+]? (?: \b(?:nan|infinity|inf|ovf|undefined)\b (?:\(\w*\))? | 1\.\#(?:inf|ind|qnan|snan)0* ) )"#;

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
