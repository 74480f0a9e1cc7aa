//! The folder of undelivered events: a file for each batch, written once and whole, and deleted when delivered.
//!
//! | File | Holds |
//! |---|---|
//! | `<number>-<events>.v1` | an [`Entry`] on each line, as JSON |
//! | `<power-up>.start` | when that start of the machine was, in Unix milliseconds, as well as is known |
//! | `writing` | what will be one of those once it is safely on the disk |
//! | `swap-<port>.json` | the product codes that a SWAP modem has heard |

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use swale_events::{Name, Telemetry, Timestamp};

const VERSION: u32 = 1;
/// A file takes whole blocks, however small it is.
const BLOCK_BYTES: u64 = 4_096;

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
}

impl Spool {
    pub(crate) fn open(folder: &Path) -> anyhow::Result<Self> {
        fs::create_dir_all(folder)?;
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
        Ok(Self { folder: folder.into(), handle, batches: batches.into(), next_number })
    }

    pub(crate) fn batches(&self) -> &VecDeque<Batch> {
        &self.batches
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        self.batches.iter().map(|batch| batch.bytes.next_multiple_of(BLOCK_BYTES)).sum()
    }

    pub(crate) fn add(&mut self, events: usize, lines: &[u8]) -> io::Result<()> {
        let batch = Batch { number: self.next_number, events, bytes: lines.len() as u64 };
        self.write(&self.path(&batch), lines)?;
        self.batches.push_back(batch);
        self.next_number += 1;
        Ok(())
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
    let mut file = File::create(draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)
}

fn parse_name(name: &str) -> Option<(u64, usize, u32)> {
    let (number, rest) = name.split_once('-')?;
    let (events, version) = rest.split_once(".v")?;
    Some((number.parse().ok()?, events.parse().ok()?, version.parse().ok()?))
}
