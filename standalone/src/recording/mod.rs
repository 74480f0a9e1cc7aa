//! Files of readings, put in the order of a replay.

mod columns;
mod dates;
mod namesakes;
mod spool;

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use regex::Regex;
use swale_events::{Name, Telemetry, Timestamp};
use swale_formats::{Entry, FileOptions, FileReader, Refusal, Sensors, Separation, Source};

pub use self::columns::{Column, Columns};
use self::dates::{FarDates, RowsPerDay};
use self::spool::{Blocks, Spool};
use crate::Invalid;

const ROWS_A_PROGRESS_CALL: usize = 4_096;
const MAX_NOTED: usize = 20;

type Events<'a> = Box<dyn Iterator<Item = Result<Telemetry, Invalid>> + 'a>;

/// How to read files.
#[derive(Default)]
pub struct ReadOptions {
    /// If its `node` is empty, each file's path gives one.
    pub options: FileOptions,
    pub node_from_path: Option<Regex>,
    /// Takes rows however far their dates are from the others'.
    pub keep_far_dates: bool,
}

/// Files that have been read through once, so that what is wrong with them is known before any result.
#[derive(Default)]
pub struct Recording {
    files: Vec<Recorded>,
    spool: Spool,
    pub events: usize,
    pub readings: usize,
    /// How many rows or cells can't be read or have a far date, and the place and the cause of the first few.
    pub skipped: usize,
    pub skips: Vec<String>,
    pub(crate) first_unreadable: Option<String>,
    /// How many rows are titles, comments or repeats of a header.
    pub passed_over: usize,
    pub columns: Columns,
    /// What may be read otherwise than the user expects; the first few.
    pub warnings: Vec<String>,
    sensors: Sensors,
    /// Whether a key has turned out to tell sensors apart, which the rows before that didn't heed.
    is_outdated: bool,
    /// The first file with a key that may do so.
    doubt: Option<Invalid>,
    /// Where the first row is that has a `receivedAt`, that has only a timestamp, and that has neither.
    firsts: [Option<String>; 3],
    rows_per_day: RowsPerDay,
    far_dates: FarDates,
}

struct Recorded {
    path: PathBuf,
    blocks: Blocks,
    is_in_order: bool,
}

impl Recording {
    /// `-` is standard input. `progress` is told now and then how many more rows have been read.
    pub fn read(files: &[PathBuf], reading: &ReadOptions, progress: impl Fn(usize)) -> Result<Self, Invalid> {
        let readers = reading.open_all(files)?;
        let add_all = |mut recording: Self| {
            for (file, reader) in files.iter().zip(&readers) {
                recording
                    .add(file, reader, reading, &progress)
                    .map_err(|refusal| Invalid::new(file, refusal))?;
            }
            Ok::<_, Invalid>(recording)
        };
        let mut recording = add_all(Self::default())?;
        if reading.names_no_node() {
            namesakes::check(files, &readers)?;
        }
        let mut far_dates = std::mem::take(&mut recording.rows_per_day).far_dates(Timestamp::now());
        if reading.keep_far_dates {
            far_dates = FarDates::default();
        }
        recording.is_outdated |= !far_dates.is_empty();
        recording.far_dates = far_dates;
        // Only all the rows together show which are far off, and which keys tell sensors apart.
        while recording.is_outdated {
            let Self { far_dates, mut sensors, .. } = recording;
            sensors.start_over();
            recording = add_all(Self { far_dates, sensors, ..Self::default() })?;
        }
        recording.doubt.take().map_or(Ok(recording), Err)
    }

    fn add(
        &mut self,
        path: &Path,
        reader: &FileReader,
        reading: &ReadOptions,
        progress: impl Fn(usize),
    ) -> Result<(), Refusal> {
        self.sensors.stand_in = reading.names_no_node().then(|| reading.node_of(path)).transpose()?;
        self.passed_over += reader.rows_passed_over();
        reader.warnings.iter().for_each(|warning| self.warn(path, warning));
        let (mut blocks, mut events, mut latest, mut is_in_order, mut first_skip) =
            (Blocks::default(), 0, None, true, None);
        for mut entry in reader.entries()? {
            let Entry { line, event } = entry.as_mut().map_err(|refusal| refusal.clone())?;
            let place = || format!("{}:{line}", path.display());
            match event {
                Ok(event) => {
                    if let Some(cause) = self.far_dates.objection(event) {
                        self.skip(place, cause);
                        continue;
                    }
                    let sort =
                        [event.received_at, event.timestamp].iter().take_while(|time| time.is_none()).count();
                    self.firsts[sort].get_or_insert_with(place);
                    is_in_order &= std::mem::replace(&mut latest, event.timestamp) <= event.timestamp;
                    events += 1;
                    if reader.format().is_some_and(|format| Sensors::concern(format, event))
                        && let Some(moved) = self.sensors.separate(event)
                    {
                        self.keep(&moved, &mut blocks)?;
                    }
                    self.keep(event, &mut blocks)?;
                    if self.events.is_multiple_of(ROWS_A_PROGRESS_CALL) {
                        progress(ROWS_A_PROGRESS_CALL);
                    }
                }
                Err(refusal) => {
                    self.skip(place, &refusal);
                    self.first_unreadable.get_or_insert_with(|| format!("{}: {refusal}", place()));
                    first_skip.get_or_insert_with(|| format!("line {line}: {refusal}"));
                }
            }
        }
        self.conclude_sensors(path);
        if let (0, Some(first)) = (events, first_skip) {
            return Err(Refusal::new(format!("no row can be read; {first}")));
        }
        if let [Some(with), Some(without), _] | [Some(with), _, Some(without)] = &self.firsts {
            return Err(Refusal::new(format!(
                "{with} has `receivedAt` and {without} has none; give it to all rows or none"
            )));
        }
        self.spool.end_block(&mut blocks)?;
        self.files.push(Recorded { path: path.into(), blocks, is_in_order });
        Ok(())
    }

    fn skip(&mut self, place: impl Fn() -> String, cause: impl Display) {
        self.skipped += 1;
        self.skips.extend((self.skips.len() < MAX_NOTED).then(|| format!("{}: {cause}", place())));
    }

    fn warn(&mut self, path: &Path, warning: impl Display) {
        self.warnings
            .extend((self.warnings.len() < MAX_NOTED).then(|| format!("{}: {warning}", path.display())));
    }

    fn conclude_sensors(&mut self, path: &Path) {
        let conclusion = self.sensors.conclude();
        self.is_outdated |= !conclusion.plain.is_empty();
        if let Some((Separation { node, key, .. }, [one, other])) = conclusion.doubtful.first() {
            let cause = format!(
                "the node `{node}` has several values at one moment, where `{key}` is {one} and {other}; \
                 if those are sensors, give --node-column '{key}'"
            );
            self.doubt.get_or_insert_with(|| Invalid::new(path, cause));
        }
    }

    fn keep(&mut self, event: &Telemetry, blocks: &mut Blocks) -> io::Result<()> {
        self.rows_per_day.count(event);
        self.events += 1;
        if crate::change_of_row(event).is_none() {
            self.readings += event.measurements.len();
            self.columns.count(event);
        }
        self.spool.push(event, blocks)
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
            return Box::new(self.files.iter().flat_map(|file| self.events_of(file)));
        }
        let time = |event: &Result<Telemetry, Invalid>| {
            event.as_ref().map_or(Some(Timestamp::MIN), |event| event.timestamp)
        };
        let in_order = |file| {
            let events = self.events_of(file);
            if file.is_in_order { events } else { Box::new(events.sorted_by_key(time)) }
        };
        if let [file] = &self.files[..] {
            return in_order(file);
        }
        let files = self.files.iter().map(in_order).enumerate();
        let files = files.map(|(nth, events)| events.map(move |event| ((time(&event), nth), event)));
        Box::new(files.kmerge_by(|(one, _), (other, _)| one < other).map(|(_, event)| event))
    }

    fn events_of<'a>(&'a self, file: &'a Recorded) -> Events<'a> {
        Box::new(
            self.spool
                .events(&file.blocks)
                .map(|event| event.map_err(|error| Invalid::new(&file.path, error))),
        )
    }
}

impl ReadOptions {
    /// A table that lies far in the future is refused, unless it is beside one that doesn't: then its rows are far dates.
    fn open_all(&self, files: &[PathBuf]) -> Result<Vec<FileReader>, Invalid> {
        let readers: Vec<_> = files.iter().map(|file| self.open(file, self.keep_far_dates)).collect();
        let is_one_read = readers.iter().any(Result::is_ok);
        let settle = |(file, reader): (&PathBuf, Result<FileReader, Refusal>)| {
            match reader {
                Err(_) if is_one_read && file.is_file() => self.open(file, true),
                reader => reader,
            }
            .map_err(|refusal| Invalid::new(file, refusal))
        };
        files.iter().zip(readers).map(settle).collect()
    }

    fn open(&self, path: &Path, keep_far_dates: bool) -> Result<FileReader, Refusal> {
        let options = FileOptions { node: self.node_of(path)?, keep_far_dates, ..self.options.clone() };
        FileReader::open(source(path)?, &options)
    }

    fn names_no_node(&self) -> bool {
        self.node_from_path.is_none() && self.options.node.is_empty()
    }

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
