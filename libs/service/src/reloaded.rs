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

/// What some files hold. It is loaded again within a second of a change to one of them, and each second while that fails.
pub struct Reloaded<T> {
    files: Vec<PathBuf>,
    load: Load<T>,
    on_error: OnError<T>,
    state: Mutex<State<T>>,
}

/// What counts while the files can't be loaded.
pub struct OnError<T> {
    /// None keeps the last value, and so makes a failure of the first load an error.
    pub value: Option<Arc<T>>,
    /// Says so in the log.
    pub warning: &'static str,
}

struct State<T> {
    checked: Instant,
    /// Of the files at the last load, or its error.
    loaded: Result<Vec<Stamp>, String>,
    value: Arc<T>,
}

impl<T> Reloaded<T> {
    pub fn new(
        files: Vec<PathBuf>,
        load: impl Fn() -> io::Result<T> + Send + Sync + 'static,
        on_error: OnError<T>,
    ) -> io::Result<Self> {
        let found = stamps(&files);
        let (loaded, value) = match (load(), &on_error.value) {
            (Ok(value), _) => (Ok(found), Arc::new(value)),
            (Err(error), None) => return Err(error),
            (Err(error), Some(value)) => {
                tracing::warn!(%error, "{}", on_error.warning);
                (Err(error.to_string()), value.clone())
            }
        };
        let state = Mutex::new(State { checked: Instant::now(), loaded, value });
        Ok(Self { files, load: Box::new(load), on_error, state })
    }

    pub fn get(&self) -> Arc<T> {
        let state = &mut *self.state.lock();
        if state.checked.elapsed() > FRESH_FOR {
            self.refresh(state);
            state.checked = Instant::now();
        }
        state.value.clone()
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
                tracing::warn!(error, "{}", self.on_error.warning);
                state.loaded = Err(error);
                state.value = self.on_error.value.as_ref().unwrap_or(&state.value).clone();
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
    let reloaded =
        Reloaded::new(Vec::new(), load, OnError { value: Some(Arc::new(0)), warning: "" }).unwrap();
    let values = [(); 3].map(|()| {
        reloaded.refresh(&mut reloaded.state.lock());
        *reloaded.get()
    });
    assert_eq!(values, [0, 2, 2]);
}
