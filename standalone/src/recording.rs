//! Files of readings, put in the order of a replay.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use regex::Regex;
use swale_events::{Name, Telemetry, Timestamp};
use swale_formats::{Entry, FileOptions, FileReader, Refusal, Source};

use crate::Invalid;

/// A file of no more events is kept from the first reading, so that thousands of small ones needn't be open.
const KEPT_EVENTS: usize = 1_000;
const MOST_NOTED: usize = 20;
const MOST_NAMES: usize = 200;

type Events<'a> = Box<dyn Iterator<Item = Result<Telemetry, Invalid>> + 'a>;

/// How to read files.
#[derive(Default)]
pub struct Reading {
    /// If its `node` is empty, each file's path gives one.
    pub options: FileOptions,
    pub node_from_path: Option<Regex>,
}

/// Files that have been read through once, so that what is wrong with them is known before any result.
#[derive(Default)]
pub struct Recording {
    files: Vec<Recorded>,
    pub events: usize,
    pub readings: usize,
    /// How many rows or cells can't be read, and the place and the cause of the first few.
    pub skipped: usize,
    pub skips: Vec<String>,
    /// Of the readings, and of the columns that hold only text; the first few of each.
    pub names: BTreeSet<Name>,
    pub text_columns: BTreeSet<String>,
    /// Where the first row is that has a `receivedAt`, that has only a timestamp, and that has neither.
    firsts: [Option<String>; 3],
}

struct Recorded {
    path: PathBuf,
    reader: FileReader,
    /// All its events, if they are few.
    kept: Option<Vec<Telemetry>>,
    /// A logger may still be writing to it.
    events: usize,
    is_in_order: bool,
}

impl Recording {
    /// `-` is standard input.
    pub fn read(files: &[PathBuf], reading: &Reading) -> Result<Self, Invalid> {
        let mut recording = Self::default();
        for file in files {
            recording.add(file, reading).map_err(|refusal| Invalid::new(file, refusal))?;
        }
        Ok(recording)
    }

    fn add(&mut self, path: &Path, reading: &Reading) -> Result<(), Refusal> {
        let options = FileOptions { node: reading.node_of(path)?, ..reading.options.clone() };
        let reader = FileReader::open(source(path)?, &options)?;
        self.text_columns.extend(reader.text_columns().iter().take(MOST_NOTED).cloned());
        let (mut kept, mut events, mut latest, mut is_in_order, mut first_skip) =
            (Vec::new(), 0, None, true, None);
        for entry in reader.entries()? {
            let Entry { line, event } = entry?;
            let place = || format!("{}:{line}", path.display());
            match event {
                Ok(event) => {
                    let sort =
                        [event.received_at, event.timestamp].iter().take_while(|time| time.is_none()).count();
                    self.firsts[sort].get_or_insert_with(place);
                    self.count(&event);
                    is_in_order &= std::mem::replace(&mut latest, event.timestamp) <= event.timestamp;
                    events += 1;
                    kept.extend((events <= KEPT_EVENTS).then_some(event));
                }
                Err(refusal) => {
                    self.skipped += 1;
                    self.skips
                        .extend((self.skips.len() < MOST_NOTED).then(|| format!("{}: {refusal}", place())));
                    first_skip.get_or_insert_with(|| format!("line {line}: {refusal}"));
                }
            }
        }
        if let (0, Some(first)) = (events, first_skip) {
            return Err(Refusal::new(format!("no row can be read; {first}")));
        }
        if let [Some(with), Some(without), _] | [Some(with), _, Some(without)] = &self.firsts {
            return Err(Refusal::new(format!(
                "{with} has `receivedAt` and {without} has none; give it to all rows or none"
            )));
        }
        let kept = (events <= KEPT_EVENTS).then_some(kept);
        self.files.push(Recorded { path: path.into(), reader, kept, events, is_in_order });
        Ok(())
    }

    fn count(&mut self, event: &Telemetry) {
        self.events += 1;
        self.readings += event.measurements.len();
        for reading in &event.measurements {
            if self.names.len() < MOST_NAMES && !self.names.contains(&reading.name) {
                self.names.insert(reading.name.clone());
            }
        }
    }

    /// For a replay, in which a row with no time has no place.
    pub fn check_times(&self) -> Result<(), Invalid> {
        let advice = "has no time; give it a `timestamp`, or name its time with --time-column";
        self.firsts[2].as_ref().map_or(Ok(()), |place| Err(Invalid::new(Path::new(place), advice)))
    }

    /// Rows with `receivedAt` keep their order. The others are merged by timestamp, and arrive at that time.
    /// Only a file that is out of order is held in memory.
    pub fn events(&self) -> Events<'_> {
        if self.firsts[0].is_some() {
            return Box::new(self.files.iter().flat_map(Recorded::events));
        }
        let time = |event: &Result<Telemetry, Invalid>| {
            event.as_ref().map_or(Some(Timestamp::MIN), |event| event.timestamp)
        };
        let files = self.files.iter().enumerate().map(|(nth, file)| {
            let events =
                if file.is_in_order { file.events() } else { Box::new(file.events().sorted_by_key(time)) };
            events.map(move |event| ((time(&event), nth), event))
        });
        let merged = files.kmerge_by(|(one, _), (other, _)| one < other);
        Box::new(
            merged.map(|(_, event)| event.map(|event| Telemetry { received_at: event.timestamp, ..event })),
        )
    }
}

impl Recorded {
    fn events(&self) -> Events<'_> {
        if let Some(kept) = &self.kept {
            return Box::new(kept.iter().cloned().map(Ok));
        }
        let entries = self.reader.entries().unwrap_or_else(|refusal| Box::new([Err(refusal)].into_iter()));
        let events =
            entries.filter_map(|entry| entry.map(|entry| entry.event.ok()).transpose()).take(self.events);
        Box::new(events.map(|event| event.map_err(|refusal| Invalid::new(&self.path, refusal))))
    }
}

impl Reading {
    fn node_of(&self, path: &Path) -> Result<Name, Refusal> {
        let text = path.to_string_lossy();
        match &self.node_from_path {
            Some(pattern) => {
                let found = pattern
                    .captures(&text)
                    .map(|found| found.get(1).unwrap_or(found.get_match()).as_str().into());
                found.ok_or_else(|| {
                    Refusal::new(format!("--node-from-path {pattern} doesn't match this path"))
                })
            }
            None if !self.options.node.is_empty() => Ok(self.options.node.clone()),
            None if text == "-" => Ok("stdin".into()),
            None => Ok(path.file_stem().unwrap_or_default().to_string_lossy().into()),
        }
    }
}

/// A pipe can be read only once, so it is copied to a file.
fn source(path: &Path) -> io::Result<Source> {
    if path.is_file() {
        let path = path.to_owned();
        return Ok(Rc::new(move || Ok(Box::new(File::open(&path)?))));
    }
    let mut copy = tempfile::NamedTempFile::new()?;
    if path == Path::new("-") {
        io::copy(&mut io::stdin(), &mut copy)?;
    } else {
        io::copy(&mut File::open(path)?, &mut copy)?;
    }
    Ok(Rc::new(move || Ok(Box::new(copy.reopen()?))))
}
