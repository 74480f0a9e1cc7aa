//! A sensor that is named above its table, in a file that has a table for each.

use swale_events::Name;

use super::Naming;
use crate::file::rows::Row;
use crate::file::units::statements;
use crate::file::words::{is_among, words};

const MAX_WORDS: usize = 4;

#[derive(Clone, PartialEq)]
pub(crate) struct Title {
    /// `Room` in `Room: attic`. Empty for a bare `Attic`, which may as well be a heading such as `March`.
    pub(crate) key: Name,
    pub(crate) value: Name,
}

impl Title {
    pub(crate) fn of(row: &Row) -> Option<Self> {
        let cells: Vec<_> = row.filled().take(MAX_WORDS + 1).collect();
        let line = cells.join(" ");
        let line = line.trim_start_matches(['#', ' ']);
        let pair = line.split_once([':', '=']).or_else(|| match cells[..] {
            [key, value] => Some((key, value)),
            _ => None,
        });
        let title = |key: &str, value: &str| Self { key: key.trim().into(), value: value.trim().into() };
        let found = match pair {
            Some((key, value)) if Naming::of(key.trim(), &[]) < Naming::Unknown => title(key, value),
            Some(_) => return None,
            None if words(line).first().is_none_or(|word| is_among("page seite", word)) => return None,
            None => title("", line),
        };
        let is_short = (1..=MAX_WORDS).contains(&found.value.split_whitespace().count());
        let is_remark = found.key.is_empty() && (cells.len() > 1 || row.cell(0).starts_with('#'));
        (is_short && !is_remark && statements(row).is_empty()).then_some(found)
    }
}

/// Whether the rows above a repeated header name another sensor or unit than those of the table's own `preamble`.
pub(crate) fn is_another_title(above: &[Row], preamble: &[Row]) -> bool {
    let is_new = |row: &&Row| preamble.iter().all(|own| own.cells != row.cells);
    let has_key = |title: Title| preamble.iter().filter_map(Title::of).any(|own| own.key == title.key);
    above.iter().filter(is_new).any(|row| Title::of(row).is_some_and(has_key) || !statements(row).is_empty())
}
