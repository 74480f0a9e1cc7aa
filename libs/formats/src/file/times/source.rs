//! The columns that together give one time for each row.

use std::borrow::Cow;

use itertools::Itertools;
use jiff::civil::Date;
use swale_events::Name;

use super::parts::{Part, clock};
use crate::file::rows::Row;
use crate::time::{DAY_MILLIS, DateOrder, HOUR_MILLIS, Stamp};

#[derive(Clone)]
pub(super) struct Source {
    /// With their columns, from the coarsest, which is a [`Part::Date`] or a [`Part::Year`].
    pub(super) parts: Vec<(usize, Part)>,
    pub(super) spelling: Spelling,
}

#[derive(Clone, PartialEq)]
pub(super) enum Spelling {
    /// Any that [`Stamp::read`] knows, or a spreadsheet's count of days.
    Usual,
    /// A strftime format for the date's cell.
    OfDate(String),
    /// A strftime format for all the cells, joined by spaces.
    OfAll(String),
}

impl Source {
    pub(super) fn new(column: usize, part: Part, spelling: Spelling) -> Self {
        Self { parts: vec![(column, part)], spelling }
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = usize> + Clone {
        self.parts.iter().map(|(column, _)| *column)
    }

    pub(super) fn has(&self, column: usize) -> bool {
        self.columns().any(|own| own == column)
    }

    pub(super) fn coarsest(&self) -> (usize, Part) {
        self.parts[0]
    }

    pub(super) fn finest(&self) -> (usize, Part) {
        self.parts[self.parts.len() - 1]
    }

    pub(super) fn rightmost(&self) -> usize {
        self.columns().max().unwrap_or_default()
    }

    /// As `--time-column` takes it: by the columns' numbers, where their names won't do.
    pub(super) fn name(&self, names: &[Name]) -> String {
        let name = |at: usize| {
            let is_unique = names.iter().filter(|other| other.eq_ignore_ascii_case(&names[at])).count() == 1;
            let is_clear =
                is_unique && !names[at].is_empty() && (self.parts.len() == 1 || !names[at].contains(','));
            if is_clear { names[at].to_string() } else { (at + 1).to_string() }
        };
        self.columns().map(name).collect::<Vec<_>>().join(",")
    }

    pub(super) fn text<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        match self.parts[..] {
            [(column, _)] => row.cell(column).into(),
            _ => self.columns().map(|column| row.cell(column)).join(" ").into(),
        }
    }

    pub(super) fn stamp(&self, row: &Row, order: DateOrder) -> Option<Stamp> {
        let (column, coarsest) = self.coarsest();
        let cell = row.cell(column);
        let date = match (&self.spelling, coarsest) {
            (Spelling::OfAll(format), _) => return Stamp::read_as(&self.text(row), format),
            (_, Part::Year) => self.spread_date(row)?,
            (Spelling::OfDate(format), _) => Stamp::read_as(cell, format)?,
            (Spelling::Usual, _) => Stamp::read(cell, order).or_else(|| Stamp::read_serial(cell))?,
        };
        if self.parts.len() == 1 { Some(date) } else { self.with_time_of_day(date, row) }
    }

    /// A month or a year alone is its first day.
    fn spread_date(&self, row: &Row) -> Option<Stamp> {
        let mut date = Date::ZERO;
        for (column, part) in &self.parts {
            let number = || i16::try_from(part.read(row.cell(*column))?).ok();
            let builder = match part {
                Part::Year => date.with().year(number()?),
                Part::Month => date.with().month(number()?.try_into().ok()?),
                Part::Day => date.with().day(number()?.try_into().ok()?),
                Part::DayOfYear => date.with().day_of_year(number()?),
                _ => break,
            };
            date = builder.build().ok()?;
        }
        Some(Stamp::Local(date.into()))
    }

    fn with_time_of_day(&self, midnight: Stamp, row: &Row) -> Option<Stamp> {
        let (mut millis, mut offset) = (0, None);
        for (column, part) in &self.parts {
            let cell = row.cell(*column);
            match part {
                Part::Date | Part::Year | Part::Month | Part::Day | Part::DayOfYear => {}
                Part::Clock => {
                    let clock = clock(cell)?;
                    (millis, offset) = (clock.millis, clock.offset);
                }
                Part::Half if millis >= 13 * HOUR_MILLIS => return None,
                Part::Half => millis = millis % (12 * HOUR_MILLIS) + part.read(cell)?,
                _ => millis += part.read(cell)?,
            }
        }
        midnight.plus(millis).filter(|_| millis <= DAY_MILLIS)?.at_offset(offset)
    }
}
