//! Where a site's plan comes from, and when that has changed.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::SystemTime;

use swale_crds::SitePlan;

use crate::manifests::load_site_plan;
use crate::{Invalid, ManifestFiles};

pub enum PlanSource {
    Manifests {
        paths: Vec<PathBuf>,
        is_recursive: bool,
        /// A site that has just been set up has no manifest yet, and runs all the same.
        may_start_empty: bool,
    },
    /// The file that the operator writes. Until there is one, the site runs the plan that it ran last.
    Operator(PathBuf),
    /// The plan of a run that keeps nothing. It never changes.
    Trial(SitePlan),
}

/// Each file, with the time of its last change and its length.
type Fingerprint = Vec<(PathBuf, Option<(Option<SystemTime>, u64)>)>;

pub(super) struct Plans {
    source: PlanSource,
    loaded: Fingerprint,
    last_seen: Fingerprint,
    /// The manifests that had text in them when they last gave a plan.
    filled: Vec<PathBuf>,
}

impl Plans {
    pub(super) fn new(source: PlanSource) -> Self {
        Self { source, loaded: Vec::new(), last_seen: Vec::new(), filled: Vec::new() }
    }

    pub(super) fn is_from_operator(&self) -> bool {
        matches!(self.source, PlanSource::Operator(_))
    }

    pub(super) fn is_trial(&self) -> bool {
        matches!(self.source, PlanSource::Trial(_))
    }

    /// Whether the files have changed since they were loaded, and not since the last call. So a save that is under way,
    /// or a checkout of several files, is not taken for an edit.
    pub(super) fn has_changed(&mut self) -> bool {
        let present = self.fingerprint();
        let is_steady = std::mem::replace(&mut self.last_seen, present) == self.last_seen;
        self.last_seen != self.loaded && (is_steady || self.is_from_operator())
    }

    /// The plan that is to follow the `running` one.
    pub(super) fn load(&mut self, running: &SitePlan) -> Result<Option<SitePlan>, Invalid> {
        self.loaded = self.fingerprint();
        match &self.source {
            PlanSource::Manifests { paths, is_recursive, may_start_empty } => {
                let files = ManifestFiles::list(paths, *is_recursive)?;
                if *may_start_empty && files.is_empty() && running.resources().is_empty() {
                    return Ok(Some(SitePlan::default()));
                }
                self.load_manifests(files, running).map(Some)
            }
            PlanSource::Trial(plan) => Ok(Some(plan.clone())),
            PlanSource::Operator(file) => match fs::read_to_string(file) {
                Ok(json) => SitePlan::from_json(&json).map(Some).map_err(|error| Invalid::new(file, error)),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                Err(error) => Err(Invalid::new(file, error)),
            },
        }
    }

    /// A slow save, a full disk or a power cut leaves a file empty, which must not delete its resources. After a restart
    /// nothing says what was in which file, so no edit deletes anything while one is empty.
    fn load_manifests(&mut self, files: ManifestFiles, running: &SitePlan) -> Result<SitePlan, Invalid> {
        let (plan, empty_files) = load_site_plan(&files);
        let deletes = plan.as_ref().is_ok_and(|plan| !deleted(running, plan).is_empty());
        let emptied = empty_files.iter().find(|file| self.filled.contains(file));
        if let Some(file) = emptied.or(empty_files.first().filter(|_| deletes)) {
            return Err(Invalid::new(
                file,
                "is empty; to delete resources, remove the file or leave a comment in it",
            ));
        }
        let plan = plan?;
        self.filled = files.into_files();
        self.filled.retain(|file| !empty_files.contains(file));
        Ok(plan)
    }

    fn fingerprint(&self) -> Fingerprint {
        let files = match &self.source {
            PlanSource::Manifests { paths, is_recursive, .. } => {
                ManifestFiles::list(paths, *is_recursive).map(ManifestFiles::into_files).unwrap_or_default()
            }
            PlanSource::Operator(file) => vec![file.clone()],
            PlanSource::Trial(_) => Vec::new(),
        };
        let stamp = |file: &PathBuf| {
            fs::metadata(file).ok().map(|metadata| (metadata.modified().ok(), metadata.len()))
        };
        files.into_iter().map(|file| (file.clone(), stamp(&file))).collect()
    }
}

/// The IDs of the resources that `before` has, and `after` has not.
fn deleted(before: &SitePlan, after: &SitePlan) -> BTreeSet<String> {
    let ids = |plan: &SitePlan| BTreeSet::from_iter(plan.resources().into_iter().map(|resource| resource.id));
    &ids(before) - &ids(after)
}

pub(super) fn log_deletions(before: &SitePlan, after: &SitePlan) {
    for id in deleted(before, after) {
        tracing::warn!("The edit has deleted {id}.");
    }
}
