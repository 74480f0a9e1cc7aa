//! Writing into the folder, so that the site can read all of it and other users no secret, whatever the umask is.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown, fchown};
use std::path::Path;
use std::process::Command;

use anyhow::Context;

use super::{AtPath, SiteFolder};

#[derive(Clone, Copy)]
pub(crate) enum Readers {
    Everyone,
    /// And root.
    Site,
}

/// The user and the group as which the package's units run.
#[derive(Clone, Copy)]
pub(crate) struct Account {
    pub(crate) user: u32,
    pub(crate) group: u32,
}

impl Account {
    pub(crate) const NAME: &str = "swale";
}

/// The number of the user who runs this command.
pub(crate) fn present_user() -> Option<u32> {
    id(&["-u"])
}

fn id(arguments: &[&str]) -> Option<u32> {
    let printed = Command::new("id").args(arguments).output().ok()?.stdout;
    String::from_utf8_lossy(&printed).trim().parse().ok()
}

impl SiteFolder {
    /// None for a site that its owner runs.
    pub(crate) fn account(&self) -> anyhow::Result<Option<Account>> {
        if !self.is_packaged() {
            return Ok(None);
        }
        let (user, group) = id(&["-u", Account::NAME]).zip(id(&["-g", Account::NAME])).context(
            "this machine has no user swale; install Swale's package, or name a folder of your own in SWALE_SITE",
        )?;
        Ok(Some(Account { user, group }))
    }

    /// Writes a file that holds no secret. Says whether that changed it.
    pub(crate) fn write(&self, file: &Path, text: &str) -> anyhow::Result<bool> {
        self.write_for(Readers::Everyone, file, text)
    }

    /// The file is replaced whole or not at all.
    pub(crate) fn write_for(&self, readers: Readers, file: &Path, text: &str) -> anyhow::Result<bool> {
        if fs::read(file).is_ok_and(|present| present == text.as_bytes()) {
            return Ok(false);
        }
        let mode = match readers {
            Readers::Everyone => 0o644,
            Readers::Site => 0o640,
        };
        // Whoever has kept other users from a file had a reason.
        let mode = fs::metadata(file).map_or(mode, |present| mode & (present.permissions().mode() | 0o640));
        replace(file, text.as_bytes(), mode, self.account()?.map(|account| account.group)).at(file)?;
        Ok(true)
    }

    /// A folder that is there already stays as it is.
    pub(crate) fn make_folder(&self, readers: Readers, folder: &Path) -> anyhow::Result<()> {
        if folder.is_dir() {
            return Ok(());
        }
        if let Some(parent) = folder.parent() {
            let is_inside = parent.starts_with(&self.path) && parent != self.path;
            self.make_folder(if is_inside { readers } else { Readers::Everyone }, parent)?;
        }
        // With the set-group-ID bit, what root puts there later belongs to the site's group too.
        let mode = match readers {
            Readers::Everyone => 0o2755,
            Readers::Site => 0o2750,
        };
        let group = self.account()?.map(|account| account.group);
        fs::create_dir(folder)
            .and_then(|()| chown(folder, None, group))
            .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)))
            .at(folder)
    }
}

fn replace(file: &Path, bytes: &[u8], mode: u32, group: Option<u32>) -> io::Result<()> {
    // Hidden, or the site would take the draft for a token or a manifest.
    let draft = file.with_file_name(format!(".{}.new", file.file_name().unwrap_or_default().display()));
    let mut written = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    written.write_all(bytes)?;
    fchown(&written, None, group)?;
    written.set_permissions(Permissions::from_mode(mode))?;
    written.sync_all()?;
    fs::rename(draft, file)?;
    File::open(file.with_file_name("."))?.sync_all()
}
