//! Every manifest in the docs passes `swale plan`, and every other block of YAML says what it is.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::page::{Block, Page};
use crate::{assert_none, files_under, program, read};

const API_VERSION: &str = "swale.dev/v1alpha1";
const DECLARATION: &str = "apiVersion: swale.dev/";
const UNMARKED: &str = "this block is no whole manifest, so say on the line above what it is: \
    <!-- spec of KIND -->, <!-- fields of KIND/NAME -->, <!-- chart values --> or <!-- not a manifest: WHAT -->";

#[test]
fn every_manifest_in_the_docs_can_be_planned() {
    let pages = Page::all();
    assert!(pages.iter().flat_map(resources_on).count() > 40, "the docs' manifests were not found");
    assert_none(&problems(&pages));
}

#[test]
fn a_wrong_or_unmarked_block_is_reported() {
    let problem = |text: &str| problems(&[Page::parse("page.md", text)]).concat();
    let frost = "apiVersion: swale.dev/v1alpha1\nkind: Threshold\nmetadata: {name: a}\nspec: {quantity: t, below: 2}\n";
    let typo = frost.replace("below", "bellow");
    let fragment =
        |comment: &str, yaml: &str| format!("```yaml\n{frost}```\n<!-- {comment} -->\n```yaml\n{yaml}\n```");
    assert_eq!(problem(&fragment("fields of Threshold/a, without below", "  above: 1")), "");
    assert_eq!(problem(&fragment("not a manifest: ESPHome's", "a: !lambda b")), "");
    for (text, wanted) in [
        (fragment("not a manifest: ESPHome's", "a: [b"), "no YAML"),
        (format!("```yaml\n{typo}```"), "bellow"),
        (format!("```sh\ncat > a.yaml <<'END'\n{typo}END\n```"), "bellow"),
        (format!("```sh\necho '{frost}'\n```"), "say on the line above"),
        ("```yaml\nbelow: 2\n```".into(), "say on the line above"),
        (fragment("fields of Threshold/a", "bellow: 1"), "bellow"),
        (
            fragment("spec of Threshold", "spec: {from: Formula/nowhere, below: 1}"),
            "no example is Formula/nowhere",
        ),
        (fragment("chart values", "gateway: {replica: 2}"), "no value gateway.replica"),
    ] {
        assert!(problem(&text).contains(wanted), "{text}\n{}", problem(&text));
    }
}

fn problems(pages: &[Page]) -> Vec<String> {
    // The reference comes first, so that a name means the same example on most pages.
    let (reference, others): (Vec<_>, Vec<_>) =
        pages.iter().partition(|page| page.path.contains("/reference/"));
    let mut elsewhere = Vec::from_iter(reference.into_iter().chain(others).flat_map(resources_on));
    for path in
        files_under("scenarios").iter().filter(|path| path.ends_with(".yaml") && !path.contains("/tests/"))
    {
        elsewhere.extend(documents(&read(path)).unwrap());
    }
    let mut problems = Vec::new();
    for page in pages {
        let on_page = resources_on(page);
        let examples = Vec::from_iter(on_page.iter().chain(&elsewhere));
        for block in &page.blocks {
            if let Err(problem) = check(block, &examples) {
                problems.push(format!("{}: {}", page.place(block.offset), problem.trim_end()));
            }
        }
    }
    problems
}

fn check(block: &Block, examples: &[&Value]) -> Result<(), String> {
    let comment = block.comment.as_deref().unwrap_or_default();
    if comment.starts_with("not a manifest: ") {
        return if is_yaml(block) { check_syntax(&block.text) } else { Ok(()) };
    }
    if comment == "chart values" {
        let defaults = serde_yaml::from_str(&read("charts/swale/values.yaml")).unwrap();
        return documents(&block.text)?.iter().try_for_each(|values| check_values("", values, &defaults));
    }
    if let Some(kind) = comment.strip_prefix("spec of ") {
        return plan(&resource(kind, "example", spec_in(block)?).to_string(), examples);
    }
    if let Some(subject) = comment.strip_prefix("fields of ") {
        let (id, left_out) = subject.split_once(", without ").unwrap_or((subject, ""));
        let mut example = find(id, examples)?.clone();
        let spec = example["spec"].as_object_mut().ok_or("the example has no spec")?;
        spec.retain(|name, _| !left_out.split(' ').any(|left_out| left_out == name));
        spec.extend(spec_in(block)?.as_object().ok_or("the block has no fields")?.clone());
        return plan(&example.to_string(), examples);
    }
    let manifests = manifests_in(block);
    if manifests.is_empty() && needs_a_comment(block) {
        return Err(UNMARKED.into());
    }
    manifests.iter().try_for_each(|manifest| plan(manifest, examples))
}

fn is_yaml(block: &Block) -> bool {
    block.language == "yaml" || block.language == "yml"
}

/// Of a block in which no manifest was found. Kubernetes' own objects say what they are.
fn needs_a_comment(block: &Block) -> bool {
    let is_kubernetes =
        |documents: Vec<Value>| documents.iter().all(|document| document["apiVersion"].is_string());
    if is_yaml(block) {
        !documents(&block.text).is_ok_and(is_kubernetes)
    } else {
        block.text.contains(DECLARATION)
    }
}

/// The block itself, or a shell's here-documents.
fn manifests_in(block: &Block) -> Vec<String> {
    let mut texts = Vec::new();
    if is_yaml(block) {
        texts.push(block.text.clone());
    } else {
        static OPENING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"<<-? ?['"]?(\w+)"#).unwrap());
        let mut lines = block.text.lines();
        while let Some(found) = lines.find_map(|line| OPENING.captures(line)) {
            texts.push(Vec::from_iter(lines.by_ref().take_while(|line| *line != &found[1])).join("\n"));
        }
    }
    // Another API's object may name Swale's further in.
    texts.retain(|text| text.lines().any(|line| line.trim_start_matches('{').starts_with(DECLARATION)));
    texts
}

fn resources_on(page: &Page) -> Vec<Value> {
    let manifests = page.blocks.iter().flat_map(manifests_in);
    manifests.flat_map(|manifest| documents(&manifest).unwrap_or_default()).collect()
}

fn documents(yaml: &str) -> Result<Vec<Value>, String> {
    let mut documents = Vec::new();
    for document in serde_yaml::Deserializer::from_str(yaml) {
        documents.push(Value::deserialize(document).map_err(|error| format!("this is no YAML: {error}"))?);
    }
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Another program's YAML may have tags, such as ESPHome's `!lambda`, which JSON can't hold.
fn check_syntax(yaml: &str) -> Result<(), String> {
    for document in serde_yaml::Deserializer::from_str(yaml) {
        serde_yaml::Value::deserialize(document).map_err(|error| format!("this is no YAML: {error}"))?;
    }
    Ok(())
}

/// A fragment may have the line `spec:`, or not.
fn spec_in(block: &Block) -> Result<Value, String> {
    let [fragment] = &documents(&block.text)?[..] else {
        return Err("a fragment must be one document".into());
    };
    Ok(fragment.get("spec").unwrap_or(fragment).clone())
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn id(resource: &Value) -> String {
    let [kind, name] =
        [&resource["kind"], &resource["metadata"]["name"]].map(|text| text.as_str().unwrap_or(""));
    format!("{kind}/{name}")
}

fn find<'a>(wanted: &str, examples: &[&'a Value]) -> Result<&'a Value, String> {
    let found = examples.iter().find(|example| id(example) == wanted);
    found.copied().ok_or_else(|| format!("no example is {wanted}, in the docs or in scenarios/"))
}

/// The manifest goes to `swale plan` as the page has it, and what it builds on goes in a second file.
fn plan(manifest: &str, examples: &[&Value]) -> Result<(), String> {
    let mut resources = documents(manifest)?;
    if resources.iter().any(|resource| !resource["apiVersion"].is_string()) {
        return Err("a document of this block has no apiVersion".into());
    }
    let own = resources.len();
    add_sources(&mut resources, examples)?;
    add_quantities(&mut resources);
    let added: String = resources[own..].iter().map(|resource| format!("---\n{resource}\n")).collect();

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("block.yaml"), manifest).unwrap();
    fs::write(folder.path().join("added.yaml"), added).unwrap();
    let planned = program("swale").args(["plan", "."]).current_dir(&folder).output().unwrap();
    if planned.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&planned.stderr).into()) }
}

/// Adds the examples that `resources` read, and those that these read in turn.
fn add_sources(resources: &mut Vec<Value>, examples: &[&Value]) -> Result<(), String> {
    let mut next = 0;
    while let Some(reader) = resources.get(next) {
        let mut sources = texts_under("from", reader);
        // Periods and calibrations have a `from` too, which is a time.
        sources.retain(|source| source.contains('/') && source.starts_with(char::is_uppercase));
        sources.extend(
            texts_under("model", &reader["spec"]["errorBounds"])
                .iter()
                .map(|name| format!("ErrorModel/{name}")),
        );
        for source in sources {
            if !resources.iter().any(|resource| id(resource) == source) {
                resources.push(find(&source, examples)?.clone());
            }
        }
        next += 1;
    }
    Ok(())
}

/// Adds an Ingestion if there is none, and a Splitter if there is none, for the quantities that `resources` read.
fn add_quantities(resources: &mut Vec<Value>) {
    let mut quantities = BTreeSet::new();
    for reader in resources.iter().filter(|resource| resource["kind"] != "Ingestion") {
        quantities.extend(texts_under("quantity", reader));
        quantities.extend(texts_under("quantities", reader));
    }
    if !resources.iter().any(|resource| resource["kind"] == "Ingestion") {
        // A heartbeat reads no quantity, and yet needs an Ingestion.
        quantities.insert("temperature".into());
        let named = Vec::from_iter(quantities.iter().map(|name| json!({"name": name})));
        resources.push(resource("Ingestion", "added", json!({"quantities": named})));
    }
    if !quantities.is_empty() && !resources.iter().any(|resource| resource["kind"] == "Splitter") {
        resources.push(resource("Splitter", "added", json!({"quantities": quantities})));
    }
}

/// The texts, and lists of texts, that fields of this name hold at any depth.
fn texts_under(name: &str, value: &Value) -> Vec<String> {
    let mut texts = Vec::new();
    if let Some(field) = value.get(name) {
        let items = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
        texts.extend(items.iter().filter_map(Value::as_str).map(String::from));
    }
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    for inner in fields.chain(value.as_array().into_iter().flatten()) {
        texts.extend(texts_under(name, inner));
    }
    texts
}

fn check_values(path: &str, values: &Value, defaults: &Value) -> Result<(), String> {
    /// Their defaults show only some of their keys, as does a map that the chart leaves empty.
    const TAKE_ANY_KEYS: [&str; 3] = ["resources.", "nodeSelector.", "sensors."];
    if let (Some(items), Some(first)) = (values.as_array(), defaults.get(0)) {
        return items.iter().try_for_each(|item| check_values(path, item, first));
    }
    let (Some(values), Some(defaults)) = (values.as_object(), defaults.as_object()) else { return Ok(()) };
    if defaults.is_empty() || TAKE_ANY_KEYS.iter().any(|name| path.ends_with(name)) {
        return Ok(());
    }
    for (key, value) in values {
        let default = defaults.get(key).ok_or_else(|| format!("the chart has no value {path}{key}"))?;
        check_values(&format!("{path}{key}."), value, default)?;
    }
    Ok(())
}
