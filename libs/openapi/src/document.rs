//! From operations to an OpenAPI 3.1 document.

use std::path::Path;
use std::{env, fs};

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::operation::{Answer, Content, MakeSchema, Operation};

/// The document of an API that takes bearer tokens. `info` is its Info Object.
///
/// The types of answers are its named schemas. Those of requests are written in place, since one type may have
/// different schemas for reading and for writing.
pub fn document(info: Value, operations: impl IntoIterator<Item = Operation>) -> Value {
    let mut schemas = Schemas::new();
    let mut paths = json!({});
    for operation in operations {
        paths[operation.path][operation.method.as_str().to_lowercase()] = schemas.operation(&operation);
    }
    json!({
        "openapi": "3.1.0",
        "info": info,
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas.answers.take_definitions(true),
        },
    })
}

/// For tests: fails unless the file holds `wanted`. With `SWALE_UPDATE` set, it writes the file first.
#[track_caller]
pub fn assert_current(file: &Path, wanted: &str) {
    if env::var_os("SWALE_UPDATE").is_some() {
        fs::write(file, wanted).expect("the file can be written");
    }
    let is_current = fs::read_to_string(file).is_ok_and(|found| found == wanted);
    assert!(is_current, "{} is stale; run this test again with SWALE_UPDATE=1", file.display());
}

struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

impl Schemas {
    fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(tidy));
        settings.definitions_path = "/components/schemas".into();
        let answers = settings.clone().for_serialize().into_generator();
        settings.inline_subschemas = true;
        Self { requests: settings.for_deserialize().into_generator(), answers }
    }

    fn operation(&mut self, operation: &Operation) -> Value {
        let mut described = json!({"operationId": operation.id, "summary": operation.summary});
        if let Some(description) = operation.description {
            described["description"] = json!(description);
        }
        let mut parameters: Vec<_> =
            operation.parameters.iter().flat_map(|&(place, fields)| self.parameters(place, fields)).collect();
        // Generated clients take the path's parameters in the order of this list, so it follows the path.
        parameters.sort_by_key(|parameter| {
            let placeholder = format!("{{{}}}", parameter["name"].as_str().unwrap_or_default());
            operation.path.find(&placeholder).unwrap_or(usize::MAX)
        });
        if !parameters.is_empty() {
            described["parameters"] = json!(parameters);
        }
        if !operation.bodies.is_empty() {
            let content = media_types(&mut self.requests, &operation.bodies);
            described["requestBody"] = json!({"required": true, "content": content});
        }
        for (status, answer) in &operation.answers {
            described["responses"][status.as_str()] = self.answer(answer);
        }
        described
    }

    fn parameters(&mut self, place: &str, fields: MakeSchema) -> Vec<Value> {
        let object = schema(&mut self.requests, fields);
        let mut parameters = Vec::new();
        for (name, field) in object["properties"].as_object().into_iter().flatten() {
            let mut field = field.as_object().cloned().unwrap_or_default();
            let mut parameter = json!({"name": name, "in": place, "required": is_required(&object, name)});
            if let Some(description) = field.remove("description") {
                parameter["description"] = description;
            }
            parameter["schema"] = Value::Object(field);
            parameters.push(parameter);
        }
        parameters
    }

    fn answer(&mut self, answer: &Answer) -> Value {
        let mut described = json!({"description": answer.description});
        if let Some(content) = answer.content {
            described["content"] = media_types(&mut self.answers, &[content]);
        }
        for &(name, make) in &answer.headers {
            described["headers"][name] = json!({"required": true, "schema": schema(&mut self.answers, make)});
        }
        described
    }
}

fn media_types(generator: &mut SchemaGenerator, contents: &[Content]) -> Value {
    let mut described = Map::new();
    for content in contents {
        let body = match content.schema {
            Some(make) => json!({"schema": schema(generator, make)}),
            None => json!({}),
        };
        described.insert(content.media_type.into(), body);
    }
    Value::Object(described)
}

fn schema(generator: &mut SchemaGenerator, make: MakeSchema) -> Value {
    let mut schema = make(generator);
    for transform in generator.transforms_mut() {
        transform.transform(&mut schema);
    }
    schema.to_value()
}

pub(crate) fn is_required(object: &Value, field: &str) -> bool {
    object["required"].as_array().is_some_and(|required| required.contains(&json!(field)))
}

/// Takes out what is true of the Rust types, but not of the API.
fn tidy(schema: &mut Schema) {
    // OpenAPI has no formats for unsigned numbers, and their `minimum` says as much.
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        schema.remove("format");
    }
    let required = json!({"required": schema.get("required")});
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, field) in fields.into_iter().flatten() {
        if let Some(field) = field.as_object_mut().filter(|_| !is_required(&required, name)) {
            forbid_null(field);
        }
    }
}

/// An `Option` that may be left out is left out, and not sent as null.
fn forbid_null(field: &mut Map<String, Value>) {
    if field.get("default") == Some(&Value::Null) {
        field.remove("default");
    }
    if let Some(Value::Array(values)) = field.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = field.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            field["type"] = only.clone();
        }
    }
    if let Some(Value::Array(choices)) = field.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = &choices[..] {
            let only = only.clone();
            field.remove("anyOf");
            for (keyword, value) in only {
                field.entry(keyword).or_insert(value);
            }
        }
    }
}
