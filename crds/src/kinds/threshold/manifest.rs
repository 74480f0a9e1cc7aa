//! Writes a Threshold's parameters back as a manifest.

use serde_json::{Map, Value, json};

use super::{Condition, Notify, Running, When};
use crate::inputs::Variable;
use crate::rule::Severity;
use crate::{API_VERSION, Duration, GroupBy};

/// The plain words that some reader of YAML takes for something other than text.
const NOT_TEXT: [&str; 12] =
    ["true", "false", "yes", "no", "on", "off", "y", "n", "null", "nan", "inf", "infinity"];

impl Running {
    /// In YAML, without the fields that have their defaults. The plan keeps neither `runtime` nor labels.
    pub fn manifest(&self, name: &str) -> String {
        let mut yaml = format!("apiVersion: {API_VERSION}\nkind: Threshold\nmetadata:\n");
        write_field(&mut yaml, 1, "name", &json!(name));
        yaml += "spec:\n";
        for (field, value) in self.spec() {
            write_field(&mut yaml, 1, field, &value);
        }
        yaml
    }

    /// A null stands for a field that is left out.
    fn spec(&self) -> Vec<(&'static str, Value)> {
        let (parameters, rule) = (&self.parameters, &self.parameters.rule);
        let mut fields = match &parameters.condition {
            Some(condition) => fields_of_condition(condition),
            None => vec![
                ("quantity", json!(self.from.is_none().then_some(&rule.flow.quantity))),
                ("from", json!(self.from)),
                ("above", json!(parameters.above)),
                ("below", json!(parameters.below)),
                ("hysteresis", unless(parameters.hysteresis, 0.0)),
                // The plan gives a `hold` to a source whose values last.
                ("hold", json!(parameters.hold.filter(|_| !rule.flow.is_lasting))),
                ("when", unless(parameters.when, When::default())),
            ],
        };
        let reads_a_quantity = parameters.condition.is_none() && self.from.is_none();
        let usual_grouping = reads_a_quantity.then_some(GroupBy::Node);
        fields.extend([
            ("for", unless(parameters.lasting, Duration::ZERO)),
            ("notify", unless(parameters.notify, Notify::default())),
            ("severity", unless(rule.severity, Severity::default())),
            ("groupBy", unless(Some(rule.flow.group_by), usual_grouping)),
            ("where", json!(rule.filter)),
            ("copyTo", json!(self.copy_to)),
        ]);
        fields
    }
}

fn fields_of_condition(condition: &Condition) -> Vec<(&'static str, Value)> {
    let inputs = &condition.inputs;
    let variables = inputs.variables.iter().map(|variable| {
        let Variable { name, source, hold, otherwise, group, node, .. } = variable;
        let field = if source.contains('/') { "from" } else { "quantity" };
        let input =
            json!({field: source, "hold": hold, "otherwise": otherwise, "group": group, "node": node});
        (name.clone(), input)
    });
    vec![
        ("inputs", Map::from_iter(variables).into()),
        ("tolerance", unless(inputs.tolerance, Duration::ZERO)),
        ("constants", json!(inputs.constants)),
        ("let", json!(inputs.steps)),
        ("timeZone", json!(inputs.time_zone)),
        ("location", json!(inputs.location)),
        ("condition", json!(condition.fires_when)),
        ("resolveWhen", json!(condition.resolves_when)),
    ]
}

fn unless<T: PartialEq + serde::Serialize>(value: T, default: T) -> Value {
    if value == default { Value::Null } else { json!(value) }
}

/// Writes nothing for a null or an empty map.
fn write_field(yaml: &mut String, depth: usize, name: &str, value: &Value) {
    let head = format!("{}{}:", "  ".repeat(depth), text(name));
    match value {
        Value::Null => {}
        Value::Object(fields) if fields.is_empty() => {}
        Value::Object(fields) => {
            *yaml += &format!("{head}\n");
            for (name, value) in fields {
                write_field(yaml, depth + 1, name, value);
            }
        }
        _ => *yaml += &format!("{head} {}\n", on_one_line(value)),
    }
}

fn on_one_line(value: &Value) -> String {
    match value {
        Value::String(given) => text(given),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(on_one_line)).join(", ")),
        _ => {
            let number = value.to_string();
            number.strip_suffix(".0").unwrap_or(&number).into()
        }
    }
}

/// In quotes, unless it is a name or a duration that no reader can mistake.
fn text(given: &str) -> String {
    let is_name = given.starts_with(|sign: char| sign.is_ascii_alphabetic())
        && given.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_/".contains(sign))
        && !NOT_TEXT.contains(&given.to_ascii_lowercase().as_str());
    let is_duration = given.parse::<Duration>().is_ok_and(|length| length.to_string() == given);
    if is_name || is_duration {
        return given.into();
    }
    let mut quoted = String::from('"');
    for sign in given.chars() {
        // YAML takes these for line breaks, or allows them only as escapes.
        let is_special = matches!(sign, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        match sign {
            '"' | '\\' => quoted.extend(['\\', sign]),
            '\n' => quoted += "\\n",
            _ if is_special || sign.is_control() => quoted += &format!("\\u{:04x}", u32::from(sign)),
            _ => quoted.push(sign),
        }
    }
    quoted + "\""
}
