//! The database's file: creating, opening, checking and copying it.

use std::fs::{self, DirBuilder, DirEntry, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::DiskError;

pub(super) const FILE: &str = "swale.db";
pub(super) const WRITE_AHEAD_LOG: &str = "swale.db-wal";
/// A file gets its real name only when it is whole, so a short one is damaged, and never just unfinished.
const UNFINISHED: &str = "swale.db.new";
/// The same for a backup, whose folder must not be taken for an empty one.
const UNFINISHED_COPY: &str = "swale.db.copying";
/// At the root of a volume.
const LOST_AND_FOUND: &str = "lost+found";
const FORMAT_VERSION: i32 = 2;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"SWAL");
/// A commit writes whole pages, and the usual one needs a few dozen bytes.
pub(super) const PAGE_BYTES: u64 = 1_024;
/// A larger file would take too long to check at each start. Its damage is found when it is read.
const MAX_CHECKED_BYTES: u64 = 64 << 20;

/// Takes the folder for this process, until the file that it gives is closed. Creates what is missing.
pub(super) fn open_for_writing(folder: &Path) -> Result<(Connection, File), DiskError> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = try_lock(folder)?.ok_or(DiskError::InUse)?;
    if !fs::exists(folder.join(FILE))? {
        if fs::exists(folder.join(UNFINISHED_COPY))? {
            return Err(DiskError::UnfinishedBackup);
        }
        if fs::exists(folder.join(WRITE_AHEAD_LOG))? {
            return Err(DiskError::Damaged(format!("{FILE} is missing")));
        }
        create(folder, UNFINISHED, |file| {
            let settings = format!(
                "PRAGMA page_size = {PAGE_BYTES}; PRAGMA application_id = {APPLICATION_ID};
                 PRAGMA user_version = {FORMAT_VERSION}; PRAGMA journal_mode = OFF;"
            );
            Ok(Connection::open(file)?.execute_batch(&(settings + include_str!("schema.sql")))?)
        })?;
    }
    make_private(folder)?;
    let connection = open(folder, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    if used_bytes(&connection)? <= MAX_CHECKED_BYTES {
        check(&connection)?;
    }
    Ok((connection, lock))
}

/// None if another process has the folder.
fn try_lock(folder: &Path) -> Result<Option<File>, DiskError> {
    let lock = File::open(folder)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Call it before the first write, once the contents have proved sound.
pub(super) fn start_writing(connection: &Connection) -> Result<(), DiskError> {
    Ok(connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -5000;",
    )?)
}

pub(super) fn open_for_reading(folder: &Path) -> Result<Connection, DiskError> {
    if !fs::exists(folder.join(FILE))? {
        let is_unfinished = fs::exists(folder.join(UNFINISHED_COPY))?;
        return Err(if is_unfinished { DiskError::UnfinishedBackup } else { DiskError::Absent });
    }
    open(folder, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn open(folder: &Path, access: OpenFlags) -> Result<Connection, DiskError> {
    // SQLite would take an empty file for a new database, and delete its write-ahead log.
    if fs::metadata(folder.join(FILE))?.len() < PAGE_BYTES {
        return Err(DiskError::Damaged(format!("{FILE} is cut short")));
    }
    // Made absolute, since SQLite reads a name that starts with `file:` as a URI.
    let connection = Connection::open_with_flags(
        std::path::absolute(folder.join(FILE))?,
        access | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    // Or closing a file that is refused would change it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_prepared_statement_cache_capacity(32);
    // A container may have no temporary folder.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (number("application_id")?, number("user_version")?) {
        (APPLICATION_ID, 1..=FORMAT_VERSION) => Ok(connection),
        (APPLICATION_ID, found) if found > FORMAT_VERSION => {
            Err(DiskError::Newer { found, known: FORMAT_VERSION })
        }
        _ => Err(DiskError::Damaged(format!("{FILE} is not Swale's"))),
    }
}

pub(super) fn format_version(connection: &Connection) -> Result<i32, DiskError> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// Says that the database has the present format, as part of the open transaction.
pub(super) fn set_format_version(connection: &Connection) -> Result<(), DiskError> {
    if format_version(connection)? < FORMAT_VERSION {
        connection.pragma_update(None, "user_version", FORMAT_VERSION)?;
    }
    Ok(())
}

fn check(connection: &Connection) -> Result<(), DiskError> {
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Ok(()),
        verdict => Err(DiskError::damaged(verdict.lines().last().unwrap_or_default())),
    }
}

/// Whether a process that was killed in [`create`] may have left this file: the database, or SQLite's journal for it.
fn is_leftover(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    [UNFINISHED, UNFINISHED_COPY].contains(&name.strip_suffix("-journal").unwrap_or(&name))
}

/// Has `fill` write the database under a `working_name`.
fn create(
    folder: &Path,
    working_name: &str,
    fill: impl FnOnce(&Path) -> Result<(), DiskError>,
) -> Result<(), DiskError> {
    for leftover in fs::read_dir(folder)?.flatten().filter(is_leftover) {
        fs::remove_file(leftover.path())?;
    }
    let unfinished = std::path::absolute(folder.join(working_name))?;
    // SQLite gives the write-ahead log and its index the mode of the database.
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&unfinished)?;
    make_private(folder)?;
    fill(&unfinished).inspect_err(|_| drop(fs::remove_file(&unfinished)))?;
    file.sync_all()?;
    fs::rename(&unfinished, folder.join(FILE))?;
    for folder in unfinished.ancestors().skip(1).take(2) {
        // A folder that may not be read, such as a volume's parent, was not made here.
        File::open(folder).map_or(Ok(()), |folder| folder.sync_all())?;
    }
    Ok(())
}

/// Takes the rights of the group and of others from the database's files. It does so for their folder too, unless that
/// holds other things, as a home folder does.
fn make_private(folder: &Path) -> Result<(), DiskError> {
    let mut has_other_things = false;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(FILE.as_bytes()) {
            leave_to_owner(&entry.path());
        } else if entry.file_name() != LOST_AND_FOUND {
            has_other_things = true;
        }
    }
    if !has_other_things {
        leave_to_owner(folder);
    }
    Ok(())
}

/// A failure is no reason to stop: the path may be another user's, or on a file system without modes, such as FAT.
fn leave_to_owner(path: &Path) {
    let Ok(mode) = fs::metadata(path).map(|metadata| metadata.permissions().mode()) else { return };
    if mode & 0o077 != 0
        && let Err(error) = fs::set_permissions(path, Permissions::from_mode(mode & !0o077))
    {
        tracing::warn!(%error, "can't keep {} from other users", path.display());
    }
}

/// Copies a site as of one commit, whether or not it is running, to a folder that is new or empty. Gives the copy's size.
pub fn backup(folder: &Path, copy: &Path) -> Result<u64, DiskError> {
    let connection = open_for_reading(folder)?;
    DirBuilder::new().recursive(true).mode(0o700).create(copy)?;
    // Only the lock tells a backup that is at work from one that was killed. Some network drives have no locks.
    let lock = try_lock(copy);
    if matches!(lock, Ok(None)) {
        return Err(DiskError::CopyInUse(copy.into()));
    }
    if fs::read_dir(copy)?.flatten().any(|entry| !is_leftover(&entry) && entry.file_name() != LOST_AND_FOUND)
    {
        return Err(DiskError::NotEmpty(copy.into()));
    }
    create(copy, UNFINISHED_COPY, |file| {
        connection.execute("VACUUM INTO CAST(? AS TEXT)", [file.as_os_str().as_encoded_bytes()])?;
        Ok(())
    })?;
    Ok(fs::metadata(copy.join(FILE))?.len())
}

/// Without the free pages, which later rows fill.
pub(super) fn used_bytes(connection: &Connection) -> Result<u64, DiskError> {
    let pages = |pragma| connection.prepare_cached(pragma)?.query_row([], |row| row.get::<_, u32>(0));
    Ok(u64::from(pages("PRAGMA page_count")?.saturating_sub(pages("PRAGMA freelist_count")?)) * PAGE_BYTES)
}

/// Adds a checksum, since SQLite has none for what its rows hold.
pub(super) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The blob in a row's `column`, without its checksum.
pub(super) fn checked<'a>(row: &'a rusqlite::Row<'_>, column: usize) -> Result<&'a [u8], DiskError> {
    match row.get_ref(column)?.as_blob().ok().and_then(<[u8]>::split_last_chunk) {
        Some((bytes, checksum)) if crc32fast::hash(bytes).to_le_bytes() == *checksum => Ok(bytes),
        _ => Err(DiskError::damaged("a row has the wrong checksum")),
    }
}

pub(super) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    // Most rows are summaries, which then need no second allocation.
    with_checksum(
        postcard::to_extend(value, Vec::with_capacity(64)).expect("stored types know their lengths"),
    )
}

pub(super) fn decode<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> Result<T, DiskError> {
    postcard::from_bytes(checked(row, column)?).map_err(DiskError::damaged)
}
