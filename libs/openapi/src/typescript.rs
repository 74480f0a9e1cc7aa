//! TypeScript declarations for the named schemas of a document, laid out as Biome would.

use serde_json::Value;

use crate::document::is_required;

/// An interface for each of the `document`'s objects, and an alias for each of its other schemas.
pub fn typescript(document: &Value) -> String {
    let schemas = document["components"]["schemas"].as_object().into_iter().flatten();
    let declarations: Vec<_> = schemas.map(|(name, schema)| declaration(name, schema)).collect();
    declarations.join("\n")
}

fn declaration(name: &str, schema: &Value) -> String {
    let mut text = comment(schema, "");
    let Some(fields) = schema["properties"].as_object() else {
        return text + &format!("export type {name} = {};\n", type_of(schema));
    };
    text += &format!("export interface {name} {{\n");
    for (field, field_schema) in fields {
        text += &comment(field_schema, "  ");
        text += &format!("  {};\n", member(schema, field));
    }
    text + "}\n"
}

fn comment(schema: &Value, indent: &str) -> String {
    match schema["description"].as_str() {
        Some(description) => format!("{indent}/** {} */\n", description.replace('\n', " ")),
        None => String::new(),
    }
}

fn member(object: &Value, field: &str) -> String {
    let mark = if is_required(object, field) { "" } else { "?" };
    format!("{field}{mark}: {}", type_of(&object["properties"][field]))
}

fn type_of(schema: &Value) -> String {
    if let Some(value) = schema.get("const") {
        return value.to_string();
    }
    if let Some(values) = schema["enum"].as_array() {
        return join(values.iter().map(Value::to_string), " | ");
    }
    if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        return join(choices.iter().map(type_of), " | ");
    }
    if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
        // A variant of a tagged enum has its tag beside the reference.
        let has_tag = schema.get("properties").is_some();
        return if has_tag { format!("({name} & {})", object_type(schema)) } else { name.into() };
    }
    match &schema["type"] {
        Value::Array(names) => join(names.iter().map(|name| named_type(name, schema)), " | "),
        name => named_type(name, schema),
    }
}

/// `name` is one of the types that `schema` allows.
fn named_type(name: &Value, schema: &Value) -> String {
    match name.as_str() {
        Some("integer") => "number".into(),
        Some("array") => array_type(schema),
        Some("object") => object_type(schema),
        Some(same_in_typescript) => same_in_typescript.into(),
        None => "unknown".into(),
    }
}

fn array_type(schema: &Value) -> String {
    if let Some(items) = schema["prefixItems"].as_array() {
        return format!("[{}]", join(items.iter().map(type_of), ", "));
    }
    let item = type_of(&schema["items"]);
    let has_several = |keyword: &str| schema["items"][keyword].as_array().is_some_and(|all| all.len() > 1);
    let is_union = ["type", "enum", "oneOf", "anyOf"].into_iter().any(has_several);
    if is_union { format!("({item})[]") } else { format!("{item}[]") }
}

fn object_type(schema: &Value) -> String {
    match schema["properties"].as_object() {
        Some(fields) => format!("{{ {} }}", join(fields.keys().map(|field| member(schema, field)), "; ")),
        None => format!("Record<string, {}>", type_of(&schema["additionalProperties"])),
    }
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
