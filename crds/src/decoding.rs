//! From a manifest's values to typed fields, with each mistake named once, in the writer's terms.

use std::cell::LazyCell;

use serde::de::DeserializeOwned;
use serde_json::Value;
use swale_events::in_plain_words;

use crate::Kind;
use crate::editor_schema::fields_beside;
use crate::problem::Problems;
use crate::spelling::{closest, did_you_mean};

/// These fields hold text for people, where any marks may be meant.
const PROSE: [&str; 5] = ["label", "message", "subject", "body", "description"];

/// Decodes the spec of a `kind`, or with none a whole manifest, and notes each unknown field and the first of a wrong type.
pub(crate) fn decode_strictly<T: DeserializeOwned>(
    value: &Value,
    kind: Option<Kind>,
    problems: &mut Problems,
) -> Option<T> {
    let root = if kind.is_some() { "spec" } else { "" };
    let value = without_nulls(value);
    let mut unknown = Vec::new();
    let mut note_unknown = |path: serde_ignored::Path<'_>| unknown.push(field_path(root, &path));
    let decoded: Result<T, _> =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&value, &mut note_unknown));
    let failure = decoded.as_ref().err().map(|error| {
        let path = format!("{root}.{}", error.path());
        (path.trim_matches('.').to_owned(), error.inner().to_string())
    });
    let mut missing =
        failure.as_ref().and_then(|(path, message)| Some((path.as_str(), missing_field(message)?)));

    let schema = LazyCell::new(|| kind.map(Kind::schema).unwrap_or_default());
    for path in &unknown {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        // A misspelt field is missing as well, and that is one mistake.
        let meant = missing
            .take_if(|(at, field)| *at == parent && closest(name, [*field]).is_some())
            .map(|(_, field)| field.to_owned())
            .or_else(|| closest(name, fields_beside(&schema, path)));
        let advice = match meant {
            Some(field) => format!("did you mean `{field}`?"),
            None => "check its spelling and indentation".into(),
        };
        problems.invalid(path, format!("is not a known field; {advice}"));
    }
    if let Some((at, field)) = missing {
        problems.invalid(format!("{at}.{field}").trim_start_matches('.'), "is missing");
    }
    if let Some((path, message)) = failure.as_ref().filter(|(_, message)| missing_field(message).is_none()) {
        problems.invalid(path, explain(message));
    }
    if kind.is_some() && decoded.is_ok() {
        check_pasted_marks(root, &value, problems);
    }
    decoded.ok()
}

fn missing_field(message: &str) -> Option<&str> {
    message.strip_prefix("missing field `")?.strip_suffix('`')
}

fn explain(message: &str) -> String {
    let plain = in_plain_words(message);
    let advice = if let Some(words) = message.strip_prefix("unknown variant ") {
        let mut quoted = words.split('`').skip(1).step_by(2);
        did_you_mean(quoted.next().unwrap_or_default(), quoted)
    } else if plain.ends_with("must be text") && plain.starts_with("is a ") {
        "; if it is meant as text, put it in quotes".into()
    } else if plain.ends_with("must be text") {
        "; give a duration its unit, as in 5m, and put other text in quotes".into()
    } else if plain.ends_with("must be a list") {
        "; put it in [brackets], or start each entry with `- `".into()
    } else {
        String::new()
    };
    plain + &advice
}

/// A word processor's quotes and spaces are letters to YAML. A name that has them matches no node, so its rule would
/// never fire.
fn check_pasted_marks(path: &str, value: &Value, problems: &mut Problems) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields.iter().filter(|(name, _)| !PROSE.contains(&name.as_str())) {
                let path = format!("{path}.{name}");
                check_text_for_marks(&path, name, problems);
                check_pasted_marks(&path, value, problems);
            }
        }
        Value::Array(items) => {
            for (nth, item) in items.iter().enumerate() {
                check_pasted_marks(&format!("{path}[{nth}]"), item, problems);
            }
        }
        Value::String(text) => check_text_for_marks(path, text, problems),
        _ => {}
    }
}

fn check_text_for_marks(path: &str, text: &str, problems: &mut Problems) {
    const QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '‚'];
    const NO_BREAK_SPACE: char = '\u{a0}';
    if text.starts_with(QUOTES) && text.ends_with(QUOTES) {
        problems.invalid(path, format!("{text} has curly quotes; use straight ones, as in \"this\""));
    } else if text.starts_with(NO_BREAK_SPACE) || text.ends_with(NO_BREAK_SPACE) {
        problems.invalid(path, format!("`{text}` has a no-break space at one end; delete it"));
    }
}

/// Kubernetes takes a field with no value for an absent one.
pub(crate) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present.map(|(name, value)| (name.as_str(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

fn field_path(root: &str, path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => root.to_owned(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(root, parent)),
        Path::Map { parent, key } => {
            format!("{}.{key}", field_path(root, parent)).trim_start_matches('.').into()
        }
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            field_path(root, parent)
        }
    }
}
