//! The table of kinds and the tables of their fields, from the generated CRDs.
//!
//! `fields of Sink` lists a kind's spec. If a page has `fields of Sink.webhook`, those inner fields stand there alone,
//! and each field of any kind that has the same ones links to them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Region, assert_current, prose, table};
use crate::{files_under, read};

/// Fields of a spec that mean the same in every kind, and the heading of docs/reference/resources.md that explains each.
const SHARED: [(&str, &str); 4] = [
    ("quantity", "quantity-and-from"),
    ("from", "quantity-and-from"),
    ("groupBy", "groupby"),
    ("copyTo", "copyto"),
];
/// These come last in a table, since they say nothing of what the kind does.
const LAST: [&str; 4] = ["groupBy", "where", "copyTo", "runtime"];

#[test]
fn the_tables_of_kinds_and_fields_are_current() {
    let kinds = Kinds::read();
    assert_current(|region, regions| match region.subject.strip_prefix("fields of ") {
        Some(path) => Some(FieldTable { kinds: &kinds, region, regions }.write(path)),
        None => (region.subject == "kinds").then(|| kinds.write(region, regions)),
    });
}

/// The CRDs, by kind.
struct Kinds(BTreeMap<String, Value>);

impl Kinds {
    fn read() -> Kinds {
        let files = files_under("crds")
            .into_iter()
            .filter(|path| path.ends_with(".yaml") && !path.contains("/tests/"));
        let crds = files.map(|path| serde_yaml::from_str::<Value>(&read(&path)).unwrap());
        Kinds(crds.map(|crd| (crd["spec"]["names"]["kind"].as_str().unwrap().to_owned(), crd)).collect())
    }

    fn schema(&self, kind: &str) -> &Value {
        let crd =
            self.0.get(kind).unwrap_or_else(|| panic!("a page lists the fields of {kind}, which is no kind"));
        &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    }

    /// The schema that has the fields of `path`, such as `Sink` or `Schedule.periods`.
    fn fields_of(&self, path: &str) -> &Value {
        let mut names = path.split('.');
        let mut schema = &self.schema(names.next().unwrap())["properties"]["spec"];
        for name in names {
            schema = element(&schema["properties"][name]).0;
        }
        assert!(schema["properties"].is_object(), "a page lists the fields of {path}, which has none");
        schema
    }

    fn write(&self, region: &Region, regions: &[Region]) -> String {
        let mut rows = Vec::new();
        for (kind, crd) in &self.0 {
            let Some(fields) = regions.iter().find(|region| region.subject == format!("fields of {kind}"))
            else {
                panic!(
                    "{kind} needs a page in docs/reference/kinds, with the lines \
                     <!-- generated: fields of {kind} --> and <!-- end generated -->"
                )
            };
            rows.push([
                format!("[{kind}]({})", region.link_to(&fields.page)),
                prose(self.schema(kind)["description"].as_str().unwrap()),
                choices(&crd["spec"]["names"]["shortNames"]),
            ]);
        }
        table(["Kind", "What it is for", "Short name in kubectl"], &rows)
    }
}

struct FieldTable<'a> {
    kinds: &'a Kinds,
    region: &'a Region,
    regions: &'a [Region],
}

impl FieldTable<'_> {
    fn write(&self, path: &str) -> String {
        let mut rows = Vec::new();
        self.add_rows(self.kinds.fields_of(path), "", &mut rows);
        table(["Field", "Type", "Default", "Meaning"], &rows)
    }

    fn add_rows(&self, parent: &Value, prefix: &str, rows: &mut Vec<[String; 4]>) {
        let is_required =
            |name: &str| parent["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let mut fields = Vec::from_iter(parent["properties"].as_object().into_iter().flatten());
        fields.sort_by_key(|(name, _)| {
            let source =
                ["quantity", "from"].iter().position(|source| source == name).filter(|_| is_reader(parent));
            (
                LAST.iter().position(|last| last == name),
                !is_required(name),
                source.unwrap_or(usize::MAX),
                *name,
            )
        });
        for (name, schema) in fields {
            let path = format!("{prefix}{name}");
            let (inner, suffix) = element(schema);
            let elsewhere = self.table_of(inner);
            let (meaning, default) = meaning_and_default(schema);
            let default = if is_required(name) { "required".into() } else { default };
            let label = match elsewhere.clone().or_else(|| self.explanation_of(&path, parent)) {
                Some(target) => format!("[`{path}`]({})", self.region.link_to(&target)),
                None => format!("`{path}`"),
            };
            rows.push([label, type_of(schema), default, meaning]);
            if elsewhere.is_none() {
                self.add_rows(inner, &format!("{path}{suffix}."), rows);
            }
        }
    }

    /// The place of a table that lists the same fields as `schema` has.
    fn table_of(&self, schema: &Value) -> Option<String> {
        let region = self.regions.iter().find(|region| {
            let path = region.subject.strip_prefix("fields of ");
            path.is_some_and(|path| self.kinds.fields_of(path)["properties"] == schema["properties"])
        })?;
        Some(format!("{}#{}", region.page, region.anchor))
    }

    fn explanation_of(&self, path: &str, parent: &Value) -> Option<String> {
        let is_spec = parent["properties"].get("runtime").is_some();
        if path == "from" && !is_reader(parent) {
            return None;
        }
        let (_, anchor) = SHARED.iter().find(|(name, _)| is_spec && *name == path)?;
        Some(format!("docs/reference/resources.md#{anchor}"))
    }
}

/// Whether its `from` is the other choice to a `quantity`.
fn is_reader(schema: &Value) -> bool {
    schema["properties"].get("quantity").is_some()
}

/// Of a list or a map, the schema of its elements, and how a path names one. Any other schema is its own.
fn element(schema: &Value) -> (&Value, &'static str) {
    match (schema.get("items"), schema.get("additionalProperties")) {
        (Some(items), _) => (items, "[]"),
        (_, Some(values)) => (values, ".NAME"),
        _ => (schema, ""),
    }
}

/// A doc comment gives the default in a last sentence that starts with "By default".
fn meaning_and_default(schema: &Value) -> (String, String) {
    let description = prose(schema["description"].as_str().unwrap_or_default());
    let (meaning, default) = match description.rsplit_once("By default ") {
        Some((meaning, default)) if !default.contains(". ") => {
            (meaning.trim_end(), default.trim_end_matches('.').into())
        }
        _ => match &schema["default"] {
            Value::String(text) => (description.as_str(), text.clone()),
            value @ (Value::Bool(_) | Value::Number(_)) => (description.as_str(), value.to_string()),
            _ => (description.as_str(), String::new()),
        },
    };
    let is_literal = !default.contains([' ', '`'])
        && !["", "none", "never", "all", "any", "midnight"].contains(&default.as_str());
    (meaning.into(), if is_literal { format!("`{default}`") } else { default })
}

fn type_of(schema: &Value) -> String {
    if schema["enum"].is_array() {
        return choices(&schema["enum"]);
    }
    let up_to = |limit: &str| schema.get(limit).map(|most| format!(" of up to {most}")).unwrap_or_default();
    let is_duration = schema["x-kubernetes-validations"].to_string().contains("duration(self)");
    match schema["type"].as_str() {
        Some("string") if is_duration => "duration".into(),
        Some("string") => "text".into(),
        Some("boolean") => "`true`, `false`".into(),
        Some("number") => format!("number{}", range(schema)),
        Some("integer") => format!("whole number{}", range(schema)),
        Some("array") => format!("list{}", up_to("maxItems")),
        Some("object") if schema["properties"].is_object() => "object".into(),
        Some("object") => format!("map{}", up_to("maxProperties")),
        _ => String::new(),
    }
}

fn range(schema: &Value) -> String {
    match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
        (Some(least), Some(most)) => format!(", {least} to {most}"),
        _ => String::new(),
    }
}

fn choices(names: &Value) -> String {
    let names = names.as_array().into_iter().flatten().filter_map(Value::as_str);
    Vec::from_iter(names.map(|name| format!("`{name}`"))).join(", ")
}
