//! The one place that knows the YAML libraries.

mod limits;

use serde::Deserialize;
use serde_json::Value;
use serde_yaml::Value as Yaml;

/// The documents in `text` that aren't empty, as kubectl would send them.
pub(crate) fn documents(text: &str) -> Result<Vec<Value>, String> {
    limits::check(text)?;
    let mut documents = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text) {
        let mut yaml = Yaml::deserialize(document).map_err(|error| explain(text, &error))?;
        yaml.apply_merge().map_err(|error| error.to_string())?;
        check_numbers(&yaml)?;
        if !yaml.is_null() {
            documents.push(serde_json::to_value(yaml).map_err(|error| error.to_string())?);
        }
    }
    Ok(documents)
}

fn explain(text: &str, error: &serde_yaml::Error) -> String {
    if let Some(limit) = limits::explain(error) {
        return limit;
    }
    let line = error.location().and_then(|at| text.lines().nth(at.line().saturating_sub(1)));
    let advice = match line {
        Some(line) if line.contains('\t') => "; indent with spaces, not tabs",
        Some(line) if line.split_once('?').is_some_and(|(_, rest)| rest.contains(':')) => {
            "; put an expression with `a ? b : c` in quotes"
        }
        Some(line) if line.contains('*') => "; put text that starts with `*` in quotes",
        _ => "",
    };
    format!("not valid YAML: {error}{advice}")
}

/// JSON would turn these into null, which means a field's default.
fn check_numbers(yaml: &Yaml) -> Result<(), String> {
    match yaml {
        Yaml::Number(number) if !number.is_finite() => {
            Err(format!("`{number}` is not a finite number; give one, or leave the field out"))
        }
        Yaml::Sequence(items) => items.iter().try_for_each(check_numbers),
        Yaml::Mapping(fields) => fields.values().try_for_each(check_numbers),
        _ => Ok(()),
    }
}
