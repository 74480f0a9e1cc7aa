use std::io::{self, Read};
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// A character encoding, by any of the names that browsers know.
#[derive(Clone, Copy, Debug)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes());
        known.map(Self).ok_or("use a name such as windows-1252, shift_jis or utf-16le")
    }
}

/// Gives `source` as UTF-8, unchecked. A byte order mark comes before `encoding`.
pub(crate) fn decoded(source: impl Read, encoding: Option<Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding.map(|encoding| encoding.0))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
}

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. Anything else is an error that names the line.
pub fn read_text(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    decoded(source, None).read_to_end(&mut bytes)?;
    String::from_utf8(bytes).map_err(|error| {
        let line = Lines::new(error.as_bytes()).at(error.utf8_error().valid_up_to());
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("line {line} is not UTF-8; save the text as UTF-8"),
        )
    })
}

/// Gives the lines of rising offsets, in one pass over the text.
pub(crate) struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self { text, offset: 0, line: 1 }
    }

    /// The line of the first byte, from `offset` on, that is not a line break.
    pub(crate) fn at(&mut self, offset: usize) -> usize {
        while let Some(&byte) = self.text.get(self.offset) {
            match byte {
                b'\r' if self.text.get(self.offset + 1) == Some(&b'\n') => {}
                b'\r' | b'\n' => self.line += 1,
                _ if self.offset >= offset => break,
                _ => {}
            }
            self.offset += 1;
        }
        self.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_picks_the_encoding_and_is_dropped() {
        let utf16: Vec<u8> = "\u{feff}°C".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["°C".as_bytes(), "\u{feff}°C".as_bytes(), &utf16] {
            assert_eq!(read_text(bytes).unwrap(), "°C");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        let error = read_text(&b"a\r\nb\r\n\xb0C"[..]).unwrap_err();
        assert_eq!(error.to_string(), "line 3 is not UTF-8; save the text as UTF-8");
    }
}
