//! Where a site's plan comes from, and when that has changed.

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
    },
    /// The file that the operator writes. Until there is one, the site runs the plan that it ran last.
    Operator(PathBuf),
}

/// Each file, with the time of its last change and its length.
type Fingerprint = Vec<(PathBuf, Option<(Option<SystemTime>, u64)>)>;

pub(super) struct Plans {
    source: PlanSource,
    loaded: Fingerprint,
    last_seen: Fingerprint,
}

impl Plans {
    pub(super) fn new(source: PlanSource) -> Self {
        Self { source, loaded: Vec::new(), last_seen: Vec::new() }
    }

    pub(super) fn is_from_operator(&self) -> bool {
        matches!(self.source, PlanSource::Operator(_))
    }

    /// Whether the files have changed since they were loaded, and not since the last call. So a save that is under way,
    /// or a checkout of several files, is not taken for an edit.
    pub(super) fn has_changed(&mut self) -> bool {
        let present = self.fingerprint();
        let is_steady = std::mem::replace(&mut self.last_seen, present) == self.last_seen;
        self.last_seen != self.loaded && (is_steady || self.is_from_operator())
    }

    pub(super) fn load(&mut self) -> Result<Option<SitePlan>, Invalid> {
        self.loaded = self.fingerprint();
        match &self.source {
            PlanSource::Manifests { paths, is_recursive } => {
                load_site_plan(&ManifestFiles::list(paths, *is_recursive)?).map(Some)
            }
            PlanSource::Operator(file) => match fs::read_to_string(file) {
                Ok(json) => SitePlan::from_json(&json).map(Some).map_err(|error| Invalid::new(file, error)),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                Err(error) => Err(Invalid::new(file, error)),
            },
        }
    }

    fn fingerprint(&self) -> Fingerprint {
        let files = match &self.source {
            PlanSource::Manifests { paths, is_recursive } => {
                ManifestFiles::list(paths, *is_recursive).map(ManifestFiles::into_files).unwrap_or_default()
            }
            PlanSource::Operator(file) => vec![file.clone()],
        };
        let stamp = |file: &PathBuf| {
            fs::metadata(file).ok().map(|metadata| (metadata.modified().ok(), metadata.len()))
        };
        files.into_iter().map(|file| (file.clone(), stamp(&file))).collect()
    }
}
