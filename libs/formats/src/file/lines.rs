//! A file's bytes as text, and as lines.

use std::io::{self, BufRead, BufReader, Read};

use super::Source;
use crate::text::{Lines, decoded};
use crate::{Encoding, Refusal};

/// Enough to see a file's form by.
const HEAD_BYTES: u64 = 256 << 10;

pub(super) struct Text {
    pub(super) source: Source,
    pub(super) encoding: Option<Encoding>,
}

impl Text {
    /// UTF-8, unchecked, in which every line ends in LF.
    pub(super) fn open(&self) -> io::Result<impl Read + use<>> {
        Ok(LineFeeds {
            inner: decoded((self.source)()?, self.encoding).chain(&b"\n"[..]),
            after_return: false,
        })
    }

    pub(super) fn head(&self) -> Result<String, Refusal> {
        let (mut reader, mut bytes) = (BufReader::new(self.open()?), Vec::new());
        reader.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
        if bytes.starts_with(b"PK\x03\x04")
            || bytes.starts_with(b"\xd0\xcf\x11\xe0")
            || bytes.starts_with(b"\x1f\x8b")
        {
            return Err(Refusal::new("this is a workbook or an archive; save it as CSV, or unpack it"));
        }
        reader.read_until(b'\n', &mut bytes)?;
        if bytes.iter().take(2).any(|byte| *byte == 0) {
            return Err(not_utf8(1));
        }
        checked(bytes)
    }

    pub(super) fn whole(&self) -> Result<String, Refusal> {
        let mut bytes = Vec::new();
        self.open()?.read_to_end(&mut bytes)?;
        checked(bytes)
    }

    /// Each with its number.
    pub(super) fn lines(&self) -> io::Result<impl Iterator<Item = Result<(usize, String), Refusal>> + use<>> {
        let lines = (1..).zip(BufReader::with_capacity(64 << 10, self.open()?).split(b'\n'));
        Ok(lines.map(|(number, line)| Ok((number, String::from_utf8(line?).map_err(|_| not_utf8(number))?))))
    }
}

fn checked(bytes: Vec<u8>) -> Result<String, Refusal> {
    String::from_utf8(bytes)
        .map_err(|error| not_utf8(Lines::new(error.as_bytes()).at(error.utf8_error().valid_up_to())))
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
