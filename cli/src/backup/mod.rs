//! `swale backup` and `swale restore`. A backup is a data folder, in which `site.tar` holds the site's folder.

mod archive;
pub(crate) mod restore;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::Misuse;
use crate::print::remark;
use crate::site_folder::{SiteFolder, database_files};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A data folder, in place of that of this machine's site. The site may be running
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A folder that is new or empty
    copy: PathBuf,
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        swale_service::log_warnings();
        let (site, data) = match self.data {
            Some(data) => (site_of(&data)?, data),
            None => {
                let site = SiteFolder::needed("give --data")?;
                let data = site.readable_data()?;
                (Some(site), data)
            }
        };
        if let Some(site) = &site {
            check_outside(site, &self.copy)?;
        }
        let packed = site.as_ref().map(archive::pack).transpose()?;

        let copy = self.copy.display();
        let bytes = swale_log::disk::backup(&data, &self.copy)
            .with_context(|| format!("can't copy {} to {copy}", data.display()))?;
        if let Some(Err(error)) = packed.map(|packed| archive::save(&packed, &self.copy)) {
            // Half a backup must not pass for a whole one, nor stand in the way of the next try.
            database_files(&self.copy)?.iter().try_for_each(fs::remove_file)?;
            return Err(error);
        }
        remark(format!("Copied {:.1} MiB to {copy}.", bytes as f64 / f64::from(1 << 20)));
        if let Some(site) = &site {
            remark(format!(
                "It has {} too, with the tokens and passwords, so keep it safe.",
                site.path().display()
            ));
            warn_of_files_outside(site);
            // As when the stick was not mounted.
            if fs::metadata(&data)?.dev() == fs::metadata(&self.copy)?.dev() {
                remark(format!("warning: {copy} is on the same disk as the site, and would be lost with it"));
            }
        }
        Ok(())
    }
}

/// This machine's site, if `data` is its data folder.
fn site_of(data: &Path) -> anyhow::Result<Option<SiteFolder>> {
    let own = fs::canonicalize(SiteFolder::unread()?.data());
    if own.is_ok_and(|own| fs::canonicalize(data).is_ok_and(|data| data == own)) {
        SiteFolder::find()
    } else {
        Ok(None)
    }
}

/// A backup inside the site's folder would be part of each later one, and a restore would delete it.
fn check_outside(site: &SiteFolder, backup: &Path) -> anyhow::Result<()> {
    let backup = std::path::absolute(backup)?;
    let real = backup.ancestors().find_map(|folder| fs::canonicalize(folder).ok()).unwrap_or_default();
    let is_within = |folder: &Path| fs::canonicalize(folder).is_ok_and(|folder| real.starts_with(folder));
    if is_within(site.path()) && !is_within(&site.data()) {
        bail!(Misuse(format!(
            "{} is inside the site's folder; keep backups on another disk",
            backup.display()
        )));
    }
    Ok(())
}

fn warn_of_files_outside(site: &SiteFolder) {
    let config = site.gateway_config().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
    let in_config = config.split(|letter: char| letter.is_whitespace() || "\"',{}".contains(letter));
    for path in site.settings.all().map(|(_, value)| value).chain(in_config).map(Path::new) {
        if path.is_absolute() && path.parent().is_some() && path.exists() && !path.starts_with(site.path()) {
            remark(format!(
                "warning: the site uses {}, which is outside its folder, and so not in the backup",
                path.display()
            ));
        }
    }
}
