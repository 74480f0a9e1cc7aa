//! What only a whole table can settle: the order of its dates' parts, its decimal marks, its direction, and
//! whether it has several devices.

use std::collections::VecDeque;

use swale_events::Name;

use super::FileOptions;
use super::columns::Columns;
use super::rows::Row;
use crate::Refusal;
use crate::number::{Decimal, Number};
use crate::time::{DateOrder, Stamp, Zone};

/// So many rows at each end decide a table's direction, so that one with a wrong date doesn't.
const END_ROWS: usize = 5;

/// What the cells of one column have shown.
#[derive(Clone, Default)]
struct Marks {
    has_number: bool,
    point: bool,
    comma: bool,
    /// The first cell that reads two ways, with its line and its mark.
    doubt: Option<(usize, String, Decimal)>,
}

/// What the rows have shown of the order of a date's parts.
#[derive(Clone, Default)]
pub(super) struct Dates {
    /// How many rows each of [`DateOrder::ALL`] can read.
    readable: [usize; 3],
    /// The first time on which they differ, with its line.
    disputed: Option<(usize, String)>,
}

/// The first two values of a column that might be the node.
#[derive(Clone, Default)]
struct Identity {
    values: Vec<Name>,
    /// A row's number never does.
    has_returned: bool,
}

pub(super) struct Survey {
    marks: Vec<Marks>,
    pub(super) dates: Dates,
    identities: Vec<Identity>,
    /// The first and the last few times, as text. In a short table they overlap.
    first_times: Vec<String>,
    last_times: VecDeque<String>,
    pub(super) times: usize,
}

impl Survey {
    pub(super) fn new(columns: &Columns) -> Self {
        Self {
            marks: vec![Marks::default(); columns.values.len()],
            dates: Dates::default(),
            identities: vec![Identity::default(); columns.possible_nodes.len()],
            first_times: Vec::new(),
            last_times: VecDeque::new(),
            times: 0,
        }
    }

    pub(super) fn take(&mut self, row: &Row, time: &str, columns: &Columns) {
        // A year in front leaves nothing open.
        let has_year_first = time.bytes().take_while(u8::is_ascii_digit).count() >= 4;
        let stamps = DateOrder::ALL.map(|order| if has_year_first { None } else { Stamp::read(time, order) });
        self.dates
            .readable
            .iter_mut()
            .zip(stamps)
            .for_each(|(count, stamp)| *count += usize::from(stamp.is_some()));
        if stamps.iter().flatten().any(|one| stamps.iter().flatten().any(|other| one != other)) {
            self.dates.disputed.get_or_insert_with(|| (row.line, time.into()));
        }
        if has_year_first || stamps.iter().any(Option::is_some) {
            self.note_time(time);
        }
        for (at, Identity { values, has_returned }) in columns.possible_nodes.iter().zip(&mut self.identities)
        {
            match (&values[..], row.cell(*at)) {
                (_, "") => {}
                ([first], cell) if first == cell => {}
                ([first, second], cell) => *has_returned |= first == cell || second == cell,
                (_, cell) => values.push(cell.into()),
            }
        }
        for (column, marks) in columns.values.iter().zip(&mut self.marks) {
            let number = Number::with_unit(row.cell(column.at)).0;
            marks.has_number |= number.is_some();
            match number {
                Number::Sure(_, Some(Decimal::Point)) => marks.point = true,
                Number::Sure(_, Some(Decimal::Comma)) => marks.comma = true,
                Number::Doubtful { mark, .. }
                    if marks.doubt.as_ref().is_none_or(|(.., first)| *first != mark) =>
                {
                    marks.doubt = Some((row.line, row.cell(column.at).into(), mark));
                }
                _ => {}
            }
        }
    }

    fn note_time(&mut self, time: &str) {
        if self.first_times.len() < END_ROWS {
            self.first_times.push(time.into());
            self.last_times.push_back(time.into());
        } else if let Some(mut reused) = self.last_times.pop_front() {
            reused.replace_range(.., time);
            self.last_times.push_back(reused);
        }
        self.times += 1;
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.marks.iter().any(|marks| marks.has_number)
    }

    /// Each column that seems to tell several devices apart, with two of its values.
    pub(super) fn devices<'a>(
        &'a self,
        columns: &'a Columns,
    ) -> impl Iterator<Item = (&'a Name, [&'a Name; 2])> {
        columns.possible_nodes.iter().zip(&self.identities).filter_map(|(at, identity)| {
            match &identity.values[..] {
                [first, second] if identity.has_returned || Number::of(first) == Number::Text => {
                    Some((&columns.names[*at], [first, second]))
                }
                _ => None,
            }
        })
    }

    pub(super) fn is_newest_first(&self, read: impl Fn(&str) -> Option<Stamp>) -> bool {
        let moment = |text| read(text)?.in_zone(Zone::UTC);
        let pairs = self.first_times.iter().zip(self.last_times.iter().rev()).take(self.times / 2);
        let votes = pairs.filter_map(|(first, last)| Some(moment(first)?.cmp(&moment(last)?) as i32));
        votes.sum::<i32>() > 0
    }

    /// The decimal mark of each column of values; none for one that holds no number.
    pub(super) fn decimals(
        &self,
        delimiter: u8,
        options: &FileOptions,
    ) -> Result<Vec<Option<Decimal>>, Refusal> {
        let any = |has: fn(&Marks) -> bool| self.marks.iter().any(has);
        let in_file = (any(|marks| marks.point), any(|marks| marks.comma));
        let decimal = |marks: &Marks| {
            let Some((line, cell, mark)) = &marks.doubt else { return Ok(Decimal::Point) };
            let settled = match ((marks.point, marks.comma), in_file, mark) {
                ((true, false), ..) | ((false, false), (_, false), Decimal::Point) => Some(Decimal::Point),
                ((false, true), ..) | (_, (false, true), Decimal::Comma) => Some(Decimal::Comma),
                // Between commas, points are decimal and commas are not; between semicolons it is the other way.
                ((false, false), (true, _), Decimal::Point) if delimiter == b',' => Some(Decimal::Point),
                (_, (true, false), Decimal::Comma) if delimiter == b',' => Some(Decimal::Point),
                (_, (false, false), Decimal::Comma) if delimiter == b';' => Some(Decimal::Comma),
                _ => None,
            };
            options.decimal.or(settled).ok_or_else(|| {
                Refusal::new(format!(
                    "line {line}: `{cell}` could be two numbers; give --decimal point or --decimal comma"
                ))
            })
        };
        self.marks.iter().map(|marks| marks.has_number.then(|| decimal(marks)).transpose()).collect()
    }
}

impl Dates {
    pub(super) fn and(mut self, other: &Self) -> Self {
        self.readable.iter_mut().zip(other.readable).for_each(|(count, more)| *count += more);
        Self { disputed: self.disputed.or_else(|| other.disputed.clone()), ..self }
    }

    /// The order that reads the most rows. The one that the header has `stated` settles a tie.
    pub(super) fn order(
        &self,
        stated: Option<DateOrder>,
        options: &FileOptions,
    ) -> Result<DateOrder, Refusal> {
        let most = self.readable.iter().max();
        let best = DateOrder::ALL.into_iter().zip(&self.readable).filter(|(_, count)| Some(*count) == most);
        let best: Vec<_> = best.map(|(order, _)| order).collect();
        match (stated, &self.disputed, &best[..]) {
            (Some(stated), ..) if stated == DateOrder::StatedYmd || best.contains(&stated) => Ok(stated),
            (_, Some((line, time)), [first, second, ..]) if options.time_format.is_none() => {
                let [one, other] = [first, second].map(|order| format_of(time, *order));
                Err(Refusal::new(format!(
                    "line {line}: `{time}` could be two dates; give --time-format '{one}' or '{other}'"
                )))
            }
            _ => Ok(best.first().copied().unwrap_or(DateOrder::Dmy)),
        }
    }
}

/// The strftime format that reads `time` in `order`.
fn format_of(time: &str, order: DateOrder) -> String {
    let date = match order {
        DateOrder::Dmy => ["%d", "%m", "%y"],
        DateOrder::Mdy => ["%m", "%d", "%y"],
        DateOrder::Ymd | DateOrder::StatedYmd => ["%y", "%m", "%d"],
    };
    let has_half = time.to_uppercase().ends_with('M');
    let mut fields = date.into_iter().chain([if has_half { "%I" } else { "%H" }, "%M", "%S", "%f"]);
    let runs = time.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let runs = runs.map(|run| match (run[0].is_ascii_digit().then(|| fields.next()).flatten(), run.len()) {
        (Some("%y"), 4) => "%Y".into(),
        (Some(field), _) => field.into(),
        (None, _) => ["AM", "PM", "am", "pm"]
            .iter()
            .fold(String::from_utf8_lossy(run).into_owned(), |text, half| text.replace(half, "%p")),
    });
    runs.collect()
}
