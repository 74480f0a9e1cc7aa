//! The lists in the gateway's folder of tokens. They are hidden, since any other file there is a token with full rights.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use crate::DeviceList;

/// The list that `swale token` keeps.
pub const DEVICES_FILE: &str = ".devices";
/// The list that the operator keeps, with a token for each group of sensor agents. They have no use for MQTT.
pub const AGENTS_FILE: &str = ".agents";

impl DeviceList {
    /// An absent file is an empty list.
    pub fn read(folder: &Path, file: &str) -> io::Result<Self> {
        let list = match fs::read(folder.join(file)) {
            Ok(bytes) => Self::from_bytes(&bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
        };
        list.map_err(|cause| io::Error::other(format!("{file}: {cause}")))
    }
}

/// Changes the list of [`DEVICES_FILE`], which no other program can change meanwhile.
pub fn edit_in_folder<T>(folder: &Path, change: impl FnOnce(&mut DeviceList) -> T) -> io::Result<T> {
    let lock = File::open(folder)?;
    lock.lock()?;
    let mut list = DeviceList::read(folder, DEVICES_FILE)?;
    let outcome = change(&mut list);
    replace_file(&folder.join(DEVICES_FILE), &list.to_bytes())?;
    lock.sync_all()?;
    Ok(outcome)
}

/// Writes a file whole or not at all. It gets its folder's owner and group, so that a server that may read the folder can
/// read what root wrote there.
pub fn replace_file(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = file.with_added_extension("new");
    let folder = fs::metadata(file.with_file_name("."))?;
    let mut written = File::options().write(true).create(true).truncate(true).mode(0o640).open(&draft)?;
    // Only root may give a file away, and anyone else's is readable as it is.
    let _ = fchown(&written, Some(folder.uid()), Some(folder.gid()));
    written.write_all(bytes)?;
    written.sync_all()?;
    fs::rename(draft, file)
}
