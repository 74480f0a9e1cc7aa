use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::scratch;

const LIBRARY: &str = "preload.so";

/// Compiles C into a library for `LD_PRELOAD`.
pub(crate) fn preloadable(folder: &Path, source: &str) -> PathBuf {
    fs::write(folder.join("preload.c"), source).unwrap();
    let flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", LIBRARY, "preload.c"];
    assert!(Command::new("cc").args(flags).current_dir(folder).status().unwrap().success());
    folder.join(LIBRARY)
}

/// A wall clock that a test sets. It runs at the usual speed, and monotonic clocks don't change. Linux only.
#[derive(Clone)]
pub struct FakeClock {
    folder: PathBuf,
}

impl FakeClock {
    /// It shows the right time at first.
    pub fn new(name: &str) -> Self {
        let folder = scratch(&format!("{name}-clock"));
        preloadable(&folder, include_str!("clock.c"));
        fs::write(folder.join("seconds"), 0_i64.to_ne_bytes()).unwrap();
        Self { folder }
    }

    /// Running programs see the change at once.
    pub fn set_ahead(&self, seconds: i64) {
        let mut file = fs::File::options().write(true).open(self.folder.join("seconds")).unwrap();
        file.write_all(&seconds.to_ne_bytes()).unwrap();
    }

    pub fn give_to(&self, command: &mut Command) {
        command
            .env("LD_PRELOAD", self.folder.join(LIBRARY))
            .env("SWALE_TEST_CLOCK", self.folder.join("seconds"));
    }
}
