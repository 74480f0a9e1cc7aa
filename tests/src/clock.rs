use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::scratch;

const LIBRARY: &str = "preload.so";

/// Compiles C into a library for `LD_PRELOAD`.
pub(crate) fn preloadable(folder: &Path, source: &str) -> PathBuf {
    fs::write(folder.join("preload.c"), source).unwrap();
    let flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", LIBRARY, "preload.c"];
    assert!(Command::new("cc").args(flags).current_dir(folder).status().unwrap().success());
    folder.join(LIBRARY)
}

/// Beside any library that the command has already.
pub(crate) fn preload(command: &mut Command, library: &Path) {
    let others = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").and_then(|(_, others)| others);
    let all = env::join_paths(others.into_iter().flat_map(env::split_paths).chain([library.into()])).unwrap();
    command.env("LD_PRELOAD", all);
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
        preload(command, &self.folder.join(LIBRARY));
        command.env("SWALE_TEST_CLOCK", self.folder.join("seconds"));
    }
}
