//! A JSON Schema of all manifests, with which an editor completes and checks them.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::{API_VERSION, Kind};

/// Of one kind's `spec`, with no references.
pub(crate) fn of_spec<Spec: JsonSchema>() -> Value {
    let refuse_unknown_fields = RecursiveTransform(|schema: &mut schemars::Schema| {
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".into(), false.into());
        }
        schema.remove("x-kubernetes-validations");
    });
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.with_transform(refuse_unknown_fields).into_generator().into_root_schema_for::<Spec>().into()
}

pub fn editor_schema() -> Value {
    let of_kind = |kind: &Kind| {
        json!({
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"properties": {"spec": kind.schema()}},
        })
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Swale resource",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {
            "apiVersion": {"const": API_VERSION},
            "kind": {"enum": Kind::ALL},
            "metadata": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}},
        },
        "allOf": Kind::ALL.iter().map(of_kind).collect::<Vec<_>>(),
    })
}

/// The fields that may stand beside the one at `path`, such as `spec.quantities[0].unit`.
pub(crate) fn fields_beside(spec: &Value, path: &str) -> Vec<String> {
    let parents = path.rsplit_once('.').map_or("", |(parents, _)| parents).split('.').skip(1);
    let object = parents.fold(spec, |schema, part| match part.split_once('[') {
        Some((list, _)) => &schema["properties"][list]["items"],
        None => schema["properties"].get(part).unwrap_or(&schema["additionalProperties"]),
    });
    object["properties"].as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect()
}
