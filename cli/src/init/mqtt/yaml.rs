//! Writes YAML in which a device's text stays text, for Swale, kubectl and Helm alike.

use serde_json::{Value, json};
use swale_crds::API_VERSION;

use super::device::{is_identifier, is_odd};

/// Keys come in this order, and any others after them.
const FIRST_KEYS: [&str; 7] = ["topic", "id", "name", "node", "group", "probe", "pointer"];
/// YAML 1.1, which kubectl and Helm read, takes these for something else.
const KEYWORDS: [&str; 11] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf"];

/// On one line.
pub(super) fn flow(value: &Value) -> String {
    match value {
        Value::String(own) => text(own),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields.iter().filter(|(_, value)| !value.is_null()));
            fields.sort_by_key(|(key, _)| {
                FIRST_KEYS.iter().position(|first| first == key).unwrap_or(usize::MAX)
            });
            let fields = fields.iter().map(|(key, value)| format!("{}: {}", text(key), flow(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        // Unlike JSON's, this has no exponent, which YAML 1.1 spells differently.
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

pub(super) fn text(text: &str) -> String {
    if is_identifier(&text.replace('-', "_")) && !KEYWORDS.contains(&text.to_lowercase().as_str()) {
        return text.into();
    }
    let escape = |one: char| match u32::from(one) {
        _ if !is_odd(one) => one.to_string(),
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    json!(text).to_string().chars().map(escape).collect()
}

/// It starts with `##`, so it stays a comment when the lines around it are uncommented.
pub(super) fn prose(text: &str) -> String {
    text.split('\n').map(|line| format!("## {}\n", line.replace(is_odd, " "))).collect()
}

/// `spec` is what follows `spec:`.
pub(super) fn resource(comment: &str, kind: &str, name: &str, spec: &str) -> String {
    let (comment, name) = (prose(comment), text(name));
    format!(
        "---\n{comment}apiVersion: {API_VERSION}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:{spec}\n"
    )
}

pub(super) fn commented(yaml: &str) -> String {
    let line = |line: &str| if line.starts_with("##") { format!("{line}\n") } else { format!("# {line}\n") };
    yaml.lines().map(line).collect()
}

pub(super) fn uncommented(yaml: &str) -> String {
    yaml.lines().map(|line| format!("{}\n", line.strip_prefix("# ").unwrap_or(line))).collect()
}
