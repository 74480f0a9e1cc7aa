use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;

use crate::clock::{preload, preloadable};
use crate::scratch;

const FILES: [&str; 2] = ["swale.db", "swale.db-wal"];
const SECTOR_BYTES: usize = 512;

/// A disk under a data folder that a test fills up, or cuts the power of. Linux only.
pub struct FakeDisk {
    folder: PathBuf,
    library: PathBuf,
    /// The files as they were when the process started.
    before: [Vec<u8>; 2],
    /// Like a cheap SD card, it says that it has synced, and has not.
    pub ignores_syncs: bool,
}

enum Operation<'a> {
    Write(usize, &'a [u8]),
    Truncate(usize),
    Sync,
}

impl FakeDisk {
    pub fn new(name: &str) -> Self {
        let folder = scratch(&format!("{name}-disk"));
        let library = preloadable(&folder, include_str!("disk.c"));
        Self { folder, library, before: Default::default(), ignores_syncs: false }
    }

    /// The process is killed in place of its `last_sync`, unless that is 0.
    pub fn give_to(&mut self, command: &mut Command, data: &Path, last_sync: u32) {
        self.before = FILES.map(|name| fs::read(data.join(name)).unwrap_or_default());
        preload(command, &self.library);
        command.env("SWALE_TEST_NEARLY_FULL", self.folder.join("nearly-full"));
        command.env("SWALE_TEST_SIZE", self.folder.join("size"));
        command.env("SWALE_TEST_DATABASE", data.join(FILES[0])).env("SWALE_TEST_WAL", data.join(FILES[1]));
        command.env("SWALE_TEST_LAST_SYNC", last_sync.to_string());
        command
            .env("SWALE_TEST_TRACE", self.folder.join("trace"))
            .env("SWALE_TEST_FULL", self.folder.join("full"));
    }

    pub fn set_full(&self, is_full: bool) {
        self.set_flag("full", is_full);
    }

    /// It then says that it has 1 MiB left, and takes all writes.
    pub fn set_nearly_full(&self, is_nearly_full: bool) {
        self.set_flag("nearly-full", is_nearly_full);
    }

    /// The database and its write-ahead log then can't grow past so many bytes together.
    pub fn set_size(&self, bytes: u64) {
        let size = fs::File::options().create(true).append(true).open(self.folder.join("size")).unwrap();
        size.set_len(bytes).unwrap();
    }

    fn set_flag(&self, name: &str, is_set: bool) {
        let flag = self.folder.join(name);
        if is_set { fs::write(flag, "") } else { fs::remove_file(flag) }.unwrap();
    }

    /// How many writes the process has made.
    pub fn writes(&self) -> usize {
        let trace = fs::read(self.folder.join("trace")).unwrap();
        operations(&trace).filter(|(_, operation)| matches!(operation, Operation::Write(..))).count()
    }

    /// For a process that has been killed. Each sector of each write since a file's last sync is kept, dropped or
    /// filled with noise. Gives the number of such writes.
    pub fn cut_power(&self, data: &Path, random: &mut Rng) -> usize {
        let (trace, mut unsynced) = (fs::read(self.folder.join("trace")).unwrap_or_default(), 0);
        for (number, name) in FILES.iter().enumerate() {
            let own: Vec<_> = operations(&trace)
                .filter(|(file, _)| *file == number)
                .map(|(_, operation)| operation)
                .collect();
            let synced = own
                .iter()
                .rposition(|operation| matches!(operation, Operation::Sync))
                .filter(|_| !self.ignores_syncs);
            // In some cuts nearly all survives, and in some nearly nothing.
            let (mut file, survival) = (self.before[number].clone(), random.f64());
            for (nth, operation) in own.into_iter().enumerate() {
                let is_safe = Some(nth) < synced;
                match operation {
                    Operation::Write(offset, bytes) => {
                        unsynced += usize::from(!is_safe);
                        for (start, sector) in
                            (offset..).step_by(SECTOR_BYTES).zip(bytes.chunks(SECTOR_BYTES))
                        {
                            let survives = is_safe || random.f64() < survival;
                            if survives || random.u8(..4) == 0 {
                                file.resize(file.len().max(start + sector.len()), 0);
                                let place = &mut file[start..start + sector.len()];
                                if survives { place.copy_from_slice(sector) } else { random.fill(place) }
                            }
                        }
                    }
                    Operation::Truncate(length) if is_safe || random.bool() => file.resize(length, 0),
                    Operation::Truncate(_) | Operation::Sync => {}
                }
            }
            fs::write(data.join(name), file).unwrap();
        }
        let _ = fs::remove_file(data.join("swale.db-shm"));
        let _ = fs::remove_file(self.folder.join("trace"));
        unsynced
    }
}

/// Each with its file's number. The kill may have cut the last one short.
fn operations(mut trace: &[u8]) -> impl Iterator<Item = (usize, Operation<'_>)> {
    std::iter::from_fn(move || {
        let head = trace.split_off(..32)?;
        let [operation, file, offset, length] =
            [0, 1, 2, 3].map(|nth| i64::from_ne_bytes(head.as_chunks().0[nth]) as usize);
        let bytes = trace.split_off(..length)?;
        Some((
            file,
            [Operation::Write(offset, bytes), Operation::Truncate(offset), Operation::Sync]
                .into_iter()
                .nth(operation)?,
        ))
    })
}
