//! The period's values, sorted into one list for each node and input, whatever their number.
//!
//! When memory holds too many, each list's newest values go to an unnamed file as one chunk. A chunk starts with the place
//! of its list's previous chunk, so that memory holds only the place of the last.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use swale_events::{Effect, Timestamp};

use crate::Error;

/// These take 8 MB.
const MAX_IN_MEMORY: usize = 250_000;
const WORD: usize = size_of::<u64>();
const HEADER_WORDS: usize = 2;
const VALUE_WORDS: usize = 4;

/// A reading or a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Value {
    pub(crate) time: Timestamp,
    /// The start of the window that ends at `time`. If there is no such window, it is `time`.
    pub(crate) start: Timestamp,
    pub(crate) number: f64,
    pub(crate) effect: Effect,
    /// Its place among the report's units.
    pub(crate) unit: u16,
}

/// Where a chunk is in the file. An empty one stands for none.
#[derive(Clone, Copy, Default)]
struct Chunk {
    offset: u64,
    values: u64,
}

#[derive(Default)]
struct List {
    last_chunk: Chunk,
    newest: Vec<Value>,
}

pub(crate) struct Spool {
    pub(crate) folder: PathBuf,
    lists: Vec<List>,
    in_memory: usize,
    max_in_memory: usize,
    file: Option<Mutex<File>>,
}

impl Value {
    pub(crate) fn has_window(&self) -> bool {
        self.start < self.time
    }

    /// The moment that decides its day. A window that ends at midnight belongs to the day before.
    pub(crate) fn moment(&self) -> Timestamp {
        Self::moment_of(self.start, self.time)
    }

    pub(crate) fn moment_of(start: Timestamp, time: Timestamp) -> Timestamp {
        time - i64::from(start < time)
    }

    fn to_words(self) -> [u64; VALUE_WORDS] {
        let sort: u64 = match self.effect {
            Effect::Adds => 0,
            Effect::Replaces => 1,
            Effect::AddsOnce => 2,
            Effect::Corrects(_) => 3,
            Effect::Withdraws(_) => 4,
        };
        let rest = (sort << 48) | (u64::from(self.unit) << 32) | u64::from(self.effect.revision());
        [self.time.0 as u64, self.start.0 as u64, self.number.to_bits(), rest]
    }

    fn from_words([time, start, number, rest]: [u64; VALUE_WORDS]) -> Self {
        let effect = match rest >> 48 {
            0 => Effect::Adds,
            1 => Effect::Replaces,
            2 => Effect::AddsOnce,
            3 => Effect::Corrects(rest as u32),
            _ => Effect::Withdraws(rest as u32),
        };
        let (time, start) = (Timestamp(time as i64), Timestamp(start as i64));
        Self { time, start, number: f64::from_bits(number), effect, unit: (rest >> 32) as u16 }
    }
}

impl Spool {
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            lists: Vec::new(),
            in_memory: 0,
            max_in_memory: MAX_IN_MEMORY,
            file: None,
        }
    }

    /// Gives the new list's number.
    pub(crate) fn add_list(&mut self) -> usize {
        self.lists.push(List::default());
        self.lists.len() - 1
    }

    pub(crate) fn push(&mut self, list: usize, value: Value) -> Result<(), Error> {
        self.lists[list].newest.push(value);
        self.in_memory += 1;
        if self.in_memory > self.max_in_memory {
            self.write_chunks().map_err(|cause| self.failed(cause))?;
        }
        Ok(())
    }

    /// In the order in which they came.
    pub(crate) fn read(&self, list: usize) -> Result<Vec<Value>, Error> {
        self.read_chunks(&self.lists[list]).map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::Scratch { folder: self.folder.clone(), cause }
    }

    fn write_chunks(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.folder)?.into()),
        };
        let mut out = BufWriter::with_capacity(64 << 10, file.get_mut());
        let mut offset = out.seek(SeekFrom::End(0))?;
        for list in self.lists.iter_mut().filter(|list| !list.newest.is_empty()) {
            let values = std::mem::take(&mut list.newest);
            let header = [list.last_chunk.offset, list.last_chunk.values];
            list.last_chunk = Chunk { offset, values: values.len() as u64 };
            for word in header.into_iter().chain(values.into_iter().flat_map(Value::to_words)) {
                out.write_all(&word.to_ne_bytes())?;
                offset += WORD as u64;
            }
        }
        self.in_memory = 0;
        out.flush()
    }

    fn read_chunks(&self, list: &List) -> io::Result<Vec<Value>> {
        let Some(file) = &self.file else { return Ok(list.newest.clone()) };
        let mut file = file.lock();
        let mut backwards = Vec::from_iter(list.newest.iter().rev().copied());
        let mut chunk = list.last_chunk;
        while chunk.values > 0 {
            let mut bytes = vec![0; (HEADER_WORDS + VALUE_WORDS * chunk.values as usize) * WORD];
            file.seek(SeekFrom::Start(chunk.offset))?;
            file.read_exact(&mut bytes)?;
            let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
            backwards
                .extend(words[HEADER_WORDS..].as_chunks().0.iter().rev().copied().map(Value::from_words));
            chunk = Chunk { offset: words[0], values: words[1] };
        }
        backwards.reverse();
        Ok(backwards)
    }
}

#[test]
fn values_come_back_from_the_file_whole_and_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut spool = Spool { max_in_memory: 7, ..Spool::new(&std::env::temp_dir()) };
    let mut lists = [(); 5].map(|()| (spool.add_list(), Vec::new()));
    for _ in 0..500 {
        let revision = random.u32(1..);
        let effects = [
            Effect::Adds,
            Effect::Replaces,
            Effect::AddsOnce,
            Effect::Corrects(revision),
            Effect::Withdraws(revision),
        ];
        let value = Value {
            time: Timestamp(random.i64(..)),
            start: Timestamp(random.i64(..)),
            number: random.f64(),
            effect: effects[random.usize(..effects.len())],
            unit: random.u16(..),
        };
        let (list, values) = &mut lists[random.usize(..4)];
        spool.push(*list, value).unwrap();
        values.push(value);
    }
    assert!(spool.file.is_some());
    for (list, values) in lists {
        assert_eq!(spool.read(list).unwrap(), values);
    }
}
