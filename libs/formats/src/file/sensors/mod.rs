//! Finds the columns that tell a table's sensors apart, so that a node has one value of a quantity at a moment.
//!
//! A column's name gives it a [`Naming`], and the rows give [`Evidence`]. The likelier the name, the less evidence it
//! takes. The best column is added to the node, and the search is repeated within the nodes that this makes.

mod candidate;
mod evidence;
mod names;
mod sample;
mod series;
mod title;

use std::cmp::Reverse;

use swale_events::Name;

use self::candidate::{Candidate, Verdict, number};
use self::evidence::Evidence;
pub(super) use self::names::{Naming, names_a_machine};
pub(super) use self::sample::Sample;
use self::series::{Rows, number_keys};
pub(super) use self::title::{Title, is_another_title};
use super::rows::Row;
use super::survey::{InFile, Survey};
use super::table::Table;
use crate::Refusal;

const MAX_NAMING_COLUMNS: usize = 4;
/// A column is judged by so many of the others' readings.
const MAX_WITNESSES: usize = 8;
/// A shorter number, such as probe 2, is unlikely to be unique beyond its file.
const MIN_ID_DIGITS: usize = 3;

/// What is added to a row's node.
#[derive(Default)]
pub(super) struct Sensors {
    title: Option<Name>,
    pub(super) columns: Vec<usize>,
    /// Whether they take the place of the file's name, rather than follow it.
    are_the_node: bool,
}

struct Finding<'a> {
    candidate: &'a Candidate,
    verdict: Verdict,
    labels: usize,
    example: Option<[&'a Row; 2]>,
}

impl Sensors {
    pub(super) fn find(table: &Table, survey: &Survey, in_file: &InFile) -> Result<Self, Refusal> {
        let columns = &table.columns;
        let title = in_file.title_of(table);
        let are_the_node = columns.node.is_none() && title.as_deref().is_some_and(is_unique);
        let asked = Self { title, columns: columns.sensors.columns.clone(), are_the_node };
        let Some(sample) = &survey.sample else { return Ok(asked) };
        let mut candidates: Vec<_> =
            columns.spare.iter().filter_map(|at| Candidate::new(*at, columns, in_file)).collect();
        if candidates.is_empty() {
            return Ok(asked);
        }
        let mut samples = vec![Rows::new(table, sample.rows(), sample.is_whole())];
        if !sample.is_whole() {
            samples.push(Rows::new(table, table.layout.sample.iter(), true));
        }
        if !samples.iter().any(|rows| rows.clashes().next().is_some()) {
            candidates.retain(|candidate| candidate.naming != Naming::Other);
        }
        let mut sensors = asked;
        while sensors.columns.len() < MAX_NAMING_COLUMNS {
            let has_node = columns.node.is_some() || !sensors.is_empty();
            let search = Search { table, samples: &samples, chosen: &sensors.columns, has_node };
            let findings = candidates.iter().filter_map(|candidate| search.judge(candidate, survey, in_file));
            let Some(best) = findings.min_by_key(Finding::rank) else { break };
            if best.verdict == Verdict::Doubtful {
                return Err(search.refusal(&best));
            }
            let at = best.candidate.at;
            let are_unique = in_file.values(&columns.names[at]).iter().all(|value| is_unique(value));
            sensors.are_the_node |= !has_node && best.candidate.naming <= Naming::Id && are_unique;
            sensors.columns.push(at);
            candidates.retain(|candidate| candidate.at != at);
            samples.iter_mut().for_each(|rows| rows.split_by(at));
        }
        sensors.check_filled(table, &samples[0])?;
        Ok(sensors)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.title.is_none() && self.columns.is_empty()
    }

    /// A spreadsheet may name a sensor only on the first of its rows, and the others would then be merged.
    fn check_filled(&self, table: &Table, rows: &Rows<'_>) -> Result<(), Refusal> {
        let is_unnamed = |row: &Row| self.columns.iter().all(|at| row.cell(*at).is_empty());
        let clash = rows.clashes().find(|pair| is_unnamed(pair[0].row));
        match (self.columns.first(), clash) {
            (Some(at), Some([one, other])) => Err(Refusal::new(format!(
                "`{}` names the sensors, but is empty on lines {} and {}, which have one time; fill it in on every row",
                table.columns.names[*at], one.row.line, other.row.line
            ))),
            _ => Ok(()),
        }
    }

    /// The row's node, where `node` is the one that its node column or its file gives.
    pub(super) fn node(&self, node: &str, row: &Row) -> Name {
        let cells = self.columns.iter().map(|at| row.cell(*at)).filter(|cell| !cell.is_empty());
        let mut parts = self.title.as_deref().into_iter().chain(cells);
        let first = if self.are_the_node { parts.next() } else { None };
        let mut name = Name::from(first.unwrap_or(node));
        for part in parts {
            name.push('/');
            name.push_str(part);
        }
        name
    }
}

/// Whether a table has a column that might tell sensors apart, and another whose readings could show it.
pub(super) fn may_be_several(table: &Table) -> bool {
    let columns = &table.columns;
    let has_witness = |at: usize| columns.values.iter().any(|column| column.at != at);
    let may_name = |at: usize| {
        let name = &columns.names[at];
        let first = table.layout.sample.iter().find_map(|row| row.filled_cell(Some(at)));
        Naming::of(name, &[]) != Naming::Other
            || first.is_some_and(|first| Naming::of(name, &[first.into()]) != Naming::Other)
    };
    let moments = table.layout.sample.iter().map(|row| {
        (table.times.text(row), [columns.node, columns.group, columns.name].map(|at| row.filled_cell(at)))
    });
    let has_clashes = number_keys(moments).1 < table.layout.sample.len();
    columns.spare.iter().any(|at| has_witness(*at) && (has_clashes || may_name(*at)))
}

impl Finding<'_> {
    /// Of named columns the finest is best, as a room makes its floor needless. Of the others the coarsest is, as it is
    /// the least likely to be a reading. Units come last, since several sensors may share one.
    fn rank(&self) -> impl Ord + use<> {
        let is_named = self.candidate.naming < Naming::Unknown;
        let finest = Reverse(if is_named { self.labels } else { 0 });
        (
            self.candidate.is_units,
            self.verdict,
            !self.candidate.is_plainly_named(),
            !is_named,
            finest,
            self.labels,
            self.candidate.naming,
        )
    }
}

/// One round of the search.
struct Search<'a> {
    table: &'a Table,
    samples: &'a [Rows<'a>],
    chosen: &'a [usize],
    has_node: bool,
}

impl<'a> Search<'a> {
    fn judge(&self, candidate: &'a Candidate, survey: &Survey, in_file: &InFile) -> Option<Finding<'a>> {
        let columns = &self.table.columns;
        let witnesses = columns.values.iter().map(|column| column.at);
        let mut witnesses: Vec<_> =
            witnesses.filter(|at| *at != candidate.at && !self.chosen.contains(at)).collect();
        witnesses.sort_by_key(|at| !survey.has_numbers_in(*at));
        witnesses.truncate(MAX_WITNESSES);
        // Beside numbers, a word that differs is a remark.
        if witnesses.first().is_some_and(|first| survey.has_numbers_in(*first)) {
            witnesses.retain(|at| survey.has_numbers_in(*at));
        }
        let mut findings = Vec::new();
        for rows in self.samples {
            let (labels, count) = number_keys(rows.rows.iter().map(|timed| timed.row.cell(candidate.at)));
            let filled = rows.rows.iter().filter(|timed| !timed.row.cell(candidate.at).is_empty()).count();
            let is_sparse = 2 * filled < rows.rows.len();
            for witness in &witnesses {
                let evidence = Evidence::of(&rows.points(&labels, *witness));
                let verdict = candidate.verdict(&evidence, self.has_node, rows.are_unbroken);
                let verdict = verdict.filter(|_| !is_sparse || evidence.shares_a_moment());
                let example =
                    evidence.example.and_then(|[one, other]| Some([rows.on(one)?, rows.on(other)?]));
                findings.extend(verdict.map(|verdict| Finding {
                    candidate,
                    verdict,
                    labels: count,
                    example,
                }));
            }
            // The other labels may be on a few rows that the sample lacks, in the file's other tables, or in other units.
            let is_elsewhere = count < in_file.values(&columns.names[candidate.at]).len()
                || columns.values.iter().any(|column| column.unit_column.is_some())
                    && rows.varies_for_a_name(columns.name, candidate.at);
            if is_elsewhere
                && candidate.is_plainly_named()
                && !self.has_node
                && !is_sparse
                && !witnesses.is_empty()
            {
                findings.push(Finding { candidate, verdict: Verdict::Plain, labels: count, example: None });
            }
        }
        findings.into_iter().min_by_key(|finding| finding.verdict)
    }

    fn refusal(&self, finding: &Finding<'_>) -> Refusal {
        let columns = &self.table.columns;
        let at = finding.candidate.at;
        let name = match &columns.names[at] {
            name if name.is_empty() => format!("column {}", at + 1),
            name => format!("`{name}`"),
        };
        let all = columns.node.iter().chain(self.chosen).chain([&at]);
        let flag = |at: &usize| match &columns.names[*at] {
            name if name.is_empty() || name.contains([',', '\'']) => (at + 1).to_string(),
            name => name.to_string(),
        };
        let flag = all.map(flag).collect::<Vec<_>>().join(",");
        let example = finding.example.map(|[one, other]| {
            format!(" ({} on line {}, {} on line {})", one.cell(at), one.line, other.cell(at), other.line)
        });
        Refusal::new(format!(
            "one node has several series of readings, which {name} tells apart{}; if it names sensors, give \
             --node-column '{flag}'; if not, name it as a part of the time, or leave it out, with --columns",
            example.unwrap_or_default()
        ))
    }
}

fn is_unique(label: &str) -> bool {
    label.len() >= MIN_ID_DIGITS || number(label).is_none()
}
