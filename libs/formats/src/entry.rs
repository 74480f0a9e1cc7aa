use std::{fmt, io};

use swale_events::{InvalidTelemetry, Telemetry};

/// One event of a payload or file, or one row.
#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Where it starts, counted from 1.
    pub line: usize,
    pub event: Result<Telemetry, Refusal>,
}

/// Why an entry, or a whole text, can't be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Refusal {
    /// The path of a JSON field, or the name of a column.
    pub field: Option<String>,
    pub message: String,
}

impl Refusal {
    pub fn new(message: impl Into<String>) -> Self {
        Self { field: None, message: shortened(message.into()) }
    }

    /// `message` is that of the `error`, with or without its place.
    pub(crate) fn of_json(error: &serde_json::Error, message: impl fmt::Display) -> Self {
        // Where a message was cut is chance, and would make one fault look like many.
        if error.is_eof() {
            return Self::new(
                "not valid JSON: it is cut off; check the size of the device's buffer, and its link",
            );
        }
        Self::new(format!("not valid JSON: {message}"))
    }

    pub(crate) fn of(field: &str, message: impl Into<String>) -> Self {
        Self { field: Some(shortened(field.to_owned())), ..Self::new(message) }
    }
}

impl From<InvalidTelemetry> for Refusal {
    fn from(invalid: InvalidTelemetry) -> Self {
        Self::of(&invalid.field, invalid.message)
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// A refusal quotes its input, which can be as long as the whole message.
fn shortened(mut text: String) -> String {
    const KEPT: usize = 200;
    if text.len() > 2 * KEPT {
        let middle = text.floor_char_boundary(KEPT)..text.ceil_char_boundary(text.len() - KEPT);
        text.replace_range(middle, "…");
    }
    text
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
