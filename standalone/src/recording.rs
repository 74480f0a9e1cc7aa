//! Files of readings, put in the order of a replay.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use swale_events::Telemetry;
use swale_formats::{Entry, is_json, read_csv, read_json, read_text};

use crate::Invalid;

/// The events of some files, each with its `receivedAt`, in the order in which they arrive.
#[derive(Debug, Default)]
pub struct Recording {
    pub events: Vec<Telemetry>,
    /// The place and the cause of each row that can't be read.
    pub skipped: Vec<String>,
}

impl Recording {
    /// Reads JSON or CSV files; `-` is standard input. Rows with `receivedAt` keep their order. Rows without it
    /// are sorted by timestamp, across all the files, and arrive at that time.
    pub fn read(files: &[PathBuf]) -> Result<Self, Invalid> {
        let mut recording = Self::default();
        // The first row that has a `receivedAt`, and the first that has none.
        let (mut with, mut without) = (None, None);
        for file in files {
            let (events_before, skipped_before) = (recording.events.len(), recording.skipped.len());
            for Entry { line, event } in entries(file)? {
                let place = || format!("{}:{line}", file.display());
                match event {
                    Ok(event) if event.received_at.or(event.timestamp).is_none() => {
                        recording.skipped.push(format!("{}: has no time; give it a `timestamp`", place()));
                    }
                    Ok(event) => {
                        if event.received_at.is_some() { &mut with } else { &mut without }
                            .get_or_insert_with(place);
                        recording.events.push(event);
                    }
                    Err(refusal) => recording.skipped.push(format!("{}: {refusal}", place())),
                }
            }
            if let (Some(with), Some(without)) = (&with, &without) {
                let message =
                    format!("{with} has `receivedAt` and {without} has none; give it to all rows or none");
                return Err(Invalid::new(file, message));
            }
            if recording.events.len() == events_before
                && let Some(first) = recording.skipped.get(skipped_before)
            {
                return Err(Invalid::new(file, format!("no row can be read; the first is {first}")));
            }
        }
        if without.is_some() {
            recording.events.sort_by_key(|event| event.timestamp);
            recording.events.iter_mut().for_each(|event| event.received_at = event.timestamp);
        }
        Ok(recording)
    }
}

fn entries(file: &Path) -> Result<Vec<Entry>, Invalid> {
    let is_stdin = file == Path::new("-");
    let text = if is_stdin { read_text(io::stdin()) } else { File::open(file).and_then(read_text) };
    let text = text.map_err(|error| Invalid::new(file, error))?;
    let node = if is_stdin { "stdin".into() } else { file.file_stem().unwrap_or_default().to_string_lossy() };
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let entries = if is_json(&text) {
        read_json(&text, None).map(Iterator::collect)
    } else {
        read_csv(&text, &node).map(Iterator::collect)
    };
    entries.map_err(|refusal| Invalid::new(file, refusal))
}
