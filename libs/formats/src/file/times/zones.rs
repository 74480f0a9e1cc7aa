//! The zone of a table's times, where their own cells don't have it: in a column, in the header or in a title.

use std::collections::{BTreeSet, HashMap};

use jiff::tz::Offset;
use swale_events::Name;

use super::find::Finder;
use super::seasons::Season;
use super::source::Source;
use crate::Refusal;
use crate::file::layout::{Layout, plain};
use crate::file::rows::Row;
use crate::file::words::{is_among, words};
use crate::time::{Zone, are_initials, offset, offsets_of, sure_offset_of};

/// Plain names that can only be a time zone's.
const NAMES: &str = "tz tzcd tzname tzid tzoffset tzinfo timezone timezonename timezoneid timezoneoffset timezoneabbreviation \
    utcoffset offsetutc utcoffsetseconds utcoffsetminutes utcoffsethours gmtoffset gmtoff zeitzone tijdzone aikavyöhyke";
/// Under such a name, `EST` is an estimate.
const FLAGS: &str = "flag flags status state quality qc qualifier";
/// A title with one of these words, and a zone at its end, speaks of the rows' times.
const TIMES: &str = "times timestamps zeiten uhrzeiten zeitangaben";
const ADVICE: &str = "give --timezone, such as America/Chicago or -06:00";

pub(super) struct Zones {
    /// With its name.
    column: Option<(usize, Name)>,
    /// For each cell of the column.
    by_cell: HashMap<Name, Zone>,
    /// For rows that name none.
    usual: Zone,
    /// If `usual` is the offset of initials that hold for a part of the year.
    pub(super) season: Option<Season>,
}

impl Zones {
    pub(super) fn find(
        finder: &Finder,
        source: &Source,
        title: Option<&TitleZone>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Refusal> {
        let in_header = finder.stated_zone(source);
        // Beside a time that is said to be UTC, a zone's column only says where the station is.
        let columns = (0..finder.names.len())
            .filter(|at| !matches!(in_header, Ok(Some(_))) && is_zone(finder, source, *at));
        let column = columns.min_by_key(|at| at.abs_diff(source.rightmost()));
        let mut season = None;
        let usual = match (in_header, &finder.options.timezone) {
            (Ok(Some(zone)), _) => zone,
            (_, Some(zone)) => zone.clone(),
            (_, None) if column.is_some() => Zone::UTC.clone(),
            (in_header, None) => match (title, in_header) {
                (Some(TitleZone { line, text, zone }), _) => {
                    warnings.push(format!(
                        "times that name no zone are taken to be in `{text}`, as line {line} says; --timezone overrides it"
                    ));
                    season = Season::of(text);
                    zone.clone()
                }
                (None, Err(initials)) if !finder.has_instants(source) => {
                    season = Season::of(&initials);
                    by_initials(&initials, warnings)?
                }
                (None, _) => Zone::UTC.clone(),
            },
        };
        Ok(Self {
            column: column.map(|at| (at, finder.names[at].clone())),
            by_cell: HashMap::new(),
            usual,
            season,
        })
    }

    pub(super) fn column(&self) -> Option<usize> {
        self.column.as_ref().map(|(at, _)| *at)
    }

    /// `cells` are all those of the column, and `given` is `--timezone`.
    pub(super) fn settle(&mut self, cells: &BTreeSet<Name>, given: Option<&Zone>) -> Result<(), Refusal> {
        let Some((_, name)) = &self.column else { return Ok(()) };
        // Of what `CST` may stand for, the right one is near --timezone, or near a `CDT` in the same file.
        let is_sure = |cell: &&Name| sure_offset_of(cell).is_some() && *cell != "UTC";
        let hints: Vec<_> = match given {
            Some(zone) => vec![zone.0.to_offset(jiff::Timestamp::now())],
            None => cells.iter().filter(is_sure).flat_map(|cell| offsets_of(cell)).collect(),
        };
        let reach = if given.is_some() { 3_600 } else { 2 * 3_600 };
        let distance =
            |offset: &Offset| hints.iter().map(|hint| (hint.seconds() - offset.seconds()).abs()).min();
        for cell in cells {
            let offsets: Vec<_> = offsets_of(&cell.to_uppercase()).collect();
            let near =
                offsets.iter().filter(|offset| distance(offset).is_some_and(|seconds| seconds <= reach));
            let zone = match (&offsets[..], near.min_by_key(|offset| distance(offset)), given) {
                ([], ..) => match Zone::spelled_out(cell).or_else(|| number_as_zone(cell)).or(given.cloned())
                {
                    Some(zone) => zone,
                    None => continue,
                },
                ([offset], _, None) | (_, Some(offset), _) => Zone::fixed(*offset),
                // Initials are used in more places than any list has, such as `PST` in Manila.
                ([_], None, Some(zone)) if has_initials(zone, cell) => zone.clone(),
                ([offset], ..) => Zone::fixed(*offset),
                (_, None, Some(zone)) => zone.clone(),
                (_, None, None) => {
                    return Err(Refusal::of(name, format!("`{cell}` stands for several zones; {ADVICE}")));
                }
            };
            self.by_cell.insert(cell.clone(), zone);
        }
        Ok(())
    }

    pub(super) fn of(&self, row: &Row) -> Result<&Zone, Refusal> {
        let Some((column, name)) = &self.column else { return Ok(&self.usual) };
        let cell = row.cell(*column);
        self.by_cell.get(cell).ok_or_else(|| match cell {
            "" => Refusal::of(name, format!("is empty; fill it in, or {ADVICE}")),
            _ => Refusal::of(name, format!("`{cell}` is no time zone; correct it, or {ADVICE}")),
        })
    }

    pub(super) fn usual(&self) -> &Zone {
        &self.usual
    }
}

fn by_initials(initials: &str, warnings: &mut Vec<String>) -> Result<Zone, Refusal> {
    let offset = sure_offset_of(initials).ok_or_else(|| {
        Refusal::new(format!("the header says `{initials}`, which is no one zone; {ADVICE}"))
    })?;
    warnings.push(format!(
        "the header says `{initials}`, so all times are taken to be at UTC{offset}; --timezone overrides it"
    ));
    Ok(Zone::fixed(offset))
}

fn has_initials(zone: &Zone, initials: &str) -> bool {
    zone.0.to_offset_info(jiff::Timestamp::now()).abbreviation() == initials
}

fn names_a_zone(name: &str) -> bool {
    let name = plain(name.split(['(', '[']).next().unwrap_or_default());
    is_among(NAMES, &name)
}

fn is_zone(finder: &Finder, source: &Source, column: usize) -> bool {
    let name = plain(&finder.names[column]);
    let is_named = names_a_zone(&finder.names[column]);
    let is_beside = column.abs_diff(source.rightmost()) == 1;
    if name.is_empty() || source.has(column) || !(is_named || is_beside || name == "zone" || name == "offset")
    {
        return false;
    }
    let cells = finder.cells(column);
    let is_a_flag = words(&finder.names[column]).iter().any(|word| is_among(FLAGS, word));
    let is_plain_zone = |cell: &&str| Zone::spelled_out(cell).is_some() || are_initials(cell) && !is_a_flag;
    // A logger may note its zone as a number of its own, such as quarters of an hour, beside times in UTC.
    let are_numbers_sure =
        finder.options.timezone.is_none() && (finder.options.columns.is_none() || name.contains("offset"));
    let has_numbers = cells.iter().all(|cell| cell.parse::<f64>().is_ok());
    !cells.is_empty() && (cells.iter().all(is_plain_zone) || is_named && (!has_numbers || are_numbers_sure))
}

/// An offset as `+0200`, or else in hours, minutes or seconds, whichever its size allows.
fn number_as_zone(cell: &str) -> Option<Zone> {
    let number: f64 = cell.replace(',', ".").parse().ok()?;
    let is_packed = cell.len() == 5 && number.abs() <= 1_400.0 && !cell.contains('.');
    let seconds = match number.abs() {
        _ if is_packed => return offset(cell).map(Zone::fixed),
        ..=14.0 => number * 3_600.0,
        ..=840.0 => number * 60.0,
        _ => number,
    };
    let is_likely = seconds % 900.0 == 0.0 && seconds.abs() <= 14.0 * 3_600.0;
    Offset::from_seconds(seconds as i32).ok().filter(|_| is_likely).map(Zone::fixed)
}

/// A setting above the header: `Time zone: UTC+2`, `All times are in CET`, or `timezone` with its value beside or below it.
pub(crate) struct TitleZone {
    line: usize,
    text: String,
    zone: Zone,
}

impl TitleZone {
    pub(crate) fn find(layout: &Layout) -> Option<Self> {
        let titles: Vec<_> = layout.preamble.iter().filter(|row| row.line < layout.header.line).collect();
        titles.iter().enumerate().find_map(|(nth, row)| {
            let whole = row.filled().collect::<Vec<_>>().join(" ");
            let setting = whole.split_once([':', '=']).filter(|(key, _)| names_a_zone(key));
            let mut values: Vec<_> = setting.map(|(_, value)| value.trim()).into_iter().collect();
            for (at, _) in row.leading().enumerate().filter(|(_, cell)| names_a_zone(cell)) {
                values.push(row.cell(at + 1));
                values.extend(titles.get(nth + 1).map(|below| below.cell(at)));
            }
            if words(&whole).iter().any(|word| is_among(TIMES, word)) {
                let last = whole.rsplit(' ').next().map(|word| word.trim_matches(['(', ')', '.']));
                // In `times in local time or UTC` the zone is only one of two.
                let is_only = !words(&whole).iter().any(|word| is_among("or not local", word));
                values.extend(last.filter(|word| is_only && word.starts_with(char::is_alphabetic)));
            }
            values.into_iter().find_map(|text| {
                let zone = Zone::named(text).or_else(|| number_as_zone(text))?;
                Some(Self { line: row.line, text: text.into(), zone })
            })
        })
    }
}
