//! A file of readings: first its form is found, and then it can be streamed, as often as is needed.

mod columns;
mod header;
mod layout;
mod lines;
mod parallel;
mod rows;
mod sections;
mod sensors;
mod survey;
mod table;
mod times;
mod units;
mod words;
mod workbook;

use std::io::{self, Read};
use std::rc::Rc;
use std::sync::Arc;

use swale_events::Name;

use self::lines::{Block, Text};
use self::parallel::decode_chunks;
use self::sections::Sections;
use self::times::MessageRepeats;
use crate::{Decimal, Decoder, Encoding, Entry, Format, Refusal, Zone};

/// The entries of a file. An `Err` ends it.
pub type Entries = Box<dyn Iterator<Item = Result<Entry, Refusal>>>;

/// Opens a file at its start.
pub type Source = Rc<dyn Fn() -> io::Result<Box<dyn Read>>>;

/// What settles the things that a file leaves open. Each is a flag, which docs/guides/files.md describes.
#[derive(Clone, Debug, Default)]
pub struct FileOptions {
    pub format: Option<Format>,
    pub columns: Option<Vec<String>>,
    pub time_column: Option<String>,
    pub node_column: Option<String>,
    pub time_format: Option<String>,
    pub timezone: Option<Zone>,
    pub decimal: Option<Decimal>,
    pub encoding: Option<Encoding>,
    pub sheet: Option<String>,
    pub keep_far_dates: bool,
    /// For rows that name none, as is `group`.
    pub node: Name,
    pub group: Option<Name>,
}

/// A file whose form is known.
pub struct FileReader {
    text: Text,
    form: Form,
    /// What the user should know of how it is read.
    pub warnings: Vec<String>,
}

enum Form {
    Table(Sections),
    /// A message on each line.
    Lines(Format, Arc<Decoder>),
    /// One JSON document over many lines.
    Whole(Format, Box<Decoder>),
}

impl FileReader {
    pub fn open(source: Source, options: &FileOptions) -> Result<Self, Refusal> {
        let mut warnings = Vec::new();
        let text = match workbook::as_text(&source, options.sheet.as_deref(), &mut warnings)? {
            Some(source) => Text::new(source, None),
            None => Text::new(source, options.encoding),
        };
        let head = text.head()?;
        let body = head.split_inclusive('\n').skip_while(|line| is_remark(line)).collect::<String>();
        // An empty file is no rows in any format.
        let empty = head.trim().is_empty().then_some(Format::Lines);
        let Some(format) = options.format.or_else(|| Format::of(&body)).or(empty) else {
            return Ok(Self {
                form: Form::Table(Sections::find(&text, options, &mut warnings)?),
                text,
                warnings,
            });
        };
        let is_json = matches!(format, Format::Json | Format::Object | Format::Senml);
        let pointer =
            |key: &String| if key.starts_with('/') || !is_json { key.clone() } else { format!("/{key}") };
        let decoder = Decoder {
            node: Some(options.node.clone()),
            group: options.group.clone(),
            node_pointer: options.node_column.as_ref().map(pointer),
            time_pointer: options.time_column.as_ref().map(pointer),
            timezone: options.timezone.clone().or(Some(Zone::UTC.clone())),
            ..Decoder::default()
        };
        let is_whole = |line: &str| {
            serde_json::from_str::<serde::de::IgnoredAny>(&crate::payload::as_null(line)).is_ok()
        };
        let mut lines = body.lines().map(str::trim).filter(|line| !line.is_empty());
        let first = lines.next().unwrap_or_default();
        // The first of JSON Lines may be the damaged one.
        let is_damaged = first.len() > 1 && first.starts_with('{') && lines.next().is_some_and(is_whole);
        let form = if !is_json || is_whole(first) || is_damaged {
            Form::Lines(format, decoder.into())
        } else {
            Form::Whole(format, decoder.into())
        };
        Ok(Self { text, form, warnings })
    }

    /// The format of its messages. None for a table.
    pub fn format(&self) -> Option<Format> {
        match self.form {
            Form::Table(_) => None,
            Form::Lines(format, _) | Form::Whole(format, _) => Some(format),
        }
    }

    /// How many of a table's rows are titles, comments or repeats of its header.
    pub fn rows_passed_over(&self) -> usize {
        if let Form::Table(sections) = &self.form { sections.passed_over } else { 0 }
    }

    pub fn entries(&self) -> Result<Entries, Refusal> {
        match &self.form {
            Form::Table(sections) => Ok(sections.entries(&self.text)),
            Form::Whole(format, decoder) => {
                let text = self.text.whole()?;
                let decode = |decoder: &Decoder| -> Result<Vec<_>, Refusal> {
                    Ok(decoder.decode_text(*format, &text, None)?.into_iter().map(Ok).collect())
                };
                let mut entries = decode(decoder)?;
                if let Some(mut repeats) = MessageRepeats::new(decoder.timezone.as_ref()) {
                    repeats.mend(&mut entries, |zone| decode(&in_zone(decoder, zone)).unwrap_or_default());
                }
                Ok(Box::new(entries.into_iter()))
            }
            Form::Lines(format, decoder) => {
                let (format, decoder) = (*format, decoder.clone());
                let mut repeats = MessageRepeats::new(decoder.timezone.as_ref());
                let shared = decoder.clone();
                let decode = move |blocks: &[_]| decode_lines(&shared, format, blocks);
                let size = |block: &Block| block.text.len() + block.lines * size_of::<Entry>();
                let chunks = decode_chunks(self.text.blocks()?, size, decode);
                Ok(Box::new(chunks.flat_map(move |(blocks, mut entries)| {
                    if let Some(repeats) = &mut repeats {
                        repeats.mend(&mut entries, |zone| {
                            decode_lines(&in_zone(&decoder, zone), format, &blocks)
                        });
                    }
                    entries
                })))
            }
        }
    }
}

fn in_zone(decoder: &Decoder, zone: Zone) -> Decoder {
    Decoder { timezone: Some(zone), ..decoder.clone() }
}

fn decode_lines(
    decoder: &Decoder,
    format: Format,
    blocks: &[Result<Block, Refusal>],
) -> Vec<Result<Entry, Refusal>> {
    let mut entries = Vec::with_capacity(blocks.iter().flatten().map(|block| block.lines).sum());
    for block in blocks {
        match block {
            Ok(Block { first_line, text, .. }) => {
                for (line, text) in (*first_line..).zip(text.lines()).filter(|(_, text)| !is_remark(text)) {
                    decoder.decode_line(format, text, line, |entry| entries.push(Ok(entry)));
                }
            }
            Err(refusal) => entries.push(Err(refusal.clone())),
        }
    }
    entries
}

/// What people leave around lines of messages.
fn is_remark(line: &str) -> bool {
    let line = line.trim_start();
    line.is_empty() || ["#", "//", "```"].iter().any(|start| line.starts_with(start))
}
