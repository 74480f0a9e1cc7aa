//! The arguments that say which manifests to read.

use std::path::PathBuf;

use swale_crds::Stage;
use swale_standalone::{Invalid, ManifestFiles, PlanSource};

use crate::print::remark;

#[derive(clap::Args)]
pub(crate) struct ManifestPaths {
    /// A manifest, or a folder of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read the manifests in subfolders too
    #[arg(long, short = 'R')]
    recursive: bool,
}

impl ManifestPaths {
    /// For a site, which reports bad manifests itself.
    pub(crate) fn watched(&self) -> PlanSource {
        let _ = self.find();
        PlanSource::Manifests { paths: self.paths.clone(), is_recursive: self.recursive }
    }

    /// Warns of what is valid, and yet likely a mistake.
    pub(crate) fn load(&self, topic_prefix: &str) -> Result<Vec<Stage>, Invalid> {
        let stages = swale_standalone::load_manifests(&self.find()?, topic_prefix)?;
        stages.iter().for_each(warn_of);
        Ok(stages)
    }

    /// Warns of manifests that are left out.
    pub(crate) fn find(&self) -> Result<ManifestFiles, Invalid> {
        let files = ManifestFiles::find(&self.paths, self.recursive)?;
        if let [first, rest @ ..] = &files.passed_over[..] {
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            remark(format!(
                "warning: passed over {}{more}; give --recursive to read manifests in subfolders",
                first.display()
            ));
        }
        Ok(files)
    }
}

pub(crate) fn warn_of(stage: &Stage) {
    stage
        .parameters
        .warnings()
        .iter()
        .for_each(|warning| remark(format!("warning: {}: {warning}", stage.id)));
}
