//! A file's bytes as text, and as lines.

use std::io::{self, BufRead, BufReader, Read};

use super::Source;
use crate::text::{Lines, decoded};
use crate::{Encoding, Refusal};

/// Enough to see a file's form by.
const HEAD_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub(super) struct Text {
    source: Source,
    encoding: Option<Encoding>,
    /// The lines before it are left out.
    pub(super) first_line: usize,
}

impl Text {
    pub(super) fn new(source: Source, encoding: Option<Encoding>) -> Self {
        Self { source, encoding, first_line: 1 }
    }

    pub(super) fn starting_at(&self, first_line: usize) -> Self {
        Self { first_line, ..self.clone() }
    }

    /// UTF-8, unchecked, with an LF added at the end. Every line ends in LF.
    pub(super) fn open(&self) -> io::Result<impl Read + use<>> {
        let inner = decoded((self.source)()?, self.encoding);
        let mut reader = BufReader::new(LineFeeds { inner, after_return: false }.chain(&b"\n"[..]));
        (1..self.first_line).try_for_each(|_| reader.skip_until(b'\n').map(drop))?;
        Ok(reader)
    }

    /// Reads the whole file to find out.
    pub(super) fn ends_in_a_line_break(&self) -> io::Result<bool> {
        let last = BufReader::new(self.open()?).split(b'\n').last();
        Ok(last.transpose()?.is_none_or(|line| line.is_empty()))
    }

    pub(super) fn head(&self) -> Result<String, Refusal> {
        let (mut reader, mut bytes) = (BufReader::new(self.open()?), Vec::new());
        reader.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
        if bytes.starts_with(b"\xd0\xcf\x11\xe0") || bytes.starts_with(b"\x1f\x8b") {
            return Err(Refusal::new(
                "this is an archive, or a workbook that is old or has a password; unpack it, or save it as .xlsx or CSV",
            ));
        }
        reader.read_until(b'\n', &mut bytes)?;
        if bytes.iter().take(2).any(|byte| *byte == 0) {
            return Err(not_utf8(self.first_line));
        }
        checked(bytes, self.first_line)
    }

    pub(super) fn whole(&self) -> Result<String, Refusal> {
        let mut bytes = Vec::new();
        self.open()?.read_to_end(&mut bytes)?;
        checked(bytes, 1)
    }

    pub(super) fn blocks(&self) -> io::Result<impl Iterator<Item = Result<Block, Refusal>> + use<>> {
        let (mut reader, mut next_line) = (BufReader::with_capacity(64 << 10, self.open()?), 1);
        let mut next = move || {
            let mut bytes = Vec::with_capacity(2 * BLOCK_BYTES);
            reader.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut bytes)?;
            reader.read_until(b'\n', &mut bytes)?;
            let (first_line, lines) = (next_line, memchr::memchr_iter(b'\n', &bytes).count());
            next_line += lines;
            let text = checked(bytes, first_line)?;
            Ok((lines > 0).then_some(Block { first_line, lines, text }))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}

/// Some whole lines.
pub(super) struct Block {
    pub(super) first_line: usize,
    pub(super) lines: usize,
    pub(super) text: String,
}

fn checked(bytes: Vec<u8>, first_line: usize) -> Result<String, Refusal> {
    String::from_utf8(bytes).map_err(|error| {
        not_utf8(first_line - 1 + Lines::new(error.as_bytes()).at(error.utf8_error().valid_up_to()))
    })
}

pub(super) fn not_utf8(line: usize) -> Refusal {
    Refusal::new(format!(
        "line {line} is not UTF-8; name the encoding, as in --encoding windows-1252 or utf-16le"
    ))
}

/// Makes CR and CRLF into LF, which is all that the readers after it count as a line.
struct LineFeeds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.inner.read(buffer)?, 0);
            if !self.after_return && !buffer[..read].contains(&b'\r') {
                return Ok(read);
            }
            for at in 0..read {
                let byte = buffer[at];
                if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}
