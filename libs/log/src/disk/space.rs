//! How much of its disk the database may take.
//!
//! Deleting is a write too. It goes to the write-ahead log, which can be used again only once the file has grown by all
//! the pages that wait there. So a site that has filled its disk can delete nothing, and must make room before that.

use std::fs::{self, File};
use std::path::Path;

use nix::sys::statvfs::statvfs;
use rusqlite::Connection;

use super::DiskError;
use super::database::{FILE, PAGE_BYTES, WRITE_AHEAD_LOG};

pub(super) const MIB: u64 = 1 << 20;
pub(super) const NO_QUOTA: u64 = u64::MAX / 2;
/// What the file leaves of the disk, for the write-ahead log and for other programs.
const MIN_RESERVE: u64 = 32 * MIB;
/// The free pages that the journal and the next checkpoint need, which stores before it deletes.
const MAX_HEADROOM: u64 = 16 * MIB;
const LOG_HEADER_BYTES: u64 = 32;
const FRAME_BYTES: u64 = 24 + PAGE_BYTES;

/// The available and the total bytes of a folder's disk. Some network file systems give no size.
pub fn disk_space(folder: &Path) -> Option<(u64, u64)> {
    let disk = statvfs(folder).ok().filter(|disk| disk.blocks() > 0)?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.fragment_size());
    Some((bytes(disk.blocks_available()), bytes(disk.blocks())))
}

/// A folder's disk at one moment, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Space {
    file: u64,
    write_ahead_log: u64,
    available: u64,
}

impl Space {
    /// The folder's disk counts as one of no more than `quota` bytes, and as that if it gives no size.
    pub(super) fn of(folder: &Path, quota: u64) -> Self {
        let length = |name| fs::metadata(folder.join(name)).map_or(0, |metadata| metadata.len());
        let available = disk_space(folder).map_or(u64::MAX, |(available, _)| available);
        let (file, write_ahead_log) = (length(FILE), length(WRITE_AHEAD_LOG));
        Self { file, write_ahead_log, available: available.min(quota.saturating_sub(file + write_ahead_log)) }
    }

    /// All that the folder could take.
    fn total(self) -> u64 {
        self.file + self.write_ahead_log + self.available
    }

    fn reserve(self) -> u64 {
        (self.total() / 32).max(MIN_RESERVE).min(self.total() / 2)
    }

    pub(super) fn is_tight(self) -> bool {
        self.available < self.reserve()
    }

    /// The most that the database may hold. The file never shrinks, so when another program fills the disk, deleting
    /// more than keeps the file from growing would help nobody.
    pub(super) fn limit(self) -> u64 {
        let largest_file = self.file.max(self.total() - self.reserve());
        (largest_file - MAX_HEADROOM.min(largest_file / 4)).max(MIB)
    }

    /// How much one transaction may delete, if the pages that it changes are to fit in the write-ahead log, and no
    /// reading is to wait long.
    pub(super) fn deletable_at_once(self) -> u64 {
        ((self.write_ahead_log + self.available) / 4).min(8 * MIB)
    }
}

/// Moves the write-ahead log's pages to the file, as far as readers allow, so that the next commit can overwrite them.
pub(super) fn recycle_write_ahead_log(connection: &Connection, folder: &Path) -> Result<(), DiskError> {
    let count_frames = |mode: &str| {
        connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.get::<_, i64>(1))
    };
    if count_frames("PASSIVE").is_ok() {
        return Ok(());
    }
    // A transaction that failed has left its pages after the last commit, and the file may need their room.
    if let Ok(frames) = u64::try_from(count_frames("NOOP")?) {
        let log = File::options().write(true).open(folder.join(WRITE_AHEAD_LOG))?;
        log.set_len(log.metadata()?.len().min(LOG_HEADER_BYTES + frames * FRAME_BYTES))?;
    }
    match count_frames("PASSIVE") {
        Ok(_) => Ok(()),
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull) => {
            let pages = connection.pragma_query_value(None, "page_count", |row| row.get::<_, u32>(0))?;
            let lacking = (u64::from(pages) * PAGE_BYTES).saturating_sub(Space::of(folder, NO_QUOTA).file);
            Err(DiskError::Unavailable(format!(
                "it is too full even to delete history; free {} MiB on it, and the site makes room by itself",
                lacking / MIB + 1
            )))
        }
        Err(error) => Err(error.into()),
    }
}

#[test]
fn a_quota_limits_a_folder_as_a_disk_of_that_size_would() {
    let space = Space::of(Path::new("/no/such/folder"), 192 * MIB);
    assert_eq!(space.limit(), 192 * MIB - MIN_RESERVE - MAX_HEADROOM);
}
