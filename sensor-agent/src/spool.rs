//! The folder of undelivered events: a file for each batch, which is deleted when delivered. A batch is created whole. The
//! newest then grows by whole lines, and is renamed for its new count, so a power cut can tear only a line not yet synced.
//!
//! | File | Holds |
//! |---|---|
//! | `<number>-<events>.v1` | an [`Entry`] on each line, as JSON |
//! | `<power-up>.start` | when that start of the machine was, in Unix milliseconds, as well as is known |
//! | `writing` | what will be one of those once it is safely on the disk |
//! | `swap-<port>.json` | the product codes that a SWAP modem has heard |

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use swale_events::{Name, Telemetry, Timestamp};

const VERSION: u32 = 1;
/// A file takes whole blocks, however small it is.
const BLOCK_BYTES: u64 = 4_096;
/// A batch of this size grows no more.
const FULL_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    /// If the event's timestamp is from a clock that nothing had confirmed: the power-up, and milliseconds into it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) uptime: Option<(Name, i64)>,
    pub(crate) event: Telemetry,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Batch {
    pub(crate) number: u64,
    pub(crate) events: usize,
    pub(crate) bytes: u64,
}

pub(crate) struct Spool {
    folder: PathBuf,
    /// Open, to lock it and to make renamings last.
    handle: File,
    /// Oldest first.
    batches: VecDeque<Batch>,
    next_number: u64,
    /// Whether the newest batch may grow. One from an earlier run may not, since its last line may be torn.
    is_newest_open: bool,
}

impl Spool {
    pub(crate) fn open(folder: &Path) -> anyhow::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let handle = File::open(folder)?;
        handle.try_lock().context("another agent is using it")?;
        let mut batches = Vec::new();
        for file in fs::read_dir(folder)? {
            let file = file?;
            if let Some((number, events, version)) = file.file_name().to_str().and_then(parse_name) {
                ensure!(
                    version == VERSION,
                    "it has format {version}; run the release that wrote it, or a later one"
                );
                batches.push(Batch { number, events, bytes: file.metadata()?.len() });
            }
        }
        batches.sort_unstable();
        let next_number = batches.last().map_or(0, |newest| newest.number + 1);
        Ok(Self {
            folder: folder.into(),
            handle,
            batches: batches.into(),
            next_number,
            is_newest_open: false,
        })
    }

    pub(crate) fn batches(&self) -> &VecDeque<Batch> {
        &self.batches
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        self.batches.iter().map(|batch| batch.bytes.next_multiple_of(BLOCK_BYTES)).sum()
    }

    /// Returns once the lines are synced.
    pub(crate) fn add(&mut self, events: usize, lines: &[u8]) -> io::Result<()> {
        let bytes = lines.len() as u64;
        let open =
            self.batches.back().copied().filter(|newest| self.is_newest_open && newest.bytes < FULL_BYTES);
        // A failure may leave half a line, after which nothing could be read.
        self.is_newest_open = false;
        if let Some(newest) = open {
            let grown = Batch { events: newest.events + events, bytes: newest.bytes + bytes, ..newest };
            let mut file = File::options().append(true).open(self.path(&newest))?;
            file.write_all(lines)?;
            file.sync_data()?;
            // The new name needs no sync: every line is sent, whatever count the name has.
            fs::rename(self.path(&newest), self.path(&grown))?;
            self.batches.pop_back();
            self.batches.push_back(grown);
        } else {
            let batch = Batch { number: self.next_number, events, bytes };
            self.write(&self.path(&batch), lines)?;
            self.batches.push_back(batch);
            self.next_number += 1;
        }
        self.is_newest_open = true;
        Ok(())
    }

    /// The batches up to this number grow no more.
    pub(crate) fn seal_through(&mut self, number: u64) {
        self.is_newest_open &= self.batches.back().is_some_and(|newest| newest.number > number);
    }

    pub(crate) fn read(&self, batch: &Batch) -> io::Result<Vec<u8>> {
        fs::read(self.path(batch))
    }

    /// A file that can't be deleted is sent again after a restart, and Ingestion drops the repeats.
    pub(crate) fn remove_oldest(&mut self) -> Option<Batch> {
        let batch = self.batches.pop_front()?;
        let _ = fs::remove_file(self.path(&batch));
        Some(batch)
    }

    pub(crate) fn start_of(&self, power_up: &str) -> Option<Timestamp> {
        fs::read_to_string(self.start_path(power_up)).ok()?.trim().parse().ok().map(Timestamp)
    }

    pub(crate) fn note_start(&self, power_up: &str, start: Timestamp) -> io::Result<()> {
        self.write(&self.start_path(power_up), start.0.to_string().as_bytes())
    }

    /// For when no entry is left to need them.
    pub(crate) fn forget_starts(&self) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|file| file.path());
        for path in files.filter(|path| path.extension().is_some_and(|ending| ending == "start")) {
            let _ = fs::remove_file(path);
        }
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        write_whole(path, &self.folder.join("writing"), bytes)?;
        self.handle.sync_all()
    }

    fn path(&self, Batch { number, events, .. }: &Batch) -> PathBuf {
        self.folder.join(format!("{number:012}-{events}.v{VERSION}"))
    }

    fn start_path(&self, power_up: &str) -> PathBuf {
        self.folder.join(format!("{power_up}.start"))
    }
}

/// After a power cut, `path` has its old bytes or its new ones.
pub(crate) fn write_whole(path: &Path, draft: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)
}

fn parse_name(name: &str) -> Option<(u64, usize, u32)> {
    let (number, rest) = name.split_once('-')?;
    let (events, version) = rest.split_once(".v")?;
    Some((number.parse().ok()?, events.parse().ok()?, version.parse().ok()?))
}
