use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;

const FRESH_FOR: Duration = Duration::from_secs(1);

/// A file's inode, length and time of change. None if it is absent.
type Stamp = Option<(u64, u64, i64, i64)>;
type Load<T> = Box<dyn Fn() -> io::Result<T> + Send + Sync>;

/// What some files hold. It is loaded again within a second of a change to one of them.
pub struct Reloaded<T> {
    files: Vec<PathBuf>,
    load: Load<T>,
    /// Given the error of a later load, logs it, and gives what is to count. None keeps the last value.
    on_error: fn(io::Error) -> Option<T>,
    state: Mutex<(Instant, Vec<Stamp>, Arc<T>)>,
}

impl<T> Reloaded<T> {
    pub fn new(
        files: Vec<PathBuf>,
        load: impl Fn() -> io::Result<T> + Send + Sync + 'static,
        on_error: fn(io::Error) -> Option<T>,
    ) -> io::Result<Self> {
        let state = Mutex::new((Instant::now(), stamps(&files), Arc::new(load()?)));
        Ok(Self { files, load: Box::new(load), on_error, state })
    }

    pub fn get(&self) -> Arc<T> {
        let (checked, known, value) = &mut *self.state.lock();
        if checked.elapsed() > FRESH_FOR {
            let found = stamps(&self.files);
            if found != *known
                && let Some(loaded) = (self.load)().map_or_else(self.on_error, Some)
            {
                *value = Arc::new(loaded);
            }
            (*checked, *known) = (Instant::now(), found);
        }
        value.clone()
    }
}

/// They differ after any change to one of `files`.
pub fn stamps(files: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    files.iter().map(|file| fs::metadata(file).ok().map(stamp)).collect()
}
