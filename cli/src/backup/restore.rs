//! `swale restore`. The whole backup is copied and checked before anything of the present site is touched.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{Write, stdout};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::archive::{self, STAGING};
use crate::Misuse;
use crate::print::remark;
use crate::site_folder::{AtPath, Readers, SETTINGS_FILE, Settings, SiteFolder, database_files, entries};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A folder that `swale backup` has written
    backup: PathBuf,
    /// Replace the site that this machine has. That site is kept, as a backup in its data folder
    #[arg(long)]
    replace: bool,
    /// Leave the start to the next boot
    #[arg(long)]
    no_start: bool,
}

/// A folder that is deleted, with all in it, however the restore ends.
struct Staging(PathBuf);

impl Staging {
    fn within(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(STAGING);
        if path.exists() {
            fs::remove_dir_all(&path).at(&path)?;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&path).at(&path)?;
        // Files take their group from the archive, and not from the folder above.
        fs::set_permissions(&path, Permissions::from_mode(0o700)).at(&path)?;
        Ok(Self(path))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Arguments {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        swale_service::log_warnings();
        let mut site = SiteFolder::unread()?;
        let (account, backup) = (site.account()?, self.backup.display());
        if database_files(&self.backup)?.is_empty() {
            bail!(Misuse(format!("{backup} is no backup; give a folder that `swale backup` has written")));
        }
        super::check_outside(&site, &self.backup)?;
        let has_folder = self.backup.join(archive::FILE).exists();
        let is_occupied = site.has_data()? || has_folder && !own_entries(&site)?.is_empty();
        if is_occupied && !self.replace {
            bail!(Misuse(format!(
                "this machine has a site already, in {}; give --replace to put the backup in its place",
                site.path().display()
            )));
        }

        site.make_folder(Readers::Everyone, site.path())?;
        let (folder, data) = (Staging::within(site.path())?, Staging::within(&site.data())?);
        if has_folder {
            archive::unpack(&self.backup.join(archive::FILE), &folder.0, account)?;
            site.settings = moved_settings(&folder.0, site.path())?;
            // On a site that was installed by hand, only systemd had to read the settings.
            let settings = folder.0.join(SETTINGS_FILE);
            if let Some(account) = account.filter(|_| settings.exists()) {
                chown(&settings, None, Some(account.group)).at(&settings)?;
                let mode = fs::metadata(&settings).at(&settings)?.permissions().mode() | 0o040;
                fs::set_permissions(&settings, Permissions::from_mode(mode)).at(&settings)?;
            }
            if site.has_mosquitto() && site.is_packaged() {
                site.check_mosquitto().map_err(|cause| {
                    Misuse(format!("the backup's site has its own Mosquitto, but {cause}"))
                })?;
            }
        }
        swale_log::disk::backup(&self.backup, &data.0).with_context(|| format!("can't restore {backup}"))?;

        site.stop()?;
        let lock = File::open(site.data()).at(&site.data())?;
        if lock.try_lock().is_err() {
            bail!("a site is running on {}; stop it first", site.data().display());
        }
        if is_occupied {
            let kept = set_aside(&site)?;
            remark(format!(
                "The site that was here is now the backup {}. Delete it when all is well.",
                kept.display()
            ));
        }
        if has_folder {
            for path in own_entries(&site)? {
                if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }.at(&path)?;
            }
            move_all(&entries(&folder.0)?, site.path())?;
        }
        for path in entries(&data.0)?.iter().chain([&site.data()]) {
            chown(path, account.map(|one| one.user), account.map(|one| one.group)).at(path)?;
        }
        move_all(&entries(&data.0)?, &site.data())?;
        drop((lock, folder, data));
        self.start()
    }

    fn start(&self) -> anyhow::Result<()> {
        let backup = self.backup.display();
        let Some(site) = SiteFolder::find()? else {
            let advice = "It has no manifests or settings, so put yours back, and run `sudo swale setup`.";
            return Ok(writeln!(stdout(), "Restored the data of {backup}. {advice}")?);
        };
        let is_starting = site.is_managed() && !self.no_start;
        site.enable(is_starting)?;
        site.enable_agent(is_starting)?;
        let state = if is_starting { "The site is running.".into() } else { site.how_to_start() };
        writeln!(stdout(), "Restored {backup}. {state}\n\n{}", crate::setup::describe_access(&site)?)?;
        Ok(())
    }
}

/// What the site's folder holds, apart from the data.
fn own_entries(site: &SiteFolder) -> anyhow::Result<Vec<PathBuf>> {
    let mut all = entries(site.path())?;
    all.retain(|path| *path != site.data() && !path.ends_with(STAGING));
    Ok(all)
}

/// The settings in `unpacked`. If they come from a folder elsewhere, its paths become those of `folder`.
fn moved_settings(unpacked: &Path, folder: &Path) -> anyhow::Result<Settings> {
    let read = || Settings::read(&unpacked.join(SETTINGS_FILE));
    let mut settings = read().context("can't use the backup's settings")?;
    let (former, folder) =
        (settings.get("SWALE_SITE").unwrap_or("/etc/swale").to_owned(), folder.display().to_string());
    if former == folder {
        return Ok(settings);
    }
    let config =
        settings.get("SWALE_GATEWAY_CONFIG").and_then(|file| Path::new(file).strip_prefix(&former).ok());
    if let Some(file) = config.map(|name| unpacked.join(name)).filter(|file| file.exists()) {
        let text = fs::read_to_string(&file).at(&file)?;
        fs::write(&file, text.replace(&format!("{former}/"), &format!("{folder}/"))).at(&file)?;
    }
    for (name, value) in settings.clone().all() {
        if let Some(rest) =
            value.strip_prefix(&former).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            settings.set(name, &format!("{folder}{rest}"));
        }
    }
    let file = unpacked.join(SETTINGS_FILE);
    fs::write(&file, settings.text()).at(&file)?;
    Ok(settings)
}

/// Moves the present database, which may be too damaged to copy, into a backup beside it. Gives that backup's folder.
fn set_aside(site: &SiteFolder) -> anyhow::Result<PathBuf> {
    let mut names = (1..).map(|number| site.data().join(format!("replaced-{number}")));
    let kept = names.find(|folder| !folder.exists()).unwrap_or_default();
    let packed = archive::pack(site)?;
    DirBuilder::new().mode(0o700).create(&kept).at(&kept)?;
    archive::save(&packed, &kept)?;
    move_all(&database_files(&site.data())?, &kept)?;
    Ok(kept)
}

fn move_all(paths: &[PathBuf], folder: &Path) -> anyhow::Result<()> {
    for path in paths {
        fs::rename(path, folder.join(path.file_name().unwrap_or_default())).at(path)?;
    }
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}
