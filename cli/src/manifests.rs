//! The arguments that say which manifests to read.

use std::path::PathBuf;

use swale_crds::Stage;
use swale_standalone::{ManifestFiles, PlanSource};

use crate::print::remark;
use crate::site_folder::SiteFolder;

#[derive(clap::Args)]
pub(crate) struct ManifestPaths {
    /// A manifest, or a folder of them; by default, those of this machine's site
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read the manifests in subfolders too
    #[arg(long, short = 'R')]
    recursive: bool,
}

impl ManifestPaths {
    pub(crate) fn are_the_sites(&self) -> bool {
        self.paths.is_empty()
    }

    fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        if self.are_the_sites() {
            return Ok(vec![SiteFolder::needed("name a manifest or a folder of them")?.manifests()]);
        }
        Ok(self.paths.clone())
    }

    /// For a site, which reports bad manifests itself.
    pub(crate) fn watched(&self) -> anyhow::Result<PlanSource> {
        let _ = self.find();
        Ok(PlanSource::Manifests {
            paths: self.paths()?,
            is_recursive: self.recursive,
            may_start_empty: self.are_the_sites(),
        })
    }

    /// Warns of what is valid, and yet likely a mistake.
    pub(crate) fn load(&self, topic_prefix: &str) -> anyhow::Result<Vec<Stage>> {
        let stages = swale_standalone::load_manifests(&self.find()?, topic_prefix)?;
        stages.iter().for_each(warn_of);
        Ok(stages)
    }

    /// Warns of manifests that are left out.
    pub(crate) fn find(&self) -> anyhow::Result<ManifestFiles> {
        let files = ManifestFiles::find(&self.paths()?, self.recursive)?;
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
