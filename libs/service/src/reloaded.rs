use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::{Mutex, MutexGuard};

const FRESH_FOR: Duration = Duration::from_secs(1);

/// A file's inode, length and time of change. None if it is absent.
type Stamp = Option<(u64, u64, i64, i64)>;
type Load<T> = Box<dyn Fn() -> io::Result<T> + Send + Sync>;

/// What some files hold. It is loaded again within a second of a change to one of them, and each second while that fails.
pub struct Reloaded<T> {
    files: Vec<PathBuf>,
    load: Load<T>,
    /// Says in the log what a failed load means.
    warning: &'static str,
    state: Mutex<State<T>>,
}

struct State<T> {
    checked: Instant,
    /// Of the files at the last load, or its error.
    loaded: Result<Vec<Stamp>, String>,
    value: Arc<T>,
}

impl<T> Reloaded<T> {
    /// Fails if the first load does.
    pub fn new(
        files: Vec<PathBuf>,
        load: impl Fn() -> io::Result<T> + Send + Sync + 'static,
        warning: &'static str,
    ) -> io::Result<Self> {
        let loaded = Ok(stamps(&files));
        let state = Mutex::new(State { checked: Instant::now(), loaded, value: Arc::new(load()?) });
        Ok(Self { files, load: Box::new(load), warning, state })
    }

    /// Has the default value until a load succeeds.
    pub fn or_default(
        files: Vec<PathBuf>,
        load: impl Fn() -> io::Result<T> + Send + Sync + 'static,
        warning: &'static str,
    ) -> Self
    where
        T: Default,
    {
        let state = State { checked: Instant::now(), loaded: Err(String::new()), value: Arc::default() };
        let reloaded = Self { files, load: Box::new(load), warning, state: Mutex::new(state) };
        reloaded.refresh(&mut reloaded.state.lock());
        reloaded
    }

    /// The value of the last load that succeeded.
    pub fn last(&self) -> Arc<T> {
        self.fresh_state().value.clone()
    }

    /// None while the files can't be loaded.
    pub fn present(&self) -> Option<Arc<T>> {
        let state = self.fresh_state();
        state.loaded.is_ok().then(|| state.value.clone())
    }

    fn fresh_state(&self) -> MutexGuard<'_, State<T>> {
        let mut state = self.state.lock();
        if state.checked.elapsed() > FRESH_FOR {
            self.refresh(&mut state);
            state.checked = Instant::now();
        }
        state
    }

    fn refresh(&self, state: &mut State<T>) {
        let found = stamps(&self.files);
        if state.loaded.as_ref() == Ok(&found) {
            return;
        }
        match (self.load)().map_err(|error| error.to_string()) {
            Ok(value) => (state.loaded, state.value) = (Ok(found), Arc::new(value)),
            Err(error) if state.loaded.as_ref() == Err(&error) => {}
            Err(error) => {
                tracing::warn!(error, "{}", self.warning);
                state.loaded = Err(error);
            }
        }
    }
}

/// They differ after any change to one of `files`.
pub fn stamps(files: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    files.iter().map(|file| fs::metadata(file).ok().map(stamp)).collect()
}

#[test]
fn a_load_that_failed_is_retried_though_no_file_changes() {
    let loads = std::sync::atomic::AtomicU8::new(0);
    let load = move || match loads.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
        0 | 1 => Err(io::Error::other("too many open files")),
        nth => Ok(nth),
    };
    let reloaded = Reloaded::or_default(Vec::new(), load, "");
    let values = [(); 3].map(|()| {
        reloaded.refresh(&mut reloaded.state.lock());
        reloaded.present().map(|value| *value)
    });
    assert_eq!(values, [None, Some(2), Some(2)]);
}
