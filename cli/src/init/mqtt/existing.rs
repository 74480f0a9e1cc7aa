//! What a site has already. `init` only adds to it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use serde_json::Value;
use swale_gateway::Settings;

use crate::site_folder::AtPath;

#[derive(Default)]
pub(super) struct Existing {
    /// The name of each file of manifests, and its text.
    pub(super) files: Vec<(String, String)>,
    documents: Vec<Value>,
    pub(super) settings: Settings,
}

impl Existing {
    pub(super) fn read(manifests: &Path, gateway: &Path) -> anyhow::Result<Self> {
        let mut existing = Self { settings: swale_standalone::read_settings(gateway)?, ..Self::default() };
        for entry in fs::read_dir(manifests).at(manifests)? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let is_manifest = [".yaml", ".yml", ".json"].iter().any(|end| name.to_lowercase().ends_with(end));
            if is_manifest && !name.starts_with('.') && !path.is_dir() {
                let text = read(&path)?;
                existing.documents.extend(documents(&name, &text)?);
                existing.files.push((name, text));
            }
        }
        Ok(existing)
    }

    /// Each one's name and spec.
    pub(super) fn specs<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let of_kind = self.documents.iter().filter(move |document| document["kind"] == kind);
        of_kind.map(|document| (document["metadata"]["name"].as_str().unwrap_or_default(), &document["spec"]))
    }

    pub(super) fn has(&self, kind: &str, name: &str) -> bool {
        self.specs(kind).any(|(own, _)| own == name)
    }

    pub(super) fn file(&self, name: &str) -> Option<&str> {
        self.files.iter().find(|(own, _)| own == name).map(|(_, text)| text.as_str())
    }

    /// Each as its Ingestion gives it.
    pub(super) fn quantities(&self) -> impl Iterator<Item = &Value> {
        self.specs("Ingestion").flat_map(|(_, spec)| items(&spec["quantities"]))
    }

    pub(super) fn splits(&self, quantity: &str) -> bool {
        self.specs("Splitter").any(|(_, spec)| items(&spec["quantities"]).any(|name| name == quantity))
    }

    /// Each node, device and probe that an Inventory lists, in lower case, with that one's group.
    pub(super) fn listed_nodes(&self) -> BTreeMap<String, Vec<&str>> {
        let mut listed = BTreeMap::<_, Vec<_>>::new();
        for (name, spec) in self.specs("Inventory") {
            let entries = items(&spec["nodes"]).flat_map(|node| items(&node["devices"]).chain([node]));
            for id in entries.filter_map(|entry| entry["id"].as_str().or(entry["probe"].as_str())) {
                listed.entry(id.to_lowercase()).or_default().push(spec["group"].as_str().unwrap_or(name));
            }
        }
        listed
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn read(file: &Path) -> anyhow::Result<String> {
    File::open(file).and_then(swale_formats::read_text).at(file)
}

pub(super) fn documents(file: &str, text: &str) -> Result<Vec<Value>, crate::Misuse> {
    swale_standalone::yaml_documents(text, !text.contains(swale_crds::API_VERSION))
        .map_err(|cause| crate::Misuse(format!("{file}: {cause}")))
}
