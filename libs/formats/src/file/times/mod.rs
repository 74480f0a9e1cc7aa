//! The columns that give a table's rows their times, and how they are read.
//!
//! [`find`] lists the times that a row has, each a [`Source`] of one or more [`parts`], and [`choose`] says which count.
//! A pass over the table then fills a [`TimeSurvey`], which settles what the first rows can't.

mod choose;
mod digits;
mod find;
mod finer;
mod parts;
mod repeats;
mod seasons;
mod source;
mod survey;
mod zones;

use std::borrow::Cow;
use std::ops::Range;

use swale_events::{Name, Timestamp};

use self::choose::{Choice, choose};
use self::find::Finder;
use self::parts::{Part, PartName};
pub(super) use self::repeats::{MessageRepeats, Repeats};
use self::source::{Source, Spelling};
pub(super) use self::survey::{Dates, TimeSurvey};
pub(super) use self::zones::TitleZone;
use self::zones::Zones;
use super::FileOptions;
use super::layout::Layout;
use super::rows::Row;
use crate::Refusal;
use crate::time::{DateOrder, Stamp, Zone, offsets_of};

pub(super) struct Times {
    source: Source,
    /// Of the source's columns, for messages.
    name: String,
    /// The columns whose readings have these times.
    span: Range<usize>,
    /// All the table's columns that are about time.
    used: Vec<usize>,
    /// With its name.
    received_at: Option<(Source, Name)>,
    zones: Zones,
    stated_order: Option<DateOrder>,
    order: DateOrder,
    is_newest_first: bool,
}

impl Times {
    pub(super) fn has_received_at(&self) -> bool {
        self.received_at.is_some()
    }

    /// One for the whole table, or one for each column of times that has readings of its own.
    pub(super) fn find(
        layout: &Layout,
        title: Option<&TitleZone>,
        options: &FileOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Self>, Refusal> {
        let mut finder = Finder::new(layout, options)?;
        let (choices, mut used) = choose(&mut finder)?;
        let zones = choices.iter().map(|choice| Zones::find(&finder, &choice.source, title, warnings));
        let zones = zones.collect::<Result<Vec<_>, _>>()?;
        used.extend(zones.iter().filter_map(Zones::column).chain(finder.received_at));
        let spelling = options.time_format.clone().map_or(Spelling::Usual, Spelling::OfDate);
        let received_at =
            finder.received_at.map(|at| (Source::new(at, Part::Date, spelling), finder.names[at].clone()));
        let times = |(Choice { source, span }, zones): (Choice, Zones)| Self {
            name: source.columns().map(|at| &*finder.names[at]).collect::<Vec<_>>().join(", "),
            stated_order: DateOrder::in_header(&layout.labels(source.coarsest().0)),
            source,
            span,
            used: used.clone(),
            received_at: received_at.clone(),
            zones,
            order: DateOrder::Dmy,
            is_newest_first: false,
        };
        Ok(choices.into_iter().zip(zones).map(times).collect())
    }

    pub(super) fn survey(&self, row: Row, survey: &mut TimeSurvey) {
        if let Some(column) = self.zones.column() {
            survey.note_zone(row.cell(column));
        }
        let is_timed = match (self.source.coarsest(), &self.source.spelling) {
            ((column, Part::Date), Spelling::Usual) => survey.dates.take(row.line, row.cell(column)),
            _ => self.starts_with_a_digit(&row),
        };
        if is_timed {
            self.survey_season(&row, survey);
            survey.note_timed(row);
        }
    }

    /// The order of a date's parts is not settled yet, so the row is read in each.
    fn survey_season(&self, row: &Row, survey: &mut TimeSurvey) {
        let Some(season) = &self.zones.season else { return };
        for order in DateOrder::ALL.into_iter().chain(self.stated_order) {
            if survey.line_out_of_season(order).is_none()
                && let Some(Stamp::Local(local)) = self.source.stamp(row, order)
                && !season.has(local)
            {
                survey.out_of_season.push((order, row.line));
            }
        }
    }

    /// `in_file` has the dates of all the file's tables.
    pub(super) fn settle(
        &mut self,
        survey: &TimeSurvey,
        in_file: &Dates,
        options: &FileOptions,
    ) -> Result<(), Refusal> {
        let order = |dates: &Dates| dates.order(self.stated_order, options);
        self.order = order(&survey.dates).or_else(|_| order(in_file))?;
        if let Some((season, line)) = self.zones.season.as_ref().zip(survey.line_out_of_season(self.order)) {
            return Err(season.refusal(line));
        }
        self.is_newest_first = survey.is_newest_first(|row| self.source.stamp(row, self.order));
        self.zones.settle(&survey.zones, options.timezone.as_ref())
    }

    /// The column of the date, or of its year.
    pub(super) fn column(&self) -> usize {
        self.source.coarsest().0
    }

    /// Whether the column is a time, a part of one or its zone, and so holds no readings.
    pub(super) fn uses(&self, column: usize) -> bool {
        self.used.contains(&column)
    }

    /// Whether these are the times of the column's readings.
    pub(super) fn applies_to(&self, column: usize) -> bool {
        self.span.contains(&column)
    }

    /// Whether these times and their readings have run out, beside others that go on.
    pub(super) fn has_ended(&self, row: &Row) -> bool {
        self.span != (0..usize::MAX) && row.cell(self.source.finest().0).is_empty() && {
            let mut own = (self.span.start..self.span.end.min(row.cells.len())).filter(|at| !self.uses(*at));
            own.all(|at| row.cell(at).is_empty() || self.span.start == 0 && at < self.column())
        }
    }

    /// Nearly every row of readings does, in its time.
    pub(super) fn starts_with_a_digit(&self, row: &Row) -> bool {
        row.cell(self.column()).starts_with(|sign: char| sign.is_ascii_digit())
    }

    /// The cells of the row's time, joined by spaces.
    pub(super) fn text<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        self.source.text(row)
    }

    /// `key` names the series that the row belongs to.
    pub(super) fn of(
        &self,
        row: &Row,
        key: [Option<&str>; 3],
        repeats: &mut Repeats,
    ) -> Result<Timestamp, Refusal> {
        let refusal = |cause: &str| Refusal::of(&self.name, format!("`{}` {cause}", self.text(row)));
        let local = match self
            .source
            .stamp(row, self.order)
            .ok_or_else(|| refusal(&unreadable(&self.source, row)))?
        {
            Stamp::Instant(instant) => return Ok(instant),
            Stamp::Local(local) => local,
        };
        let offset = repeats.offset(key, local, self.zones.of(row)?, self.is_newest_first).ok_or_else(|| {
            refusal("is in the hour that the clocks skip; if the logger ignores summer time, give --timezone as an offset")
        })?;
        offset.to_timestamp(local).map(Timestamp::from).map_err(|_| refusal(&unreadable(&self.source, row)))
    }

    pub(super) fn received_at(&self, row: &Row) -> Result<Option<Timestamp>, Refusal> {
        let Some((source, name)) = &self.received_at else { return Ok(None) };
        let zone: &Zone = self.zones.of(row).unwrap_or(self.zones.usual());
        let time = source.stamp(row, self.order).and_then(|stamp| stamp.in_zone(zone));
        time.map(Some)
            .ok_or_else(|| Refusal::of(name, format!("`{}` {}", source.text(row), unreadable(source, row))))
    }
}

fn unreadable(source: &Source, row: &Row) -> String {
    let text = source.text(row);
    let initials = text.rsplit(' ').next().filter(|word| offsets_of(word).count() > 1);
    if let Some(initials) = initials {
        return format!(
            "ends in `{initials}`, which stands for several zones; write the offset there, such as -06:00"
        );
    }
    match &source.spelling {
        Spelling::OfDate(format) | Spelling::OfAll(format) => format!("doesn't fit --time-format '{format}'"),
        Spelling::Usual => {
            "is not a time; correct it, or give --time-format, such as '%d.%m.%Y %H:%M'".into()
        }
    }
}

/// Whether a name spells out the digits of a date, as `YYYYMMDD` does.
pub(super) fn spells_a_date(name: &str) -> bool {
    digits::stated_format(name).is_some()
}

/// The column in which `names` has a year, if it has a month or a day too.
pub(super) fn year_column(names: &Row) -> Option<usize> {
    let names: Vec<_> = names.leading().map(PartName::new).collect();
    let place = |part: Part| names.iter().position(|name| part.naming(name).is_some());
    place(Part::Year).filter(|_| place(Part::Month).or(place(Part::DayOfYear)).is_some())
}

pub(super) fn is_year(cell: &str) -> bool {
    matches!(cell.len(), 2 | 4 | 6) && Part::Year.read(cell).is_some()
}

pub(super) fn is_am_or_pm(cell: &str) -> bool {
    Part::Half.read(cell).is_some()
}
