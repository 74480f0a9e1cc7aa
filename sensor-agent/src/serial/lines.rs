//! Splits what a port sends into whole lines.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use anyhow::{Context, bail};

pub(super) const LINE_BYTES: usize = 512;
/// After a pause this long, the next byte begins a line.
pub(super) const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    /// Not so just after opening, when the rest of `11,moisture,40` may read as node 1's.
    has_its_start: bool,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(port: R) -> Self {
        Self { reader: BufReader::new(port), line: Vec::new(), has_its_start: false }
    }

    /// Nothing if there was a pause, or a line with nothing to read.
    pub(super) fn next(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        let room = LINE_BYTES - self.line.len();
        match self.reader.by_ref().take(room as u64).read_until(b'\n', &mut self.line) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                self.has_its_start |= self.line.is_empty();
                Ok(None)
            }
            Err(error) => Err(error).context("the port has gone"),
            Ok(_) if !self.line.ends_with(b"\n") && self.line.len() < LINE_BYTES => {
                bail!("the port has gone")
            }
            Ok(_) => {
                let line = std::mem::take(&mut self.line);
                let counts = std::mem::replace(&mut self.has_its_start, line.ends_with(b"\n"));
                Ok(Some(line).filter(|line| counts && !line.trim_ascii().is_empty()))
            }
        }
    }
}

#[test]
fn a_line_whose_start_or_end_was_missed_is_not_read() {
    let text = b"1,moisture,40\r\n11,moisture,41\r\n11,moisture,4";
    let mut lines = Lines::new(&text[..]);
    assert_eq!(lines.next().unwrap(), None);
    assert_eq!(lines.next().unwrap().unwrap(), b"11,moisture,41\r\n");
    assert!(lines.next().is_err());
}
