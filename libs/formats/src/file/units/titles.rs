//! Units in the lines above a header: `Unit: kWh`, `Rainfall (inches)`, `TG = mean temperature in 0.1 °C`.

use std::collections::HashMap;
use std::sync::{LazyLock, RwLock};

use regex::Regex;
use swale_events::Name;
use swale_units::{looks_like_a_unit, split_label};

use super::{UNIT_WORDS, could_be_a_unit, either, has_a_sign, is_measure, is_plainly_a_unit, names_a_unit};
use crate::file::header::ValueColumn;
use crate::file::layout::Layout;
use crate::file::rows::Row;
use crate::file::words::{Kind, is_among, words};

const MAX_KNOWN_NAMES: usize = 10_000;
const MAX_UNIT_WORDS: usize = 4;
/// A longer line is prose, or the names of a wide table.
const MAX_TOKENS: usize = 100;
/// A subject that has only these words speaks of all the readings.
const GENERAL_WORDS: &str = "all the are is in of data value values reading readings measure measurement \
    measurements measured given note engineering alle werte";
/// A subject with one of these speaks of the site or the logger.
const SETTINGS: &str =
    "elevation elev altitude alt latitude lat longitude lon interval offset accuracy resolution area above";

/// A word, or a mark that sets words apart.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[^\s()\[\],;:="]+|[()\[\],;:=]"#).unwrap_or_else(|error| unreachable!("{error}"))
});

/// A unit, and the words before it that say what it is for.
pub(crate) struct Statement {
    subject: String,
    unit: String,
    /// As in `Site: Hill`, where the words after the mark may be anything.
    is_a_value: bool,
    /// Whether the name of some reading fits the unit. A column whose name says nothing isn't meant then.
    has_a_taker: bool,
    /// Whether it is a legend's entry for some column, and so not about them all.
    names_a_column: bool,
}

/// How closely a statement speaks of a column, the closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Aim {
    /// The column's own line of a legend.
    Key,
    Name,
    Kind,
    Table,
}

/// What the lines around a header state.
#[derive(Default)]
pub(crate) struct TitleUnits {
    stated: Vec<Statement>,
    /// The unit of each name that a long table's rows have had.
    known: RwLock<HashMap<Name, Option<Name>>>,
}

impl TitleUnits {
    /// Also gives their units to the columns that state none. `name` is a long table's column of names.
    pub(crate) fn find(values: &mut [ValueColumn], name: Option<usize>, layout: &Layout) -> Self {
        let is_title = |row: &&Row| {
            let is_names = layout.upper.iter().any(|upper| upper.line == row.line) && row.cell(0).is_empty();
            let is_above = row.line < layout.header.line && row.line != layout.units.line && !is_names;
            is_above || row.filled().count() == 1 || layout.header.cells.is_empty()
        };
        let mut stated: Vec<_> = layout.preamble.iter().filter(is_title).flat_map(statements).collect();
        if stated.is_empty() && layout.upper.is_empty() {
            return Self::default();
        }
        let numbers: Vec<_> = values.iter_mut().filter(|column| column.may_hold_numbers(layout)).collect();
        let kinds: Vec<_> = match name {
            Some(at) => layout.sample.iter().filter_map(|row| Kind::named_in(row.cell(at))).collect(),
            None => numbers.iter().filter_map(|column| Kind::named_in(&column.name)).collect(),
        };
        let names: Vec<_> = numbers.iter().map(|column| words(layout.header.cell(column.at))).collect();
        for one in &mut stated {
            let subject = words(&one.subject);
            let is_telling = |name: &[String]| !name.iter().all(|word| is_general(word));
            one.has_a_taker = kinds.iter().any(|kind| kind.comes_in(&one.unit));
            one.names_a_column =
                one.is_a_value && names.iter().any(|name| is_telling(name) && subject.starts_with(name));
        }
        let units = Self { stated, ..Self::default() };
        for column in numbers.into_iter().filter(|column| name.is_none() && !column.states_a_unit()) {
            let above = layout.upper.iter().find_map(|row| split_label(row.cell(column.at)));
            column.unit = match above {
                Some((_, unit)) if column.at > 0 => Some(unit.into()),
                _ => units.unit_of(&column.name, layout.header.cell(column.at)),
            };
        }
        units
    }

    /// For a row of a long table.
    pub(crate) fn of_name(&self, name: &str) -> Option<Name> {
        if self.stated.is_empty() {
            return None;
        }
        if let Some(unit) = self.known.read().ok()?.get(name) {
            return unit.clone();
        }
        let unit = self.unit_of(name, name).filter(|_| !names_a_unit(name));
        let mut known = self.known.write().ok()?;
        if known.len() < MAX_KNOWN_NAMES {
            known.insert(name.into(), unit.clone());
        }
        unit
    }

    /// A legend has the name in the `header`, where `--columns` gives another.
    fn unit_of(&self, name: &str, header: &str) -> Option<Name> {
        let aims = self.stated.iter().filter_map(|one| {
            let by_header = one.aim(header).filter(|aim| *aim < Aim::Table);
            let aim = one.aim(name).into_iter().chain(by_header).min()?;
            Some((aim, one.unit.as_str()))
        });
        let aims: Vec<_> = aims.collect();
        let closest = aims.iter().map(|(aim, _)| *aim).min()?;
        Some(either(aims.iter().filter(|(aim, _)| *aim == closest).map(|(_, unit)| *unit).collect()))
    }
}

impl Statement {
    fn aim(&self, column: &str) -> Option<Aim> {
        let subject = words(&self.subject);
        let (kind, own_kind) = (Kind::named_in(&self.subject), Kind::named_in(column));
        let fits = |kind: Kind| kind.comes_in(&self.unit) || !is_measure(&self.unit);
        let name = words(column);
        let is_named = !name.is_empty() && name.iter().all(|word| subject.contains(word));
        let is_setting = subject.iter().any(|word| is_among(SETTINGS, word) && !name.contains(word));
        if is_setting {
            return None;
        }
        // A legend knows better than a short name what it stands for: `RH = rainfall (mm)`.
        let entry = self.subject.split_once([':', '=']).filter(|(key, _)| is_named && words(key) == name);
        if entry.is_some_and(|(_, meaning)| Kind::named_in(meaning).or(own_kind).is_none_or(fits)) {
            return Some(Aim::Key);
        }
        if !kind.is_none_or(fits) || !own_kind.is_none_or(fits) {
            return None;
        }
        let names_units = subject.iter().any(|word| is_among(UNIT_WORDS, word));
        // A word that only looks like a unit counts for the column that the line starts with.
        let is_a_mere_word = !names_units && !is_measure(&self.unit) && !self.unit.contains(' ');
        if is_a_mere_word && !subject.starts_with(&name) {
            return None;
        }
        let is_general = subject.iter().all(|word| is_general(word));
        let is_sure = is_plainly_a_unit(&self.unit) || names_units || kind.is_some();
        if is_named && (is_sure || subject.starts_with(&name)) {
            return Some(Aim::Name);
        }
        if kind.is_some() && kind == own_kind {
            return Some(Aim::Kind);
        }
        let is_for_all = is_general || !self.is_a_value || kind.is_some() || has_a_sign(&self.unit);
        let is_of_another = self.names_a_column && name.first() != subject.first();
        let is_left_out = is_of_another || if own_kind.is_some() { kind.is_some() } else { self.has_a_taker };
        (is_sure && is_for_all && !is_left_out).then_some(Aim::Table)
    }
}

fn is_general(word: &str) -> bool {
    is_among(GENERAL_WORDS, word) || is_among(UNIT_WORDS, word)
}

/// The units that a line states.
pub(crate) fn statements(row: &Row) -> Vec<Statement> {
    // A line that was split at spaces has a word in each cell, and one that was split otherwise a key and a value.
    let cells: Vec<_> = row.filled().take(MAX_TOKENS).collect();
    let line =
        cells.join(if cells.len() > 2 && !cells.iter().any(|cell| cell.contains(' ')) { " " } else { ", " });
    let tokens: Vec<_> = TOKEN.find_iter(&line).map(|token| token.as_str()).take(MAX_TOKENS).collect();
    let (mut found, mut start, mut at) = (Vec::new(), 0, 0);
    while at < tokens.len() {
        // A line may have several settings, as in `Logger: 5, Units: °F`.
        if is_among(UNIT_WORDS, tokens[at]) && at > start && is_among(", ;", tokens[at - 1]) {
            start = at;
        }
        let subject = &tokens[start..at];
        let Some(length) = unit_at(subject, &tokens[at..]) else {
            at += 1;
            continue;
        };
        // In `Probe depth (cm): top`, the unit is that of the setting's value.
        let after = tokens[at + length..].iter().find(|token| !is_among(") ]", token));
        found.push(Statement {
            subject: subject.join(" "),
            unit: tokens[at..at + length].join(" ").trim_end_matches('.').into(),
            is_a_value: subject.iter().chain(after).any(|token| is_among(": =", token)),
            has_a_taker: false,
            names_a_column: false,
        });
        at += length;
        start = at;
    }
    found
}

/// How many of the first tokens of `rest` are a unit, given those `before` it.
fn unit_at(before: &[&str], rest: &[&str]) -> Option<usize> {
    let is_mark = |token: &str| token.len() == 1 && "()[],;:=".contains(token);
    let is_number = |token: &str| token.parse::<f64>().is_ok();
    let previous = before.last().copied().unwrap_or_default();
    let last_word = before.iter().rfind(|token| !is_mark(token)).copied().unwrap_or_default();
    let follows_unit = is_among(UNIT_WORDS, last_word);
    let is_announced = follows_unit || is_among("in en ( [ , : = -", previous);
    let most = rest.iter().take(MAX_UNIT_WORDS + 1).take_while(|token| !is_mark(token)).count();
    // Tenths are a unit of their own, where any other number makes a setting: `High alarm: 8 °C`.
    let factor = usize::from(is_among("0.1 0.01 0.001", rest[0]) && is_among("in (", previous));
    let known = (factor + 1..=most).rev().find(|length| {
        let text = rest[factor..*length].join(" ");
        let text = text.trim_end_matches('.');
        let ends_a_phrase = *length == most || is_among("and at", rest[*length]);
        // `Relative humidity` and `RH` pass for units, but in a title they name the reading.
        let is_a_reading = !follows_unit && !has_a_sign(text) && is_among("rh humidity", rest[*length - 1]);
        is_measure(text)
            && !is_a_reading
            && (is_announced && (ends_a_phrase || is_plainly_a_unit(text))
                || !is_number(previous)
                    && is_plainly_a_unit(text)
                    && (has_a_sign(text) || *length == rest.len()))
    });
    let is_whole_value = follows_unit && is_mark(previous) && most == rest.len();
    let unknown = (is_whole_value && could_be_a_unit(&rest.join(" "))).then_some(most);
    let ends_in_brackets = is_among("( [", previous) && rest.len() == 2 && is_among(") ]", rest[1]);
    let is_unit_like =
        ends_in_brackets && rest[0].chars().all(char::is_lowercase) && looks_like_a_unit(rest[0]);
    let length = known.or(unknown).or(is_unit_like.then_some(1))?;
    let next_word = rest[length..].iter().find(|token| !is_mark(token));
    // `Height (m): 2` is a setting too.
    let is_setting = next_word.is_some_and(|word| is_number(word)) && !rest[length..].starts_with(&["("]);
    // In `T = air, RH = humidity`, `RH` starts the next entry.
    let is_a_key = is_among(", ;", previous) && rest.get(length).is_some_and(|next| is_among(": =", next));
    (!is_setting && !is_a_key).then_some(length)
}
