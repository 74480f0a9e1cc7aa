//! The site's folder as one tar file, which keeps names, modes and groups on any disk, such as a stick with FAT.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Component, Path};

use anyhow::{Context, ensure};
use tar::{Archive, Builder, EntryType, Header};
use walkdir::WalkDir;

use crate::print::remark;
use crate::site_folder::{Account, AtPath, SiteFolder};

pub(super) const FILE: &str = "site.tar";
/// In the site's folder and in its data folder, for what a restore has yet to put in place.
pub(super) const STAGING: &str = ".restoring";

/// A link is packed as what it leads to, which another machine wouldn't have.
pub(super) fn pack(site: &SiteFolder) -> anyhow::Result<Vec<u8>> {
    let (account, mut archive) = (site.account().ok().flatten(), Builder::new(Vec::new()));
    let left_out = [site.data(), site.path().join(STAGING)];
    let walk = WalkDir::new(site.path()).min_depth(1).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !left_out.iter().any(|path| path == entry.path())) {
        let entry = match entry {
            Err(error) if error.io_error().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) => {
                remark(format!("warning: a link that leads nowhere is left out: {error}"));
                continue;
            }
            entry => entry.map_err(io::Error::from).at(site.path())?,
        };
        let (path, metadata) = (entry.path(), entry.metadata()?);
        let (kind, bytes) = match (metadata.is_dir(), metadata.is_file()) {
            (true, _) => (EntryType::Directory, Vec::new()),
            (_, true) => (EntryType::Regular, fs::read(path).at(path)?),
            _ => continue,
        };
        let mut header = Header::new_gnu();
        let mut mode = metadata.mode() & 0o2777;
        // Another machine has other numbers for its users. So all comes back as root's, and the site reads by its group.
        let is_sites = account.is_none_or(|account| metadata.uid() == account.user);
        if is_sites {
            mode |= (mode & 0o500) >> 3;
        }
        if is_sites || account.is_some_and(|account| metadata.gid() == account.group) {
            header.set_groupname(Account::NAME)?;
        }
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(metadata.mtime().unsigned_abs());
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path.strip_prefix(site.path())?, &bytes[..])?;
    }
    Ok(archive.into_inner()?)
}

pub(super) fn save(packed: &[u8], backup: &Path) -> anyhow::Result<()> {
    let (draft, file) = (backup.join("site.tar.new"), backup.join(FILE));
    let write = || {
        let mut written = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        written.write_all(packed)?;
        written.sync_all()?;
        fs::rename(&draft, &file)?;
        File::open(backup)?.sync_all()
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft))).at(&file)
}

/// Unpacks `file` into the empty `folder`.
pub(super) fn unpack(file: &Path, folder: &Path, account: Option<Account>) -> anyhow::Result<()> {
    let packed = fs::read(file).at(file)?;
    let damaged = || format!("{} is damaged; use another backup", file.display());
    // Without this end mark, a file that was cut between two entries would pass for whole.
    ensure!(packed.ends_with(&[0; 1024]), damaged());
    for entry in Archive::new(&packed[..]).entries().with_context(damaged)? {
        let mut entry = entry.with_context(damaged)?;
        let (name, header) = (entry.path().with_context(damaged)?.into_owned(), entry.header().clone());
        ensure!(name.components().all(|part| matches!(part, Component::Normal(_))), damaged());
        ensure!(matches!(header.entry_type(), EntryType::Directory | EntryType::Regular), damaged());
        let path = folder.join(name);
        let group = account.filter(|_| header.groupname_bytes() == Some(Account::NAME.as_bytes()));
        let mut write = || {
            if header.entry_type().is_dir() {
                fs::create_dir(&path)?;
            } else {
                io::copy(&mut entry, &mut File::create_new(&path)?)?;
            }
            chown(&path, None, group.map(|account| account.group))?;
            File::open(&path)?.sync_all()?;
            let allowed = if header.entry_type().is_dir() { 0o2777 } else { 0o777 };
            fs::set_permissions(&path, Permissions::from_mode(header.mode()? & allowed))
        };
        write().at(&path)?;
    }
    Ok(())
}
