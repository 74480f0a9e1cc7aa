//! From files and folders of manifests to planned stages.

mod files;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::Value;
use swale_crds::{Kind, Planned, Resource, ResourceId, SitePlan, Stage};
use swale_gateway::Settings;

pub use self::files::ManifestFiles;
pub(crate) use self::files::walk;
use crate::yaml;

/// Everything that is wrong with the user's files, a line each.
#[derive(Debug, Default, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Invalid(pub(crate) Vec<String>);

impl Invalid {
    pub(crate) fn new(file: &Path, message: impl fmt::Display) -> Self {
        let mut invalid = Self::default();
        invalid.add(file, message);
        invalid
    }

    fn add(&mut self, file: &Path, message: impl fmt::Display) {
        self.0.push(format!("{}: {message}", file.display()));
    }

    fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

/// Plans the resources in `files`. A stage comes after those that it reads.
pub fn load_manifests(files: &ManifestFiles, topic_prefix: &str) -> Result<Vec<Stage>, Invalid> {
    Ok(plan(&read_all(files)?, topic_prefix)?.0)
}

/// The plan, and the files that were empty when they were read for it.
pub(crate) fn load_site_plan(files: &ManifestFiles) -> (Result<SitePlan, Invalid>, Vec<PathBuf>) {
    let Shelf { resources, invalid, empty_files, .. } = Shelf::of(files);
    let planned = invalid.or(resources).and_then(|found| plan(&found, ""));
    (planned.map(|(stages, suspended)| SitePlan::new(stages, &suspended)), empty_files)
}

/// The stages, and those of them that are suspended.
fn plan(found: &Found, topic_prefix: &str) -> Result<(Vec<Stage>, Vec<ResourceId>), Invalid> {
    let resources: Vec<_> = found.values().map(|(resource, _)| resource.clone()).collect();
    let (mut stages, mut suspended, mut invalid) = (Vec::new(), Vec::new(), Invalid::default());
    let plan = swale_crds::plan(&resources, topic_prefix);
    for mistake in swale_crds::mistakes(&plan) {
        invalid.add(&found[mistake.id].1, mistake);
    }
    for Planned { id, runtime, outcome } in plan {
        suspended.extend((runtime.suspend || runtime.replicas == 0).then_some(id));
        stages.extend(outcome.ok());
    }
    invalid.or((stages, suspended))
}

/// The stages that `target` needs, and last its own, less its error bounds. What comes after it may well be unable to
/// run until its model is learned.
pub fn load_for_learning(files: &ManifestFiles, target: &ResourceId) -> Result<Vec<Stage>, Invalid> {
    let found = read_all(files)?;
    if !found.contains_key(target) {
        return Err(Invalid(vec![format!("--for {target}: the manifests have no such resource")]));
    }
    let stripped = found
        .values()
        .map(|(one, _)| if one.id == *target { one.without_error_bounds() } else { one.clone() });
    let mut resources: Vec<_> = stripped.collect();
    // A twin that lacks the bounds would conflict with it.
    let sources = swale_crds::sources(&resources, target);
    resources.retain(|one| one.id == *target || one.id.kind != target.kind || sources.contains(&one.id));
    let (mut needed, mut stages) = (vec![target.clone()], Vec::new());
    let plan = swale_crds::plan(&resources, "");
    for planned in plan.iter().rev() {
        if needed.contains(&planned.id) {
            let stage = planned.outcome.clone().map_err(|_| why_it_cannot_run(planned, &plan, &found))?;
            needed.extend(stage.inputs.iter().filter_map(|input| Some(input.upstream.as_ref()?.id.clone())));
            stages.insert(0, stage);
        }
    }
    Ok(stages)
}

/// Its own problems, and those of the resources that it waits for.
fn why_it_cannot_run(stopped: &Planned, plan: &[Planned], found: &Found) -> Invalid {
    let problems_of = |planned: &Planned| planned.outcome.as_ref().err().cloned().unwrap_or_default();
    let awaited = Vec::from_iter(problems_of(stopped).into_iter().filter_map(|problem| problem.waits_for));
    let mut invalid = Invalid::default();
    for planned in plan.iter().filter(|one| one.id == stopped.id || awaited.contains(&one.id)) {
        for problem in problems_of(planned).iter().filter(|problem| problem.waits_for.is_none()) {
            invalid.add(&found[&planned.id].1, format!("{}: {problem}", planned.id));
        }
    }
    invalid
}

fn read_all(files: &ManifestFiles) -> Result<Found, Invalid> {
    let shelf = Shelf::of(files);
    // A resource that can't be read would make those after it look wrong too.
    shelf.invalid.or(shelf.resources)
}

/// Reads the gateway's configuration, and the files that it names.
pub fn load_settings(file: &Path) -> Result<Settings, Invalid> {
    let settings = read_settings(file)?;
    settings.check().map(|()| settings).map_err(|message| Invalid::new(file, message))
}

/// Reads the gateway's configuration, which is YAML or JSON.
pub fn read_settings(file: &Path) -> Result<Settings, Invalid> {
    let read = || {
        let text = File::open(file).and_then(swale_formats::read_text).map_err(|error| error.to_string())?;
        let Some(document) = yaml::documents(&text, false)?.pop() else { return Ok(Settings::default()) };
        serde_path_to_error::deserialize(document).map_err(|error| {
            let message = swale_events::in_plain_words(&error.inner().to_string());
            if error.path().iter().next().is_some() {
                format!("{}: {message}", error.path())
            } else {
                message
            }
        })
    };
    read().map_err(|message: String| Invalid::new(file, message))
}

type Found = BTreeMap<ResourceId, (Resource, PathBuf)>;

#[derive(Default)]
struct Shelf {
    resources: Found,
    namespace: Option<String>,
    invalid: Invalid,
    /// Those without even a comment.
    empty_files: Vec<PathBuf>,
}

impl Shelf {
    fn of(files: &ManifestFiles) -> Self {
        let mut shelf = Self::default();
        files.direct.iter().for_each(|file| shelf.add_file(file, |_| true));
        // A subfolder may have a gateway's configuration, or a chart's values.
        let is_object =
            |document: &Value| ["apiVersion", "kind", "spec"].iter().any(|key| document.get(key).is_some());
        files.nested.iter().for_each(|file| shelf.add_file(file, is_object));
        if shelf.resources.is_empty() && shelf.invalid.0.is_empty() {
            let message = "holds no Swale resource; name a manifest, or the folder that has the .yaml files";
            files.paths.iter().for_each(|path| shelf.invalid.add(path, message));
        }
        shelf
    }

    fn add_file(&mut self, file: &Path, is_wanted: fn(&Value) -> bool) {
        let text = File::open(file).and_then(swale_formats::read_text).map_err(|error| error.to_string());
        if text.as_ref().is_ok_and(|text| text.chars().all(|one| one.is_whitespace() || one == '-')) {
            self.empty_files.push(file.into());
        }
        match text.and_then(|text| yaml::documents(&text, !text.contains(swale_crds::API_VERSION))) {
            Ok(documents) => (1..)
                .zip(&documents)
                .filter(|(_, document)| is_wanted(document))
                .for_each(|(nth, document)| self.add(file, nth, document)),
            Err(message) => self.invalid.add(file, message),
        }
    }

    fn add(&mut self, file: &Path, nth: usize, document: &Value) {
        let (version, kind) = (document["apiVersion"].as_str(), document["kind"].as_str());
        if let (Some("List"), Some(items)) = (kind, document["items"].as_array()) {
            return items.iter().for_each(|item| self.add(file, nth, item));
        }
        // A folder that is applied as a whole may also hold a Namespace, a Secret or a kustomization.
        if version.zip(kind).is_some_and(|(version, kind)| {
            !version.to_lowercase().contains("swale") && kind.parse::<Kind>().is_err()
        }) {
            return;
        }
        let label = match kind.zip(document["metadata"]["name"].as_str()) {
            Some((kind, name)) => format!("{kind}/{name}"),
            None => format!("document {nth}"),
        };
        let mut complain = |message: &dyn fmt::Display| self.invalid.add(file, format!("{label}: {message}"));
        if let Some(namespace) = document["metadata"]["namespace"].as_str() {
            let first = self.namespace.get_or_insert_with(|| namespace.into());
            if first != namespace {
                complain(&format!("metadata.namespace: others are in {first}; give one namespace at a time"));
            }
        }
        match Resource::decode(document) {
            Err(problems) => problems.iter().for_each(|problem| complain(problem)),
            Ok(resource) => {
                let entry = self.resources.entry(resource.id.clone());
                let (earlier, its_file) = entry.or_insert_with(|| (resource.clone(), file.to_owned()));
                if *earlier != resource {
                    let elsewhere = its_file.display();
                    complain(&format!("{elsewhere} defines it differently; make them equal, or rename one"));
                }
            }
        }
    }
}
