//! The data folder of a site that keeps nothing.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use swale_crds::Stage;
use swale_log::disk::DiskError;
use swale_stages::Sink;
use tempfile::TempDir;

const PREFIX: &str = "swale-run-";
/// The site locks this subfolder itself. It is made only once the folder around it is locked.
const DATA: &str = "data";
/// A container whose file system is read-only can still write here.
const SHARED_MEMORY: &str = "/dev/shm";

/// It is removed when it is dropped. If its process is killed, the next one to make such a folder removes it.
pub struct TemporaryFolder {
    folder: TempDir,
    /// Tells other processes that the folder is in use.
    _lock: File,
}

impl TemporaryFolder {
    pub fn new() -> io::Result<Self> {
        let usual = env::temp_dir();
        let made = match Self::new_in(&usual) {
            Err(error) if env::var_os("TMPDIR").is_none() => {
                Self::new_in(Path::new(SHARED_MEMORY)).map_err(|_| error)
            }
            made => made,
        };
        made.map_err(|error| {
            io::Error::other(format!(
                "can't make a temporary folder in {}: {}; set TMPDIR to a folder that can be written, or give --data",
                usual.display(),
                error.kind()
            ))
        })
    }

    fn new_in(parent: &Path) -> io::Result<Self> {
        remove_abandoned(parent);
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        fs::create_dir(folder.path().join(DATA))?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(DATA)
    }

    /// For when its site has stopped: a sentence for each Sink whose events will be lost with the folder.
    pub fn undelivered(&self, stages: &[Stage]) -> Result<Vec<String>, DiskError> {
        let (store, _) = crate::site::snapshot(&self.path(), |_| false)?;
        let mut sentences = Vec::new();
        for sink in stages.iter().filter(|stage| stage.outlet().is_some()) {
            let mut queued = 0;
            store.read_state(&sink.group, &mut |key, _| queued += usize::from(Sink::is_queue_key(key)))?;
            let lag = |topic: &str| {
                store.contents.tail_offsets(topic).end
                    - store.contents.offset(&sink.group, topic).unwrap_or(0)
            };
            let unread: i64 = sink.inputs.iter().map(|input| lag(&input.topic)).sum();
            if queued > 0 || unread > 0 {
                sentences.push(format!(
                    "{}: {queued} events are undelivered, and {unread} more are unread; with --data they would be kept",
                    sink.id
                ));
            }
        }
        Ok(sentences)
    }
}

/// Another user's folders can't be opened, and so are left.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let folder = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && folder.join(DATA).join("swale.db").exists()
            && File::open(&folder).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
