use std::io;
use std::path::PathBuf;

use rusqlite::ErrorCode;

/// Why a data folder can't be used. The caller names the folder.
#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("another swale is running on this folder; stop it, or give another folder")]
    InUse,
    #[error("there is no site here; give the folder of a `swale run --data`")]
    Absent,
    #[error("{0} is not empty; give a new folder for the copy")]
    NotEmpty(PathBuf),
    #[error("another swale is using {0}; let it finish, or give a new folder for the copy")]
    CopyInUse(PathBuf),
    #[error("this is a backup that was never finished; run `swale backup` again, or give another folder")]
    UnfinishedBackup,
    #[error(
        "its data has format {found}, and this program knows up to {known}; run the release that wrote it, or a later one"
    )]
    Newer { found: i32, known: i32 },
    #[error(
        "its data is damaged ({0}), and is left as it is; start on a backup or an empty folder, \
         and try `swale export` on this one"
    )]
    Damaged(String),
    /// This may pass, as when the disk is full.
    #[error("the disk can't be used: {0}")]
    Unavailable(String),
}

impl From<rusqlite::Error> for DiskError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // A statement that finds no such table has the code `Unknown`, and a value of a wrong type has none.
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<io::Error> for DiskError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl DiskError {
    pub(super) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<DiskError> for crate::LogError {
    fn from(error: DiskError) -> Self {
        match error {
            DiskError::Unavailable(_) => Self::Disk(error.to_string()),
            _ => Self::Unusable(error.to_string()),
        }
    }
}
